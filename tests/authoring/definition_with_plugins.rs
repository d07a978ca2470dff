//! Putting a definition together, and the mistakes that resolving it reports.

use serde::{Deserialize, Serialize};
use upjet::{
    Definition, Native, NoConfig, Options, Path, Resolved, Result, Settings, SetupError,
    Terraformed, Value,
};
use upjet_testkit::{Group, plugin_dir};

const FILE: &str = "
name: provider-random
rootGroup: random.example.org
terraform: {source: hashicorp/random}
resources:
  random_pet: {kind: Animal}
";

#[derive(Terraformed)]
#[upjet(type = "random_pet", late_init = |_, _| false)]
struct PetHooks;

struct Idle;

impl upjet::Hook for Idle {}

#[derive(Terraformed, Serialize, Deserialize)]
struct Nameless {
    size: u8,
}

impl Native for Nameless {
    type Config = NoConfig;

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        Ok(())
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        Ok(())
    }
}

async fn resolve(definition: Definition) -> Result<Resolved, SetupError> {
    let mut options = Options::default();
    options.plugin_dir = Some(plugin_dir(Group::Base).await.unwrap());
    definition.resolve(&options).await
}

#[tokio::test]
async fn code_adds_hooks_and_kinds_to_a_file() {
    let definition = Definition::from_yaml(FILE)
        .unwrap()
        .resource::<PetHooks>()
        .resource_named("random_id", Settings::new());
    let resolved = resolve(definition).await.unwrap();
    let [id, pet] = resolved.catalog().kinds.as_slice() else {
        panic!("expected two kinds")
    };
    assert_eq!((id.name.as_str(), pet.name.as_str()), ("ID", "Animal"));
    assert!(!pet.hooks.late_init(&Path::default(), &Value::Null));
    resolved.shutdown().await;
}

#[tokio::test]
async fn mistakes_are_reported_with_their_subject() {
    let empty = || Definition::new("provider-test", "test.example.org");
    let file = || Definition::from_yaml(FILE).unwrap();
    for (definition, message) in [
        (empty(), "provider-test: it serves nothing"),
        (
            empty().resource::<PetHooks>(),
            "random_pet: it needs a plugin",
        ),
        (
            file().hook("random_pot", Idle),
            "random_pot: it has a hook, but",
        ),
        (empty().native::<Nameless>(), "nameless: nothing names it"),
        (
            file().resource_named("random_pet", Settings::new().kind("Beast")),
            "random_pet: it is listed twice",
        ),
        (
            file().data_source_named("random_id", Settings::new()),
            "random_id: the plugin has this only as a resource",
        ),
    ] {
        let error = resolve(definition).await.unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
