//! The program's flags and commands, and its provider configs.

use std::{fs, process::Command};

use tempfile::TempDir;
use upjet::{Json, Result, json, yaml};
use upjet_testkit::{
    Cluster, Group, Moto, Process, Proxy, Signal, TIMEOUT, When, object, plugin, plugin_dir,
};

use crate::{program, settings};

const ROLES: [&str; 3] = [
    "arn:aws:iam::123456789012:role/first",
    "arn:aws:iam::123456789012:role/second",
    "arn:aws:iam::123456789012:role/third",
];

async fn documents(settings: &TempDir, flags: &str) -> Result<Vec<Json>> {
    let file = settings.path().join("printed.yaml");
    fs::write(&file, Process::run(program(settings, flags)).await?)?;
    Ok(yaml::read(&file, 10)?)
}

#[tokio::test]
async fn it_prints_what_ships_it_and_migrates() -> Result<()> {
    // These flags only need a schema, and a small plugin gives one sooner.
    let pets = json!({"random_pet": {"version": "v1", "versions": {"v1alpha1": {}}}});
    let settings = settings(&plugin(Group::Base, "random").await?, pets)?;
    let find = |all: &[Json], kind: &str| {
        all.iter()
            .find(|it| it["kind"] == kind)
            .cloned()
            .unwrap_or_default()
    };

    let package = documents(&settings, "--print-package").await?;
    let crd = find(&package, "CustomResourceDefinition");
    let config = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    assert_eq!(
        (&package[0]["kind"], &package[0]["metadata"]["name"]),
        (&json!("Provider"), &json!("provider-aws"))
    );
    assert_eq!(
        config["properties"]["spec"]["properties"]["assumeRoleChain"]["type"],
        "array"
    );

    let deployment = find(
        &documents(&settings, "--print-deployment aws:v1 --namespace here").await?,
        "Deployment",
    );
    assert_eq!(
        deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "aws:v1"
    );
    assert_eq!(deployment["metadata"]["namespace"], "here");

    let cluster = Cluster::shared().await?;
    let crds = documents(&settings, "--print-crds").await?;
    let crd = crds
        .iter()
        .find(|crd| crd["metadata"]["name"] == "pets.random.aws.example.org");
    let mut crd = crd.cloned().unwrap_or_default();
    crd["spec"]["conversion"] = json!({"strategy": "None"});
    cluster.apply_value(&crd).await?;
    let mut migrate = program(&settings, "--migrate --kubeconfig");
    migrate.arg(cluster.kubeconfig());
    assert_eq!(
        Process::run(migrate).await?.lines().collect::<Vec<_>>(),
        [
            "pets.random.aws.example.org: already stored in v1",
            "pets.random.aws.m.example.org: not installed"
        ]
    );
    Ok(())
}

#[tokio::test]
async fn it_acts_as_the_last_role_of_the_chain_in_the_resources_own_region() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let settings = settings(
        &plugin(Group::Aws, "aws").await?,
        json!({"aws_vpc": {"group": "ec2", "kind": "VPC"}}),
    )?;
    let flags = "--install-crds --skip-default-tags --metrics-bind-address=0 --health-probe-bind-addr=127.0.0.1:0 --kubeconfig";
    let mut command = program(&settings, flags);
    command.arg(cluster.controller_kubeconfig());
    let provider = Process::spawn(command)?;
    provider.wait_ready().await?;

    // The keys of each role start with its name, which tells who signed a call.
    let _marks = ["first", "second", "third"].map(|role| {
        let assumes = When::call(|call| call.action.starts_with("AssumeRole"))
            .containing(&format!("role%2F{role}"));
        proxy.rewrite(assumes, move |reply| {
            reply.replace("<AccessKeyId>", &format!("<AccessKeyId>{role}-"))
        })
    });
    let start = proxy.mark();
    configure(cluster, &proxy).await?;
    let mut vpc = object("ec2.aws.example.org/v1alpha1", "VPC", "", "abroad");
    vpc["spec"] = json!({"forProvider": {"region": "eu-west-1", "cidrBlock": "10.0.0.0/16"}});
    let vpc = cluster
        .wait_condition(&cluster.apply_value(&vpc).await?, "Ready", "True")
        .await?;
    assert_eq!(
        vpc["status"]["atProvider"]["tags"]["crossplane-kind"],
        Json::Null,
        "the flag skips default tags"
    );

    let calls = proxy.calls_since(start);
    let signer = |key: &str| key.split('-').next().unwrap_or_default().to_owned();
    let assumed = |role: &str, parameter: &str| {
        let call = calls
            .iter()
            .find(|call| call.parameter("RoleArn").as_deref() == Some(role));
        json!(call.map(|call| (
            &call.action,
            signer(&call.access_key),
            call.parameter(parameter)
        )))
    };
    assert_eq!(
        assumed(ROLES[0], "WebIdentityToken"),
        json!(["AssumeRoleWithWebIdentity", "", "fake.web.token"])
    );
    assert_eq!(
        assumed(ROLES[1], "ExternalId"),
        json!(["AssumeRole", "first", "agreed"])
    );
    assert_eq!(
        assumed(ROLES[2], "Tags.member.1.Value"),
        json!(["AssumeRole", "second", "shop"])
    );
    assert!(calls.iter().any(|call| call.action == "CreateVpc"));
    for call in calls.iter().filter(|call| call.service == "ec2") {
        assert_eq!(
            (&*signer(&call.access_key), &*call.region),
            ("third", "eu-west-1"),
            "{}",
            call.action
        );
    }

    provider.signal(Signal::Term)?;
    assert!(
        provider.wait(TIMEOUT).await?.success(),
        "{}",
        provider.output()
    );
    Ok(())
}

