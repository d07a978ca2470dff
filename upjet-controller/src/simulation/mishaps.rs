//! Single stories in which the cloud, the API server or the user does something awkward.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};
use tokio::time::Instant;
use upjet_core::{
    Connecter, Desired, ExternalClient, Hooks, Observation, Outcome, Result, Value,
    managed::annotation,
};

use super::{
    cluster::Simulation,
    faults::{Call, Fault, Side},
    invariants::decode,
    kinds::Identity,
    replica::POLL,
    stories::MOMENT,
    user::{Action, CONNECTION, NAMESPACE, condition, manifest},
    world::World,
};
use crate::{
    api::{ApiError, Verb, memory::Change},
    engine::table_topic,
    schedule::Next,
};

/// A client of an author's own. Only its create knows the token, and an update changes nothing but the ID.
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
        Ok(outcome)
    }

    async fn update(&mut self, _: &Desired) -> Result<Outcome> {
        // A loop must let the clock move on.
        tokio::time::sleep(MOMENT / 50).await;
        let (mut outcome, mut world) = (Outcome::done(), self.0.state());
        world.writes.push(Call::Update);
        outcome.external_name = Some(format!("id-{}", world.writes.len()));
        Ok(outcome)
    }

    async fn delete(&mut self, _: &Desired) -> Result<()> {
        Ok(())
    }
}

impl Simulation {
    fn quirky() -> Self {
        let mut simulation = Self::with(Identity::SecretOutput, Identity::SecretOutput.settings());
        let engine = Arc::get_mut(&mut simulation.replicas[0].engine).expect("nothing runs yet");
        engine.tables[1].connecter = Arc::new(Quirky(simulation.world.clone()));
        simulation
    }

    fn count(&self, call: Call) -> usize {
        self.world
            .state()
            .writes
            .iter()
            .filter(|write| **write == call)
            .count()
    }

    fn published(&self, key: &str) -> Option<String> {
        decode(&self.secret(CONNECTION)?["data"][key])
    }

