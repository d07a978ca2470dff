//! One reconcile of one object. This is the I/O: [`crate::lifecycle`] makes the decisions.
//!
//! | Part | Owns |
//! |---|---|
//! | [`object`] | the only copy of the object, and every write to it |
//! | [`inputs`] | what the object asks for |
//! | [`learnt`] | resolved references and adopted values in its spec |
//! | [`state_store`] | the stored state |
//! | [`client`], [`observer`] | the calls to the backend |
//! | [`steps`] | the loop, with [`operation`] for its calls |
//! | [`claim`], [`binder`], [`create_intent`], [`recorder`], [`results`] | the loop's writes |
//! | [`connection_secret`], [`reporter`] | what the user gets to see |

mod binder;
mod claim;
pub(crate) mod client;
mod connection_secret;
mod create_intent;
pub(crate) mod exit;
mod imported_state;
pub(crate) mod inputs;
mod learnt;
pub(crate) mod object;
pub(crate) mod observer;
mod operation;
pub(crate) mod passwords;
mod recorder;
mod reporter;
mod results;
pub(crate) mod state_store;
mod steps;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, future::join_all};
use tracing::Instrument;
use upjet_core::{
    Credentials, Error, Warning,
    managed::{Policies, SecretRef, Spec, annotation},
};
use upjet_state::OperationTracker;

use self::{
    client::{Calls, Client},
    connection_secret::ConnectionSecret,
    exit::{EarlyExit, WriteError},
    inputs::{InputReader, Prechecked},
    object::ObjectHandle,
    observer::Observer,
    reporter::Reporter,
    results::{Age, ResultWriter},
    state_store::StateStore,
    steps::Steps,
};
use crate::{
    admin::{metrics::Metrics, timeline::Ended},
    clock::Clock,
    cluster::{
        Cluster,
        first_lists::{self, Watched},
        provider_configs::ConfigKey,
    },
    keys::{Trigger, Uid},
    kinds::Kinds,
    lifecycle::{
        conditions::{Event, Stage},
        facts::Done,
        late_init::{self, LateInitRun},
        messages::warning_text,
        ownership,
        precheck::Precheck,
        record::UnsavedResult,
        report::Report,
        requeue::{Requeue, poll_interval},
    },
    options::Options,
    scheduler::{Cause, Finished, Memory, Progress, Scheduler, Subscriptions, Wait},
};

/// The wait after a panic of our own, which is a bug that a quick retry will not cure.
const PANIC_RETRY: Duration = Duration::from_secs(60);
/// Time for the watch to deliver the version that a write conflicted with.
const CATCH_UP: Duration = Duration::from_millis(250);
/// How often an object looks whether the lists that it needs have ended.
const LIST_CHECK: Duration = Duration::from_secs(2);

/// Reconciles the objects that the scheduler hands out.
pub(crate) struct Reconciler {
    kinds: Arc<Kinds>,
    cluster: Arc<Cluster>,
    scheduler: Arc<Scheduler>,
    metrics: Metrics,
    operations: OperationTracker,
    options: Options,
    /// Where the state Secrets of cluster-scoped objects are.
    namespace: String,
    clock: Clock,
    deletion_settling: Duration,
}

/// A reconcile that has gathered its inputs and is ready to look at the resource.
pub(crate) struct Connected<'a> {
    pub observer: Observer<'a>,
    pub config: ConfigKey,
}

/// What [`Reconciler::connect`] takes from the object's earlier reconciles, and where it reports.
pub(crate) struct ConnectContext<'r> {
    pub last_credentials: &'r mut Option<Arc<Credentials>>,
    pub late_init: LateInitRun,
    pub notices: &'r mut Vec<Event>,
    /// The keys of Secrets that a preview takes as generated.
    pub assumed_passwords: &'r [SecretRef],
}

