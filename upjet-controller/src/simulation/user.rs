//! The person who owns the object: edits it, deletes it, restores it, and does what its conditions
//! say.

use std::collections::VecDeque;

use kube::core::ApiResource;
use serde_json::{Value as Json, json};
use tokio::time::Instant;
use upjet_core::{Scope, managed::annotation};

use super::{
    cloud::{Resource, SECRET},
    cluster::Simulation,
    kinds::{KIND, Model, TARGET_KIND},
    world::World,
};
use crate::{
    cluster::{
        api::{Request, Verb},
        provider_configs::ConfigKind,
        secrets,
    },
    controller::Controller,
};

pub(super) const NAMESPACE: &str = "team";
pub(super) const CONNECTION: &str = "connection";
pub(super) const NAME: &str = "thing";
const PASSWORD: &str = "password";
const TARGET: &str = "target";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Create,
    Resize,
    /// Changes the password, or else the size.
    Rotate,
    /// Changes the zone, which replaces the resource.
    Move,
    /// Changes the resource behind the controller's back.
    Drift,
    /// Deletes the resource behind the controller's back.
    Vanish,
    Delete,
}

pub(super) struct User {
    /// What is yet to be done.
    pub story: VecDeque<Action>,
    pub deleted: bool,
    /// A state Secret that a restore has yet to bring back, and when it will.
    pub late_secret: Option<(Instant, Json)>,
    edits: usize,
    rotations: usize,
    pub objects: ApiResource,
    targets: Option<ApiResource>,
    pub secrets: ApiResource,
}

impl User {
    pub(super) fn new(world: &World, controller: &Controller) -> Self {
        let config =
            json!({"metadata": {"name": "default"}, "spec": {"credentials": {"source": "None"}}});
        let configs = controller.cluster.configs.resource(ConfigKind::Shared);
        let request = Request::new(Verb::Create(config), configs, None, "default");
        world.api.serve(request).expect("the cluster is empty");
        let namespaced = |name: &str| {
            let mut kinds = controller.kinds.iter();
            let kind =
                kinds.find(|kind| kind.resource.kind == name && kind.id.scope == Scope::Namespaced);
            kind.map(|kind| kind.resource.clone())
        };
        Self {
            story: VecDeque::new(),
            deleted: false,
            late_secret: None,
            edits: 0,
            rotations: 0,
            objects: namespaced(KIND).expect("the kind is served"),
            targets: namespaced(TARGET_KIND),
            secrets: controller.cluster.secrets.resource().clone(),
        }
    }

    pub(super) fn password(&self) -> String {
        format!("{SECRET}-password-{}", self.rotations)
    }
}

pub(super) fn manifest(model: Model, name: &str, size: &str) -> Json {
    let mut manifest = json!({
        "apiVersion": "cloud.test.m.example.org/v1alpha1", "kind": KIND,
        "metadata": {"name": name, "namespace": NAMESPACE, "annotations": {annotation::ALLOW_REPLACEMENT: "true"}},
        "spec": {"forProvider": {"size": size, "zone": "zone-0"}},
    });
    if model.has_password() {
        manifest["spec"]["forProvider"]["passwordSecretRef"] =
            json!({"name": PASSWORD, "key": PASSWORD});
    }
    if model == Model::Referring {
        manifest["spec"]["forProvider"] =
            json!({"zone": "zone-0", "sizeRef": {"name": TARGET, "policy": {"resolve": "Always"}}});
    }
    if model.has_key() {
        manifest["spec"]["writeConnectionSecretToRef"] = json!({"name": CONNECTION});
    }
    manifest
}

/// The condition of this type; null if there is none.
pub(super) fn condition<'a>(object: &'a Json, name: &str) -> &'a Json {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Json::Null)
}

