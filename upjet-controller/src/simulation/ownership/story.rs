//! What a user does on day two, and what must hold after each thing.

use std::{sync::Arc, time::Duration};

use serde_json::{Value as Json, json};
use upjet_core::{Catalog, Value, managed::annotation};

use super::accounts::{DEFAULT_REGION, Login, OTHER_ACCOUNT, OUR_ACCOUNT, Sort};
use crate::{
    Backend, Served,
    cluster::{
        api::{Request, Verb},
        provider_configs::ConfigKind,
        secrets,
    },
    simulation::{
        cluster::Simulation,
        faults::{Call, Fault, Io, Side},
        invariants::{Violation, decode},
        kinds::Model,
        replica::POLL,
        user::{CONNECTION, NAME, NAMESPACE, condition, manifest},
        world::World,
    },
};

/// The name of a second object for the same resource, and the size that it asks for.
pub(super) const TWIN: &str = "twin";
const KEYS: &str = "keys";
const REGION: &str = "east";
const OTHER_REGION: &str = "west";
const NO_SUCH_NAME: &str = "no-such-name";
/// Long enough for a poll, and for every fault to pass.
const A_WHILE: Duration = POLL.saturating_add(Duration::from_secs(70));

/// Something that leaves the object with its resource once it is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Episode {
    Resize,
    /// The resource is deleted behind the controller's back.
    Vanish,
    RotateKeys,
    /// Another account's keys are in the Secret for a while.
    SwapKeys,
    /// The external name is one that names nothing for a while.
    Repoint,
    /// The spec names another region for a while.
    MoveRegion,
    /// Git puts the first manifest's annotations back.
    ForceApply,
    /// `kubectl replace`, which drops our annotations and our finalizer.
    ReplaceManifest,
    /// A second object names the same resource, and is deleted.
    Twin,
}

/// How a story ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ending {
    Delete,
    /// Another controller's finalizer is on the object.
    DeleteAfterBackup,
    /// The keys are another account's, until they are put right.
    DeleteWithWrongKeys,
    /// The keys are another account's, and the user lets the object go all the same.
    GiveUp,
}

pub(super) struct Story {
    pub simulation: Simulation,
    sort: Sort,
    manifest: Json,
    rotations: usize,
    first_key: Option<String>,
}

impl Episode {
    pub(super) const ALL: [Self; 9] = [
        Self::Resize,
        Self::Vanish,
        Self::RotateKeys,
        Self::SwapKeys,
        Self::Repoint,
        Self::MoveRegion,
        Self::ForceApply,
        Self::ReplaceManifest,
        Self::Twin,
    ];
}

impl Ending {
    pub(super) const ALL: [Self; 4] = [
        Self::Delete,
        Self::DeleteAfterBackup,
        Self::DeleteWithWrongKeys,
        Self::GiveUp,
    ];
}

impl Story {
    /// Two accounts full of namesakes, and no object yet.
    pub(super) fn new(sort: Sort, seed: u64) -> Self {
        let world = World::new(Model::Assigned, seed);
        world.state().trace = Some(Vec::new());
        let serve = move |catalog: &Catalog, io: &Io| {
            let login = Login {
                io: io.clone(),
                sort,
                account: String::new(),
            };
            Served::new(catalog.clone(), |_| {
                Backend::Terraform(Arc::new(login.clone()))
            })
        };
        let simulation = Simulation::serving(world, sort.catalog(), Box::new(serve));
        let story = Self {
            manifest: first_manifest(sort, &simulation.world),
            simulation,
            sort,
            rotations: 0,
            first_key: None,
        };
        story.use_keys_from_secret();
        if sort.has_name() {
            story.plant(OTHER_ACCOUNT, REGION, "zone-0");
        }
        if sort == Sort::Table {
            story.plant(OUR_ACCOUNT, DEFAULT_REGION, "zone-0");
            story.plant(OUR_ACCOUNT, OTHER_REGION, "zone-0");
        }
        story
    }

    pub(super) async fn begin(&mut self) -> Result<(), Violation> {
        if self.sort == Sort::Table && self.simulation.world.one_in(3) {
            self.meet_namesake().await?;
        }
        self.simulation.edit(Verb::Create(self.manifest.clone()));
        self.simulation.run_for(A_WHILE).await;
        self.first_key = self.published_key();
        self.check_at_rest()
    }

