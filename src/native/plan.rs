//! Validating and planning from a schema alone.

use upjet_core::{Instance, Nested, Nesting, Plan, Step};

use crate::{Block, Error, Field, Path, Result, Value, attribute::any_inside};

/// Reports every required field that `config` leaves out.
pub(super) fn check_required(block: &Block, config: &Value) -> Result<()> {
    let mut errors = Vec::new();
    for (name, field) in &block.fields {
        let value = config.get(name);
        if field.required && value.is_null() {
            errors.push(Error::at(Path::attribute(name), "it is required"));
        }
        let Some(nested) = field.shape.nested() else {
            continue;
        };
        for (place, object) in objects(nested, value) {
            let Err(mut error) = check_required(&nested.block, object) else {
                continue;
            };
            if let Some(step) = place {
                error = error.under(step);
            }
            errors.push(error.under(Step::Attribute(name.clone())));
        }
    }
    errors.into_iter().reduce(Error::and).map_or(Ok(()), Err)
}

/// The plan that ends in `planned`. A create leaves computed values to be chosen; an update keeps
/// them.
pub(super) fn plan(block: &Block, prior: &Value, mut planned: Value, config: &Value) -> Plan {
    if prior.is_null() {
        for (name, field) in &block.fields {
            if field.computed && config.get(name).is_null() {
                planned.insert(name, Value::Unknown);
            }
        }
        return Plan::new(Instance::new(planned), Vec::new());
    }
    let forcing = forcing_changes(block, prior, &planned);
    Plan::new(Instance::new(planned), forcing)
}

fn forcing_changes(block: &Block, prior: &Value, planned: &Value) -> Vec<Path> {
    let mut paths = Vec::new();
    for (name, field) in &block.fields {
        let before = prior.get(name);
        let after = planned.get(name);
        match field.shape.nested() {
            Some(nested)
                if !field.replaces
                    && is_single(nested)
                    && !before.is_null()
                    && !after.is_null() =>
            {
                let inside = forcing_changes(&nested.block, before, after);
                paths.extend(
                    inside
                        .into_iter()
                        .map(|path| path.under(Step::Attribute(name.clone()))),
                );
            }
            _ if before != after && forcing_part(field, before) != forcing_part(field, after) => {
                paths.push(Path::attribute(name));
            }
            _ => {}
        }
    }
    paths
}

/// The parts of `value` that force a replacement when they change. The rest is null.
fn forcing_part(field: &Field, value: &Value) -> Value {
    if field.replaces {
        return value.clone();
    }
    let nested = match field.shape.nested() {
        Some(nested) if any_inside(&field.shape, |field| field.replaces) => nested,
        _ => return Value::Null,
    };
    let of_object = |object: &Value| {
        Value::object(
            nested
                .block
                .fields
                .iter()
                .map(|(name, field)| (name, forcing_part(field, object.get(name)))),
        )
    };
    if is_single(nested) {
        return of_object(value);
    }
    let mut value = value.clone();
    value.edit_children(|item| *item = of_object(item));
    value
}

/// The objects that `value` holds, each with the step to it.
fn objects<'a>(nested: &Nested, value: &'a Value) -> Vec<(Option<Step>, &'a Value)> {
    match value {
        Value::Object(_) if is_single(nested) => vec![(None, value)],
        Value::Map(entries) => entries
            .iter()
            .map(|(key, entry)| (Some(Step::Key(key.clone())), entry))
            .collect(),
        _ => value
            .elements()
            .iter()
            .enumerate()
            .map(|(index, item)| (Some(Step::Index(index)), item))
            .collect(),
    }
}

fn is_single(nested: &Nested) -> bool {
    matches!(nested.nesting, Nesting::Single | Nesting::Group)
}
