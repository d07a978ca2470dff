//! Upstream's provider configs and examples, against real servers. Only the servers' addresses and
//! the tokens are filled in.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet::yaml;
use upjet_e2e::{Rig, message, name, vault::allow_kubernetes_login};
use upjet_testkit::{Cluster, Process, Vault, condition, eventually_within, object};

use super::{Checkout, servers::Keycloak};
use crate::{
    Result,
    running::is_settled,
    upstream::{self, api_version},
};

const POLL: Duration = Duration::from_secs(3);
const PATIENCE: Duration = Duration::from_secs(90);
const POD_TOKEN: &str = "/var/run/secrets/kubernetes.io/serviceaccount/token";

/// `upjet run` with what `init` wrote, on upstream's CRDs.
struct Trial {
    cluster: Cluster,
    controller: Process,
    dir: TempDir,
    tried: usize,
    failures: BTreeMap<String, Vec<String>>,
}

impl Trial {
    async fn start(checkout: &Checkout, namespaces: &[&str]) -> Result<Self> {
        let cluster = Cluster::start().await?;
        for file in upstream::files(&checkout.path.join("package/crds"))? {
            cluster.apply(&fs::read_to_string(file)?).await?;
        }
        for name in namespaces {
            let namespace = object("v1", "Namespace", "", name);
            cluster.apply_value(&namespace).await?;
        }
        let dir = TempDir::new()?;
        let token = dir.path().join("token").display().to_string();
        let definition = checkout.init("--from-source", "")?;
        let file = dir.path().join("provider.yaml");
        fs::write(&file, definition.replace(POD_TOKEN, &token))?;
        let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
        command
            .args(["run", "--namespace=default", "--trust-namespaced-configs"])
            .arg(format!("--poll={}s", POLL.as_secs()))
            .args(Rig::ANY_PORTS)
            .arg("--config")
            .arg(file)
            .arg("--kubeconfig")
            .arg(cluster.controller_kubeconfig());
        let controller = Process::spawn(command)?;
        controller.wait_ready().await?;
        Ok(Self {
            cluster,
            controller,
            dir,
            tried: 0,
            failures: BTreeMap::new(),
        })
    }

    /// Applies the files, with each of `blanks` filled in. Returns the managed resources.
    async fn apply(&mut self, files: &[PathBuf], blanks: &[(&str, &str)]) -> Result<Vec<Json>> {
        let mut managed = Vec::new();
        for file in files {
            for manifest in yaml::read::<Json>(file, 4)? {
                let fill = |text: String, (blank, value): &(&str, &str)| text.replace(blank, value);
                let manifest = blanks.iter().fold(manifest.to_string(), fill);
                let manifest: Json = serde_json::from_str(&manifest)?;
                let applied = self.cluster.apply_value(&manifest).await;
                match (manifest["spec"]["forProvider"].is_object(), applied) {
                    (true, Ok(object)) => managed.push(object),
                    (true, Err(error)) => self.count(&manifest, Some(error.to_string())),
                    (false, applied) => drop(applied?),
                }
            }
        }
        Ok(managed)
    }

    fn count(&mut self, object: &Json, failure: Option<String>) {
        self.tried += 1;
        if let Some(cause) = failure {
            let (group, kind) = (api_version(object).0, &object["kind"]);
            let named = format!("{group} {kind} {}", name(object));
            self.failures.entry(cause).or_default().push(named);
        }
    }

    /// Counts the objects that become Ready and then stay silent, and lets go of them all.
    async fn watch(&mut self, objects: &[Json]) -> Result {
        let all_settled = || async {
            for object in objects {
                if !is_settled(&self.cluster.get(object).await?) {
                    return Err(name(object).into());
                }
            }
            Result::Ok(())
        };
        let _the_rest_is_counted_below = eventually_within(PATIENCE, "all", all_settled).await;
        // A resource shows the parts that were attached to it only at its next poll.
        tokio::time::sleep(2 * POLL).await;
        let mark = self.cluster.mark();
        let reconciles = self.controller.metric("upjet_reconciles_total").await?;
        tokio::time::sleep(3 * POLL).await;
        let polls = self.controller.metric("upjet_reconciles_total").await? - reconciles;
        assert!(polls as usize >= objects.len(), "silence needs polls");

        // An update shows in the audit log too, as the write of an event.
        let writes = self.cluster.writes_since(mark)?;
        for object in objects {
            let now = self.cluster.get(object).await?;
            let events = format!("{}.", name(object));
            let is_noisy = writes
                .iter()
                .any(|it| it.name == name(object) || it.name.starts_with(&events));
            let failure = if condition(&now, "Synced")["status"] != "True" {
                Some(message(&now, "Synced").into())
            } else if !is_settled(&now) {
                Some(now["status"]["conditions"].to_string())
            } else {
                is_noisy.then(|| "it does not stay silent".into())
            };
            self.count(object, failure);
        }
        for object in objects {
            let observed = json!({"spec": {"managementPolicies": ["Observe"]}});
            self.cluster.patch(object, observed).await?;
            self.cluster.delete(object).await?;
        }
        for object in objects {
            self.cluster.wait_gone(object).await?;
        }
        Ok(())
    }

