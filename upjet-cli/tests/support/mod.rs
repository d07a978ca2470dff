//! Runs the `upjet` binary against a real API server.
//!
//! Tests share the server. Each rig has its own API groups, namespace and ServiceAccount, so they do not meet.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_testkit::{
    Cluster, Group, Mark, Process, Request, Signal, TIMEOUT, condition, eventually, object,
    plugin_dir,
};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) const EXTERNAL_NAME: &str = "crossplane.io/external-name";

/// A provider that is not running yet.
pub(crate) struct Setup {
    plugin: &'static str,
    definition: String,
    credentials: Value,
    flags: Vec<String>,
    poll: &'static str,
    cluster: Option<&'static Cluster>,
}

/// A running provider, with provider configs named `default` for both scopes.
pub(crate) struct Rig {
    pub cluster: &'static Cluster,
    /// The controller's namespace, which is also where the rig puts namespaced objects and Secrets.
    pub namespace: String,
    pub controller: Process,
    /// Holds `provider.yaml`, and any files of the test.
    pub dir: TempDir,
    pub plugin_dir: PathBuf,
    pub kubeconfig: PathBuf,
    pub flags: Vec<String>,
}

/// A provider over `plugin`, such as `aws`. `definition` is the rest of `provider.yaml`, from `resources:` on.
pub(crate) fn provider(plugin: &'static str, definition: &str) -> Setup {
    Setup {
        plugin,
        definition: definition.into(),
        credentials: json!({}),
        flags: Vec::new(),
        poll: "1s",
        cluster: None,
    }
}

impl Setup {
    /// The provider block. It is kept under the key `json` of the Secret `credentials`.
    pub(crate) fn credentials(self, credentials: Value) -> Self {
        Self {
            credentials,
            ..self
        }
    }

    pub(crate) fn poll(self, poll: &'static str) -> Self {
        Self { poll, ..self }
    }

    pub(crate) fn flags(mut self, flags: &[&str]) -> Self {
        self.flags.extend(flags.iter().map(ToString::to_string));
        self
    }

    /// Uses this cluster in place of the shared one, for a test that stops or changes it.
    pub(crate) fn on(self, cluster: &'static Cluster) -> Self {
        Self {
            cluster: Some(cluster),
            ..self
        }
    }

    pub(crate) async fn start(self) -> Result<Rig> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("rig{}", COUNT.fetch_add(1, Ordering::Relaxed));
        let (group, publisher) = match self.plugin {
            "aws" => (Group::Aws, "hashicorp"),
            "postgresql" => (Group::Postgres, "hashicorp"),
            "kubernetes" => (Group::V6, "hashicorp"),
            _ => (Group::Base, "hashicorp"),
        };
        let plugin_dir = plugin_dir(group).await?;
        let cluster = match self.cluster {
            Some(cluster) => cluster,
            None => Cluster::shared().await?,
        };
        let dir = TempDir::new()?;
        let header = format!(
            "name: provider-{namespace}\nrootGroup: {namespace}.example.org\nterraform: {{source: {publisher}/{}}}",
            self.plugin
        );
        std::fs::write(
            dir.path().join("provider.yaml"),
            format!("{header}\n{}", self.definition),
        )?;
        let kubeconfig = administrator(cluster, &namespace).await?;
        let mut flags = self.flags;
        flags.extend(["--poll", self.poll, "--namespace", &namespace].map(String::from));
        for address in ["--metrics-bind-address", "--health-probe-bind-addr"] {
            if !flags.iter().any(|flag| flag == address) {
                flags.extend([address.into(), "0".into()]);
            }
        }
        let controller = launch(run_command(&dir, &plugin_dir, &kubeconfig, &flags), true).await?;
        let rig = Rig {
            cluster,
            namespace,
            controller,
            dir,
            plugin_dir,
            kubeconfig,
            flags,
        };
        rig.provider_config("default", "credentials", &self.credentials)
            .await?;
        Ok(rig)
    }
}

