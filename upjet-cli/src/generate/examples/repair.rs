//! Edits a configuration until the plugin accepts it.
//!
//! A schema says neither which values a field takes nor which fields need each other. The plugin's
//! objections do, in words of their own, so each word in them is tried.

use std::collections::HashSet;

use upjet::{
    Path, Value,
    model::{Diagnostic, Session, Step},
};
use upjet_core::{
    Kind,
    layout::{Input, Layout, Member},
};

use super::{NAME, placeholders};

const MAX_EDITS: usize = 64;
const MAX_PLACES: usize = 4;
const MAX_WORDS: usize = 24;

/// Returns the objections that are left.
pub(super) async fn repair(kind: &Kind, plugin: &dyn Session, config: &mut Value) -> Vec<String> {
    let mut objections = objections(kind, plugin, config).await.unwrap_or_default();
    let mut tried = HashSet::new();
    while tried.len() < MAX_EDITS
        && let Some(objection) = objections.iter().find(|it| tried.insert(key(it))).cloned()
    {
        for (path, value) in edits(&kind.layout, config, &objection) {
            let is_addition = config.at(&path).is_null();
            let mut trial = config.clone();
            trial.put(&path, value);
            let Some(left) = self::objections(kind, plugin, &trial).await else {
                continue;
            };
            // A new field may bring objections of its own, which get their turn.
            let is_met = if is_addition {
                let is_new = |it: &&Diagnostic| !objections.contains(it);
                !left.contains(&objection) && !left.iter().filter(is_new).any(is_conflict)
            } else {
                left.len() < objections.len()
            };
            if is_met {
                (*config, objections) = (trial, left);
                break;
            }
        }
    }
    // A reference brings a real value.
    let is_reference = |path| {
        kind.layout
            .members_along(path)
            .any(|it| matches!(it.input, Input::Reference(_)))
    };
    let shown =
        objections
            .iter()
            .filter(|it| !is_reference(&it.path))
            .map(|it| match &it.path[..] {
                [] => it.message.clone(),
                _ => format!("{}: {}", kind.layout.manifest_path(&it.path), it.message),
            });
    shown.collect()
}

fn key(objection: &Diagnostic) -> (Path, String) {
    (objection.path.clone(), objection.message.clone())
}

/// `None` if the plugin gives no answer.
async fn objections(kind: &Kind, plugin: &dyn Session, config: &Value) -> Option<Vec<Diagnostic>> {
    let block = kind.schema.block();
    let defaults = kind.defaults(&|_| Some("0".into())).unwrap_or_default();
    let mut config = upjet::diff::merge(block, config, &defaults).config;
    if let Some(argument) = &kind.settings.external_name.argument {
        config.insert(argument, NAME);
    }
    block.complete(&mut config);
    match plugin.validate(&kind.schema, &config).await {
        Ok(()) => Some(Vec::new()),
        Err(error) if error.is_uncertain() => None,
        Err(error) => {
            let mut objections = error.diagnostics().to_vec();
            // Plugins list them in no fixed order, and an example must be the same each time.
            objections.sort_by_key(key);
            Some(objections)
        }
    }
}

/// What might meet `objection`: another value where it points, one more item, or a field that it
/// names.
fn edits(layout: &Layout, config: &Value, objection: &Diagnostic) -> Vec<(Path, Value)> {
    let mut edits = replacements(layout, config, objection);
    let list = config.at(&objection.path);
    if let Some(last) = list.elements().last() {
        let path = objection.path.join(Step::Index(list.elements().len()));
        edits.push((path, another(last)));
    }
    edits.extend(additions(layout, config, objection));
    edits
}

fn replacements(layout: &Layout, config: &Value, objection: &Diagnostic) -> Vec<(Path, Value)> {
    let message = &objection.message;
    // An objection to an item of a set points at the set.
    let mut places = Vec::new();
    scalars(
        config.at(&objection.path),
        &mut objection.path.clone(),
        &mut places,
    );
    let is_named = |path: &Path| {
        path.field_name()
            .rsplit('.')
            .next()
            .is_some_and(|it| message.contains(it))
    };
    places.sort_by_key(|path| !is_named(path));

    // Allowed values come last in a message, as in `expected x to be one of [a b]`.
    let listed = message.split_once('[').map_or("", |(_, rest)| rest);
    let words: Vec<_> = words(listed)
        .chain(words(message))
        .take(MAX_WORDS)
        .collect();
    let mut edits = Vec::new();
    for path in places.into_iter().take(MAX_PLACES) {
        let values: Vec<Value> = match config.at(&path) {
            Value::Number(_) => {
                let numbers = words.iter().filter_map(|word| word.parse::<i64>().ok());
                numbers.chain([0, 60, 3600]).map(Value::from).collect()
            }
            Value::Bool(flag) => vec![(!flag).into()],
            _ => {
                let description = layout
                    .members_along(&path)
                    .last()
                    .map_or("", |it| &it.description);
                texts(message, &words, description)
                    .map(Value::from)
                    .collect()
            }
        };
        edits.extend(values.into_iter().map(|value| (path.clone(), value)));
    }
    edits
}

