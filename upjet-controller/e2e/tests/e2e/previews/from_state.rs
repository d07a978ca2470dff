//! OpenTofu makes resources, and `import --from-state` moves them here.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, annotation, name, tofu::Workspace};
use upjet_testkit::{Group, Moto, Process, Proxy, Vault};

use super::{assert_says, preview};
use crate::provider;

const VAULT_KINDS: &str = "
resources:
  vault_approle_auth_backend_role:
    references:
      backend: {type: vault_auth_backend, attribute: path}
      token_policies: {type: vault_policy}
  vault_approle_auth_backend_role_secret_id:
    references: {role_name: {type: vault_approle_auth_backend_role, attribute: role_name}}
  vault_auth_backend:
  vault_identity_entity:
  vault_identity_group: {references: {member_entity_ids: {type: vault_identity_entity}}}
  vault_kv_secret_v2: {references: {mount: {type: vault_mount}}}
  vault_mount:
  vault_password_policy:
  vault_pki_secret_backend_cert:
  vault_pki_secret_backend_role:
  vault_pki_secret_backend_root_cert: {references: {backend: {type: vault_mount}}}
  vault_policy: {externalName: {argument: name}}
  vault_transit_secret_backend_key:
";

const AWS_KINDS: &str = "
resources:
  aws_cloudwatch_log_group:
  aws_db_subnet_group:
  aws_dynamodb_table:
  aws_ecr_repository:
  aws_iam_access_key: {references: {user: {type: aws_iam_user}}}
  aws_iam_policy:
  aws_iam_role: {externalName: {argument: name}}
  aws_iam_role_policy:
    externalName: {argument: name, template: '{{ .parameters.role }}:{{ .external_name }}'}
    references: {role: {type: aws_iam_role}}
  aws_iam_role_policy_attachment: {references: {policy_arn: {type: aws_iam_policy, attribute: arn}}}
  aws_iam_user:
  aws_internet_gateway:
  aws_kms_alias:
  aws_kms_key:
  aws_launch_configuration:
  aws_network_interface: {references: {security_groups: {type: aws_security_group}}}
  aws_route:
  aws_route_table:
  aws_route_table_association:
  aws_s3_bucket: {externalName: {argument: bucket}}
  aws_s3_bucket_versioning: {references: {bucket: {type: aws_s3_bucket}}}
  aws_s3_object:
  aws_secretsmanager_secret:
  aws_secretsmanager_secret_version:
  aws_security_group:
  aws_ssm_parameter:
  aws_subnet: {references: {vpc_id: {type: aws_vpc}}}
  aws_vpc:
  aws_vpc_security_group_ingress_rule:
";

const ONE_MOUNT: &str = "resource \"vault_mount\" \"gone\" {\npath = \"gone\"\ntype = \"kv\"\n}";

const HASHED_SCRIPT: &str = r#"resource "aws_launch_configuration" "web" {
  image_id      = "ami-12c6146b"
  instance_type = "t3.micro"
  user_data     = "echo hello"
}"#;

/// A workspace in which OpenTofu has applied the fixture for `plugin`.
async fn applied(group: Group, plugin: &str, block: &Value) -> Result<Workspace> {
    let workspace = Workspace::new(group, plugin, block).await?;
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/from_state")
        .join(plugin);
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(fixture.join(".")).arg(workspace.dir());
    Process::run(copy).await?;
    workspace.run("fmt", &["-check", "-recursive"]).await?;
    workspace.run("get", &[]).await?;
    workspace
        .run("apply", &["-auto-approve", "-parallelism=32"])
        .await?;
    Ok(workspace)
}

fn state_file(workspace: &Workspace) -> String {
    workspace
        .dir()
        .join("terraform.tfstate")
        .display()
        .to_string()
}

