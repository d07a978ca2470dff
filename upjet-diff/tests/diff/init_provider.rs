use serde_json::json;
use upjet_diff::{hold, keep_equal_json, merge, proposed_state};

use crate::fixture::{block, full, patterns, sparse};

#[test]
fn for_provider_wins_wherever_it_speaks() {
    for (why, wanted, initial, config, init_only) in [
        (
            "no initProvider",
            json!({"size": 1}),
            json!(null),
            json!({"size": 1}),
            "",
        ),
        (
            "no forProvider",
            json!(null),
            json!({"size": 1}),
            json!({"size": 1}),
            "size",
        ),
        (
            "zero values win",
            json!({"size": 0, "enabled": false, "name": "", "path": []}),
            json!({"size": 1, "enabled": true, "name": "a", "path": ["a"]}),
            json!({"size": 0, "enabled": false, "name": "", "path": []}),
            "",
        ),
        (
            "a map is held whole",
            json!({}),
            json!({"tags": {"a": "1"}}),
            json!({"tags": {"a": "1"}}),
            "tags",
        ),
        (
            "maps merge by key",
            json!({"tags": {"b": "2"}}),
            json!({"tags": {"a.x": "1", "b": "1"}}),
            json!({"tags": {"a.x": "1", "b": "2"}}),
            r#"tags["a.x"]"#,
        ),
        (
            "a set wins whole",
            json!({"members": ["b"]}),
            json!({"members": ["a", "b"]}),
            json!({"members": ["b"]}),
            "",
        ),
        (
            "a list is cut",
            json!({"path": ["z"]}),
            json!({"path": ["a", "b", "c"]}),
            json!({"path": ["z"]}),
            "",
        ),
        (
            "list items merge by position",
            json!({"rule": [{"port": 1}, {"port": 2}]}),
            json!({"rule": [{"port": 9, "note": "n"}]}),
            json!({"rule": [{"port": 1, "note": "n"}, {"port": 2}]}),
            "rule[0].note",
        ),
        (
            "a set block merges only if it is a singleton",
            json!({"only": {"port": 1}, "grant": {"port": 1}}),
            json!({"only": {"note": "n"}, "grant": {"note": "n"}}),
            json!({"only": {"port": 1, "note": "n"}, "grant": {"port": 1}}),
            "only.note",
        ),
    ] {
        let merged = merge(&block(), &sparse(&wanted), &sparse(&initial));
        assert_eq!(
            (merged.config, merged.init_only),
            (sparse(&config), patterns(init_only)),
            "{why}"
        );
    }
}

#[test]
fn held_places_take_the_prior_value() {
    let tags = || json!({"tags": {"a": "9", "b": "9"}});
    for (why, held, config, prior, want) in [
        (
            "set in both",
            "size",
            json!({"size": 1}),
            json!({"size": 9}),
            json!({"size": 9}),
        ),
        (
            "unset in the config",
            "size",
            json!({}),
            json!({"size": 9}),
            json!({"size": 9}),
        ),
        (
            "absent from the state",
            "size",
            json!({"size": 1}),
            json!({}),
            json!({}),
        ),
        (
            "no state",
            "size, rule.port",
            json!({"size": 1, "rule": {"port": 1}}),
            json!(null),
            json!({"rule": {}}),
        ),
        (
            "a key of an unset map",
            "tags.a",
            json!({}),
            tags(),
            json!({"tags": {"a": "9"}}),
        ),
        (
            "a key that nobody has",
            "tags.z",
            json!({}),
            tags(),
            json!({}),
        ),
        (
            "every key",
            "tags.*",
            json!({"tags": {"c": "1"}}),
            tags(),
            tags(),
        ),
        (
            "an unset computed map is kept anyway",
            "labels.a",
            json!({}),
            json!({"labels": {"a": "1"}}),
            json!({}),
        ),
        (
            "outputs are not configuration",
            "arn",
            json!({}),
            json!({"arn": "a"}),
            json!({}),
        ),
        (
            "nor nested ones",
            "rule",
            json!({}),
            json!({"rule": {"port": 1, "uid": "u"}}),
            json!({"rule": {"port": 1}}),
        ),
        (
            "a removed block stays removed",
            "rule.port",
            json!({}),
            json!({"rule": {"port": 9}}),
            json!({}),
        ),
        (
            "a new item keeps what it requires",
            "rule.port, rule.note",
            json!({"rule": [{"port": 1}, {"port": 2, "note": "n"}]}),
            json!({"rule": [{"port": 9}]}),
            json!({"rule": [{"port": 9}, {"port": 2}]}),
        ),
        (
            "lists keep their length",
            "path[*]",
            json!({"path": ["a", "b"]}),
            json!({"path": ["z"]}),
            json!({"path": ["z", "b"]}),
        ),
        (
            "a singleton set",
            "only.port",
            json!({"only": {"port": 1}}),
            json!({"only": {"port": 9}}),
            json!({"only": {"port": 9}}),
        ),
    ] {
        let mut config = sparse(&config);
        hold(&block(), &mut config, &full(&prior), &patterns(held));
        assert_eq!(config, sparse(&want), "{why}");
    }
}