impl Rig {
    /// A cluster-scoped manifest. `kind` is like `iam/Role`.
    pub(crate) fn manifest(&self, kind: &str, name: &str, spec: Value) -> Value {
        let (group, kind) = kind.split_once('/').expect("a kind is written group/Kind");
        let api_version = format!("{group}.{}.example.org/v1alpha1", self.namespace);
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    /// As [`manifest`](Self::manifest), in the rig's namespace.
    pub(crate) fn namespaced(&self, kind: &str, name: &str, spec: Value) -> Value {
        let mut manifest = self.manifest(kind, name, spec);
        manifest["apiVersion"] = manifest["apiVersion"]
            .as_str()
            .unwrap()
            .replace(".example.org", ".m.example.org")
            .into();
        manifest["metadata"]["namespace"] = self.namespace.as_str().into();
        manifest
    }

    /// Applies a cluster-scoped object with this `forProvider`.
    pub(crate) async fn apply(&self, kind: &str, name: &str, for_provider: Value) -> Result<Value> {
        Ok(self
            .cluster
            .apply_value(&self.manifest(kind, name, json!({"forProvider": for_provider})))
            .await?)
    }

    /// Applies `manifest` and waits until it has [`settled`](Self::settled).
    pub(crate) async fn create(&self, manifest: &Value) -> Result<Value> {
        self.settled(&self.cluster.apply_value(manifest).await?)
            .await
    }

    /// Waits until the object is Ready, Synced and UpToDate at its current generation.
    pub(crate) async fn settled(&self, object: &Value) -> Result<Value> {
        let holds = |object: &Value| {
            ["Ready", "Synced", "UpToDate"]
                .iter()
                .all(|name| is_current(object, name, "True"))
        };
        Ok(self
            .cluster
            .wait_until(object, "Ready, Synced and UpToDate", holds)
            .await?)
    }

    /// Waits until `Synced` is false with `text` in its message, and returns the whole message.
    pub(crate) async fn failure(&self, object: &Value, text: &str) -> Result<String> {
        let holds = |object: &Value| {
            is_current(object, "Synced", "False") && message(object, "Synced").contains(text)
        };
        Ok(message(
            &self
                .cluster
                .wait_until(object, &format!("a failure that says {text:?}"), holds)
                .await?,
            "Synced",
        )
        .into())
    }

    /// Merges `fields` into `forProvider`; a null removes one.
    pub(crate) async fn edit(&self, object: &Value, fields: Value) -> Result<Value> {
        Ok(self
            .cluster
            .patch(object, json!({"spec": {"forProvider": fields}}))
            .await?)
    }

    pub(crate) async fn annotate(
        &self,
        object: &Value,
        name: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        Ok(self
            .cluster
            .patch(
                object,
                json!({"metadata": {"annotations": {name: value.into()}}}),
            )
            .await?)
    }

    /// Deletes the object and waits until it is gone.
    pub(crate) async fn remove(&self, object: &Value) -> Result {
        self.cluster.delete(object).await?;
        Ok(self.cluster.wait_gone(object).await?)
    }

    /// Writes a Secret in the rig's namespace.
    pub(crate) async fn secret(&self, name: &str, data: Value) -> Result<Value> {
        let mut secret = object("v1", "Secret", &self.namespace, name);
        secret["stringData"] = data;
        Ok(self.cluster.apply_value(&secret).await?)
    }

    /// Writes a ProviderConfig and a ClusterProviderConfig called `name`, and the Secret that holds their block.
    pub(crate) async fn provider_config(&self, name: &str, secret: &str, block: &Value) -> Result {
        self.secret(secret, json!({"json": block.to_string()}))
            .await?;
        for (root, kind) in [
            ("example.org", "ProviderConfig"),
            ("m.example.org", "ClusterProviderConfig"),
        ] {
            let mut config = object(
                &format!("{}.{root}/v1beta1", self.namespace),
                kind,
                "",
                name,
            );
            let secret_ref = json!({"namespace": self.namespace, "name": secret, "key": "json"});
            config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": secret_ref}});
            self.cluster.apply_value(&config).await?;
        }
        Ok(())
    }

    /// The binary with `verb` and the flags that name this provider and cluster.
    pub(crate) fn command(&self, verb: &str) -> Command {
        command(verb, &self.dir, &self.plugin_dir, &self.kubeconfig)
    }

    /// Starts one more controller like the first.
    pub(crate) async fn replica(&self) -> Result<Process> {
        launch(
            run_command(&self.dir, &self.plugin_dir, &self.kubeconfig, &self.flags),
            false,
        )
        .await
    }

    /// Ends the controller. After any signal but a kill, it must exit cleanly.
    pub(crate) async fn stop(&self, signal: Signal) -> Result {
        self.controller.signal(signal)?;
        let status = self.controller.wait(TIMEOUT).await?;
        assert!(
            status.success() || signal == Signal::Kill,
            "{status}\n{}",
            self.controller.output()
        );
        Ok(())
    }

    /// Starts a controller in place of one that has stopped.
    pub(crate) async fn resume(&mut self) -> Result {
        self.controller = self.replica().await?;
        Ok(())
    }

    pub(crate) async fn restart(&mut self) -> Result {
        self.stop(Signal::Term).await?;
        self.resume().await
    }

    /// Waits for `count` more reconciles of each of `objects`.
    pub(crate) async fn polls(&self, objects: &[&Value], count: usize) -> Result {
        let reconciles = |object: &Value| {
            let name = format!("name={}", object["metadata"]["name"]);
            self.controller
                .output()
                .lines()
                .filter(|line| line.contains(" reconciled ") && line.contains(&name))
                .count()
        };
        let before: Vec<_> = objects.iter().map(|object| reconciles(object)).collect();
        let polled = || {
            objects
                .iter()
                .zip(&before)
                .all(|(object, before)| reconciles(object) >= before + count)
        };
        until("more reconciles", || async { Ok(polled()) }).await
    }

    /// This controller's writes to the API server since `mark`, without Leases.
    pub(crate) fn writes_since(&self, mark: Mark) -> Result<Vec<Request>> {
        let user = format!("system:serviceaccount:{}:controller", self.namespace);
        Ok(self
            .cluster
            .writes_since(mark)?
            .into_iter()
            .filter(|write| write.user == user && write.resource != "leases")
            .collect())
    }

    /// Waits until the provider configs count their users, which is the last write that new objects cause.
    pub(crate) async fn quiesce(&self) -> Result {
        for (root, kind) in [
            ("example.org", "ProviderConfig"),
            ("m.example.org", "ClusterProviderConfig"),
        ] {
            let api_version = format!("{}.{root}/v1beta1", self.namespace);
            until("provider configs to count their users", || async {
                let usages = self
                    .cluster
                    .list(&api_version, "ProviderConfigUsage", &self.namespace)
                    .await?;
                let counted =
                    self.cluster
                        .list(&api_version, kind, "")
                        .await?
                        .iter()
                        .all(|config| {
                            let users = usages.iter().map(|usage| &usage["providerConfigRef"]);
                            let users = users.filter(|it| {
                                it["name"] == config["metadata"]["name"]
                                    && (it["kind"].is_null() || it["kind"] == kind)
                            });
                            config["status"]["users"].as_u64().unwrap_or(0) == users.count() as u64
                                && config["metadata"]["finalizers"].is_array()
                        });
                Ok(counted)
            })
            .await?;
        }
        Ok(())
    }

    /// Asserts that polls and a restart write nothing to the API server, and that polls start no process.
    /// Take a mark of the backend before, and check it after.
    pub(crate) async fn assert_silence(&mut self, objects: &[&Value]) -> Result {
        self.quiesce().await?;
        self.polls(objects, 1).await?;
        let (mark, plugins) = (self.cluster.mark(), self.controller.children());
        self.polls(objects, 2).await?;
        assert_eq!(
            self.controller.children(),
            plugins,
            "a poll started or ended a process"
        );
        self.restart().await?;
        self.polls(objects, 2).await?;
        assert_eq!(self.writes_since(mark)?, [], "writes at rest");
        Ok(())
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // The test harness shows this only when the test fails.
        let output = self.controller.output();
        let lines: Vec<_> = output.lines().collect();
        println!(
            "--- the controller's last lines ---\n{}",
            lines[lines.len().saturating_sub(40)..].join("\n")
        );
    }
}

/// `full` with `UPJET_FULL_SCALE=1`, and else `small`.
pub(crate) fn scaled<T>(small: T, full: T) -> T {
    if std::env::var("UPJET_FULL_SCALE").is_ok_and(|value| value == "1") {
        full
    } else {
        small
    }
}

/// Waits until `holds` gives true.
pub(crate) async fn until<F: Future<Output = Result<bool>>>(
    what: &str,
    holds: impl Fn() -> F,
) -> Result {
    Ok(eventually(what, || async {
        holds()
            .await?
            .then_some(())
            .ok_or(Box::<dyn std::error::Error>::from("not yet"))
    })
    .await?)
}

/// The message of a condition.
pub(crate) fn message<'a>(object: &'a Value, name: &str) -> &'a str {
    condition(object, name)["message"]
        .as_str()
        .unwrap_or_default()
}