/// One running reconcile.
struct Reconcile<'r, 'a> {
    reconciler: &'a Reconciler,
    uid: &'r Uid,
    object: &'r mut ObjectHandle<'a>,
    subscriptions: &'a Subscriptions<'a>,
    reporter: Reporter<'a>,
    progress: &'r mut Progress,
    last_credentials: &'r mut Option<Arc<Credentials>>,
    done: Done,
}

impl Reconciler {
    pub(crate) fn new(
        kinds: Arc<Kinds>,
        cluster: Arc<Cluster>,
        scheduler: Arc<Scheduler>,
        options: Options,
        namespace: String,
        clock: Clock,
        deletion_settling: Duration,
    ) -> Self {
        let metrics = Metrics::default();
        let operations = OperationTracker::default();
        Self {
            kinds,
            cluster,
            scheduler,
            metrics,
            operations,
            options,
            namespace,
            clock,
            deletion_settling,
        }
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(crate) fn unfinished_operations(&self) -> usize {
        self.operations.count()
    }

    /// Reconciles an object that the scheduler handed out, and schedules its next turn. Returns
    /// the wait until then.
    pub(crate) async fn reconcile(&self, uid: Uid) -> Option<Wait> {
        let finished = match self.cluster.objects.get(&uid) {
            Some((kind, object)) if self.scheduler.replica().may_start(&uid) => {
                let kind = self.kinds.get(kind);
                // In JSON logs, `name` is taken by the span itself.
                let span = tracing::info_span!(
                    "reconcile",
                    kind = %kind.resource.kind,
                    namespace = object.metadata.namespace,
                    object_name = object.metadata.name
                );
                let object = ObjectHandle::new(kind, &self.cluster, object);
                Some(
                    self.reconcile_contained(&uid, object)
                        .instrument(span)
                        .await,
                )
            }
            _ => None,
        };
        let wait = finished.as_ref().and_then(|finished| finished.wait);
        self.scheduler.finish(&uid, finished, &self.cluster.objects);
        wait
    }

    /// Makes a last attempt at the results that only this process has, and no reconcile.
    pub(crate) async fn save_left_over_results(&self) {
        let results = self.scheduler.take_unsaved().into_iter();
        join_all(results.map(|(uid, result)| self.save_left_over(uid, result))).await;
    }

    async fn save_left_over(&self, uid: Uid, result: Box<UnsavedResult>) {
        let Some((kind, object)) = self.cluster.objects.get(&uid) else {
            return;
        };
        let spec = object.spec().unwrap_or_default();
        let mut object = ObjectHandle::new(self.kinds.get(kind), &self.cluster, object);
        let subscriptions = Subscriptions::new(self.scheduler.dependants(), uid, Box::default());
        let secrets = &self.cluster.secrets;
        let mut writer = ResultWriter {
            state: &self.state_store(&object, &subscriptions),
            connection_secret: &ConnectionSecret::new(secrets, &subscriptions, &object, &spec),
            object: &mut object,
            replica: self.scheduler.replica(),
            events: &mut Vec::new(),
        };
        if let Err(exit) = writer.save(&mut Some(result), Age::Fresh).await {
            let object_name = &object.get().metadata.name;
            let error = exit.error().map(ToString::to_string);
            tracing::error!(object_name, error, "a result is lost with this process");
        }
    }

    /// Gathers the inputs of an object whose references are resolved in `spec`, and makes a client.
    pub(crate) async fn connect<'a>(
        &'a self,
        object: &ObjectHandle<'a>,
        subscriptions: &'a Subscriptions<'a>,
        spec: &Spec,
        policies: Policies,
        context: ConnectContext<'_>,
    ) -> Result<Connected<'a>, EarlyExit> {
        let kind = object.kind();
        let reader = InputReader {
            cluster: &self.cluster,
            subscriptions,
            assumed_passwords: context.assumed_passwords,
        };
        let inputs = reader
            .read(object, spec, policies, context.last_credentials)
            .await;
        let mut inputs = inputs.map_err(|error| Stage::Connect.failed(error))?;
        context.notices.append(&mut inputs.warnings);
        inputs.desired.late_init = late_init::is_due(
            &kind.kind,
            object.get(),
            object.status(),
            policies,
            context.late_init,
        );