#[test]
fn documents_are_compared_by_meaning() {
    let fields = ["policy".to_owned(), "grant.note".to_owned()].into();
    for (why, wanted, observed, equal) in [
        (
            "spacing, key order and numbers",
            r#"{"a": 1.0, "b": [2]}"#,
            r#"{"b":[2],"a":1}"#,
            true,
        ),
        ("the order of an array", "[1, 2]", "[2, 1]", false),
        ("a string is no number", r#"["1"]"#, "[1]", false),
        ("not JSON", "{ a", "{a", false),
    ] {
        let with = |text, other| {
            sparse(&json!({"policy": text, "grant": [{"note": other}, {"note": text}]}))
        };
        let mut config = with(wanted, "");
        keep_equal_json(&mut config, &with(observed, "~"), &fields);
        assert_eq!(
            config,
            with(if equal { observed } else { wanted }, ""),
            "{why}"
        );
    }
}

#[test]
fn the_proposal_keeps_what_the_provider_chose() {
    for (why, prior, config, want) in [
        (
            "a create",
            json!(null),
            json!({"size": 1}),
            json!({"size": 1}),
        ),
        ("a destroy", json!({"arn": "a"}), json!(null), json!(null)),
        (
            "only computed values carry over",
            json!({"arn": "a", "size": 1}),
            json!({}),
            json!({"arn": "a"}),
        ),
        (
            "empty is not null",
            json!({"attached": ["a"]}),
            json!({"attached": []}),
            json!({"attached": []}),
        ),
        (
            "an unknown stays",
            json!({"name": "a"}),
            json!({"name": "?"}),
            json!({"name": "?"}),
        ),
        (
            "options that a user set go",
            json!({"options": {"port": 1}}),
            json!({}),
            json!({}),
        ),
        (
            "the provider's stay",
            json!({"options": {"uid": "u"}}),
            json!({}),
            json!({"options": {"uid": "u"}}),
        ),
        (
            "lists pair by position",
            json!({"rule": [{"port": 1, "uid": "a"}, {"port": 2, "uid": "b"}]}),
            json!({"rule": [{"port": 2}]}),
            json!({"rule": [{"port": 2, "uid": "a"}]}),
        ),
        (
            "sets pair by content",
            json!({"grant": [{"port": 1, "uid": "a"}, {"port": 2, "uid": "b"}]}),
            json!({"grant": [{"port": 2}, {"port": 3}]}),
            json!({"grant": [{"port": 2, "uid": "b"}, {"port": 3}]}),
        ),
        (
            "a vague item does not take a precise one's partner",
            json!({"grant": [{"zone": "x", "uid": "a"}, {"zone": "y", "uid": "b"}]}),
            json!({"grant": [{}, {"zone": "x"}]}),
            json!({"grant": [{"zone": "x", "uid": "a"}, {"zone": "y", "uid": "b"}]}),
        ),
    ] {
        assert_eq!(
            proposed_state(&block(), &full(&prior), &full(&config)),
            full(&want),
            "{why}"
        );
    }
}
