//! The no-fork connecter and client, which drive a [`Provider`] by its own read, plan and apply.

mod compare;
mod config;
mod data_source;
pub mod expression;
mod identity;
mod naming;
mod recall;
pub mod redaction;
mod takeover;

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Change, Checkpoint, Connecter, ConnectionDetails, Desired, Digest, Error, ExternalClient,
    Instance, Kind, Mode, Observation, Origin, Outcome, Plan, Provider, Purpose, Result, Schema,
    Session, Stored, Value, json, layout::Input, managed::annotation,
};
use upjet_state::{Cached, Fingerprints, Record, StateCache};

pub use self::naming::of as external_name;
use self::{config::Wanted, identity::Identity, naming::Variables, recall::Recalled};

/// Connects the objects of one kind to their provider.
pub struct NoForkConnecter {
    provider: Arc<dyn Provider>,
    shared: Arc<Shared>,
}

struct Shared {
    kind: Arc<Kind>,
    cache: Arc<StateCache>,
    lookup_schema: Option<Arc<Schema>>,
}

/// The sync client: each operation runs to its end before it returns.
struct NoForkClient {
    shared: Arc<Shared>,
    session: Arc<dyn Session>,
    /// The resource as last read; its state is null if there is none.
    prior: Instance,
    /// The external name that `prior` belongs to.
    name: String,
    /// What is stored about it.
    record: Option<Record>,
    /// Its create never finished.
    incomplete: bool,
    /// `prior` only stands in for stored state that is lost.
    stand_in: bool,
    /// What the last observation planned.
    planned: Option<Planned>,
}

struct Planned {
    plan: Plan,
    config: Value,
    changes: Vec<Change>,
}

impl NoForkConnecter {
    /// A connecter that keeps states in `cache`.
    pub fn new(
        kind: Arc<Kind>,
        provider: Arc<dyn Provider>,
        cache: Arc<StateCache>,
        lookup_schema: Option<Arc<Schema>>,
    ) -> Self {
        Self {
            provider,
            shared: Arc::new(Shared {
                kind,
                cache,
                lookup_schema,
            }),
        }
    }
}

#[async_trait]
impl Connecter for NoForkConnecter {
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>> {
        let (shared, session) = (
            self.shared.clone(),
            self.provider.configure(&desired.credentials).await?,
        );
        Ok(match shared.kind.mode {
            Mode::DataSource => Box::new(data_source::DataSourceClient {
                kind: shared.kind.clone(),
                session,
            }),
            _ => Box::new(NoForkClient {
                shared,
                session,
                prior: Instance::default(),
                name: String::new(),
                record: None,
                incomplete: false,
                stand_in: false,
                planned: None,
            }),
        })
    }

    fn forget(&self, uid: &str) {
        self.shared.cache.remove(uid);
    }
}

#[async_trait]
impl ExternalClient for NoForkClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        let observed = self.read_and_compare(desired).await;
        observed.map_err(|error| self.redact(desired, &error, &self.prior.state))
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        let Planned { plan, config, .. } = self.take_plan()?;
        let applied = self
            .session
            .apply(self.schema(), &Value::Null, &plan.planned, &config)
            .await;
        let error = applied
            .error
            .map(|error| self.redact(desired, &error, &applied.instance.state));
        if applied.instance.state.is_null() {
            return Err(error.unwrap_or_else(|| {
                Error::new("the provider returned no state for the new resource").uncertain()
            }));
        }
        (self.prior, self.record, self.incomplete) = (applied.instance, None, error.is_some());
        self.prior.state.forget_unknowns();
        let seeded = desired
            .external_name
            .clone()
            .filter(|_| self.kind().settings.external_name.naming() == upjet_core::Naming::Chosen);
        // From here on nothing may fail, or the resource's ID would be lost.
        self.name = seeded
            .unwrap_or_else(|| naming::of_new_resource(self.kind(), desired, &self.prior.state));
        // Even one that failed half way has fixed what only a replacement can change.
        let mut outcome = self.keep(desired, true, error);
        outcome.external_name = Some(self.name.clone());
        Ok(outcome)
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        let Planned {
            plan,
            config,
            changes,
        } = self.take_plan()?;
        let mut applied = self
            .session
            .apply(self.schema(), &self.prior.state, &plan.planned, &config)
            .await;
        let error = applied.error.map(|error| {
            self.redact(
                desired,
                &self.redact(desired, &error, &self.prior.state),
                &applied.instance.state,
            )
        });
        if applied.instance.state.is_null() {
            return Err(error.unwrap_or_else(|| {
                Error::new("the provider returned no state for the updated resource")
            }));
        }
        if error.is_some() {
            // SDKv2 returns what it was asked for even so. For an argument that cannot be read back, such as a
            // password, the failure would pass for a success.
            let is_argument = |change: &&Change| {
                self.kind()
                    .layout
                    .members_along(&change.path)
                    .all(|it| it.input != Input::None)
            };
            for step in changes
                .iter()
                .filter(is_argument)
                .filter_map(|change| change.path.get(..1))
            {
                applied
                    .instance
                    .state
                    .put(step, self.prior.state.step(&step[0]).clone());
            }
        }
        let renamed = naming::after_update(
            self.kind(),
            desired,
            &self.name,
            &self.prior.state,
            &applied.instance.state,
        );
        (self.prior, self.incomplete) = (applied.instance, self.incomplete && error.is_some());
        self.prior.state.forget_unknowns();
        self.name = renamed.clone().unwrap_or_else(|| self.name.clone());
        // A restore may yet bring back secrets that this state lacks, so it must not take the lost one's place.
        let layout = &self.kind().layout;
        let lacks_secrets = self.stand_in
            && layout.has_secrets
            && layout.sensitive_values(&self.prior.state).is_empty();
        let mut outcome = match lacks_secrets {
            true => error.into_iter().fold(Outcome::done(), Outcome::failed),
            false => self.keep(desired, error.is_none(), error),
        };
        outcome.external_name = renamed;
        Ok(outcome)
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        let destroy = async {
            let plan = self
                .session
                .plan(self.schema(), &self.prior, &Value::Null, &Value::Null)
                .await?;
            self.session
                .apply(
                    self.schema(),
                    &self.prior.state,
                    &plan.planned,
                    &Value::Null,
                )
                .await
                .error
                .map_or(Ok(()), Err)
        };
        destroy
            .await
            .map_err(|error| self.redact(desired, &error, &self.prior.state))?;
        // Some resources still read as present, and a logical one always does. The destroy is the proof.
        self.prior = Instance::default();
        self.remember(desired, None)
    }
}

