//! Damaged input never panics a parser, and what a parser accepts is consistent.

use std::sync::Arc;

use upjet::{
    Block, Definition, Field, Json, Settings, Template, Type, Value,
    model::{Nested, Nesting, Number, Schema, Shape, json},
};
use upjet_apply::manifest;
use upjet_core::{Hooks, Kind, Mode, layout::Secrets, msgpack};
use upjet_state::{Envelope, Record, Storage};
use upjet_testkit::{fuzz, fuzz_text};

const SPEC: &str = r#"{"name": "é", "size": 1.5e3, "tags": {"a.b": "c"}, "rule": [{"port": [80, 18446744073709551615]}],
    "main": {"on": true, "port": []}, "free": {"a": [1, "b", null, {"c": false}], "d": {}}}"#;

fn kind() -> Kind {
    let rule = Block::new()
        .field("on", Field::optional(Type::Bool))
        .field("port", Field::optional(Type::set(Type::Number)));
    let rules = |most| {
        Field::optional(Shape::Block(
            Nested::new(Nesting::List, rule.clone()).at_most(most),
        ))
    };
    let block = Block::new()
        .field("name", Field::optional(Type::String))
        .field("size", Field::optional(Type::Number))
        .field("tags", Field::optional(Type::map(Type::String)))
        .field("free", Field::optional(Type::Dynamic))
        .field("rule", rules(0))
        .field("main", rules(1));
    Kind::new(
        Mode::Resource,
        Arc::new(Schema::new("x_thing", 0, block)),
        Settings::new(),
        Hooks::default(),
    )
    .unwrap()
}

fn read_spec(kind: &Kind, text: &[u8]) -> Option<Value> {
    kind.layout
        .read_spec(&serde_json::from_slice(text).ok()?, &Secrets::default())
        .ok()
}

/// Checks that `value` can go to a plugin, and that a second trip changes nothing.
fn assert_sendable(ty: &Type, value: &Value) {
    let trip = |value| msgpack::decode(ty, &msgpack::encode(ty, value).unwrap());
    match trip(value) {
        Ok(once) => assert_eq!(trip(&once).unwrap(), once),
        Err(error) => assert!(
            ["levels deep", "recursion limit"]
                .iter()
                .any(|it| error.to_string().contains(it))
        ),
    }
}

#[test]
fn values() {
    let kind = kind();
    let ty = kind.schema.ty();
    let sample = read_spec(&kind, SPEC.as_bytes()).unwrap();
    fuzz(&[SPEC], |text| {
        if let Some(value) = read_spec(&kind, text) {
            assert_sendable(ty, &value);
        }
    });
    fuzz(&[msgpack::encode(ty, &sample).unwrap()], |bytes| {
        if let Ok(value) = msgpack::decode(ty, bytes) {
            assert_sendable(ty, &value);
        }
    });
    fuzz(&[json::to_state(&sample).to_string()], |text| {
        let state = serde_json::from_slice::<Json>(text)
            .ok()
            .and_then(|state| json::from_state(ty, &state).ok());
        if let Some(state) = state {
            assert_sendable(ty, &state);
        }
    });
}

#[test]
fn numbers() {
    fuzz_text(
        &[
            "-0.0010e+12",
            "9223372036854775807",
            "1E-4000",
            "+.5",
            "12345678901234567890.1",
        ],
        |text| {
            let Ok(number) = text.parse::<Number>() else {
                return;
            };
            assert_eq!(number.to_string().parse::<Number>().unwrap(), number);
            assert_eq!(number.to_f64(), text.parse::<f64>().unwrap());
            assert!(number.to_string().len() < text.len() + 4200);
        },
    );
}

#[test]
fn paths() {
    let layout = kind().layout;
    fuzz_text(
        &[
            r#"tags["a,\"b"], rule[*].port"#,
            "spec.forProvider.main[0].on\ntags['k'], rule.12.on",
        ],
        |text| {
            let patterns = layout
                .patterns(text)
                .into_iter()
                .chain([layout.terraform_pattern(text)])
                .flatten();
            for pattern in patterns {
                assert!(
                    !pattern.covers(&[]),
                    "it names a field, and never the whole object"
                );
            }
        },
    );
}

