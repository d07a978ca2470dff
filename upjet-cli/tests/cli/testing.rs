//! `upjet test`, with real plugins. `tests/trial.rs` injects the faults that it must find.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::{Value as Json, json};
use upjet_e2e::Result;
use upjet_testkit::{Cluster, Group, Moto, Process, Signal, TIMEOUT, Vault, object, plugin_dir};

use crate::support::Project;

const VAULT: &str = "
resources:
  vault_mount: {group: vault}
  vault_kv_secret_v2: {group: vault, kind: Entry, references: {mount: {type: vault_mount}}}
";

const MOUNT: &str = r#"
apiVersion: vault.ROOT/v1alpha1
kind: Mount
metadata:
  name: apps
  labels: {use: apps}
  annotations:
    uptest.upbound.io/update-parameter: '{"description": "edited"}'
spec:
  forProvider:
    path: apps-${Rand.RFC1123Subdomain}
    type: kv
    description: ${data.description}
    options: {version: "2"}
"#;

const ENTRY: &str = r#"
apiVersion: vault.ROOT/v1alpha1
kind: Entry
metadata:
  name: entry
  annotations:
    uptest.upbound.io/post-assert-hook: hook.sh
spec:
  forProvider:
    name: database
    mountSelector: {matchLabels: {use: apps}}
    dataJsonSecretRef: {namespace: NAME, name: entry, key: json}
  writeConnectionSecretToRef: {namespace: NAME, name: connection}
---
apiVersion: v1
kind: Secret
metadata: {namespace: NAME, name: entry}
stringData: {json: '{"password": "hunter2hunter2"}'}
"#;

/// A provider with API groups and a namespace of its own in the shared cluster.
struct Bench {
    name: &'static str,
    project: Project,
    cluster: &'static Cluster,
}

impl Bench {
    async fn new(
        name: &'static str,
        group: Group,
        plugin: &str,
        resources: &str,
        block: Json,
    ) -> Result<Self> {
        let definition = format!(
            "name: {name}\nrootGroup: {name}.example.org\nterraform: {{source: hashicorp/{plugin}}}{resources}"
        );
        let bench = Self {
            name,
            project: Project::with_plugins(definition, plugin_dir(group).await?),
            cluster: Cluster::shared().await?,
        };
        let mut secret = object("v1", "Secret", name, "login");
        secret["stringData"] = json!({"block": block.to_string()});
        let mut config = object("ROOT/v1beta1", "ProviderConfig", "", "default");
        let pointer = json!({"namespace": name, "name": "login", "key": "block"});
        config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": pointer}});
        bench.write("config.yaml", &format!("{secret}\n---\n{config}"));
        Ok(bench)
    }

    /// With a mount, and an entry in it that runs `script` when it is ready.
    async fn of_vault(name: &'static str, vault: &Vault, script: &str) -> Result<Self> {
        let bench = Self::new(name, Group::Vault, "vault", VAULT, vault.provider_config()).await?;
        bench.write("mount.yaml", MOUNT);
        bench.write("entry.yaml", ENTRY);
        bench.write("hook.sh", &format!("#!/bin/sh\nset -e\n{script}\n"));
        let hook = bench.project.dir().join("examples/hook.sh");
        fs::set_permissions(hook, fs::Permissions::from_mode(0o755))?;
        bench
            .project
            .write("data.yaml", "description: 'a: \"b\" # c'");
        Ok(bench)
    }

    fn write(&self, file: &str, text: &str) {
        let text = text
            .replace("ROOT", "NAME.example.org")
            .replace("NAME", self.name);
        self.project.write(&format!("examples/{file}"), text);
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command =
            self.project
                .command(&["test", "--data-source=data.yaml", "--json=report.json"]);
        command
            .args(arguments.split(' '))
            .args(["--namespace", self.name, "--kubeconfig"])
            .arg(self.cluster.kubeconfig())
            .env("KUBECTL", self.cluster.kubectl());
        command
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(fs::read_to_string(self.project.dir().join(file))?)
    }

    /// For each example, its file and its verdict.
    fn verdicts(&self) -> Result<Json> {
        let report: Json = serde_json::from_str(&self.read("report.json")?)?;
        let examples = report["examples"].as_array().ok_or("no examples")?.iter();
        let name = |it: &Json| {
            it["name"]
                .as_str()
                .unwrap_or_default()
                .replace("examples/", "")
        };
        Ok(examples
            .map(|it| (name(it), it["verdict"].clone()))
            .collect())
    }

    async fn assert_all_is_removed(&self, vault: &Vault) -> Result {
        let mounts = vault.read("sys/mounts").await?.unwrap_or_default();
        assert!(mounts.to_string().contains("secret/") && !mounts.to_string().contains("apps-"));
        let root = format!("{}.example.org", self.name);
        for (api_version, kind, namespace) in [
            (format!("vault.{root}/v1alpha1"), "Mount", ""),
            (format!("vault.{root}/v1alpha1"), "Entry", ""),
            (format!("{root}/v1beta1"), "ProviderConfig", ""),
            (format!("{root}/v1beta1"), "ProviderConfigUsage", ""),
            ("v1".into(), "Secret", self.name),
        ] {
            let left = self.cluster.list(&api_version, kind, namespace).await?;
            assert_eq!(left, [] as [Json; 0], "{kind}");
        }
        Ok(())
    }
}