/// The value of an annotation; empty if there is none.
pub(crate) fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["annotations"][name]
        .as_str()
        .unwrap_or_default()
}

/// A trust policy that AWS returns unchanged.
pub(crate) fn trust_policy() -> String {
    let statement = json!({"Effect": "Allow", "Principal": {"Service": "ec2.amazonaws.com"}, "Action": "sts:AssumeRole"});
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}

fn is_current(object: &Value, name: &str, status: &str) -> bool {
    let condition = condition(object, name);
    condition["status"] == status
        && condition["observedGeneration"] == object["metadata"]["generation"]
}

async fn administrator(cluster: &Cluster, namespace: &str) -> Result<PathBuf> {
    cluster
        .apply_value(&object("v1", "ServiceAccount", namespace, "controller"))
        .await?;
    let mut binding = object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRoleBinding",
        "",
        namespace,
    );
    binding["roleRef"] = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"});
    binding["subjects"] =
        json!([{"kind": "ServiceAccount", "namespace": namespace, "name": "controller"}]);
    cluster.apply_value(&binding).await?;
    Ok(cluster
        .service_account_kubeconfig(namespace, "controller")
        .await?)
}

fn command(verb: &str, dir: &TempDir, plugin_dir: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
    command
        .arg(verb)
        .arg("--config")
        .arg(dir.path().join("provider.yaml"));
    command
        .arg("--plugin-dir")
        .arg(plugin_dir)
        .arg("--kubeconfig")
        .arg(kubeconfig);
    command
}

fn run_command(dir: &TempDir, plugin_dir: &Path, kubeconfig: &Path, flags: &[String]) -> Command {
    let mut command = command("run", dir, plugin_dir, kubeconfig);
    command.arg("--debug").args(flags);
    command
}

async fn launch(mut command: Command, install_crds: bool) -> Result<Process> {
    command.args(install_crds.then_some("--install-crds"));
    let controller = Process::spawn(command)?;
    controller.wait_for_output("serving").await?;
    Ok(controller)
}
