//! `upjet generate examples` and `generate docs`, and descriptions from `--docs`.

use std::fs;

use upjet::{Json, yaml};
use upjet_e2e::{Program, Result, Setup};
use upjet_testkit::{Group, plugin_dir};

use crate::support::{PETS, Project, stdout_of};

const AWS: &str = "
name: provider-aws
rootGroup: aws.example.org
terraform: {source: hashicorp/aws}
resources:
  aws_ecr_repository:
  aws_security_group: {group: ec2, kind: SecurityGroup}
";

const BY_HAND: &str = "\u{feff}---\r
page_title: x\r
---\r
\r
# Resource: aws_ecr_repository\r
\r
Keeps images.\r
\r
## Example Usage\r
\r
* `name` - Not this.\r
\r
## Argument Reference\r
\r
* `name` - (Required, Forces new resource) What | it is\r
  called. See [the rules](https://example.org).\r
\r
~> **Note:** `encryption_configuration` supports keys:\r
\r
* `force_delete` - (Optional) Takes the images along.\r
* `image_scanning_configuration` - (Optional) Scans.\r
    * `scan_on_push` - (Required) Scans each push.\r
\r
### Encryption Configuration\r
\r
* `kms_key` - (Optional) The key.\r
";

const GENERATED: &str = "# aws_security_group (Resource)

## Schema

### Optional

- `description` (String) Of the group.
";

#[tokio::test]
async fn a_required_block_that_requires_nothing_gets_its_name() {
    let definition = "name: kubernetes\nrootGroup: kubernetes.example.org\n\
        terraform: {source: hashicorp/kubernetes}\nresources: {kubernetes_config_map_v1: {}}";
    let plugins = upjet_testkit::plugin_dir(upjet_testkit::Group::V6)
        .await
        .unwrap();
    let examples = Project::with_plugins(definition, plugins).output(&["generate", "examples"]);
    assert!(
        examples.contains("forProvider:\n    metadata:\n      name: example"),
        "{examples}"
    );
}

#[tokio::test]
async fn the_examples_of_a_whole_plugin_are_accepted_in_both_scopes() -> Result {
    let kinds = "resources:
  tls_private_key:
  tls_cert_request: {group: tls, kind: Request}
  tls_locally_signed_cert: {references: {cert_request_pem: {type: tls_cert_request, attribute: cert_request_pem}}}
  tls_self_signed_cert:";
    let program = Program::Upjet(env!("CARGO_BIN_EXE_upjet"));
    let rig = Setup::new(program, "tls", kinds).start().await?;
    let project = Project::new(fs::read(rig.dir.path().join("provider.yaml"))?).await;
    for flags in [&[][..], &["--into", &rig.namespace]] {
        let examples = project.output(&[&["generate", "examples"], flags].concat());
        assert!(
            examples.contains("certRequestPemRef:\n      name: example"),
            "{examples}"
        );
        assert_eq!(examples.matches("# Edit:").count(), 1, "{examples}");
        let objects = rig.cluster.apply(&examples).await?;
        assert_eq!(objects.len(), 9);
        let key = objects
            .iter()
            .find(|it| it["kind"] == "Key")
            .ok_or("no key")?;
        // No schema lists the algorithms.
        assert_eq!(
            rig.settled(key).await?["spec"]["forProvider"]["algorithm"],
            "RSA"
        );
    }
    Ok(())
}

#[tokio::test]
async fn files_that_were_edited_are_replaced_only_by_force() {
    let project = Project::new(PETS).await;
    let arguments = ["generate", "docs", "--out=api"];
    project.output(&arguments);
    let read = |name| fs::read_to_string(project.dir().join(name)).unwrap();
    assert!(read("api/README.md").contains("| [Pet](names/pet.md) | names.random.example.org |"));
    assert!(read("api/names/id.md").contains("| byteLength | number | Required. The number of"));

    project.output(&arguments);
    project.write("api/names/pet.md", "mine");
    project.assert_fails(&arguments, "api/names/pet.md has other content");
    stdout_of(project.command(&arguments).arg("--force"));
    assert!(read("api/names/pet.md").starts_with("# Pet\n"));
}

#[tokio::test]
async fn the_providers_documentation_fills_the_descriptions_that_a_schema_lacks() -> Result {
    let project = Project::with_plugins(AWS, plugin_dir(Group::Aws).await?);
    project.write(
        "source/website/docs/r/ecr_repository.html.markdown",
        BY_HAND,
    );
    project.write("source/docs/resources/renamed.md", GENERATED);
    project.write(
        "crds.yaml",
        project.output(&["generate", "crds", "--docs=source"]),
    );
    let crds: Vec<Json> = yaml::read(&project.dir().join("crds.yaml"), 4)?;
    for (kind, field, expected) in [
        (
            "Repository",
            "name",
            "Required. Changing it replaces the resource. What | it is called. See the rules.",
        ),
        ("Repository", "forceDelete", "Takes the images along."),
        (
            "Repository",
            "imageScanningConfiguration/properties/scanOnPush",
            "Required. Scans each push.",
        ),
        (
            "Repository",
            "encryptionConfiguration/items/properties/kmsKey",
            "The key.",
        ),
        ("SecurityGroup", "description", "Of the group."),
    ] {
        let crd = crds
            .iter()
            .find(|it| it["spec"]["names"]["kind"] == kind)
            .ok_or(kind)?;
        let arguments =
            "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/forProvider";
        let found = crd.pointer(&format!("{arguments}/properties/{field}/description"));
        assert_eq!(found.and_then(Json::as_str), Some(expected), "{field}");
    }
    Ok(())
}

#[tokio::test]
async fn a_folder_without_documentation_is_a_mistake() {
    let project = Project::new(PETS).await;
    project.assert_fails(
        &["generate", "docs", "--docs=."],
        "documents none of the served types",
    );
    project.assert_fails(&["generate", "crds", "--docs=absent"], "cannot read absent");
}
