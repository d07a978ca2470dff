//! What the CLI prints is accepted by the real API server, and by the CLI itself.

use std::process::Command;

use upjet::{
    Json, Result, api, json,
    kube::{
        Api,
        api::{ListParams, PostParams},
    },
    yaml,
};
use upjet_testkit::{Cluster, Process, Signal, TIMEOUT, eventually, object};

use crate::support::{Project, stdout_of};

#[path = "../fixtures/pet_types.rs"]
#[expect(
    unreachable_pub,
    dead_code,
    reason = "generated code is written for a library"
)]
mod types;

/// What the fixture is generated from. Its IDs have another version and other fields in each scope.
const TYPED: &str = "\
name: provider-random
rootGroup: random.example.org
terraform:
  source: hashicorp/random
resources:
  random_pet: {group: names}
  random_id: {group: names, version: v1beta2, namespaced: {version: v1beta1, fields: {byte_length: {name: size}}}}
";

fn kubectl(cluster: &Cluster, project: &Project, arguments: &[&str]) -> String {
    let mut command = Command::new(cluster.kubectl());
    command
        .current_dir(project.dir())
        .arg("--cache-dir=cache")
        .arg("--kubeconfig")
        .arg(cluster.kubeconfig());
    stdout_of(command.args(arguments))
}

#[tokio::test]
async fn init_leads_to_crds_that_kubectl_applies() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let project = Project::new("").await;
    // Its resources and data sources have the same names.
    project.write(
        "provider.yaml",
        project.output(&["init", "--source", "hashicorp/local"]),
    );
    project.write("crds.yaml", project.output(&["generate", "crds"]));
    let applied = kubectl(
        cluster,
        &project,
        &["apply", "--server-side", "-f", "crds.yaml"],
    );
    for crd in [
        "/files.local.local.example.org",
        "/filedatas.local.local.m.example.org",
    ] {
        assert!(applied.contains(crd), "{applied}");
    }
    Ok(())
}

#[tokio::test]
async fn kubectl_reads_our_strings_as_strings() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let project = Project::new("").await;
    let words = "y Y n on Off yes NO true null ~ 1e3 1E+3 0o7 0644 089 0x1F 0b1 1_000 +1 .5 1. .inf .NaN 1:30 2001-01-01 \
        << = - ? --- ... *a &a !a %a @a #a a: 'a' \"a\" {a} [a] | > \\";
    let texts = [
        "",
        " a ",
        "a: b",
        "a #b",
        "a\nb",
        " a\n\n b \n\n",
        "a\r\nb",
        "\ta",
        "\u{85}",
        "a\u{2028}b",
        "\u{feff}",
        "\0\x7f",
        "\u{fffe}",
        "é😀",
    ];
    let long = "long  text ".repeat(200);
    let strings: Vec<&str> = words
        .split(' ')
        .chain(texts)
        .chain([long.as_str()])
        .collect();
    // With no schema behind it, kubectl hands back keys and values as it read them.
    let mut document = object("v1", "ConfigMap", "default", "text");
    document["values"] = json!(strings);
    document["keys"] = strings.iter().map(|&text| (text, true)).collect();
    project.write("text.yaml", yaml::to_string(&[&document])?);
    let read = kubectl(
        cluster,
        &project,
        &[
            "create",
            "--dry-run=client",
            "--validate=false",
            "-ojson",
            "-f",
            "text.yaml",
        ],
    );
    assert_eq!(serde_json::from_str::<Json>(&read)?, document);
    assert_eq!(
        yaml::read::<Json>(&project.dir().join("text.yaml"), 1)?,
        [document]
    );
    Ok(())
}

#[tokio::test]
async fn check_tells_when_types_are_stale() {
    let project = Project::new(TYPED).await;
    project.write("types.rs", include_str!("../fixtures/pet_types.rs"));
    assert_eq!(
        project.output(&["generate", "types", "--check", "types.rs"]),
        ""
    );
    project.write(
        "provider.yaml",
        TYPED.replace("group: names", "group: words"),
    );
    project.assert_fails(
        &["generate", "types", "--check", "types.rs"],
        "types.rs is stale",
    );
}

#[tokio::test]
async fn run_serves_an_object_made_from_generated_types() -> Result<()> {
    use types::{
        random_id::{ID, NamespacedParameters},
        random_pet::{Parameters, Pet},
    };
    let cluster = Cluster::shared().await?;
    let project = Project::new(TYPED).await;
    let mut command = project.command(&[
        "run",
        "--install-crds",
        "--metrics-bind-address=0",
        "--health-probe-bind-addr=127.0.0.1:0",
    ]);
    command
        .arg("--kubeconfig")
        .arg(cluster.controller_kubeconfig());
    let controller = Process::spawn(command)?;
    controller.wait_ready().await?;
    let mut config = object(
        "random.m.example.org/v1beta1",
        "ClusterProviderConfig",
        "",
        "default",
    );
    config["spec"] = json!({"credentials": {"source": "None"}});
    eventually("the provider config", || cluster.apply_value(&config)).await?;

    let pets: Api<api::Object<Pet>> = Api::namespaced(cluster.client(), "default");
    let pet = api::Object::new(
        "rex",
        Parameters {
            length: Some(3.into()),
            ..Parameters::default()
        },
    );
    let params = PostParams::default();
    eventually("the CRD", || pets.create(&params, &pet)).await?;
    let pet = eventually("Ready", || async {
        pets.get("rex")
            .await
            .ok()
            .filter(|pet| pet.holds("Ready"))
            .ok_or(())
    })
    .await?;
    assert_eq!(
        pet.status
            .unwrap()
            .at_provider
            .id
            .unwrap()
            .split('-')
            .count(),
        3
    );

    let ids: Api<api::Object<ID>> = Api::namespaced(cluster.client(), "default");
    let id = api::Object::new(
        "tag",
        NamespacedParameters {
            size: Some(4.into()),
            ..NamespacedParameters::default()
        },
    );
    eventually("the CRD", || ids.create(&params, &id)).await?;
    let id = eventually("Ready", || async {
        ids.get("tag")
            .await
            .ok()
            .filter(|id| id.holds("Ready"))
            .ok_or(())
    })
    .await?;
    assert_eq!(id.status.unwrap().at_provider.hex.unwrap().len(), 8);
    let cluster_ids: Api<api::Object<ID, api::Cluster>> = Api::all(cluster.client());
    let everything = ListParams::default();
    eventually("the CRD", || cluster_ids.list(&everything)).await?;

    controller.signal(Signal::Term)?;
    assert!(
        controller.wait(TIMEOUT).await?.success(),
        "{}",
        controller.output()
    );
    Ok(())
}
