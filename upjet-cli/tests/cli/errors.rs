//! Bad input gives one line that names the cause.

use std::{fs, os::unix::fs::symlink};

use upjet::json;
use upjet_testkit::free_port;

use crate::support::{PETS, Project};

#[tokio::test]
async fn a_faulty_provider_yaml() {
    let edit = |from: &str, to: &str| PETS.replacen(from, to, 1);
    for (text, cause) in [
        (
            edit("group:", "gruop:"),
            "provider.yaml: unknown key `gruop` at line 6; did you mean `group`?",
        ),
        (
            edit("source:", "origin:"),
            "the keys here are source, version, path",
        ),
        (
            edit("random_pet", "random_pets"),
            "random_pets: the plugin has no such resource type; did you mean `random_pet`?",
        ),
        (edit("random_id", "random_pet"), "random_pet"),
        (
            edit("rootGroup: random.example.org\n", ""),
            "missing field `rootGroup`",
        ),
        (
            edit("source: hashicorp/random", "version: 1.0.0"),
            "terraform: set `source` or `path`",
        ),
        (
            edit("hashicorp/random", "hashicorp/randm"),
            "hashicorp/randm",
        ),
        (
            edit("hashicorp/random", "hashicorp/random\n  version: 3.10"),
            "3.10",
        ),
        (
            edit("{group: names}", "{externalName: {argument: nmae}}"),
            "there is no string argument `nmae`",
        ),
        (
            edit("{group: names}", "{kind: ID, group: names}"),
            "is taken by random_id",
        ),
        (edit("  source", "\tsource"), "line 4"),
        (
            format!("formatVersion: 2\nnewKey: true\n{PETS}"),
            "formatVersion is 2, and this upjet reads only 1",
        ),
        (format!("{PETS}---\n{PETS}"), "it holds 2 providers"),
        ("# nothing yet\n".into(), "it is empty"),
        (
            format!("formatVersion: 1.0\n{PETS}"),
            "formatVersion is 1.0, and this upjet reads only 1",
        ),
        (
            edit("{group: names}", "{defaults: {prefix: !a}}"),
            "line 6: custom tags are not supported",
        ),
        (
            edit("{group: names}", "{ignoreChanges: prefix}"),
            "line 6: expected a list",
        ),
        (
            edit("{group: names}", "names"),
            "line 6: expected keys with values",
        ),
    ] {
        Project::new(text)
            .await
            .assert_fails(&["generate", "crds"], cause);
    }
    let latin1 = Project::new([PETS.as_bytes(), b"# \xe9"].concat()).await;
    latin1.assert_fails(
        &["generate", "crds"],
        "provider.yaml: line 8: the text is not UTF-8",
    );
}

#[tokio::test]
async fn a_missing_file_or_plugin() {
    let project = Project::new(PETS).await;
    project.assert_fails(
        &["generate", "crds", "--config", "absent.yaml"],
        "cannot read absent.yaml: No such file",
    );
    project.assert_fails(&["generate", "crds", "--plugin-dir", "nowhere"], "nowhere");

    project.write(
        "conf/provider.yaml",
        PETS.replace("source: hashicorp/random", "path: plugin"),
    );
    let arguments = ["generate", "crds", "--config", "conf/provider.yaml"];
    project.assert_fails(&arguments, "conf/plugin");
    let binary = project.dir().join("conf/plugin");
    symlink("/bin/true", &binary).unwrap();
    project.assert_fails(&arguments, "conf/plugin");

    fs::remove_file(&binary).unwrap();
    symlink(
        upjet_testkit::plugin(upjet_testkit::Group::Base, "random")
            .await
            .unwrap(),
        &binary,
    )
    .unwrap();
    assert_eq!(
        project.output(&arguments),
        project.output(&["generate", "crds"])
    );
}

#[tokio::test]
async fn an_unreachable_cluster() {
    let project = Project::new(PETS).await;
    let server = format!("http://127.0.0.1:{}", free_port().unwrap());
    let kubeconfig = json!({
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": server}}],
    });
    project.write("kubeconfig", kubeconfig.to_string());
    project.assert_fails(
        &["run", "--kubeconfig", "kubeconfig"],
        &format!("cannot reach the cluster at {server}"),
    );
    project.assert_fails(
        &["run", "--kubeconfig", "absent"],
        "cannot load the kubeconfig absent",
    );
}

#[tokio::test]
async fn a_closed_pipe_is_no_error() {
    let project = Project::new(PETS).await;
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = project
        .command(&["generate", "crds"])
        .stdout(writer)
        .output()
        .unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
}
