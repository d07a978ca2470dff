use std::fs;

use serde_json::{Value, json};
use upjet_apply::{Manifest, manifest};

use crate::{maps, parse};

const CLEAN: &str =
    "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    é\n    ---\n";
const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: s\nstringData:\n";

fn read_bytes(bytes: impl AsRef<[u8]>) -> Result<Vec<Manifest>, manifest::Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    manifest::read([&file])
}

fn names(manifests: &[Manifest]) -> Vec<&str> {
    manifests
        .iter()
        .map(|manifest| &*manifest.id().name)
        .collect()
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let want = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"text": "é\n---\n"}});
    let utf16 = format!("\u{feff}{CLEAN}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let indented: String = CLEAN.lines().map(|line| format!("  {line}\n")).collect();
    for (how, bytes) in [
        ("clean", Vec::from(CLEAN)),
        (
            "BOM and CRLF",
            format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")).into(),
        ),
        ("UTF-16", utf16),
        (
            "comments and empty documents",
            format!("# é\n---\n---\n# b\n--- # c\n{CLEAN}...\n---\n").into(),
        ),
        ("a directive", format!("%YAML 1.1\n---\n{CLEAN}").into()),
        ("indented", indented.into()),
        (
            "JSON with tabs",
            format!("{want:#}").replace("  ", "\t").into(),
        ),
        (
            "a List",
            json!({"apiVersion": "v1", "kind": "List", "items": [want]})
                .to_string()
                .into(),
        ),
    ] {
        let manifests = read_bytes(bytes).unwrap_or_else(|error| panic!("{how}: {error}"));
        assert_eq!(
            manifests.iter().map(Manifest::object).collect::<Vec<_>>(),
            [&want],
            "{how}"
        );
    }
}

#[test]
fn json_objects_may_follow_each_other() {
    let map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    let read = parse(&format!("{:#}\r\n{:#} {}\n", map("a"), map("b"), map("c")));
    assert_eq!(
        (names(&read), read[1].origin().line),
        (vec!["a", "b", "c"], 8)
    );
}

#[test]
fn values_mean_what_they_mean_to_kubectl() {
    let spec = "spec:\n  a: &a {mode: 0644, flag: yes, day: 2024-01-02, id: '012'}\n  b: {<<: *a, flag: off, 80: x}\n";
    let read = parse(&format!("{CLEAN}{spec}"));
    let want = json!({"mode": 420, "flag": false, "day": "2024-01-02", "id": "012", "80": "x"});
    assert_eq!(read[0].object()["spec"]["b"], want);
    assert_eq!(
        names(&parse(
            "{apiVersion: a.org/v1, kind: PrefixList, metadata: {name: p}, items: []}"
        )),
        ["p"]
    );
}

#[test]
fn a_malformed_manifest_is_located_and_never_quoted() {
    for (second, line, problem) in [
        (
            format!("{SECRET}  a: b\n  c: hunter2: x"),
            16,
            "invalid YAML",
        ),
        (format!("{SECRET}  a: \"hunter2"), 15, "unclosed quote"),
        (
            format!("{SECRET}  a: @hunter2"),
            15,
            "a character is not allowed",
        ),
        (format!("{SECRET}  a: *hunter2"), 15, "unknown anchor"),
        (format!("{SECRET}  a: !!int hunter2"), 15, "no JSON form"),
        (format!("{SECRET}  a: !hunter2"), 15, "tag"),
        (
            format!("{SECRET}  hunter2: a\n  hunter2: b"),
            16,
            "a key appears twice",
        ),
        (
            format!("{SECRET}  a: [hunter2]"),
            10,
            "stringData[\"a\"] must be text",
        ),
        (format!("{SECRET}  a: &a [*a]"), 15, "contains it"),
        (
            "{kind: list, items: []}".into(),
            10,
            "its kind is not `List`",
        ),
        ("hunter2".into(), 10, "expected an object"),
        (
            "kind: List\nitems:\n- {apiVersion: v1, kind: A, metadata: {name: a}}\n- kind: B"
                .into(),
            13,
            "apiVersion is missing",
        ),
        (
            "{apiVersion: v1, kind: A, metadata: {name: 12}}".into(),
            10,
            "metadata.name must be text",
        ),
        (
            "{apiVersion: v1, kind: A, metadata: {name: a/b}}".into(),
            10,
            "metadata.name is not valid",
        ),
        (
            CLEAN.into(),
            10,
            "ConfigMap a is already defined in f.yaml, document 1, line 1",
        ),
    ] {
        let error = manifest::parse("f.yaml", &format!("{CLEAN}---\n{second}\n")).unwrap_err();
        let text = format!("{error} {error:?}");
        assert!(
            text.starts_with(&format!("f.yaml, document 2, line {line}: "))
                && text.contains(problem),
            "{text}"
        );
        assert!(!text.contains("hunter2") && !text.contains('@'), "{text}");
    }
    let latin1 = read_bytes([format!("{CLEAN}---\n{SECRET}  a: ").as_bytes(), b"\xe9"].concat())
        .unwrap_err();
    assert!(
        latin1
            .to_string()
            .contains("document 2, line 15: the text is not UTF-8"),
        "{latin1}"
    );
    assert!(!format!("{:?}", parse(&format!("{SECRET}  a: hunter2"))).contains("hunter2"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let nested = |depth| {
        format!(
            "{CLEAN}spec: {}1{}",
            "{a: ".repeat(depth),
            "}".repeat(depth)
        )
    };
    assert!(matches!(
        parse(&nested(99))[0].object()["spec"],
        Value::Object(_)
    ));
    let doubling: String = (1..60)
        .map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1))
        .collect();
    let chain: String = (1..200)
        .map(|n| format!("a{n}: &a{n} [*a{}]\n", n - 1))
        .collect();
    for (text, problem) in [
        (nested(100), "deeper than the limit of 100"),
        (nested(100_000), "deeper than the limit of 100"),
        (
            format!("a0: &a0 x\n{chain}"),
            "deeper than the limit of 100",
        ),
        (
            format!("a0: &a0 x\n{doubling}"),
            "aliases expand to more than the limit of 16 MiB",
        ),
        (
            " ".repeat((64 << 20) + 1),
            "larger than the limit of 64 MiB",
        ),
    ] {
        let error = read_bytes(text).unwrap_err().to_string();
        assert!(error.contains(problem), "{error}");
    }
}

#[test]
fn a_directory_gives_its_visible_manifests_by_name() {
    let dir = tempfile::tempdir().unwrap();
    for (path, name) in [
        ("b.YML", "b"),
        ("a/z.yaml", "a"),
        ("c.json", "c"),
        (".git/d.yaml", "d"),
        ("e.md", "e"),
    ] {
        let path = dir.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, maps(name)).unwrap();
    }
    assert_eq!(names(&manifest::read([&dir]).unwrap()), ["a", "b", "c"]);
    assert!(
        manifest::read([dir.path().join("absent.yaml")])
            .unwrap_err()
            .to_string()
            .ends_with("absent.yaml")
    );
}