#[tokio::test]
async fn it_imports_plans_and_checks_with_its_own_configs_and_tags() -> Result<()> {
    let cluster = Cluster::start().await?;
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let roles = json!({"aws_iam_role": {"externalName": {"argument": "name"}}});
    let settings = settings(&plugin(Group::Aws, "aws").await?, roles)?;
    // With this file, only a command's own --plugin-dir leads to the plugin.
    let mut by_source: Vec<Json> = yaml::read(&settings.path().join("provider.yaml"), 1)?;
    by_source[0]["terraform"] = json!({"source": "hashicorp/aws"});
    fs::write(
        settings.path().join("by-source.yaml"),
        by_source[0].to_string(),
    )?;
    let plugins = plugin_dir(Group::Aws).await?;
    let run = |arguments: &str| -> Result<(Option<i32>, String)> {
        let output = Command::new(env!("CARGO_BIN_EXE_provider-aws"))
            .current_dir(settings.path())
            .args(arguments.split(' '))
            .arg("--plugin-dir")
            .arg(&plugins)
            .args(["--config", "by-source.yaml", "--kubeconfig"])
            .arg(cluster.kubeconfig())
            .output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        Ok((output.status.code(), printed))
    };
    for crd in documents(&settings, "--print-crds").await? {
        cluster.apply_value(&crd).await?;
    }
    configure(&cluster, &proxy).await?;

    // A role that was made without the default tags.
    let flags = "--skip-default-tags --metrics-bind-address=0 --health-probe-bind-addr=0";
    let mut command = program(&settings, flags);
    command.arg("--kubeconfig").arg(cluster.kubeconfig());
    let provider = Process::spawn(command)?;
    let policy = json!({"Version": "2012-10-17", "Statement": [{
        "Effect": "Allow",
        "Action": "sts:AssumeRole",
        "Principal": {"Service": "ec2.amazonaws.com"},
    }]});
    let mut role = object("iam.aws.example.org/v1alpha1", "Role", "", "untagged");
    role["spec"] = json!({"forProvider": {"assumeRolePolicy": policy.to_string()}});
    cluster.apply_value(&role).await?;
    cluster.wait_condition(&role, "Ready", "True").await?;
    provider.signal(Signal::Term)?;
    provider.wait(TIMEOUT).await?;
    fs::write(settings.path().join("role.yaml"), role.to_string())?;

    for (arguments, code, text) in [
        (
            "plan -f role.yaml --detailed-exitcode",
            2,
            "crossplane-name",
        ),
        (
            "check --detailed-exitcode --skip-default-tags",
            0,
            "Plan: 1 unchanged.",
        ),
        ("import aws_iam_role untagged", 0, "ec2.amazonaws.com"),
        ("plan --detailed-exitcode", 1, "--filename"),
    ] {
        let (exited, printed) = run(arguments)?;
        assert_eq!(exited, Some(code), "{arguments}: {printed}");
        assert!(printed.contains(text), "{arguments}: {printed}");
    }
    Ok(())
}

/// A provider config with a web identity and two more roles, which sends every call to `proxy`.
async fn configure(cluster: &Cluster, proxy: &Proxy) -> Result<()> {
    let mut secret = object("v1", "Secret", "default", "identity");
    secret["stringData"] = json!({"token": "fake.web.token\n"});
    cluster.apply_value(&secret).await?;
    let token = json!({
        "source": "Secret",
        "secretRef": {"namespace": "default", "name": "identity", "key": "token"},
    });
    let mut config = object("aws.example.org/v1beta1", "ProviderConfig", "", "default");
    config["spec"] = json!({
        "credentials": {
            "source": "WebIdentity",
            "webIdentity": {"roleARN": ROLES[0], "tokenConfig": token},
        },
        "assumeRoleChain": [
            {"roleARN": ROLES[1], "externalID": "agreed"},
            {"roleARN": ROLES[2], "tags": [{"key": "team", "value": "shop"}]},
        ],
        "endpoint": {"url": {"type": "Static", "static": proxy.url()}},
        "skip_credentials_validation": true,
        "skip_metadata_api_check": true,
        "skip_region_validation": true,
        "skip_requesting_account_id": true,
    });
    cluster.apply_value(&config).await?;
    Ok(())
}
