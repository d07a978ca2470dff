//! The format of `provider.yaml`.

use std::collections::BTreeSet;

use upjet::{Definition, Json, json};

use crate::support::{PETS, Project};

#[tokio::test]
async fn format_version_1_loads() {
    let crds = Project::new(include_str!("../fixtures/provider-v1.yaml"))
        .await
        .output(&["generate", "crds"]);
    for expected in [
        "files.files.local.m.example.org",
        "files.sensitive.local.example.org",
        "originals.files.local.example.org",
        "originalRef",
    ] {
        assert!(crds.contains(expected), "{expected}");
    }
}

#[tokio::test]
async fn a_file_means_the_same_however_it_is_saved() {
    let clean = Project::new(PETS).await.output(&["generate", "crds"]);
    let as_json = json!({
        "name": "provider-random", "rootGroup": "random.example.org", "terraform": {"source": "hashicorp/random"},
        "resources": {"random_pet": {"group": "names"}, "random_id": {"group": "names"}}, "dataSources": null,
    });
    let anchored = PETS.replacen("{group: names}", "&shared {group: 'names'}", 1);
    let utf16 = format!("\u{feff}{PETS}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (how, bytes) in [
        (
            "BOM and CRLF",
            format!("\u{feff}{}", PETS.replace('\n', "\r\n")).into_bytes(),
        ),
        ("UTF-16", utf16),
        (
            "comments",
            format!("# ours\n{}", PETS.replace('\n', " # why\n\n")).into(),
        ),
        (
            "many kinds commented out",
            PETS.replace(
                "resources:\n",
                &format!("resources:\n{}", "#  a:\n".repeat(99)),
            )
            .into(),
        ),
        (
            "empty documents",
            format!("---\n# none\n---\n{PETS}---\n").into(),
        ),
        (
            "an alias",
            anchored.replace("{group: names}", "*shared").into(),
        ),
        (
            "a merge key",
            anchored.replace("{group: names}", "{<<: *shared}").into(),
        ),
        (
            "JSON with tabs",
            format!("{as_json:#}").replace("  ", "\t").into(),
        ),
    ] {
        assert!(
            Project::new(bytes).await.output(&["generate", "crds"]) == clean,
            "{how}"
        );
    }
}

#[tokio::test]
async fn earlier_crds_are_found_however_they_are_saved() {
    let project = Project::new(PETS).await;
    project.write("old/.hidden.yaml", project.output(&["generate", "crds"]));
    let crds: Vec<Json> = upjet::yaml::read(&project.dir().join("old/.hidden.yaml"), 1).unwrap();
    let mut ids: Vec<_> = crds
        .into_iter()
        .filter(|crd| crd["spec"]["names"]["plural"] == "ids")
        .collect();
    project.write("old/._binary.yaml", b"\0\x05\x16\x07\xff");
    project.write(
        "old/inner/stream.json",
        format!("{:#}\n{{}}\n", ids.remove(0)),
    );
    ids[0].as_object_mut().unwrap().remove("kind");
    project.write(
        "old/list.YML",
        json!({"kind": "CustomResourceDefinitionList", "items": ids}).to_string(),
    );
    project.write("provider.yaml", PETS.replace("random_id", "# random_id"));
    let output = project
        .command(&["generate", "crds", "--compare", "old"])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "error: changes that are incompatible with old: 2\n"
    );
}

#[tokio::test]
async fn the_json_schema_has_exactly_the_keys_that_are_read() {
    let schema: Json =
        serde_json::from_str(&Project::new("").await.output(&["generate", "schema"])).unwrap();
    assert!(
        compare_keys(&schema, &schema, &[]) > 10,
        "nested objects are compared too"
    );
}

/// Compares each object under `node` with the keys that the reader lists there. Returns how many it
/// compared.
fn compare_keys(schema: &Json, node: &Json, path: &[&str]) -> usize {
    let node = node["$ref"]
        .as_str()
        .map_or(node, |target| schema.pointer(&target[1..]).unwrap());
    let below = |(key, child)| compare_keys(schema, child, &[path, &[key]].concat());
    let Some(properties) = node["properties"].as_object() else {
        return node
            .get("additionalProperties")
            .map_or(0, |entry| below(("any", entry)));
    };
    let probe = path
        .iter()
        .rev()
        .fold(json!({"??????????": 0}), |inner, key| json!({*key: inner}));
    let error = Definition::from_yaml(&probe.to_string())
        .unwrap_err()
        .to_string();
    let (_, read) = error
        .split_once("the keys here are ")
        .unwrap_or_else(|| panic!("{path:?}: {error}"));
    assert_eq!(
        read.split(", ").collect::<BTreeSet<_>>(),
        properties.keys().map(String::as_str).collect(),
        "{path:?}"
    );
    1 + properties
        .iter()
        .map(|(key, child)| (key.as_str(), child))
        .map(below)
        .sum::<usize>()
}
