//! From the real Go upjet provider in `benches/peer` to ours, and back.
//!
//! `benches/peer/check` builds it and runs this.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_e2e::{EXTERNAL_NAME, Program, Result, Rig, annotation, until};
use upjet_testkit::{Cluster, Process, Signal, condition};

/// The peer's cloud, which is a directory.
struct Backend(TempDir);

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn start_go(cluster: &Cluster) -> Result<Process> {
    let mut command = Command::new(in_repository("target/peer/provider"));
    command
        .args(["--poll", "1s", "--kubeconfig"])
        .arg(cluster.controller_kubeconfig());
    Ok(Process::spawn(command)?)
}

/// What `upjet init` makes of the Go provider's source.
fn inferred_definition() -> Result<Vec<u8>> {
    let mut init = Command::new(env!("CARGO_BIN_EXE_upjet"));
    init.args("init --source upjet/peer --plugin-dir plugins --from-source".split(' '));
    init.arg(in_repository("benches/peer"));
    let output = init.current_dir(in_repository("target/peer")).output()?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}

/// A rig whose controller is the Go provider, on its own CRDs.
async fn go_rig(backend: &Backend) -> Result<Rig> {
    let cluster = Cluster::shared().await?;
    let dir = TempDir::new()?;
    let crds = std::fs::read_dir(in_repository("target/peer/crds"));
    for crd in crds.map_err(|error| format!("run benches/peer/build first: {error}"))? {
        cluster
            .apply(&std::fs::read_to_string(crd?.path())?)
            .await?;
    }
    std::fs::write(dir.path().join("provider.yaml"), inferred_definition()?)?;
    let flags = "--poll=1s --namespace=peer";
    let rig = Rig {
        program: Program::Upjet(env!("CARGO_BIN_EXE_upjet")),
        cluster,
        namespace: "peer".into(),
        controller: start_go(cluster)?,
        dir,
        plugin_dir: in_repository("target/peer/plugins"),
        kubeconfig: cluster.controller_kubeconfig().into(),
        flags: flags
            .split(' ')
            .chain(Rig::ANY_PORTS)
            .map(String::from)
            .collect(),
    };
    rig.provider_config(
        "default",
        "credentials",
        &json!({"directory": backend.0.path()}),
    )
    .await?;
    rig.secret("login", json!({"password": "hunter2"})).await?;
    Ok(rig)
}

/// A network and three databases in each scope, with names that start with `prefix`.
fn manifests(rig: &Rig, prefix: &str) -> Vec<Value> {
    let scopes = [
        (Rig::manifest as fn(&Rig, &str, &str, Value) -> Value, "c"),
        (Rig::namespaced, "n"),
    ];
    let in_scope = |(manifest, scope): (fn(&Rig, &str, &str, Value) -> Value, &str)| {
        let name = |rest: &str| format!("{prefix}-{scope}-{rest}");
        let secret = |mut reference: Value| {
            if scope == "c" {
                reference["namespace"] = "peer".into();
            }
            reference
        };
        let full = json!({
            "forProvider": {
                "networkIdRef": {"name": name("network")},
                "passwordSecretRef": secret(json!({"name": "login", "key": "password"})),
                "policy": r#"${jsonencode({path = "<$${user}>", allow = ["read"], weight = 1.50})}"#,
                "backup": {"days": 7},
                "tags": {"team": "shop"},
            },
            "writeConnectionSecretToRef": secret(json!({"name": name("full")})),
        });
        let network = json!({"forProvider": {"cidr": "10.0.0.0/16", "tags": {"team": "shop"}}});
        [
            manifest(rig, "cloud/Network", &name("network"), network),
            manifest(rig, "cloud/Database", &name("full"), full),
            manifest(
                rig,
                "cloud/Database",
                &name("bare"),
                json!({"forProvider": {}}),
            ),
            manifest(
                rig,
                "cloud/Database",
                &name("seeded"),
                json!({"forProvider": {}, "initProvider": {"size": 20}}),
            ),
        ]
    };
    scopes.into_iter().flat_map(in_scope).collect()
}

impl Backend {
    fn calls(&self) -> Vec<String> {
        std::fs::read_to_string(self.0.path().join("calls"))
            .unwrap_or_default()
            .lines()
            .map(String::from)
            .collect()
    }

    fn writes_since(&self, mark: usize) -> Vec<String> {
        let mut writes: Vec<_> = self
            .calls()
            .into_iter()
            .skip(mark)
            .filter(|call| !call.starts_with("read"))
            .collect();
        writes.sort();
        writes
    }

    /// Waits until each of `objects` has been read three more times.
    async fn polls(&self, objects: &[Value]) -> Result {
        let mark = self.calls().len();
        until("three reads of each resource", || async {
            let calls = self.calls();
            Ok(each("read", objects)
                .iter()
                .all(|read| calls[mark..].iter().filter(|it| *it == read).count() >= 3))
        })
        .await
    }
}

