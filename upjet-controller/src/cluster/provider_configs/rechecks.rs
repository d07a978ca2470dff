//! The provider configs whose finalizer or status may be out of date.

use std::collections::BTreeSet;

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::ConfigKey;

#[derive(Default)]
pub(crate) struct Rechecks {
    keys: Mutex<BTreeSet<ConfigKey>>,
    has_any: Notify,
}

impl Rechecks {
    /// Has these configs checked soon.
    pub(crate) fn add(&self, keys: impl IntoIterator<Item = ConfigKey>) {
        self.keys.lock().extend(keys);
        self.has_any.notify_one();
    }

    pub(super) async fn next(&self) -> BTreeSet<ConfigKey> {
        self.has_any.notified().await;
        std::mem::take(&mut self.keys.lock())
    }
}
