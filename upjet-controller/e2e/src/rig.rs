//! A running provider, and what tests ask of it.

use std::{
    path::PathBuf,
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_testkit::{Cluster, Mark, Process, Request, Signal, TIMEOUT, condition, object};

use crate::{Program, Result, annotation, message, name, until};

/// The cluster-wide provider config of each scope: the end of its API group, and its kind.
const CONFIG_KINDS: [(&str, &str); 2] = [
    ("example.org", "ProviderConfig"),
    ("m.example.org", "ClusterProviderConfig"),
];

/// A running provider, with provider configs named `default` for both scopes.
pub struct Rig {
    /// What [`command`](Self::command) runs.
    pub program: Program,
    /// The cluster that the controller serves.
    pub cluster: &'static Cluster,
    /// The controller's namespace, which is also where the rig puts namespaced objects and Secrets.
    pub namespace: String,
    /// The controller's process.
    pub controller: Process,
    /// Holds `provider.yaml`, and any files of the test.
    pub dir: TempDir,
    /// Where the Terraform plugins are.
    pub plugin_dir: PathBuf,
    /// The controller's kubeconfig.
    pub kubeconfig: PathBuf,
    /// The flags of each controller that the rig starts from now on.
    pub flags: Vec<String>,
}

impl Rig {
    /// The flags that serve metrics and probes on loopback ports that the kernel picks.
    pub const ANY_PORTS: [&str; 2] = [
        "--metrics-bind-address=127.0.0.1:0",
        "--health-probe-bind-addr=127.0.0.1:0",
    ];

    /// A cluster-scoped manifest. `kind` is like `iam/Role`.
    pub fn manifest(&self, kind: &str, name: &str, spec: Value) -> Value {
        let (group, kind) = kind.split_once('/').expect("a kind is written group/Kind");
        let api_version = format!("{group}.{}.example.org/v1alpha1", self.namespace);
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    /// As [`manifest`](Self::manifest), in the rig's namespace.
    pub fn namespaced(&self, kind: &str, name: &str, spec: Value) -> Value {
        let mut manifest = self.manifest(kind, name, spec);
        let api_version = text(&manifest["apiVersion"]).replace(".example.org", ".m.example.org");
        manifest["apiVersion"] = api_version.into();
        manifest["metadata"]["namespace"] = self.namespace.as_str().into();
        manifest
    }

    /// Applies a cluster-scoped object with this `forProvider`.
    pub async fn apply(&self, kind: &str, name: &str, for_provider: Value) -> Result<Value> {
        let manifest = self.manifest(kind, name, json!({"forProvider": for_provider}));
        Ok(self.cluster.apply_value(&manifest).await?)
    }

    /// Applies `manifest` and waits until it has [`settled`](Self::settled).
    pub async fn create(&self, manifest: &Value) -> Result<Value> {
        let object = self.cluster.apply_value(manifest).await?;
        self.settled(&object).await
    }

    /// Waits until the object is Ready, Synced and UpToDate at its current generation.
    pub async fn settled(&self, object: &Value) -> Result<Value> {
        let holds = |object: &Value| {
            ["Ready", "Synced", "UpToDate"]
                .iter()
                .all(|name| is_current(object, name, "True"))
        };
        let what = "Ready, Synced and UpToDate";
        Ok(self.cluster.wait_until(object, what, holds).await?)
    }

    /// [`settled`](Self::settled) for each of `objects`.
    pub async fn all_settled(&self, objects: &[Value]) -> Result<Vec<Value>> {
        let mut settled = Vec::new();
        for object in objects {
            settled.push(self.settled(object).await?);
        }
        Ok(settled)
    }

    /// Waits until `Synced` is false with `text` in its message, and returns the whole message.
    pub async fn failure(&self, object: &Value, text: &str) -> Result<String> {
        let holds = |object: &Value| {
            is_current(object, "Synced", "False") && message(object, "Synced").contains(text)
        };
        let what = format!("a failure that says {text:?}");
        let failed = self.cluster.wait_until(object, &what, holds).await?;
        Ok(message(&failed, "Synced").into())
    }

    /// Merges `fields` into `forProvider`; a null removes one.
    pub async fn edit(&self, object: &Value, fields: Value) -> Result<Value> {
        let patch = json!({"spec": {"forProvider": fields}});
        Ok(self.cluster.patch(object, patch).await?)
    }

    /// Sets an annotation; a null removes it.
    pub async fn annotate(
        &self,
        object: &Value,
        name: &str,
        value: impl Into<Value>,
    ) -> Result<Value> {
        let patch = json!({"metadata": {"annotations": {name: value.into()}}});
        Ok(self.cluster.patch(object, patch).await?)
    }

    /// Asks for a reconcile, and returns the object once that has been handled.
    pub async fn reconcile(&self, object: &Value) -> Result<Value> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let token = format!("request {}", COUNT.fetch_add(1, Ordering::Relaxed));
        self.annotate(object, "crossplane.io/reconcile-requested-at", &*token)
            .await?;
        let is_handled = |now: &Value| now["status"]["lastHandledReconcileAt"] == token;
        Ok(self.cluster.wait_until(object, &token, is_handled).await?)
    }

    /// Deletes the object and waits until it is gone.
    pub async fn remove(&self, object: &Value) -> Result {
        self.cluster.delete(object).await?;
        Ok(self.cluster.wait_gone(object).await?)
    }

    /// Writes a Secret in the rig's namespace.
    pub async fn secret(&self, name: &str, data: Value) -> Result<Value> {
        let mut secret = self.secret_at(name);
        secret["stringData"] = data;
        Ok(self.cluster.apply_value(&secret).await?)
    }

    /// The address of a Secret in the rig's namespace.
    pub fn secret_at(&self, name: &str) -> Value {
        object("v1", "Secret", &self.namespace, name)
    }

    /// What a cluster-scoped object's `...SecretRef` holds.
    pub fn key_ref(&self, name: &str, key: &str) -> Value {
        json!({"namespace": self.namespace, "name": name, "key": key})
    }

    /// The Secret with the state of `object`, if there is one.
    pub async fn state_secret(&self, object: &Value) -> Result<Option<Value>> {
        let kind = text(&object["kind"]).to_lowercase();
        let prefix = format!("upjet-state-{kind}-{}-", name(object));
        let secrets = self.cluster.list("v1", "Secret", &self.namespace).await?;
        Ok(secrets
            .into_iter()
            .find(|secret| name(secret).starts_with(&prefix)))
    }

    /// Writes a ProviderConfig and a ClusterProviderConfig called `name`, and the Secret that holds
    /// their block.
    pub async fn provider_config(&self, name: &str, secret: &str, block: &Value) -> Result {
        self.secret(secret, json!({"json": block.to_string()}))
            .await?;
        for (root, kind) in CONFIG_KINDS {
            let api_version = format!("{}.{root}/v1beta1", self.namespace);
            let mut config = object(&api_version, kind, "", name);
            let secret_ref = self.key_ref(secret, "json");
            config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": secret_ref}});
            self.cluster.apply_value(&config).await?;
        }
        Ok(())
    }

    /// The program with `verb` and the flags that name this provider and cluster.
    pub fn command(&self, verb: &str) -> Command {
        self.program
            .command(verb, self.dir.path(), &self.plugin_dir, &self.kubeconfig)
    }

    /// Starts one more controller like the first, and waits until it is ready.
    pub async fn replica(&self) -> Result<Process> {
        let mut command = self.command("run");
        command.arg("--debug").args(&self.flags);
        let replica = Process::spawn(command)?;
        replica.wait_ready().await?;
        Ok(replica)
    }

    /// Ends the controller. After any signal but a kill, it must exit cleanly.
    pub async fn stop(&self, signal: Signal) -> Result {
        self.controller.signal(signal)?;
        let status = self.controller.wait(TIMEOUT).await?;
        assert!(
            status.success() || signal == Signal::Kill,
            "{status}\n{}",
            self.controller.output()
        );
        Ok(())
    }

    /// Sends SIGTERM to a controller with running operations, and waits until it reports itself
    /// unready. From then on it starts nothing new.
    pub async fn begin_shutdown(&self) -> Result {
        let address = self.controller.address_of("/readyz").await?;
        let url = format!("http://{address}/readyz");
        self.controller.signal(Signal::Term)?;
        until("the controller to turn unready", || async {
            Ok(upjet_testkit::http_get(&url).await?.status == 503)
        })
        .await
    }

    /// Starts a controller in place of one that has stopped.
    pub async fn resume(&mut self) -> Result {
        self.controller = self.replica().await?;
        Ok(())
    }

    /// Stops the controller gracefully and starts another.
    pub async fn restart(&mut self) -> Result {
        self.stop(Signal::Term).await?;
        self.resume().await
    }

    /// How many reconciles the controller has finished for objects of the same kind as `object`.
    pub async fn reconciles(&self, object: &Value) -> Result<usize> {
        let api_version = text(&object["apiVersion"]);
        let kind = text(&object["kind"]);
        let series = format!("upjet_reconciles_total{{gvk=\"{api_version}, Kind={kind}\"}}");
        Ok(self.controller.metric(&series).await? as usize)
    }

    /// Waits for `count` more polls of each of `objects`, without touching them.
    ///
    /// Metrics count reconciles by kind, so this waits for `count` rounds of all the objects of
    /// each kind. Work on another object of the kind shortens the wait: on a rig that tests share,
    /// use [`reconcile`](Self::reconcile) to be sure of one.
    pub async fn polls(&self, objects: &[&Value], count: usize) -> Result {
        let mut before = Vec::new();
        for object in objects {
            before.push(self.reconciles(object).await?);
        }
        for (object, before) in objects.iter().zip(before) {
            until("more polls", || async {
                let others = self.others_polled(object).await?;
                // Jitter can put each of the others one poll ahead.
                let wanted = before + count + others * (count + 1);
                Ok(self.reconciles(object).await? >= wanted)
            })
            .await?;
        }
        Ok(())
    }

    /// How many other objects of the same kind as `object` are polled at the rig's interval.
    async fn others_polled(&self, object: &Value) -> Result<usize> {
        let api_version = text(&object["apiVersion"]);
        let kind = text(&object["kind"]);
        let mut others = self.cluster.list(api_version, kind, "").await?;
        others.retain(|other| {
            name(other) != name(object)
                && annotation(other, "crossplane.io/paused") != "true"
                && annotation(other, "crossplane.io/poll-interval").is_empty()
        });
        Ok(others.len())
    }

    /// This controller's writes to the API server since `mark`, without Leases.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<Request>> {
        let mut writes = self.requests_since(mark)?;
        writes.retain(|request| request.is_write() && request.resource != "leases");
        Ok(writes)
    }

    /// This controller's requests to the API server since `mark`.
    pub fn requests_since(&self, mark: Mark) -> Result<Vec<Request>> {
        let user = format!("system:serviceaccount:{}:controller", self.namespace);
        let mut requests = self.cluster.requests_since(mark)?;
        requests.retain(|request| request.user == user);
        Ok(requests)
    }

    /// Waits until the provider configs count their users, which is the last write that new objects
    /// cause.
    pub async fn quiesce(&self) -> Result {
        for (root, kind) in CONFIG_KINDS {
            let api_version = format!("{}.{root}/v1beta1", self.namespace);
            until("provider configs to count their users", || async {
                let usages = self
                    .cluster
                    .list(&api_version, "ProviderConfigUsage", &self.namespace)
                    .await?;
                let configs = self.cluster.list(&api_version, kind, "").await?;
                Ok(configs.iter().all(|it| counts_its_users(it, kind, &usages)))
            })
            .await?;
        }
        Ok(())
    }

    /// Asserts that polls and a restart write nothing to the API server, and that polls start no
    /// process. Take a mark of the backend before, and check it after.
    pub async fn assert_silence(&mut self, objects: &[&Value]) -> Result {
        self.quiesce().await?;
        self.polls(objects, 1).await?;
        let mark = self.cluster.mark();
        let plugins = self.controller.children();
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
        let last = &lines[lines.len().saturating_sub(40)..];
        println!("--- the controller's last lines ---\n{}", last.join("\n"));
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn is_current(object: &Value, name: &str, status: &str) -> bool {
    let condition = condition(object, name);
    condition["status"] == status
        && condition["observedGeneration"] == object["metadata"]["generation"]
}

fn counts_its_users(config: &Value, kind: &str, usages: &[Value]) -> bool {
    let users = usages
        .iter()
        .map(|usage| &usage["providerConfigRef"])
        .filter(|used| used["name"] == name(config))
        .filter(|used| used["kind"].is_null() || used["kind"] == kind);
    let counted = config["status"]["users"].as_u64().unwrap_or(0);
    counted == users.count() as u64 && config["metadata"]["finalizers"].is_array()
}
