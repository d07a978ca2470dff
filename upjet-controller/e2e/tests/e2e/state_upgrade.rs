//! Objects stored under one release of a Terraform provider, and served by the next.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use serde_json::json;
use upjet::{
    Block, CancellationToken, Definition, Field, Json, Options, Provider, Settings, Type, Value,
    async_trait,
    model::{Applied, Credentials, Instance, Plan, ProviderSchema, Schema, Selection, Session},
};
use upjet_crd::incompatibilities;
use upjet_e2e::{Result, annotation};
use upjet_testkit::{Cluster, Signal, condition, object};

use crate::provider;

const TYPE: &str = "tickets_ticket";
const STATE: &str = "upjet.rs/state";

/// A resource that exists only in its state. Version 0 has `lifetime: "2m"`, and version 1
/// `seconds: 120`.
#[derive(Clone)]
struct Release {
    version: i64,
    applies: Arc<AtomicUsize>,
}

#[async_trait]
impl Provider for Release {
    async fn schema(&self, _wanted: &Selection) -> upjet::Result<ProviderSchema> {
        let (output, ty) = if self.version == 0 {
            ("lifetime", Type::String)
        } else {
            ("seconds", Type::Number)
        };
        let block = Block::new()
            .field("id", Field::computed(Type::String))
            .field(output, Field::computed(ty));
        let mut schemas = ProviderSchema::default();
        schemas.resources.insert(
            TYPE.into(),
            Arc::new(Schema::new(TYPE, self.version, block)),
        );
        Ok(schemas)
    }

    async fn configure(&self, _credentials: &Arc<Credentials>) -> upjet::Result<Arc<dyn Session>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Session for Release {
    async fn validate(&self, _schema: &Schema, _config: &Value) -> upjet::Result<()> {
        Ok(())
    }

    async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &Json,
    ) -> upjet::Result<Value> {
        assert_eq!((version, self.version), (0, 1));
        let minutes: u64 = state["lifetime"]
            .as_str()
            .unwrap_or_default()
            .trim_end_matches('m')
            .parse()?;
        upjet::model::json::from_state(
            schema.ty(),
            &json!({"id": state["id"], "seconds": minutes * 60}),
        )
    }

    async fn read(&self, _schema: &Schema, current: &Instance) -> upjet::Result<Instance> {
        Ok(current.clone())
    }

    async fn plan(
        &self,
        _: &Schema,
        _prior: &Instance,
        proposed: &Value,
        _config: &Value,
    ) -> upjet::Result<Plan> {
        Ok(Plan::new(Instance::new(proposed.clone()), Vec::new()))
    }

    async fn apply(
        &self,
        _schema: &Schema,
        _prior: &Value,
        _planned: &Instance,
        _config: &Value,
    ) -> Applied {
        self.applies.fetch_add(1, Relaxed);
        Ok(Instance::new(Value::object([
            ("id", "ticket-1".into()),
            ("lifetime", "2m".into()),
        ])))
        .into()
    }
}

impl Release {
    fn definition(&self) -> Definition {
        let mut settings = Settings::new();
        settings.logical = Some(true);
        Definition::new("provider-tickets", "tickets.example.org")
            .provider(Arc::new(self.clone()))
            .resource_named(TYPE, settings)
    }

    async fn crds(&self) -> Result<Vec<Json>> {
        Ok(self
            .definition()
            .resolve(&Options::default())
            .await?
            .crds()?)
    }

    /// Installs the CRDs, applies `manifests`, and runs until the last of them is as `holds` wants
    /// it.
    async fn serve_until(&self, manifests: &[Json], holds: impl Fn(&Json) -> bool) -> Result<Json> {
        let cluster = Cluster::shared().await?;
        let mut options = Options::default();
        options.kubeconfig = Some(cluster.controller_kubeconfig().into());
        options.metrics_bind_address = Some("0".into());
        options.health_probe_bind_addr = Some("0".into());
        options.poll = std::time::Duration::from_secs(1);
        let mut last = Json::Null;
        for manifest in self.crds().await?.iter().chain(manifests) {
            last = cluster.apply_value(manifest).await?;
        }
        let shutdown = CancellationToken::new();
        let (ran, seen) = tokio::join!(self.definition().run(&options, shutdown.clone()), async {
            let _stop = shutdown.drop_guard_ref();
            cluster
                .wait_until(&last, "this release's verdict", holds)
                .await
        });
        ran?;
        Ok(seen?)
    }
}

