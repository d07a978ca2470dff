//! Looks at a resource, and puts what it sees in the terms that decisions are made in.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;
use upjet_core::{
    Error, Managed, Naming, Observation, Origin, Value,
    managed::{Policies, annotation},
};
use upjet_state::Binding;

use super::{client::Client, exit::EarlyExit, object::ObjectHandle, state_store::StateStore};
use crate::{
    clock::Clock,
    cluster::objects::Objects,
    lifecycle::{
        binding::{self, Sighting},
        conflict::{self, Claim, Rank},
        create,
        deletion::{self, Referrers, Stall},
        facts::{Diff, Done, Facts, Found, Pace},
        history::{Checkpointed, History},
        messages::{Subject, describe_binding},
        ownership::{self, Evidence, Place, Relation},
        precheck::Intent,
        update_loop::Inputs,
    },
    scheduler::{Progress, Subscriptions},
};

/// How many objects that are known only by their external name are compared with a resource.
const MAX_NAMESAKES: usize = 64;

/// An observation, and what was looked for.
pub(crate) struct Observed {
    pub seen: Observation,
    pub target: Target,
    history: History,
    began: jiff::Timestamp,
}

/// Which resource an observation is of.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    /// The one that the object is bound to, or else asks for.
    Own,
    /// Another, which the user has pointed the external name at.
    Other,
    /// The bound one, after the one that the external name points at was not found.
    OwnAfterMiss,
}

/// What decisions need to know, and what is needed to explain and store them.
pub(crate) struct Assessment {
    pub facts: Facts,
    /// The object that manages the resource, if that is another.
    pub owner: Option<Arc<Managed>>,
    /// The binding that the object should have, if it has found its own resource and may change it.
    /// Its place is missing if the provider config leads to none that is known yet.
    pub binding: Option<Binding>,
    /// The resource shows that the changed credentials lead to the place that it is bound in.
    pub confirms_place: bool,
    pub deletion_stall: Option<Stall>,
    referrers: Vec<String>,
}

/// The read-only half of a reconcile, which a preview shares.
pub(crate) struct Observer<'a> {
    pub client: Client<'a>,
    pub state: StateStore<'a>,
    pub policies: Policies,
    /// The provider config, as messages name it.
    pub config: String,
    /// The IDs of the place that the provider config leads to.
    pub places: Arc<[String]>,
    pub poll: Duration,
    pub deletion_settling: Duration,
    pub objects: &'a Objects,
    pub subscriptions: &'a Subscriptions<'a>,
    pub clock: &'a Clock,
}