#[test]
fn templates() {
    let seeds = [
        r#"{{ "{{" }}{{ .parameters.role | ToUpper }}:{{.external_name}}/{{ .state.x | ToLower }}é"#,
    ];
    fuzz_text(&seeds, |text| {
        let Ok(template) = text.parse::<Template>() else {
            return;
        };
        let value_of = |_: &str| Some("1/2".to_owned());
        let found = template.external_name_in(&template.render(&value_of).unwrap(), &value_of);
        let all_but_name = |variable: &str| match variable {
            "external_name" => None,
            _ => value_of(variable),
        };
        let needs_name = template.render(&all_but_name).is_err();
        assert_eq!(found.as_deref(), needs_name.then_some("1/2"));
        assert!(
            template
                .external_name_in(text, &|_| None)
                .is_none_or(|name| text.contains(&name))
        );
    });
}

#[cfg(feature = "plugin")]
#[tokio::test]
async fn handshakes() {
    use upjet::terraform::{Plugin, PluginOptions};
    let debug = r#"TF_REATTACH_PROVIDERS='{"registry.terraform.io/a/b":{"Protocol":"grpc","ProtocolVersion":6,"Pid":1,
        "Addr":{"Network":"unix","String":"plugin.sock"}}}'"#;
    // Attaching only parses: the first call would connect.
    fuzz_text(
        &[
            "1|5|unix|plugin.sock|grpc|\r\n",
            "1|6|unix|plugin.sock|grpc|MIIB",
            debug,
        ],
        |text| match Plugin::attach(text, "a/b", PluginOptions::default()) {
            Ok(_) => assert!(text.contains("unix") && text.contains("grpc")),
            Err(error) => assert!(error.to_string().len() < 1000 + text.len()),
        },
    );
}

#[test]
fn stored_state() {
    let inline = include_str!("../../upjet-state/tests/fixtures/v1/inline.json");
    fuzz(
        &[
            inline,
            include_str!("../../upjet-state/tests/fixtures/v1/secret.json"),
        ],
        |text| {
            let Ok(envelope) = Envelope::parse(text) else {
                return;
            };
            assert_eq!(
                Envelope::parse(envelope.to_json().as_bytes())
                    .unwrap()
                    .token(),
                envelope.token()
            );
            let Storage::Here(data) = envelope.storage() else {
                return;
            };
            let Ok(record) = Record::parse(data) else {
                return;
            };
            assert!(Record::parse(&serde_json::to_string(&record).unwrap()).unwrap() == record);
        },
    );
}

#[test]
fn manifests() {
    let yaml = "# é\n---\napiVersion: v1\nkind: Secret\nmetadata: &m {name: a}\nstringData:\n  <<: *m\n  a: |\n    hunter2\n\
        ...\n---\nkind: List\nitems:\n- {apiVersion: a/v1, kind: B, metadata: {name: 'b'}, spec: [!!str 1, \"hunter2\"]}\n";
    let json = r#"{"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}}"#;
    fuzz_text(
        &[yaml, &format!("{json}\n{}", json.replace('A', "B"))],
        |text| match manifest::parse("f", text) {
            Ok(read) => {
                for it in read {
                    assert_eq!(it.object()["metadata"]["name"], it.id().name);
                }
            }
            Err(error) => assert!(error.to_string().starts_with("f, document "), "{error}"),
        },
    );
}

#[cfg(feature = "plugin")]
#[test]
fn provider_yaml() {
    fuzz_text(
        &[include_str!(
            "../../upjet-cli/tests/fixtures/provider-v1.yaml"
        )],
        |text| {
            assert!(
                Definition::from_yaml(text)
                    .err()
                    .is_none_or(|error| error.to_string().starts_with("provider.yaml: "))
            );
        },
    );
}
