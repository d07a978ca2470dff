//! Counts the creates, updates and deletes that a shutdown must wait for.

use std::sync::atomic::{AtomicUsize, Ordering};

/// Counts operations from their start until their results are stored.
#[derive(Debug, Default)]
pub struct OperationTracker(AtomicUsize);

/// Counts as one unfinished operation until it is dropped.
#[derive(Debug)]
pub struct Operation<'a>(&'a OperationTracker);

impl OperationTracker {
    /// Counts one more operation.
    pub fn begin(&self) -> Operation<'_> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Operation(self)
    }

    /// How many operations are unfinished.
    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

impl Drop for Operation<'_> {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::Relaxed);
    }
}
