use upjet::json;
use upjet_testkit::{Cluster, Process, Signal, TIMEOUT, free_port, object};

use crate::{Project, stdout};

const FIRST: &str = "{random_pet: }";
const SECOND: &str = "{random_pet: {version: v1, versions: {v1alpha1: }}}";

#[tokio::test]
async fn compare_fails_only_for_a_change_that_breaks_something() {
    let project = Project::new("diff", "{random_pet: , random_id: }").await;
    std::fs::create_dir(project.path("old")).unwrap();
    project.write("old/all.yaml", project.succeed("generate crds"));
    project
        .serve("{random_pet: {version: v1, versions: {v1alpha1: }}, random_id: , random_uuid: }");
    assert_eq!(project.succeed("generate crds --compare old"), "");

    project.serve("{random_pet: {sensitive: [prefix]}}");
    let (report, error) = project.fail("generate crds --compare old/all.yaml");
    assert!(
        report.starts_with(
            "pets.random.diff.example.org v1alpha1 spec.forProvider.prefix: the field is removed\n"
        ),
        "{report}"
    );
    assert!(
        report.ends_with("ids.random.diff.m.example.org: the kind is no longer served\n"),
        "{report}"
    );
    assert_eq!(
        error,
        "error: changes that are incompatible with old/all.yaml: 8\n"
    );
    assert_eq!(
        project.fail("generate crds --compare provider.yaml").1,
        "error: provider.yaml holds no CRD\n"
    );
}

#[tokio::test]
async fn crds_name_the_service_that_the_deployment_has() {
    let project = Project::new("wired", SECOND).await;
    project.write(
        "crds.yaml",
        project.succeed("generate crds --namespace here"),
    );
    project.write(
        "deployment.yaml",
        project.succeed("generate deployment --image a --namespace here"),
    );
    let crd = project.documents("crds.yaml").pop().unwrap();
    let service = project
        .documents("deployment.yaml")
        .into_iter()
        .find(|object| object["kind"] == "Service")
        .unwrap();
    let name = &service["metadata"]["name"];
    let port = &service["spec"]["ports"][0]["port"];
    let expected = json!({"namespace": "here", "name": name, "port": port, "path": "/convert"});
    assert_eq!(
        crd["spec"]["conversion"]["webhook"]["clientConfig"]["service"],
        expected
    );
    assert_eq!(
        crd["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
        "here/provider-wired"
    );
}

#[tokio::test]
async fn a_resource_survives_a_new_storage_version_and_the_removal_of_the_old() {
    let project = Project::new("moving", FIRST).await;
    let cluster = Cluster::shared().await.unwrap();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    project.write("tls.key", identity.signing_key.serialize_pem());
    for name in ["tls.crt", "ca.crt"] {
        project.write(name, identity.cert.pem());
    }
    let start = async |resources| {
        project.serve(resources);
        let mut command = project.controller(cluster.controller_kubeconfig());
        let port = free_port().unwrap();
        command.args(
            format!("--install-crds --certs-dir . --webhook-port {port} --webhook-url https://127.0.0.1:{port}")
                .split(' '),
        );
        let controller = Process::spawn(command).unwrap();
        controller.wait_ready().await.unwrap();
        controller
    };
    let stop = async |controller: Process| {
        controller.signal(Signal::Term).unwrap();
        assert!(
            controller.wait(TIMEOUT).await.unwrap().success(),
            "{}",
            controller.output()
        );
    };

    let controller = start(FIRST).await;
    let config = "{apiVersion: moving.example.org/v1beta1, kind: ProviderConfig, metadata: {name: default}, spec: {credentials: {source: None}}}";
    cluster.apply(config).await.unwrap();
    let mut pet = object("random.moving.example.org/v1alpha1", "Pet", "", "one");
    pet["spec"] = json!({"forProvider": {"length": 3}});
    cluster.apply_value(&pet).await.unwrap();
    let id =
        cluster.wait_condition(&pet, "Ready", "True").await.unwrap()["status"]["atProvider"]["id"]
            .take();
    stop(controller).await;

    let controller = start(SECOND).await;
    let migrate = || {
        stdout(
            project
                .command("migrate")
                .arg("--kubeconfig")
                .arg(cluster.kubeconfig()),
        )
    };
    assert_eq!(
        migrate(),
        "pets.random.moving.example.org: rewrote 1 in v1, retired v1alpha1\n\
         pets.random.moving.m.example.org: rewrote 0 in v1, retired v1alpha1\n"
    );
    assert!(migrate().starts_with("pets.random.moving.example.org: already stored in v1\n"));
    stop(controller).await;

    let _controller = start("{random_pet: {version: v1}}").await;
    let pet = object("random.moving.example.org/v1", "Pet", "", "one");
    cluster.wait_until(&pet, "a read", |_| true).await.unwrap();
    cluster
        .patch(
            &pet,
            json!({"metadata": {"annotations": {"crossplane.io/reconcile-requested-at": "now"}}}),
        )
        .await
        .unwrap();
    let pet = cluster
        .wait_until(&pet, "a reconcile", |pet| {
            pet["status"]["lastHandledReconcileAt"] == "now"
        })
        .await
        .unwrap();
    assert_eq!(
        (
            &pet["status"]["atProvider"]["id"],
            &upjet_testkit::condition(&pet, "Synced")["status"]
        ),
        (&id, &json!("True"))
    );
}