impl Observer<'_> {
    pub(crate) async fn observe(
        &mut self,
        object: &ObjectHandle<'_>,
    ) -> Result<Observed, EarlyExit> {
        let mut target = Target::Own;
        if let Some(other) = binding::other_name(object.get(), self.state.binding()) {
            let observed = Box::pin(self.look_for(object, Some(other), Target::Other)).await;
            match observed.map_err(|exit| self.naming_both(object, other, exit))? {
                observed if observed.seen.exists() => return Ok(observed),
                _ => target = Target::OwnAfterMiss,
            }
        }
        let naming = object.kind().traits.naming;
        let name =
            binding::name_to_find(naming, object.get(), self.state.binding()).map(str::to_owned);
        let observed = self.look_for(object, name.as_deref(), target).await?;
        let may_have_lost_binding = self.state.binding().is_none()
            && observed.history.was_observed
            && self.policies.mutates()
            && !object.kind().kind.logical;
        if observed.seen.exists() || !may_have_lost_binding {
            return Ok(observed);
        }
        Box::pin(self.look_by_status(object, name.as_deref())).await
    }

    /// Follows an observation that found nothing.
    pub(crate) async fn prepare_create(
        &mut self,
        object: &ObjectHandle<'_>,
    ) -> Result<(), EarlyExit> {
        let naming = object.kind().traits.naming;
        if naming == Naming::Chosen {
            let name = binding::name_to_create(naming, object.get(), self.state.binding());
            self.client.aim(name, object, &self.state);
        }
        self.client.prepare_create().await
    }

    pub(crate) fn assess(
        &self,
        object: &ObjectHandle,
        observed: &Observed,
        progress: &Progress,
        done: Done,
    ) -> Assessment {
        let managed = object.get();
        let now = Instant::now();
        let recreation = match &progress.recreations {
            Some(recreations) => recreations.pace(managed.metadata.generation, self.poll, now),
            None => Pace::AtOnce,
        };
        let mut assessment = Assessment {
            facts: Facts {
                intent: Intent::of(managed),
                policies: self.policies,
                found: Found::Resource(Diff::Unknown),
                done,
                recreation,
                deletion_wait: None,
            },
            owner: None,
            binding: None,
            confirms_place: false,
            deletion_stall: None,
            referrers: Vec::new(),
        };
        let sighting = self.sighting(object, &observed.seen);
        // Our own destroy has just shown where the resource was.
        let place = if done.deleted {
            Place::Same
        } else {
            self.place(object, &sighting)
        };
        if !observed.seen.exists() {
            let kind = object.kind();
            let grace =
                progress
                    .creation_grace
                    .at(managed, kind.kind.creation_grace(), observed.began);
            assessment.facts.found =
                Found::Nothing(create::absence(kind.traits, observed.history, place, grace));
            return assessment;
        }
        self.assess_resource(
            object,
            observed,
            &sighting,
            place,
            progress,
            &mut assessment,
        );
        if managed.is_deleting() {
            let referrers = self.objects.referrers(object.uid(), self.subscriptions);
            self.assess_deletion(managed, referrers, progress, &mut assessment);
        }
        assessment
    }

    /// What a client has said about a resource, as a binding describes it.
    pub(super) fn sighting_of<'s>(
        &'s self,
        object: &'s ObjectHandle,
        name: Option<&'s str>,
        state: &'s Value,
        forcing_arguments: Option<&'s [String]>,
    ) -> Sighting<'s> {
        let desired = self.client.desired();
        let kind = object.kind();
        Sighting {
            kind: &kind.kind,
            name: name
                .or(desired.external_name.as_deref())
                .unwrap_or_default(),
            state,
            arguments: &desired.for_provider,
            locator_fields: &kind.locator_fields,
            forcing_arguments: forcing_arguments.or(kind.declared_forcing_arguments.as_deref()),
            block: desired.credentials.expose(),
        }
    }

    /// `seen`, with what is needed to put it in words.
    pub(crate) fn subject<'s>(
        &'s self,
        object: &'s ObjectHandle,
        seen: &'s Observation,
        assessment: Option<&'s Assessment>,
    ) -> Subject<'s> {
        Subject {
            kind: &object.kind().kind,
            desired: self.client.desired(),
            status: object.status(),
            seen,
            owner: assessment.and_then(|assessment| assessment.owner.as_deref()),
            binding: self.state.binding(),
            config: &self.config,
            referrers: assessment
                .map(|assessment| &assessment.referrers[..])
                .unwrap_or_default(),
            kubectl_kind: &object.kind().crd_name,
        }
    }

    async fn look_for(
        &mut self,
        object: &ObjectHandle<'_>,
        name: Option<&str>,
        target: Target,
    ) -> Result<Observed, EarlyExit> {
        let began = self.clock.now();
        let history = self.client.aim(name, object, &self.state);
        let bound = ownership::bound_place(object.get(), self.state.binding());
        self.client.doubt_place(
            bound.is_some_and(|bound| !self.places.iter().any(|known| known == bound)),
        );
        let seen = self.client.observe(history).await?;
        Ok(Observed {
            seen,
            target,
            history,
            began,
        })
    }

    /// Follows a search for `asked` that found nothing. An object that has lost its annotations, as
    /// to `kubectl replace`, may still own the resource that its status shows.
    async fn look_by_status(
        &mut self,
        object: &ObjectHandle<'_>,
        asked: Option<&str>,
    ) -> Result<Observed, EarlyExit> {
        let shown = if object.kind().stores_records {
            // Given no name, the no-fork client goes by the status.
            let seen = self.look_for(object, None, Target::Own).await?.seen;
            seen.external_name.clone().filter(|_| seen.exists())
        } else {
            binding::name_in_status(&object.kind().kind, object.status()).map(str::to_owned)
        };
        if shown.is_some() && shown.as_deref() != asked {
            let target = if object.get().external_name().is_some() {
                Target::OwnAfterMiss
            } else {
                Target::Own
            };
            let observed = self.look_for(object, shown.as_deref(), target).await?;
            if observed.seen.exists() {
                return Ok(observed);
            }
        }
        // What follows must be about the name that was asked for.
        self.look_for(object, asked, Target::Own).await
    }

    /// Adds to a failure to look for the resource `other` that the object is bound to another.
    fn naming_both(&self, object: &ObjectHandle, other: &str, mut exit: EarlyExit) -> EarlyExit {
        if let (EarlyExit::Failed(failure), Some(binding)) = (&mut exit, self.state.binding()) {
            let bound = describe_binding(&object.kind().kind, binding);
            let context = Error::new(format!(
                "cannot move from {bound} to the external name {other}"
            ));
            failure.error = context.and(failure.error.clone());
        }
        exit
    }

    fn sighting<'s>(&'s self, object: &'s ObjectHandle, seen: &'s Observation) -> Sighting<'s> {
        // A bound name stays, whatever a client calls the resource.
        let asked = self.client.desired().external_name.as_deref();
        let name = asked.or(seen.external_name.as_deref());
        self.sighting_of(object, name, &seen.state, seen.forcing_arguments.as_deref())
    }

    fn place(&self, object: &ObjectHandle, sighting: &Sighting) -> Place {
        let managed = object.get();
        let binding = self.state.binding();
        // A replacement deletes the resource where it was bound, and creates where the spec says.
        let is_replacing = managed.annotation(annotation::REPLACING).is_some();
        if !object.kind().stores_records
            && !is_replacing
            && binding.is_some_and(|binding| ownership::looked_elsewhere(binding, sighting))
        {
            return Place::Unconfirmed;
        }
        ownership::place(managed, binding, &self.places, sighting.block)
    }

    fn assess_resource(
        &self,
        object: &ObjectHandle,
        observed: &Observed,
        sighting: &Sighting,
        place: Place,
        progress: &Progress,
        assessment: &mut Assessment,
    ) {
        let managed = object.get();
        let seen = &observed.seen;
        let relation = self.relation(object, observed, place);
        let stored = self.state.binding();
        let mut binding = match (relation, stored) {
            (Relation::Bound(_), Some(stored)) => stored.clone(),
            (Relation::Known, _) => binding::for_existing(managed, self.clock.now()),
            _ => Binding {
                since: self.clock.now().as_second(),
                ..Binding::default()
            },
        };
        if let Some(stored) = stored {
            binding.replaced.clone_from(&stored.replaced);
            binding
                .used_allow_create
                .clone_from(&stored.used_allow_create);
        }
        let formerly_assigned = binding.assigned.take();
        sighting.describe(&mut binding);
        let reads_back = formerly_assigned.is_some()
            && formerly_assigned == binding.assigned
            && !seen.may_be_echo;
        let is_in_known_place = binding
            .place
            .as_ref()
            .is_some_and(|place| self.places.contains(place));
        assessment.confirms_place = reads_back && binding.place.is_some() && !is_in_known_place;
        if !is_in_known_place && !assessment.confirms_place && !sighting.kind.logical {
            binding.place = self.places.first().cloned();
        }

        assessment.owner = self.conflicting_owner(object, relation, sighting, &binding);
        let waiver = binding::unused_allow_create(managed, stored);
        let evidence = Evidence {
            relation,
            reads_back,
            is_waived: waiver.is_some(),
            has_other_owner: assessment.owner.is_some(),
            contradicts_spec: ownership::contradictions(seen).next().is_some(),
            is_unverified: ownership::unverified(seen).next().is_some(),
            was_compared: seen.error.is_none(),
            is_deleting: managed.is_deleting(),
        };
        if let Some(foreign) = ownership::foreign(evidence) {
            assessment.facts.found = Found::Foreign(foreign);
            return;
        }

        let pace = match &progress.update_loop {
            Some(detector) => detector.pace(
                Inputs::of(self.client.desired()),
                &seen.changes,
                Instant::now(),
            ),
            None => Pace::AtOnce,
        };
        let diff = match observed.target {
            Target::OwnAfterMiss => Diff::Misnamed,
            Target::Own | Target::Other => {
                Diff::of(seen, managed.is_marked(annotation::ALLOW_REPLACEMENT), pace)
            }
        };
        assessment.facts.found = Found::Resource(diff);
        if relation == Relation::Bound(Place::Unconfirmed) && !reads_back {
            binding.used_allow_create = waiver.map(str::to_owned);
        }
        binding.config.clone_from(&self.config);
        binding::follow_object(&mut binding, managed, diff);
        // A damaged annotation is overwritten only together with a checkpoint that can replace it.
        let would_overwrite = self.state.lost().is_some()
            && self.state.envelope().is_none()
            && seen.checkpoint.is_none();
        let can_bind = (self.policies.mutates() || stored.is_some()) && !sighting.name.is_empty();
        assessment.binding = (can_bind && !would_overwrite).then_some(binding);
    }

    fn assess_deletion(
        &self,
        object: &Managed,
        referrers: Referrers,
        progress: &Progress,
        assessment: &mut Assessment,
    ) {
        let now = Instant::now();
        let stall = Stall::at(progress.deletion_stall.as_deref().copied(), &referrers, now);
        assessment.facts.deletion_wait =
            deletion::wait(object, &referrers, stall, self.deletion_settling, now);
        assessment.deletion_stall = Some(stall);
        assessment.referrers = referrers.deleting;
    }

    fn relation(&self, object: &ObjectHandle, observed: &Observed, place: Place) -> Relation {
        let is_bound = self.state.binding().is_some_and(|binding| {
            binding.name.is_some() || object.get().origin() == Origin::Interrupted
        });
        // Only the status speaks for it, and the status is of another resource.
        let shown = &object.status().at_provider["id"];
        let is_another_than_shown = observed.history.origin == Origin::Untried
            && observed.history.checkpoint == Checkpointed::No
            && shown.as_str() != observed.seen.state.get("id").as_str();
        if observed.target != Target::Other && is_bound {
            Relation::Bound(place)
        } else if !self.policies.mutates()
            || (observed.target != Target::Other
                && observed.history.has_had_resource()
                && !is_another_than_shown)
        {
            Relation::Known
        } else {
            Relation::FirstSeen
        }
    }

    fn conflicting_owner(
        &self,
        object: &ObjectHandle,
        relation: Relation,
        sighting: &Sighting,
        binding: &Binding,
    ) -> Option<Arc<Managed>> {
        let managed = object.get();
        if !conflict::can_conflict(sighting.kind, managed, self.policies) {
            return None;
        }
        let kind = object.kind().id.position();
        let rank = match relation {
            Relation::Bound(_) | Relation::Known => Rank::of(managed, self.state.binding()),
            Relation::FirstSeen => Rank::of_newcomer(managed),
        };
        // Objects know one place by several IDs if they were bound before those were found equal.
        let places = self.places.iter().map(|place| Some(place.as_str()));
        let by_key = binding.key.iter().flat_map(|key| {
            places
                .clone()
                .chain([None])
                .map(move |place| Claim::by_key(kind, key, place, rank))
        });
        let mut owners =
            by_key.flat_map(|claim| self.objects.better_claims(claim, object.uid(), 1));
        owners.next().or_else(|| {
            let claim = Claim::by_name(kind, sighting.name, rank);
            let mut namesakes = self
                .objects
                .better_claims(claim, object.uid(), MAX_NAMESAKES)
                .into_iter();
            namesakes.find(|other| {
                conflict::shares_resource_by_name(sighting.kind, managed, sighting.state, other)
            })
        })
    }
}
