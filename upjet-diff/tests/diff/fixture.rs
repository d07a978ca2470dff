//! One resource type with a field of every sort.

use std::sync::Arc;

use serde_json::Value as Json;
use upjet_core::{
    Block, Field, Hooks, Kind, Mode, Nested, Nesting, Schema, Settings, Shape, Type, Value, json,
    layout::Pattern,
};

pub(crate) fn block() -> Block {
    let blocks = |nested| Field::optional(Shape::Block(nested));
    let rule = || {
        Block::new()
            .field("port", Field::required(Type::Number))
            .field("note", Field::optional(Type::String))
            .field("zone", Field::optional_computed(Type::String))
            .field("token", Field::optional(Type::String).sensitive())
            .field("uid", Field::computed(Type::String))
    };
    let (mut legacy, mut key) = (Field::optional(Type::String), Field::optional(Type::String));
    (legacy.deprecated, key.write_only) = (true, true);
    Block::new()
        .field("id", Field::optional_computed(Type::String))
        .field("arn", Field::computed(Type::String))
        .field("name", Field::optional_computed(Type::String))
        .field("name_prefix", Field::optional_computed(Type::String))
        .field("size", Field::optional(Type::Number))
        .field("enabled", Field::optional(Type::Bool))
        .field("desired_capacity", Field::optional_computed(Type::Number))
        .field("policy", Field::optional_computed(Type::String))
        .field("password", Field::optional(Type::String).sensitive())
        .field("key", key)
        .field("legacy", legacy)
        .field("path", Field::optional(Type::list(Type::String)))
        .field("members", Field::optional(Type::set(Type::String)))
        .field(
            "attached",
            Field::optional_computed(Type::set(Type::String)),
        )
        .field("tags", Field::optional(Type::map(Type::String)))
        .field(
            "tags_all",
            Field::optional_computed(Type::map(Type::String)),
        )
        .field("labels", Field::optional_computed(Type::map(Type::String)))
        .field("rule", blocks(Nested::new(Nesting::List, rule())))
        .field("grant", blocks(Nested::new(Nesting::Set, rule())))
        .field("only", blocks(Nested::new(Nesting::Set, rule()).at_most(1)))
        .field(
            "options",
            Field::optional_computed(Shape::Attributes(Nested::new(Nesting::Single, rule()))),
        )
}

pub(crate) fn kind(block: Block, settings: Settings, hooks: Hooks) -> Kind {
    Kind::new(
        Mode::Resource,
        Arc::new(Schema::new("test_thing", 0, block)),
        settings,
        hooks,
    )
    .unwrap()
}

/// A sparse value, in which `"?"` stands for an unknown.
pub(crate) fn sparse(json: &Json) -> Value {
    fn mark(value: &mut Value) {
        match value.as_str() {
            Some("?") => *value = Value::Unknown,
            _ => value.edit_children(mark),
        }
    }
    let mut value = json::from_block(&block(), json).unwrap();
    mark(&mut value);
    value
}

pub(crate) fn full(json: &Json) -> Value {
    let mut value = sparse(json);
    block().complete(&mut value);
    value
}

pub(crate) fn patterns(text: &str) -> Vec<Pattern> {
    let kind = kind(block(), Settings::new(), Hooks::default());
    kind.layout
        .patterns(text)
        .into_iter()
        .map(Result::unwrap)
        .collect()
}

pub(crate) fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}
