//! Owns the tasks that must run for as long as the controller does, and notices when one does not.

use std::collections::HashMap;

use tokio::task::{Id, JoinSet};

/// Dropping it stops the tasks.
#[derive(Default)]
pub(crate) struct Supervisor {
    tasks: JoinSet<()>,
    names: HashMap<Id, String>,
}

impl Supervisor {
    /// Starts a task that is never meant to end. `name` says what it is for.
    pub(crate) fn spawn(
        &mut self,
        name: impl Into<String>,
        task: impl Future<Output = ()> + Send + 'static,
    ) {
        let id = self.tasks.spawn(task).id();
        self.names.insert(id, name.into());
    }

    /// Waits until a task returns or panics, and gives its name. Cancelling the wait loses nothing.
    pub(crate) async fn next_death(&mut self) -> String {
        let id = match self.tasks.join_next_with_id().await {
            Some(Ok((id, ()))) => id,
            Some(Err(panic)) => panic.id(),
            None => std::future::pending().await,
        };
        self.names.remove(&id).unwrap_or_default()
    }
}
