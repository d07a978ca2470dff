//! The real controller and a real plugin, from the image alone.

use serde_json::json;
use upjet_e2e::Result;
use upjet_testkit::{Group, object, plugin_dir};

use crate::{Project, activate};

#[tokio::test]
async fn a_package_serves_each_kind_from_its_activation_and_says_what_its_pod_lacks() -> Result {
    let project = Project::new("pets").await?;
    let cluster = project.cluster;
    let definition = "{name: provider-pets, rootGroup: pets.example.net, \
        terraform: {source: hashicorp/random}, resources: {random_pet: {}, random_password: {}}}";
    project.write("provider.yaml", definition)?;
    std::os::unix::fs::symlink(
        plugin_dir(Group::Base).await?,
        project.dir.path().join("plugins"),
    )?;
    let image = project.push("v1", "--plugin-dir plugins").await?;
    let provider = project.choose(&image, "default").await?;

    let group = "random.pets.m.example.net";
    activate(cluster, "pets", &format!("pets.{group}")).await?;
    let pod = project.pod(&image).await?;
    cluster.wait_condition(&provider, "Healthy", "True").await?;
    project.configure("example.net", &json!({})).await?;
    let mut pet = object(&format!("{group}/v1alpha1"), "Pet", "pets", "rex");
    pet["spec"] = json!({"forProvider": {}});
    cluster.apply_value(&pet).await?;
    cluster.wait_condition(&pet, "Ready", "True").await?;

    let passwords = format!("passwords.{group}");
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &passwords,
    );
    assert_eq!(cluster.find(&crd).await?, None, "it is not activated yet");
    pod.process().wait_ready().await?;
    activate(cluster, "passwords", &passwords).await?;
    let mut password = object(&format!("{group}/v1alpha1"), "Password", "pets", "key");
    password["spec"] = json!({"forProvider": {"length": 12}});
    cluster.apply_value(&password).await?;
    cluster.wait_condition(&password, "Ready", "True").await?;

    let lease = "crossplane-leader-election-provider-pets";
    let lease = object(
        "coordination.k8s.io/v1",
        "Lease",
        "crossplane-system",
        lease,
    );
    assert!(cluster.get(&lease).await?["spec"]["holderIdentity"].is_string());
    for lack in ["outlast a shutdown by 24s", "takes this pod's rights"] {
        pod.process().wait_for_output(lack).await?;
    }
    cluster.delete(&password).await?;
    cluster.wait_gone(&password).await?;
    Ok(pod.process().check_running()?)
}
