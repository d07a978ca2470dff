//! A reference or a selector, as a spec gives it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value as Json;
use upjet_core::Managed;
use upjet_state::stable_digest;

use super::{LabelFilter, Problem, one_or_many};

/// A reference or a selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pointer {
    pub name: String,
    pub namespace: Option<String>,
    match_labels: BTreeMap<String, String>,
    match_controller_ref: bool,
    policy: Policy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    resolution: String,
    resolve: String,
}

impl Pointer {
    /// The pointers in a field that holds one, a list of them, or nothing.
    pub(super) fn all_in(field: &Json) -> Result<Vec<Self>, Problem> {
        let items = one_or_many(field).iter().filter(|item| !item.is_null());
        let pointers: Result<_, _> = items.map(Self::deserialize).collect();
        pointers.map_err(|error| Problem::Invalid(error.to_string()))
    }

    /// What every object has that this selector, in `object`, matches.
    pub(super) fn wanted(&self, object: &Managed) -> LabelFilter {
        let labels = self.match_labels.iter();
        let controller = object.metadata.controller.as_deref();
        LabelFilter::new(
            labels.map(|(name, value)| (name.as_str(), value.as_str())),
            controller.filter(|_| self.match_controller_ref),
        )
    }

    /// Whether this selector, in `object`, matches `other`.
    pub(super) fn selects(&self, object: &Managed, other: &Managed) -> bool {
        let own = &object.metadata;
        let theirs = &other.metadata;
        let has_same_controller = own.controller.is_some() && own.controller == theirs.controller;
        self.match_labels
            .iter()
            .all(|(label, value)| theirs.labels.get(label) == Some(value))
            && (has_same_controller || !self.match_controller_ref)
            && theirs.uid != own.uid
            && !other.is_deleting()
    }

    /// Tells this selector from any that could choose differently.
    pub(super) fn digest(&self) -> String {
        let labels = self.match_labels.iter();
        let labels = labels.flat_map(|(label, value)| [label.as_str(), value.as_str()]);
        let controller = if self.match_controller_ref {
            "same"
        } else {
            "any"
        };
        stable_digest(labels.chain([controller]))
    }

    pub(super) fn is_always(&self) -> bool {
        self.policy.resolve == "Always"
    }

    pub(super) fn is_optional(&self) -> bool {
        self.policy.resolution == "Optional"
    }

    pub(super) fn tolerate<T>(&self, result: Result<T, Problem>) -> Result<Option<T>, Problem> {
        match result {
            Err(Problem::Unavailable(_) | Problem::Unready(..)) if self.is_optional() => Ok(None),
            other => other.map(Some),
        }
    }
}
