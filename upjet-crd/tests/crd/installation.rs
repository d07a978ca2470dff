use std::process::Command;

use serde_json::{Value as Json, json};
use upjet_core::{Block, Catalog, Mode, Settings};
use upjet_crd::Installation;
use upjet_testkit::{Cluster, eventually};

use crate::{catalog, kind};

fn provider(name: &str, settings: Settings) -> Catalog {
    catalog(
        name,
        vec![kind(Mode::Resource, "any_net_link", Block::new(), settings)],
    )
}

fn kinds(manifests: &[Json]) -> String {
    manifests
        .iter()
        .map(|manifest| manifest["kind"].as_str().unwrap())
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn only_a_provider_with_webhooks_gets_a_service_and_a_certificate() {
    let base = "ServiceAccount ClusterRole ClusterRoleBinding Role RoleBinding Deployment";
    assert_eq!(
        kinds(&Installation::new(&provider("plain", Settings::new())).manifests("image")),
        base
    );

    let strict = provider("strict", Settings::new().validating(|_, _| Ok(())));
    let manifests = Installation::new(&strict)
        .namespace("here")
        .manifests("image");
    assert_eq!(
        kinds(&manifests),
        format!("{base} Issuer Certificate Service ValidatingWebhookConfiguration")
    );
    assert_eq!(
        manifests[7]["spec"]["dnsNames"],
        json!(["provider-strict.here.svc"])
    );
    assert_eq!(
        manifests[7]["spec"]["secretName"],
        manifests[5]["spec"]["template"]["spec"]["volumes"][1]["secret"]["secretName"]
    );
    assert_eq!(
        manifests[9]["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "here/provider-strict"
    );
}

#[tokio::test]
async fn the_pod_meets_the_restricted_security_standard() {
    let cluster = Cluster::shared().await.unwrap();
    let metadata = json!({"name": "restricted", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
    cluster
        .apply_value(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
        .await
        .unwrap();
    let catalog = provider(
        "restricted",
        Settings::new()
            .defaulting(|_| Ok(()))
            .validating(|_, _| Ok(())),
    );
    let manifests = Installation::new(&catalog)
        .namespace("restricted")
        .ca_bundle(b"pem")
        .manifests("image");
    for manifest in &manifests {
        cluster.dry_run(&manifest.to_string()).await.unwrap();
    }

    let spec = &manifests[5]["spec"]["template"]["spec"];
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a", "namespace": "restricted"}, "spec": spec});
    cluster.dry_run(&pod.to_string()).await.unwrap();
    pod["spec"]["securityContext"] = json!({});
    assert_eq!(
        cluster.dry_run(&pod.to_string()).await.unwrap_err().code(),
        Some(403),
        "the standard is enforced"
    );
}

#[tokio::test]
async fn the_service_account_may_do_its_job_and_no_more() {
    let cluster = Cluster::shared().await.unwrap();
    let catalog = provider("least", Settings::new());
    for manifest in upjet_crd::crds(&catalog).unwrap().into_iter().chain(
        Installation::new(&catalog)
            .namespace("own")
            .manifests("image"),
    ) {
        cluster.apply_value(&manifest).await.unwrap();
    }
    let kubeconfig = cluster
        .service_account_kubeconfig("own", "provider-least")
        .await
        .unwrap();
    let may = |question: &str| {
        let mut kubectl = Command::new(cluster.kubectl());
        kubectl
            .arg("--kubeconfig")
            .arg(&kubeconfig)
            .arg("--cache-dir")
            .arg(kubeconfig.with_extension("cache"));
        kubectl
            .args(["auth", "can-i"])
            .args(question.split(' '))
            .output()
            .unwrap()
            .stdout
            .starts_with(b"yes")
    };
    for question in [
        "create leases -n own",
        "patch links.net.least.m.example.org --subresource status -n other",
    ] {
        eventually(question, || async {
            may(question).then_some(()).ok_or("no")
        })
        .await
        .unwrap();
    }
    for question in [
        "create leases -n other",
        "create links.net.least.example.org",
        "delete links.net.least.example.org",
        "delete providerconfigs.least.example.org",
        "patch customresourcedefinitions",
        "get configmaps -n own",
    ] {
        assert!(!may(question), "{question}");
    }
}
