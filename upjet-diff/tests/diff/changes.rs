use serde_json::json;
use upjet_core::{Instance, Path, Plan, Value};
use upjet_diff::{changes, filter, flat, replacement_paths};

use crate::fixture::{block, full, listed, patterns, sparse};

#[test]
fn changes_are_addressed_by_path_and_by_flat_key() {
    for (prior, planned, paths, keys) in [
        (
            json!({"members": ["a", "b"]}),
            json!({"members": ["b", "a"]}),
            "",
            "",
        ),
        (
            json!({"members": ["a"]}),
            json!({"members": ["a", "b"]}),
            "members",
            "members.#, members",
        ),
        (json!({"arn": "?"}), json!({"arn": "?"}), "arn", "arn"),
        (json!({}), json!({"tags": {}}), "tags", ""),
        (json!({"rule": []}), json!({"rule": null}), "", ""),
        (
            json!({"path": ["a", "b"]}),
            json!({}),
            "path[0], path[1]",
            "path.#, path.0, path.1",
        ),
        (
            json!({"rule": {"port": 1}}),
            json!({"rule": {"port": 2}}),
            "rule[0].port",
            "rule.0.port",
        ),
        (
            json!({"only": {"port": 1}}),
            json!({"only": {"port": 2}}),
            "only[0].port",
            "only.0.port",
        ),
        (
            json!({"grant": {"port": 1}}),
            json!({"grant": {"port": 2}}),
            "grant",
            "grant",
        ),
        (
            json!({}),
            json!({"rule": {"port": 2}}),
            "rule[0]",
            "rule.#, rule.0.port",
        ),
        (
            json!({}),
            json!({"tags": {"#": "", "%": "", "a.b": "", "c": "?"}}),
            r##"tags["#"], tags["%"], tags["a.b"], tags.c"##,
            r##"tags.%, tags."#", tags."%", tags."a.b", tags.c"##,
        ),
    ] {
        let (prior, planned) = (sparse(&prior), sparse(&planned));
        assert_eq!(
            listed(
                changes(&block(), &prior, &planned)
                    .iter()
                    .map(|it| &it.path)
            ),
            paths
        );
        assert_eq!(
            listed(
                flat::changes(&block(), &prior, &planned)
                    .iter()
                    .map(|it| &it.key)
            ),
            keys
        );
    }
}

#[test]
fn an_unknown_can_stand_for_a_whole_collection() {
    let prior = full(&json!({"rule": {"port": 1}}));
    let mut planned = prior.clone();
    planned.insert("rule", Value::Unknown);
    let found = changes(&block(), &prior, &planned);
    assert_eq!(
        found,
        [upjet_core::Change::new(
            Path::attribute("rule"),
            prior.get("rule").clone(),
            Value::Unknown
        )]
    );
}

#[test]
fn filtering_drops_held_changes_and_their_consequences() {
    let prior = full(
        &json!({"arn": "a", "size": 1, "rule": {"note": "n"}, "grant": {"port": 1, "uid": "u"}}),
    );
    for (why, held, edits, left) in [
        ("held", "size", json!({"size": 2}), ""),
        (
            "an output follows a held change",
            "size",
            json!({"size": 2, "arn": "?"}),
            "",
        ),
        (
            "so does one in a set",
            "size",
            json!({"size": 2, "grant": {"port": 1, "uid": "?"}}),
            "",
        ),
        (
            "and an empty map",
            "size",
            json!({"size": 2, "tags": {}}),
            "",
        ),
        ("nothing was dropped", "size", json!({"arn": "?"}), "arn"),
        (
            "a real change is left",
            "size",
            json!({"size": 2, "arn": "?", "name": "n"}),
            "arn, name",
        ),
        (
            "tags_all follows",
            "tags.a",
            json!({"tags": {"a": "1"}, "tags_all": {"a": "1"}}),
            "",
        ),
        (
            "default tags do not",
            "tags",
            json!({"tags": {"a": "1"}, "tags_all": {"a": "1", "d": "1"}}),
            "tags_all.d",
        ),
        (
            "a held member does not hide its item",
            "rule.note",
            json!({"rule": []}),
            "rule[0]",
        ),
    ] {
        let mut planned = prior.clone();
        for name in edits.as_object().unwrap().keys() {
            planned.insert(name, full(&edits).get(name).clone());
        }
        let mut found = changes(&block(), &prior, &planned);
        filter(
            &block(),
            &mut found,
            &sparse(&json!({"grant": {"port": 1}})),
            &patterns(held),
        );
        assert_eq!(listed(found.iter().map(|it| &it.path)), left, "{why}");
    }
}

