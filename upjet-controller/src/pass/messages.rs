//! The text of conditions: which fields differ, and what to do about it.

use upjet_core::{Change, Observation, Path, Value, managed::annotation};

use super::{Pass, Work};
use crate::{decide::Refusal, events::shorten, redaction};

pub(super) const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_VALUE_BYTES: usize = 400;
const MAX_CHANGES_SHOWN: usize = 8;

impl Pass<'_> {
    /// Paths as manifests spell them.
    pub(super) fn field_names<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> String {
        let names: Vec<_> = paths.map(|path| self.field_name(path)).collect();
        shorten(&names.join(", "), MAX_MESSAGE_BYTES / 2)
    }

    pub(super) fn field_name(&self, path: &Path) -> String {
        let layout = &self.table.kind.layout;
        let is_output = layout
            .members_along(path)
            .any(|member| member.input == upjet_core::layout::Input::None);
        format!(
            "{}.{}",
            if is_output {
                "status.atProvider"
            } else {
                "spec.forProvider"
            },
            layout.manifest_path(path)
        )
    }

    pub(super) fn describe_changes(&self, work: &Work, seen: &Observation) -> String {
        let kind = &self.table.kind;
        let redaction = redaction::of(kind, &work.desired, &seen.state);
        let show = |path: &Path, value: &Value| {
            shorten(
                &redaction.text(&kind.layout.show(path, value)),
                MAX_VALUE_BYTES,
            )
        };
        let changes = causes(&seen.changes);
        let line = |change: &&Change| {
            let path = &change.path;
            format!(
                "{}: observed {}, wanted {}",
                self.field_name(path),
                show(path, &change.from),
                show(path, &change.to)
            )
        };
        let mut lines: Vec<_> = changes.iter().take(MAX_CHANGES_SHOWN).map(line).collect();
        if let Some(rest) = changes
            .get(MAX_CHANGES_SHOWN..)
            .filter(|rest| !rest.is_empty())
        {
            lines.push(format!(
                "and {} more: {}",
                rest.len(),
                self.field_names(rest.iter().map(|change| &change.path))
            ));
        }
        shorten(&lines.join("; "), MAX_MESSAGE_BYTES - 512)
    }

    pub(super) fn unconfirmed_message(&self) -> String {
        let began = self
            .object
            .annotation(annotation::CREATE_PENDING)
            .unwrap_or_default();
        format!(
            "cannot determine creation result - remove the {pending} annotation if it is safe to proceed. \
             A create that began at {began} was interrupted, and may have left a {type_name} behind. Look for one made \
             at that time: if there is one, set the {name} annotation to its ID; if there is none, remove {pending}",
            pending = annotation::CREATE_PENDING,
            name = annotation::EXTERNAL_NAME,
            type_name = self.table.kind.type_name(),
        )
    }

    pub(super) fn conflict_message(&self, work: &Work, seen: &Observation) -> String {
        // A tenant is not told the names in other namespaces.
        let own = &self.object.metadata.namespace;
        let rival = self
            .rival(work, seen)
            .filter(|rival| own.is_none() || rival.metadata.namespace == *own);
        let rival = rival.map_or("an object outside this namespace".into(), |rival| {
            let namespace = rival
                .metadata
                .namespace
                .as_ref()
                .map(|namespace| format!("{namespace}/"));
            format!(
                "{} {}{}",
                self.table.kind.name,
                namespace.unwrap_or_default(),
                rival.metadata.name
            )
        });
        format!(
            "conflict: the external resource is already managed by {rival}, so this object neither updates nor deletes \
             it. Give it another external name or, if the two are different resources, set {}: \"true\"",
            annotation::DISTINCT
        )
    }
}

/// `changes` without the values that the provider will compute anew, which follow from the others and would bury them.
pub(super) fn causes(changes: &[Change]) -> Vec<&Change> {
    let (causes, effects): (Vec<_>, Vec<_>) = changes
        .iter()
        .partition(|change| change.to != Value::Unknown);
    if causes.is_empty() { effects } else { causes }
}

pub(super) fn refusal_message(refusal: Refusal, fields: &str) -> String {
    let remedy = match refusal {
        Refusal::NotAllowed => {
            format!(
                "Revert the change, or allow it with the annotation {}: \"true\"",
                annotation::ALLOW_REPLACEMENT
            )
        }
        Refusal::Policies => "The object's policies do not allow both Delete and Create".into(),
        Refusal::NotRequested => format!(
            "The spec did not change there since the last successful apply, and nothing else leads to a replacement. \
             Make the spec say what is observed, or list the fields in the {} annotation",
            annotation::IGNORE_CHANGES
        ),
    };
    format!(
        "refuse to update the external resource because changing {fields} requires replacing it. {remedy}"
    )
}
