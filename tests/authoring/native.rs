//! A native resource under the real reconciler.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use serde::{Deserialize, Serialize};
use upjet::{
    Attribute, Definition, Error, InMemory, Json, Native, Path, Result, Terraformed, json,
};
use upjet_testkit::condition;

/// Each test has a cloud of its own, which its provider config names.
static CLOUDS: Mutex<BTreeMap<String, Cloud>> = Mutex::new(BTreeMap::new());

#[derive(Default)]
struct Cloud {
    disks: BTreeMap<String, Disk>,
    calls: Vec<String>,
}

#[derive(Deserialize)]
struct Account {
    cloud: String,
}

#[derive(Terraformed, Clone, Default, Serialize, Deserialize)]
#[upjet(group = "storage")]
struct Disk {
    #[upjet(computed)]
    id: String,
    size: u8,
    #[upjet(replace)]
    zone: Option<String>,
    #[upjet(computed, optional)]
    tier: Option<Tier>,
    tags: BTreeSet<String>,
    mounts: Vec<Mount>,
}

#[derive(Attribute, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tier {
    Slow,
    Fast,
}

#[derive(Attribute, Clone, Serialize, Deserialize)]
struct Mount {
    #[upjet(replace)]
    device: String,
    read_only: Option<bool>,
}

fn in_cloud<T>(name: &str, act: impl FnOnce(&mut Cloud) -> T) -> T {
    act(CLOUDS.lock().unwrap().entry(name.into()).or_default())
}

impl Native for Disk {
    type Config = Account;

    fn validate(&self) -> Result<()> {
        if self.size == 13 {
            Err(Error::at(Path::attribute("size"), "unlucky"))
        } else {
            Ok(())
        }
    }

    async fn create(&mut self, account: &Account) -> Result<()> {
        in_cloud(&account.cloud, |cloud| {
            cloud.calls.push("create".into());
            self.id = format!("disk-{}", cloud.calls.len());
            self.tier.get_or_insert(Tier::Slow);
            let flaky = self.tags.contains("flaky");
            cloud.disks.insert(
                self.id.clone(),
                if flaky {
                    Self {
                        tags: [].into(),
                        ..self.clone()
                    }
                } else {
                    self.clone()
                },
            );
            if flaky {
                Err(Error::new("cannot tag the disk"))
            } else {
                Ok(())
            }
        })
    }

    async fn read(self, account: &Account) -> Result<Option<Self>> {
        Ok(in_cloud(&account.cloud, |cloud| {
            cloud.disks.get(&self.id).cloned()
        }))
    }

    async fn update(&mut self, prior: &Self, account: &Account) -> Result<()> {
        in_cloud(&account.cloud, |cloud| {
            cloud.calls.push(format!(
                "update {} from {} to {}",
                self.id, prior.size, self.size
            ));
            cloud.disks.insert(self.id.clone(), self.clone());
        });
        Ok(())
    }

    async fn delete(&self, account: &Account) -> Result<()> {
        in_cloud(&account.cloud, |cloud| {
            cloud.calls.push(format!("delete {}", self.id));
            cloud.disks.remove(&self.id);
        });
        Ok(())
    }
}

struct World {
    cluster: InMemory,
    cloud: &'static str,
}

impl World {
    async fn new(cloud: &'static str) -> Self {
        let cluster = Definition::new("provider-test", "test.example.org")
            .native::<Disk>()
            .in_memory()
            .await
            .unwrap();
        let config = json!({
            "apiVersion": "test.example.org/v1beta1",
            "kind": "ProviderConfig",
            "metadata": {"name": "default"},
            "spec": {"credentials": {"source": "None"}, "configuration": {"cloud": cloud}},
        });
        cluster.apply(config).unwrap();
        Self { cluster, cloud }
    }

    async fn want(&self, for_provider: Json) -> Json {
        self.apply(json!({}), json!({"forProvider": for_provider}))
            .await
    }

    async fn apply(&self, annotations: Json, spec: Json) -> Json {
        let metadata = json!({"name": "data", "annotations": annotations});
        let disk = json!({
            "apiVersion": "storage.test.example.org/v1alpha1",
            "kind": "Disk",
            "metadata": metadata,
            "spec": spec,
        });
        self.cluster.apply(disk).unwrap();
        self.poll().await
    }

