//! An object is bound to one resource: never a stranger's, and never a second one.
//!
//! Each test looks at the backend or at Secrets, and not only at conditions.

mod conflicts;
mod credentials;
mod databases;
mod deletion;
mod external_names;
mod faulty_reads;
mod regions;
mod replacement;
mod restores;
mod upgrade;

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use upjet_e2e::{Result, Rig, Setup, message};
use upjet_testkit::{Mark, Moto, Proxy, Vault, condition};

use crate::provider;

const ALLOW_REPLACEMENT: &str = "upjet.rs/allow-replacement";
const STATE: &str = "upjet.rs/state";

/// With so short a grace, a resource that is not found counts as missing at once.
const AWS_KINDS: &str = "
resources:
  aws_vpc: {group: ec2, kind: VPC, creationGrace: 1s}
  aws_subnet: {group: ec2, creationGrace: 1s, references: {vpc_id: {type: aws_vpc}}}
  aws_ebs_encryption_by_default: {group: ec2, kind: DefaultEncryption}
  aws_ebs_snapshot_copy: {group: ec2, kind: SnapshotCopy}
  aws_key_pair: {group: ec2, kind: KeyPair}
  aws_launch_template: {group: ec2, kind: LaunchTemplate}
  aws_ec2_fleet: {group: ec2, kind: Fleet}
  aws_iam_role: {externalName: {argument: name}}
  aws_dynamodb_table: {externalName: {argument: name}}
  aws_rds_cluster:
    externalName: {argument: cluster_identifier}
    # The emulator reports this block for every cluster, with nothing in it.
    ignoreChanges: [scaling_configuration]
";

const VAULT_KINDS: &str = "
resources:
  vault_policy: {group: vault, kind: Policy}
  vault_identity_entity: {group: vault, kind: Entity, creationGrace: 1s}
  vault_pki_secret_backend_root_cert: {group: vault, kind: RootCert}
  vault_pki_secret_backend_cert:
    group: vault
    kind: Cert
    connectionDetails: {serial: '{{ .state.serial_number }}'}
";

/// An aws provider for a test that changes its config or restarts it.
fn aws_provider(proxy: &Proxy) -> Setup {
    provider("aws", AWS_KINDS)
        .credentials(proxy.provider_config())
        .flags(&["--max-reconcile-rate", "100"])
}

/// The aws provider that the other tests share. It polls once an hour.
async fn aws() -> Result<(&'static Rig, &'static Moto, &'static Proxy)> {
    static RIG: OnceCell<(Rig, Proxy)> = OnceCell::const_new();
    let moto = Moto::shared().await?;
    let start = || async {
        let proxy = Proxy::start(moto).await?;
        let rig = aws_provider(&proxy).poll("1h").start().await?;
        // A static is never dropped.
        std::fs::remove_dir_all(rig.dir.path())?;
        Result::Ok((rig, proxy))
    };
    let (rig, proxy) = RIG.get_or_try_init(start).await?;
    Ok((rig, moto, proxy))
}

async fn vault_provider(vault: &Vault) -> Result<Rig> {
    let setup = provider("vault", VAULT_KINDS).credentials(vault.provider_config());
    setup.start().await
}

/// Creates a cluster-scoped object with this `forProvider`, and waits until it has settled.
async fn create(rig: &Rig, kind: &str, name: &str, for_provider: Value) -> Result<Value> {
    rig.settled(&rig.apply(kind, name, for_provider).await?)
        .await
}

fn annotated(mut manifest: Value, name: &str, value: &str) -> Value {
    manifest["metadata"]["annotations"][name] = value.into();
    manifest
}

/// The ID of the resource that the object last observed.
fn id(object: &Value) -> &str {
    let id = object["status"]["atProvider"]["id"].as_str();
    id.unwrap_or_default()
}

/// Whether `Synced` is false with `text` in its message.
fn says(object: &Value, text: &str) -> bool {
    condition(object, "Synced")["status"] == "False" && message(object, "Synced").contains(text)
}

