//! The parts of the resource model that only Rust reaches: a typed provider config, and naming by
//! hooks.

use std::{collections::BTreeMap, sync::Mutex};

use serde::{Deserialize, Serialize};
use upjet::{
    Attribute, Block, ConfigSpec, ConnectionDetails, Definition, Error, InMemory, Json, Native,
    Result, TenantKeys, Terraformed, Value, json,
};
use upjet_testkit::condition;

/// The login that last read or made each mailbox, by its ID.
static MAILBOXES: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

#[derive(Attribute, Serialize, Deserialize)]
struct Account {
    user_name: String,
    #[upjet(sensitive)]
    second_factor: Option<String>,
}

impl ConfigSpec for Account {
    fn fields() -> Block {
        <Self as Attribute>::block()
    }

    fn provider_block(self, credentials: Option<&[u8]>) -> Result<Json> {
        let password =
            String::from_utf8_lossy(credentials.ok_or_else(|| Error::new("a password is needed"))?);
        Ok(json!({
            "login": format!("{}:{password}:{}", self.user_name, self.second_factor.unwrap_or_default()),
        }))
    }
}

#[derive(Deserialize)]
struct Session {
    login: String,
}

/// Its ID is `domain/Name`, and its external name the name in lower case.
#[derive(Terraformed, Serialize, Deserialize)]
#[upjet(group = "mail", id = id, external_name = external_name, connection_details = details)]
struct Mailbox {
    #[upjet(computed)]
    id: String,
    domain: String,
}

fn id(name: &str, config: &Value) -> Result<Option<String>> {
    Ok(config
        .get("domain")
        .as_str()
        .map(|domain| format!("{domain}/{}", name.to_uppercase())))
}

fn external_name(state: &Value) -> Result<Option<String>> {
    Ok(state
        .get("id")
        .as_str()
        .and_then(|id| id.split_once('/'))
        .map(|(_, name)| name.to_lowercase()))
}

fn details(state: &Value) -> Result<ConnectionDetails> {
    Ok(ConnectionDetails::new().with("server", state.get("domain").as_str().unwrap_or_default()))
}

impl Native for Mailbox {
    type Config = Session;

    async fn create(&mut self, session: &Session) -> Result<()> {
        self.id = format!("{}/INBOX", self.domain);
        MAILBOXES
            .lock()
            .unwrap()
            .insert(self.id.clone(), session.login.clone());
        Ok(())
    }

    async fn read(mut self, session: &Session) -> Result<Option<Self>> {
        self.domain = self.id.split('/').next().unwrap_or_default().into();
        Ok(MAILBOXES
            .lock()
            .unwrap()
            .get_mut(&self.id)
            .map(|login| login.clone_from(&session.login))
            .map(|()| self))
    }

    async fn delete(&self, _: &Session) -> Result<()> {
        MAILBOXES.lock().unwrap().remove(&self.id);
        Ok(())
    }
}

fn secret(namespace: &str, code: &str) -> Json {
    let metadata = json!({"namespace": namespace, "name": "login"});
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": metadata,
        "stringData": {"password": namespace, "code": code},
    })
}

/// A provider config that names Secrets in the namespace `ops`.
fn config(root: &str, kind: &str, metadata: Json) -> Json {
    let key = |key| json!({"namespace": "ops", "name": "login", "key": key});
    let credentials = json!({"source": "Secret", "secretRef": key("password")});
    let spec = json!({
        "credentials": credentials,
        "userName": "ann",
        "secondFactorSecretRef": key("code"),
    });
    json!({
        "apiVersion": format!("{root}/v1beta1"),
        "kind": kind,
        "metadata": metadata,
        "spec": spec,
    })
}

fn mailbox(root: &str, metadata: Json, spec: Json) -> Json {
    json!({
        "apiVersion": format!("mail.{root}/v1alpha1"),
        "kind": "Mailbox",
        "metadata": metadata,
        "spec": spec,
    })
}

