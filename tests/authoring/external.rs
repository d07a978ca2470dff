//! Settings and hooks of a kind that has its own client.

use std::sync::{Arc, Mutex};

use serde::Deserialize;
use upjet::{
    Connecter, ConnectionDetails, Definition, Desired, Error, ExternalClient, ExternalName, Hook,
    InMemory, Json, LateInit, Lookup, LookupQuery, Managed, Observation, Options, Outcome, Path,
    Result, Settings, Terraformed, Type, Value, async_trait, json,
    model::{Credentials, Replacement, json::to_plain},
};

use crate::support::{EXTERNAL_NAME, configure, is_ready, manifest, problem, provider, reconciled};

#[derive(Terraformed, Deserialize)]
#[upjet(group = "things")]
#[expect(dead_code, reason = "the client only checks that it can be read")]
struct Pool {
    #[upjet(external_name)]
    name: String,
    #[upjet(default = 5)]
    size: u32,
    zone: String,
    #[upjet(ignore_changes)]
    owner: Option<String>,
    #[upjet(json)]
    policy: Option<String>,
    tags: Option<std::collections::BTreeMap<String, String>>,
}

/// A service with room for one resource, which it stores as it is given.
#[derive(Clone, Default)]
struct Service(Arc<Mutex<Held>>);

#[derive(Default)]
struct Held {
    state: Value,
    /// Each create and update, and what the connecter was told to drop.
    calls: Vec<String>,
    last_id: Option<String>,
    loses_answers: bool,
}

#[async_trait]
impl Connecter for Service {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        Ok(Box::new(self.clone()))
    }

    fn forget(&self, _: &str) {
        self.held().calls.push("forget".into());
    }

    fn retire(&self, _: &Credentials) {
        self.held().calls.push("retire".into());
    }
}

#[async_trait]
impl ExternalClient for Service {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        let mut held = self.held();
        held.last_id.clone_from(&desired.id);
        if desired.external_name.is_none() || held.state.is_null() {
            return Ok(Observation::absent());
        }
        let mut seen = Observation::found(held.state.clone());
        for (name, wanted) in desired.for_provider.entries().unwrap() {
            seen = seen.compare(name, wanted.clone());
        }
        let zone = Path::attribute("zone");
        if seen.changes.iter().any(|change| change.path == zone) {
            seen.replacement = Some(Replacement::new(vec![zone], false));
        }
        Ok(seen)
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        self.store("create", desired)
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        self.store("update", desired)
    }

    async fn delete(&mut self, _: &Desired) -> Result<()> {
        self.held().state = Value::Null;
        Ok(())
    }
}

impl Service {
    fn held(&self) -> std::sync::MutexGuard<'_, Held> {
        self.0.lock().unwrap()
    }

    fn store(&self, call: &str, desired: &Desired) -> Result<Outcome> {
        let mut held = self.held();
        held.calls.push(call.into());
        held.state = desired.for_provider.clone();
        if held.loses_answers {
            return Err(Error::new("no answer"));
        }
        desired.parameters::<Pool>()?;
        Ok(Outcome::done())
    }

    fn state(&self) -> Json {
        to_plain(&self.held().state)
    }

    fn calls(&self) -> Vec<String> {
        self.held().calls.clone()
    }

    fn definition(&self, adjust: fn(Settings) -> Settings) -> Definition {
        let definition = provider().external::<Pool>(self.clone());
        definition.each_resource(move |_, settings| adjust(settings))
    }

    async fn serve(&self, adjust: fn(Settings) -> Settings) -> InMemory {
        self.definition(adjust).in_memory().await.unwrap()
    }
}

fn pool(for_provider: Json) -> Json {
    manifest("Pool", "web", json!({"forProvider": for_provider}))
}

#[tokio::test]
async fn the_client_gets_defaults_initial_values_and_the_name() {
    let service = Service::default();
    let cluster = service.serve(|settings| settings).await;
    let mut object = pool(json!({}));
    object["spec"]["initProvider"] = json!({"zone": "west"});
    let object = reconciled(&cluster, &object).await;
    assert!(is_ready(&object), "{}", problem(&object));
    assert_eq!(
        service.state(),
        json!({"name": "web", "size": 5, "zone": "west"})
    );
    assert_eq!(object["metadata"]["annotations"][EXTERNAL_NAME], "web");
}