#[test]
fn a_length_goes_only_when_nothing_under_it_is_left() {
    for (held, planned, left) in [
        (
            "tags.a",
            json!({"tags": {"a": "1"}, "tags_all": {"a": "1"}}),
            "",
        ),
        (
            "tags.a",
            json!({"tags": {"a": "1", "b": "1"}}),
            "tags.%, tags.b",
        ),
        (
            "tags.a",
            json!({"tags": {"a": "1", "%": "1"}}),
            r#"tags.%, tags."%""#,
        ),
        (
            "tags.a",
            json!({"tags": {"a.b": "1"}}),
            r#"tags.%, tags."a.b""#,
        ),
        (
            r#"tags["%"]"#,
            json!({"tags": {"%": "1", "b": "1"}}),
            "tags.%, tags.b",
        ),
        ("rule[0]", json!({"rule": {"port": 1}}), ""),
        (
            "rule[0]",
            json!({"rule": [{"port": 1}, {"port": 2}]}),
            "rule.#, rule.1.port",
        ),
        ("rule[0].port", json!({"rule": {"port": 1}}), "rule.#"),
        ("members", json!({"members": ["a"]}), ""),
    ] {
        let mut found = flat::changes(&block(), &full(&json!({})), &full(&planned));
        flat::filter(&mut found, &patterns(held));
        assert_eq!(
            listed(found.iter().map(|it| &it.key)),
            left,
            "holding {held} of {planned}"
        );
    }
}

#[test]
fn filtering_a_whole_list_goes_by_its_entries_and_its_length() {
    // A list that ends in null is one change, so only its flat keys tell what is held.
    for (why, held, planned, left) in [
        (
            "the length goes with the held item",
            "path[1]",
            json!(["a", "b", null]),
            "",
        ),
        (
            "another item changes too",
            "path[1]",
            json!(["z", "b", null]),
            "path",
        ),
        (
            "only the length changes",
            "path[0]",
            json!(["a", null]),
            "path",
        ),
    ] {
        let prior = full(&json!({"path": ["a"]}));
        let planned = full(&json!({"path": planned}));
        let mut found = changes(&block(), &prior, &planned);
        assert_eq!(listed(found.iter().map(|it| &it.path)), "path", "{why}");
        filter(&block(), &mut found, &planned, &patterns(held));
        assert_eq!(listed(found.iter().map(|it| &it.path)), left, "{why}");
    }
}

#[test]
fn filtering_a_whole_map_goes_by_its_entries_and_its_length() {
    for (why, tags, left) in [
        ("the length goes with the held entry", json!({"a": "1"}), 0),
        ("another entry is added too", json!({"a": "1", "b": "1"}), 1),
        (
            "a key may look like a length",
            json!({"a": "1", "%": "1"}),
            1,
        ),
        ("nothing held changes", json!({}), 1),
    ] {
        let config = sparse(&json!({"tags": tags}));
        let wanted = config.get("tags").clone();
        let mut found = vec![upjet_core::Change::new(
            Path::attribute("tags"),
            Value::Null,
            wanted,
        )];
        filter(&block(), &mut found, &config, &patterns("tags.a"));
        assert_eq!(found.len(), left, "{why}");
    }
}

#[test]
fn only_paths_that_differ_force_a_replacement() {
    let prior = sparse(&json!({"id": "i", "size": 1, "name": "n"}));
    let planned = full(&json!({"id": "i", "size": 2, "name": "?"}));
    let paths = ["size", "id", "rule", "name", "key", "size", "absent"].map(Path::attribute);
    let plan = Plan::new(Instance::new(planned), paths.into());
    assert_eq!(
        listed(replacement_paths(&block(), &prior, &plan)),
        "key, name, size"
    );
}