impl NoForkClient {
    fn kind(&self) -> &Kind {
        &self.shared.kind
    }

    fn schema(&self) -> &Schema {
        &self.shared.kind.schema
    }

    fn identity(&self, desired: &Desired) -> Identity {
        Identity::of(self.kind(), desired, self.record.is_some())
    }

    async fn read_and_compare(&mut self, desired: &Desired) -> Result<Observation> {
        let wanted = Wanted::new(self.kind(), desired)?;
        self.planned = None;
        let Recalled {
            instance,
            cached,
            whole,
        } = self.recall(desired, &wanted).await?;
        (self.prior, self.stand_in) = (instance, !whole);
        let mut unchanged = true;
        if !self.prior.state.is_null() {
            wanted.share_timeouts(&mut self.prior.state);
            let mut fresh = match self.session.read(self.schema(), &self.prior).await {
                Err(error)
                    if cached.is_none() && self.identity(desired).excuses(desired, &error) =>
                {
                    Instance::default()
                }
                read => read?,
            };
            fresh.state.forget_unknowns();
            unchanged = fresh == self.prior;
            self.prior = fresh;
        }
        if self.prior.state.is_null() {
            if !unchanged {
                self.shared.cache.remove(&desired.object.metadata.uid);
            }
            if desired.purpose == Purpose::Manage {
                takeover::permit_create(self.kind(), desired)?;
                self.identity(desired).permit_create()?;
                self.planned = Some(Box::pin(self.plan_create(&wanted)).await?);
            }
            return Ok(Observation::absent());
        }
        if self.name.is_empty() {
            self.name = naming::of(self.kind(), desired, &self.prior.state)?;
        }

        let trusted_plan = cached
            .as_ref()
            .filter(|_| unchanged)
            .and_then(|cached| cached.clean_plan);
        let mut seen = Observation::default();
        let clean_plan = self
            .compare(desired, &wanted, trusted_plan, &mut seen)
            .await;
        let clean = seen.error.is_none() && seen.changes.is_empty() && seen.replacement.is_none();
        self.incomplete &= !(clean && desired.purpose == Purpose::Manage);
        if whole && (cached.is_none() || !unchanged || clean_plan != trusted_plan) {
            self.remember(desired, clean_plan)?;
        }
        if whole && desired.purpose == Purpose::Manage {
            seen.checkpoint = self.checkpoint(desired, clean)?;
        }
        seen.incomplete = self.incomplete && desired.purpose == Purpose::Manage;
        seen.external_name = Some(self.name.clone());
        describe(self.kind(), desired, self.prior.state.clone(), seen)
    }

    fn take_plan(&mut self) -> Result<Planned> {
        self.planned
            .take()
            .ok_or_else(|| Error::new("nothing was planned"))
    }

    /// Caches the result of an operation, and returns what must be stored about it.
    fn keep(&self, desired: &Desired, applied: bool, error: Option<Error>) -> Outcome {
        let mut outcome = Outcome::done();
        match self
            .remember(desired, None)
            .and_then(|()| self.checkpoint(desired, applied))
        {
            Ok(checkpoint) => (outcome.checkpoint, outcome.error) = (checkpoint, error),
            Err(unstorable) => outcome.error = Some(error.into_iter().fold(unstorable, Error::and)),
        }
        outcome
    }