#[tokio::test]
async fn initial_ignored_and_respelled_values_are_no_difference_and_survive_an_update() {
    let service = Service::default();
    let cluster = service.serve(|settings| settings).await;
    let mut object = pool(json!({"owner": "ann", "policy": r#"{"a": 1}"#, "tags": {"a": "1"}}));
    object["spec"]["initProvider"] = json!({"zone": "west", "tags": {"b": "2"}});
    reconciled(&cluster, &object).await;
    {
        let state = &mut service.held().state;
        state.insert("zone", "east");
        state.insert("owner", "bob");
        state.insert("policy", r#"{"a":1}"#);
        state.insert("tags", Value::map([("a", "1".into()), ("b", "3".into())]));
    }
    let mut expected = service.state();
    let polled = reconciled(&cluster, &object).await;
    assert_eq!(problem(&polled), "");
    assert_eq!(service.calls(), ["create"]);

    object["spec"]["forProvider"]["size"] = 9.into();
    reconciled(&cluster, &object).await;
    expected["size"] = 9.into();
    assert_eq!(service.state(), expected);
    assert_eq!(service.calls(), ["create", "update"]);
}

struct Everything;

impl Hook for Everything {
    fn id(&self, name: &str, _: &Value) -> Result<Option<String>> {
        Ok(Some(format!("pools/{name}")))
    }

    fn inject_config(&self, config: &mut Value, _: &Managed) -> Result<()> {
        config.insert("zone", "injected");
        Ok(())
    }

    fn custom_diff(&self, changes: &mut Vec<upjet::Change>, _: &Value, _: &Value) -> Result<()> {
        changes.retain(|change| change.path != Path::attribute("size"));
        Ok(())
    }

    fn observe(&self, state: &mut Value) -> Result<()> {
        state.insert("is_full", true);
        Ok(())
    }

    fn connection_details(&self, _: &Value) -> Result<ConnectionDetails> {
        Ok(ConnectionDetails::new().with("port", "80"))
    }
}

#[tokio::test]
async fn hooks_and_connection_templates_apply() {
    let service = Service::default();
    let adjust = |settings: Settings| {
        settings
            .hook(Everything)
            .observation("is_full", Type::Bool)
            .connection_detail("host", "{{ .external_name }}".parse().unwrap())
    };
    let cluster = service.serve(adjust).await;
    let mut object = pool(json!({"zone": "west"}));
    object["spec"]["writeConnectionSecretToRef"] = json!({"namespace": "default", "name": "reach"});
    reconciled(&cluster, &object).await;
    object["spec"]["forProvider"]["size"] = 9.into();
    let object = reconciled(&cluster, &object).await;

    assert_eq!(service.calls(), ["create"]);
    assert_eq!(service.state()["zone"], "injected");
    assert_eq!(service.held().last_id.as_deref(), Some("pools/web"));
    assert_eq!(object["status"]["atProvider"]["isFull"], true);
    let in_base64 = json!({"host": "d2Vi", "port": "ODA="});
    assert_eq!(cluster.get("Secret", "reach").unwrap()["data"], in_base64);
}

struct KeepsTheSpecShort;

impl Hook for KeepsTheSpecShort {
    fn late_init(&self, path: &Path, _: &Value) -> bool {
        *path != Path::attribute("size")
    }
}

#[tokio::test]
async fn observed_values_are_copied_into_the_spec_as_far_as_the_hook_allows() {
    let service = Service::default();
    service.held().state = Value::object([("size", 7.into()), ("zone", "east".into())]);
    let adjust = |mut settings: Settings| {
        settings.defaults.clear();
        settings.late_init(LateInit::All).hook(KeepsTheSpecShort)
    };
    let cluster = service.serve(adjust).await;
    let mut object = pool(json!({}));
    object["spec"]["managementPolicies"] = json!(["Observe", "LateInitialize"]);
    let object = reconciled(&cluster, &object).await;
    assert_eq!(object["spec"]["forProvider"], json!({"zone": "east"}));
}

struct Finder;

#[async_trait]
impl Hook for Finder {
    async fn lookup(&self, interrupted: Lookup) -> Result<Option<String>> {
        Ok(interrupted.config.get("zone").to_text())
    }
}

#[tokio::test]
async fn the_lookup_hook_finds_what_a_create_without_an_answer_made() {
    let service = Service::default();
    service.held().loses_answers = true;
    let adjust = |settings: Settings| settings.external_name(ExternalName::default()).hook(Finder);
    let cluster = service.serve(adjust).await;
    let object = pool(json!({"name": "any", "zone": "west"}));
    reconciled(&cluster, &object).await;
    let object = reconciled(&cluster, &object).await;
    assert_eq!(object["metadata"]["annotations"][EXTERNAL_NAME], "west");
    assert_eq!(service.calls(), ["create"]);
}

#[tokio::test]
async fn the_connecter_hears_of_retired_configs_and_deleted_objects() {
    let service = Service::default();
    let cluster = service.serve(|settings| settings).await;
    reconciled(&cluster, &pool(json!({"zone": "west"}))).await;
    configure(&cluster, "default", json!({"user": "bob"}));
    cluster.settle().await;
    assert!(service.calls().contains(&"retire".into()));
    cluster.delete("Pool", "web");
    cluster.settle().await;
    assert!(service.calls().contains(&"forget".into()));
}

#[tokio::test]
async fn settings_that_cannot_apply_are_refused() {
    let uncertain = |mut settings: Settings| {
        settings.external_name.uncertain = true;
        settings
    };
    let lookup = |settings: Settings| settings.lookup(LookupQuery::new("pools", "id"));
    for (adjust, setting) in [
        (Settings::persist_state as fn(_) -> _, "persist_state"),
        (lookup, "lookup"),
        (uncertain, "external_name.uncertain"),
    ] {
        let definition = Service::default().definition(adjust);
        let error = definition.resolve(&Options::default()).await.unwrap_err();
        let expected = format!("pool: the setting `{setting}` cannot apply");
        assert!(error.to_string().starts_with(&expected), "{error}");
    }
}
