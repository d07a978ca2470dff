//! Stores what observations and operations found out: the name, the state and late-initialized values.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value as Json, json};
use upjet_core::{
    Checkpoint, Error, Mode, Observation, Origin, Outcome, Result, Stored,
    managed::{Action, annotation},
};
use upjet_state::Envelope;

use super::{Halt, Pass, Stage, Work};
use crate::{
    api::{ApiError, MANAGER},
    decide::backoff,
    events::Event,
};

/// How long the wait between attempts to store a result can grow.
const STORE_RETRY: Duration = Duration::from_secs(5);
/// How often a result may be forbidden before that counts. A starting API server forbids all until it has its roles.
const FORBIDDEN_RETRIES: u32 = 5;

impl Pass<'_> {
    pub(super) fn has_unrecorded(&self, work: &Work, seen: &Observation) -> bool {
        seen.checkpoint.is_some()
            || self
                .annotations_for(work, seen)
                .as_object()
                .is_some_and(|annotations| !annotations.is_empty())
            || seen
                .late_init
                .as_ref()
                .is_some_and(|values| !values.is_empty())
    }

    /// Stores what an observation found out: the name, the state, the end of an interrupted create, late-init.
    pub(super) async fn record(
        &mut self,
        work: &mut Work,
        seen: &mut Observation,
    ) -> Result<(), Halt> {
        let mut annotations = self.annotations_for(work, seen);
        if let Some(checkpoint) = seen.checkpoint.take() {
            let envelope = self
                .envelope_for(work, &checkpoint)
                .await
                .map_err(Halt::from_write)?;
            let stowed = self.stow(&envelope, &checkpoint).await;
            annotations[annotation::STATE] = stowed
                .map_err(|error| Stage::Store.failed()(error.into()))?
                .into();
            work.desired.stored = Stored::Found(checkpoint.json.get().into());
        }
        let mut for_provider = work.spec.for_provider.clone();
        for (path, value) in seen.late_init.take().unwrap_or_default() {
            self.table
                .kind
                .layout
                .put_in_spec(&mut for_provider, &path, &value);
        }
        let spec_changed = for_provider != work.spec.for_provider;
        if spec_changed || !self.has_annotations(&annotations) {
            let mut patch = annotated(annotations);
            if spec_changed {
                patch["spec"] = json!({"forProvider": for_provider});
            }
            self.patch(patch).await.map_err(Halt::from_write)?;
        }
        (work.desired.late_init, seen.external_name) =
            (work.desired.late_init && seen.incomplete, None);
        self.catch_up(&mut work.desired);
        if spec_changed {
            return Err(Halt::Restart);
        }
        // An admission webhook that undoes our annotations must not make us spin.
        match self.has_unrecorded(work, seen) {
            true => Err(Stage::Store.failed()(Error::new(
                "the API server did not keep the annotations",
            ))),
            false => Ok(()),
        }
    }

    /// Stores an operation's result, retrying for as long as that can help: it exists nowhere else.
    pub(super) async fn store_result(
        &mut self,
        work: &mut Work,
        envelope: &Envelope,
        annotations: Json,
        outcome: &Outcome,
    ) -> Result<(), Halt> {
        let _unfinished = self.engine.operations.begin(&self.uid);
        let mut forbidden = 0;
        for attempt in 0.. {
            let recheck = attempt > 0 || !self.engine.ownership.owns(&self.uid);
            match self
                .try_store(envelope, annotations.clone(), outcome, recheck)
                .await
            {
                Ok(stored) => {
                    work.desired.stored = outcome
                        .checkpoint
                        .as_ref()
                        .map_or(work.desired.stored.clone(), |it| {
                            Stored::Found(it.json.get().into())
                        });
                    return stored.map_err(Stage::Store.failed());
                }
                Err(error) if error.is_forbidden() && forbidden < FORBIDDEN_RETRIES => {
                    forbidden += 1;
                    tokio::time::sleep(backoff(forbidden, STORE_RETRY)).await;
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
            let message = format!(
                "another create began while this operation ran; its resource ({name}) may now be unmanaged"
            );
            self.events.push((
                Event::warning("ExternalResourceAbandoned", message.clone()),
                None,
            ));
            return Ok(Err(Error::new(message)));
        }
        let mut stored = Ok(());
        if let Some(checkpoint) = &outcome.checkpoint {
            match self.stow(envelope, checkpoint).await {
                Ok(text) => annotations[annotation::STATE] = text.into(),
                // The create is not done until its state is stored, but its name at least must not be lost.
                Err(error) if error.is_permanent() => {
                    (annotations, stored) = (json!({}), Err(error.into()))
                }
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
    async fn envelope_for(
        &mut self,
        work: &Work,
        checkpoint: &Checkpoint,
    ) -> Result<Envelope, ApiError> {
        let current = self.envelope().and_then(Result::ok);
        let in_secret =
            |envelope: &Envelope| !matches!(envelope.place(), upjet_state::Place::Here(_));
        match current {
            Some(envelope)
                if in_secret(&envelope) && matches!(work.desired.stored, Stored::Found(_)) =>
            {
                Ok(envelope)
            }
            current if !Self::needs_secret(checkpoint) => {
                Ok(current.unwrap_or_else(Envelope::reserve))
            }
            Some(envelope) => self.patch(json!({})).await.map(|()| envelope),
            None => {
                let envelope = Envelope::reserve();
                self.patch(annotated(json!({annotation::STATE: envelope.to_json()})))
                    .await
                    .map(|()| envelope)
            }
        }
    }

    /// The annotations that an observation of an existing resource calls for and the object lacks.
    fn annotations_for(&self, work: &Work, seen: &Observation) -> Json {
        let (object, mut annotations) = (&self.object, json!({}));
        let name = seen
            .external_name
            .as_deref()
            .or(work.desired.external_name.as_deref())
            .filter(|name| !name.is_empty());
        // A data source's name follows what it finds; a resource's never changes under the user.
        let follows = self.table.kind.mode == Mode::DataSource;
        if name.is_some()
            && (object.external_name().is_none() || (follows && object.external_name() != name))
        {
            annotations[annotation::EXTERNAL_NAME] = name.into();
        }
        if let (Origin::Interrupted, Some(began)) =
            (object.origin(), object.time(annotation::CREATE_PENDING))
        {
            annotations[annotation::CREATE_SUCCEEDED] = stamp(self.engine.now().max(began));
        }
        let marked = object.annotation(annotation::LATE_INITIALIZED).is_some();
        if seen.late_init.is_some() && !marked && work.policies.allow(Action::LateInitialize) {
            annotations[annotation::LATE_INITIALIZED] = "true".into();
        }
        if object.annotation(annotation::REPLACING).is_some()
            && seen.replacement.is_none()
            && seen.error.is_none()
        {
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

pub(super) fn annotated(annotations: Json) -> Json {
    json!({"metadata": {"annotations": annotations}})
}

/// A time as Crossplane writes it, in whole seconds.
pub(super) fn stamp(time: Timestamp) -> Json {
    time.strftime("%FT%TZ").to_string().into()
}