    pub(super) async fn live_through(&mut self, episode: Episode) -> Result<(), Violation> {
        self.note(format_args!("USER {episode:?}"));
        match episode {
            Episode::Vanish if self.sort != Sort::Password => {
                self.remove_resources(|is_strangers, _| !is_strangers)
            }
            Episode::RotateKeys => self.rotate_keys().await,
            Episode::SwapKeys => {
                self.set_keys(OTHER_ACCOUNT);
                self.wait().await;
                self.resize();
                if self.simulation.world.one_in(2) {
                    self.simulation.run_for(A_WHILE).await;
                    self.apply_by_replacing();
                    self.simulation.run_for(A_WHILE).await;
                }
                self.wait().await;
                self.check_says(
                    "cannot tell whether this is still the same place",
                    self.sort != Sort::Password,
                )?;
                self.set_keys(OUR_ACCOUNT);
            }
            Episode::Repoint => {
                self.simulation
                    .annotate(json!({annotation::EXTERNAL_NAME: "a-typo"}));
                self.follow_advice_on_name().await?;
            }
            Episode::MoveRegion if self.sort.is_regional() => {
                self.set("region", OTHER_REGION);
                self.wait().await;
                self.check_says("requires replacing it", true)?;
                self.set("region", REGION);
            }
            Episode::ForceApply => self
                .simulation
                .annotate(self.manifest["metadata"]["annotations"].clone()),
            Episode::ReplaceManifest => self.replace_manifest().await?,
            Episode::Twin if self.sort != Sort::Password => self.meet_twin().await?,
            _ => self.resize(),
        }
        self.wait().await;
        self.check_at_rest()
    }

    pub(super) async fn end(&mut self, ending: Ending) -> Result<(), Violation> {
        self.note(format_args!("USER {ending:?}"));
        let has_place = self.sort != Sort::Password;
        match ending {
            Ending::DeleteAfterBackup => {
                let ours = self.object()["metadata"]["finalizers"][0].clone();
                self.set_finalizers(json!([ours, "example.org/backup"]));
                self.simulation.edit(Verb::Delete);
                self.wait().await;
                self.check_says("deletion waits for", true)?;
                self.set_finalizers(json!([ours]));
            }
            Ending::DeleteWithWrongKeys | Ending::GiveUp if has_place => {
                self.set_keys(OTHER_ACCOUNT);
                // Or else the deletion could still go through with the former keys.
                self.simulation.run_for(A_WHILE).await;
                self.simulation.edit(Verb::Delete);
                self.wait().await;
                self.check_says("cannot tell whether this is still the same place", true)?;
                if ending == Ending::GiveUp {
                    self.run_suggested_command();
                } else {
                    self.set_keys(OUR_ACCOUNT);
                }
            }
            _ => _ = self.simulation.edit(Verb::Delete),
        }
        self.simulation.world.state().accounts.may_destroy = true;
        // An event is not written again if its first request is lost.
        self.simulation.world.state().scripted = None;
        self.simulation.run_for(A_WHILE).await;

        let is_gone = self.simulation.object().is_none();
        let world = self.simulation.world.state();
        let is_named_in_warning = |id: &str| {
            let mut warnings = world.events.iter();
            warnings.any(|event| event.starts_with("ExternalResourceLetGo") && event.contains(id))
        };
        let mut left = world
            .accounts
            .made()
            .filter_map(|it| it.state.get("id").as_str());
        match world.violation {
            Some(violation) => Err(violation),
            None if !is_gone => Err(Violation::NotConverged),
            None if left.any(|id| ending != Ending::GiveUp || !is_named_in_warning(id)) => {
                Err(Violation::Leaked)
            }
            None => Ok(()),
        }
    }

    /// The name is taken by a resource in another zone. Its object comes and goes, and so does it.
    async fn meet_namesake(&mut self) -> Result<(), Violation> {
        self.plant(OUR_ACCOUNT, REGION, "zone-9");
        self.simulation.edit(Verb::Create(self.manifest.clone()));
        self.wait().await;
        self.check_says("is not adopted", true)?;
        self.simulation.edit(Verb::Delete);
        self.simulation.run_for(A_WHILE).await;
        self.remove_resources(|_, state| state.get("zone").as_str() == Some("zone-9"));
        self.simulation.world.state().scripted = None;
        Ok(())
    }

