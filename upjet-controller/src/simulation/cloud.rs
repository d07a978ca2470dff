//! The fake cloud: every resource ever made, and what became of it.

use std::time::Duration;

use tokio::time::Instant;
use upjet_core::{Error, Value};

use super::{faults::Call, kinds::Model};

/// Every secret starts with this, so that a leak is easy to spot.
pub(super) const SECRET: &str = "s3cret";

#[derive(Default)]
pub(super) struct Cloud {
    pub resources: Vec<Resource>,
    /// How long a resource stays invisible once its create is recorded.
    pub lag: Duration,
    /// How long an Apply takes.
    pub apply_time: Duration,
    /// The schema version of each state that was upgraded.
    pub upgrades: Vec<i64>,
    /// The zone that the user wants, until the object is deleted.
    pub wanted_zone: Option<String>,
    /// An Apply outlived its replica's ownership. No controller can fence that off.
    pub late_apply: bool,
    /// The user adopted a resource whose create's reply was lost, and its key with it.
    pub key_forfeited: bool,
    /// The cloud answers every such call with this error.
    pub refuses: Option<(Call, Error)>,
    /// How often it has done so.
    pub refused: usize,
    /// What a hand-written client's create returns as its secret checkpoint.
    pub checkpoint: Option<&'static str>,
    /// The tier that the cloud gives a resource that is created without one.
    pub default_tier: Option<&'static str>,
}

pub(super) struct Resource {
    /// The truth, secrets included.
    pub state: Value,
    pub alive: bool,
    /// Its ID or key reached the status or the connection Secret, so someone may depend on it.
    pub published: bool,
    /// The replica that got its create's reply.
    pub told: Option<usize>,
    /// That replica stored the reply.
    pub recorded: bool,
    pub visible_from: Instant,
}

impl Cloud {
    pub(super) fn alive(&self) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| resource.alive)
    }

    pub(super) fn find(&mut self, id: &Value) -> Option<&mut Resource> {
        self.resources
            .iter_mut()
            .find(|resource| resource.alive && resource.state.get("id") == id)
    }

    pub(super) fn visible(&self) -> impl Iterator<Item = &Resource> {
        self.alive()
            .filter(|resource| resource.visible_from <= Instant::now())
    }

    /// Notes that `replica` wrote an object with this external name.
    pub(super) fn note_recorded(&mut self, replica: usize, name: Option<&str>, is_owner: bool) {
        let is_its = |it: &&mut Resource| {
            !it.recorded && it.told == Some(replica) && it.state.get("id").as_str() == name
        };
        for resource in self.resources.iter_mut().filter(is_its) {
            resource.recorded = true;
            // What another replica may have seen does not vanish again.
            if is_owner && resource.visible_from == Instant::now() {
                resource.visible_from += self.lag;
            }
        }
    }

    /// The new resource's state, unless its name is taken.
    pub(super) fn create(&mut self, model: Model, mut state: Value) -> Option<Value> {
        let serial = self.resources.len();
        let id = if model.is_named() {
            state.get("name").clone()
        } else {
            format!("id-{serial}").into()
        };
        if self.find(&id).is_some() {
            return None;
        }
        state.insert("id", id);
        if let Some(tier) = self.default_tier
            && state.get("tier").is_null()
        {
            state.insert("tier", tier);
        }
        if model.has_key() {
            state.insert("key", format!("{SECRET}-key-{serial}"));
        }
        self.resources.push(Resource {
            state: state.clone(),
            alive: true,
            published: false,
            told: None,
            recorded: false,
            visible_from: Instant::now(),
        });
        Some(state)
    }
}
