use upjet::{Definition, Json, Options, json};
use upjet_testkit::{Cluster, Process, Request, Signal, TIMEOUT, eventually};

use crate::Project;

const RESOURCES: &str = "{random_password: }";

/// Creates, changes and deletes a resource that needs Secrets, as the ServiceAccount. Returns what
/// it was forbidden.
async fn life_cycle(project: &Project, arguments: &[&str]) -> Vec<Request> {
    let cluster = Cluster::shared().await.unwrap();
    let name = project.name;
    cluster
        .apply(&project.succeed("generate crds"))
        .await
        .unwrap();
    let kubeconfig = cluster
        .service_account_kubeconfig(name, &format!("provider-{name}"))
        .await
        .unwrap();
    let mark = cluster.mark();
    let mut command = project.controller(&kubeconfig);
    command.args(arguments);
    let controller = Process::spawn(command).unwrap();

    let objects = format!(
        "{{apiVersion: v1, kind: Secret, metadata: {{name: keys, namespace: {name}}}, stringData: {{block: '{{}}'}}}}
---
apiVersion: {name}.m.example.org/v1beta1
kind: ClusterProviderConfig
metadata: {{name: default}}
spec: {{credentials: {{source: Secret, secretRef: {{namespace: {name}, name: keys, key: block}}}}}}
---
apiVersion: random.{name}.m.example.org/v1alpha1
kind: Password
metadata: {{name: one, namespace: {name}-team, annotations: {{upjet.rs/allow-replacement: 'true'}}}}
spec: {{forProvider: {{length: 12}}, writeConnectionSecretToRef: {{name: out}}}}"
    );
    let [_, config, password] =
        <[Json; 3]>::try_from(cluster.apply(&objects).await.unwrap()).unwrap();
    let published = async |length| {
        controller.check_running().unwrap();
        let secret = cluster
            .secret(&format!("{name}-team"), "out")
            .await
            .unwrap_or_default();
        secret
            .values()
            .any(|value| value.len() == length)
            .then_some(())
            .ok_or_else(|| controller.output())
    };
    eventually("the password", || published(12)).await.unwrap();
    cluster
        .wait_condition(&password, "Ready", "True")
        .await
        .unwrap();
    cluster
        .wait_until(&config, "a user", |config| config["status"]["users"] == 1)
        .await
        .unwrap();
    cluster
        .patch(&password, json!({"spec": {"forProvider": {"length": 20}}}))
        .await
        .unwrap();
    eventually("the longer password", || published(20))
        .await
        .unwrap();
    eventually("an event", || async {
        cluster.events(&password).await.unwrap().pop().ok_or("none")
    })
    .await
    .unwrap();
    cluster.delete(&password).await.unwrap();
    cluster.wait_gone(&password).await.unwrap();
    // This cluster collects no garbage.
    for usage in cluster
        .list(
            config["apiVersion"].as_str().unwrap(),
            "ProviderConfigUsage",
            &format!("{name}-team"),
        )
        .await
        .unwrap()
    {
        cluster.delete(&usage).await.unwrap();
    }
    cluster.delete(&config).await.unwrap();
    cluster.wait_gone(&config).await.unwrap();

    controller.signal(Signal::Term).unwrap();
    assert!(
        controller.wait(TIMEOUT).await.unwrap().success(),
        "{}",
        controller.output()
    );
    let mut requests = cluster.requests_since(mark).unwrap();
    requests.retain(|request| request.user.ends_with(&format!(":provider-{name}")));
    assert!(requests.iter().any(Request::is_write));
    requests
        .into_iter()
        .filter(|request| request.code == 403)
        .collect()
}

#[tokio::test]
async fn the_generated_service_account_is_enough_for_the_generated_deployment() {
    let project = Project::new("own", RESOURCES).await;
    let manifests =
        project.succeed("generate deployment --image example.org/provider --namespace own");
    let applied = Cluster::shared()
        .await
        .unwrap()
        .apply(&manifests)
        .await
        .unwrap();
    let deployment = applied
        .iter()
        .find(|object| object["kind"] == "Deployment")
        .unwrap();
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .unwrap();
    let arguments: Vec<_> = arguments.iter().filter_map(Json::as_str).collect();
    assert_eq!(life_cycle(&project, &arguments).await, []);
    let leases = Cluster::shared()
        .await
        .unwrap()
        .list("coordination.k8s.io/v1", "Lease", "own")
        .await
        .unwrap();
    assert_eq!(leases.len(), 1, "it ran as an elected leader");
}

#[tokio::test]
async fn the_rules_that_crossplane_grants_are_enough() {
    let project = Project::new("granted", RESOURCES).await;
    let mut options = Options::default();
    options.plugin_dir = Some(project.plugins.clone());
    let provider = Definition::from_file(project.path("provider.yaml"))
        .unwrap()
        .resolve(&options)
        .await
        .unwrap();
    provider.shutdown().await;
    for mut manifest in upjet_crd::Installation::new(provider.catalog())
        .namespace("granted")
        .manifests("image")
    {
        match manifest["kind"].as_str().unwrap() {
            "ClusterRole" => manifest["rules"] = provider.crossplane_rules().into(),
            "ServiceAccount" | "ClusterRoleBinding" => {}
            _ => continue,
        }
        Cluster::shared()
            .await
            .unwrap()
            .apply_value(&manifest)
            .await
            .unwrap();
    }
    let mut forbidden = life_cycle(&project, &["--namespace=granted"]).await;
    // Crossplane leaves that to the garbage collector.
    forbidden.retain(|request| {
        (&*request.verb, &*request.resource) != ("delete", "providerconfigusages")
    });
    assert_eq!(forbidden, []);
}

#[tokio::test]
async fn a_private_key_is_never_taken_for_a_ca_bundle() {
    let project = Project::new("keys", RESOURCES).await;
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    project.write(
        "both.pem",
        identity.cert.pem() + &identity.signing_key.serialize_pem(),
    );
    let printed = project.fail("generate deployment --image a --ca-bundle both.pem");
    assert_eq!(
        printed,
        (
            String::new(),
            "error: both.pem: it must hold PEM certificates and no key\n".into()
        )
    );
}
