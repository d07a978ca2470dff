//! State that is built once for each provider config.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use upjet::{
    Error, FromConfig, Hook, Managed, Native, PerConfig, Result, Terraformed, Value, json,
    model::Credentials,
};

use crate::support::{configure, is_ready, manifest, problem, provider, reconciled};

#[derive(Deserialize)]
struct Account {
    user: String,
}

/// Every login and logout.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<String>>>);

impl Log {
    fn push(&self, entry: String) {
        self.0.lock().unwrap().push(entry);
    }

    fn entries(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

struct Client {
    user: String,
    log: Log,
}

impl FromConfig for Client {
    type Config = Account;
    type Context = Log;

    async fn from_config(Account { user }: Account, log: &Log) -> Result<Self> {
        log.push(format!("in {user}"));
        tokio::task::yield_now().await;
        if user == "flaky" && log.entries().len() == 1 {
            return Err(Error::new("the login service is down"));
        }
        let log = log.clone();
        Ok(Self { user, log })
    }
}

impl Hook for Client {
    fn inject_config(&self, config: &mut Value, _: &Managed) -> Result<()> {
        sign(config, &self.user)
    }
}

fn sign(config: &mut Value, signer: &str) -> Result<()> {
    let earlier = config.get("signers").as_str().unwrap_or_default();
    config.insert("signers", format!("{earlier}/{signer}"));
    Ok(())
}

impl Drop for Client {
    fn drop(&mut self) {
        self.log.push(format!("out {}", self.user));
    }
}

macro_rules! resource {
    ($name:ident) => {
        #[derive(Terraformed, Serialize, Deserialize)]
        #[upjet(group = "things", inject_config = |config, _| sign(config, "type"))]
        struct $name {
            #[upjet(computed)]
            id: String,
            #[upjet(computed)]
            client: String,
            signers: Option<String>,
        }

        impl Native for $name {
            type Config = Client;

            async fn create(&mut self, client: &Client) -> Result<()> {
                self.id = client.user.clone();
                Ok(())
            }

            async fn read(self, client: &Client) -> Result<Option<Self>> {
                let client = format!("{client:p}");
                Ok(Some(Self { client, ..self }))
            }

            async fn update(&mut self, _: &Self, _: &Client) -> Result<()> {
                Ok(())
            }

            async fn delete(&self, _: &Client) -> Result<()> {
                Ok(())
            }
        }
    };
}

resource!(Queue);
resource!(Topic);

fn credentials(user: &str) -> Arc<Credentials> {
    Arc::new(Credentials::new(json!({"user": user})))
}

#[tokio::test]
async fn a_client_serves_all_polls_and_kinds_until_its_config_changes() {
    let log = Log::default();
    let clients = PerConfig::new(log.clone());
    let definition = provider()
        .native_with::<Queue>(clients.clone())
        .native_with::<Topic>(clients);
    let cluster = definition.in_memory().await.unwrap();
    configure(&cluster, "default", json!({"user": "ann"}));
    for kind in ["Queue", "Topic"] {
        let object = reconciled(&cluster, &manifest(kind, "one", json!({"forProvider": {}}))).await;
        assert!(is_ready(&object), "{}", problem(&object));
    }
    assert_eq!(log.entries(), ["in ann"]);

    configure(&cluster, "default", json!({"user": "bob"}));
    cluster.settle().await;
    assert_eq!(log.entries(), ["in ann", "out ann", "in bob"]);
}

#[tokio::test]
async fn kinds_with_one_type_of_config_share_it_without_being_told() {
    let definition = provider().native::<Queue>().native::<Topic>();
    let cluster = definition.in_memory().await.unwrap();
    configure(&cluster, "default", json!({"user": "ann"}));
    let queue = reconciled(
        &cluster,
        &manifest("Queue", "one", json!({"forProvider": {}})),
    )
    .await;
    let topic = reconciled(
        &cluster,
        &manifest("Topic", "one", json!({"forProvider": {}})),
    )
    .await;
    assert!(is_ready(&queue), "{}", problem(&queue));
    assert_eq!(queue["status"]["atProvider"], topic["status"]["atProvider"]);
}

#[tokio::test]
async fn each_object_gets_the_hook_of_its_own_config_after_the_others() {
    let log = Log::default();
    let definition = provider()
        .hook(Queue::TYPE, PerConfig::<Client>::new(log.clone()))
        .native::<Queue>()
        .each_resource(|_, settings| settings.injecting(|config, _| sign(config, "settings")));
    let cluster = definition.in_memory().await.unwrap();
    for user in ["ann", "bob"] {
        configure(&cluster, user, json!({"user": user}));
        let spec = json!({"forProvider": {}, "providerConfigRef": {"name": user}});
        let queue = reconciled(&cluster, &manifest("Queue", user, spec)).await;
        let signers = &queue["status"]["atProvider"]["signers"];
        assert_eq!(*signers, format!("/settings/type/{user}"));
    }
    configure(&cluster, "ann", json!({"user": "eve"}));
    cluster.settle().await;
    assert_eq!(log.entries(), ["in ann", "in bob", "out ann", "in eve"]);
}

#[tokio::test]
async fn concurrent_callers_share_one_build() {
    let log = Log::default();
    let clients = PerConfig::<Client>::new(log.clone());
    let ann = credentials("ann");
    let (first, second) = tokio::join!(clients.get(&ann), clients.get(&ann));
    assert!(Arc::ptr_eq(&first.unwrap(), &second.unwrap()));
    assert_eq!(log.entries(), ["in ann"]);
}

#[tokio::test]
async fn a_failed_build_is_tried_again() {
    let clients = PerConfig::<Client>::default();
    let flaky = credentials("flaky");
    assert!(clients.get(&flaky).await.is_err());
    assert!(clients.get(&flaky).await.is_ok());
}

#[tokio::test]
async fn a_client_that_was_built_after_its_retirement_is_not_kept_for_ever() {
    let log = Log::default();
    let clients = PerConfig::<Client>::new(log.clone());
    let ann = credentials("ann");
    clients.retire(&ann);
    clients.get(&ann).await.unwrap();
    drop(ann);
    clients.get(&credentials("bob")).await.unwrap();
    assert_eq!(log.entries(), ["in ann", "out ann", "in bob"]);
}
