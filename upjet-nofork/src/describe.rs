//! Adds to an observation what the author derives from the state.

use upjet_core::{Desired, Hooks, Kind, Observation, Result, Value};

use crate::naming::Variables;

/// Completes `seen` with `state`, the connection details and the author's own status fields.
/// A connection detail that `seen` has already is kept.
pub(crate) fn describe(
    kind: &Kind,
    hooks: &Hooks,
    desired: &Desired,
    mut state: Value,
    mut seen: Observation,
) -> Result<Observation> {
    let mut details = hooks.connection_details(&state)?;
    let variables = Variables {
        desired,
        name: seen.external_name.as_deref(),
        values: &state,
    };
    for (key, template) in &kind.settings.connection_details {
        // A key whose template lacks a value is left out.
        if let Ok(value) = template.render(&|name| variables.get(name)) {
            details.insert(key, value);
        }
    }
    for (key, value) in seen.connection_details.expose_all() {
        details.insert(key, value);
    }
    hooks.observe(&mut state)?;
    if !kind.schema.block().fields.contains_key("id")
        && state.get("id").is_null()
        && let Some(name) = &seen.external_name
    {
        state.insert("id", name.as_str());
    }
    seen.state = state;
    seen.connection_details = details;
    Ok(seen)
}