impl Simulation {
    /// Does the next thing in the story.
    pub(super) fn act(&mut self) {
        let Some(action) = self.user.story.pop_front() else {
            return;
        };
        self.world.state().note(format_args!("USER {action:?}"));
        self.user.edits += 1;
        let model = self.world.model;
        let edit = self.user.edits;
        match action {
            Action::Create => {
                self.set_password(Verb::Create);
                self.edit(Verb::Create(manifest(model, NAME, "size-0")));
                self.set_target_size(Verb::Create, "size-0");
                self.world.state().cloud.wanted_zone = Some("zone-0".into());
            }
            Action::Rotate if model.has_password() => self.set_password(Verb::Merge),
            Action::Drift | Action::Vanish if !model.is_logical() => {
                for resource in self
                    .world
                    .state()
                    .cloud
                    .resources
                    .iter_mut()
                    .filter(|it| it.alive)
                {
                    resource.state.insert("size", "drifted");
                    resource.alive = action == Action::Drift;
                }
            }
            Action::Move => {
                self.edit(Verb::Merge(
                    json!({"spec": {"forProvider": {"zone": format!("zone-{edit}")}}}),
                ));
                self.world.state().cloud.wanted_zone = Some(format!("zone-{edit}"));
            }
            Action::Delete => {
                self.edit(Verb::Delete);
                (self.user.deleted, self.world.state().cloud.wanted_zone) = (true, None);
            }
            _ if model == Model::Referring => {
                self.set_target_size(Verb::Merge, &format!("size-{edit}"))
            }
            _ => {
                let size = format!("size-{edit}");
                self.edit(Verb::Merge(
                    json!({"spec": {"forProvider": {"size": size}}}),
                ));
            }
        }
    }

    /// Does what the message of a stuck object says. Returns whether there was one.
    pub(super) fn follow_instructions(&mut self) -> bool {
        let object = self.object().filter(|_| self.is_calm()).unwrap_or_default();
        let message = condition(&object, "Synced")["message"]
            .as_str()
            .unwrap_or_default();
        let mut world = self.world.state();
        let name = object["metadata"]["annotations"][annotation::EXTERNAL_NAME].as_str();
        let is_meant =
            |it: &&Resource| !self.world.model.is_logical() || it.state.get("id").as_str() == name;
        let found = world.cloud.alive().find(is_meant);
        let text = |name| found.and_then(|resource| resource.state.get(name).to_text());
        let id = text("id");
        let zone = text("zone");
        let adopted = found.is_some_and(|resource| !resource.recorded);
        let patch = if message.starts_with("cannot determine creation result") {
            world.cloud.key_forfeited |= adopted;
            let annotations = id.map_or(
                json!({annotation::CREATE_PENDING: null}),
                |id| json!({annotation::EXTERNAL_NAME: id}),
            );
            json!({"metadata": {"annotations": annotations}})
        } else if message.contains(annotation::ALLOW_CREATE) && found.is_none() {
            let (_, value) = message.rsplit_once('=').expect("a command");
            if object["metadata"]["annotations"][annotation::ALLOW_CREATE] == value {
                return false;
            }
            json!({"metadata": {"annotations": {annotation::ALLOW_CREATE: value}}})
        } else if message.contains("Make the spec say what is observed")
            && adopted
            && !self.user.deleted
        {
            // Nobody knows what an interrupted create asked for, so an edit since then passes for
            // drift.
            world.cloud.wanted_zone.clone_from(&zone);
            json!({"spec": {"forProvider": {"zone": zone}}})
        } else {
            return false;
        };
        world.note(format_args!("USER follows the instructions: {patch}"));
        self.edit(Verb::Merge(patch)).is_some()
    }