    async fn poll(&self) -> Json {
        self.cluster.settle().await;
        self.cluster.get("Disk", "data").unwrap_or_default()
    }

    fn calls(&self) -> Vec<String> {
        in_cloud(self.cloud, |cloud| cloud.calls.clone())
    }
}

fn problem(disk: &Json) -> &str {
    condition(disk, "Synced")["message"]
        .as_str()
        .unwrap_or_default()
}

#[tokio::test]
async fn it_is_created_left_alone_updated_in_place_and_deleted() {
    let world = World::new("life").await;
    let disk = world.want(json!({"size": 1})).await;
    assert_eq!(condition(&disk, "Ready")["status"], "True", "{disk:#}");
    assert_eq!(
        disk["metadata"]["annotations"]["crossplane.io/external-name"],
        "disk-1"
    );
    assert_eq!(
        disk["status"]["atProvider"],
        json!({"id": "disk-1", "size": 1, "tier": "slow", "tags": [], "mounts": []})
    );
    world.poll().await;

    world.want(json!({"size": 2, "tier": "fast"})).await;
    world.cluster.delete("Disk", "data");
    assert_eq!(world.poll().await, Json::Null);
    assert_eq!(
        world.calls(),
        ["create", "update disk-1 from 1 to 2", "delete disk-1"]
    );
}

#[tokio::test]
async fn only_a_field_marked_replace_needs_a_replacement() {
    let world = World::new("replace").await;
    world
        .want(json!({"size": 1, "mounts": [{"device": "a"}]}))
        .await;
    world
        .want(json!({"size": 1, "mounts": [{"device": "a", "readOnly": true}]}))
        .await;
    let disk = world
        .want(json!({"size": 1, "mounts": [{"device": "b"}], "zone": "west"}))
        .await;
    assert!(
        problem(&disk).contains("mounts") && problem(&disk).contains("zone"),
        "{disk:#}"
    );
    assert_eq!(world.calls(), ["create", "update disk-1 from 1 to 1"]);

    let allowed = json!({"upjet.rs/allow-replacement": "true"});
    let disk = world
        .apply(allowed, json!({"forProvider": {"size": 1, "zone": "west"}}))
        .await;
    assert_eq!(world.calls()[2..], ["delete disk-1", "create"], "{disk:#}");
    assert_eq!(
        disk["metadata"]["annotations"]["crossplane.io/external-name"],
        "disk-4"
    );
}

#[tokio::test]
async fn a_create_that_fails_half_way_is_finished_by_an_update() {
    let world = World::new("half").await;
    world.want(json!({"size": 1, "tags": ["flaky"]})).await;
    let disk = world.poll().await;
    assert_eq!(
        world.calls(),
        ["create", "update disk-1 from 1 to 1"],
        "{disk:#}"
    );
    assert_eq!(disk["status"]["atProvider"]["tags"], json!(["flaky"]));
}

#[tokio::test]
async fn an_existing_resource_is_observed_from_its_id_alone() {
    let world = World::new("import").await;
    in_cloud("import", |cloud| {
        cloud.disks.insert(
            "old".into(),
            Disk {
                id: "old".into(),
                size: 7,
                ..Disk::default()
            },
        )
    });
    let spec = json!({"managementPolicies": ["Observe"], "forProvider": {}});
    let disk = world
        .apply(json!({"crossplane.io/external-name": "old"}), spec)
        .await;
    assert_eq!(disk["status"]["atProvider"]["size"], 7, "{disk:#}");
    assert_eq!(world.calls(), [""; 0]);
}

#[tokio::test]
async fn bad_arguments_are_named_and_nothing_is_created() {
    for (for_provider, message) in [
        (json!({}), "size: it is required"),
        (
            json!({"size": 1, "mounts": [{"device": "a"}, {}]}),
            "mounts[1].device: it is required",
        ),
        (json!({"size": 300}), "size: expected u8"),
        (
            json!({"size": 1, "tier": "warp"}),
            "tier: expected one of slow, fast",
        ),
        (json!({"size": 13}), "size: unlucky"),
    ] {
        let world = World::new("bad").await;
        let disk = world.want(for_provider).await;
        assert!(problem(&disk).contains(message), "{message}: {disk:#}");
        assert_eq!(world.calls(), [""; 0]);
    }
}
