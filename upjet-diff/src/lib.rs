//! The pure diff engine of upjet: what to ask a provider for, and what its answer means.
//!
//! One comparison takes these steps:
//!
//! 1. [`merge`] lays `initProvider` under `forProvider`.
//! 2. [`hold`] puts observed values in place of the *held* ones: those that are init-only or ignored.
//! 3. `proposed_state` builds what the provider's Plan starts from.
//! 4. [`changes`] compares the plan with the prior state, and [`filter`] drops what is held. What is left is the verdict.
//! 5. `replacement_paths` says whether the plan can be applied in place.
//!
//! A *sparse* value is one whose objects hold only the fields that are set. No function here fails or panics on a value
//! that does not fit its schema: such a value is taken whole.
//!
//! Use it as `upjet::diff`, in a client that compares by itself. Items that are hidden from these pages serve upjet's
//! other crates, and can change in any release.

mod changes;
mod cursor;
mod documents;
mod filter;
pub mod flat;
mod held;
mod hold;
mod late_init;
mod merge;
mod pairing;
mod propose;

pub use changes::changes;
pub use filter::filter;
pub use hold::hold;
pub use merge::{Merged, merge};

#[doc(hidden)]
pub use self::{
    changes::replacement_paths,
    documents::keep_equal_json,
    filter::drop_consequences,
    late_init::{arguments, late_init_candidates},
    propose::proposed_state,
};