    /// Makes the object anew, with another UID and no status. Its state Secret may come later.
    pub(super) fn restore(&mut self) {
        // Backups leave out what is being deleted.
        let Some(object) = self.object().filter(|_| !self.user.deleted) else {
            return;
        };
        self.edit(Verb::Merge(json!({"metadata": {"finalizers": null}})));
        self.edit(Verb::Delete);
        let mut restored = manifest(self.world.model, NAME, "");
        restored["spec"] = object["spec"].clone();
        restored["metadata"]["annotations"] = object["metadata"]["annotations"].clone();
        if let Some(finalizers) = object["metadata"].get("finalizers") {
            restored["metadata"]["finalizers"] = finalizers.clone();
        }
        self.edit(Verb::Create(restored));
        if self.world.one_in(2) && self.user.late_secret.is_none() {
            let secret = self.edit_state_secret(Verb::Delete);
            self.user.late_secret =
                secret.map(|secret| (Instant::now() + self.world.some_time(), secret));
        }
        self.restart();
    }

    /// Brings the late Secret back if it is time. Returns when it will be.
    pub(super) fn restore_late_secret(&mut self) -> Option<Instant> {
        if let Some((_, secret)) = self
            .user
            .late_secret
            .take_if(|(due, _)| *due <= Instant::now())
        {
            self.world
                .state()
                .note(format_args!("USER restores the state Secret"));
            self.put_back(secret);
        }
        self.user.late_secret.as_ref().map(|(due, _)| *due)
    }

    /// Creates the state Secret from a copy, unless there is one.
    pub(super) fn put_back(&self, mut secret: Json) {
        if let Some(metadata) = secret["metadata"].as_object_mut() {
            metadata.remove("deletionTimestamp");
        }
        self.edit_state_secret(Verb::Create(secret));
    }

    pub(super) fn object(&self) -> Option<Json> {
        self.edit(Verb::Get)
    }

    pub(super) fn annotate(&self, annotations: Json) {
        self.edit(Verb::Merge(
            json!({"metadata": {"annotations": annotations}}),
        ));
    }

    pub(super) fn secret(&self, name: &str) -> Option<Json> {
        self.send(&self.user.secrets, name, Verb::Get)
    }

    pub(super) fn state_secret(&self) -> Option<Json> {
        self.edit_state_secret(Verb::Get)
    }

    pub(super) fn edit_state_secret(&self, verb: Verb) -> Option<Json> {
        let name = upjet_state::secret_name(&self.user.objects.group, KIND, Some(NAMESPACE), NAME);
        self.send(&self.user.secrets, &name, verb)
    }

    /// The size that the object's reference must resolve to, if it has one.
    pub(super) fn target_size(&self) -> Option<Json> {
        let target = self.send(self.user.targets.as_ref()?, TARGET, Verb::Get)?;
        Some(target["metadata"]["annotations"][annotation::EXTERNAL_NAME].clone())
    }

    /// The target is paused and ready, so only the user changes it.
    fn set_target_size(&self, verb: fn(Json) -> Verb, size: &str) {
        let Some(targets) = &self.user.targets else {
            return;
        };
        let annotations = json!({annotation::PAUSED: "true", annotation::EXTERNAL_NAME: size});
        let target = json!({
            "metadata": {"name": TARGET, "namespace": NAMESPACE, "annotations": annotations},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.send(targets, TARGET, verb(target));
    }

    fn set_password(&mut self, verb: fn(Json) -> Verb) {
        if self.world.model.has_password() {
            self.user.rotations += 1;
            let data = secrets::encode([(PASSWORD, self.user.password().as_bytes())]);
            let secret = json!({
                "apiVersion": "v1", "kind": "Secret", "metadata": {"name": PASSWORD, "namespace": NAMESPACE}, "data": data,
            });
            self.send(&self.user.secrets, PASSWORD, verb(secret));
        }
    }

    pub(super) fn edit(&self, verb: Verb) -> Option<Json> {
        self.send(&self.user.objects, NAME, verb)
    }

    pub(super) fn send(&self, resource: &ApiResource, name: &str, verb: Verb) -> Option<Json> {
        self.world
            .api
            .serve(Request::new(verb, resource, Some(NAMESPACE), name))
            .ok()
    }
}
