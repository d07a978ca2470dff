//! What Go upjet put up with in a spec, and a plugin would refuse or take in another sense.
//!
//! Such a field is *left out* of what the plugin gets. The record remembers which, so that the
//! choice holds after the resource has changed.

use std::collections::BTreeSet;

use upjet_core::{Block, Error, Managed, Path, Step, Value};
use upjet_state::Fingerprints;

/// What is known about the past of one spec.
pub(crate) struct Past<'a> {
    /// The spec now, and at the last successful apply.
    pub spec: &'a Fingerprints,
    pub applied: Option<&'a Fingerprints>,
    pub left_out: &'a BTreeSet<String>,
}

impl Past<'_> {
    /// The empty collections in `config` that mean "unset", as they did to Go upjet. One that the
    /// user has emptied under our eyes means what it says.
    pub(crate) fn unset_collections(&self, object: &Managed, config: &Value) -> Vec<Path> {
        let mut paths = Vec::new();
        let has_go_finalizer =
            object.metadata.finalizer_index.is_some() && !object.metadata.finalizer_applied;
        if has_go_finalizer {
            find_empty(config, &Path::default(), &mut paths);
        }
        paths.retain(|path| {
            self.left_out.contains(&path.to_string())
                || (self.spec.sets(path) && !self.applied.is_some_and(|applied| applied.sets(path)))
        });
        paths
    }

    /// The argument to leave out of `config`, if `refusal` is about some that exclude each other.
    /// Go late-initializes both of such a pair, and never asks the provider to validate them.
    pub(crate) fn redundant_argument<'b>(
        &self,
        block: &'b Block,
        config: &Value,
        state: &Value,
        refusal: &Error,
    ) -> Option<&'b str> {
        let is_edited = |name: &str| {
            let path = Path::attribute(name);
            self.applied
                .is_some_and(|applied| self.spec.differ_at(applied, &path))
        };
        refusal.diagnostics().iter().find_map(|diagnostic| {
            let is_word = |c: char| c.is_alphanumeric() || c == '_';
            let words: BTreeSet<_> = diagnostic.message.split(|c| !is_word(c)).collect();
            let is_meant =
                |name: &str| words.contains(name) || diagnostic.path == Path::attribute(name);
            let rivals = block.fields.iter().filter(|(name, field)| {
                !field.required && !config.get(name).is_null() && is_meant(name)
            });
            let rivals: Vec<_> = rivals.collect();
            let one_is_edited = rivals.iter().any(|(name, _)| is_edited(name));
            let redundant = rivals.iter().filter(|(name, field)| {
                let only_repeats = field.computed && agrees(config.get(name), state.get(name));
                let is_superseded = one_is_edited && self.was_excused(&rivals);
                !is_edited(name) && (self.left_out.contains(*name) || only_repeats || is_superseded)
            });
            let (name, _) = redundant.max_by_key(|(name, _)| self.left_out.contains(*name))?;
            (rivals.len() > 1).then_some(name.as_str())
        })
    }

    fn was_excused<T>(&self, rivals: &[(&String, T)]) -> bool {
        rivals.iter().any(|(name, _)| self.left_out.contains(*name))
    }
}

fn find_empty(value: &Value, path: &Path, found: &mut Vec<Path>) {
    match value {
        Value::Object(members) => {
            for (name, member) in members {
                find_empty(member, &path.join(Step::Attribute(name.clone())), found);
            }
        }
        Value::List(_) | Value::Set(_) | Value::Map(_) if value.children().next().is_none() => {
            found.push(path.clone());
        }
        Value::List(items) => {
            for (index, item) in items.iter().enumerate() {
                find_empty(item, &path.join(Step::Index(index)), found);
            }
        }
        _ => {}
    }
}

/// Whether `state` has all that the sparse `config` sets.
fn agrees(config: &Value, state: &Value) -> bool {
    match config {
        Value::Null => true,
        Value::Object(members) => members
            .iter()
            .all(|(name, member)| agrees(member, state.get(name))),
        Value::List(_) | Value::Set(_) => {
            let (wanted, found) = (config.elements(), state.elements());
            let is_found = |item| found.iter().any(|other| agrees(item, other));
            wanted.len() == found.len() && wanted.iter().all(is_found)
        }
        _ => config == state,
    }
}