#[tokio::test]
async fn stored_state_is_upgraded_by_the_provider_and_the_change_to_the_crd_is_known_beforehand()
-> Result {
    let applies = Arc::new(AtomicUsize::new(0));
    let [old, new] = [0, 1].map(|version| Release {
        version,
        applies: applies.clone(),
    });
    let mut config = object(
        "tickets.example.org/v1beta1",
        "ProviderConfig",
        "",
        "default",
    );
    config["spec"] = json!({"credentials": {"source": "None"}});
    let mut ticket = object(
        "tickets.tickets.example.org/v1alpha1",
        "Ticket",
        "",
        "entry",
    );
    ticket["spec"] = json!({"forProvider": {}});
    let manifests = [config, ticket];
    let stored = old
        .serve_until(&manifests, |ticket| {
            ticket["status"]["atProvider"]["lifetime"] == "2m"
        })
        .await?;
    assert!(
        annotation(&stored, STATE).contains(r#""schemaVersion":0"#),
        "{stored}"
    );

    let pairs = old.crds().await?.into_iter().zip(new.crds().await?);
    let places: Vec<_> = pairs
        .flat_map(|(old, new)| incompatibilities(&old, Some(&new)))
        .map(|it| it.place)
        .collect();
    assert_eq!(
        places, ["v1alpha1 status.atProvider.lifetime"; 2],
        "once for each scope"
    );

    let upgraded = new
        .serve_until(&manifests, |ticket| {
            ticket["status"]["atProvider"]["seconds"] == 120
        })
        .await?;
    assert!(
        annotation(&upgraded, STATE).contains(r#""schemaVersion":1"#),
        "{upgraded}"
    );

    let refused = old
        .serve_until(&manifests, |ticket| {
            condition(ticket, "Synced")["status"] == "False"
        })
        .await?;
    assert_eq!(
        annotation(&refused, STATE),
        annotation(&upgraded, STATE),
        "going back must not damage the state"
    );
    assert_eq!(applies.load(Relaxed), 1);
    Ok(())
}

#[tokio::test]
async fn a_real_plugin_upgrades_the_state_of_its_earlier_release() -> Result {
    let mut rig = provider("random", "resources: {random_string: {}}")
        .start()
        .await?;
    let string = rig
        .settled(
            &rig.apply("random/String", "old", json!({"length": 12}))
                .await?,
        )
        .await?;
    rig.stop(Signal::Term).await?;
    let stored = |object: &Json| serde_json::from_str::<Json>(annotation(object, STATE));
    let current = stored(&string)?;
    let mut earlier = stored(&string)?;
    // Version 2 added `numeric`, which the plugin fills from `number`. Without it, the plan would
    // replace the string.
    earlier["data"]["schemaVersion"] = 1.into();
    let removed = earlier["data"]["state"]
        .as_object_mut()
        .and_then(|state| state.remove("numeric"));
    assert_eq!(
        (removed, &current["data"]["schemaVersion"]),
        (Some(json!(true)), &json!(2))
    );
    rig.annotate(&string, STATE, earlier.to_string()).await?;

    rig.resume().await?;
    let is_upgraded = |it: &Json| stored(it).is_ok_and(|state| state["data"]["schemaVersion"] == 2);
    let upgraded = rig
        .settled(
            &rig.cluster
                .wait_until(&string, "the upgrade", is_upgraded)
                .await?,
        )
        .await?;
    assert_eq!(
        stored(&upgraded)?["data"]["state"],
        current["data"]["state"]
    );
    assert_eq!(
        upgraded["status"]["atProvider"],
        string["status"]["atProvider"]
    );
    Ok(())
}
