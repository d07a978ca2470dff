//! The trials that a file of cases stands for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::{Result, backend::Backend};

/// Top-level arguments, in Terraform's names.
pub(crate) type Config = Map<String, Json>;

/// One resource type. A patch gives new values for top-level arguments, and a null removes one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    config: Config,
    /// A patch of arguments that `config` sets. Others make it too, as drift.
    edit: Config,
    /// A patch that leaves a field out, at any depth.
    remove: Config,
    /// A patch that forces a replacement.
    force: Option<Config>,
}

/// What happens to a resource between its create and the comparison.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    Nothing,
    Edit,
    Remove,
    Force,
    Drift,
    /// The edited arguments apply at creation only. They drift or, if they cannot, are edited.
    Initial,
    /// As `Initial`, and another field is removed.
    InitialAndRemove,
}

pub(crate) struct Trial {
    pub type_name: String,
    pub step: Step,
    /// Tells it from the provider's other trials.
    pub number: usize,
    pub created: Config,
    /// What someone else then makes of the resource.
    pub drifted: Option<Config>,
    /// What it is compared with.
    pub wanted: Config,
    /// The arguments that are in `initProvider`, or in `ignore_changes`.
    pub initial: Vec<String>,
}

impl Step {
    pub(crate) fn is_harmless(self) -> bool {
        matches!(self, Self::Nothing | Self::Initial)
    }
}

impl Trial {
    pub(crate) fn all(cases: &str, backend: &Backend) -> Result<Vec<Self>> {
        let cases: BTreeMap<String, Case> = serde_saphyr::from_str(cases)?;
        let mut trials = Vec::new();
        for (type_name, case) in &cases {
            let edited = patched(&case.config, &case.edit);
            let drifted = backend.can_drift().then(|| edited.clone());
            let held = if backend.is_remote() {
                &case.config
            } else {
                &edited
            };
            let held_drift = drifted.clone().filter(|_| backend.is_remote());
            let is_separate = case.remove.keys().all(|name| !case.edit.contains_key(name));
            for (step, drifted, wanted) in [
                (Step::Nothing, None, Some(case.config.clone())),
                (Step::Edit, None, Some(edited.clone())),
                (
                    Step::Remove,
                    None,
                    Some(patched(&case.config, &case.remove)),
                ),
                (
                    Step::Force,
                    None,
                    case.force
                        .as_ref()
                        .map(|force| patched(&case.config, force)),
                ),
                (
                    Step::Drift,
                    drifted.clone(),
                    drifted.map(|_| case.config.clone()),
                ),
                (Step::Initial, held_drift.clone(), Some(held.clone())),
                (
                    Step::InitialAndRemove,
                    held_drift,
                    is_separate.then(|| patched(held, &case.remove)),
                ),
            ] {
                let is_initial = matches!(step, Step::Initial | Step::InitialAndRemove);
                let number = trials.len();
                trials.extend(wanted.map(|wanted| Self {
                    type_name: type_name.clone(),
                    step,
                    number,
                    created: case.config.clone(),
                    drifted,
                    wanted,
                    initial: case.edit.keys().filter(|_| is_initial).cloned().collect(),
                }));
            }
        }
        Ok(trials)
    }

    /// This trial with names and surroundings of its own, for `tool`.
    pub(crate) async fn prepare(&self, tool: &str, backend: &Backend) -> Result<Self> {
        let mut text = serde_json::to_string(&(&self.created, &self.drifted, &self.wanted))?;
        let name = format!("{tool}{}", self.number);
        while let Some((_, rest)) = text.split_once('<') {
            let placeholder = rest.split('>').next().unwrap_or_default();
            let value = Json::from(backend.provide(placeholder, &name).await?).to_string();
            text = text.replace(&format!("<{placeholder}>"), value.trim_matches('"'));
        }
        let (created, drifted, wanted) = serde_json::from_str(&text)?;
        Ok(Self {
            created,
            drifted,
            wanted,
            type_name: self.type_name.clone(),
            initial: self.initial.clone(),
            ..*self
        })
    }
}

fn patched(config: &Config, patch: &Config) -> Config {
    let mut patched = config.clone();
    patched.extend(patch.clone());
    patched.retain(|_, value| !value.is_null());
    patched
}
