//! An object becomes a real resource, is repaired, survives a restart untouched, and is deleted.

mod aws;
mod bad_input;
mod crd_changes;
mod local;
mod start_up;
