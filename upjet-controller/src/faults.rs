//! What keeps this replica from doing its work just now.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

/// Each part notes its own fault, and clears it. The readiness probe tells them.
#[derive(Clone, Default)]
pub(crate) struct Faults(Arc<Mutex<BTreeMap<String, String>>>);

impl Faults {
    /// Notes what is wrong with `part`.
    pub(crate) fn set(&self, part: &str, fault: String) {
        self.0.lock().insert(part.into(), fault);
    }

    pub(crate) fn clear(&self, part: &str) {
        self.0.lock().remove(part);
    }

    /// The first fault and how many more there are, or `None` if all is well.
    pub(crate) fn summary(&self) -> Option<String> {
        let faults = self.0.lock();
        let first = faults.values().next()?;
        Some(match faults.len() - 1 {
            0 => first.clone(),
            more => format!("{first} (and {more} more)"),
        })
    }
}
