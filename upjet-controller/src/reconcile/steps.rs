//! The loop of a reconcile: observe, decide, take the step, and again until there is a verdict.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use upjet_core::{Error, Naming, Observation, Origin, Outcome, managed::annotation};
use upjet_state::{Envelope, OperationTracker};

use super::{
    claim,
    connection_secret::{ConnectionSecret, unpublished},
    create_intent,
    exit::EarlyExit,
    object::{ObjectHandle, annotations_patch},
    observer::{Assessment, Observed, Observer},
    reporter::Reporter,
    results::{Age, ResultWriter},
    state_store,
};
use crate::{
    cluster::{Cluster, api::MANAGER, provider_configs::ConfigKey},
    keys::Uid,
    lifecycle::{
        conditions::{Event, Operation, Reason, Stage},
        create::{CreateEnd, CreationGrace},
        decide::{Decision, Step, Verdict, next_step},
        facts::{Bookkeeping, Done, Found},
        late_init::{self, LateInitRun},
        precheck::Intent,
        record::{self, Annotations, UnsavedResult},
        report::is_async,
        requeue::Requeue,
        update_loop::{Inputs, Update, UpdateLoopDetector},
    },
    scheduler::{Progress, Scheduler},
};

/// When an operation is reported as overdue, unless the author says otherwise.
const OVERDUE: Duration = Duration::from_secs(3600);

/// Brings one resource in line with its object, once the inputs are gathered.
pub(super) struct Steps<'r, 'a> {
    pub uid: &'r Uid,
    pub object: &'r mut ObjectHandle<'a>,
    pub observer: Observer<'a>,
    pub connection_secret: ConnectionSecret<'a>,
    pub reporter: &'r mut Reporter<'a>,
    pub progress: &'r mut Progress,
    pub done: &'r mut Done,
    pub config: ConfigKey,
    pub poll: Duration,
    pub cluster: &'a Cluster,
    pub scheduler: &'a Scheduler,
    pub operations: &'a OperationTracker,
}

impl Steps<'_, '_> {
    pub(super) async fn run(&mut self) -> Result<Requeue, EarlyExit> {
        if self.progress.unsaved.is_some() {
            let saved = Box::pin(self.save_result(Age::LeftOver)).await;
            // What cannot be stored never blocks a deletion.
            if !self.object.get().is_deleting() {
                saved?;
            }
        }
        let mut observed = self.observe().await?;
        loop {
            let assessment =
                self.observer
                    .assess(self.object, &observed, self.progress, *self.done);
            if let Found::Resource(_) = assessment.facts.found {
                let late_init = self.observer.client.desired().late_init;
                self.reporter
                    .report
                    .found(self.object.get(), &observed.seen, late_init);
            }
            // Each step is boxed so that a poll, which takes none, does not pay for their futures.
            match next_step(assessment.facts, self.bookkeeping(&observed.seen)) {
                Step::Claim => {
                    Box::pin(claim::claim(self.cluster, self.object, &self.config)).await?
                }
                Step::Record => Box::pin(self.record(&mut observed.seen)).await?,
                Step::Act(Decision::Create) => observed = Box::pin(self.create()).await?,
                Step::Act(Decision::Update) => {
                    observed = Box::pin(self.update(&observed.seen)).await?
                }
                Step::Act(Decision::Replace) => {
                    observed = Box::pin(self.replace(&observed.seen)).await?
                }
                Step::Act(Decision::Delete) => observed = Box::pin(self.delete()).await?,
                Step::Act(Decision::Release) => {
                    let state = Some(&self.observer.state);
                    return Box::pin(claim::release(self.cluster, self.object, state)).await;
                }
                Step::Act(Decision::Finish(verdict)) => {
                    return self.finish(verdict, &observed.seen, &assessment).await;
                }
            }
        }
    }

    async fn observe(&mut self) -> Result<Observed, EarlyExit> {
        let observed = self.observer.observe(self.object).await?;
        if observed.seen.exists() {
            let naming = self.object.kind().traits.naming;
            self.progress.creation_grace = self.progress.creation_grace.after_sighting(naming);
        }
        Ok(observed)
    }

    fn bookkeeping(&self, seen: &Observation) -> Bookkeeping {
        Bookkeeping {
            needs_claim: !claim::is_claimed(self.cluster, self.object, &self.config),
            needs_record: seen.checkpoint.is_some()
                || seen
                    .late_init
                    .as_ref()
                    .is_some_and(|values| !values.is_empty())
                || !self.annotations_for(seen).is_empty(),
            create_is_pending: self.object.get().origin() == Origin::Interrupted,
        }
    }

    fn annotations_for(&self, seen: &Observation) -> Annotations {
        let kind = &self.object.kind().kind;
        let now = self.observer.clock.now();
        record::after_observation(kind, self.object.get(), self.observer.policies, seen, now)
    }

