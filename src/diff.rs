//! Comparing what is wanted with what exists, for a client that does so itself.
//!
//! A *sparse* value is one whose objects hold only the fields that are set. No function here fails
//! or panics on a value that does not fit its schema: such a value is taken whole.

#[doc(inline)]
pub use upjet_diff::{Merged, changes, filter, hold, merge};

/// Changes under the flat keys that Terraform's SDK uses, such as `tags.%`.
pub mod flat {
    #[doc(inline)]
    pub use upjet_diff::flat::{Change, Key, changes, filter};
}
