//! A native kind whose stored state changes between releases of its provider.

use serde::{Deserialize, Serialize};
use upjet::{Error, InMemory, Json, Native, NoConfig, Result, Settings, Terraformed, json};

use crate::support::{backup, is_ready, manifest, problem, provider, reconciled};

#[derive(Terraformed, Serialize, Deserialize)]
#[upjet(type = "volume", group = "things", kind = "Volume")]
struct OldVolume {
    #[upjet(computed)]
    id: String,
    #[upjet(replace)]
    label: String,
    #[upjet(computed)]
    size: String,
}

impl Native for OldVolume {
    type Config = NoConfig;

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        self.id = self.label.clone();
        self.size = "2Gi".into();
        Ok(())
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        Ok(())
    }
}

/// Version 1 put the region in the ID, and version 2 made the size a number of MiB.
#[derive(Terraformed, Serialize, Deserialize)]
#[upjet(group = "things")]
struct Volume {
    #[upjet(computed)]
    id: String,
    #[upjet(replace)]
    label: String,
    #[upjet(computed)]
    size: u64,
}

impl Native for Volume {
    type Config = NoConfig;

    const STATE_VERSION: u32 = 2;

    fn migrate(from: u32, state: &mut Json) -> Result<()> {
        if state["id"] == "damaged" {
            return Err(Error::new("it has no region"));
        }
        if from == 0 {
            state["id"] = format!("west/{}", state["id"].as_str().unwrap()).into();
        } else if let Some(size) = state["size"].as_str() {
            state["size"] = (size.trim_end_matches("Gi").parse::<u64>()? * 1024).into();
        }
        Ok(())
    }

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        Err(Error::new("it was created again"))
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        Ok(self.id.starts_with("west/").then_some(self))
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        Ok(())
    }
}

async fn serve<T: Native>(adjust: fn(Settings) -> Settings) -> InMemory {
    let definition = provider().native::<T>();
    let definition = definition.each_resource(move |_, settings| adjust(settings));
    definition.in_memory().await.unwrap()
}

async fn old_object(label: &str, adjust: fn(Settings) -> Settings) -> Json {
    let object = manifest("Volume", "data", json!({"forProvider": {"label": label}}));
    backup(&reconciled(&serve::<OldVolume>(adjust).await, &object).await)
}

/// An object whose record has no state, as one has if a read brings all of it back.
async fn old_object_without_state() -> Json {
    let mut object = old_object("logs", |settings| settings).await;
    let stored = &mut object["metadata"]["annotations"]["upjet.rs/state"];
    let mut envelope: Json = serde_json::from_str(stored.as_str().unwrap()).unwrap();
    envelope["data"].as_object_mut().unwrap().remove("state");
    *stored = envelope.to_string().into();
    object
}

/// The observed state after the upgrade. It must be the same after one more restart.
async fn upgraded(object: &Json, adjust: fn(Settings) -> Settings) -> Json {
    let first = reconciled(&serve::<Volume>(adjust).await, object).await;
    let second = reconciled(&serve::<Volume>(adjust).await, &backup(&first)).await;
    assert_eq!(problem(&first), "");
    assert!(is_ready(&second), "{}", problem(&second));
    assert_eq!(
        first["status"]["atProvider"],
        second["status"]["atProvider"]
    );
    second["status"]["atProvider"].clone()
}

fn migrated() -> Json {
    json!({"id": "west/logs", "label": "logs", "size": 2048})
}

#[tokio::test]
async fn a_stored_state_is_migrated_once_through_every_version() {
    let mut object = old_object("logs", Settings::persist_state).await;
    object["status"] = json!({});
    assert_eq!(upgraded(&object, Settings::persist_state).await, migrated());
}

#[tokio::test]
async fn what_a_read_cannot_return_is_stored_and_migrated_with_no_setting() {
    let mut object = old_object("logs", |settings| settings).await;
    object["status"] = json!({});
    assert_eq!(upgraded(&object, |settings| settings).await, migrated());
}

#[tokio::test]
async fn a_state_that_is_only_in_the_status_is_migrated_once() {
    let mut object = old_object_without_state().await;
    assert_eq!(upgraded(&object, |settings| settings).await, migrated());

    object["spec"]["managementPolicies"] = json!(["Observe"]);
    assert_eq!(upgraded(&object, |settings| settings).await, migrated());
}

#[tokio::test]
async fn the_id_of_an_object_that_was_restored_without_its_status_is_migrated() {
    let mut object = old_object_without_state().await;
    object["status"] = json!({});
    let state = upgraded(&object, |settings| settings).await;
    assert_eq!(
        state,
        json!({"id": "west/logs", "label": "logs", "size": 0})
    );
}

#[tokio::test]
async fn a_migration_that_fails_stops_the_object() {
    let object = old_object("damaged", |settings| settings).await;
    let object = reconciled(&serve::<Volume>(|settings| settings).await, &object).await;
    let expected = "cannot migrate the state of version 0: it has no region";
    assert!(problem(&object).contains(expected), "{}", problem(&object));
}
