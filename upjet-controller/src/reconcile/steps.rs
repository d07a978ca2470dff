//! The loop of a reconcile: observe, decide, take the step, and again until there is a verdict.

use tokio::time::Instant;
use upjet_core::{Error, Observation, Origin, Outcome, managed::annotation};
use upjet_state::{Envelope, OperationTracker, SpecMark};

use super::{
    binder, claim,
    connection_secret::{ConnectionSecret, unpublished},
    create_intent::{self, CreateRecorded},
    exit::EarlyExit,
    object::ObjectHandle,
    observer::{Assessment, Observed, Observer},
    operation,
    recorder::{self, Recorder},
    reporter::Reporter,
    results::{Age, ResultWriter},
};
use crate::{
    cluster::{Cluster, provider_configs::ConfigKey},
    keys::Uid,
    lifecycle::{
        binding,
        conditions::{Event, Operation, Reason, Stage},
        create::{CreateEnd, CreationGrace},
        decide::{Decision, Step, Verdict, next_step},
        deletion::DeletionWait,
        facts::{Bookkeeping, Diff, Done, Found},
        late_init, letting_go, ownership,
        precheck::Intent,
        record::{self, Annotations, UnsavedResult},
        recreation::Recreations,
        report::is_async,
        requeue::Requeue,
        update_loop::{Inputs, Update, UpdateLoopDetector},
    },
    scheduler::{Priority, Progress, Scheduler},
};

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

    pub cluster: &'a Cluster,
    pub scheduler: &'a Scheduler,
    pub operations: &'a OperationTracker,
}