        let mut state = self.state_store(object, subscriptions);
        state.load(object).await?;
        if let Some(why) = state.lost()
            && !object.get().is_deleting()
        {
            context.notices.push(Event::warning(
                "StoredStateLost",
                format!("The stored state is lost: {why}"),
            ));
        }
        let bound_place = ownership::bound_place(object.get(), state.binding());
        let places = if bound_place.is_some() || (policies.mutates() && !kind.kind.logical) {
            let places = self
                .cluster
                .places
                .of(&inputs.desired.credentials, bound_place)
                .await;
            places.map_err(|error| {
                Stage::Connect.failed(Error::new(format!(
                    "cannot read which credentials are confirmed: {error}"
                )))
            })?
        } else {
            Arc::default()
        };
        let client = Client::connect(self.calls(object), inputs.desired, object, &state).await?;
        let observer = Observer {
            client,
            state,
            policies,
            config: inputs.config.to_string(),
            places,
            poll: poll_interval(object.get(), self.options.poll),
            deletion_settling: self.deletion_settling,
            subscriptions,
            objects: &self.cluster.objects,
            clock: &self.clock,
        };
        Ok(Connected {
            observer,
            config: inputs.config,
        })
    }

    pub(crate) fn calls<'a>(&'a self, object: &ObjectHandle<'a>) -> Calls<'a> {
        Calls {
            kind: object.kind(),
            metrics: &self.metrics,
            shutdown: self.scheduler.replica().shutdown(),
        }
    }

    fn state_store<'a>(
        &'a self,
        object: &ObjectHandle<'a>,
        subscriptions: &'a Subscriptions<'a>,
    ) -> StateStore<'a> {
        StateStore::new(
            object.kind(),
            &self.cluster.secrets,
            subscriptions,
            &self.namespace,
        )
    }

    /// Lends the reconcile its memory and its subscriptions, and gets them back even if it panics.
    async fn reconcile_contained(&self, uid: &Uid, object: ObjectHandle<'_>) -> Finished {
        let mut memory = self.scheduler.take_memory(uid);
        let earlier_topics = std::mem::take(&mut memory.topics);
        let subscriptions =
            Subscriptions::new(self.scheduler.dependants(), uid.clone(), earlier_topics);
        let unhandled = object.handled();
        let reconcile = self.reconcile_measured(uid, object, &subscriptions, &mut memory);
        let (handled, wait) = AssertUnwindSafe(reconcile)
            .catch_unwind()
            .await
            .unwrap_or((unhandled, Some(Wait::exactly(PANIC_RETRY))));
        let (topics, unused) = subscriptions.finish();
        memory.topics = topics;
        self.cluster.secrets.evict(&unused);
        Finished {
            memory,
            handled,
            wait,
        }
    }

    /// Returns the trigger that was handled, and the wait until the next reconcile.
    async fn reconcile_measured<'a>(
        &'a self,
        uid: &Uid,
        mut object: ObjectHandle<'a>,
        subscriptions: &'a Subscriptions<'a>,
        memory: &'a mut Memory,
    ) -> (Trigger, Option<Wait>) {
        let kind = object.kind();
        let poll = poll_interval(object.get(), self.options.poll);
        let metrics = self.metrics.of_kind(&kind.labels);
        let before = memory.timeline.reconcile_began(
            metrics,
            object.get(),
            object.status(),
            poll,
            self.clock.now(),
        );
        let mut reconcile = Reconcile {
            reconciler: self,
            uid,
            object: &mut object,
            subscriptions,
            reporter: Reporter {
                report: Report::new(&kind.kind),
                earlier: &mut memory.reported,
                has_operated: false,
                events: &self.cluster.events,
                replica: self.scheduler.replica(),
                clock: &self.clock,
            },
            progress: &mut memory.progress,
            last_credentials: &mut memory.last_credentials,
            done: Done::default(),
        };
        let outcome = reconcile.run().await;
        let is_released = matches!(outcome, Err(EarlyExit::Gone));
        let requeue = reconcile.report(outcome).await;
        let done = reconcile.done;
        tracing::debug!(?requeue, ?done, "reconciled");

        let ended = Ended {
            done,
            is_released,
            has_failed: reconcile.reporter.report.failed_stage().is_some(),
            is_looping: memory
                .progress
                .update_loop
                .as_ref()
                .is_some_and(|detector| detector.has_tripped()),
        };
        memory.timeline.reconcile_ended(
            metrics,
            before,
            ended,
            object.get(),
            object.status(),
            self.clock.now(),
        );
        memory.backoffs = if requeue == Requeue::Backoff {
            memory.backoffs.saturating_add(1)
        } else {
            0
        };
        let delay = requeue.delay(memory.backoffs, poll, fastrand::f64());
        let cause = match requeue {
            Requeue::Poll => Cause::Poll(poll),
            Requeue::Backoff if ended.has_failed => Cause::Failure(poll),
            _ => Cause::Other,
        };
        (object.handled(), delay.map(|delay| Wait { delay, cause }))
    }
}

