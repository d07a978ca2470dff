//! One reconcile of one object: the driver that performs the steps of [`crate::decide`].

mod calls;
mod conflict;
mod connection;
mod halt;
mod inputs;
mod measure;
mod messages;
mod operations;
mod preview;
mod recording;
mod references;
mod report;
mod status;
mod stored;
mod writes;

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use upjet_core::{
    ConnectionDetails, Credentials, Desired, Digest, ExternalClient, Managed, Mode, Observation,
    managed::{Policies, Spec, Status, annotation},
};
use upjet_state::Envelope;

use self::halt::{Halt, Stage};
use crate::{
    configs::ConfigKey,
    decide::{self, Admission, Done, Facts, Seen, Step},
    engine::{Engine, Table},
    events::Event,
    guard::Guard,
    options::positive_duration,
    queue::Topic,
    store::{Uid, trigger},
};

/// So that a mistyped annotation cannot make a hot loop.
const MIN_POLL: Duration = Duration::from_secs(1);

/// What one reconcile of an object leaves for the next. Losing it costs time, never safety.
#[derive(Default)]
pub(crate) struct Memory {
    /// What the object depends on.
    pub topics: Box<[Topic]>,
    failures: u32,
    guard: Option<Box<Guard>>,
    /// Since the last create, the resource was destroyed, or seen under a name that no second one can take.
    grace_is_over: bool,
    /// What goes with a pending annotation after which we know that no create was sent.
    unsent_create: Option<Box<Envelope>>,
    /// Keys that an operation returned and the connection Secret has yet to take.
    unpublished: Option<Box<ConnectionDetails>>,
    /// For a deletion, when the provider config or its Secret went first.
    last_credentials: Option<Arc<Credentials>>,
    /// The status last wanted, together with how the API server stored it.
    status: Digest,
    /// The warnings and notices last emitted, which are not repeated.
    notices: Box<[Digest]>,
    timeline: measure::Timeline,
}

pub(crate) struct Pass<'a> {
    engine: &'a Engine,
    table: &'a Table,
    uid: Uid,
    memory: &'a mut Memory,
    /// The object, as of the last reply.
    object: Arc<Managed>,
    /// The object's trigger as this reconcile understands it. Any other means that someone else changed it.
    handled: Digest,
    /// The generation that is being acted on.
    generation: i64,
    /// The status being built.
    status: Status,
    topics: Vec<Topic>,
    /// Events about what was done, with the fields concerned.
    events: Vec<(Event, Option<String>)>,
    /// Events about how things stand, which are emitted once for as long as they hold.
    notices: Vec<Event>,
    /// When the last observation began. However late its answer, it says nothing of what came after.
    observed_at: jiff::Timestamp,
    /// An operation was started, whatever came of it.
    operated: bool,
    done: Done,
}

/// What a reconcile works with once it is connected.
struct Work {
    spec: Spec,
    policies: Policies,
    config: ConfigKey,
    desired: Desired,
    client: Box<dyn ExternalClient>,
}

/// When to reconcile again, unless something changes first.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Again {
    Never,
    Poll,
    Backoff,
    After(Duration),
}