    async fn meet_twin(&mut self) -> Result<(), Violation> {
        let mut twin = self.manifest.clone();
        twin["metadata"]["name"] = TWIN.into();
        twin["spec"]["forProvider"]["size"] = TWIN.into();
        if self.sort != Sort::Policy {
            let id = self.object()["status"]["atProvider"]["id"].clone();
            twin["metadata"]["annotations"][annotation::EXTERNAL_NAME] = id;
        }
        let objects = self.simulation.user.objects.clone();
        self.simulation.send(&objects, TWIN, Verb::Create(twin));
        self.wait().await;
        let twin = self
            .simulation
            .send(&objects, TWIN, Verb::Get)
            .unwrap_or_default();
        self.check(
            complaint(&twin).contains("is already managed by"),
            Violation::Unexplained,
        )?;
        self.simulation.send(&objects, TWIN, Verb::Delete);
        Ok(())
    }

    /// Only a policy has nothing that shows the new keys to lead to the same account.
    async fn rotate_keys(&mut self) {
        self.rotations += 1;
        self.set_keys(OUR_ACCOUNT);
        if self.sort == Sort::Policy {
            self.wait().await;
            self.run_suggested_command();
        }
    }

    fn apply_by_replacing(&self) {
        let first = self.manifest["metadata"]["annotations"].clone();
        let patch = serde_json::from_value(json!([
            {"op": "replace", "path": "/metadata/annotations", "value": first},
            {"op": "add", "path": "/metadata/finalizers", "value": []},
        ]));
        self.simulation.edit(Verb::Patch(patch.expect("a patch")));
    }

    async fn replace_manifest(&mut self) -> Result<(), Violation> {
        self.apply_by_replacing();
        if self.simulation.world.one_in(2) {
            // The controller has seen what the object had before.
            self.simulation.run_for(A_WHILE).await;
        } else if self.is_pinned() {
            // Nothing is left to say that a create has replaced the pinned name.
            self.simulation.restart();
            self.follow_advice_on_name().await?;
            self.manifest["metadata"]["annotations"] = json!({});
        }
        Ok(())
    }

    async fn follow_advice_on_name(&mut self) -> Result<(), Violation> {
        self.wait().await;
        self.check_says("names no resource", true)?;
        self.run_suggested_command();
        Ok(())
    }

    /// Lets time pass, perhaps with a restart and with a fault.
    async fn wait(&mut self) {
        use Call::*;
        let world = self.simulation.world.clone();
        if world.one_in(3) {
            self.simulation.restart();
        }
        {
            let state = &mut *world.state();
            let call = state
                .rng
                .choice([Get, WriteStatus, WriteSecret, Read, Update, Destroy]);
            let side = state.rng.choice([Side::Before, Side::After]);
            let fault = state.rng.choice([
                Fault::Error,
                Fault::NoReply,
                Fault::Slow,
                Fault::HandOver,
                Fault::Shutdown,
            ]);
            state.scripted = call
                .zip(side)
                .zip(fault)
                .map(|((call, side), fault)| (call, side, fault));
        }
        self.simulation.run_for(A_WHILE).await;
        world.state().scripted = None;
        self.simulation.run_for(A_WHILE).await;
    }

    /// The object is in sync with the one resource, in the right place, and publishes its secret.
    fn check_at_rest(&self) -> Result<(), Violation> {
        let object = self.object();
        let is_ready = ["Ready", "Synced"]
            .into_iter()
            .all(|name| condition(&object, name)["status"] == "True");
        let is_as_wanted = self
            .simulation
            .world
            .state()
            .accounts
            .made()
            .any(|resource| {
                let wanted = |name| {
                    resource.state.get(name).as_str()
                        == object["spec"]["forProvider"][name].as_str()
                };
                resource.account == OUR_ACCOUNT && wanted("size") && wanted("region")
            });
        self.check(is_ready && is_as_wanted, Violation::NotConverged)
    }

    fn check_says(&self, words: &str, must: bool) -> Result<(), Violation> {
        self.check(
            !must || complaint(&self.object()).contains(words),
            Violation::Unexplained,
        )
    }

