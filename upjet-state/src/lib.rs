//! What upjet remembers about resources: the state cache, the operation tracker and the stored form of state.

mod cache;
mod envelope;
mod fingerprints;
mod record;
mod tracker;

pub use cache::{Cached, StateCache};
pub use envelope::{Envelope, FORMAT_VERSION, FormatError, Place, SECRET_KEY, SECRET_TYPE, secret_name};
pub use fingerprints::Fingerprints;
pub use record::Record;
pub use tracker::{Operation, OperationTracker};
