//! What upjet remembers about resources: the state cache, the count of running operations, and the
//! stored forms of state and bindings.
//!
//! It serves upjet's other crates. What it stores stays readable, but its Rust API can change in
//! any release.

mod binding;
mod cache;
mod envelope;
mod fingerprints;
mod packing;
mod places;
mod record;
mod tracker;

pub use binding::{Binding, GLOBAL_NAMES, ResourceKey, SpecMark, UNIQUE_NAMES, stable_digest};
pub use cache::{Cached, StateCache};
pub use envelope::{
    Envelope, FORMAT_VERSION, FormatError, IMPORTED_SECRET_TYPE, SECRET_KEY, SECRET_TYPE,
    SECRET_WRITER, Storage, secret_name,
};
pub use fingerprints::Fingerprints;
pub use packing::{Packed, Packer};
pub use places::{LOCATING_SETTINGS, PLACES_SECRET_TYPE, PlaceLedger, named_place};
pub use record::Record;
pub use tracker::{Operation, OperationTracker};