/// The attributes of the first instance of this type.
fn attributes(workspace: &Workspace, type_name: &str) -> Result<Value> {
    let state: Value = serde_json::from_slice(&fs::read(state_file(workspace))?)?;
    let mut blocks = state["resources"].as_array().into_iter().flatten();
    let block = blocks.find(|it| it["type"] == type_name).ok_or(type_name)?;
    Ok(block["instances"][0]["attributes"].clone())
}

/// Imports, plans and applies the state. Returns the managed resources once they have settled.
async fn take_over(
    rig: &Rig,
    workspace: &Workspace,
    flags: &[&str],
    count: usize,
) -> Result<Vec<Value>> {
    let state = state_file(workspace);
    let arguments = [
        &["--from-state", &state, "--removed-blocks=removed.tf"],
        flags,
    ]
    .concat();
    let imported = preview(rig, "import", &arguments)?;
    assert_eq!(imported.code, Some(0), "{}", imported.errors);
    assert_eq!(
        imported.errors.matches("warning:").count(),
        1,
        "{}",
        imported.errors
    );
    assert!(
        !imported.out.contains("marker-"),
        "a secret is outside its Secret"
    );

    // The dry run waits until the cluster serves the kinds, and `plan` does not.
    rig.cluster.dry_run(&imported.out).await?;
    fs::write(rig.dir.path().join("imported.yaml"), &imported.out)?;
    let plan = preview(rig, "plan", &["-f", "imported.yaml"])?;
    assert_says(&plan, 0, &[&format!("Plan: {count} unchanged.")]);

    let mut objects = rig.cluster.apply(&imported.out).await?;
    objects.retain(|object| object["kind"] != "Secret");
    rig.all_settled(&objects).await
}

fn at<'a>(objects: &'a [Value], address: &str) -> Result<&'a Value> {
    let mut objects = objects.iter();
    Ok(objects
        .find(|it| annotation(it, "upjet.rs/terraform-address") == address)
        .ok_or(address)?)
}

async fn published(rig: &Rig, object: &Value, attribute: &str) -> Result<Value> {
    let secret = object["spec"]["writeConnectionSecretToRef"]["name"]
        .as_str()
        .ok_or("no Secret")?;
    let mut keys = rig.cluster.secret(&rig.namespace, secret).await?;
    Ok(keys
        .remove(&format!("attribute.{attribute}"))
        .ok_or(attribute)?
        .into())
}

/// Deletes the Secrets with the imported states, which ready objects no longer need.
async fn delete_imported_states(rig: &Rig) -> Result {
    for secret in rig.cluster.list("v1", "Secret", &rig.namespace).await? {
        if secret["type"] == "upjet.rs/imported-state" {
            rig.cluster.delete(&secret).await?;
        }
    }
    Ok(())
}

async fn reconcile_all(rig: &Rig, objects: &[Value]) -> Result<Vec<Value>> {
    futures::future::try_join_all(objects.iter().map(|it| rig.reconcile(it))).await?;
    rig.all_settled(objects).await
}

