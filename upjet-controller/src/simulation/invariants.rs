//! What must hold at every step, and what must hold in the end.

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value as Json;
use upjet_core::{Value, managed::annotation};

use super::{
    cloud::SECRET,
    cluster::Simulation,
    faults::{Call, Fault},
    kinds::Model,
    user::{CONNECTION, condition},
    world::State,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Violation {
    TwoResources,
    /// The object is gone, or claims to be in sync, and a resource is left that it does not name.
    Leaked,
    /// The connection Secret lacks the resource's key, or holds another.
    SecretLost,
    /// A logical resource was made anew although the first was in use and never destroyed.
    Regenerated,
    /// A resource was destroyed although it was as the user wanted.
    NeedlessDestroy,
    /// A secret is in the object or an event.
    SecretExposed,
    /// A replica began an operation on an object that it knew to be another's.
    NotTheOwner,
    /// A resource was updated or destroyed for an object that is not bound to it, or too early.
    HarmedAnothers,
    /// An object has stopped, and does not say why.
    Unexplained,
    StateSecretLeft,
    NotConverged,
    NeverSilent,
}

impl State {
    /// A logical resource that nobody was told of is no resource.
    pub(super) fn check_uniqueness(&mut self, model: Model) {
        let count = self
            .cloud
            .alive()
            .filter(|it| it.published || !model.is_logical())
            .count();
        self.require(
            count <= 1,
            if model.is_logical() {
                Violation::Regenerated
            } else {
                Violation::TwoResources
            },
        );
    }

    /// The user never goes back to a zone, so this allows one replacement for each change.
    pub(super) fn check_destroy(&mut self, id: &Value) {
        let zone = self
            .cloud
            .find(id)
            .and_then(|resource| resource.state.get("zone").to_text());
        let needless = zone.is_some() && zone == self.cloud.wanted_zone;
        self.require(
            !needless || self.cloud.late_apply,
            Violation::NeedlessDestroy,
        );
    }

    pub(super) fn check_event(&mut self, event: &Json) {
        let text = |name| event[name].as_str().unwrap_or_default();
        self.require(!text("message").contains(SECRET), Violation::SecretExposed);
        self.events
            .push(format!("{}: {}", text("reason"), text("message")));
    }

    pub(super) fn check_write(&mut self, call: Call, object: &Json, text: &str) {
        self.require(!text.contains(SECRET), Violation::SecretExposed);
        let is_kept =
            call == Call::WriteSecret && object["metadata"]["deletionTimestamp"].is_null();
        if let Some(stored) = decode(&object["data"][upjet_state::SECRET_KEY]).filter(|_| is_kept) {
            let in_use = self
                .cloud
                .alive()
                .filter(|it| it.published)
                .filter_map(|it| it.state.get("key").as_str());
            let kept = in_use.into_iter().all(|key| stored.contains(key));
            self.require(kept, Violation::SecretLost);
        }
        let (attribute, published) = match call {
            Call::WriteStatus => (
                "id",
                object["status"]["atProvider"]["id"]
                    .as_str()
                    .map(str::to_owned),
            ),
            Call::WriteSecret => ("key", decode(&object["data"]["attribute.key"])),
            _ => return,
        };
        for resource in self
            .cloud
            .resources
            .iter_mut()
            .filter(|_| published.is_some())
        {
            resource.published |= resource.state.get(attribute).as_str() == published.as_deref();
        }
        self.check_uniqueness(Model::Logical);
    }
}

impl Simulation {
    /// What is wrong with the world, given that faults have stopped and the controller has fallen
    /// silent.
    pub(super) fn check_end(&self) -> Result<(), Violation> {
        let model = self.world.model;
        let world = self.world.state();
        world.violation.map_or(Ok(()), Err)?;
        let cloud = &world.cloud;
        let Some(object) = self.object() else {
            // Without its state, a logical resource is gone.
            let leaked = cloud.alive().next().is_some() && !model.is_logical() && !cloud.late_apply;
            ensure(!leaked, Violation::Leaked)?;
            // A former owner, or the object before a restore, can write one that is not provably
            // this object's.
            let excused = world
                .struck
                .iter()
                .any(|it| matches!(it.2, Fault::Suspend | Fault::Restore));
            return ensure(
                self.state_secret().is_none() || excused,
                Violation::StateSecretLeft,
            );
        };
        let holds = |name| {
            let condition = condition(&object, name);
            condition["status"] == "True"
                && condition["observedGeneration"] == object["metadata"]["generation"]
        };
        ensure(
            !self.user.deleted && ["Ready", "Synced", "UpToDate"].into_iter().all(holds),
            Violation::NotConverged,
        )?;
        let name = object["metadata"]["annotations"][annotation::EXTERNAL_NAME].as_str();
        let state = &cloud
            .alive()
            .find(|it| it.state.get("id").as_str() == name)
            .ok_or(Violation::Leaked)?
            .state;
        let wanted =
            |name| state.get(name).as_str() == object["spec"]["forProvider"][name].as_str();
        // A logical resource is whatever its stored state says, and a lost update never happened.
        ensure(
            wanted("zone") && (wanted("size") || model.is_logical()),
            Violation::NotConverged,
        )?;
        ensure(
            object["status"]["atProvider"]["size"] == object["spec"]["forProvider"]["size"],
            Violation::NotConverged,
        )?;
        let spec_size = &object["spec"]["forProvider"]["size"];
        ensure(
            self.target_size().is_none_or(|size| size == *spec_size),
            Violation::NotConverged,
        )?;
        let password = model.has_password().then(|| self.user.password());
        ensure(
            state.get("password").to_text() == password || cloud.late_apply,
            Violation::NotConverged,
        )?;
        let key = self
            .secret(CONNECTION)
            .and_then(|secret| decode(&secret["data"]["attribute.key"]));
        ensure(
            key == state.get("key").to_text() || cloud.key_forfeited,
            Violation::SecretLost,
        )
    }
}

fn ensure(holds: bool, otherwise: Violation) -> Result<(), Violation> {
    holds.then_some(()).ok_or(otherwise)
}

/// A value of a Secret's `data`.
pub(super) fn decode(encoded: &Json) -> Option<String> {
    encoded.as_str()?;
    String::from_utf8(ByteString::deserialize(encoded).ok()?.0).ok()
}
