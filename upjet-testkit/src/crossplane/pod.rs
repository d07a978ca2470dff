//! A provider's pod, as a local process.

use std::{
    collections::BTreeMap,
    fs::File,
    path::Path,
    process::Command,
    sync::OnceLock,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{NAMESPACE, write_files};
use crate::{Cluster, Process, Registry, Result, Signal, error::Context, free_port, scratch};

const DEFAULT_GRACE_SECONDS: u64 = 30;

/// The entry point of a Deployment's image, with the pod's arguments, environment, Secrets and
/// ServiceAccount. It gets SIGTERM when the Deployment no longer wants it, and SIGKILL after its
/// grace period.
#[derive(Debug)]
pub struct Pod {
    process: Process,
    deployment: Value,
    told_to_stop: OnceLock<Instant>,
    _root: TempDir,
}

impl Pod {
    /// Its process.
    pub fn process(&self) -> &Process {
        &self.process
    }

    /// The image that it runs.
    pub fn image(&self) -> &str {
        text(&self.template()["spec"]["containers"][0]["image"])
    }

    /// Whether it has been sent SIGTERM.
    pub fn is_stopping(&self) -> bool {
        self.told_to_stop.get().is_some()
    }

    pub(super) async fn start(
        cluster: &Cluster,
        registry: &Registry,
        deployment: &Value,
    ) -> Result<Self> {
        let template = &deployment["spec"]["template"];
        let container = &template["spec"]["containers"][0];
        let root = scratch::dir("pod")?;
        let image = unpack(registry, text(&container["image"]), root.path()).await?;
        mount_secrets(cluster, &template["spec"], root.path()).await?;
        let account = text(&template["spec"]["serviceAccountName"]);
        let kubeconfig = cluster
            .service_account_kubeconfig(NAMESPACE, account)
            .await?;

        let words = items(&image["Entrypoint"]).chain(items(&container["args"]));
        let mut words = words.map(|word| rooted(text(word), root.path()));
        let mut command = Command::new(words.next().unwrap_or_default());
        let variables = environment(&image, template).into_iter();
        command
            .args(words)
            .env_clear()
            .envs(variables.map(|(name, value)| (name, rooted(&value, root.path()))))
            .env("HOME", root.path())
            .env("KUBECONFIG", kubeconfig)
            // Pods share the machine's ports.
            .env("METRICS_BIND_ADDRESS", "127.0.0.1:0")
            .env("HEALTH_PROBE_BIND_ADDRESS", "127.0.0.1:0")
            .env("WEBHOOK_PORT", free_port()?.to_string());
        Ok(Self {
            process: Process::spawn(command)?,
            deployment: deployment.clone(),
            told_to_stop: OnceLock::new(),
            _root: root,
        })
    }

    /// The name of its `Provider`, which Crossplane gives to that one's TLS Secrets.
    pub(super) fn provider(&self) -> &str {
        let mut volumes = items(&self.template()["spec"]["volumes"]);
        volumes
            .find_map(|it| text(&it["secret"]["secretName"]).strip_suffix("-tls-server"))
            .unwrap_or_default()
    }

    pub(super) fn is_of(&self, deployment: &Value) -> bool {
        self.deployment["metadata"]["uid"] == deployment["metadata"]["uid"]
            && *self.template() == deployment["spec"]["template"]
    }

    /// Sends SIGTERM the first time, and SIGKILL once the grace period is over.
    pub(super) fn stop(&self) {
        let grace = self.template()["spec"]["terminationGracePeriodSeconds"].as_u64();
        let grace = Duration::from_secs(grace.unwrap_or(DEFAULT_GRACE_SECONDS));
        let since = self.told_to_stop.get_or_init(|| {
            let _may_have_ended = self.process.signal(Signal::Term);
            Instant::now()
        });
        if since.elapsed() >= grace {
            let _may_have_ended = self.process.signal(Signal::Kill);
        }
    }

    fn template(&self) -> &Value {
        &self.deployment["spec"]["template"]
    }
}

/// Puts the files of `image` under `root`, and returns how the image is to be run.
async fn unpack(registry: &Registry, image: &str, root: &Path) -> Result<Value> {
    let action = format!("unpack {image}");
    let archive = root.join("image.tar");
    registry
        .crane(&["export", image, &archive.to_string_lossy()])
        .await?;
    let files = File::open(&archive).cannot(&action)?;
    tar::Archive::new(files).unpack(root).cannot(&action)?;
    let config = registry.crane(&["config", image]).await?;
    Ok(serde_json::from_str::<Value>(&config).cannot(&action)?["config"].take())
}

async fn mount_secrets(cluster: &Cluster, pod: &Value, root: &Path) -> Result<()> {
    for mount in items(&pod["containers"][0]["volumeMounts"]) {
        let volume = items(&pod["volumes"]).find(|volume| volume["name"] == mount["name"]);
        if let Some(secret) = volume.and_then(|volume| volume["secret"]["secretName"].as_str()) {
            let dir = root.join(text(&mount["mountPath"]).trim_start_matches('/'));
            write_files(&dir, &cluster.secret(NAMESPACE, secret).await?)?;
        }
    }
    Ok(())
}

fn environment(image: &Value, template: &Value) -> BTreeMap<String, String> {
    let pairs = items(&image["Env"]).filter_map(|pair| text(pair).split_once('='));
    let mut variables: BTreeMap<String, String> = pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    for variable in items(&template["spec"]["containers"][0]["env"]) {
        let field = text(&variable["valueFrom"]["fieldRef"]["fieldPath"]);
        let mut value = match field.split('\'').collect::<Vec<_>>()[..] {
            ["metadata.namespace"] => NAMESPACE,
            ["metadata.labels[", label, "]"] => text(&template["metadata"]["labels"][label]),
            _ => text(&variable["value"]),
        }
        .to_owned();
        for (name, earlier) in &variables {
            value = value.replace(&format!("$({name})"), earlier);
        }
        variables.insert(text(&variable["name"]).into(), value);
    }
    variables
}

/// `word`, leading into `root` if it is a path of the pod's, or a flag that has one.
fn rooted(word: &str, root: &Path) -> String {
    let (flag, path) = word.split_at(word.find("=/").map_or(0, |at| at + 1));
    match path.strip_prefix('/').map(|path| root.join(path)) {
        Some(path) if path.exists() => format!("{flag}{}", path.display()),
        _ => word.into(),
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