    async fn finish(
        &mut self,
        verdict: Verdict,
        seen: &Observation,
        assessment: &Assessment,
    ) -> Result<Requeue, EarlyExit> {
        if let (Found::Resource(_), Intent::Keep) =
            (assessment.facts.found, assessment.facts.intent)
        {
            Box::pin(self.publish(seen)).await?;
        }
        if verdict == Verdict::InSync {
            self.progress.update_loop = None;
        }
        let subject = self.observer.subject(self.object, seen, Some(assessment));
        self.reporter.report.concluded(verdict, subject);
        Ok(Requeue::after_verdict(verdict, seen.error.as_ref()))
    }

    async fn publish(&self, seen: &Observation) -> Result<(), EarlyExit> {
        let published = self
            .connection_secret
            .publish(self.object, &seen.state, &seen.connection_details)
            .await;
        Ok(published.map_err(unpublished)?)
    }

    /// Stores what `seen` found out, and takes that out of it.
    async fn record(&mut self, seen: &mut Observation) -> Result<(), EarlyExit> {
        let state = &mut self.observer.state;
        let checkpoint = seen.checkpoint.take();
        let mut state_annotation = state.missing_pointer(self.object.get());
        if let Some(checkpoint) = &checkpoint {
            let envelope = state.envelope_for(self.object, checkpoint).await?;
            state_annotation = Some(state.write(self.object, &envelope, checkpoint).await?);
        }
        let mut annotations = self.annotations_for(seen);
        if let Some(text) = state_annotation {
            annotations.set(annotation::STATE, text);
        }
        let mut patch = annotations_patch(&annotations);
        let late_init = seen.late_init.take();
        let late_values = late_init.as_deref().unwrap_or_default();
        if !late_values.is_empty() {
            let spec = self
                .object
                .get()
                .spec()
                .map_err(|error| Stage::Initialize.failed(error))?;
            let mut for_provider = spec.for_provider;
            for (path, value) in late_values {
                self.object
                    .kind()
                    .kind
                    .layout
                    .put_in_spec(&mut for_provider, path, value);
            }
            patch["spec"] = json!({"forProvider": for_provider});
        }
        let generation = self.object.generation();
        if !late_values.is_empty() || !annotations.are_on(self.object.get()) {
            self.object.patch(MANAGER, patch).await?;
        }

        if let Some(checkpoint) = &checkpoint {
            self.observer.state.written(checkpoint);
        }
        if late_init.is_some() {
            self.progress.late_init = LateInitRun::Stored;
            self.observer.client.want_late_init(false);
        }
        if self.object.generation() != generation {
            return Err(EarlyExit::SpecChanged);
        }
        // An admission webhook that undoes our annotations must not make us spin.
        if !self.annotations_for(seen).is_empty() {
            return Err(Stage::Store
                .failed(Error::new("the API server did not keep the annotations"))
                .into());
        }
        Ok(())
    }

    async fn create(&mut self) -> Result<Observed, EarlyExit> {
        self.reporter.report.vanished(self.object.status());
        self.observer.client.prepare_create().await?;
        claim::claim(self.cluster, self.object, &self.config).await?;
        self.ensure_may_start()?;
        let former = self.object.get().clone();
        let kind = self.object.kind();
        let recorded = create_intent::record(
            self.object,
            &mut self.observer.state,
            &mut self.progress.unsent_create,
            self.scheduler.replica(),
            self.observer.clock.now(),
        )
        .await?;
        if let Some(name) = former.external_name()
            && kind.traits.naming != Naming::Chosen
            && !self.done.deleted
        {
            let message =
                format!("The external resource {name} does not exist; creating a new one");
            self.reporter
                .report
                .events
                .push(Event::warning("ExternalResourceMissing", message));
        }
        // All that was learnt so far was about the former resource.
        *self.progress = Progress::default();
        if late_init::is_marked_by_create(&kind.kind, self.observer.policies) {
            self.observer.client.want_late_init(true);
        }

        let unfinished = self.operations.begin();
        let outcome = self.operate(Operation::Create).await;
        let ended = self.observer.clock.now().max(recorded.began);
        let completion = record::after_create(
            &kind.kind,
            self.observer.policies,
            CreateEnd::of(&outcome),
            ended,
        );
        self.conclude(
            Operation::Create,
            outcome,
            recorded.envelope,
            completion,
            None,
        )
        .await?;
        drop(unfinished);
        self.done.created = true;
        self.observe().await
    }

    async fn update(&mut self, seen: &Observation) -> Result<Observed, EarlyExit> {
        // The object is ready already, and stays so however long the update takes.
        self.publish(seen).await?;
        // The user may have paused or edited the object during the read.
        self.object.ensure_current()?;
        self.ensure_may_start()?;
        let subject = self.observer.subject(self.object, seen, None);
        self.reporter
            .report
            .differs(Reason::UpdateRequested, subject);
        let changed_fields = subject.changed_fields();
        let inputs_before = Inputs::of(subject.desired);
        let envelope = state_store::envelope(self.object.get()).unwrap_or_else(Envelope::reserve);

        let unfinished = self.operations.begin();
        let outcome = self.operate(Operation::Update).await;
        if outcome.error.is_some() {
            let subject = self.observer.subject(self.object, seen, None);
            self.reporter.report.differs(Reason::UpdateFailed, subject);
        }
        self.conclude(
            Operation::Update,
            outcome,
            envelope,
            Annotations::default(),
            Some(changed_fields),
        )
        .await?;
        drop(unfinished);
        self.done.updated = true;

        let after = self.observe().await?;
        let update = Update {
            inputs_before,
            inputs_after: Inputs::of(self.observer.client.desired()),
            attempted: &seen.changes,
            remaining: &after.seen.changes,
        };
        let earlier = self.progress.update_loop.take().map(|detector| *detector);
        let detector = UpdateLoopDetector::after(earlier, &update, Instant::now(), self.poll);
        self.progress.update_loop = Some(Box::new(detector));
        Ok(after)
    }

