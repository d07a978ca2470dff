//! The client of a Terraform resource type. Each operation runs to its end before it returns.

mod compare;
mod create;
mod delete;
mod observe;
mod update;

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Desired, Digest, Error, ExternalClient, Hooks, Kind, Observation, Outcome, Result, Schema,
    Session, Value, Warning, managed::annotation,
};
use upjet_state::{Cached, StateCache};

use self::compare::CleanPlan;
use crate::{
    planner::{Planned, Planner},
    probe::{Probe, TypeFacts},
    redaction,
    resource::Resource,
    unread::DeletionEdits,
};

pub(crate) struct NoForkClient {
    kind: Arc<Kind>,
    hooks: Hooks,
    session: Arc<dyn Session>,
    cache: Arc<StateCache>,
    lookup_schema: Option<Arc<Schema>>,
    facts: Arc<TypeFacts>,
    resource: Resource,
    /// The plan that the controller has judged, and that the next create or update applies.
    planned: Option<Planned>,
    /// What the last observation found that a deletion must honour.
    deletion_edits: Option<Box<DeletionEdits>>,
    /// Those that were taken from the session before it answered a probe.
    warnings: Vec<Warning>,
}

#[async_trait]
impl ExternalClient for NoForkClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        let observed = self.read_and_compare(desired).await;
        observed.map_err(|error| self.redact(desired, &error, self.resource.state()))
    }

    async fn prepare_create(&mut self, desired: &Desired) -> Result<()> {
        self.keep_plan_of_create(desired).await
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        self.apply_create(desired).await
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        self.apply_update(desired).await
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        self.apply_delete(desired).await
    }

    fn renew(&mut self, failure: &Error) -> bool {
        self.session.renew(failure)
    }

    fn take_warnings(&mut self) -> Vec<Warning> {
        self.warnings.extend(self.session.take_warnings());
        std::mem::take(&mut self.warnings)
    }
}

impl NoForkClient {
    pub(crate) fn new(
        kind: Arc<Kind>,
        hooks: Hooks,
        session: Arc<dyn Session>,
        cache: Arc<StateCache>,
        lookup_schema: Option<Arc<Schema>>,
        facts: Arc<TypeFacts>,
    ) -> Self {
        Self {
            kind,
            hooks,
            session,
            cache,
            lookup_schema,
            facts,
            resource: Resource::default(),
            planned: None,
            deletion_edits: None,
            warnings: Vec::new(),
        }
    }

    /// A probe's state is made up, so its warnings are not about this resource.
    fn drop_warnings_of_probes(&mut self) {
        let warnings = self.session.take_warnings().into_iter();
        self.warnings
            .extend(warnings.filter(|it| it.is_about_config));
    }

    fn probe<'a>(&'a self, desired: &'a Desired) -> Probe<'a> {
        Probe {
            kind: &self.kind,
            session: &*self.session,
            facts: &self.facts,
            desired,
            instance: &self.resource.instance,
        }
    }

    fn planner(&self) -> Planner<'_> {
        Planner {
            kind: &self.kind,
            hooks: &self.hooks,
            session: &*self.session,
            resource: &self.resource,
        }
    }

    /// Caches the state that an operation left, and returns what must be stored about it.
    fn outcome(&self, desired: &Desired, matches_spec: bool, error: Option<Error>) -> Outcome {
        let checkpoint = self.cache_state(desired, None).and_then(|()| {
            self.resource
                .checkpoint(&self.kind, &self.facts, desired, matches_spec)
        });
        let mut outcome = Outcome::done();
        outcome.state = self.resource.state().clone();
        outcome.forcing_arguments = self.facts.forcing_arguments();
        match (checkpoint, error) {
            (Ok(checkpoint), error) => {
                outcome.checkpoint = checkpoint;
                outcome.error = error;
            }
            (Err(unstorable), Some(error)) => outcome.error = Some(unstorable.and(error)),
            (Err(unstorable), None) => outcome.error = Some(unstorable),
        }
        outcome
    }

    fn cache_state(&self, desired: &Desired, clean_plan: Option<CleanPlan>) -> Result<()> {
        let Resource { instance, name, .. } = &self.resource;
        let mut cached = Cached::new(&self.kind.schema, instance, name, incarnation(desired))?;
        cached.clean_plan = clean_plan;
        self.cache.put(&desired.object.metadata.uid, cached);
        Ok(())
    }

    fn redact(&self, desired: &Desired, error: &Error, state: &Value) -> Error {
        redaction::of(&self.kind, desired, state).apply(error)
    }
}

/// Tells the results of an object's creates apart. Each create has its own pending annotation.
fn incarnation(desired: &Desired) -> Digest {
    Digest::of(desired.object.annotation(annotation::CREATE_PENDING))
}
