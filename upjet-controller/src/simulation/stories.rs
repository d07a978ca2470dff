//! Single stories with no random faults: stored state, panics, costs, slow operations and rare
//! races.

use std::time::Duration;

use serde_json::{Value as Json, json};
use upjet_core::{Hooks, Settings, managed::annotation};

use super::{
    cluster::Simulation,
    faults::{Call, Fault, Io, Side},
    invariants::decode,
    kinds::{self, KIND, Model},
    provider::CURSED_SIZE,
    replica::POLL,
    user::{Action, condition, manifest},
    world::World,
};
use crate::{
    InMemory,
    cluster::{api::Verb, secrets},
};

pub(super) const MOMENT: Duration = Duration::from_secs(5);

impl Simulation {
    pub(super) fn with(model: Model, settings: Settings) -> Self {
        fastrand::seed(0);
        Self::new(
            World::new(model, 0),
            model.catalog(1, settings, Hooks::default()),
        )
    }

    pub(super) async fn created(model: Model) -> Self {
        let mut simulation = Self::with(model, model.settings());
        simulation.perform(Action::Create).await;
        assert_eq!(simulation.check_end(), Ok(()));
        simulation
    }

    pub(super) async fn perform(&mut self, action: Action) {
        self.user.story.push_back(action);
        self.act();
        self.run_for(MOMENT).await;
    }

    async fn restart_with_schema(&mut self, version: i64) {
        let model = self.world.model;
        self.catalog = model.catalog(version, model.settings(), Hooks::default());
        self.restart();
        self.run_for(2 * POLL).await;
    }

    pub(super) fn complaint(&self) -> String {
        complaint(&self.object().expect("the object"))
    }

    pub(super) fn creates(&self) -> usize {
        self.world.state().cloud.resources.len()
    }

    pub(super) async fn assert_deletes(&mut self, why: &str) {
        self.perform(Action::Delete).await;
        self.run_for(POLL).await;
        assert_eq!(self.object(), None, "{why}");
        assert!(
            self.world.model.is_logical() || self.world.state().cloud.alive().next().is_none(),
            "{why}"
        );
    }
}

fn complaint(object: &Json) -> String {
    condition(object, "Synced")["message"]
        .as_str()
        .unwrap_or_default()
        .to_owned()
}

#[tokio::test(start_paused = true)]
async fn an_ordinary_resource_costs_no_secret_and_no_extra_write() {
    use Call::*;
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.run_for(3 * POLL).await;
    simulation.restart_with_schema(1).await;
    // The usage, the finalizer with the pending annotation, the result, the status and the event.
    let expected = [
        WriteOther,
        WriteFinalizer,
        Create,
        WriteObject,
        WriteStatus,
        WriteOther,
    ];
    assert_eq!(simulation.world.state().writes, expected);
}

