//! What upjet remembers about resources: the state cache, the operation tracker and the stored form of state.
//!
//! It serves upjet's other crates. What it stores stays readable, but its Rust API can change in any release.

mod cache;
mod envelope;
mod fingerprints;
mod record;
mod tracker;

pub use cache::{Cached, StateCache};
pub use envelope::{
    Envelope, FORMAT_VERSION, FormatError, Place, SECRET_KEY, SECRET_TYPE, SECRET_WRITER,
    secret_name,
};
pub use fingerprints::Fingerprints;
pub use record::Record;
pub use tracker::{Operation, OperationTracker};
