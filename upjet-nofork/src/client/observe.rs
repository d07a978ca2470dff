//! Finds a resource, reads it, and says what must be stored about it.

use std::sync::Arc;

use upjet_core::{Desired, Error, Observation, Purpose, Result, Stored, Value};
use upjet_state::Cached;

use super::{NoForkClient, compare::matches_spec, incarnation};
use crate::{
    absence::{or_absent, with_advice},
    blocks,
    config::Wanted,
    describe::describe,
    naming,
    recall::Recall,
    resource::{Resource, Source, keeps_whole_state},
    unread::Corrector,
};

impl NoForkClient {
    pub(super) async fn read_and_compare(&mut self, desired: &Desired) -> Result<Observation> {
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
        if self.resource.source != Source::Memory || self.resource.incomplete {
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
}