impl Reconcile<'_, '_> {
    async fn run(&mut self) -> Result<Requeue, EarlyExit> {
        let reconciler = self.reconciler;
        let cluster = &*reconciler.cluster;
        let Prechecked {
            mut spec,
            policies,
            precheck,
        } = Prechecked::new(self.object, &reconciler.options)?;
        match precheck {
            Precheck::Ignore => return Err(EarlyExit::Gone),
            Precheck::Pause => {
                self.reporter.report.paused(self.object.status());
                return Ok(Requeue::Never);
            }
            Precheck::Orphan => return Box::pin(claim::release(cluster, self.object, None)).await,
            Precheck::Release => {
                let state = reconciler.state_store(self.object, self.subscriptions);
                return Box::pin(claim::release(cluster, self.object, Some(&state))).await;
            }
            Precheck::Proceed => {}
        }
        self.ensure_listed()?;
        self.reporter
            .report
            .acknowledge_request(self.object.get(), self.object.status());
        // Only an edit can make the policies legal.
        let policies = policies.map_err(|error| Stage::Policy.failed(error.do_not_retry()))?;
        if self.object.get().annotation(annotation::STATE).is_none()
            && let Some(former) = cluster.objects.before_replace(self.uid)
        {
            Box::pin(learnt::undo_replace(self.object, &former, &mut spec)).await?;
        }
        if self.progress.unsent_create.is_some() {
            Box::pin(create_intent::withdraw_unsent(
                self.object,
                &mut self.progress.unsent_create,
            ))
            .await?;
        }
        let kind = &self.object.kind().kind;
        if !self.object.get().is_deleting() {
            kind.check_parked(self.object.get())
                .map_err(|error| Stage::Connect.failed(error))?;
        }
        if learnt::concerns(self.object) {
            let objects = &cluster.objects;
            Box::pin(learnt::complete(
                self.object,
                &mut spec,
                objects,
                self.subscriptions,
                &mut self.reporter.report.notices,
            ))
            .await?;
        }

        if kind.layout.has_secrets {
            let secrets = &cluster.secrets;
            let generating =
                passwords::generate(self.object, &spec, policies, secrets, self.subscriptions);
            Box::pin(generating)
                .await
                .map_err(|error| Stage::Initialize.failed(error))?;
        }

        let context = ConnectContext {
            last_credentials: self.last_credentials,
            late_init: self.progress.late_init,
            notices: &mut self.reporter.report.notices,
            assumed_passwords: &[],
        };
        let connected = reconciler
            .connect(self.object, self.subscriptions, &spec, policies, context)
            .await?;
        let mut steps = Steps {
            uid: self.uid,
            connection_secret: ConnectionSecret::new(
                &cluster.secrets,
                self.subscriptions,
                self.object,
                &spec,
            ),
            object: self.object,
            observer: connected.observer,
            reporter: &mut self.reporter,
            progress: self.progress,
            done: &mut self.done,
            config: connected.config,

            cluster,
            scheduler: &reconciler.scheduler,
            operations: &reconciler.operations,
        };
        let outcome = steps.run().await;
        let warnings = steps.observer.client.take_warnings();
        if !warnings.is_empty() {
            let config = steps.config.clone();
            drop(steps);
            Box::pin(self.pass_on(warnings, &config)).await;
        }
        outcome
    }