    fn remember(
        &self,
        desired: &Desired,
        clean_plan: Option<(Digest, std::time::Instant)>,
    ) -> Result<()> {
        let mut cached = Cached::new(self.schema(), &self.prior, &self.name, incarnation(desired))?;
        cached.clean_plan = clean_plan;
        self.shared.cache.put(&desired.object.metadata.uid, cached);
        Ok(())
    }

    /// What to store, unless it is stored already. `applied` says that the resource is as the user asks.
    fn checkpoint(&self, desired: &Desired, applied: bool) -> Result<Option<Checkpoint>> {
        let (kind, state) = (self.kind(), &self.prior.state);
        let mut record = Record::new(&self.name, kind.schema.version(), &self.prior);
        record.incomplete = self.incomplete;
        record.applied = if applied {
            Some(asked_for(kind, desired))
        } else {
            self.record.as_ref().and_then(|it| it.applied.clone())
        };
        let secrets = kind.layout.sensitive_values(state);
        // The fingerprint of a weak password would give it away.
        let secret = !secrets.is_empty()
            || !kind
                .layout
                .sensitive_values(&desired.for_provider)
                .is_empty()
            || record.has_opaque_private();
        let irreplaceable = kind.logical
            || kind.settings.persist_state
            || !kind.schema.block().fields.contains_key("id");
        record.state = (secret || irreplaceable).then(|| json::to_state(state));

        let is_stored = self.record.as_ref().is_some_and(|stored| {
            // Apart from its secrets, the state of an ordinary resource comes back with the next Read.
            let same_secrets = || {
                let stored_state = stored
                    .state
                    .as_ref()
                    .and_then(|json| json::from_state(kind.schema.ty(), json).ok());
                let mut refreshed = stored.clone();
                refreshed.state.clone_from(&record.state);
                refreshed == record
                    && stored_state
                        .is_some_and(|stored| kind.layout.sensitive_values(&stored) == secrets)
            };
            *stored == record || (secret && !irreplaceable && same_secrets())
        });
        (!is_stored)
            .then(|| Checkpoint::new(&record, secret))
            .transpose()
    }

    fn redact(&self, desired: &Desired, error: &Error, state: &Value) -> Error {
        redaction::of(self.kind(), desired, state).apply(error)
    }

    /// Takes in what is stored about the resource. Returns why that is lost, if it is.
    fn load_record(&mut self, desired: &Desired) -> Option<String> {
        let (record, lost) = match &desired.stored {
            Stored::Found(json) => match Record::parse(json) {
                Ok(record) => (Some(record), None),
                Err(error) => (None, Some(format!("it {error}"))),
            },
            Stored::Lost(why) => (None, Some(why.clone())),
            _ => (None, None),
        };
        // The user has pointed the object at another resource if the names differ.
        self.record = record.filter(|record| {
            desired
                .external_name
                .as_ref()
                .is_none_or(|name| *name == record.name)
        });
        self.incomplete = self
            .record
            .as_ref()
            .map_or(desired.origin == Origin::Interrupted, |record| {
                record.incomplete
            });
        self.name = desired
            .external_name
            .clone()
            .or(self.record.as_ref().map(|record| record.name.clone()))
            .unwrap_or_default();
        lost
    }
}

/// Each create has its own pending annotation.
fn incarnation(desired: &Desired) -> Digest {
    Digest::of(desired.object.annotation(annotation::CREATE_PENDING))
}

/// What the user asks to have enforced.
fn asked_for(kind: &Kind, desired: &Desired) -> Fingerprints {
    if desired.ignored.is_empty() {
        return Fingerprints::of(&desired.for_provider);
    }
    let mut enforced = desired.for_provider.clone();
    upjet_diff::hold(
        kind.schema.block(),
        &mut enforced,
        &Value::Null,
        &desired.ignored,
    );
    Fingerprints::of(&enforced)
}

/// Completes `seen` with `state` and what the author derives from it.
fn describe(
    kind: &Kind,
    desired: &Desired,
    mut state: Value,
    mut seen: Observation,
) -> Result<Observation> {
    let mut details: ConnectionDetails = (kind.hooks.connection_details)(&state)?;
    let variables = Variables {
        desired,
        name: seen.external_name.as_deref(),
        values: &state,
    };
    for (key, template) in &kind.settings.connection_details {
        template
            .render(&|name| variables.get(name))
            .into_iter()
            .for_each(|value| details.insert(key, value));
    }
    (kind.hooks.observe)(&mut state)?;
    if let (false, Some(name)) = (
        kind.schema.block().fields.contains_key("id"),
        &seen.external_name,
    ) {
        state.insert("id", name.as_str());
    }
    (seen.state, seen.connection_details) = (state, details);
    Ok(seen)
}