#[tokio::test]
async fn a_vault_state_moves_whole_with_no_write_and_opentofu_lets_go() -> Result {
    let vault = Vault::start().await?;
    let workspace = applied(Group::Vault, "vault", &vault.provider_config()).await?;
    let setup = provider("vault", VAULT_KINDS).credentials(vault.provider_config());
    let mut rig = setup.poll("1h").start().await?;
    let start = vault.mark();
    let objects = take_over(&rig, &workspace, &[], 105).await?;

    let secret = at(&objects, r#"module.app["blog"].vault_kv_secret_v2.this[3]"#)?;
    assert_eq!(name(secret), "app-blog-this-3");
    assert_eq!(
        secret["spec"]["forProvider"]["mountRef"],
        json!({"name": "app-blog-this"})
    );
    let role = &at(
        &objects,
        r#"vault_approle_auth_backend_role.service["web"]"#,
    )?["spec"]["forProvider"];
    assert_eq!(
        role["tokenPoliciesRefs"],
        json!([{"name": "team-0"}, {"name": "team-1"}])
    );

    delete_imported_states(&rig).await?;
    rig.restart().await?;
    let objects = reconcile_all(&rig, &objects).await?;
    for (address, attribute) in [
        ("vault_pki_secret_backend_cert.web", "private_key"),
        ("vault_approle_auth_backend_role_secret_id.web", "secret_id"),
    ] {
        let original = attributes(&workspace, address.split('.').next().unwrap_or_default())?;
        assert_eq!(
            published(&rig, at(&objects, address)?, attribute).await?,
            original[attribute]
        );
    }
    let root = &at(&objects, "vault_pki_secret_backend_root_cert.root")?["status"]["atProvider"];
    let original = attributes(&workspace, "vault_pki_secret_backend_root_cert")?;
    assert_eq!(root["certificate"], original["certificate"]);

    fs::copy(
        rig.dir.path().join("removed.tf"),
        workspace.dir().join("main.tf"),
    )?;
    let output = workspace.run("apply", &["-auto-approve"]).await?;
    assert!(output.contains("0 destroyed, 105 forgotten"), "{output}");
    let mut writes = vault.writes_since(start)?;
    // The one is a login, and the other is how a secret ID is read.
    writes.retain(|path| path != "auth/token/create" && !path.ends_with("/lookup"));
    assert_eq!(writes, [""; 0]);

    // From here on they are ours to change and to delete.
    let input = secret["spec"]["forProvider"]["dataJsonSecretRef"]["name"]
        .as_str()
        .ok_or("no input")?;
    let rotated = json!({"stringData": {"data_json": r#"{"password":"new"}"#}});
    rig.cluster.patch(&rig.secret_at(input), rotated).await?;
    upjet_e2e::until("the new password", || async {
        let stored = vault.read("blog/data/secret-3").await?.unwrap_or_default();
        Ok(stored["data"]["password"] == "new")
    })
    .await?;
    rig.remove(at(&objects, "vault_policy.team[29]")?).await?;
    assert_eq!(vault.read("sys/policies/acl/team-29").await?, None);
    Ok(())
}

#[tokio::test]
async fn an_aws_state_moves_into_a_namespace_with_no_write() -> Result {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let workspace = applied(Group::Aws, "aws", &proxy.provider_config()).await?;
    let setup = provider("aws", AWS_KINDS).credentials(proxy.provider_config());
    let mut rig = setup.poll("1h").start().await?;
    let start = proxy.mark();
    let objects = take_over(&rig, &workspace, &["--into", &rig.namespace], 29).await?;

    let interface = &at(&objects, "aws_network_interface.web")?["spec"]["forProvider"];
    assert_eq!(interface["securityGroupsRefs"], json!([{"name": "web"}]));
    delete_imported_states(&rig).await?;
    let key = at(&objects, "aws_iam_access_key.ci")?;
    rig.cluster
        .delete(&rig.secret_at("ci.aws-iam-access-key.connection"))
        .await?;
    rig.restart().await?;
    reconcile_all(&rig, &objects).await?;
    assert_eq!(
        published(&rig, key, "secret").await?,
        attributes(&workspace, "aws_iam_access_key")?["secret"]
    );
    assert_eq!(proxy.writes_since(start), []);

    let hashed = Workspace::new(Group::Aws, "aws", &proxy.provider_config()).await?;
    fs::write(hashed.dir().join("main.tf"), HASHED_SCRIPT)?;
    hashed.run("apply", &["-auto-approve"]).await?;
    let imported = preview(&rig, "import", &["--from-state", &state_file(&hashed)])?;
    let object = &rig.cluster.apply(&imported.out).await?[1];
    rig.failure(object, "userData: Terraform's state has only a digest")
        .await?;
    rig.settled(&rig.edit(object, json!({"userData": "echo hello"})).await?)
        .await?;
    Ok(())
}

#[tokio::test]
async fn nothing_is_made_without_the_state_or_in_place_of_a_resource_that_is_not_found() -> Result {
    let vault = Vault::start().await?;
    let workspace = Workspace::new(Group::Vault, "vault", &vault.provider_config()).await?;
    fs::write(workspace.dir().join("main.tf"), ONE_MOUNT)?;
    workspace.run("apply", &["-auto-approve"]).await?;
    vault
        .request("DELETE", "sys/mounts/gone", &Value::Null)
        .await?;
    let setup = provider("vault", "resources: {vault_mount: {}}");
    let rig = setup.credentials(vault.provider_config()).start().await?;
    let imported = preview(&rig, "import", &["--from-state", &state_file(&workspace)])?.out;
    let (secret, object) = imported.rsplit_once("---\n").ok_or("one document")?;

    let mount = rig.cluster.apply_one(object).await?;
    rig.failure(&mount, "with the state from Terraform, does not exist")
        .await?;
    let foreign = rig
        .cluster
        .apply_one(&secret.replace("upjet.rs/imported-state", "upjet.rs/state"))
        .await?;
    rig.failure(&mount, "is not of the type upjet.rs/imported-state")
        .await?;
    rig.cluster.delete(&foreign).await?;
    rig.cluster.apply_one(secret).await?;
    rig.failure(&mount, "is in Terraform's state and was not found")
        .await?;
    let exists = async || {
        Result::Ok(vault.read("sys/mounts").await?.unwrap_or_default()["gone/"].is_object())
    };
    assert!(!exists().await?);

    rig.annotate(&mount, "upjet.rs/allow-create", "true")
        .await?;
    rig.settled(&mount).await?;
    assert!(exists().await?);
    Ok(())
}

#[tokio::test]
async fn a_second_state_with_the_same_address_stops_the_object_and_overwrites_no_secret() -> Result
{
    let rig = provider("random", "resources: {random_password: {}}")
        .start()
        .await?;
    let import = async || {
        let workspace = Workspace::new(Group::Base, "random", &json!({})).await?;
        fs::write(
            workspace.dir().join("main.tf"),
            r#"resource "random_password" "db" { length = 20 }"#,
        )?;
        workspace.run("apply", &["-auto-approve"]).await?;
        let manifests = preview(&rig, "import", &["--from-state", &state_file(&workspace)])?.out;
        Result::Ok((manifests, attributes(&workspace, "random_password")?))
    };
    let ((staging, original), (production, _)) = (import().await?, import().await?);
    let first = rig.cluster.apply(&staging).await?;
    let password = rig.settled(&first[1]).await?;

    rig.cluster.apply(&production).await?;
    rig.failure(&password, "import the other state with --prefix")
        .await?;
    assert_eq!(rig.cluster.get(&first[0]).await?["data"], first[0]["data"]);
    rig.cluster.apply(&staging).await?;
    rig.settled(&password).await?;
    assert_eq!(
        published(&rig, &password, "result").await?,
        original["result"]
    );
    Ok(())
}

#[tokio::test]
async fn a_whole_block_that_is_secret_moves_in_a_secret() -> Result {
    let workspace = Workspace::new(Group::Base, "tls", &json!({})).await?;
    let request = json!({
        "private_key_pem": "${tls_private_key.a.private_key_pem}",
        "subject": {"common_name": "${sensitive(\"marker-name\")}"},
    });
    let resources = json!({"tls_private_key": {"a": {"algorithm": "ED25519"}}, "tls_cert_request": {"a": request}});
    fs::write(
        workspace.dir().join("main.tf.json"),
        json!({"resource": resources}).to_string(),
    )?;
    workspace.run("apply", &["-auto-approve"]).await?;
    let kinds = "resources: {tls_private_key: {}, tls_cert_request: {sensitive: [subject]}}";
    let rig = provider("tls", kinds).start().await?;
    take_over(&rig, &workspace, &[], 2).await.map(drop)
}