/// The texts to try, best first.
fn texts<'a>(
    message: &str,
    words: &'a [&str],
    description: &'a str,
) -> impl Iterator<Item = String> + use<'a> {
    let is_choice = mentions(
        message,
        &["one of", "valid values", "allowed values", "either"],
    );
    let choices = words
        .iter()
        .filter(move |_| is_choice)
        .map(|word| (*word).to_owned());
    // As in `must begin with fs-` or `^sg-[a-z0-9]+$`.
    let prefixes = words
        .iter()
        .map(|it| it.trim_start_matches('^'))
        .filter(|it| it.len() > 1 && it.ends_with(['-', '/']));
    let identifiers = prefixes.map(|prefix| format!("{prefix}0123456789abcdef0"));
    let quoted = description
        .split(['`', '\'', '"'])
        .skip(1)
        .step_by(2)
        .map(str::to_owned);
    choices
        .chain(identifiers)
        .chain(quoted)
        .chain(placeholders::texts())
}

fn additions(layout: &Layout, config: &Value, objection: &Diagnostic) -> Vec<(Path, Value)> {
    let depths = (0..=objection.path.len()).rev();
    let parents: Vec<Path> = depths
        .map(|depth| objection.path[..depth].iter().cloned().collect())
        .collect();
    let message = objection.message.replace("[0]", ".0");
    let own_name = objection.path.field_name();
    let mut additions = Vec::new();
    for word in words(&message).chain(own_name.rsplit('.').next()) {
        let mut found = parents
            .iter()
            .filter_map(|parent| addition(layout, config, parent, word));
        additions.extend(found.next().filter(|it| !additions.contains(it)));
    }
    // A plain value is easier to read and to edit than a block or a Secret.
    additions.sort_by_key(|(path, value)| {
        let any = |test: fn(&Member) -> bool| layout.members_along(path).any(test);
        (
            any(|it| it.deprecated),
            any(|it| it.sensitive),
            value.to_text().is_none(),
        )
    });
    additions
}

/// A value like `item` that a set would not take for the same.
fn another(item: &Value) -> Value {
    let mut another = item.clone();
    match &mut another {
        Value::String(text) if text.starts_with(NAME) || text.starts_with("arn:") => text.push('2'),
        other => other.edit_children(|child| *child = self::another(child)),
    }
    another
}

fn is_conflict(objection: &Diagnostic) -> bool {
    mentions(
        &objection.message,
        &["conflict", "cannot be", "only one of"],
    )
}

fn mentions(message: &str, phrases: &[&str]) -> bool {
    let lower = message.to_lowercase();
    phrases.iter().any(|phrase| lower.contains(phrase))
}

fn words(message: &str) -> impl Iterator<Item = &str> {
    let words = message.split(|c: char| c.is_whitespace() || "`\"'[](){},<>".contains(c));
    words
        .map(|word| word.trim_matches(['.', ':']))
        .filter(|word| !word.is_empty())
}

/// A value for the unset field that `dotted`, such as `rule.0.port`, names below `parent`.
fn addition(layout: &Layout, config: &Value, parent: &Path, dotted: &str) -> Option<(Path, Value)> {
    let mut path = parent.clone();
    for name in dotted.split('.') {
        if !matches!(config.at(&path), Value::Object(_)) && name.parse::<usize>().is_err() {
            return None;
        }
        path.push(
            name.parse()
                .map_or_else(|_| Step::Attribute(name.into()), Step::Index),
        );
    }
    let member = layout
        .member(&path.field_name())
        .filter(|it| it.input != Input::None)?;
    let is_field = matches!(path.last(), Some(Step::Attribute(_)));
    (is_field && config.at(&path).is_null()).then(|| (path, placeholders::of_member(member)))
}

/// Adds the paths of the scalars in `value`, which is at `path`.
fn scalars(value: &Value, path: &mut Path, found: &mut Vec<Path>) {
    if matches!(value, Value::String(_) | Value::Number(_) | Value::Bool(_)) {
        return found.push(path.clone());
    }
    let name_step = if matches!(value, Value::Map(_)) {
        Step::Key
    } else {
        Step::Attribute
    };
    let items = value
        .elements()
        .iter()
        .enumerate()
        .map(|(index, item)| (Step::Index(index), item));
    let members = value.entries().into_iter().flatten();
    for (step, child) in
        items.chain(members.map(|(name, member)| (name_step(name.clone()), member)))
    {
        path.push(step);
        scalars(child, path, found);
        path.pop();
    }
}