#[tokio::test]
async fn good_examples_pass_beside_bad_ones_and_leave_nothing() -> Result {
    let vault = Vault::start().await?;
    let script = "$KUBECTL get mounts.vault.NAME.example.org apps -o jsonpath={.status.atProvider.description} >seen";
    let bench = Bench::of_vault("passing", &vault, script).await?;
    bench.write("broken <&>.yaml", "kind: [");
    bench.write(
        "unserved.yaml",
        &MOUNT.replace("kind: Mount", "kind: Mountain"),
    );
    let fixed = MOUNT.replace("apps-${Rand.RFC1123Subdomain}", "apps-fixed");
    let fixed = fixed
        .replace("name: apps", "name: fixed")
        .replace("use: apps", "use: none");
    bench.write("fixed.yaml", &fixed);
    let by_value = ENTRY.replace(
        "mountSelector: {matchLabels: {use: apps}}",
        "mount: apps-fixed",
    );
    bench.write(
        "by-value.yaml",
        &by_value.replace("post-assert-hook", "unused"),
    );
    let other = MOUNT
        .replace("apps\n", "other\n")
        .replace("use: apps", "use: none");
    bench.write(
        "typo.yaml",
        &other.replace("type: kv", "type: kv\n    typo: 1"),
    );
    let manual = "annotations:\n    upjet.upbound.io/manual-intervention: it needs a licence";
    bench.write(
        "needs-a-person.yaml",
        &other.replace("annotations:", manual),
    );

    let test = Process::spawn(bench.command("-f examples --junit=junit.xml"))?;
    let (status, output) = (test.wait(TIMEOUT).await?, test.output());
    let expected = json!({
        "broken <&>.yaml": "failed",
        "by-value.yaml": "passed",
        "entry.yaml": "passed",
        "fixed.yaml": "passed",
        "mount.yaml": "passed",
        "needs-a-person.yaml": "skipped",
        "typo.yaml": "failed",
        "unserved.yaml": "failed",
    });
    assert_eq!(
        (status.code(), bench.verdicts()?),
        (Some(1), expected),
        "{output}"
    );
    for step in [
        "create", "silence", "restart", "restore", "reapply", "import", "edit", "delete",
    ] {
        assert!(
            output.contains(&format!("entry.yaml: {step} passed")),
            "{step}: {output}"
        );
    }
    assert!(output.contains("field: spec.forProvider.typo"), "{output}");
    assert!(
        output.contains("the provider serves no Mountain"),
        "{output}"
    );
    assert_eq!(bench.read("seen")?, "a: \"b\" # c");

    let junit = bench.read("junit.xml")?;
    assert!(
        junit.contains(r#"tests="8" failures="3" errors="0" skipped="1""#),
        "{junit}"
    );
    assert!(junit.contains("broken &lt;&amp;&gt;.yaml"), "{junit}");
    assert!(
        ![output, junit, bench.read("report.json")?]
            .concat()
            .contains("hunter2")
    );
    bench.assert_all_is_removed(&vault).await
}

#[tokio::test]
async fn ctrl_c_removes_what_was_made() -> Result {
    let vault = Vault::start().await?;
    let bench = Bench::of_vault("stopped", &vault, "echo all is made; exec sleep 600").await?;
    let test = Process::spawn(bench.command("-f examples/entry.yaml --with examples"))?;
    test.wait_for_output("all is made").await?;
    assert!(
        vault
            .read("sys/mounts")
            .await?
            .unwrap_or_default()
            .to_string()
            .contains("apps-")
    );

    test.signal(Signal::Int)?;
    assert_eq!(
        test.wait(TIMEOUT).await?.code(),
        Some(1),
        "{}",
        test.output()
    );
    assert_eq!(bench.verdicts()?, json!({"entry.yaml": "interrupted"}));
    bench.assert_all_is_removed(&vault).await
}

/// Each of these types is one of a kind that needs more than an import, a read and a plan.
#[tokio::test]
async fn awkward_types_of_aws_go_through_every_step() -> Result {
    let resources = r#"
resources:
  aws_key_pair: {group: ec2, kind: KeyPair}
  aws_route53_zone: {group: dns, kind: Zone}
  aws_route53_record: {group: dns, kind: Record, references: {zone_id: {type: aws_route53_zone}}}
  aws_dms_endpoint: {group: dms, kind: Endpoint}
  aws_iam_user:
    externalName: {argument: name, template: "{{ .parameters.unique_id }}:{{ .external_name }}"}
"#;
    let moto = Moto::start().await?;
    let mut block = moto.provider_config();
    block["endpoints"][0]["dms"] = moto.url().into();
    let bench = Bench::new("awkward", Group::Aws, "aws", resources, block).await?;
    let key =
        "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl test";
    let manifest = |group: &str, kind, arguments: Json| {
        let mut manifest = object(&format!("{group}.ROOT/v1alpha1"), kind, "", "example");
        manifest["spec"]["forProvider"] = arguments;
        manifest.to_string()
    };
    let record = json!({
        "zoneIdRef": {"name": "example"}, "name": "www.example.test.", "type": "A", "ttl": 60, "records": ["192.0.2.1"],
    });
    let zone = manifest("dns", "Zone", json!({"name": "example.test"}));
    let endpoint = json!({
        "endpointId": "example", "endpointType": "source", "engineName": "aurora",
        "serverName": "db", "port": 3306, "username": "reader", "databaseName": "shop",
    });
    for (file, text) in [
        (
            "unreadable.yaml",
            manifest(
                "ec2",
                "KeyPair",
                json!({"keyName": "example", "publicKey": key}),
            ),
        ),
        (
            "normalized.yaml",
            format!("{}\n---\n{zone}", manifest("dns", "Record", record)),
        ),
        ("computed-block.yaml", manifest("dms", "Endpoint", endpoint)),
        ("output-in-id.yaml", manifest("iam", "User", json!({}))),
    ] {
        bench.write(file, &text);
    }

    let report = bench
        .cluster
        .test_examples(bench.project.command(&[]), "examples")
        .await?;
    let report: upjet::testing::Report = serde_json::from_value(report)?;
    assert_eq!(report.proven_types().len(), 5, "{report}");
    let steps = report.examples.iter().flat_map(|it| &it.steps);
    let notes: Vec<_> = steps.flat_map(|it| &it.notes).collect();
    let names_key = |note: &&String| note.contains("no read returns public_key");
    assert!(notes.iter().any(names_key), "{notes:?}");
    Ok(())
}

/// A recorder's status has the recorder's name and no reference to it, and exists once that does.
#[tokio::test]
async fn a_part_that_appears_with_another_resource_of_the_example_is_the_tests_own() -> Result {
    let resources = "
resources:
  aws_iam_role: {externalName: {argument: name}}
  aws_config_configuration_recorder:
    group: config
    kind: Recorder
    externalName: {argument: name}
    references: {role_arn: {type: aws_iam_role, attribute: arn}}
  aws_config_delivery_channel: {group: config, kind: Channel, externalName: {argument: name}}
  aws_config_configuration_recorder_status:
    {group: config, kind: Switch, externalName: {argument: name}}
";
    let moto = Moto::start().await?;
    let mut block = moto.provider_config();
    block["endpoints"][0]["configservice"] = moto.url().into();
    let bench = Bench::new("parts", Group::Aws, "aws", resources, block).await?;
    let policy = upjet_e2e::trust_policy();
    let manifests = [
        ("config", "Switch", "main", json!({"isEnabled": true})),
        ("config", "Channel", "out", json!({"s3BucketName": "logs"})),
        (
            "config",
            "Recorder",
            "main",
            json!({"roleArnRef": {"name": "app"}}),
        ),
        ("iam", "Role", "app", json!({"assumeRolePolicy": policy})),
    ]
    .map(|(group, kind, name, arguments)| {
        let mut manifest = object(&format!("{group}.ROOT/v1alpha1"), kind, "", name);
        manifest["spec"]["forProvider"] = arguments;
        manifest.to_string()
    });
    bench.write("recorder.yaml", &manifests.join("\n---\n"));

    let command = bench.project.command(&[]);
    let report = bench.cluster.test_examples(command, "examples").await?;
    let report: upjet::testing::Report = serde_json::from_value(report)?;
    assert_eq!(report.proven_types().len(), 4, "{report}");
    Ok(())
}

#[tokio::test]
async fn terraform_gets_a_failed_example_as_it_was_created_and_its_edit_apart() -> Result {
    let resources = "\nresources: {random_string: {}}";
    let bench = Bench::new("export", Group::Base, "random", resources, json!({})).await?;
    let mut manifest = object("random.ROOT/v1alpha1", "String", "", "example");
    manifest["metadata"]["annotations"]["uptest.upbound.io/update-parameter"] =
        r#"{"length": 9}"#.into();
    manifest["spec"]["forProvider"] = json!({"length": 8});
    bench.write("string.yaml", &manifest.to_string());
    bench.project.write("data.yaml", "{}");

    // The edit fails, because it would replace the resource.
    let test = Process::spawn(bench.command("-f examples --terraform tf"))?;
    test.wait(TIMEOUT).await?;
    for (file, length) in [("main.tf.json", 8), ("edited.json", 9)] {
        let text = bench.read(&format!("tf/examples_string_yaml/{file}"))?;
        let configuration: Json = serde_json::from_str(&text)?;
        let body = &configuration["resource"]["random_string"]["object_0"];
        assert_eq!(body["length"], length, "{file}: {}", test.output());
    }
    Ok(())
}
