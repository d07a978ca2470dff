//! Packages of ours under real Crossplane. It needs Go, and `benches/peer/build` for the peer.

mod aws;
mod composition;
mod installation;
mod migration;
mod upgrades;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;
use upjet_e2e::Result;
use upjet_testkit::{Cluster, Crossplane, Pod, Process, object};

const UPJET: &str = env!("CARGO_BIN_EXE_upjet");

/// An author's folder, for the provider `provider-NAME`.
struct Project {
    crossplane: &'static Crossplane,
    cluster: &'static Cluster,
    name: &'static str,
    dir: TempDir,
}

/// Only the kinds under `example.org` are activated from the start.
async fn crossplane() -> Result<&'static Crossplane> {
    static READY: OnceCell<&Crossplane> = OnceCell::const_new();
    let start = || async {
        let crossplane = Crossplane::shared().await?;
        activate(crossplane.cluster(), "default", "*.example.org").await?;
        Result::Ok(crossplane)
    };
    Ok(READY.get_or_try_init(start).await?)
}

async fn activate(cluster: &Cluster, policy: &str, pattern: &str) -> Result {
    let api_version = "apiextensions.crossplane.io/v1alpha1";
    let mut manifest = object(api_version, "ManagedResourceActivationPolicy", "", policy);
    manifest["spec"] = json!({"activate": [pattern]});
    Ok(cluster.apply_value(&manifest).await.map(drop)?)
}

impl Project {
    async fn new(name: &'static str) -> Result<Self> {
        let crossplane = crossplane().await?;
        Ok(Self {
            crossplane,
            cluster: crossplane.cluster(),
            name,
            dir: TempDir::new()?,
        })
    }

    fn provider(&self) -> String {
        format!("provider-{}", self.name)
    }

    fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.dir.path().join(name);
        fs::write(&path, text)?;
        Ok(path)
    }

    /// Writes a script that runs `program`, as a stand-in for one that is slow to pack.
    fn write_launcher(&self, name: &str, program: &Path, flags: &str) -> Result {
        let script = format!("#!/bin/sh\nexec '{}' \"$@\" {flags}\n", program.display());
        let path = self.write(name, &script)?;
        Ok(fs::set_permissions(
            path,
            fs::Permissions::from_mode(0o755),
        )?)
    }

    fn upjet(&self, arguments: &str) -> Command {
        let mut command = Command::new(UPJET);
        command
            .args(arguments.split_whitespace())
            .current_dir(&self.dir)
            .env("DOCKER_CONFIG", self.dir.path())
            .env("KUBECONFIG", self.cluster.kubeconfig());
        command
    }

    async fn run(&self, arguments: &str) -> Result<String> {
        Ok(Process::run(self.upjet(arguments)).await?)
    }

    /// Builds the package and pushes it. Returns its name.
    async fn push(&self, tag: &str, flags: &str) -> Result<String> {
        let registry = self.crossplane.registry().address();
        let image = format!("{registry}/{}:{tag}", self.provider());
        self.run(&format!("package --push {image} {flags}")).await?;
        Ok(image)
    }

    /// Installs `image`, or upgrades to it.
    async fn choose(&self, image: &str, runtime_config: &str) -> Result<Value> {
        let spec = json!({"package": image, "runtimeConfigRef": {"name": runtime_config}});
        Ok(self
            .crossplane
            .apply_provider(&self.provider(), spec)
            .await?)
    }

    async fn pod(&self, image: &str) -> Result<Arc<Pod>> {
        Ok(self.crossplane.wait_pod(&self.provider(), image).await?)
    }

    /// Applies a `DeploymentRuntimeConfig` that is named after the provider and `suffix`.
    async fn runtime_config(&self, suffix: &str, spec: Value) -> Result<String> {
        let name = format!("{}-{suffix}", self.provider());
        let mut config = object(
            "pkg.crossplane.io/v1beta1",
            "DeploymentRuntimeConfig",
            "",
            &name,
        );
        config["spec"] = spec;
        self.cluster.apply_value(&config).await?;
        Ok(name)
    }

    /// Applies the `ClusterProviderConfig` called `default`, with this provider block.
    async fn configure(&self, root: &str, block: &Value) -> Result {
        let mut secret = object("v1", "Secret", self.name, "credentials");
        secret["stringData"] = json!({"json": block.to_string()});
        self.cluster.apply_value(&secret).await?;
        let api_version = format!("{}.m.{root}/v1beta1", self.name);
        let mut config = object(&api_version, "ClusterProviderConfig", "", "default");
        let secret_ref = json!({"namespace": self.name, "name": "credentials", "key": "json"});
        config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": secret_ref}});
        Ok(self.cluster.apply_value(&config).await.map(drop)?)
    }

    /// A namespaced manifest under `example.org`. `kind` is like `iam/Role`.
    fn manifest(&self, kind: &str, name: &str, for_provider: Value) -> Value {
        let (group, kind) = kind.split_once('/').expect("a kind is written group/Kind");
        let api_version = format!("{group}.{}.m.example.org/v1alpha1", self.name);
        let mut manifest = object(&api_version, kind, self.name, name);
        manifest["spec"] = json!({"forProvider": for_provider});
        manifest
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        // The test harness shows this only when the test fails.
        for pod in self.crossplane.pods(&self.provider()) {
            println!("--- {} ---\n{}", pod.image(), pod.process().output());
        }
    }
}

/// The spec of a runtime config that changes the pod's `template`.
fn with_template(template: Value) -> Value {
    json!({"deploymentTemplate": {"spec": {"selector": {}, "template": template}}})
}
