//! A composite of a VPC, a gateway, and a route table that selects the gateway inside a list.

use std::{process::Command, time::Duration};

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, name, until};
use upjet_testkit::{Process, When, condition, object};

use crate::aws::Aws;

const COMPOSED: [&str; 3] = ["VPC", "InternetGateway", "RouteTable"];

fn network(name: &str, cidr: &str) -> Value {
    let mut network = object("platform.example.com/v1", "Network", "composed", name);
    network["spec"] = json!({"cidr": cidr});
    network
}

/// The managed resources of the composite called `composite`, in the order of [`COMPOSED`].
async fn composed(aws: &Aws, composite: &str) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for kind in COMPOSED {
        let api_version = "ec2.composed.m.example.org/v1alpha1";
        objects.extend(
            aws.project
                .cluster
                .list(api_version, kind, "composed")
                .await?,
        );
    }
    objects.retain(|it| it["metadata"]["ownerReferences"][0]["name"] == composite);
    Ok(objects)
}

/// Waits until the route table has settled without the gateway in its spec, which Crossplane has
/// taken out, and asserts that it stays so while Crossplane applies it again.
async fn assert_at_rest(aws: &Aws, network: &Value, destination: &str) -> Result {
    let cluster = aws.project.cluster;
    let routes = composed(aws, name(network)).await?.remove(2);
    let is_settled = |routes: &Value| {
        let route = &routes["spec"]["forProvider"]["route"][0];
        let up_to_date = condition(routes, "UpToDate");
        route["cidrBlock"] == destination
            && route["gatewayId"].is_null()
            && up_to_date["status"] == "True"
            && up_to_date["observedGeneration"] == routes["metadata"]["generation"]
    };
    cluster.wait_until(&routes, "rest", is_settled).await?;

    let before = composed(aws, name(network)).await?;
    let mark = aws.proxy.mark();
    let stamp = json!({"metadata": {"annotations": {"example.com/stamp": destination}}});
    cluster.patch(network, stamp).await?;
    let reads = When::action("DescribeRouteTables").containing(annotation(&routes, EXTERNAL_NAME));
    aws.proxy.delay(reads, Duration::ZERO).wait_hits(4).await?;
    assert_eq!(composed(aws, name(network)).await?, before);
    assert_eq!(aws.proxy.writes_since(mark), []);
    let network = cluster.get(network).await?;
    assert_ne!(
        condition(&network, "Responsive")["status"],
        "False",
        "the circuit opened"
    );

    let table = annotation(&routes, EXTERNAL_NAME);
    let live = aws
        .ec2("DescribeRouteTables", "route-table-id", table)
        .await?;
    let gateway = annotation(&before[1], EXTERNAL_NAME);
    assert!(
        live.contains(gateway) && live.contains(destination),
        "{live}"
    );
    Ok(())
}

#[tokio::test]
async fn a_composite_becomes_ready_stays_silent_and_is_deleted_both_ways() -> Result {
    let aws = Aws::new("composed").await?;
    let project = &aws.project;
    let cluster = project.cluster;
    let runtime_config = aws.apply_runtime_config().await?;
    let pod = aws.install(&aws.push(1).await?, &runtime_config).await?;
    cluster.apply(include_str!("composition.yaml")).await?;

    let networks = [
        network("front", "10.61.0.0/16"),
        network("back", "10.62.0.0/16"),
    ];
    cluster
        .list("platform.example.com/v1", "Network", "composed")
        .await?;
    project.write(
        "networks.yaml",
        &format!("{}\n---\n{}", networks[0], networks[1]),
    )?;
    project.run("apply -f networks.yaml").await?;
    for network in &networks {
        let objects = composed(&aws, name(network)).await?;
        assert_eq!(objects.len(), COMPOSED.len(), "`upjet apply` did not wait");
        assert!(
            objects
                .iter()
                .all(|it| condition(it, "Ready")["status"] == "True")
        );
        let vpcs = aws.vpcs(network["spec"]["cidr"].as_str().unwrap()).await?;
        assert_eq!(
            vpcs,
            [cluster.secret("composed", name(network)).await?["vpc"].as_str()]
        );
    }
    let [front, back] = &networks;
    assert_at_rest(&aws, front, "0.0.0.0/0").await?;
    cluster
        .patch(front, json!({"spec": {"destination": "10.99.0.0/16"}}))
        .await?;
    assert_at_rest(&aws, front, "10.99.0.0/16").await?;

    for (network, cascade) in [(front, "foreground"), (back, "background")] {
        let mut kubectl = Command::new(cluster.kubectl());
        kubectl
            .args([
                "delete",
                "networks.platform.example.com",
                name(network),
                "-n",
                "composed",
            ])
            .arg(format!("--cascade={cascade}"))
            .env("HOME", project.dir.path())
            .env("KUBECONFIG", cluster.kubeconfig());
        Process::run(kubectl).await?;
        let is_empty = || async { Ok(composed(&aws, name(network)).await?.is_empty()) };
        assert!(cascade == "background" || is_empty().await?);
        until("the composed resources to go", is_empty).await?;
        assert_eq!(
            aws.vpcs(network["spec"]["cidr"].as_str().unwrap()).await?,
            [""; 0]
        );
    }
    assert!(!pod.process().output().contains("not safe"));
    Ok(())
}