    async fn replace(&mut self, seen: &Observation) -> Result<Observed, EarlyExit> {
        // This write fails if the spec that asks for the replacement is stale.
        let mut annotations = Annotations::default();
        annotations.set_time(annotation::REPLACING, self.observer.clock.now());
        self.object.annotate(&annotations).await?;
        let subject = self.observer.subject(self.object, seen, None);
        let message = format!(
            "Replacing the external resource to change {}",
            subject.forcing_fields()
        );
        self.reporter
            .report
            .events
            .push(Event::normal("ReplacingExternalResource", message));
        self.reporter
            .report
            .differs(Reason::UpdateRequested, subject);
        self.delete().await
    }

    async fn delete(&mut self) -> Result<Observed, EarlyExit> {
        // The user may have paused the object or changed its policies during the read.
        self.object.ensure_current()?;
        self.ensure_may_start()?;
        let unfinished = self.operations.begin();
        let outcome = self.operate(Operation::Delete).await;
        drop(unfinished);
        self.report_end(Operation::Delete, outcome.error, None)?;
        self.done.deleted = true;
        self.progress.creation_grace = CreationGrace::Over;
        self.observe().await
    }

    fn ensure_may_start(&self) -> Result<(), EarlyExit> {
        if self.scheduler.replica().may_start(self.uid) {
            Ok(())
        } else {
            Err(EarlyExit::Superseded)
        }
    }

    /// Runs an operation to its end, and says so in the status if it is slow.
    async fn operate(&mut self, operation: Operation) -> Outcome {
        let kind = &self.object.kind().kind;
        if is_async(kind) {
            self.scheduler.release_worker(self.uid);
        }
        self.reporter.has_operated = true;
        self.reporter.report.began(operation);

        // Most operations are over before anyone looks, and the more of them run, the slower each
        // one gets.
        let slow_after = (Duration::from_millis(250) * self.operations.count() as u32)
            .clamp(Duration::from_secs(1), Duration::from_secs(30));
        let limit = operation
            .timeout(&kind.settings.timeouts)
            .unwrap_or(OVERDUE);
        let began = Instant::now();
        let finished = CancellationToken::new();
        let call = self
            .observer
            .client
            .operate(operation, self.object, &self.observer.state);
        let running = async {
            let _signal = finished.clone().drop_guard();
            call.await
        };
        let outlasts = async |time: Duration| match began.checked_add(time) {
            Some(deadline) => timeout_at(deadline, finished.cancelled()).await.is_err(),
            None => false,
        };
        let reporting = async {
            if outlasts(slow_after.min(limit)).await {
                let last_failure = self.reporter.earlier.failed_stage;
                self.reporter
                    .report
                    .still_running(operation, last_failure, self.object.status());
                self.reporter.send_progress(self.object).await;
            }
            if outlasts(limit).await {
                self.reporter.report.overdue(operation, limit);
                self.reporter.send_progress(self.object).await;
            }
        };
        let (outcome, ()) = futures::join!(running, reporting);
        outcome
    }

    /// Stores and reports the result of a create or an update.
    async fn conclude(
        &mut self,
        operation: Operation,
        mut outcome: Outcome,
        envelope: Envelope,
        completion: Annotations,
        changed_fields: Option<String>,
    ) -> Result<(), EarlyExit> {
        // The result goes into memory before the first step that can fail.
        let result = UnsavedResult::take_from(&mut outcome, envelope, completion);
        self.progress.unsaved = Some(Box::new(result));
        let saved = self.save_result(Age::Fresh).await;
        let ended = self.report_end(operation, outcome.error, changed_fields);
        saved.and(ended)
    }

    async fn save_result(&mut self, age: Age) -> Result<(), EarlyExit> {
        let mut writer = ResultWriter {
            object: &mut *self.object,
            state: &mut self.observer.state,
            connection_secret: &self.connection_secret,
            replica: self.scheduler.replica(),
            events: &mut self.reporter.report.events,
        };
        writer.save(&mut self.progress.unsaved, age).await
    }

    fn report_end(
        &mut self,
        operation: Operation,
        error: Option<Error>,
        fields: Option<String>,
    ) -> Result<(), EarlyExit> {
        if let Some(error) = error {
            return Err(Stage::Operation(operation).failed(error).into());
        }
        let external_name = self.object.get().external_name();
        tracing::info!(
            external_name,
            fields,
            "{}d the external resource",
            operation.verb()
        );
        self.reporter.report.succeeded(operation, fields);
        Ok(())
    }
}