impl<'a> Pass<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        table: &'a Table,
        uid: Uid,
        object: Arc<Managed>,
        memory: &'a mut Memory,
    ) -> Self {
        Self {
            engine,
            table,
            uid,
            memory,
            handled: trigger(&object),
            generation: object.metadata.generation,
            status: object.status(),
            object,
            topics: Vec::new(),
            events: Vec::new(),
            notices: Vec::new(),
            observed_at: jiff::Timestamp::UNIX_EPOCH,
            operated: false,
            done: Done::default(),
        }
    }

    /// Reconciles. Returns the wait until the next time, and the object's trigger as far as it was handled.
    pub(crate) async fn run(mut self) -> (Option<Duration>, Digest) {
        let baseline = self.measure_start();
        let outcome = self.admit().await;
        let released = matches!(outcome, Err(Halt::Gone));
        let again = self.report(outcome).await;
        self.measure_end(baseline, released);
        tracing::debug!(?again, done = ?self.done, "reconciled");
        for topic in self
            .memory
            .topics
            .iter()
            .filter(|topic| !self.topics.contains(topic))
        {
            self.engine.unsubscribe(*topic, &self.uid);
        }
        self.memory.topics = self.topics.as_slice().into();
        self.memory.failures = if again == Again::Backoff {
            self.memory.failures.saturating_add(1)
        } else {
            0
        };
        let delay = match again {
            Again::Never => None,
            Again::Poll => Some(decide::jittered(self.poll(), fastrand::f64())),
            Again::Backoff => Some(decide::backoff(self.memory.failures, self.poll())),
            Again::After(delay) => Some(delay),
        };
        (delay, self.handled)
    }

    /// The spec, and its policies unless they are illegal.
    fn spec_and_policies(&self) -> Result<(Spec, upjet_core::Result<Policies>), Halt> {
        let mut spec = self.object.spec().map_err(Stage::Initialize.failed())?;
        let read_only = self.table.kind.mode == Mode::DataSource;
        let policies = self.engine.options.policies_of(&mut spec);
        Ok((
            spec,
            policies.map(|policies| {
                if read_only && !policies.is_empty() {
                    Policies::OBSERVE
                } else {
                    policies
                }
            }),
        ))
    }

    async fn admit(&mut self) -> Result<Again, Halt> {
        let (spec, policies) = self.spec_and_policies()?;
        match decide::admit(
            &self.object,
            policies.as_ref().ok().copied(),
            self.status.at_provider.get("id").is_some(),
        ) {
            Admission::Ignore => Err(Halt::Gone),
            Admission::Pause => Ok(self.paused()),
            Admission::Release => {
                self.release(policies.is_ok_and(|it| it.allow(upjet_core::managed::Action::Delete)))
                    .await
            }
            Admission::Proceed => {
                self.acknowledge_request();
                let policies = policies.map_err(Stage::Policy.failed())?;
                self.withdraw_unsent_create().await?;
                let mut work = self.prepare(spec, policies).await?;
                self.converge(&mut work).await
            }
        }
    }

    async fn converge(&mut self, work: &mut Work) -> Result<Again, Halt> {
        let mut seen = self.observe(work).await?;
        loop {
            let facts = self.facts(work, &seen);
            if seen.exists() && !facts.taken {
                self.show(&seen);
            }
            // Each step is boxed so that a poll, which takes none, does not pay for their futures.
            match decide::next_step(facts) {
                Step::Claim => Box::pin(self.claim(work)).await?,
                Step::Record => Box::pin(self.record(work, &mut seen)).await?,
                Step::Create => seen = Box::pin(self.create(work)).await?,
                Step::Update => seen = Box::pin(self.update(work, &seen)).await?,
                Step::Replace => seen = Box::pin(self.replace(work, &seen)).await?,
                Step::Delete => seen = Box::pin(self.delete(work)).await?,
                Step::Release => return Box::pin(self.release(true)).await,
                Step::Finish(verdict) => {
                    if seen.exists() && !facts.taken && !facts.deleting {
                        Box::pin(self.publish(work, &seen.state, &seen.connection_details)).await?;
                    }
                    return self.conclude(verdict, work, &seen);
                }
            }
        }
    }

    fn facts(&self, work: &Work, seen: &Observation) -> Facts {
        let (object, kind) = (&self.object, &self.table.kind);
        let origin = object.origin();
        // A pending create clears both, so after a failed one they are of what it left behind.
        let has_identity = !matches!(work.desired.stored, upjet_core::Stored::Nothing)
            || (object.external_name().is_some()
                && kind.settings.external_name.naming() != upjet_core::Naming::Chosen);
        let age =
            decide::made_at(object, has_identity).map(|time| self.observed_at.duration_since(time));
        Facts {
            policies: work.policies,
            deleting: work.desired.object.is_deleting(),
            origin,
            absence_is_proof: kind.logical
                || kind.settings.external_name.naming() != upjet_core::Naming::Assigned,
            just_created: !(self.memory.grace_is_over
                || object.annotation(annotation::REPLACING).is_some())
                && age.is_some_and(|age| age.unsigned_abs() < kind.creation_grace()),
            seen: match &seen.replacement {
                _ if !seen.exists() => Seen::Absent,
                _ if seen.error.is_some() => Seen::Unjudged,
                Some(replacement) => Seen::Immutable {
                    requested: replacement.requested,
                },
                None if seen.changes.is_empty() => Seen::InSync,
                None => Seen::Drifted,
            },
            taken: self.rival(work, seen).is_some(),
            claimed: self.is_claimed(work),
            unrecorded: self.has_unrecorded(work, seen),
            replaceable: object.is_marked(annotation::ALLOW_REPLACEMENT),
            held_back: self
                .tripped_guard(work, seen)
                .is_some_and(|guard| !guard.delay(Instant::now()).is_zero()),
            done: self.done,
        }
    }

    fn tripped_guard(&self, work: &Work, seen: &Observation) -> Option<&Guard> {
        self.memory
            .guard
            .as_deref()
            .filter(|guard| guard.is_tripped(work.inputs(), &seen.changes))
    }

    fn poll(&self) -> Duration {
        let own = self
            .object
            .annotation(annotation::POLL_INTERVAL)
            .and_then(|text| positive_duration(text).ok());
        own.map_or(self.engine.options.poll, |own| own.max(MIN_POLL))
    }

    /// Has a change of `topic` wake this object. Call it before reading what the topic stands for.
    fn depend_on(&mut self, topic: Topic) {
        if !self.topics.contains(&topic) {
            self.topics.push(topic);
            if !self.memory.topics.contains(&topic) {
                self.engine.queue.subscribe(topic, &self.uid);
            }
        }
    }
}

impl Work {
    /// Changes when the resolved configuration or the ignore list does.
    fn inputs(&self) -> Digest {
        let desired = &self.desired;
        Digest::of((
            &desired.for_provider,
            &desired.init_provider,
            &desired.ignored,
            &desired.external_name,
            desired.credentials.digest(),
        ))
    }
}
