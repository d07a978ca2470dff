//! Create, update, replace and delete, with the writes that make each safe to interrupt.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use tokio::time::Instant;
use upjet_core::{
    Desired, Error, Observation, Origin, Outcome, Result, Stored, Value, managed::annotation,
    settings::LateInit,
};
use upjet_state::Envelope;

use super::{
    Halt, Pass, Stage, Work,
    calls::contained,
    halt::{Mutation, Progress},
    messages::causes,
    recording::{annotated, stamp},
};
use crate::{events::Event, guard::Guard, redaction};

/// When an operation is reported as overdue, unless the author says otherwise.
const OVERDUE: Duration = Duration::from_secs(3600);

/// Proof that the API server has stored the create-pending annotation.
struct CreateRecorded {
    envelope: Envelope,
    began: Timestamp,
}

impl Pass<'_> {
    pub(super) async fn create(&mut self, work: &mut Work) -> Result<Observation, Halt> {
        let recorded = self.record_intent(work).await?;
        self.catch_up(&mut work.desired);
        (
            self.memory.grace_is_over,
            self.memory.guard,
            self.status.at_provider,
        ) = (false, None, Json::Null);
        let result = self
            .operate(
                Mutation::Create,
                &work.desired,
                work.client.create(&work.desired),
            )
            .await?;
        let mut outcome = result.unwrap_or_else(|error| Outcome::done().failed(error));
        let error = outcome.error.take();

        let mut annotations = json!({annotation::REPLACING: null});
        let ended = stamp(self.engine.now().max(recorded.began));
        match &error {
            // The create stays pending, for nobody knows how it ended.
            Some(error) if error.is_uncertain() => {}
            Some(_) => annotations[annotation::CREATE_FAILED] = ended,
            None => annotations[annotation::CREATE_SUCCEEDED] = ended,
        }
        // What we made ourselves seldom needs late-init, so its marker need not cost a write of its own.
        if error.is_none()
            && work.desired.late_init
            && self.table.kind.settings.late_init == LateInit::Needed
        {
            annotations[annotation::LATE_INITIALIZED] = "true".into();
        }
        self.store_result(work, &recorded.envelope, annotations, &outcome)
            .await?;
        self.ended(Mutation::Create, work, &outcome, error, None)
            .await?;
        self.observe(work).await
    }

    pub(super) async fn update(
        &mut self,
        work: &mut Work,
        seen: &Observation,
    ) -> Result<Observation, Halt> {
        // The object is ready already, and stays so however long the update takes.
        self.publish(work, &seen.state, &seen.connection_details)
            .await?;
        self.check_current()?;
        self.show_changes(Progress::Requested, work, seen);
        let inputs = work.inputs();
        let result = self
            .operate(
                Mutation::Update,
                &work.desired,
                work.client.update(&work.desired),
            )
            .await?;
        let mut outcome = result.unwrap_or_else(|error| Outcome::done().failed(error));
        let error = outcome.error.take();
        if error.is_some() {
            self.show_changes(Progress::Failed, work, seen);
        }
        if outcome.checkpoint.is_some() || outcome.external_name.is_some() {
            let envelope = self
                .envelope()
                .and_then(Result::ok)
                .unwrap_or_else(Envelope::reserve);
            self.store_result(work, &envelope, json!({}), &outcome)
                .await?;
        }
        let fields = self.field_names(causes(&seen.changes).into_iter().map(|change| &change.path));
        self.ended(Mutation::Update, work, &outcome, error, Some(fields))
            .await?;

        let after = self.observe(work).await?;
        let history = self.memory.guard.take().map(|guard| *guard);
        let guard = Guard::after_update(
            history,
            inputs,
            (&seen.changes, &after.changes),
            Instant::now(),
            self.poll(),
        );
        // A new name that the update itself brought is no new configuration.
        self.memory.guard = Some(Box::new(guard.carried_over_to(work.inputs())));
        Ok(after)
    }

    pub(super) async fn replace(
        &mut self,
        work: &mut Work,
        seen: &Observation,
    ) -> Result<Observation, Halt> {
        // This write fails if the spec that asks for the replacement is stale.
        let marked = self
            .patch(annotated(
                json!({annotation::REPLACING: stamp(self.engine.now())}),
            ))
            .await;
        marked.map_err(Halt::from_write)?;
        let fields = self.field_names(
            seen.replacement
                .iter()
                .flat_map(|replacement| &replacement.paths),
        );
        self.events.push((
            Event::normal(
                "ReplacingExternalResource",
                format!("Replacing the external resource to change {fields}"),
            ),
            None,
        ));
        self.show_changes(Progress::Requested, work, seen);
        self.destroy(work).await
    }

    pub(super) async fn delete(&mut self, work: &mut Work) -> Result<Observation, Halt> {
        self.check_current()?;
        self.destroy(work).await
    }

    /// Marks a create as failed when its pending annotation was stored although the call was never made.
    pub(super) async fn withdraw_unsent_create(&mut self) -> Result<(), Halt> {
        let Some(unsent) = &self.memory.unsent_create else {
            return Ok(());
        };
        let is_ours =
            matches!(self.envelope(), Some(Ok(envelope)) if envelope.token() == unsent.token());
        if is_ours && self.object.origin() == Origin::Interrupted {
            let began = self.object.annotation(annotation::CREATE_PENDING);
            self.patch(annotated(json!({annotation::CREATE_FAILED: began})))
                .await
                .map_err(Halt::from_write)?;
            self.memory.unsent_create = None;
        }
        Ok(())
    }

    /// Writes the create-pending annotation. A stale object makes this fail, so it never causes a second create.
    async fn record_intent(&mut self, work: &mut Work) -> Result<CreateRecorded, Halt> {
        self.check_ownership()?;
        let earlier = [
            annotation::CREATE_PENDING,
            annotation::CREATE_SUCCEEDED,
            annotation::CREATE_FAILED,
        ]
        .map(|name| self.object.time(name));
        let after_earlier = earlier
            .into_iter()
            .max()
            .flatten()
            .and_then(|time| time.checked_add(Duration::from_secs(1)).ok());
        let began = self.engine.now().max(after_earlier.unwrap_or_default());
        // Any earlier attempt may have been stored, even one that was answered with a conflict, so they share a token.
        let envelope = Envelope::clone(
            self.memory
                .unsent_create
                .get_or_insert_with(|| Envelope::reserve().into()),
        );
        // An assigned name dies with its resource. Any that appears from now on is the new resource's.
        let name = work.desired.external_name.as_ref().filter(|_| {
            self.table.kind.settings.external_name.naming() == upjet_core::Naming::Chosen
        });
        if let (Some(lost), None, false) = (self.object.external_name(), name, self.done.destroyed)
        {
            let message =
                format!("The external resource {lost} does not exist; creating a new one");
            self.events
                .push((Event::warning("ExternalResourceMissing", message), None));
        }
        let annotations = json!({annotation::CREATE_PENDING: stamp(began), annotation::STATE: envelope.to_json(), annotation::EXTERNAL_NAME: name});
        if let Err(error) = self.patch(annotated(annotations)).await {
            self.events
                .pop_if(|(event, _)| event.reason == "ExternalResourceMissing");
            return Err(Halt::from_write(error));
        }
        work.desired.stored = Stored::Nothing;
        if !self.engine.ownership.owns(&self.uid) {
            self.withdraw_unsent_create().await?;
            return Err(Halt::Superseded);
        }
        self.memory.unsent_create = None;
        Ok(CreateRecorded { envelope, began })
    }

    async fn destroy(&mut self, work: &mut Work) -> Result<Observation, Halt> {
        self.catch_up(&mut work.desired);
        let result = self
            .operate(
                Mutation::Delete,
                &work.desired,
                work.client.delete(&work.desired),
            )
            .await?;
        self.ended(Mutation::Delete, work, &Outcome::done(), result.err(), None)
            .await?;
        self.memory.grace_is_over = true;
        self.observe(work).await
    }

    /// The user may have paused or edited the object during the read.
    fn check_current(&mut self) -> Result<(), Halt> {
        self.follow_store();
        if self.is_superseded() {
            Err(Halt::Superseded)
        } else {
            Ok(())
        }
    }

    fn check_ownership(&self) -> Result<(), Halt> {
        if self.engine.owns(&self.uid) {
            Ok(())
        } else {
            Err(Halt::Superseded)
        }
    }

    /// Runs an operation to its end, however long that takes, and says so in the status if it is slow.
    async fn operate<T>(
        &mut self,
        mutation: Mutation,
        desired: &Desired,
        call: impl Future<Output = Result<T>>,
    ) -> Result<Result<T>, Halt> {
        if mutation != Mutation::Create {
            self.check_ownership()?;
        }
        let (engine, kind) = (self.engine, &self.table.kind);
        let _operation = engine.operations.begin(&self.uid).ok_or(Halt::Superseded)?;
        self.began(mutation);
        // Most operations are over before anyone looks, and the more of them run, the slower they all get.
        let patience = (Duration::from_millis(250) * engine.operations.count() as u32)
            .clamp(Duration::from_secs(1), Duration::from_secs(30));
        let limit = mutation.timeout(&kind.settings.timeouts).unwrap_or(OVERDUE);
        let finished = tokio_util::sync::CancellationToken::new();
        let timer = self.time(mutation.verb());
        let operation = async {
            let _timer = timer;
            let _signal = finished.clone().drop_guard();
            contained(kind, desired, call).await
        };
        let narration = async {
            let started = Instant::now();
            for (after, overdue) in [(patience.min(limit), None), (limit, Some(limit))] {
                if tokio::time::timeout(
                    after.saturating_sub(started.elapsed()),
                    finished.cancelled(),
                )
                .await
                .is_err()
                {
                    self.report_progress(mutation, overdue).await;
                }
            }
        };
        Ok(futures::join!(operation, narration).0)
    }

    async fn ended(
        &mut self,
        mutation: Mutation,
        work: &Work,
        outcome: &Outcome,
        error: Option<Error>,
        fields: Option<String>,
    ) -> Result<(), Halt> {
        if error.is_none() {
            tracing::info!(
                external_name = self.object.external_name(),
                fields,
                "{} the external resource",
                mutation.past_tense()
            );
            self.succeeded(mutation, fields);
        }
        if !outcome.connection_details.is_empty() {
            self.publish_returned(work, &outcome.connection_details)
                .await?;
        }
        let redact =
            |error| redaction::of(&self.table.kind, &work.desired, &Value::Null).apply(&error);
        error.map(redact).map_or(Ok(()), |error| {
            Err(Stage::Operation(mutation).failed()(error))
        })
    }
}
