//! Adds to an observation what the author derives from the state.

use upjet_core::{Desired, Kind, Observation, Result, Value};

use crate::naming::Variables;

/// Completes `seen` with `state`, the connection details and the author's own status fields.
pub(crate) fn describe(
    kind: &Kind,
    desired: &Desired,
    mut state: Value,
    mut seen: Observation,
) -> Result<Observation> {
    let mut details = (kind.hooks.connection_details)(&state)?;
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
    (kind.hooks.observe)(&mut state)?;
    if !kind.schema.block().fields.contains_key("id")
        && let Some(name) = &seen.external_name
    {
        state.insert("id", name.as_str());
    }
    seen.state = state;
    seen.connection_details = details;
    Ok(seen)
}