    fn conclude(&self) {
        let good = self.tried - self.failures.values().map(Vec::len).sum::<usize>();
        let (tried, failures) = (self.tried, &self.failures);
        println!("{good} of {tried} objects are Ready and silent; the rest: {failures:#?}");
        assert!(good > 0 && good * 100 >= tried * 95);
    }
}

fn has_in_name(file: &Path, text: &str) -> bool {
    file.file_name()
        .is_some_and(|name| name.to_string_lossy().contains(text))
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs checkouts in UPJET_UPSTREAMS, and their plugins in UPJET_PLUGIN_DIR"]
async fn vaults_examples_become_ready_and_stay_silent() -> Result {
    let checkout = Checkout::find("provider-vault", "vault")?;
    let mut trial = Trial::start(&checkout, &["vault"]).await?;
    for (scope, configs) in [
        (
            "cluster",
            ["providerconfig", "kubernetes"].map(|it| vec![it]),
        ),
        (
            "namespaced",
            [
                vec!["providerconfig", "clusterproviderconfig"],
                vec!["kubernetes", "clusterproviderconfig-kubernetes"],
            ],
        ),
    ] {
        let folder = checkout.path.join("examples").join(scope);
        let config_folder = folder.join("providerconfig");
        // The template has comments inside its JSON, which Go refuses too.
        let template = fs::read_to_string(config_folder.join("secret.yaml.tmpl"))?;
        let lines = template.split_inclusive('\n');
        let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
        let secret = trial.dir.path().join("secret.yaml");
        fs::write(&secret, lines.collect::<String>())?;
        let mut examples = upstream::files(&folder)?;
        // That backend makes Vault call GitHub.
        examples.retain(|it| !it.starts_with(&config_folder) && !has_in_name(it, "githubauth"));
        // Examples share paths in Vault, so each gets a server. They take turns with the logins.
        for (example, configs) in examples.into_iter().zip(configs.iter().cycle()) {
            let vault = Vault::start().await?;
            let token_file = trial.dir.path().join("token");
            allow_kubernetes_login(&vault, &trial.cluster, "vaultRole", &token_file).await?;
            let token = vault.provider_config()["token"].take();
            let token = token.as_str().ok_or("no token")?;
            let blanks = [
                ("http://127.0.0.1:8200", vault.url()),
                ("INSERT_VAULT_OPERATOR_INIT_OR_DERIVED_TOKEN", token),
            ];
            let mut files = vec![secret.clone()];
            files.extend(
                configs
                    .iter()
                    .map(|it| config_folder.join(format!("{it}.yaml"))),
            );
            files.push(example);
            let objects = trial.apply(&files, &blanks).await?;
            trial.watch(&objects).await?;
        }
    }
    trial.conclude();
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs UPJET_UPSTREAMS, UPJET_PLUGIN_DIR, and a Keycloak distribution in UPJET_KEYCLOAK"]
async fn keycloaks_demos_become_ready_and_stay_silent() -> Result {
    let checkout = Checkout::find("provider-keycloak", "keycloak")?;
    let mut trial = Trial::start(&checkout, &["crossplane-system"]).await?;
    let configs = checkout.path.join("dev/apps/keycloak-provider");
    for demo in ["basic", "namespaced", "orgs"] {
        let keycloak = Keycloak::start(&["--features=admin-fine-grained-authz:v1"]).await?;
        let port = keycloak.port.to_string();
        let blanks = [("$KEYCLOAK_IP", "127.0.0.1"), ("$KEYCLOAK_PORT", &port)];
        let mut files = ["secret", "config"]
            .map(|it| configs.join(format!("keycloak-provider-{it}.yaml")))
            .to_vec();
        files.extend(upstream::files(
            &checkout.path.join("dev/demos").join(demo),
        )?);
        // These need an LDAP server on another host.
        files.retain(|file| !has_in_name(file, "-ldap-"));
        let objects = trial.apply(&files, &blanks).await?;
        supply_missing_secrets(&trial.cluster).await?;
        trial.watch(&objects).await?;
    }
    trial.conclude();
    Ok(())
}

/// The demos name a key and a Secret that they do not define. Go upjet sends empty values in their
/// place, and we wait for them.
async fn supply_missing_secrets(cluster: &Cluster) -> Result {
    for namespace in ["dev", "dev-ns"] {
        let secret = |name| object("v1", "Secret", namespace, name);
        if let Some(rsa_key) = cluster.find(&secret("rsa-key")).await? {
            let mut copy = secret("saml-cliet-cert");
            copy["data"] = rsa_key["data"].clone();
            cluster.apply_value(&copy).await?;
            let client_id = json!({"stringData": {"client-id": "demo"}});
            cluster.patch(&secret("client-secret"), client_id).await?;
        }
    }
    Ok(())
}
