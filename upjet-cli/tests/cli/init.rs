//! What `upjet init` makes of real plugins.

use upjet::{Json, json, yaml};
use upjet_testkit::{Group, plugin_dir};

use crate::support::Project;

/// A project with the `provider.yaml` that `init` prints, and that text.
async fn init(group: Group, flags: &[&str]) -> (Project, String) {
    let project = Project::with_plugins("", plugin_dir(group).await.unwrap());
    let text = project.output(&[&["init"], flags].concat());
    project.write("provider.yaml", &text);
    (project, text)
}

fn definition(project: &Project) -> Json {
    yaml::read(&project.dir().join("provider.yaml"), 4)
        .unwrap()
        .remove(0)
}

fn names(definition: &Json, type_name: &str) -> String {
    let settings = &definition["resources"][type_name];
    format!(
        "{}/{}",
        settings["group"].as_str().unwrap(),
        settings["kind"].as_str().unwrap()
    )
}

#[tokio::test]
async fn versions_in_type_names_stay_out_of_kinds_and_deprecated_types_are_marked() {
    let (project, text) = init(Group::V6, &["--source=hashicorp/kubernetes"]).await;
    let definition = definition(&project);
    assert_eq!(definition["terraform"]["version"], "3.1.0");
    for (type_name, expected) in [
        ("kubernetes_deployment_v1", "kubernetes/Deployment"),
        ("kubernetes_deployment", "kubernetes/DeploymentLegacy"),
        ("kubernetes_config_map_v1", "kubernetes/ConfigMap"),
        (
            "kubernetes_cluster_role_binding_v1",
            "kubernetes/ClusterRoleBinding",
        ),
    ] {
        assert_eq!(names(&definition, type_name), expected);
    }
    assert!(text.contains("  kubernetes_deployment: # deprecated\n"));
    assert!(text.contains("  kubernetes_deployment_v1:\n"));
}

#[tokio::test]
async fn patterns_choose_the_types_and_suggestions_work_once_switched_on() {
    let include =
        "--include=aws_iam_role*,aws_vpc,aws_subnet,aws_lambda_function,aws_api_gateway_rest_api";
    let flags = [
        "--source=hashicorp/aws",
        "--version=~> 6.0",
        include,
        "--exclude=*_exclusive",
    ];
    let (project, text) = init(Group::Aws, &flags).await;
    let as_printed = definition(&project);
    assert_eq!(
        as_printed["resources"].as_object().unwrap().len(),
        7,
        "{text}"
    );
    assert_eq!(
        as_printed["resources"]["aws_subnet"],
        json!({"group": "aws", "kind": "Subnet"})
    );
    assert_eq!(
        names(&as_printed, "aws_api_gateway_rest_api"),
        "apigateway/RestAPI"
    );
    assert_eq!(names(&as_printed, "aws_vpc"), "vpc/VPC");

    project.write("provider.yaml", text.replace("\n    # ", "\n    "));
    let resources = &definition(&project)["resources"];
    assert_eq!(
        resources["aws_iam_role"]["externalName"],
        json!({"argument": "name"})
    );
    assert_eq!(
        resources["aws_subnet"]["references"],
        json!({"vpc_id": {"type": "aws_vpc", "attribute": "id"}})
    );
    assert!(
        project
            .output(&["generate", "crds"])
            .contains("subnetIdsRefs:")
    );
}

#[tokio::test]
async fn a_pattern_that_matches_nothing_is_a_mistake() {
    let project = Project::new("").await;
    let init = ["init", "--source=hashicorp/random"];
    project.assert_fails(
        &[&init[..], &["--include=pet"]].concat(),
        "--include \"pet\" matches no type",
    );
    project.assert_fails(
        &[&init[..], &["--exclude=*"]].concat(),
        "no type of the plugin is left",
    );
}
