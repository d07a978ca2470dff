//! The pure diff engine of upjet: what to ask a provider for, and what its answer means.
//!
//! One comparison takes these steps:
//!
//! 1. [`merge`] lays `initProvider` under `forProvider`.
//! 2. [`hold`] puts observed values in place of the *held* ones, which are init-only or ignored.
//! 3. [`proposed_state`] builds what the provider's Plan starts from.
//! 4. [`changes`] compares the plan with the prior state, and [`filter`] drops what is held, going
//!    by the keys of [`flat`]. Any change that is left calls for an update.
//! 5. [`replacement_paths`] says whether the plan can be applied in place.
//!
//! A *sparse* value is one whose objects hold only the fields that are set. No function here fails
//! or panics on a value that does not fit its schema: such a value is taken whole.
//!
//! A provider whose client compares by itself takes these names from `upjet::diff`, which
//! re-exports those that stay the same from one release to the next.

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
mod partners;
mod propose;
mod restate;

pub use changes::{changes, replacement_paths};
pub use documents::keep_equal_json;
pub use filter::{drop_consequences, filter};
pub use hold::hold;
pub use late_init::{arguments, late_init_candidates};
pub use merge::{Merged, merge};
pub use propose::proposed_state;
pub use restate::restate;
