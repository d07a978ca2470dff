//! Values that stand in for a user's own.

use upjet::{Field, Type, Value, model::Shape};
use upjet_core::layout::{Form, Input, Layout, Member};

use super::{NAME, SECRET_PLACEHOLDER};

const ARN: &str = "arn:aws:iam::123456789012:role/example";
const UUID: &str = "00000000-0000-4000-8000-000000000000";

/// Texts of common forms, each with the last words of the fields that have that form.
const FORMS: [(&str, &[&str]); 12] = [
    (ARN, &["arn", "arns"]),
    ("{}", &["json", "document"]),
    ("10.0.0.0/16", &["cidr", "cidrs", "block", "blocks"]),
    (
        "https://example.org",
        &["url", "urls", "uri", "uris", "endpoint", "issuer"],
    ),
    ("user@example.org", &["email", "emails"]),
    ("example.org", &["domain", "domains", "host", "hostname"]),
    ("192.0.2.1", &["ip", "ips"]),
    ("2030-01-01T00:00:00Z", &["date", "timestamp"]),
    (UUID, &["uuid", "guid"]),
    ("123456789012", &[]),
    ("1h", &["duration"]),
    ("us-east-1", &["region"]),
];

/// Texts to try where a provider wants another form, and does not say which.
pub(super) fn texts() -> impl Iterator<Item = String> {
    let others = [
        "Example",
        "EXAMPLE",
        "/example",
        "1",
        "12:00",
        "ZXhhbXBsZQ==",
        "s3://example/key",
    ];
    let long = [16, 24, 32, 64].map(|length| "a".repeat(length));
    FORMS
        .iter()
        .map(|(text, _)| *text)
        .chain(others)
        .map(String::from)
        .chain(long)
}

/// A configuration with the fields that must be set.
pub(super) fn required(layout: &Layout) -> Value {
    let members = layout.members.iter();
    let needed = members.filter(|it| it.input != Input::None && (it.required || it.identifier));
    Value::object(needed.map(|member| (&member.terraform_name, of_member(member))))
}

pub(super) fn of_member(member: &Member) -> Value {
    match &member.form {
        Form::Leaf(Type::String)
            if member.sensitive && by_name(&member.terraform_name).is_none() =>
        {
            SECRET_PLACEHOLDER.into()
        }
        form => of_form(&member.terraform_name, form),
    }
}

/// For an argument of the provider block.
pub(super) fn of_field(name: &str, field: &Field) -> Value {
    match &field.shape {
        _ if field.sensitive => SECRET_PLACEHOLDER.into(),
        Shape::Value(ty) => of_form(name, &Form::Leaf(ty.clone())),
        _ => Value::List(Vec::new()),
    }
}

fn of_form(name: &str, form: &Form) -> Value {
    match form {
        Form::Leaf(Type::Number) => 1.into(),
        Form::Leaf(Type::Bool) => true.into(),
        Form::Leaf(Type::Dynamic) => Value::Dynamic(Box::new((Type::String, NAME.into()))),
        Form::Leaf(_) => by_name(name).unwrap_or(NAME).into(),
        Form::List(item) => Value::List(vec![of_form(name, item)]),
        Form::Set(item) => Value::set([of_form(name, item)]),
        Form::Map(entry) => Value::map([("key", of_form(name, entry))]),
        Form::Singleton { set: true, layout } => Value::set([of_block(layout)]),
        Form::Singleton { layout, .. } => Value::List(vec![of_block(layout)]),
        form => form.layout().map(of_block).unwrap_or_default(),
    }
}

/// A block that must be there and requires nothing, as Kubernetes's `metadata`, needs its `name`.
/// Only the backend would say so.
fn of_block(layout: &Layout) -> Value {
    let block = required(layout);
    let is_empty = block.children().next().is_none();
    match layout.get("name") {
        Some(name) if is_empty && name.input == Input::Plain => {
            Value::object([("name", of_member(name))])
        }
        _ => block,
    }
}

fn by_name(name: &str) -> Option<&'static str> {
    let last = name.rsplit('_').next()?;
    FORMS
        .iter()
        .find(|(_, words)| words.contains(&last))
        .map(|(text, _)| *text)
}
