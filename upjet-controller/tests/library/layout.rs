//! The rules that keep the controller's modules apart.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

/// The source of each top-level module, without comments.
fn modules() -> BTreeMap<String, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::<String, String>::new();
    for entry in walkdir::WalkDir::new(&root) {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let top = path
                .strip_prefix(&root)
                .unwrap()
                .iter()
                .next()
                .unwrap()
                .to_string_lossy();
            let source = modules
                .entry(top.trim_end_matches(".rs").into())
                .or_default();
            let text = fs::read_to_string(&path).unwrap();
            source.extend(
                text.split_inclusive('\n')
                    .filter(|line| !line.trim_start().starts_with("//")),
            );
        }
    }
    modules
}

/// The first name of each path that follows `crate::` in `source`.
fn imports(source: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    for rest in source.split("crate::").skip(1) {
        names.insert(first_word(rest));
        let mut depth = 0;
        for (index, character) in rest.char_indices() {
            match character {
                '{' => depth += 1,
                '}' => depth -= 1,
                _ => {}
            }
            if depth == 0 {
                break;
            }
            if depth == 1 && matches!(character, '{' | ',') {
                names.insert(first_word(&rest[index + 1..]));
            }
        }
    }
    names
}

fn first_word(text: &str) -> &str {
    text.trim_start()
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .next()
        .unwrap_or_default()
}

#[test]
fn imports_run_one_way() {
    let modules = modules();
    let mut left: BTreeMap<&str, _> = modules
        .iter()
        .map(|(name, source)| (&**name, imports(source)))
        .collect();
    assert!(
        left["reconcile"].contains("lifecycle"),
        "imports are found at all"
    );
    while !left.is_empty() {
        let is_leaf = |name: &&str| {
            left[name]
                .iter()
                .all(|used| used == name || !left.contains_key(used))
        };
        let Some(leaf) = left.keys().copied().find(is_leaf) else {
            panic!("some of these import each other in a circle: {left:#?}");
        };
        left.remove(leaf);
    }
}

#[test]
fn decisions_neither_wait_nor_read_a_clock_nor_know_the_other_parts() {
    let modules = modules();
    let lifecycle = &modules["lifecycle"];
    let waits = ["async fn", "async move", "async {\n", "async { ", "async |"];
    for impure in waits
        .into_iter()
        .chain(["Timestamp::now", "tracing::", "Mutex"])
    {
        assert!(!lifecycle.contains(impure), "{impure}");
    }
    let used: Vec<_> = imports(lifecycle)
        .into_iter()
        .filter(|name| modules.contains_key(*name))
        .collect();
    assert_eq!(used, ["keys", "lifecycle"]);
}
