//! The configuration that a provider gets for an object.

use upjet_core::{Desired, Hooks, Kind, Map, Mode, Result, Value, layout::Pattern};

use crate::naming::Variables;

const TIMEOUTS: &str = "timeouts";

/// An object's arguments with all that the author adds to them.
pub(crate) struct Wanted {
    /// The configuration as written, with only the fields that are set.
    pub config: Value,
    /// What applies at creation only: init-only and ignored fields.
    pub held: Vec<Pattern>,
}

/// The configuration that the provider gets for `desired`, with only the fields that are set.
pub async fn configuration(kind: &Kind, desired: &Desired) -> Result<Value> {
    let hooks = kind.hooks.for_config(&desired.credentials).await?;
    Ok(Wanted::new(kind, &hooks, desired)?.config)
}

impl Wanted {
    pub(crate) fn new(kind: &Kind, hooks: &Hooks, desired: &Desired) -> Result<Self> {
        let block = kind.schema.block();
        let upjet_diff::Merged {
            mut config,
            init_only,
            ..
        } = upjet_diff::merge(block, &desired.for_provider, &desired.init_provider);
        let name = desired.external_name.as_deref();
        if let Some((argument, name)) = kind.settings.external_name.argument.as_ref().zip(name) {
            config.insert(argument, name);
        }
        let defaults = kind.defaults(&|variable| {
            Variables {
                desired,
                name,
                values: &config,
            }
            .get(variable)
        })?;
        if !defaults.is_null() {
            config = upjet_diff::merge(block, &config, &defaults).config;
        }
        if let Some(timeouts) = timeouts(kind) {
            config.insert(TIMEOUTS, timeouts);
        }
        hooks.inject_config(&mut config, &desired.object)?;
        if kind.settings.evaluate_expressions {
            crate::expression::evaluate_all(&kind.layout, &mut config)?;
        }
        Ok(Self {
            config,
            held: init_only
                .into_iter()
                .chain(desired.ignored.iter().cloned())
                .collect(),
        })
    }

    /// Copies the timeouts into `state`. They are no property of the resource, so they must never
    /// be a difference.
    pub(crate) fn share_timeouts(&self, state: &mut Value) {
        let (ours, theirs) = (self.config.get(TIMEOUTS), state.get(TIMEOUTS));
        if matches!(
            (ours, theirs),
            (Value::Object(_), _) | (Value::Null, Value::Object(_))
        ) {
            state.insert(TIMEOUTS, ours.clone());
        }
    }
}

/// The author's timeouts, as far as the type's `timeouts` block has a place for them.
fn timeouts(kind: &Kind) -> Option<Value> {
    let block = &kind
        .schema
        .block()
        .fields
        .get(TIMEOUTS)
        .filter(|_| kind.layout.get(TIMEOUTS).is_none())?
        .shape
        .nested()?
        .block;
    let limits = &kind.settings.timeouts;
    let limit = |name: &str| match name {
        "read" => limits.read,
        _ if kind.mode == Mode::DataSource => None,
        "create" => limits.create,
        "update" => limits.update,
        "delete" => limits.delete,
        _ => None,
    };
    let text = |name: &String| {
        limit(name).map_or(Value::Null, |limit| {
            format!("{}ms", limit.as_millis()).into()
        })
    };
    let members: Map = block
        .fields
        .keys()
        .map(|name| (name.clone(), text(name)))
        .collect();
    members
        .values()
        .any(|member| !member.is_null())
        .then_some(Value::Object(members))
}
