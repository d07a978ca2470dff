use serde_json::{Value as Json, json};
use upjet_core::{
    Hook, Hooks, Kind, Path, Settings, Value,
    settings::{LateInit, Reference},
};
use upjet_diff::{arguments, changes, late_init_candidates, proposed_state};

use crate::fixture::{block, full, kind, patterns, sparse};

fn state() -> Json {
    json!({
        "id": "i", "arn": "a", "name": "n-1", "name_prefix": "n-", "size": 5, "enabled": false, "desired_capacity": 3,
        "policy": "{}", "password": "p", "legacy": "l", "path": [], "attached": ["a"], "tags": {"a": "1", "b": ""},
        "tags_all": {"a": "1"}, "rule": {"port": 0, "note": "n", "zone": "z", "token": "t", "uid": "u"},
    })
}

/// The spec after late initialization, under a provider whose plan is the proposal.
fn initialized(kind: &Kind, config: &Json, state: &Json, held: &str) -> Json {
    let planned = proposed_state(&block(), &full(state), &full(config));
    let changes = changes(&block(), &full(state), &planned);
    let mut spec = kind.layout.write_spec(&sparse(config));
    for (path, value) in late_init_candidates(
        kind,
        &kind.hooks,
        &sparse(config),
        &full(state),
        &patterns(held),
        &changes,
    ) {
        assert!(kind.layout.put_in_spec(&mut spec, &path, &value), "{path}");
    }
    spec
}

#[test]
fn needed_copies_what_the_plan_would_wipe() {
    let kind = kind(block(), Settings::new(), Hooks::default());
    let rule = json!([{"port": 0, "note": "n", "zone": "z"}]);
    let want = json!({"size": 5, "legacy": "l", "tags": {"a": "1", "b": ""}, "rule": rule});
    assert_eq!(initialized(&kind, &json!({}), &state(), ""), want);
    let want = json!({"legacy": "l", "tags": {"b": ""}, "rule": [{"port": 0, "zone": "z"}]});
    assert_eq!(
        initialized(&kind, &json!({}), &state(), "size, tags.a, rule.note"),
        want
    );
}

#[test]
fn objects_are_completed_but_maps_and_sets_are_not() {
    let kind = kind(block(), Settings::new(), Hooks::default());
    let (mine, whole) = (json!({"port": 1}), json!({"port": 1, "note": "n"}));
    let config = json!({"tags": {}, "rule": mine, "only": mine, "grant": mine});
    let state = json!({"tags": {"a": "1"}, "rule": [whole, whole], "only": whole, "grant": whole});
    assert_eq!(
        initialized(&kind, &config, &state, ""),
        json!({"tags": {}, "rule": [whole], "only": whole, "grant": [mine]})
    );
}

struct AllButSize;

impl Hook for AllButSize {
    fn late_init(&self, path: &Path, _: &Value) -> bool {
        path.field_name() != "size"
    }
}

#[test]
fn all_adds_only_what_nobody_else_owns() {
    let all = || Settings::new().late_init(LateInit::All);
    let picky = Hooks::from(AllButSize);
    for (why, settings, hooks, want) in [
        (
            "plain scalars",
            all(),
            Hooks::default(),
            "name namePrefix size",
        ),
        ("the author's filter", all(), picky, "name namePrefix"),
        (
            "a reference",
            all().reference("name", Reference::to("test_other")),
            Hooks::default(),
            "namePrefix size",
        ),
        (
            "a document",
            all().json_field("name"),
            Hooks::default(),
            "namePrefix size",
        ),
        (
            "a secret",
            all().sensitive("size"),
            Hooks::default(),
            "name namePrefix",
        ),
    ] {
        let kind = kind(block(), settings, hooks);
        let found = late_init_candidates(
            &kind,
            &kind.hooks,
            &sparse(&json!({})),
            &full(&state()),
            &[],
            &[],
        );
        let names: Vec<_> = found
            .iter()
            .map(|(path, _)| kind.layout.manifest_path(path).to_string())
            .collect();
        assert_eq!(names.join(" "), want, "{why}");
    }
}

#[test]
fn a_value_that_goes_unknown_is_not_pinned() {
    let kind = kind(block(), Settings::new(), Hooks::default());
    let state = full(&json!({"name": "n", "size": 1}));
    let changes = changes(&block(), &state, &full(&json!({"name": "?"})));
    let found = late_init_candidates(
        &kind,
        &kind.hooks,
        &sparse(&json!({})),
        &state,
        &[],
        &changes,
    );
    assert_eq!(found, [(upjet_core::Path::attribute("size"), 1.into())]);
}

#[test]
fn an_import_takes_the_arguments_that_are_safe_to_own() {
    let kind = kind(block(), Settings::new(), Hooks::default());
    let want = json!({"name": "n-1", "size": 5, "tags": {"a": "1", "b": ""}, "rule": {"port": 0, "note": "n", "zone": "z"}});
    assert_eq!(
        arguments(&kind, &kind.hooks, &full(&state())),
        sparse(&want)
    );
}

#[test]
fn a_zero_is_copied_only_when_a_default_would_overwrite_it() {
    let kind = kind(block(), Settings::new(), Hooks::default());
    let state = full(&json!({"enabled": false, "size": 0}));
    let changes = changes(&block(), &state, &full(&json!({"enabled": true})));
    let found = late_init_candidates(
        &kind,
        &kind.hooks,
        &sparse(&json!({})),
        &state,
        &[],
        &changes,
    );
    assert_eq!(
        found,
        [(upjet_core::Path::attribute("enabled"), false.into())]
    );
}
