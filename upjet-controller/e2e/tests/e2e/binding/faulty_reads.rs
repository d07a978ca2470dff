//! Answers that no real plugin gives on demand, from a provider with one resource.

use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::json;
use upjet::{
    Block, CancellationToken, Definition, Error, Field, Json, Options, Provider, Settings, Type,
    Value, async_trait,
    model::{Applied, Credentials, Instance, Plan, ProviderSchema, Schema, Selection, Session},
};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation};
use upjet_testkit::{Cluster, condition, object};

use super::{id, says};

const TYPE: &str = "lockers_locker";
const ID: &str = "locker-1";

#[derive(Default)]
struct Backend {
    /// The ID that a Read returns, if the resource exists.
    id: Option<&'static str>,
    refuses_to_plan_a_create: bool,
    applies: usize,
}

#[derive(Clone, Default)]
struct Lockers(Arc<Mutex<Backend>>);

fn instance(id: Option<&str>) -> Instance {
    let state = |id: &str| Value::object([("id", id.into())]);
    Instance::new(id.map_or(Value::Null, state))
}

#[async_trait]
impl Provider for Lockers {
    async fn schema(&self, _wanted: &Selection) -> upjet::Result<ProviderSchema> {
        let block = Block::new().field("id", Field::computed(Type::String));
        let mut schemas = ProviderSchema::default();
        let schema = Arc::new(Schema::new(TYPE, 0, block));
        schemas.resources.insert(TYPE.into(), schema);
        Ok(schemas)
    }

    async fn configure(&self, _credentials: &Arc<Credentials>) -> upjet::Result<Arc<dyn Session>> {
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Session for Lockers {
    async fn validate(&self, _schema: &Schema, _config: &Value) -> upjet::Result<()> {
        Ok(())
    }

    async fn upgrade_state(&self, schema: &Schema, _: i64, state: &Json) -> upjet::Result<Value> {
        upjet::model::json::from_state(schema.ty(), state)
    }

    async fn read(&self, _schema: &Schema, _current: &Instance) -> upjet::Result<Instance> {
        Ok(instance(self.backend().id))
    }

    async fn plan(
        &self,
        _schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        _config: &Value,
    ) -> upjet::Result<Plan> {
        if prior.state.is_null() && self.backend().refuses_to_plan_a_create {
            return Err(Error::new("this model is no longer sold"));
        }
        Ok(Plan::new(Instance::new(proposed.clone()), Vec::new()))
    }

    async fn apply(&self, _: &Schema, _prior: &Value, _: &Instance, _config: &Value) -> Applied {
        let mut backend = self.backend();
        backend.applies += 1;
        backend.id = Some(ID);
        Ok(instance(backend.id)).into()
    }
}

impl Lockers {
    fn backend(&self) -> MutexGuard<'_, Backend> {
        self.0.lock().expect("no holder of the lock panics")
    }

    /// Serves `group`, lets one locker become Ready, and runs `test` on it.
    async fn serve(&self, group: &str, test: impl AsyncFnOnce(&Cluster, Json) -> Result) -> Result {
        let cluster = Cluster::shared().await?;
        let definition = || {
            let mut settings = Settings::new();
            settings.creation_grace = Some(std::time::Duration::ZERO);
            Definition::new("provider-lockers", group)
                .provider(Arc::new(self.clone()))
                .resource_named(TYPE, settings)
        };
        let mut options = Options::default();
        options.kubeconfig = Some(cluster.controller_kubeconfig().into());
        options.metrics_bind_address = Some("0".into());
        options.health_probe_bind_addr = Some("0".into());
        options.poll = std::time::Duration::from_secs(1);

        for crd in definition().resolve(&options).await?.crds()? {
            cluster.apply_value(&crd).await?;
        }
        let mut config = object(&format!("{group}/v1beta1"), "ProviderConfig", "", "default");
        config["spec"] = json!({"credentials": {"source": "None"}});
        cluster.apply_value(&config).await?;
        let mut locker = object(&format!("lockers.{group}/v1alpha1"), "Locker", "", "mine");
        locker["spec"] = json!({"forProvider": {}});
        cluster.apply_value(&locker).await?;

        let shutdown = CancellationToken::new();
        let testing = async {
            let _stop = shutdown.drop_guard_ref();
            let locker = cluster.wait_condition(&locker, "Ready", "True").await?;
            test(cluster, locker).await
        };
        let (ran, tested) = tokio::join!(definition().run(&options, shutdown.clone()), testing);
        ran?;
        tested
    }
}

#[tokio::test]
async fn a_resource_that_is_gone_is_not_ready_even_if_no_create_can_be_planned() -> Result {
    let lockers = Lockers::default();
    let test = async |cluster: &Cluster, locker: Json| {
        lockers.backend().refuses_to_plan_a_create = true;
        lockers.backend().id = None;
        let has_failed = |now: &Json| says(now, "no longer sold");
        let failed = cluster.wait_until(&locker, "a failure", has_failed).await?;
        assert_eq!(condition(&failed, "Ready")["status"], "False");
        assert_eq!(annotation(&failed, EXTERNAL_NAME), ID);
        assert_eq!(lockers.backend().applies, 1);
        Ok(())
    };
    lockers.serve("unplannable.example.org", test).await
}

#[tokio::test]
async fn an_empty_id_from_a_read_does_not_replace_the_known_one() -> Result {
    let lockers = Lockers::default();
    let test = async |cluster: &Cluster, locker: Json| {
        lockers.backend().id = Some("");
        let has_acted = |now: &Json| says(now, "returned an empty ID") || id(now) != ID;
        let failed = cluster.wait_until(&locker, "a failure", has_acted).await?;
        assert_eq!([id(&failed), annotation(&failed, EXTERNAL_NAME)], [ID; 2]);

        lockers.backend().id = Some(ID);
        let recovered = cluster.wait_condition(&locker, "Synced", "True").await?;
        assert_eq!(id(&recovered), ID);
        assert_eq!(lockers.backend().applies, 1);
        Ok(())
    };
    lockers.serve("empty-id.example.org", test).await
}