    fn edit_copy(&self, verb: Verb) -> Option<Json> {
        self.world
            .api
            .serve(self.replicas[0].engine.tables[1].collection.request(
                verb,
                Some(NAMESPACE),
                "copy",
            ))
            .ok()
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_resource_that_was_seen_and_is_hidden_again_is_waited_for() {
    for action in [Action::Resize, Action::Delete] {
        let mut simulation = Simulation::created(Identity::Assigned).await;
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
            Identity::Assigned,
            Identity::Assigned.settings().creation_grace(grace),
        );
        simulation.perform(Action::Create).await;
        simulation.world.state().cloud.resources[0].visible_from = Instant::now() + 5 * POLL;
        simulation.run_for(4 * POLL).await;
        assert_eq!(simulation.creates(), creates, "{grace:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_resource_that_we_destroyed_is_not_waited_for() {
    let mut simulation = Simulation::created(Identity::Assigned).await;
    simulation.world.state().scripted = Some((Call::WriteFinalizer, Side::Before, Fault::Error));
    simulation.perform(Action::Delete).await;
    assert_eq!(simulation.object(), None);
}

#[tokio::test(start_paused = true)]
async fn a_slow_update_does_not_hold_up_the_connection_secret() {
    let mut simulation = Simulation::created(Identity::SecretOutput).await;
    let (key, secrets) = (
        simulation.published("attribute.key"),
        &simulation.replicas[0].engine.secrets.collection,
    );
    simulation
        .world
        .api
        .serve(secrets.request(Verb::Delete, Some(NAMESPACE), CONNECTION))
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
    simulation.replicas[0].engine.shutdown.cancel();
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
    let mut simulation = Simulation::with(Identity::Assigned, Identity::Assigned.settings());
    simulation.world.state().cloud.apply_time = MOMENT + MOMENT / 2;
    simulation.perform(Action::Create).await;
    simulation.world.state().refusal = |_, _| Some(ApiError::status(403, "forbidden"));
    simulation.run_for(MOMENT).await;
    // No later pass will find the result in memory.
    simulation.replicas[0].engine.shutdown.cancel();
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
    for identity in [Identity::Assigned, Identity::Named, Identity::SecretOutput] {
        let mut simulation = Simulation::created(identity).await;
        let (mut copy, original) = (
            manifest(identity, "copy", "other"),
            simulation.object().unwrap(),
        );
        for field in ["annotations", "finalizers"] {
            copy["metadata"][field] = original["metadata"][field].clone();
        }
        simulation.edit_copy(Verb::Create(copy));
        simulation.run_for(MOMENT).await;
        let synced = condition(&simulation.edit_copy(Verb::Get).unwrap(), "Synced").to_string();
        assert!(
            synced.contains("already managed by Thing team/thing"),
            "{identity:?}: {synced}"
        );
        simulation.run_for(2 * POLL).await;
        simulation.edit_copy(Verb::Delete);
        simulation.run_for(MOMENT).await;
        assert_eq!(
            (simulation.edit_copy(Verb::Get), simulation.check_end()),
            (None, Ok(())),
            "{identity:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_pending_annotation_that_conflicts_with_its_own_first_attempt_stops_no_create() {
    let mut simulation = Simulation::with(Identity::Assigned, Identity::Assigned.settings());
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
    let mut simulation = Simulation::created(Identity::Assigned).await;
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
    let mut simulation = Simulation::created(Identity::Assigned).await;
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
    let simulation = Simulation::created(Identity::Assigned).await;
    let (engine, mut target) = (&simulation.replicas[0].engine, simulation.object().unwrap());
    let (table, own) = (
        &engine.tables[1],
        target["metadata"]["uid"].as_str().unwrap().into(),
    );
    engine
        .queue
        .edit(|schedule| schedule.assign(&"other".into(), Default::default()));
    for uid in [own, "other".into()] {
        engine
            .queue
            .subscribe(table_topic(table.id, Some(NAMESPACE)), &uid);
    }
    let mut woken_by = |version: &str, status: Json| {
        json_patch::merge(
            &mut target,
            &json!({"metadata": {"resourceVersion": version}, "status": status}),
        );
        engine.deliver(&Change {
            collection: table.collection.clone(),
            object: target.clone(),
            deleted: false,
        });
        let next = || {
            if let Next::Run(uid) = engine.queue.try_next() {
                Some(uid.to_string())
            } else {
                None
            }
        };
        std::iter::from_fn(next).collect::<Vec<_>>()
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
    let mut simulation = Simulation::created(Identity::Assigned).await;
    simulation.world.state().scripted = Some((Call::Read, Side::After, Fault::Slow));
    simulation.user.story.push_back(Action::Resize);
    simulation.act();
    simulation.run_for(MOMENT / 100).await;
    simulation.annotate(json!({annotation::PAUSED: "true"}));
    simulation.run_for(POLL).await;
    assert_eq!(simulation.count(Call::Update), 0);
}

#[tokio::test(start_paused = true)]
async fn the_message_of_a_panic_in_a_hook_is_not_printed() {
    static PRINTED: parking_lot::Mutex<String> = parking_lot::Mutex::new(String::new());
    let usual = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PRINTED
            .lock()
            .push_str(panic.payload_as_str().unwrap_or_default());
        usual(panic);
    }));
    crate::prepare_process();
    let (identity, mut hooks) = (Identity::Assigned, Hooks::default());
    hooks.inject_config = |_, _| panic!("from a hook");
    let mut simulation = Simulation::new(
        World::new(identity, 0),
        identity.catalog(0, identity.settings(), hooks),
    );
    simulation.perform(Action::Create).await;
    assert!(simulation.complaint().contains("from a hook"));
    std::panic::catch_unwind(|| panic!("from elsewhere")).unwrap_err();
    let printed = PRINTED.lock().clone();
    assert!(
        printed.contains("from elsewhere") && !printed.contains("from a hook"),
        "{printed}"
    );
}