/// The backend's record of one call for each of `objects`.
fn each(verb: &str, objects: &[Value]) -> Vec<String> {
    let call = |object: &Value| {
        format!(
            "{verb} {} {}",
            object["kind"].as_str().unwrap().to_lowercase(),
            annotation(object, EXTERNAL_NAME)
        )
    };
    let mut calls: Vec<_> = objects.iter().map(call).collect();
    calls.sort();
    calls
}

/// Waits for what both providers show of a healthy object, and returns the objects as they are
/// then.
async fn healthy(rig: &Rig, objects: &[Value]) -> Result<Vec<Value>> {
    let holds = |object: &Value| {
        ["Ready", "Synced"]
            .iter()
            .all(|name| condition(object, name)["status"] == "True")
            && object["status"]["atProvider"]["id"] == annotation(object, EXTERNAL_NAME)
    };
    let mut current = Vec::new();
    for object in objects {
        current.push(
            rig.cluster
                .wait_until(object, "Ready and Synced", holds)
                .await?,
        );
    }
    Ok(current)
}

async fn create(rig: &Rig, backend: &Backend, manifests: &[Value]) -> Result<Vec<Value>> {
    for manifest in manifests {
        rig.cluster.apply_value(manifest).await?;
    }
    backend.polls(&healthy(rig, manifests).await?).await?;
    healthy(rig, manifests).await
}

async fn connection_secrets(rig: &Rig, objects: &[Value]) -> Result<Vec<BTreeMap<String, String>>> {
    let mut secrets = Vec::new();
    for name in objects
        .iter()
        .filter_map(|object| object["spec"]["writeConnectionSecretToRef"]["name"].as_str())
    {
        secrets.push(rig.cluster.secret("peer", name).await?);
        assert_eq!(
            secrets[secrets.len() - 1].keys().collect::<Vec<_>>(),
            ["attribute.password", "attribute.token"]
        );
    }
    Ok(secrets)
}

/// The running provider updates each of `objects` once, and deletes those that are `doomed`.
async fn assert_in_charge(
    rig: &Rig,
    backend: &Backend,
    objects: &[Value],
    doomed: &[Value],
) -> Result {
    let mark = backend.calls().len();
    for object in objects {
        rig.edit(object, json!({"tags": {"edition": mark.to_string()}}))
            .await?;
    }
    until("the updates", || async {
        Ok(backend.writes_since(mark).len() >= objects.len())
    })
    .await?;
    backend.polls(objects).await?;
    assert_eq!(backend.writes_since(mark), each("update", objects));

    let mark = backend.calls().len();
    for object in doomed {
        rig.cluster.delete(object).await?;
    }
    for object in doomed {
        rig.cluster.wait_gone(object).await?;
    }
    assert_eq!(backend.writes_since(mark), each("delete", doomed));
    Ok(())
}

#[tokio::test]
async fn objects_pass_from_go_to_us_and_back_without_a_write_to_the_backend() -> Result {
    let backend = Backend(TempDir::new()?);
    let mut rig = go_rig(&backend).await?;
    let mut originals = manifests(&rig, "go");
    // Go adopts this one without ever setting its password.
    std::fs::write(
        backend.0.path().join("database.adopted.json"),
        r#"{"name": "adopted", "size": 10}"#,
    )?;
    let password = json!({"namespace": "peer", "name": "login", "key": "password"});
    let adopted = json!({"forProvider": {"passwordSecretRef": password}});
    originals.push(rig.manifest("cloud/Database", "adopted", adopted));
    let from_go = create(&rig, &backend, &originals).await?;
    let secrets = connection_secrets(&rig, &from_go).await?;
    rig.stop(Signal::Term).await?;
    println!("--- as Go left them ---\n{}", json!(from_go));

    let mark = backend.calls().len();
    let mut check = rig.command("check");
    check.arg("--detailed-exitcode");
    assert!(Process::run(check).await?.contains("9 unchanged"));
    rig.resume().await?;
    backend.polls(&from_go).await?;
    for before in &from_go {
        let after = rig.settled(before).await?;
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(
            after["metadata"]["finalizers"],
            before["metadata"]["finalizers"]
        );
        assert_eq!(
            annotation(&after, EXTERNAL_NAME),
            annotation(before, EXTERNAL_NAME)
        );
    }
    assert_eq!(backend.writes_since(mark), [""; 0]);
    assert_eq!(connection_secrets(&rig, &from_go).await?, secrets);
    let (doomed, mut objects): (Vec<_>, Vec<_>) = from_go
        .iter()
        .cloned()
        .partition(|object| annotation(object, EXTERNAL_NAME).ends_with("seeded"));
    assert_in_charge(&rig, &backend, &from_go, &doomed).await?;
    objects.extend(create(&rig, &backend, &manifests(&rig, "rust")).await?);
    let secrets = connection_secrets(&rig, &objects).await?;
    rig.stop(Signal::Term).await?;

    let mark = backend.calls().len();
    rig.controller = start_go(rig.cluster)?;
    backend.polls(&objects).await?;
    healthy(&rig, &objects).await?;
    assert_eq!(backend.writes_since(mark), [""; 0]);
    assert_eq!(connection_secrets(&rig, &objects).await?, secrets);
    assert_in_charge(&rig, &backend, &objects, &objects).await
}
