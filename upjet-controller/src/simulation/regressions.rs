//! Single stories about results, statuses and Secrets that go wrong at an awkward moment.

use std::time::Duration;

use serde_json::json;
use tokio_util::task::TaskTracker;
use upjet_core::{
    Error,
    managed::{FINALIZER, annotation},
};

use super::{
    cluster::Simulation,
    faults::{Call, Fault, Side},
    invariants::decode,
    kinds::Model,
    replica::POLL,
    stories::MOMENT,
    user::{Action, condition, manifest},
};
use crate::cluster::{
    api::{ApiError, Verb},
    watch,
};

#[tokio::test(start_paused = true)]
async fn a_create_whose_state_secret_is_refused_loses_neither_its_keys_nor_its_checkpoint() {
    let mut simulation = Simulation::quirky();
    simulation.world.state().cloud.checkpoint = Some("kept");
    simulation.world.state().refusal =
        |call, _| (call == Call::WriteSecret).then(|| ApiError::status(403, "quota"));
    simulation.perform(Action::Create).await;
    simulation.run_for(POLL).await;
    let complaint = simulation.complaint();

    simulation.world.state().refusal = |_, _| None;
    simulation.run_for(POLL).await;
    assert_eq!(simulation.published("token").as_deref(), Some("once"));
    let stored = decode(&simulation.state_secret().unwrap()["data"]["state"]).unwrap();
    assert!(stored.contains("kept"), "{stored}");
    assert!(
        complaint.contains("cannot store the state in Secret"),
        "{complaint}"
    );
    assert_eq!(simulation.complaint(), "");
}

#[tokio::test(start_paused = true)]
async fn a_timeout_that_a_client_passes_on_makes_no_second_resource() {
    let mut simulation = Simulation::with(Model::External, Model::External.settings());
    simulation.world.state().scripted = Some((Call::Create, Side::After, Fault::NoReply));
    simulation.perform(Action::Create).await;
    simulation.run_for(POLL).await;
    assert_eq!(simulation.creates(), 1);
    let complaint = simulation.complaint();
    assert!(
        complaint.starts_with("cannot determine creation result"),
        "{complaint}"
    );
    assert!(complaint.ends_with("the request timed out"), "{complaint}");
}

