//! The creates, updates and deletes that are running.

use std::sync::Arc;

use dashmap::DashSet;

/// Allows one operation per object.
#[derive(Clone, Debug, Default)]
pub struct OperationTracker(Arc<DashSet<Box<str>>>);

/// The right to change one object's resource, until it is dropped.
#[derive(Debug)]
pub struct Operation {
    tracker: OperationTracker,
    uid: Box<str>,
}

impl OperationTracker {
    /// Starts an operation on this object, unless one is running.
    pub fn begin(&self, uid: &str) -> Option<Operation> {
        self.0.insert(uid.into()).then(|| Operation {
            tracker: self.clone(),
            uid: uid.into(),
        })
    }

    /// How many operations are running.
    pub fn count(&self) -> usize {
        self.0.len()
    }
}

impl Drop for Operation {
    fn drop(&mut self) {
        self.tracker.0.remove(&self.uid);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_has_one_operation_at_a_time() {
        let tracker = OperationTracker::default();
        let first = tracker.begin("a");
        assert!(first.is_some() && tracker.begin("a").is_none());
        assert_eq!(
            tracker.count(),
            1,
            "the refused attempt must not end the running one"
        );
        assert!(tracker.begin("b").is_some());
        drop(first);
        assert!(tracker.begin("a").is_some());
    }
}