    /// Stops unless the caches that the reconcile reads are whole.
    fn ensure_listed(&self) -> Result<(), EarlyExit> {
        let kind = self.object.kind();
        let related = kind.related.iter().copied().map(Watched::Objects);
        let needed = related.chain(Watched::configs_and_usages());
        let first_lists = &self.reconciler.cluster.first_lists;
        match first_lists.wait(Watched::Objects(kind.id), needed) {
            None => Ok(()),
            Some(first_lists::Wait::ForList) => Err(EarlyExit::Waiting(LIST_CHECK)),
            Some(first_lists::Wait::ForRepair(why)) => {
                Err(Stage::Connect.failed(Error::new(why)).into())
            }
        }
    }

    /// Makes an event of each of the provider's warnings that is new.
    async fn pass_on(&mut self, warnings: Vec<Warning>, config: &ConfigKey) {
        let cluster = &self.reconciler.cluster;
        for warning in warnings {
            let message = warning_text(&self.object.kind().kind, &warning);
            if !warning.is_about_config {
                self.reporter.warn(self.object, message).await;
            } else if let Some(subject) = cluster.configs.first_warning(config, &message) {
                cluster.events.warn_once(subject, message).await;
            }
        }
    }

    /// Writes the status and the events for `outcome`, and says when to come back.
    async fn report(&mut self, outcome: Result<Requeue, EarlyExit>) -> Requeue {
        let requeue = match outcome {
            Ok(requeue) => requeue,
            Err(EarlyExit::Failed(failure)) => {
                self.reporter.report.failed(&failure);
                Requeue::after_error(&failure.error)
            }
            Err(EarlyExit::Superseded) => {
                let requeue = Box::pin(self.catch_up()).await;
                return self.report_unfinished(requeue).await;
            }
            Err(EarlyExit::SpecChanged) => return self.report_unfinished(Requeue::AT_ONCE).await,
            Err(EarlyExit::Waiting(wait)) => {
                return self.report_unfinished(Requeue::After(wait)).await;
            }
            Err(EarlyExit::Gone) => return self.report_unfinished(Requeue::Never).await,
        };
        match self.reporter.send_final(self.object).await {
            Ok(()) => requeue,
            // If the object is indeed gone, the watch says so and ends this wait.
            Err(WriteError::Gone(_)) => Requeue::Backoff,
            Err(error) => {
                tracing::warn!(%error, "cannot write the status");
                Requeue::Backoff
            }
        }
    }

    /// A reconcile that reached no verdict tells what it did, and leaves the status to the next.
    async fn report_unfinished(&mut self, requeue: Requeue) -> Requeue {
        self.reporter.emit_events(self.object).await;
        requeue
    }

    /// Reads the object if the watch has yet to show who changed it, so that a stalled watch causes
    /// no loop of conflicts.
    async fn catch_up(&mut self) -> Requeue {
        let watch_is_behind = self.object.ensure_current().is_ok();
        let is_ours = self.reconciler.scheduler.replica().may_start(self.uid);
        if watch_is_behind && is_ours && self.object.refresh().await.is_err() {
            return Requeue::Backoff;
        }
        Requeue::After(CATCH_UP)
    }
}
