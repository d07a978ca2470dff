//! Create, update, replace and delete, with the writes that make each safe to interrupt.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use tokio::time::Instant;
use upjet_core::{
    Checkpoint, Desired, Error, Mode, Observation, Origin, Outcome, Result, Stored, Value,
    managed::{Action, annotation},
    settings::LateInit,
};
use upjet_state::Envelope;

use super::{
    Halt, Pass, Stage, Work,
    calls::contained,
    report::{Mutation, Progress},
};
use crate::{
    api::{ApiError, MANAGER},
    decide::backoff,
    events::Event,
    guard::Guard,
    redaction,
};

/// When an operation is reported as overdue, unless the author says otherwise.
const OVERDUE: Duration = Duration::from_secs(3600);
/// How long the wait between attempts to store a result can grow.
const STORE_RETRY: Duration = Duration::from_secs(5);

/// Proof that the API server has stored the create-pending annotation.
struct CreateRecorded {
    envelope: Envelope,
    began: Timestamp,
}

impl Pass<'_> {
    pub(super) async fn create(&mut self, work: &mut Work) -> Result<Observation, Halt> {
        let recorded = self.record_intent(work).await?;
        self.catch_up(&mut work.desired);
        (self.memory.confirmed, self.memory.guard, self.status.at_provider) = (false, None, Json::Null);
        let result = self.operate(Mutation::Create, &work.desired, work.client.create(&work.desired)).await?;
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
        if error.is_none() && work.desired.late_init && self.table.kind.settings.late_init == LateInit::Needed {
            annotations[annotation::LATE_INITIALIZED] = "true".into();
        }
        self.store_result(work, &recorded.envelope, annotations, &outcome).await?;
        self.ended(Mutation::Create, work, &outcome, error, None).await?;
        self.observe(work).await
    }

    pub(super) async fn update(&mut self, work: &mut Work, seen: &Observation) -> Result<Observation, Halt> {
        self.show_changes(Progress::Requested, work, seen);
        let result = self.operate(Mutation::Update, &work.desired, work.client.update(&work.desired)).await?;
        let mut outcome = result.unwrap_or_else(|error| Outcome::done().failed(error));
        let error = outcome.error.take();
        if error.is_some() {
            self.show_changes(Progress::Failed, work, seen);
        }
        if outcome.checkpoint.is_some() || outcome.external_name.is_some() {
            let envelope = self.envelope().and_then(Result::ok).unwrap_or_else(Envelope::reserve);
            self.store_result(work, &envelope, json!({}), &outcome).await?;
        }
        let fields = self.field_names(seen.changes.iter().map(|change| &change.path));
        self.ended(Mutation::Update, work, &outcome, error, Some(fields)).await?;

        let after = self.observe(work).await?;
        let history = self.memory.guard.take().map(|guard| *guard);
        let guard =
            Guard::after_update(history, work.inputs(), (&seen.changes, &after.changes), Instant::now(), self.poll());
        self.memory.guard = Some(Box::new(guard));
        Ok(after)
    }

    pub(super) async fn replace(&mut self, work: &mut Work, seen: &Observation) -> Result<Observation, Halt> {
        // This write fails if the spec that asks for the replacement is stale.
        let marked = self.patch(annotated(json!({annotation::REPLACING: stamp(self.engine.now())}))).await;
        marked.map_err(Halt::from_write)?;
        let fields = self.field_names(seen.replacement.iter().flat_map(|replacement| &replacement.paths));
        self.events.push((
            Event::normal("ReplacingExternalResource", format!("Replacing the external resource to change {fields}")),
            None,
        ));
        self.show_changes(Progress::Requested, work, seen);
        self.destroy(work).await
    }

    pub(super) async fn delete(&mut self, work: &mut Work) -> Result<Observation, Halt> {
        self.follow_store();
        if self.is_superseded() {
            return Err(Halt::Superseded);
        }
        self.destroy(work).await
    }

    pub(super) fn has_unrecorded(&self, work: &Work, seen: &Observation) -> bool {
        seen.checkpoint.is_some()
            || self.annotations_for(work, seen).as_object().is_some_and(|annotations| !annotations.is_empty())
            || seen.late_init.as_ref().is_some_and(|values| !values.is_empty())
    }

    /// Stores what an observation found out: the name, the state, the end of an interrupted create, late-init.
    pub(super) async fn record(&mut self, work: &mut Work, seen: &mut Observation) -> Result<(), Halt> {
        let mut annotations = self.annotations_for(work, seen);
        if let Some(checkpoint) = seen.checkpoint.take() {
            let envelope = self.envelope_for(work, &checkpoint).await.map_err(Halt::from_write)?;
            let stowed = self.stow(&envelope, &checkpoint).await;
            annotations[annotation::STATE] = stowed.map_err(|error| Stage::Store.failed()(error.into()))?.into();
            work.desired.stored = Stored::Found(checkpoint.json.get().into());
        }
        let mut for_provider = work.spec.for_provider.clone();
        for (path, value) in seen.late_init.take().unwrap_or_default() {
            self.table.kind.layout.put_in_spec(&mut for_provider, &path, &value);
        }
        let spec_changed = for_provider != work.spec.for_provider;
        if spec_changed || !self.has_annotations(&annotations) {
            let mut patch = annotated(annotations);
            if spec_changed {
                patch["spec"] = json!({"forProvider": for_provider});
            }
            self.patch(patch).await.map_err(Halt::from_write)?;
        }
        (work.desired.late_init, seen.external_name) = (work.desired.late_init && seen.incomplete, None);
        self.catch_up(&mut work.desired);
        if spec_changed {
            return Err(Halt::Restart);
        }
        // An admission webhook that undoes our annotations must not make us spin.
        match self.has_unrecorded(work, seen) {
            true => Err(Stage::Store.failed()(Error::new("the API server did not keep the annotations"))),
            false => Ok(()),
        }
    }

    /// Marks a create as failed when its pending annotation was stored although the call was never made.
    pub(super) async fn withdraw_unsent_create(&mut self) -> Result<(), Halt> {
        let Some(token) = self.memory.unsent_create.as_deref() else { return Ok(()) };
        let is_ours = matches!(self.envelope(), Some(Ok(envelope)) if envelope.token() == token);
        if is_ours && self.object.origin() == Origin::Interrupted {
            let began = self.object.annotation(annotation::CREATE_PENDING);
            self.patch(annotated(json!({annotation::CREATE_FAILED: began}))).await.map_err(Halt::from_write)?;
            self.memory.unsent_create = None;
        }
        Ok(())
    }

    /// Writes the create-pending annotation. A stale object makes this fail, so it never causes a second create.
    async fn record_intent(&mut self, work: &mut Work) -> Result<CreateRecorded, Halt> {
        self.check_ownership()?;
        let earlier = [annotation::CREATE_PENDING, annotation::CREATE_SUCCEEDED, annotation::CREATE_FAILED]
            .map(|name| self.object.time(name));
        let after_earlier =
            earlier.into_iter().max().flatten().and_then(|time| time.checked_add(Duration::from_secs(1)).ok());
        let began = self.engine.now().max(after_earlier.unwrap_or_default());
        let envelope = Envelope::reserve();
        // An assigned name dies with its resource. Any that appears from now on is the new resource's.
        let name = work.desired.external_name.as_ref().filter(|_| self.table.kind.settings.external_name.is_seeded());
        if let (Some(lost), None, false) = (self.object.external_name(), name, self.done.destroyed) {
            let message = format!("The external resource {lost} does not exist; creating a new one");
            self.events.push((Event::warning("ExternalResourceMissing", message), None));
        }
        let annotations = json!({annotation::CREATE_PENDING: stamp(began), annotation::STATE: envelope.to_json(), annotation::EXTERNAL_NAME: name});
        let unsent = self.memory.unsent_create.replace(envelope.token().into());
        if let Err(error) = self.patch(annotated(annotations)).await {
            // After a plain refusal this token is nowhere, but an earlier one may be.
            if error.is_conflict() {
                self.memory.unsent_create = unsent;
            }
            self.events.pop_if(|(event, _)| event.reason == "ExternalResourceMissing");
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
        let result = self.operate(Mutation::Delete, &work.desired, work.client.delete(&work.desired)).await?;
        self.ended(Mutation::Delete, work, &Outcome::done(), result.err(), None).await?;
        self.observe(work).await
    }

    fn check_ownership(&self) -> Result<(), Halt> {
        if self.engine.owns(&self.uid) { Ok(()) } else { Err(Halt::Superseded) }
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
                if tokio::time::timeout(after.saturating_sub(started.elapsed()), finished.cancelled()).await.is_err() {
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
            self.publish(work, &Value::Null, &outcome.connection_details).await?;
        }
        let redact = |error| redaction::of(&self.table.kind, &work.desired, &Value::Null).apply(&error);
        error.map(redact).map_or(Ok(()), |error| Err(Stage::Operation(mutation).failed()(error)))
    }

    /// Stores an operation's result, retrying for as long as that can help: it exists nowhere else.
    async fn store_result(
        &mut self,
        work: &mut Work,
        envelope: &Envelope,
        annotations: Json,
        outcome: &Outcome,
    ) -> Result<(), Halt> {
        let _unfinished = self.engine.operations.begin(&self.uid);
        for attempt in 0.. {
            let recheck = attempt > 0 || !self.engine.ownership.owns(&self.uid);
            match self.try_store(envelope, annotations.clone(), outcome, recheck).await {
                Ok(stored) => {
                    work.desired.stored = outcome
                        .checkpoint
                        .as_ref()
                        .map_or(work.desired.stored.clone(), |it| Stored::Found(it.json.get().into()));
                    return stored.map_err(Stage::Store.failed());
                }
                Err(error) if error.is_permanent() => {
                    tracing::error!(%error, external_name = outcome.external_name, "cannot record the result of an operation");
                    return Err(Halt::from_write(error));
                }
                Err(error) if error.is_conflict() && attempt < 3 => {}
                Err(error) => {
                    tracing::warn!(%error, external_name = outcome.external_name, "cannot record the result of an operation yet");
                    tokio::time::sleep(backoff(attempt, STORE_RETRY)).await;
                }
            }
        }
        Err(Halt::Superseded)
    }

    /// The inner error is one that no retry will cure.
    async fn try_store(
        &mut self,
        envelope: &Envelope,
        mut annotations: Json,
        outcome: &Outcome,
        recheck: bool,
    ) -> Result<Result<()>, ApiError> {
        self.follow_store();
        if recheck {
            self.refresh().await?;
        }
        if matches!(self.envelope(), Some(Ok(current)) if current.token() != envelope.token()) {
            let name = outcome.external_name.as_deref().unwrap_or("unnamed");
            let message =
                format!("another create began while this operation ran; its resource ({name}) may now be unmanaged");
            self.events.push((Event::warning("ExternalResourceAbandoned", message.clone()), None));
            return Ok(Err(Error::new(message)));
        }
        let mut stored = Ok(());
        if let Some(checkpoint) = &outcome.checkpoint {
            match self.stow(envelope, checkpoint).await {
                Ok(text) => annotations[annotation::STATE] = text.into(),
                // The create is not done until its state is stored, but its name at least must not be lost.
                Err(error) if error.is_permanent() => (annotations, stored) = (json!({}), Err(error.into())),
                Err(error) => return Err(error),
            }
        }
        if let Some(name) = &outcome.external_name {
            annotations[annotation::EXTERNAL_NAME] = name.as_str().into();
        }
        if !self.has_annotations(&annotations) {
            self.patch_latest(MANAGER, annotated(annotations)).await?;
        }
        Ok(stored)
    }

    /// The envelope to store `checkpoint` under. A Secret is overwritten only under a token that is known to be
    /// current: one that it was just loaded with, or a new one whose write proves that the object is not stale.
    async fn envelope_for(&mut self, work: &Work, checkpoint: &Checkpoint) -> Result<Envelope, ApiError> {
        let current = self.envelope().and_then(Result::ok);
        let in_secret = |envelope: &Envelope| !matches!(envelope.place(), upjet_state::Place::Here(_));
        match current {
            Some(envelope) if in_secret(&envelope) && matches!(work.desired.stored, Stored::Found(_)) => Ok(envelope),
            current if !Self::needs_secret(checkpoint) => Ok(current.unwrap_or_else(Envelope::reserve)),
            Some(envelope) => self.patch(json!({})).await.map(|()| envelope),
            None => {
                let envelope = Envelope::reserve();
                self.patch(annotated(json!({annotation::STATE: envelope.to_json()}))).await.map(|()| envelope)
            }
        }
    }

    /// The annotations that an observation of an existing resource calls for and the object lacks.
    fn annotations_for(&self, work: &Work, seen: &Observation) -> Json {
        let (object, mut annotations) = (&self.object, json!({}));
        let name =
            seen.external_name.as_deref().or(work.desired.external_name.as_deref()).filter(|name| !name.is_empty());
        // A data source's name follows what it finds; a resource's never changes under the user.
        let follows = self.table.kind.mode == Mode::DataSource;
        if name.is_some() && (object.external_name().is_none() || (follows && object.external_name() != name)) {
            annotations[annotation::EXTERNAL_NAME] = name.into();
        }
        if let (Origin::Interrupted, Some(began)) = (object.origin(), object.time(annotation::CREATE_PENDING)) {
            annotations[annotation::CREATE_SUCCEEDED] = stamp(self.engine.now().max(began));
        }
        let marked = object.annotation(annotation::LATE_INITIALIZED).is_some();
        if seen.late_init.is_some() && !marked && work.policies.allow(Action::LateInitialize) {
            annotations[annotation::LATE_INITIALIZED] = "true".into();
        }
        if object.annotation(annotation::REPLACING).is_some() && seen.replacement.is_none() && seen.error.is_none() {
            annotations[annotation::REPLACING] = Json::Null;
        }
        annotations
    }

    fn has_annotations(&self, annotations: &Json) -> bool {
        annotations
            .as_object()
            .into_iter()
            .flatten()
            .all(|(name, value)| self.object.annotation(name) == value.as_str())
    }
}

fn annotated(annotations: Json) -> Json {
    json!({"metadata": {"annotations": annotations}})
}

/// A time as Crossplane writes it, in whole seconds.
fn stamp(time: Timestamp) -> Json {
    time.strftime("%FT%TZ").to_string().into()
}
