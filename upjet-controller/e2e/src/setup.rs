//! Describes a provider and starts it.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_testkit::{Cluster, Group, Process, object, plugin_dir};

use crate::{Result, Rig};

/// The path of a program that serves a `provider.yaml`.
#[derive(Clone, Copy)]
pub enum Program {
    /// The `upjet` command.
    Upjet(&'static str),
    /// A compiled provider that takes `--config`.
    Compiled(&'static str),
}

impl Program {
    /// The program with `verb`, such as `run`, and the flags that name a provider and a cluster.
    pub(crate) fn command(
        self,
        verb: &str,
        dir: &Path,
        plugin_dir: &Path,
        kubeconfig: &Path,
    ) -> Command {
        let (Self::Upjet(path) | Self::Compiled(path)) = self;
        let mut command = Command::new(path);
        // A compiled provider serves when it is given no subcommand.
        if !matches!((self, verb), (Self::Compiled(_), "run")) {
            command.arg(verb);
        }
        command.arg("--config").arg(dir.join("provider.yaml"));
        command.arg("--plugin-dir").arg(plugin_dir);
        command.arg("--kubeconfig").arg(kubeconfig);
        command
    }
}

/// A provider that is not running yet.
pub struct Setup {
    program: Program,
    plugin: &'static str,
    definition: String,
    credentials: Value,
    flags: Vec<String>,
    poll: &'static str,
    cluster: Option<&'static Cluster>,
    name: Option<String>,
}

impl Setup {
    /// A provider over `plugin`, such as `aws`. `definition` is the rest of `provider.yaml`, from
    /// `resources:` on.
    pub fn new(program: Program, plugin: &'static str, definition: &str) -> Self {
        Self {
            program,
            plugin,
            definition: definition.into(),
            credentials: json!({}),
            flags: Vec::new(),
            poll: "1s",
            cluster: None,
            name: None,
        }
    }

    /// The provider block. It is kept under the key `json` of the Secret `credentials`.
    pub fn credentials(mut self, credentials: Value) -> Self {
        self.credentials = credentials;
        self
    }

    /// The poll interval, which is otherwise one second.
    pub fn poll(mut self, poll: &'static str) -> Self {
        self.poll = poll;
        self
    }

    /// More flags for the controller.
    pub fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Uses this cluster in place of the shared one, for a test that stops or changes it.
    pub fn on(mut self, cluster: &'static Cluster) -> Self {
        self.cluster = Some(cluster);
        self
    }

    /// Fixes the rig's namespace and API groups, for a test that restores saved objects. No other
    /// rig may have this name.
    pub fn named(mut self, name: &str) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Starts the controller, which installs its CRDs, and writes the default provider configs.
    pub async fn start(self) -> Result<Rig> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = match &self.name {
            Some(name) => name.clone(),
            None => format!("rig{}", COUNT.fetch_add(1, Ordering::Relaxed)),
        };
        let plugin_dir = plugin_dir(self.group()).await?;
        let cluster = match self.cluster {
            Some(cluster) => cluster,
            None => Cluster::shared().await?,
        };
        let dir = TempDir::new()?;
        std::fs::write(dir.path().join("provider.yaml"), self.yaml(&namespace))?;
        let kubeconfig = administrator(cluster, &namespace).await?;

        let mut flags = self.flags;
        flags.extend(["--poll", self.poll, "--namespace", &namespace].map(String::from));
        flags.extend(Rig::ANY_PORTS.map(String::from));
        let mut command = self
            .program
            .command("run", dir.path(), &plugin_dir, &kubeconfig);
        command.args(["--debug", "--install-crds"]).args(&flags);

        let rig = Rig {
            program: self.program,
            cluster,
            namespace,
            controller: Process::spawn(command)?,
            dir,
            plugin_dir,
            kubeconfig,
            flags,
        };
        rig.controller.wait_ready().await?;
        rig.provider_config("default", "credentials", &self.credentials)
            .await?;
        Ok(rig)
    }

    fn group(&self) -> Group {
        match self.plugin {
            "aws" => Group::Aws,
            "postgresql" => Group::Postgres,
            "vault" => Group::Vault,
            "kubernetes" => Group::V6,
            _ => Group::Base,
        }
    }

    fn yaml(&self, namespace: &str) -> String {
        format!(
            "name: provider-{namespace}\n\
             rootGroup: {namespace}.example.org\n\
             terraform: {{source: hashicorp/{}}}\n\
             {}",
            self.plugin, self.definition
        )
    }
}

/// Makes the ServiceAccount `controller` in `namespace` an administrator. Returns its kubeconfig.
async fn administrator(cluster: &Cluster, namespace: &str) -> Result<PathBuf> {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let account = object("v1", "ServiceAccount", namespace, "controller");
    cluster.apply_value(&account).await?;
    let mut binding = object(&format!("{RBAC}/v1"), "ClusterRoleBinding", "", namespace);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin"});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": namespace, "name": "controller"}]);
    cluster.apply_value(&binding).await?;
    let kubeconfig = cluster.service_account_kubeconfig(namespace, "controller");
    Ok(kubeconfig.await?)
}
