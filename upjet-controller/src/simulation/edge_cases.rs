//! Single stories in which the cloud, the API server or the user does something awkward.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};
use tokio::time::Instant;
use upjet_core::{
    Checkpoint, Connecter, Desired, ExternalClient, Observation, Outcome, Result, Scope, Value,
    managed::annotation,
};

use super::{
    cluster::Simulation,
    faults::{Call, Fault, Side},
    invariants::decode,
    kinds::Model,
    replica::{POLL, Replica},
    stories::MOMENT,
    user::{Action, CONNECTION, NAMESPACE, condition, manifest},
    world::World,
};
use crate::{
    Backend, Served,
    cluster::api::{ApiError, Verb, in_memory::WatchEvent},
    in_memory::deliver,
    keys::{KindId, Topic, Trigger, Uid},
    scheduler::{Next, Subscriptions},
};

/// A client of an author's own. Only its create knows the token, and an update changes nothing but
/// the ID.
#[derive(Clone)]
struct Quirky(Arc<World>);

#[async_trait]
impl Connecter for Quirky {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl ExternalClient for Quirky {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        let Some(id) = desired.external_name.as_deref() else {
            return Ok(Observation::absent());
        };
        let state = Value::object([("id", id.into()), ("size", "size-0".into())]);
        Ok(Observation::found(state).compare("size", desired.for_provider.get("size").clone()))
    }

    async fn create(&mut self, _: &Desired) -> Result<Outcome> {
        let mut outcome = Outcome::done();
        outcome.external_name = Some("first".into());
        outcome.connection_details.insert("token", "once");
        outcome.checkpoint = self
            .0
            .state()
            .cloud
            .checkpoint
            .map(|kept| Checkpoint::new(&kept, true))
            .transpose()?;
        Ok(outcome)
    }

    async fn update(&mut self, _: &Desired) -> Result<Outcome> {
        // A loop must let the clock move on.
        tokio::time::sleep(MOMENT / 50).await;
        let mut outcome = Outcome::done();
        let mut world = self.0.state();
        world.writes.push(Call::Update);
        outcome.external_name = Some(format!("id-{}", world.writes.len()));
        Ok(outcome)
    }

    async fn delete(&mut self, _: &Desired) -> Result<()> {
        Ok(())
    }
}

impl Simulation {
    pub(super) fn quirky() -> Self {
        let mut simulation = Self::with(Model::SecretOutput, Model::SecretOutput.settings());
        let connecter = Arc::new(Quirky(simulation.world.clone()));
        let served = Served::new(simulation.catalog.clone(), |_| {
            Backend::External(connecter.clone())
        });
        simulation.replicas[0] = Replica::serving(served, simulation.replicas[0].io.clone());
        simulation
    }

    pub(super) fn count(&self, call: Call) -> usize {
        self.world
            .state()
            .writes
            .iter()
            .filter(|write| **write == call)
            .count()
    }

    pub(super) fn published(&self, key: &str) -> Option<String> {
        decode(&self.secret(CONNECTION)?["data"][key])
    }