    /// Fails with an earlier violation, a changed secret, or else `otherwise` unless `holds`.
    fn check(&self, holds: bool, otherwise: Violation) -> Result<(), Violation> {
        let key = self.published_key();
        let world = &mut *self.simulation.world.state();
        world.require(key == self.first_key, Violation::SecretLost);
        world.require(holds, otherwise);
        world.violation.map_or(Ok(()), Err)
    }

    fn run_suggested_command(&self) {
        let message = complaint(&self.object());
        let setting = message.split_once("--overwrite ");
        if let Some((name, value)) = setting.and_then(|(_, setting)| setting.split_once('=')) {
            self.note(format_args!("USER sets {name}={value}"));
            self.simulation.annotate(json!({name: value}));
        }
    }

    fn plant(&self, account: &str, region: &str, zone: &str) {
        let mut state = Value::object([
            ("name", NAME.into()),
            ("size", "theirs".into()),
            ("zone", zone.into()),
        ]);
        if self.sort.is_regional() {
            state.insert("region", region);
        }
        self.simulation
            .world
            .state()
            .accounts
            .put(self.sort, account, state, true);
    }

    fn remove_resources(&self, is_meant: impl Fn(bool, &Value) -> bool) {
        for resource in &mut self.simulation.world.state().accounts.resources {
            resource.alive &= !is_meant(resource.is_strangers, &resource.state);
        }
    }

    fn use_keys_from_secret(&self) {
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": KEYS, "namespace": NAMESPACE}});
        self.simulation
            .send(&self.simulation.user.secrets, KEYS, Verb::Create(secret));
        self.set_keys(OUR_ACCOUNT);
        let reference = json!({"namespace": NAMESPACE, "name": KEYS, "key": KEYS});
        let patch = json!({"spec": {"credentials": {"source": "Secret", "secretRef": reference}}});
        let configs = &self.simulation.replicas[0].controller.cluster.configs;
        let request = Request::new(
            Verb::Merge(patch),
            configs.resource(ConfigKind::Shared),
            None,
            "default",
        );
        self.simulation
            .world
            .api
            .serve(request)
            .expect("the provider config exists");
    }

    fn set_keys(&self, account: &str) {
        let block = json!({"access_key": format!("{account}/{}", self.rotations), "region": DEFAULT_REGION});
        let data = secrets::encode([(KEYS, block.to_string().as_bytes())]);
        self.simulation.send(
            &self.simulation.user.secrets,
            KEYS,
            Verb::Merge(json!({"data": data})),
        );
    }

    fn resize(&self) {
        self.set(
            "size",
            &format!("size-{}", self.object()["metadata"]["generation"]),
        );
    }

    fn set(&self, field: &str, value: &str) {
        self.simulation.edit(Verb::Merge(
            json!({"spec": {"forProvider": {field: value}}}),
        ));
    }

    fn set_finalizers(&self, finalizers: Json) {
        self.simulation
            .edit(Verb::Merge(json!({"metadata": {"finalizers": finalizers}})));
    }

    fn is_pinned(&self) -> bool {
        self.manifest["metadata"]["annotations"][annotation::EXTERNAL_NAME].is_string()
    }

    fn object(&self) -> Json {
        self.simulation.object().unwrap_or_default()
    }

    fn published_key(&self) -> Option<String> {
        decode(&self.simulation.secret(CONNECTION)?["data"]["attribute.key"])
    }

    fn note(&self, what: std::fmt::Arguments) {
        self.simulation.world.state().note(what);
    }
}

fn first_manifest(sort: Sort, world: &World) -> Json {
    let mut manifest = manifest(Model::Assigned, NAME, "size-0");
    manifest["metadata"]["annotations"] = json!({});
    match sort {
        Sort::Network if world.one_in(2) => {
            manifest["metadata"]["annotations"][annotation::EXTERNAL_NAME] = NO_SUCH_NAME.into()
        }
        Sort::Network | Sort::Table => {}
        Sort::Policy => manifest["spec"]["forProvider"]["name"] = NAME.into(),
        Sort::Password => {
            manifest["spec"]["writeConnectionSecretToRef"] = json!({"name": CONNECTION})
        }
    }
    if sort.is_regional() {
        manifest["spec"]["forProvider"]["region"] = REGION.into();
    }
    manifest
}

fn complaint(object: &Json) -> String {
    let message = condition(object, "Synced")["message"].as_str();
    message.unwrap_or_default().to_owned()
}