impl Steps<'_, '_> {
    pub(super) async fn run(&mut self) -> Result<Requeue, EarlyExit> {
        if self.progress.unsaved.is_some() {
            let saved = Box::pin(self.save_result(Age::LeftOver)).await;
            // Keys are tried again when the rest is published. Nothing blocks a deletion.
            let lacks_record = self
                .progress
                .unsaved
                .as_ref()
                .is_some_and(|result| result.has_record());
            if lacks_record && !self.object.get().is_deleting() {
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
            self.progress.deletion_stall = assessment.deletion_stall.map(Box::new);
            // Each step is boxed so that a poll, which takes none, does not pay for their futures.
            match next_step(
                assessment.facts,
                self.bookkeeping(&observed.seen, &assessment),
            ) {
                Step::ConfirmPlace => Box::pin(self.confirm_place()).await?,
                Step::Claim => {
                    Box::pin(claim::claim(self.cluster, self.object, &self.config)).await?
                }
                Step::Record => Box::pin(self.record(&mut observed, assessment)).await?,
                Step::Act(Decision::Create) => observed = Box::pin(self.create()).await?,
                Step::Act(Decision::Update) => {
                    observed = Box::pin(self.update(&observed.seen)).await?
                }
                Step::Act(Decision::Replace) => {
                    observed = Box::pin(self.replace(&observed.seen)).await?
                }
                Step::Act(Decision::Delete) => observed = Box::pin(self.delete()).await?,
                Step::Act(Decision::Release) => {
                    return Box::pin(self.release(&observed.seen, &assessment)).await;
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

    fn bookkeeping(&self, seen: &Observation, assessment: &Assessment) -> Bookkeeping {
        let binding = assessment.binding.as_ref();
        Bookkeeping {
            confirms_place: assessment.confirms_place,
            needs_claim: !claim::is_claimed(self.cluster, self.object, &self.config),
            needs_record: recorder::is_needed(self.object, &self.observer, seen, binding),
            create_is_pending: self.object.get().origin() == Origin::Interrupted,
        }
    }

    async fn confirm_place(&mut self) -> Result<(), EarlyExit> {
        let place = ownership::bound_place(self.object.get(), self.observer.state.binding())
            .map(str::to_owned);
        binder::confirm(self.cluster, &mut self.observer, place.as_deref())
            .await
            .map(drop)
    }

    async fn finish(
        &mut self,
        verdict: Verdict,
        seen: &Observation,
        assessment: &Assessment,
    ) -> Result<Requeue, EarlyExit> {
        match (assessment.facts.found, assessment.facts.intent) {
            (Found::Resource(_), Intent::Keep) => Box::pin(self.publish(seen)).await?,
            // The client has cached a state that is not this object's.
            (Found::Foreign(_), _) => self.object.kind().connecter.forget(self.uid),
            _ => {}
        }
        match verdict {
            Verdict::InSync => {
                self.progress.update_loop = None;
                self.progress.witness_wait = None;
                if !self.done.created {
                    self.progress.recreations = None;
                }
            }
            Verdict::PlaceUnconfirmed => {
                let wait = binder::await_witness(
                    self.cluster,
                    self.scheduler,
                    &self.observer,
                    self.object,
                    &self.config,
                    self.progress,
                );
                if let Some(wait) = wait {
                    return Err(EarlyExit::Waiting(wait));
                }
            }
            Verdict::DeletionWaits(DeletionWait::Settling(wait)) => {
                return Err(EarlyExit::Waiting(wait));
            }
            // Our create was an upsert, and the owner has yet to undo it.
            Verdict::Conflict if self.done.created => {
                let owner = assessment
                    .owner
                    .as_ref()
                    .map(|owner| Uid::from(owner.metadata.uid.as_str()));
                self.scheduler.wake(&owner, Priority::Urgent);
            }
            _ => {}
        }
        let subject = self.observer.subject(self.object, seen, Some(assessment));
        self.reporter.report.concluded(verdict, subject);
        Ok(Requeue::after_verdict(verdict, seen.error.as_ref()))
    }

    async fn release(
        &mut self,
        seen: &Observation,
        assessment: &Assessment,
    ) -> Result<Requeue, EarlyExit> {
        let subject = self.observer.subject(self.object, seen, Some(assessment));
        let warning = letting_go::on_release(subject, assessment.facts);
        self.reporter.report.events.extend(warning);
        claim::release(self.cluster, self.object, Some(&self.observer.state)).await
    }

    async fn publish(&mut self, seen: &Observation) -> Result<(), EarlyExit> {
        let published = self
            .connection_secret
            .publish(self.object, &seen.state, &seen.connection_details)
            .await;
        published.map_err(unpublished)?;
        let warning = self.connection_secret.type_warning(self.object).await;
        self.reporter.report.notices.extend(warning);
        if self.progress.unsaved.is_some() {
            self.save_result(Age::LeftOver).await?;
        }
        Ok(())
    }

    async fn record(
        &mut self,
        observed: &mut Observed,
        assessment: Assessment,
    ) -> Result<(), EarlyExit> {
        let recorder = Recorder {
            object: &mut *self.object,
            observer: &mut self.observer,
            progress: self.progress,
            events: &mut self.reporter.report.events,
            cluster: self.cluster,
        };
        recorder.record(observed, assessment.binding).await
    }

    async fn create(&mut self) -> Result<Observed, EarlyExit> {
        let kind = self.object.kind();
        self.reporter.report.vanished(self.object.status());
        self.observer.prepare_create(self.object).await?;
        if record::will_need_secret(
            &kind.kind,
            self.observer.client.desired(),
            kind.stores_records,
        ) {
            self.observer
                .state
                .check_writable(self.object.get())
                .await?;
        }
        self.object.ensure_current()?;
        claim::add_usage(self.cluster, self.object, &self.config).await?;
        self.ensure_may_start()?;
        let had_resource = self
            .observer
            .state
            .binding()
            .is_some_and(|binding| binding.name.is_some());
        let recorded = self.announce_create().await?;
        // All that was learnt so far was about the former resource.
        let mut recreations = self
            .progress
            .recreations
            .take()
            .map(|recreations| *recreations);
        if had_resource {
            recreations = Some(Recreations::after(
                recreations,
                self.object.generation(),
                Instant::now(),
            ));
        }
        *self.progress = Progress {
            recreations: recreations.map(Box::new),
            ..Progress::default()
        };
        if late_init::is_marked_by_create(&kind.kind, self.observer.policies) {
            self.observer.client.want_late_init(true);
        }

        let unfinished = self.operations.begin();
        self.observer.state.announced(recorded.envelope.clone());
        let mark = self
            .object
            .get()
            .is_marked(annotation::ALLOW_REPLACEMENT)
            .then_some(SpecMark::InSyncAt(self.object.generation()));
        let outcome = self.operate(Operation::Create).await;
        let end = CreateEnd::of(&outcome);
        let ended = self.observer.clock.now().max(recorded.began);
        let mut completion = record::after_create(&kind.kind, self.observer.policies, end, ended);
        let mut envelope = recorded.envelope;
        let has_made_one = end == CreateEnd::Succeeded
            || outcome.external_name.is_some()
            || outcome.checkpoint.is_some();
        if has_made_one && let Some(binding) = &mut envelope.binding {
            binder::describe_outcome(&self.observer, self.object, &outcome, binding);
            binding.spec = mark;
            completion.set(annotation::STATE, envelope.to_json());
        }
        self.conclude(Operation::Create, outcome, envelope, completion, None)
            .await?;
        drop(unfinished);
        self.done.created = true;
        self.observe().await
    }

    /// Binds the object to the place that it is about to create in, and says what it had before.
    async fn announce_create(&mut self) -> Result<CreateRecorded, EarlyExit> {
        let kind = self.object.kind();
        let place = if kind.kind.logical {
            None
        } else {
            binder::confirm(self.cluster, &mut self.observer, None).await?
        };
        let object = self.object.get().clone();
        let former = self.observer.state.binding();
        let began = record::create_start(&object, self.observer.clock.now());
        let mut binding = binding::for_create(kind.traits.naming, &object, former, began);
        binding.config.clone_from(&self.observer.config);
        binding.place = place;
        binding.settings = binding::locating_settings(
            self.observer.client.desired().credentials.expose(),
            &binding.locators,
        );
        let name = binding::name_to_create(kind.traits.naming, &object, former);
        let replica = self.scheduler.replica();
        let recorded = create_intent::record(
            self.object,
            name,
            binding,
            began,
            &mut self.progress.unsent_create,
            replica,
        )
        .await?;

        if !self.done.deleted {
            let warning = letting_go::on_create(&kind.kind, &object, former);
            self.reporter.report.events.extend(warning);
        }
        Ok(recorded)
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
        let updated_for = self.object.get().clone();
        let mut envelope = self
            .observer
            .state
            .envelope()
            .cloned()
            .unwrap_or_else(Envelope::reserve);

        let unfinished = self.operations.begin();
        let outcome = self.operate(Operation::Update).await;
        if outcome.error.is_some() {
            let subject = self.observer.subject(self.object, seen, None);
            self.reporter.report.differs(Reason::UpdateFailed, subject);
        }
        let mut completion = Annotations::default();
        if let Some(binding) = &mut envelope.binding {
            binder::describe_outcome(&self.observer, self.object, &outcome, binding);
            if outcome.error.is_none() {
                binding::follow_object(binding, &updated_for, Diff::InSync);
            }
            if self.observer.state.binding() != Some(binding) {
                completion.set(annotation::STATE, envelope.to_json());
            }
        }
        self.conclude(
            Operation::Update,
            outcome,
            envelope,
            completion,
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
        let detector =
            UpdateLoopDetector::after(earlier, &update, Instant::now(), self.observer.poll);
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

    async fn operate(&mut self, operation: Operation) -> Outcome {
        if is_async(&self.object.kind().kind) {
            self.scheduler.release_worker(self.uid);
        }
        let running = self.operations.count();
        operation::run(
            operation,
            running,
            self.object,
            &mut self.observer,
            self.reporter,
        )
        .await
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
            state: &self.observer.state,
            connection_secret: &self.connection_secret,
            replica: self.scheduler.replica(),
            events: &mut self.reporter.report.events,
        };
        let saved = writer.save(&mut self.progress.unsaved, age).await;
        let loaded = self.observer.state.load(self.object).await;
        saved.and(loaded.map_err(EarlyExit::from))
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