async fn cluster() -> Result<InMemory> {
    let provider = Definition::new("provider-post", "post.example.org")
        .native::<Mailbox>()
        .config_spec::<Account>();
    let cluster = provider
        .tenant_keys(TenantKeys::new(&["login"], &[]))
        .in_memory()
        .await?;
    cluster.apply(secret("ops", "1111"))?;
    cluster.apply(config(
        "post.example.org",
        "ProviderConfig",
        json!({"name": "default"}),
    ))?;
    cluster.apply(config(
        "post.m.example.org",
        "ClusterProviderConfig",
        json!({"name": "default"}),
    ))?;
    Ok(cluster)
}

fn login_of(id: &str) -> Option<String> {
    MAILBOXES.lock().unwrap().get(id).cloned()
}

#[tokio::test]
async fn a_typed_config_reads_its_fields_and_follows_its_secrets() -> Result<()> {
    let cluster = cluster().await?;
    cluster.apply(secret("team", "7777"))?;
    cluster.apply(config(
        "post.m.example.org",
        "ProviderConfig",
        json!({"namespace": "team", "name": "own"}),
    ))?;
    let spec = |domain| json!({"forProvider": {"domain": domain}});
    let mut tenant = spec("tenant");
    tenant["providerConfigRef"] = json!({"kind": "ProviderConfig", "name": "own"});
    cluster.apply(mailbox(
        "post.example.org",
        json!({"name": "a"}),
        spec("legacy"),
    ))?;
    cluster.apply(mailbox(
        "post.m.example.org",
        json!({"namespace": "team", "name": "b"}),
        spec("shared"),
    ))?;
    cluster.apply(mailbox(
        "post.m.example.org",
        json!({"namespace": "team", "name": "c"}),
        tenant,
    ))?;
    let logins = || {
        ["legacy/INBOX", "shared/INBOX", "tenant/INBOX"].map(|id| login_of(id).unwrap_or_default())
    };

    cluster.settle().await;
    assert_eq!(
        logins(),
        ["ann:ops:1111", "ann:ops:1111", "ann:team:7777"],
        "{:#?}",
        cluster.events()
    );
    cluster.apply(secret("ops", "2222"))?;
    cluster.settle().await;
    assert_eq!(logins(), ["ann:ops:2222", "ann:ops:2222", "ann:team:7777"]);
    Ok(())
}

#[tokio::test]
async fn a_typed_config_that_its_author_refuses_says_why() -> Result<()> {
    let cluster = cluster().await?;
    let mut config = config(
        "post.example.org",
        "ProviderConfig",
        json!({"name": "default"}),
    );
    config["spec"]["credentials"] = json!({"source": "None"});
    cluster.apply(config)?;
    cluster.apply(mailbox(
        "post.example.org",
        json!({"name": "a"}),
        json!({"forProvider": {"domain": "refused"}}),
    ))?;
    cluster.settle().await;
    let mailbox = cluster.get("Mailbox", "a").unwrap();
    assert_eq!(
        condition(&mailbox, "Synced")["message"],
        "connect failed: ProviderConfig default: a password is needed"
    );
    Ok(())
}

#[tokio::test]
async fn hooks_map_between_the_name_and_the_id_and_add_connection_details() -> Result<()> {
    let cluster = cluster().await?;
    let spec = json!({
        "forProvider": {"domain": "hooked"},
        "writeConnectionSecretToRef": {"name": "reach"},
    });
    cluster.apply(mailbox(
        "post.m.example.org",
        json!({"namespace": "team", "name": "made"}),
        spec,
    ))?;
    cluster.settle().await;
    let annotations = &cluster.get("Mailbox", "made").unwrap()["metadata"]["annotations"];
    assert_eq!(
        annotations["crossplane.io/external-name"],
        "inbox",
        "{:#?}",
        cluster.events()
    );
    let server = upjet::k8s_openapi::ByteString(b"hooked".into());
    assert_eq!(
        cluster.get("Secret", "reach").unwrap()["data"],
        json!({"server": server})
    );

    let metadata =
        json!({"name": "found", "annotations": {"crossplane.io/external-name": "inbox"}});
    let spec = json!({"forProvider": {"domain": "hooked"}, "managementPolicies": ["Observe"]});
    cluster.apply(mailbox("post.example.org", metadata, spec))?;
    cluster.settle().await;
    assert_eq!(
        cluster.get("Mailbox", "found").unwrap()["status"]["atProvider"]["id"],
        "hooked/INBOX"
    );
    Ok(())
}
