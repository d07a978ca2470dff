//! `upjet new`, and the crate that it makes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
};

use upjet::Json;

use crate::support::{Project, stdout_of};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const MISTAKES: &str = "\
#[derive(upjet::Terraformed)]
struct Contradictory {
    #[upjet(computed, replace)]
    size: u8,
    #[upjet(sensitiv)]
    key: String,
}
#[derive(upjet::Terraformed)]
struct Unsupported {
    wait: std::time::Duration,
    #[upjet(reference = String)]
    parent: String,
}
";

#[tokio::test]
async fn nothing_is_overwritten_and_names_are_checked() {
    let project = Project::new("").await;
    project.write("taken/Cargo.toml", "mine");
    project.assert_fails(&["new", "taken"], "taken is not empty");
    project.assert_fails(&["new", "provider.yaml/a"], "cannot write provider.yaml/a/");
    project.assert_fails(
        &["new", "My Provider"],
        "only lower-case letters, digits and dashes",
    );
    project.assert_fails(
        &["new", "fine", "--upjet-path", "taken"],
        "taken is not a checkout of upjet",
    );
    assert_eq!(
        fs::read_to_string(project.dir().join("taken/Cargo.toml")).unwrap(),
        "mine"
    );
    assert_eq!(project.dir().read_dir().unwrap().count(), 2);

    project.output(&[
        "new",
        "fine",
        "--upjet-git",
        "https://example.org/\"@name@\".git",
    ]);
    let manifest = fs::read_to_string(project.dir().join("fine/Cargo.toml")).unwrap();
    assert!(
        manifest.contains(r#"git = "https://example.org/\"@name@\".git""#),
        "{manifest}"
    );
}

#[tokio::test]
async fn a_new_crate_passes_its_test_runs_and_points_at_mistakes() {
    let project = Project::new("").await;
    project.output(&["new", "provider-notes"]);
    let target = share_our_build(&project);
    let cargo = |arguments: &[&str]| {
        let mut command = Command::new(env!("CARGO"));
        command.args(arguments).args(["--offline", "--workspace"]);
        command
            .current_dir(project.dir())
            .env("CARGO_TARGET_DIR", &target);
        command
    };
    let library = fs::read_to_string(project.dir().join("provider-notes/src/lib.rs")).unwrap();
    // Generated types come along, to show that no description becomes a doc test.
    project.write(
        "provider-notes/src/odd.rs",
        include_str!("../fixtures/odd_types.rs"),
    );
    project.write(
        "provider-notes/src/lib.rs",
        format!("{library}pub mod odd;\n"),
    );
    let report = stdout_of(&mut cargo(&["test"]));
    assert!(
        report.contains("a_note_is_created_and_deleted ... ok") && !report.contains("odd.rs"),
        "{report}"
    );
    let crds = stdout_of(
        Command::new(Path::new(&target).join("debug/provider-notes")).arg("--print-crds"),
    );
    assert!(
        crds.contains("name: notes.text.notes.m.example.org")
            && crds.contains("What the note says.")
    );

    let tree = stdout_of(&mut cargo(&["tree"]));
    assert!(
        tree.contains("upjet-controller") && !tree.contains("upjet-terraform"),
        "it needs no gRPC: {tree}"
    );

    project.write("provider-notes/src/lib.rs", MISTAKES);
    let messages = cargo(&["test", "--lib", "--no-run", "--message-format=json"])
        .output()
        .unwrap()
        .stdout;
    assert_eq!(
        error_places(&messages),
        ["String", "sensitiv", "size", "std::time::Duration"]
            .map(String::from)
            .into()
    );
}

/// The source text that each compile error points at.
fn error_places(messages: &[u8]) -> BTreeSet<String> {
    let messages = serde_json::Deserializer::from_slice(messages)
        .into_iter::<Json>()
        .map(Result::unwrap);
    let errors: Vec<Json> = messages
        .filter(|line| line["message"]["level"] == "error")
        .collect();
    let spans = errors
        .iter()
        .flat_map(|error| items(&error["message"]["spans"]))
        .filter(|span| span["is_primary"] == true);
    let offset = |json: &Json| json.as_u64().unwrap() as usize;
    spans
        .map(|span| MISTAKES[offset(&span["byte_start"])..offset(&span["byte_end"])].to_owned())
        .collect()
}

/// Puts the crate, unedited, beside one that asks for every feature that our workspace does. With
/// our lock file and target directory, which this returns, no third-party crate is then compiled a
/// second time.
fn share_our_build(project: &Project) -> String {
    let arguments = ["metadata", "--no-deps", "--format-version=1"];
    let ours: Json =
        serde_json::from_str(&stdout_of(Command::new(env!("CARGO")).args(arguments))).unwrap();
    let libraries = items(&ours["packages"]).filter(|package| package["name"] != "upjet-derive");
    let mut wanted = BTreeMap::<_, BTreeSet<String>>::new();
    for dependency in libraries
        .flat_map(|package| items(&package["dependencies"]))
        .filter(|it| it["path"].is_null())
    {
        let key = (
            dependency["name"].to_string(),
            dependency["req"].to_string(),
            dependency["uses_default_features"].to_string(),
        );
        wanted.entry(key).or_default().extend(
            items(&dependency["features"])
                .filter_map(Json::as_str)
                .map(String::from),
        );
    }
    let line = |((name, version, default), features)| {
        let features = Vec::from_iter(features);
        format!(
            "{name} = {{ version = {version}, default-features = {default}, features = {features:?} }}\n"
        )
    };
    let head = "package = { name = 'same-features', edition = '2024' }\nworkspace.members = ['provider-notes']\n\
        profile.dev.debug = false\n[dependencies]\n";
    project.write(
        "Cargo.toml",
        head.to_owned() + &wanted.into_iter().map(line).collect::<String>(),
    );
    project.write("src/lib.rs", "");
    project.write(
        "Cargo.lock",
        fs::read(format!("{ROOT}/Cargo.lock")).unwrap(),
    );
    ours["target_directory"].as_str().unwrap().to_owned()
}

fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}
