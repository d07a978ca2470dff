//! Stores the result of an operation, retrying for as long as that can help.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;
use upjet_core::{ConnectionDetails, Error, Value, managed::annotation};

use super::{
    connection_secret::{ConnectionSecret, unpublished},
    exit::{EarlyExit, WriteError},
    object::ObjectHandle,
    state_store::{StateStore, has_another_token},
};
use crate::{
    lifecycle::{
        conditions::{Event, Stage},
        record::{Annotations, UnsavedResult},
    },
    scheduler::Replica,
};

const RECORD_RETRY: ExponentialBuilder = ExponentialBuilder::new()
    .with_max_delay(Duration::from_secs(2))
    .without_max_times();
/// The waits add up to 15 seconds.
const PUBLISH_RETRY: ExponentialBuilder = ExponentialBuilder::new().with_max_times(4);
/// How long a fresh result may be refused before the object reports that, and later reconciles try
/// again. A starting API server forbids everything until it has loaded its roles.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(17);
/// The same during a shutdown, when no reconcile follows. It has an end because the next replica
/// waits for our Lease.
const LAST_PATIENCE: Duration = Duration::from_secs(120);
/// A conflict is retried this often without a wait.
const QUICK_RETRIES: u32 = 3;

/// Writes an [`UnsavedResult`] to the object, its state Secret and its connection Secret.
pub(super) struct ResultWriter<'r, 'a> {
    pub object: &'r mut ObjectHandle<'a>,
    pub state: &'r StateStore<'a>,
    pub connection_secret: &'r ConnectionSecret<'a>,
    pub replica: &'r Replica,
    pub events: &'r mut Vec<Event>,
}

/// How old a result is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Age {
    Fresh,
    /// An earlier reconcile failed to store it.
    LeftOver,
}

/// What became of one attempt to write a result's record.
enum Attempt {
    Stored,
    /// Another create has begun, so the result no longer belongs to the object.
    Abandoned,
    /// The checkpoint was refused. Only the external name is stored.
    CheckpointRefused(WriteError),
}

impl ResultWriter<'_, '_> {
    /// Stores what it can of `unsaved`, and leaves the rest there.
    pub(super) async fn save(
        &mut self,
        unsaved: &mut Option<Box<UnsavedResult>>,
        age: Age,
    ) -> Result<(), EarlyExit> {
        let Some(result) = unsaved else { return Ok(()) };
        let recorded = match self.write_record(result, age).await {
            Ok(Attempt::Stored) => Ok(()),
            Ok(Attempt::Abandoned) => {
                let name = result.external_name.as_deref().unwrap_or("unnamed");
                let message = format!(
                    "another create began while this operation ran; its resource ({name}) may now \
                     be unmanaged"
                );
                *unsaved = None;
                self.events
                    .push(Event::warning("ExternalResourceAbandoned", &message));
                return Err(Stage::Store.failed(Error::new(message)).into());
            }
            Ok(Attempt::CheckpointRefused(error)) | Err(error) => Err(error),
        };
        // The keys have no other home, so they are published whatever became of the record.
        let published = self.publish_keys(&mut result.keys, age).await;
        recorded?;
        published.map_err(unpublished)?;
        *unsaved = None;
        Ok(())
    }

    async fn write_record(
        &mut self,
        result: &mut UnsavedResult,
        age: Age,
    ) -> Result<Attempt, WriteError> {
        let mut delays = RECORD_RETRY.build();
        let mut attempts = 0;
        let mut refused_since = None;
        let mut last_logged = String::new();
        while result.has_record() {
            self.object.follow_watch();
            // A replica that has lost the object may have slept through another's work on it.
            let may_be_stale = attempts > 0 || !self.replica.owns(self.object.uid());
            attempts += 1;
            let read = if may_be_stale {
                self.object.refresh().await
            } else {
                Ok(())
            };
            let can_read = read.is_ok();
            let error = match read {
                Ok(()) => match self.try_write_record(result).await {
                    Err(error) => error,
                    done => return done,
                },
                Err(error) => error,
            };
            let is_final = match error {
                WriteError::Stale if attempts <= QUICK_RETRIES => continue,
                // The reconcile that waits here holds a worker, and would not see a pause or a
                // deletion.
                _ if age == Age::LeftOver => return Err(error),
                _ if self.object.is_gone() => true,
                // Crossplane takes all of a pod's rights away at an upgrade, and may give them back.
                // Without them we could not even report a failure.
                WriteError::Forbidden(_) if !can_read => false,
                WriteError::Forbidden(_) | WriteError::Gone(_) => {
                    refused_since.get_or_insert_with(Instant::now).elapsed() >= self.patience()
                }
                _ => error.is_permanent(),
            };
            let external_name = result.external_name.as_deref();
            if is_final {
                tracing::error!(%error, external_name, "cannot record the result of an operation");
                return Err(error);
            }
            if std::mem::replace(&mut last_logged, error.to_string()) != last_logged {
                tracing::warn!(%error, external_name, "cannot record the result of an operation yet");
            }
            tokio::time::sleep(delays.next().unwrap_or_default()).await;
        }
        Ok(Attempt::Stored)
    }

    fn patience(&self) -> Duration {
        if self.replica.shutdown().is_cancelled() {
            LAST_PATIENCE
        } else {
            REFUSAL_PATIENCE
        }
    }

    async fn try_write_record(
        &mut self,
        result: &mut UnsavedResult,
    ) -> Result<Attempt, WriteError> {
        if has_another_token(self.object.get(), &result.envelope) {
            return Ok(Attempt::Abandoned);
        }
        let mut annotations = result.completion.clone();
        let mut refusal = None;
        if let Some(checkpoint) = &result.checkpoint {
            match self
                .state
                .write(self.object, &result.envelope, checkpoint)
                .await
            {
                Ok(state) => annotations.set(annotation::STATE, state),
                // The operation is not done until its state is stored, but the name must not wait.
                Err(error) if error.is_permanent() => {
                    annotations = Annotations::default();
                    refusal = Some(error);
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(name) = &result.external_name {
            annotations.set(annotation::EXTERNAL_NAME, name);
        }
        if !annotations.are_on(self.object.get()) {
            self.object.annotate_latest(&annotations).await?;
        }

        result.external_name = None;
        if let Some(error) = refusal {
            return Ok(Attempt::CheckpointRefused(error));
        }
        result.completion = Annotations::default();
        result.checkpoint = None;
        Ok(Attempt::Stored)
    }

    async fn publish_keys(
        &mut self,
        keys: &mut ConnectionDetails,
        age: Age,
    ) -> Result<(), WriteError> {
        let mut delays = PUBLISH_RETRY.build();
        while !keys.is_empty() {
            match self
                .connection_secret
                .publish(self.object, &Value::Null, keys)
                .await
            {
                Ok(()) => *keys = ConnectionDetails::new(),
                Err(error) => match delays.next() {
                    Some(delay) if age == Age::Fresh && !error.is_permanent() => {
                        tokio::time::sleep(delay).await
                    }
                    _ => return Err(error),
                },
            }
        }
        Ok(())
    }
}
