//! The client of a Terraform resource type. Each operation runs to its end before it returns.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use upjet_core::{
    Change, Desired, Digest, Error, ExternalClient, Hooks, Instance, Kind, Naming, Observation,
    Outcome, Purpose, Result, Schema, Session, Stored, Value, Warning, layout::Input,
    managed::annotation,
};
use upjet_state::{Cached, StateCache};

use crate::{
    absence::{or_absent, with_advice},
    blocks,
    config::Wanted,
    describe::describe,
    naming,
    planner::{Planned, Planner},
    probe::{Probe, TypeFacts},
    recall::Recall,
    redaction,
    resource::{Resource, keeps_whole_state},
    unread::{self, Corrector, DeletionEdits},
};

/// A plan can depend on the time, so even one for unchanged inputs is made again this often.
const PLAN_LIFETIME: Duration = Duration::from_secs(3600);

/// The digest of inputs that planned no change, and until when to trust that.
type CleanPlan = (Digest, Instant);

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
        let planned = self.plan_create(desired).await?;
        // Knowing this now spares the new resource's binding a second write.
        if !self.kind.logical && self.facts.take_first_create() {
            let mut imagined = Instance::new(planned.plan.planned.state.clone());
            imagined.state.forget_unknowns();
            if self.kind.schema.block().fields.contains_key("id")
                && imagined.state.get("id").is_null()
            {
                imagined.state.insert("id", "not-created-yet");
            }
            self.warnings.extend(self.session.take_warnings());
            let probe = Probe {
                instance: &imagined,
                ..self.probe(desired)
            };
            Box::pin(probe.learn_forcing_arguments(&planned.config)).await;
            self.drop_warnings_of_probes();
        }
        self.planned = Some(planned);
        Ok(())
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        let planned = match self.planned.take() {
            Some(planned) => planned,
            None => self
                .plan_create(desired)
                .await
                .map_err(Error::nothing_created)?,
        };
        let mut applied = self
            .session
            .apply(
                &self.kind.schema,
                &Value::Null,
                &planned.plan.planned,
                &planned.config,
            )
            .await;
        let state = &mut applied.instance.state;
        let error = applied
            .error
            .map(|error| self.redact(desired, &error, state));
        if state.is_null() {
            return Err(match error {
                Some(error) if error.is_uncertain() => error,
                // Terraform's contract: a provider returns the state of whatever it made.
                Some(error) => error.nothing_created(),
                None => {
                    Error::new("the provider returned no state for the new resource").uncertain()
                }
            });
        }

        // From here on nothing may fail, or the resource's ID would be lost.
        state.forget_unknowns();
        let name = match (
            self.kind.settings.external_name.naming(),
            &desired.external_name,
        ) {
            (Naming::Chosen, Some(name)) => name.clone(),
            _ => naming::of_new_resource(&self.kind, &self.hooks, desired, state),
        };
        self.resource = Resource {
            instance: applied.instance,
            name: name.clone(),
            incomplete: error.is_some(),
            ..Resource::default()
        };
        // Even a create that failed half way has applied the fields that force replacement.
        let mut outcome = self.outcome(desired, true, error);
        outcome.external_name = Some(name);
        Ok(outcome)
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        let planned = match self.planned.take() {
            Some(planned) => planned,
            None => {
                let wanted = Wanted::new(&self.kind, &self.hooks, desired)?;
                self.planner()
                    .plan_update(wanted.config, &wanted.held)
                    .await?
            }
        };
        let prior = self.resource.state();
        let mut applied = self
            .session
            .apply(
                &self.kind.schema,
                prior,
                &planned.plan.planned,
                &planned.config,
            )
            .await;
        let state = &mut applied.instance.state;
        let error = applied.error.map(|error| {
            let without_old_secrets = self.redact(desired, &error, prior);
            self.redact(desired, &without_old_secrets, state)
        });
        if state.is_null() {
            let no_state = || Error::new("the provider returned no state for the updated resource");
            return Err(error.unwrap_or_else(no_state));
        }
        if error.is_some() {
            revert_arguments(&self.kind, state, prior, &planned.changes);
        }
        let new_name = naming::after_update(
            &self.kind,
            &self.hooks,
            desired,
            &self.resource.name,
            prior,
            state,
        );
        state.forget_unknowns();

        // A restore may still bring back secrets that a stand-in lacks.
        let layout = &self.kind.layout;
        let lacks_secrets = self.resource.is_stand_in
            && layout.has_secrets
            && layout.sensitive_values(state).is_empty();
        self.resource.instance = applied.instance;
        self.resource.incomplete &= error.is_some();
        if let Some(name) = &new_name {
            self.resource.name.clone_from(name);
        }
        let mut outcome = Outcome::done();
        if lacks_secrets {
            outcome.error = error;
        } else {
            outcome = self.outcome(desired, error.is_none(), error);
        }
        outcome.external_name = new_name;
        Ok(outcome)
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        let destroyed = self.destroy_as_edited(desired).await;
        destroyed.map_err(|error| self.redact(desired, &error, self.resource.state()))?;
        // Some resources still read as present, and a logical one always does. Caching a null
        // state makes the next observation take the destroy as proof.
        self.resource.instance = Instance::default();
        self.cache_state(desired, None)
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

    async fn read_and_compare(&mut self, desired: &Desired) -> Result<Observation> {
        let wanted = Wanted::new(&self.kind, &self.hooks, desired)?;
        self.planned = None;
        let cached = self.load(desired, &wanted).await?;
        if self.resource.state().is_null() {
            return Ok(Observation::absent());
        }

        wanted.share_timeouts(&mut self.resource.instance.state);
        let read = || async {
            let read = self
                .session
                .read(&self.kind.schema, &self.resource.instance);
            or_absent(&self.kind, read.await)
        };
        let mut fresh = read().await;
        let has_vanished = cached.is_some() && fresh.as_ref().is_ok_and(|it| it.state.is_null());
        if has_vanished && self.session.doubt_absence() {
            fresh = read().await;
        }
        let is_new = cached.is_none() && self.resource.record.is_none();
        let mut fresh = match fresh.map_err(|error| with_advice(&self.kind, error, is_new)) {
            Ok(fresh) => fresh,
            Err(error) if cached.is_some() => return Err(error),
            // The ID may have been a guess, so the controller judges what the error means.
            Err(error) => {
                let mut unread = Observation::absent();
                unread.error = Some(self.redact(desired, &error, self.resource.state()));
                return Ok(unread);
            }
        };
        fresh.state.forget_unknowns();
        blocks::fill_absent(self.kind.schema.block(), &mut fresh.state);
        if fresh.state.get("id").as_str() == Some("")
            && self.resource.state().get("id").as_str() != Some("")
        {
            return self.without_id(desired);
        }
        let before = std::mem::replace(&mut self.resource.instance, fresh);
        if self.resource.state().is_null() {
            if let Some(message) = self.why_not_to_recreate(desired, &before.state) {
                self.resource.instance = before;
                return self.await_allow_create(desired, message);
            }
            self.cache.remove(&desired.object.metadata.uid);
            return Ok(Observation::absent());
        }
        let mut seen = Observation::default();
        if self.resource.is_imported || self.resource.incomplete {
            let corrector = Corrector {
                kind: &self.kind,
                hooks: &self.hooks,
                session: &*self.session,
                facts: &self.facts,
                desired,
                wanted: &wanted,
                resource: &mut self.resource,
                warnings: &mut self.warnings,
            };
            seen.unverified = Box::pin(corrector.correct(&before.state)).await?;
        }
        // A cache entry, and the plan that it remembers, hold only for an unchanged state.
        let cached = if self.resource.instance == before {
            cached
        } else {
            None
        };
        if self.resource.name.is_empty() {
            self.resource.name =
                naming::of(&self.kind, &self.hooks, desired, self.resource.state())?;
        }

        let known_plan = cached.as_ref().and_then(|cached| cached.clean_plan);
        let clean_plan = self.compare(desired, &wanted, known_plan, &mut seen).await;
        let manages = desired.purpose == Purpose::Manage;
        if manages && matches_spec(&seen) {
            self.resource.incomplete = false;
        }
        if manages && !self.kind.logical {
            self.warnings.extend(self.session.take_warnings());
            self.learn(desired, &wanted).await;
            self.drop_warnings_of_probes();
        }
        if desired.purpose == Purpose::Delete {
            Box::pin(self.find_deletion_edits(desired, &wanted)).await?;
        }
        if !self.resource.is_stand_in {
            // From the cache, an unverified value would pass for one that was read.
            if (cached.is_none() || clean_plan != known_plan) && seen.unverified.is_empty() {
                self.cache_state(desired, clean_plan)?;
            }
            // The status is about to show the upgraded state, which must not be upgraded again.
            // An imported record stays until it has been compared with the spec.
            let awaits_comparison = self.resource.is_from_terraform() && seen.error.is_some();
            if (manages || self.has_upgraded()) && !awaits_comparison {
                let is_applied = manages && matches_spec(&seen);
                seen.checkpoint =
                    self.resource
                        .checkpoint(&self.kind, &self.facts, desired, is_applied)?;
            }
        }
        if desired.place_is_in_doubt {
            seen.may_be_echo = !Box::pin(self.probe(desired).is_known_to_server()).await;
        }
        seen.incomplete = manages && self.resource.incomplete;
        seen.external_name = Some(self.resource.name.clone());
        seen.forcing_arguments = self.facts.forcing_arguments();
        describe(
            &self.kind,
            &self.hooks,
            desired,
            self.resource.state().clone(),
            seen,
        )
    }

    /// Finds the state to read the resource with. Returns its cache entry, if it came from there.
    async fn load(&mut self, desired: &Desired, wanted: &Wanted) -> Result<Option<Arc<Cached>>> {
        self.resource = Resource::from_stored(desired);
        let name = &self.resource.name;
        let cached = self
            .cache
            .get(&desired.object.metadata.uid)
            .filter(|cached| {
                cached.incarnation == incarnation(desired)
                    && (name.is_empty() || *cached.external_name == **name)
            });
        if let Some(cached) = &cached {
            self.resource.name = cached.external_name.to_string();
            self.resource.instance = cached.instance(&self.kind.schema)?;
        } else {
            let recall = Recall {
                kind: &self.kind,
                hooks: &self.hooks,
                session: &self.session,
                lookup_schema: self.lookup_schema.as_deref(),
                desired,
                config: &wanted.config,
            };
            self.resource.instance = Box::pin(recall.rebuild(&mut self.resource)).await?;
            self.resource.is_stand_in = matches!(desired.stored, Stored::Lost(_));
        }
        Ok(cached)
    }

    /// Puts the differences between the resource and the spec in `seen`. The provider is not asked
    /// if `known` says that the same inputs planned no change.
    async fn compare(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
        known: Option<CleanPlan>,
        seen: &mut Observation,
    ) -> Option<CleanPlan> {
        let now = tokio::time::Instant::now().into_std();
        let credentials = desired.credentials.digest();
        let request = desired
            .object
            .annotation(annotation::RECONCILE_REQUESTED_AT);
        let inputs = Digest::of((
            &wanted.config,
            &wanted.held,
            desired.purpose,
            credentials,
            request,
        ));
        let late_init = desired.late_init && !self.resource.incomplete;
        // A renewal comes due with time alone, and must not be late.
        let may_renew = desired.object.is_marked(annotation::ALLOW_REPLACEMENT);
        let is_known =
            !may_renew && known.is_some_and(|(digest, until)| digest == inputs && now < until);
        if desired.purpose == Purpose::Delete || (is_known && !late_init) {
            return known;
        }
        let planner = self.planner();
        if desired.purpose == Purpose::Report {
            let compared = Box::pin(planner.compare_set_fields(wanted, late_init, seen)).await;
            seen.error = compared.err();
        } else {
            let comparing = async {
                let (wanted, left_out) = planner.accepted(desired, wanted).await?;
                let planned = planner.compare(desired, &wanted, late_init, seen).await?;
                Result::Ok((planned, left_out))
            };
            match Box::pin(comparing).await {
                Ok((planned, left_out)) => {
                    self.planned = Some(planned);
                    self.resource.left_out = left_out;
                }
                Err(error) => seen.error = Some(error),
            }
        }
        matches_spec(seen).then_some((inputs, now + PLAN_LIFETIME))
    }

    /// Whether the record is of an earlier schema, and the provider upgrades statuses too.
    fn has_upgraded(&self) -> bool {
        let record = self.resource.record.as_ref();
        record.is_some_and(|record| record.schema_version < self.kind.schema.version())
            && self.session.upgrades_partial_state()
    }

    /// Learns what is not known yet about the type, from this resource.
    async fn learn(&self, desired: &Desired, wanted: &Wanted) {
        let probe = self.probe(desired);
        if self.facts.forcing_arguments().is_none() {
            Box::pin(probe.learn_forcing_arguments(&wanted.config)).await;
        }
        if !keeps_whole_state(&self.kind) && self.facts.has_unknown_fields(self.resource.state()) {
            Box::pin(probe.learn_rebuilt_fields()).await;
        }
    }

    /// A probe's state is made up, so its warnings are not about this resource.
    fn drop_warnings_of_probes(&mut self) {
        let warnings = self.session.take_warnings().into_iter();
        self.warnings
            .extend(warnings.filter(|it| it.is_about_config));
    }

    async fn find_deletion_edits(&mut self, desired: &Desired, wanted: &Wanted) -> Result<()> {
        let edits = unread::deletion_edits(&self.probe(desired), &self.planner(), wanted).await;
        self.deletion_edits = match edits {
            // Without an answer, we might skip a final snapshot that the user has just asked for.
            Err(error) if error.is_uncertain() => return Err(error),
            // A spec that does not plan never blocks a deletion.
            edits => edits.ok().map(Box::new),
        };
        Ok(())
    }

    /// Destroys the resource, with the edits of its spec that bear on that.
    async fn destroy_as_edited(&mut self, desired: &Desired) -> Result<()> {
        let edits = self.deletion_edits.take().unwrap_or_default();
        let prior = self.resource.state().clone();
        unread::apply(&self.kind, &mut self.resource, edits.local);
        match (self.destroy().await, edits.update) {
            (Err(refusal), Some(planned)) if desired.may_update && !refusal.is_uncertain() => {
                let applied = self
                    .session
                    .apply(
                        &self.kind.schema,
                        &prior,
                        &planned.plan.planned,
                        &planned.config,
                    )
                    .await;
                if let Some(error) = applied.error {
                    return Err(refusal.and(error));
                }
                if applied.instance.state.get("id") != prior.get("id") {
                    return Err(refusal);
                }
                self.resource.instance = applied.instance;
                self.resource.instance.state.forget_unknowns();
                self.destroy().await
            }
            (destroyed, _) => destroyed,
        }
    }

    /// Why the resource, whose `last` state this is, may have vanished with the login that made it,
    /// as its successor would.
    fn why_not_to_recreate(&self, desired: &Desired, last: &Value) -> Option<String> {
        let would_recreate = self.resource.record.is_some() && desired.purpose == Purpose::Manage;
        if !would_recreate || desired.allows_create {
            return None;
        }
        let why = self.session.why_short_lived(&self.kind.schema, last)?;
        Some(format!(
            "the resource is gone, and no new one is made: {why}. To make one anyway"
        ))
    }

    /// What to report when a Read returns the resource with an empty ID. That is no proof that it
    /// is gone, and the ID must not be lost.
    fn without_id(&self, desired: &Desired) -> Result<Observation> {
        if self.resource.record.is_none() || desired.allows_create {
            return Ok(Observation::absent());
        }
        let name = &self.resource.name;
        let message =
            format!("the provider returned an empty ID for {name}. If that resource is gone");
        self.await_allow_create(desired, message)
    }

    /// Reports the resource as it last was but not ready, so that only a person can have it made
    /// again.
    fn await_allow_create(&self, desired: &Desired, message: String) -> Result<Observation> {
        let mut seen = Observation::default();
        seen.external_name = Some(self.resource.name.clone());
        seen.incomplete = true;
        seen.error = Some(Error::new(message));
        seen.awaits_allow_create = true;
        seen.may_be_echo = true;
        let state = self.resource.state().clone();
        describe(&self.kind, &self.hooks, desired, state, seen)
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

    async fn plan_create(&self, desired: &Desired) -> Result<Planned> {
        self.planner()
            .plan_create(&Wanted::new(&self.kind, &self.hooks, desired)?)
            .await
    }

    async fn destroy(&self) -> Result<()> {
        let schema = &self.kind.schema;
        let prior = &self.resource.instance;
        let plan = self
            .session
            .plan(schema, prior, &Value::Null, &Value::Null)
            .await?;
        let applied = self
            .session
            .apply(schema, &prior.state, &plan.planned, &Value::Null)
            .await;
        applied.error.map_or(Ok(()), Err)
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

fn matches_spec(seen: &Observation) -> bool {
    seen.error.is_none() && seen.changes.is_empty() && seen.replacement.is_none()
}

/// Tells the results of an object's creates apart. Each create has its own pending annotation.
fn incarnation(desired: &Desired) -> Digest {
    Digest::of(desired.object.annotation(annotation::CREATE_PENDING))
}

/// Puts the prior values of the changed arguments back in the `state` of a failed update.
///
/// SDKv2 returns what it was asked for even when it fails. For an argument that cannot be read
/// back, such as a password, the failure would then pass for a success.
fn revert_arguments(kind: &Kind, state: &mut Value, prior: &Value, changes: &[Change]) {
    for change in changes {
        let mut members = kind.layout.members_along(&change.path);
        if members.all(|member| member.input != Input::None)
            && let Some(field) = change.path.first()
        {
            state.put(std::slice::from_ref(field), prior.step(field).clone());
        }
    }
}
