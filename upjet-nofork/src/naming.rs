//! Between external names, IDs and states.

use std::panic::{AssertUnwindSafe, catch_unwind};

use upjet_core::{Desired, Hooks, Kind, Naming, Result, Template, Value};

/// The values of a template's variables.
pub(crate) struct Variables<'a> {
    pub desired: &'a Desired,
    pub name: Option<&'a str>,
    /// A configuration or a state.
    pub values: &'a Value,
}

impl Variables<'_> {
    pub(crate) fn get(&self, variable: &str) -> Option<String> {
        let metadata = &self.desired.object.metadata;
        match variable.split_once('.') {
            None if variable == "external_name" => self.name.map(str::to_owned),
            Some(("metadata", "name")) => Some(metadata.name.clone()),
            Some(("metadata", "namespace")) => Some(metadata.namespace.clone().unwrap_or_default()),
            Some(("metadata", "uid")) => Some(metadata.uid.clone()),
            Some(("parameters" | "state", dotted)) => text_at(self.values, dotted),
            Some(("setup", rest)) => {
                let json = rest
                    .split('.')
                    .skip(1)
                    .fold(self.desired.credentials.expose(), |json, name| &json[name]);
                json.as_str()
                    .map(str::to_owned)
                    .or_else(|| (json.is_number() || json.is_boolean()).then(|| json.to_string()))
            }
            _ => None,
        }
    }
}

/// The ID of the resource that `config` describes, if it can be known without creating it.
pub(crate) fn id(
    kind: &Kind,
    hooks: &Hooks,
    desired: &Desired,
    name: Option<&str>,
    config: &Value,
) -> Result<Option<String>> {
    if let Some(name) = name
        && let Some(id) = hooks.id(name, config)?
    {
        return Ok(Some(id));
    }
    let strategy = &kind.settings.external_name;
    match &strategy.template {
        Some(template) if name.is_none() || strategy.naming() == Naming::Chosen => {
            let variables = Variables {
                desired,
                name,
                values: config,
            };
            template
                .render(&|variable| variables.get(variable))
                .map(Some)
        }
        _ => Ok(name.map(str::to_owned)),
    }
}

/// Whether the ID holds a value that only the backend knows. Only an importer can then find a
/// resource by its name.
pub(crate) fn id_has_outputs(kind: &Kind) -> bool {
    let template = kind.settings.external_name.template.iter();
    template
        .flat_map(Template::variables)
        .any(|it| is_output(kind, it))
}

fn is_output(kind: &Kind, variable: &str) -> bool {
    let name = variable.strip_prefix("parameters.");
    let field = name.and_then(|name| kind.schema.block().fields.get(name));
    field.is_some_and(|field| !field.is_argument())
}

/// The external name of the resource with this state.
pub fn of(kind: &Kind, hooks: &Hooks, desired: &Desired, state: &Value) -> Result<String> {
    let name = hooks.external_name(state)?;
    Ok(name.unwrap_or_else(|| by_settings(kind, desired, state)))
}

/// As [`of`], but the ID stands in when the author's hook fails, because a new resource's name
/// must not be lost.
pub(crate) fn of_new_resource(
    kind: &Kind,
    hooks: &Hooks,
    desired: &Desired,
    state: &Value,
) -> String {
    let named = catch_unwind(AssertUnwindSafe(|| of(kind, hooks, desired, state)));
    named
        .ok()
        .and_then(Result::ok)
        .unwrap_or_else(|| by_settings(kind, desired, state))
}

/// The new external name, when an update changed the ID that the provider had assigned.
pub(crate) fn after_update(
    kind: &Kind,
    hooks: &Hooks,
    desired: &Desired,
    name: &str,
    before: &Value,
    after: &Value,
) -> Option<String> {
    let old = of_new_resource(kind, hooks, desired, before);
    let new = of_new_resource(kind, hooks, desired, after);
    (kind.settings.external_name.naming() != Naming::Chosen && old != new && name != new)
        .then_some(new)
}

fn by_settings(kind: &Kind, desired: &Desired, state: &Value) -> String {
    let strategy = &kind.settings.external_name;
    let id = text_at(state, strategy.attribute.as_deref().unwrap_or("id"));
    let from_template = || {
        let variables = Variables {
            desired,
            name: None,
            values: state,
        };
        strategy
            .template
            .as_ref()?
            .external_name_in(id.as_deref()?, &|variable| variables.get(variable))
    };
    let from_argument = strategy
        .argument
        .as_deref()
        .and_then(|argument| text_at(state, argument));
    // A type with no `id` has its whole state stored, so any name will do.
    from_argument
        .or_else(from_template)
        .or(id)
        .unwrap_or_else(|| desired.object.metadata.name.clone())
}

/// The text at a dotted name, going through the first item of any list on the way.
fn text_at(value: &Value, dotted: &str) -> Option<String> {
    let found = dotted.split('.').fold(value, |value, name| {
        value.elements().first().unwrap_or(value).get(name)
    });
    found.to_text().filter(|text| !text.is_empty())
}
