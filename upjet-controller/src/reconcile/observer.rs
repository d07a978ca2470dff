//! Looks at a resource, and puts what it sees in the terms that decisions are made in.

use std::sync::Arc;

use tokio::time::Instant;
use upjet_core::{
    Managed, Observation,
    managed::{Policies, annotation},
};

use super::{client::Client, exit::EarlyExit, object::ObjectHandle, state_store::StateStore};
use crate::{
    clock::Clock,
    cluster::objects::Objects,
    lifecycle::{
        conflict, create,
        facts::{Diff, Done, Facts, Found, Pace},
        messages::Subject,
        precheck::Intent,
        update_loop::Inputs,
    },
    scheduler::Progress,
};

/// An observation, and when it began.
pub(crate) struct Observed {
    pub seen: Observation,
    began: jiff::Timestamp,
}

/// What decisions need to know, and the object that manages the resource if that is another.
pub(crate) struct Assessment {
    pub facts: Facts,
    owner: Option<Arc<Managed>>,
}

/// The read-only half of a reconcile, which a preview shares.
pub(crate) struct Observer<'a> {
    pub client: Client<'a>,
    pub state: StateStore<'a>,
    pub policies: Policies,
    pub objects: &'a Objects,
    pub clock: &'a Clock,
}

impl Observer<'_> {
    pub(crate) async fn observe(
        &mut self,
        object: &ObjectHandle<'_>,
    ) -> Result<Observed, EarlyExit> {
        let began = self.clock.now();
        let seen = self.client.observe(object, &self.state).await?;
        Ok(Observed { seen, began })
    }

    pub(crate) fn assess(
        &self,
        object: &ObjectHandle,
        observed: &Observed,
        progress: &Progress,
        done: Done,
    ) -> Assessment {
        let kind = object.kind();
        let seen = &observed.seen;
        let owner = self.conflicting_owner(object, seen);
        let found = if !seen.exists() {
            let grace = progress.creation_grace.at(
                object.get(),
                kind.kind.creation_grace(),
                observed.began,
            );
            Found::Nothing(create::absence(
                kind.traits,
                self.state.history(object),
                grace,
            ))
        } else if owner.is_some() {
            Found::AnothersResource
        } else {
            let pace = match &progress.update_loop {
                Some(detector) => detector.pace(
                    Inputs::of(self.client.desired()),
                    &seen.changes,
                    Instant::now(),
                ),
                None => Pace::AtOnce,
            };
            Found::Resource(Diff::of(
                seen,
                object.get().is_marked(annotation::ALLOW_REPLACEMENT),
                pace,
            ))
        };
        let facts = Facts {
            intent: Intent::of(object.get()),
            policies: self.policies,
            found,
            done,
        };
        Assessment { facts, owner }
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
        }
    }

    fn conflicting_owner(&self, object: &ObjectHandle, seen: &Observation) -> Option<Arc<Managed>> {
        let kind = object.kind();
        if !seen.exists() || !conflict::can_conflict(&kind.kind, object.get(), self.policies) {
            return None;
        }
        let name = self
            .client
            .desired()
            .external_name
            .as_ref()
            .or(seen.external_name.as_ref())?;
        let namesakes = self.objects.namesakes(kind.id, name, object.uid());
        conflict::conflicting_owner(&kind.kind, object.get(), &seen.state, namesakes)
    }
}