#[tokio::test(start_paused = true)]
async fn state_is_upgraded_through_the_provider_once() {
    let mut simulation = Simulation::created(Model::LogicalSecret).await;
    for version in [1, 2, 2] {
        simulation.restart_with_schema(version).await;
    }
    assert_eq!(simulation.world.state().cloud.upgrades, [1]);
    let stored = decode(&simulation.state_secret().unwrap()["data"]["state"]).unwrap();
    assert!(stored.contains(r#""schemaVersion":2"#));
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn a_downgrade_is_refused_and_loses_nothing() {
    for model in Model::of_providers() {
        let mut simulation = Simulation::created(model).await;
        simulation.restart_with_schema(0).await;
        assert!(
            simulation.complaint().contains("schema version 1, not 0"),
            "{model:?}"
        );
        simulation.restart_with_schema(1).await;
        assert_eq!(
            (simulation.check_end(), simulation.creates()),
            (Ok(()), 1),
            "{model:?}"
        );
        simulation.restart_with_schema(0).await;
        simulation
            .assert_deletes("a downgrade does not block deletion")
            .await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_later_format_is_refused_and_left_alone() {
    let later = r#"{"version":2,"anything":[]}"#;
    for model in Model::of_providers() {
        let mut simulation = Simulation::created(model).await;
        simulation.annotate(json!({annotation::STATE: later}));
        simulation.restart_with_schema(1).await;
        assert!(
            simulation.complaint().contains("has format version 2"),
            "{model:?}"
        );
        assert_eq!(
            simulation.object().unwrap()["metadata"]["annotations"][annotation::STATE],
            later
        );
        simulation
            .assert_deletes("a later format does not block deletion")
            .await;
    }
}

type Damage = (&'static str, fn(&Simulation));

const DAMAGE: [Damage; 5] = [
    ("the annotation is removed", |it| {
        it.annotate(json!({annotation::STATE: null}))
    }),
    ("the annotation is cut short", |it| {
        it.annotate(json!({annotation::STATE: r#"{"version":1,"tok"#}))
    }),
    ("the Secret is deleted", |it| {
        _ = it.edit_state_secret(Verb::Delete)
    }),
    ("the Secret is garbled", |it| overwrite_secret(it, "\0")),
    ("the Secret is another's", |it| {
        overwrite_secret(it, r#"{"version":1,"token":"other","data":{}}"#)
    }),
];

fn overwrite_secret(simulation: &Simulation, text: &str) {
    simulation.edit_state_secret(Verb::Merge(
        json!({"data": secrets::encode([("state", text.as_bytes())])}),
    ));
}

#[tokio::test(start_paused = true)]
async fn lost_state_never_regenerates_and_never_blocks_deletion() {
    for (model, (why, damage)) in
        Model::of_providers().flat_map(|it| DAMAGE.map(|damage| (it, damage)))
    {
        let mut simulation = Simulation::created(model).await;
        let is_hit = match (why, simulation.state_secret()) {
            // The object finds the Secret that it wrote.
            ("the annotation is removed", secret) => secret.is_none(),
            (why, secret) => why.starts_with("the annotation") || secret.is_some(),
        };
        let why = format!("{model:?}: {why}");
        damage(&simulation);
        simulation.restart_with_schema(1).await;
        assert_eq!(simulation.creates(), 1, "{why}");
        match model.is_logical() && is_hit {
            true => assert!(
                simulation.complaint().contains("the stored state is lost"),
                "{why}"
            ),
            false => assert_eq!(simulation.check_end(), Ok(()), "{why}"),
        }
        simulation.assert_deletes(&why).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_state_secret_that_comes_back_is_used_again() {
    let mut simulation = Simulation::created(Model::LogicalSecret).await;
    let secret = simulation.edit_state_secret(Verb::Delete).unwrap();
    simulation.restart_with_schema(1).await;
    assert!(
        simulation
            .world
            .state()
            .events
            .iter()
            .any(|event| event.starts_with("StoredStateLost: "))
    );
    simulation.put_back(secret);
    simulation.run_for(MOMENT).await;
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn an_update_does_not_take_the_place_of_lost_secrets() {
    let mut simulation = Simulation::created(Model::SecretOutput).await;
    let secret = simulation.edit_state_secret(Verb::Delete).unwrap();
    simulation.restart();
    simulation.perform(Action::Resize).await;
    assert_eq!(simulation.check_end(), Ok(()));
    assert!(
        simulation.object().unwrap()["metadata"]["annotations"][annotation::STATE]
            .to_string()
            .contains("secret")
    );
    simulation.put_back(secret);
    simulation.assert_deletes("it is still this object's").await;
    assert_eq!(simulation.state_secret(), None);
}

#[tokio::test(start_paused = true)]
async fn a_half_made_resource_is_waited_for_and_can_be_replaced() {
    let mut simulation = Simulation::with(Model::Assigned, Model::Assigned.settings());
    simulation.world.state().scripted = Some((Call::Create, Side::After, Fault::Error));
    simulation.world.state().cloud.lag = 2 * MOMENT;
    simulation.perform(Action::Create).await;
    assert_eq!(simulation.creates(), 1);
    simulation.perform(Action::Move).await;
    simulation.run_for(POLL).await;
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 2));
}

#[tokio::test(start_paused = true)]
async fn a_former_owner_does_not_overwrite_its_successors_state() {
    let mut simulation = Simulation::with(Model::LogicalSecret, Model::LogicalSecret.settings());
    simulation.world.state().cloud.apply_time = MOMENT + MOMENT / 2;
    simulation.perform(Action::Create).await;
    // It freezes between the create and the write of its state.
    simulation.world.state().cloud.apply_time = Duration::ZERO;
    simulation.world.state().scripted = Some((Call::WriteSecret, Side::Before, Fault::Suspend));
    simulation.run_for(POLL).await;
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 2));
    assert!(
        simulation
            .world
            .state()
            .events
            .iter()
            .any(|event| event.starts_with("ExternalResourceAbandoned: "))
    );
}

#[tokio::test(start_paused = true)]
async fn a_stalled_watch_makes_no_loop_of_conflicts() {
    let mut simulation = Simulation::created(Model::Assigned).await;
    simulation.replicas[0].stalled_until = tokio::time::Instant::now() + 10 * POLL;
    simulation.perform(Action::Resize).await;
    simulation.perform(Action::Vanish).await;
    simulation.run_for(2 * POLL).await;
    assert_eq!(simulation.check_end(), Ok(()));
    assert!(simulation.world.state().writes.len() < 20);
}

#[tokio::test(start_paused = true)]
async fn an_overdue_operation_is_reported_and_left_running() {
    let model = Model::Assigned;
    let mut simulation = Simulation::with(
        model,
        model.settings().create_timeout(Duration::from_secs(60)),
    );
    simulation.world.state().cloud.apply_time = Duration::from_secs(600);
    simulation.perform(Action::Create).await;
    assert_eq!(
        condition(&simulation.object().unwrap(), "Ready")["reason"],
        "Creating"
    );
    assert_eq!(simulation.complaint(), "");
    simulation.run_for(Duration::from_secs(60)).await;
    assert_eq!(
        simulation.complaint(),
        "the create is overdue: it has run for more than 1m, and is left to finish"
    );
    simulation.run_for(Duration::from_secs(600)).await;
    assert_eq!((simulation.check_end(), simulation.creates()), (Ok(()), 1));
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_hook_or_a_provider_fails_that_object_only() {
    let model = Model::Assigned;
    let settings = model.settings().injecting(|_, object| {
        assert_ne!(object.metadata.name, "hook", "the hook has a bug");
        Ok(())
    });
    let io = Io {
        world: World::new(model, 0),
        replica: 0,
    };
    io.world.state().owner = Some(0);
    let controller = InMemory::new(kinds::served(
        &model.catalog(0, settings, Hooks::default()),
        &io,
    ));
    for (name, size) in [
        ("hook", "small"),
        ("provider", CURSED_SIZE),
        ("sound", "small"),
    ] {
        controller.apply(manifest(model, name, size)).unwrap();
    }
    controller.settle().await;
    let object = |name| controller.get(KIND, name).unwrap();
    for name in ["hook", "provider"] {
        let complaint = complaint(&object(name));
        assert!(
            complaint.contains("recovered from panic") && complaint.contains("has a bug"),
            "{complaint}"
        );
    }
    assert_eq!(condition(&object("sound"), "Ready")["status"], "True");
    controller.settle().await;
    assert!(
        complaint(&object("provider")).starts_with("cannot determine creation result"),
        "it may have made one"
    );
}
