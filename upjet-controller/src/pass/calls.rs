//! Calls into a client: bounded where that is safe, proof against panics, and with secrets taken out of errors.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use upjet_core::{Desired, Error, ExternalClient, Observation, Result};

use super::{Halt, Pass, Stage, Work};
use crate::{
    detached::{AsyncConnecter, Worker},
    redaction,
};

const READ_TIMEOUT: Duration = Duration::from_secs(180);
/// Long enough to see the result of an operation that a shutdown waited for.
const READ_TIMEOUT_AT_SHUTDOWN: Duration = Duration::from_secs(5);

impl Pass<'_> {
    pub(super) async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>, Halt> {
        use upjet_core::Connecter as _;
        let detaching = AsyncConnecter {
            inner: &*self.table.connecter,
            worker: Worker::new(self.engine.queue.clone(), self.uid.clone()),
        };
        let connecting = if self.is_async() {
            detaching.connect(desired)
        } else {
            self.table.connecter.connect(desired)
        };
        let _timer = self.time("connect");
        self.bounded(Stage::Connect, desired, connecting).await
    }

    pub(super) async fn observe(&mut self, work: &mut Work) -> Result<Observation, Halt> {
        self.catch_up(&mut work.desired);
        self.observed_at = self.engine.now();
        let _timer = self.time("read");
        let mut seen = self
            .bounded(
                Stage::Observe,
                &work.desired,
                work.client.observe(&work.desired),
            )
            .await?;
        seen.error = seen
            .error
            .take()
            .map(|error| redaction::of(&self.table.kind, &work.desired, &seen.state).apply(&error));
        self.memory.grace_is_over |= seen.exists()
            && self.table.kind.settings.external_name.naming() != upjet_core::Naming::Assigned;
        Ok(seen)
    }

    pub(super) fn is_async(&self) -> bool {
        self.table.kind.settings.asynchronous.unwrap_or(true)
    }

    /// Runs a call that changes nothing, and so may be abandoned.
    async fn bounded<T>(
        &self,
        stage: Stage,
        desired: &Desired,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T, Halt> {
        let limit = self
            .table
            .kind
            .settings
            .timeouts
            .read
            .unwrap_or(READ_TIMEOUT);
        let shut_down = async {
            self.engine.shutdown.cancelled().await;
            tokio::time::sleep(READ_TIMEOUT_AT_SHUTDOWN).await;
        };
        tokio::select! {
            biased;
            result = contained(&self.table.kind, desired, call) => result.map_err(stage.failed()),
            () = tokio::time::sleep(limit) => {
                Err(stage.failed()(Error::new(format!("no answer within {}", humantime::format_duration(limit)))))
            }
            () = shut_down => Err(Halt::Superseded),
        }
    }
}

/// Runs `call` to its end. A panic becomes an error, after which nobody knows what the call did.
pub(super) async fn contained<T>(
    kind: &upjet_core::Kind,
    desired: &Desired,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    let call = crate::process::CONTAINED.scope((), call);
    let result = AssertUnwindSafe(call)
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(recovered(&*panic)));
    result.map_err(|error| redaction::of(kind, desired, &upjet_core::Value::Null).apply(&error))
}

fn recovered(panic: &(dyn Any + Send)) -> Error {
    let message = panic
        .downcast_ref::<String>()
        .map(String::as_str)
        .or(panic.downcast_ref::<&str>().copied());
    Error::new(format!(
        "recovered from panic: {}",
        message.unwrap_or("no message")
    ))
    .uncertain()
}