    fn edit_copy(&self, verb: Verb) -> Option<Json> {
        self.send(&self.user.objects, "copy", verb)
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_resource_that_was_seen_and_is_hidden_again_is_waited_for() {
    for action in [Action::Resize, Action::Delete] {
        let mut simulation = Simulation::created(Model::Assigned).await;
        simulation.world.state().cloud.resources[0].visible_from = Instant::now() + MOMENT;
        simulation.perform(action).await;
        simulation.run_for(POLL).await;
        assert_eq!(
            (simulation.check_end(), simulation.creates()),
            (Ok(()), 1),
            "{action:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_author_says_how_long_a_new_resource_may_hide() {
    for (grace, creates) in [(10 * POLL, 1), (MOMENT, 2)] {
        let mut simulation = Simulation::with(
            Model::Assigned,
            Model::Assigned.settings().creation_grace(grace),
        );
        simulation.perform(Action::Create).await;
        simulation.world.state().cloud.resources[0].visible_from = Instant::now() + 5 * POLL;
        simulation.run_for(4 * POLL).await;
        assert_eq!(simulation.creates(), creates, "{grace:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_resource_that_we_destroyed_is_not_waited_for() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.world.state().scripted = Some((Call::WriteFinalizer, Side::Before, Fault::Error));
    simulation.perform(Action::Delete).await;
    assert_eq!(simulation.object(), None);
}

#[tokio::test(start_paused = true)]
async fn a_slow_update_does_not_hold_up_the_connection_secret() {
    let mut simulation = Simulation::created(Model::SecretOutput).await;
    let key = simulation.published("attribute.key");

    simulation
        .send(&simulation.user.secrets, CONNECTION, Verb::Delete)
        .unwrap();
    simulation.world.state().cloud.apply_time = POLL;
    simulation.perform(Action::Resize).await;
    assert_eq!(
        condition(&simulation.object().unwrap(), "Ready")["status"],
        "True"
    );
    assert_eq!(simulation.published("attribute.key"), key);
}

#[tokio::test(start_paused = true)]
async fn a_key_that_only_the_create_returns_is_written_again_before_a_shutdown_ends() {
    let mut simulation = Simulation::quirky();
    simulation.world.state().scripted = Some((Call::WriteSecret, Side::Before, Fault::Error));
    simulation.user.story.push_back(Action::Create);
    simulation.act();
    simulation.run_for(MOMENT / 50).await;
    simulation.replicas[0].shutdown.cancel();
    simulation.run_for(MOMENT).await;
    assert_eq!(simulation.published("token").as_deref(), Some("once"));
}

#[tokio::test(start_paused = true)]
async fn a_key_that_only_the_create_returns_is_kept_until_it_can_be_written() {
    let mut simulation = Simulation::quirky();
    simulation.world.state().refusal =
        |call, _| (call == Call::WriteSecret).then(|| ApiError::status(403, "quota"));
    simulation.perform(Action::Create).await;
    assert_eq!(
        simulation.complaint(),
        "cannot create or update connection secret: quota"
    );
    simulation.world.state().refusal = |_, _| None;
    simulation.run_for(POLL).await;
    assert_eq!(simulation.published("token").as_deref(), Some("once"));
}

#[tokio::test(start_paused = true)]
async fn a_result_outlasts_an_api_server_that_has_not_loaded_its_roles() {
    let mut simulation = Simulation::with(Model::Assigned, Model::Assigned.settings());
    simulation.world.state().cloud.apply_time = MOMENT + MOMENT / 2;
    simulation.perform(Action::Create).await;
    simulation.world.state().refusal = |_, _| Some(ApiError::status(403, "forbidden"));
    simulation.run_for(MOMENT).await;
    // No later pass will find the result in memory.
    simulation.replicas[0].shutdown.cancel();
    simulation.world.state().refusal = |_, _| None;
    simulation.run_for(MOMENT).await;
    let annotations = &simulation.object().unwrap()["metadata"]["annotations"];
    assert!(
        annotations[annotation::EXTERNAL_NAME].is_string(),
        "{annotations}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_a_manifest_neither_changes_nor_deletes_the_originals_resource() {
    for model in [Model::Assigned, Model::Named, Model::SecretOutput] {
        let mut simulation = Simulation::created(model).await;
        let mut copy = manifest(model, "copy", "other");
        let original = simulation.object().unwrap();
        for field in ["annotations", "finalizers"] {
            copy["metadata"][field] = original["metadata"][field].clone();
        }
        simulation.edit_copy(Verb::Create(copy));
        simulation.run_for(MOMENT).await;
        let synced = condition(&simulation.edit_copy(Verb::Get).unwrap(), "Synced").to_string();
        assert!(
            synced.contains("already managed by Thing team/thing"),
            "{model:?}: {synced}"
        );
        simulation.run_for(2 * POLL).await;
        simulation.edit_copy(Verb::Delete);
        simulation.run_for(MOMENT).await;
        assert_eq!(
            (simulation.edit_copy(Verb::Get), simulation.check_end()),
            (None, Ok(())),
            "{model:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_annotation_that_conflicts_with_its_own_first_attempt_stops_no_create() {
    let mut simulation = Simulation::with(Model::Assigned, Model::Assigned.settings());
    simulation.world.state().scripted = Some((Call::WriteObject, Side::After, Fault::Error));
    simulation.world.state().resends = true;
    simulation.perform(Action::Create).await;
    assert_eq!(
        (
            simulation.complaint(),
            simulation.check_end(),
            simulation.creates()
        ),
        (String::new(), Ok(()), 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_may_not_be_removed_is_reported_and_retried_slowly() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.world.state().refusal =
        |call, _| (call == Call::WriteFinalizer).then(|| ApiError::status(422, "denied"));
    simulation.perform(Action::Delete).await;
    assert_eq!(
        simulation.complaint(),
        "cannot update managed resource: denied"
    );
    assert!(simulation.count(Call::WriteFinalizer) < 6);
    simulation.world.state().refusal = |_, _| None;
    simulation.assert_deletes("the policy is lifted").await;
}

#[tokio::test(start_paused = true)]
async fn a_status_that_is_refused_says_so_and_keeps_what_it_had() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.world.state().refusal = |_, verb| {
        matches!(verb, Verb::PatchStatus(patch) if patch.to_string().contains(r#""size":"size-2""#))
            .then(|| ApiError::status(422, "unsupported value"))
    };
    simulation.perform(Action::Resize).await;
    simulation.run_for(POLL).await;
    assert_eq!(
        simulation.complaint(),
        "cannot update managed resource: the status was refused: unsupported value"
    );
    assert_eq!(
        simulation.object().unwrap()["status"]["atProvider"]["size"],
        "size-0"
    );
    assert_eq!(
        simulation
            .world
            .state()
            .events
            .iter()
            .filter(|event| event.contains("was refused"))
            .count(),
        1
    );
    simulation.perform(Action::Resize).await;
    assert_eq!(simulation.check_end(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_selector_is_woken_only_by_what_it_could_read_from_another_object() {
    let simulation = Simulation::created(Model::Assigned).await;
    let controller = &simulation.replicas[0].controller;
    let scheduler = &controller.scheduler;
    let kind = KindId::new(0, Scope::Namespaced);
    let mut target = simulation.object().unwrap();
    let own = Uid::from(target["metadata"]["uid"].as_str().unwrap());
    let (_, cached) = controller.cluster.objects.get(&own).unwrap();
    scheduler.track(
        &"other".into(),
        kind,
        Default::default(),
        Trigger::of(&cached),
    );
    for uid in [own, "other".into()] {
        Subscriptions::new(scheduler.dependants(), uid, Box::default())
            .add(Topic::any_object(kind, Some(NAMESPACE)));
    }
    let mut woken_by = |version: &str, status: Json| {
        json_patch::merge(
            &mut target,
            &json!({"metadata": {"resourceVersion": version}, "status": status}),
        );
        let resource = simulation.user.objects.clone();
        deliver(
            controller,
            &WatchEvent {
                resource,
                object: target.clone(),
                deleted: false,
            },
        );
        let mut woken = Vec::new();
        while let Next::Run(uid) = scheduler.try_next() {
            woken.push(uid.to_string());
        }
        woken
    };
    assert_eq!(
        woken_by("100", json!({"lastHandledReconcileAt": "now"})),
        [""; 0]
    );
    assert_eq!(
        woken_by("101", json!({"atProvider": {"size": "grown"}})),
        ["other"]
    );
}

#[tokio::test(start_paused = true)]
async fn updates_that_change_only_the_id_are_slowed_down() {
    let mut simulation = Simulation::quirky();
    simulation.perform(Action::Create).await;
    simulation.perform(Action::Resize).await;
    assert!(
        simulation
            .complaint()
            .starts_with("updates do not converge"),
        "{}",
        simulation.complaint()
    );
    assert_eq!(simulation.count(Call::Update), 2);
    simulation.run_for(MOMENT / 2).await;
    simulation.annotate(json!({annotation::EXTERNAL_NAME: "another"}));
    simulation.run_for(MOMENT / 5).await;
    assert_eq!(
        simulation.count(Call::Update),
        5,
        "the user's change of the name is acted on at once"
    );
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_paused_during_a_read_is_not_updated() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.world.state().scripted = Some((Call::Read, Side::After, Fault::Slow));
    simulation.user.story.push_back(Action::Resize);
    simulation.act();
    simulation.run_for(MOMENT / 100).await;
    simulation.annotate(json!({annotation::PAUSED: "true"}));
    simulation.run_for(POLL).await;
    assert_eq!(simulation.count(Call::Update), 0);
}
