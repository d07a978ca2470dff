//! Command lines and readiness of the control plane's programs.

use std::{ops::ControlFlow, path::Path, process::Command};

use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::{Cluster, access, audit};
use crate::{
    Group, Process, Result, Signal, TIMEOUT, error::Context, eventually, free_port, http_get, net,
    object, program, scratch, wait::poll,
};

pub(super) struct Etcd {
    url: String,
    port: u16,
    process: Mutex<Option<Process>>,
}

impl Etcd {
    pub(super) async fn start(dir: &Path) -> Result<Self> {
        let port = free_port()?;
        Ok(Self {
            url: format!("http://127.0.0.1:{port}"),
            port,
            process: Mutex::new(Some(Self::launch(dir, port).await?)),
        })
    }

    /// Copies the data as a power cut would leave it.
    pub(super) async fn back_up(&self, dir: &Path) -> Result<()> {
        let process = self.process.lock().await;
        let signal = |signal| process.iter().try_for_each(|it| it.signal(signal));
        signal(Signal::Stop)?;
        let copied = copy(dir, "etcd", "etcd-backup").await;
        signal(Signal::Cont).and(copied)
    }

    pub(super) async fn restore(&self, dir: &Path) -> Result<()> {
        let mut process = self.process.lock().await;
        *process = None;
        copy(dir, "etcd-backup", "etcd").await?;
        *process = Some(Self::launch(dir, self.port).await?);
        Ok(())
    }

    async fn launch(dir: &Path, port: u16) -> Result<Process> {
        let mut command = command("etcd", dir).await?;
        let url = format!("http://127.0.0.1:{port}");
        command
            .args([
                "--data-dir=etcd",
                "--unsafe-no-fsync",
                "--listen-peer-urls=http://127.0.0.1:0",
            ])
            // A lone member still waits for one election timeout before it leads.
            .args(["--heartbeat-interval=50", "--election-timeout=250"])
            .args([
                "--listen-client-urls",
                &url,
                "--advertise-client-urls",
                &url,
            ]);
        let process = Process::spawn(command)?;
        process.wait_listening(port).await?;
        // etcd listens at once, and answers when it has elected itself.
        let health = format!("{url}/health");
        eventually("etcd to be healthy", || async {
            http_get(&health).await?.success(&health)
        })
        .await?;
        Ok(process)
    }

    pub(super) async fn compact(&self) -> Result<()> {
        // A write of our own moves the revision past the one that watchers hold. The key is
        // "testkit" in base64.
        let written = self.call("put", json!({"key": "dGVzdGtpdA=="})).await?;
        self.call(
            "compaction",
            json!({"revision": written["header"]["revision"], "physical": true}),
        )
        .await
        .map(drop)
    }

    /// Writes each value as JSON under its key.
    pub(super) async fn put(&self, entries: impl Iterator<Item = (String, Value)>) -> Result<()> {
        // etcd takes 128 operations and 1.5 MiB in one transaction.
        const BATCH: usize = 100;
        let base64 = |text: String| ByteString(text.into_bytes());
        let mut puts = entries.map(|(key, value)| {
            json!({"requestPut": {"key": base64(key), "value": base64(value.to_string())}})
        });
        loop {
            let batch: Vec<_> = puts.by_ref().take(BATCH).collect();
            if batch.is_empty() {
                return Ok(());
            }
            self.call("txn", json!({"success": batch})).await?;
        }
    }

    async fn call(&self, method: &str, request: Value) -> Result<Value> {
        let url = format!("{}/v3/kv/{method}", self.url);
        let answer = net::fetch(http::Request::post(&url), request.to_string())
            .await?
            .success(&url)?;
        serde_json::from_str(&answer).cannot("read etcd's answer")
    }
}

pub(super) async fn start_api_server(cluster: &Cluster) -> Result<Process> {
    let dir = cluster.dir.path();
    scratch::write(&dir.join("audit-policy.json"), audit::policy().to_string())?;
    let mut command = command("kube-apiserver", dir).await?;
    command
        .args([
            "--etcd-servers",
            &cluster.etcd.url,
            "--secure-port",
            &cluster.access.port.to_string(),
        ])
        .args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ])
        .args([
            "--cert-dir=.",
            "--tls-cert-file",
            access::CERTIFICATE,
            "--tls-private-key-file",
            access::KEY,
        ])
        .args([
            "--token-auth-file",
            access::TOKENS,
            "--authorization-mode=RBAC",
        ])
        .args([
            "--service-account-key-file",
            access::CERTIFICATE,
            "--service-account-signing-key-file",
            access::KEY,
        ])
        .args([
            "--service-account-issuer=https://127.0.0.1",
            "--service-cluster-ip-range=10.0.0.0/24",
        ])
        .args([
            "--disable-admission-plugins=ServiceAccount",
            "--enable-priority-and-fairness=false",
        ])
        // Rotation would move the lines that marks point at.
        .args([
            "--audit-policy-file=audit-policy.json",
            "--audit-log-path",
            audit::LOG,
            "--audit-log-maxsize=100000",
        ]);
    let process = Process::spawn(command)?;
    let rest = cluster.rest();
    poll(TIMEOUT, "kube-apiserver to be ready", || async {
        process.check_running()?;
        let ready = async {
            rest.text(http::Request::get("/readyz"), Vec::new()).await?;
            // The server creates this namespace in the background.
            rest.get("/api/v1/namespaces/default").await
        };
        Ok(match ready.await {
            Ok(_) => ControlFlow::Break(()),
            Err(error) => ControlFlow::Continue(format!("{error:?}")),
        })
    })
    .await?;
    Ok(process)
}

pub(super) async fn start_controller_manager(cluster: &Cluster) -> Result<Process> {
    let mut command = command("kube-controller-manager", cluster.dir.path()).await?;
    command
        .args([
            "--controllers=garbagecollector,namespace",
            "--leader-elect=false",
            "--secure-port=0",
        ])
        .args(["--kube-api-qps=500", "--kube-api-burst=500", "--kubeconfig"])
        .arg(&cluster.access.manager_kubeconfig);
    let process = Process::spawn(command)?;
    // The collector is at work once it has deleted an object whose owner does not exist.
    let mut orphan = object("v1", "ConfigMap", "kube-system", "testkit-orphan");
    orphan["metadata"]["ownerReferences"] =
        json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "absent", "uid": "absent"}]);
    cluster.apply_value(&orphan).await?;
    poll(TIMEOUT, "the garbage collector to start", || async {
        process.check_running()?;
        Ok(match cluster.find(&orphan).await? {
            Some(_) => ControlFlow::Continue(process.tail()),
            None => ControlFlow::Break(()),
        })
    })
    .await?;
    Ok(process)
}

/// Makes the folder `to` in `dir` a copy of `from`.
async fn copy(dir: &Path, from: &str, to: &str) -> Result<()> {
    let mut command = Command::new("/bin/sh");
    command.args([
        "-c",
        r#"test -d "$0" && rm -rf "$1" && cp -R "$0" "$1""#,
        from,
        to,
    ]);
    command.current_dir(dir);
    Process::run(command).await.map(drop)
}

async fn command(name: &str, dir: &Path) -> Result<Command> {
    let mut command = Command::new(program(Group::Base, name).await?);
    // Collecting garbage less often trades memory for CPU, which tests are shorter of.
    command.current_dir(dir).env("GOGC", "300");
    // At that setting the API server would grow by nearly 2 GB for each 10,000 managed resources.
    command.env("GOMEMLIMIT", "10GiB");
    Ok(command)
}
