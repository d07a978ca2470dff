//! What a reference reads from its target.

use std::collections::HashSet;

use serde_json::Value as Json;
use upjet_core::{
    Kind, Managed, Mode, json,
    layout::{Form, Layout},
    managed::Status,
};

use super::{Problem, Target, one_or_many};
use crate::lifecycle::{binding::bound_name, conditions::ConditionType};

/// The target's value; several if its attribute is a list.
pub(super) fn extract(other: &Managed, target: &Target) -> Result<Vec<Json>, Problem> {
    let status = other.status();
    let name = format!("{} {:?}", target.kind.name, other.metadata.name);
    if other.is_deleting() {
        return Err(Problem::Unavailable(format!(
            "cannot get referenced resource: {name} is being deleted"
        )));
    }
    if !is_ready(target.kind, other, &status) {
        let text = format!(
            "referenced field was empty (referenced resource may not yet be ready): {name} is not \
             ready"
        );
        return Err(Problem::Unready(text, other.metadata.uid.as_str().into()));
    }
    let mut values = match target.attribute {
        Some(attribute) => values_at(&target.kind.layout, &status.at_provider, attribute),
        None => bound_name(other).map(Json::from).into_iter().collect(),
    };
    values.retain(|value| !value.is_null() && *value != "");
    // Older CRDs keep arguments out of the status, and some reads do not return them.
    if let (Some(attribute), [], Ok(spec)) = (target.attribute, &values[..], other.spec()) {
        values = values_at(&target.kind.layout, &spec.for_provider, attribute);
        values.retain(|value| !value.is_null() && *value != "");
    }
    if let Some(format) = target.format {
        for value in &mut values {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            let formatted = format.render(&|name| (name == "value").then(|| text.clone()));
            *value = formatted
                .map_err(|error| Problem::Invalid(error.to_string()))?
                .into();
        }
    }
    let attribute = target.attribute.unwrap_or("external name");
    if values.is_empty() {
        Err(Problem::Unavailable(format!(
            "referenced field was empty: {name} has no {attribute}"
        )))
    } else {
        Ok(values)
    }
}

/// A data source's last answer is no good once its query has changed, or has stopped giving one.
fn is_ready(kind: &Kind, object: &Managed, status: &Status) -> bool {
    let is_answered = ConditionType::Synced.holds(status)
        && status.observed_generation == Some(object.metadata.generation);
    ConditionType::Ready.holds(status) && (kind.mode != Mode::DataSource || is_answered)
}

/// The targets' values as items of the field's own type, without the duplicates that a set refuses.
pub(super) fn fit(form: &Form, values: Vec<Vec<Json>>) -> Vec<Json> {
    let (item_form, limit) = match form {
        Form::List(item) | Form::Set(item) => (&**item, usize::MAX),
        single => (single, 1),
    };
    let mut seen = HashSet::new();
    let mut items = Vec::new();
    for mut value in values.into_iter().flatten().take(limit) {
        if let Form::Leaf(ty) = item_form
            && let Ok(converted) = json::from_plain(ty, &value)
        {
            value = json::to_plain(&converted);
        }
        if seen.insert(value.to_string()) {
            items.push(value);
        }
    }
    items
}

/// The values at a dotted Terraform name in `atProvider`, through any lists on the way.
fn values_at(layout: &Layout, object: &Json, dotted: &str) -> Vec<Json> {
    let (first, rest) = match dotted.split_once('.') {
        Some((first, rest)) => (first, Some(rest)),
        None => (dotted, None),
    };
    let Some(member) = layout.get(first) else {
        return Vec::new();
    };
    let items = one_or_many(&object[&member.name]);
    match rest.zip(member.form.layout()) {
        Some((rest, inner)) => items
            .iter()
            .flat_map(|item| values_at(inner, item, rest))
            .collect(),
        None => items.to_vec(),
    }
}