/// Waits until the object stops with `text`. Fails as soon as `harm` lists a write.
async fn stops_without(
    rig: &Rig,
    object: &Value,
    text: &str,
    harm: impl Fn() -> Vec<String>,
) -> Result<Value> {
    let has_acted = |now: &Value| says(now, text) || !harm().is_empty();
    let stopped = rig.cluster.wait_until(object, text, has_acted).await?;
    assert_eq!(harm(), [""; 0], "it should have stopped with {text:?}");
    Ok(stopped)
}

/// The actions of the writes to AWS since `mark` that hold `text`.
fn aws_writes(proxy: &Proxy, mark: Mark, text: &str) -> Vec<String> {
    let mut writes = proxy.writes_since(mark);
    writes.retain(|call| call.body.contains(text));
    writes.into_iter().map(|call| call.action).collect()
}

/// The paths that the provider wrote to in Vault since `mark`, if they hold `text`.
fn vault_writes(vault: &Vault, mark: Mark, text: &str) -> Vec<String> {
    let mut writes = vault.writes_since(mark).expect("the audit log is readable");
    writes.retain(|path| path.contains(text));
    writes
}

/// The texts of all elements called `name` in a reply from AWS.
fn elements(reply: &str, name: &str) -> Vec<String> {
    let tag = format!("<{name}>");
    let starts = reply.split(&tag).skip(1);
    let texts = starts.filter_map(|rest| rest.split('<').next());
    texts.map(str::to_owned).collect()
}

/// The sorted IDs of the VPCs with this range, in the default account and region.
async fn vpcs(moto: &Moto, range: &str) -> Result<Vec<String>> {
    let filter = [("Filter.1.Name", "cidr"), ("Filter.1.Value.1", range)];
    let mut ids = elements(&moto.query("ec2", "DescribeVpcs", &filter).await?, "vpcId");
    ids.sort();
    Ok(ids)
}

/// Creates a VPC that no object manages, and returns its ID.
async fn unmanaged_vpc(moto: &Moto, range: &str) -> Result<String> {
    let parameters = [("CidrBlock", range)];
    let reply = moto.query("ec2", "CreateVpc", &parameters).await?;
    Ok(elements(&reply, "vpcId").remove(0))
}

/// The manifest of a password that is published in the Secret of the same name.
fn password_manifest(rig: &Rig, name: &str) -> Value {
    let spec = json!({"forProvider": {"length": 20}, "writeConnectionSecretToRef": {"name": name}});
    rig.namespaced("random/Password", name, spec)
}

/// Asserts that the connection Secret and the state Secret of `object` both hold `password`.
async fn assert_holds_password(rig: &Rig, object: &Value, password: &str) -> Result {
    assert_eq!(published_password(rig, object).await?, password);
    let secret = rig.state_secret(object).await?.ok_or("no state Secret")?;
    let name = upjet_e2e::name(&secret);
    let stored = rig.cluster.secret(&rig.namespace, name).await?;
    let envelope: Value = serde_json::from_str(&stored["state"])?;
    assert_eq!(envelope["data"]["state"]["result"], password);
    Ok(())
}

async fn published_password(rig: &Rig, object: &Value) -> Result<String> {
    let name = upjet_e2e::name(object);
    let mut secret = rig.cluster.secret(&rig.namespace, name).await?;
    Ok(secret.remove("attribute.result").ok_or("no password")?)
}

/// The object without its status and the metadata that the API server assigns.
fn backup(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let mut copy = object.clone();
    copy["metadata"] = json!({});
    for kept in [
        "name",
        "namespace",
        "labels",
        "annotations",
        "finalizers",
        "ownerReferences",
    ] {
        if let Some(value) = metadata.get(kept) {
            copy["metadata"][kept] = value.clone();
        }
    }
    if let Some(members) = copy.as_object_mut() {
        members.remove("status");
    }
    copy
}

/// Runs kubectl with `arguments` on a file that holds `object`.
async fn kubectl(rig: &Rig, arguments: &[&str], object: &Value) -> Result {
    let file = rig.dir.path().join("object.json");
    std::fs::write(&file, object.to_string())?;
    let mut command = std::process::Command::new(rig.cluster.kubectl());
    command.args(arguments).arg("--filename").arg(file);
    command.arg("--kubeconfig").arg(rig.cluster.kubeconfig());
    command.arg("--cache-dir").arg(rig.dir.path().join("cache"));
    upjet_testkit::Process::run(command).await?;
    Ok(())
}