#[tokio::test(start_paused = true)]
async fn a_create_that_says_it_made_nothing_is_simply_repeated() {
    let mut simulation = Simulation::with(Model::External, Model::External.settings());
    simulation.world.state().scripted = Some((Call::Create, Side::Before, Fault::Error));
    simulation.perform(Action::Create).await;
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn an_error_says_when_to_try_again() {
    let never = Error::new("no such size").do_not_retry();
    let later = Error::new("slow down").retry_after(3 * POLL);
    for (error, attempts) in [(never, [1, 1]), (later, [1, 2])] {
        let mut simulation = Simulation::created(Model::Assigned).await;
        simulation.world.state().cloud.refuses = Some((Call::Update, error));
        simulation.perform(Action::Resize).await;
        let mut attempts_after = async |time: Duration| {
            simulation.run_for(time).await;
            simulation.world.state().cloud.refused
        };
        assert_eq!(
            [
                attempts_after(2 * POLL).await,
                attempts_after(2 * POLL).await
            ],
            attempts
        );

        simulation.world.state().cloud.refuses = None;
        simulation.perform(Action::Resize).await;
        assert_eq!(
            simulation.check_end(),
            Ok(()),
            "an edit is acted on at once"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_is_gone_is_not_ready_even_if_its_create_cannot_be_planned() {
    let mut simulation = Simulation::created(Model::Named).await;
    simulation.world.state().cloud.refuses = Some((Call::Plan, Error::new("no such size")));
    simulation.perform(Action::Vanish).await;
    simulation.run_for(2 * POLL).await;
    let object = simulation.object().unwrap();
    assert!(simulation.complaint().contains("no such size"));
    assert_eq!(condition(&object, "Ready")["status"], "False");
    assert!(object["status"]["atProvider"].is_null());
}

#[tokio::test(start_paused = true)]
async fn what_the_cloud_filled_in_is_late_initialized_whatever_follows_the_create() {
    for fault in [Fault::Error, Fault::Crash, Fault::UserActs] {
        for call in [Call::Read, Call::Plan] {
            let mut simulation = Simulation::with(Model::Assigned, Model::Assigned.settings());
            simulation.world.state().cloud.default_tier = Some("basic");
            simulation.world.state().cloud.apply_time = MOMENT + MOMENT / 2;
            simulation.perform(Action::Create).await;
            simulation.user.story.push_back(Action::Resize);
            simulation.world.state().scripted = Some((call, Side::Before, fault));
            simulation.run_for(POLL).await;
            let tier = &simulation.object().unwrap()["spec"]["forProvider"]["tier"];
            assert_eq!(tier, "basic", "{fault:?} before {call:?}");
            assert_eq!(simulation.check_end(), Ok(()), "{fault:?} before {call:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_is_removed_during_the_create_is_not_put_back() {
    let mut simulation = Simulation::with(Model::Assigned, Model::Assigned.settings());
    let set_tier = |simulation: &Simulation, tier| {
        simulation.edit(Verb::Merge(
            json!({"spec": {"forProvider": {"tier": tier}}}),
        ));
    };
    simulation.world.state().cloud.apply_time = MOMENT;
    simulation.user.story.push_back(Action::Create);
    simulation.act();
    set_tier(&simulation, Some("gold"));
    simulation.run_for(MOMENT / 2).await;
    set_tier(&simulation, None);
    simulation.run_for(POLL).await;
    assert!(simulation.object().unwrap()["spec"]["forProvider"]["tier"].is_null());
    assert!(
        simulation.world.state().cloud.resources[0]
            .state
            .get("tier")
            .is_null()
    );
}

#[tokio::test(start_paused = true)]
async fn a_restored_object_is_not_late_initialized_again() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.world.state().cloud.resources[0]
        .state
        .insert("tier", "drifted");
    simulation.restore();
    simulation.run_for(POLL).await;
    assert!(simulation.object().unwrap()["spec"]["forProvider"]["tier"].is_null());
}

#[tokio::test(start_paused = true)]
async fn a_condition_that_another_controller_adds_during_an_operation_stays() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.world.state().cloud.apply_time = 2 * MOMENT;
    simulation.perform(Action::Resize).await;
    let mut status = simulation.object().unwrap()["status"].clone();
    status["conditions"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "Audited", "status": "True"}));
    simulation.edit(Verb::Merge(json!({"status": status})));
    simulation.run_for(POLL).await;
    assert_eq!(simulation.check_end(), Ok(()));
    assert_eq!(
        condition(&simulation.object().unwrap(), "Audited")["status"],
        "True"
    );
}

#[tokio::test(start_paused = true)]
async fn rotated_secrets_are_seen_while_their_watch_is_failing() {
    let mut simulation = Simulation::created(Model::SecretInput).await;
    let refusing = tower::service_fn(async |_| {
        let body = br#"{"kind": "Status", "status": "Failure", "code": 500}"#.to_vec();
        http::Response::builder()
            .status(500)
            .body(kube::client::Body::from(body))
    });
    let watching = watch::secrets(
        watch::Watches::new(
            kube::Client::new(refusing, "default"),
            Default::default(),
            1,
        ),
        &simulation.replicas[0].controller.cluster.secrets,
        TaskTracker::new().token(),
    );
    _ = tokio::time::timeout(POLL, watching).await;
    simulation.replicas[0].stalled_until = tokio::time::Instant::now() + 10 * POLL;
    simulation.perform(Action::Rotate).await;
    simulation.run_for(2 * POLL).await;
    assert_eq!(simulation.check_end(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_resource_with_an_uncertain_id_that_has_existed_is_not_created_blindly() {
    let mut simulation = Simulation::created(Model::Uncertain).await;
    simulation.annotate(json!({annotation::STATE: null}));
    simulation.perform(Action::Vanish).await;
    simulation.restart();
    simulation.run_for(2 * POLL).await;
    assert!(
        simulation.complaint().contains("its identity is uncertain"),
        "{}",
        simulation.complaint()
    );
    assert_eq!(
        condition(&simulation.object().unwrap(), "Ready")["status"],
        "False"
    );
    assert_eq!(simulation.creates(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_loses_its_annotations_keeps_the_resource_in_its_status() {
    for model in [Model::Assigned, Model::External] {
        let mut simulation = Simulation::created(model).await;
        simulation.edit_state_secret(Verb::Delete);
        simulation.edit(Verb::Merge(json!({"metadata": {"annotations": null}})));
        simulation.restart();
        simulation.run_for(POLL).await;
        assert_eq!(
            (simulation.check_end(), simulation.creates()),
            (Ok(()), 1),
            "{model:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn annotations_that_a_manifest_drops_are_put_back() {
    let mut simulation = Simulation::created(Model::Logical).await;
    let annotations =
        |object: Option<serde_json::Value>| object.unwrap()["metadata"]["annotations"].take();
    simulation.annotate(json!({annotation::ALLOW_REPLACEMENT: null}));
    simulation.run_for(MOMENT).await;
    let before = annotations(simulation.object());
    simulation.edit(Verb::Merge(json!({"metadata": {"annotations": null}})));
    simulation.run_for(MOMENT).await;
    assert_eq!(annotations(simulation.object()), before);
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_an_object_is_not_told_to_take_over_its_resource() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    let mut copy = manifest(Model::Assigned, "copy", "another-size");
    copy["metadata"]["annotations"] =
        simulation.object().unwrap()["metadata"]["annotations"].take();
    let objects = simulation.user.objects.clone();
    simulation.send(&objects, "copy", Verb::Create(copy));
    simulation.run_for(MOMENT).await;
    let copy = simulation.send(&objects, "copy", Verb::Get).unwrap();
    let message = condition(&copy, "Synced")["message"].as_str().unwrap();
    assert!(
        message.contains("is a copy") && !message.contains(annotation::DISTINCT),
        "{message}"
    );
    assert_eq!(simulation.check_end(), Ok(()));
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_comes_late_erases_nothing_that_another_replica_has_applied() {
    let mut simulation = Simulation::created(Model::Named).await;
    simulation.world.state().scripted = Some((Call::WriteFinalizer, Side::Before, Fault::Slow));
    let unclaimed = json!({"finalizers": null, "managedFields": null});
    simulation.edit(Verb::Merge(json!({"metadata": unclaimed})));
    simulation.restart();
    for _ in 0..POLL.as_millis() {
        if simulation.world.state().scripted.is_some() {
            simulation.run_for(Duration::from_millis(1)).await;
        }
    }
    assert!(simulation.world.state().scripted.is_none());

    let uid = simulation.object().unwrap()["metadata"]["uid"].take();
    let marks = json!({"example.org/mark": "kept"});
    let theirs = json!({"uid": uid, "finalizers": [FINALIZER], "annotations": marks});
    simulation.edit(Verb::Apply(json!({"metadata": theirs})));
    simulation.run_for(POLL).await;
    let annotations = &simulation.object().unwrap()["metadata"]["annotations"];
    assert_eq!(annotations["example.org/mark"], "kept", "{annotations}");
}
