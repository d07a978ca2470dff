//! What references have resolved to. It tells our values from the user's, and brings back one that
//! another owner of the spec has taken out.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use upjet_core::{
    Managed,
    layout::{Input, Layout, Link},
    managed::annotation,
};

use super::pointer::Pointer;
use crate::lifecycle::record::Annotations;

/// What an object remembers in its annotation, in the order of [`HeldReference::key`].
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct HeldReferences(Vec<HeldReference>);

/// What one reference or selector resolved to. It is known by what it asks for, and not by the
/// position of its list item.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HeldReference {
    /// Such as `forProvider.route.gatewayId`.
    pub field: String,
    /// A digest of the selector, if there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,
    pub targets: Vec<String>,
    pub value: Json,
}

impl HeldReference {
    pub(super) fn is_named_by(&self, references: &[Pointer]) -> bool {
        self.targets.iter().eq(references.iter().map(|it| &it.name))
    }

    /// Whether the spec still asks for this. References beat a selector that is added beside them.
    pub(super) fn answers(&self, references: &[Pointer], selector: Option<&str>) -> bool {
        let selectors = self.selector.as_deref().zip(selector);
        let is_named =
            self.is_named_by(references) || (references.is_empty() && selectors.is_some());
        is_named && selectors.is_none_or(|(former, current)| former == current)
    }

    fn key(&self) -> (&str, &[String], Option<&str>) {
        (&self.field, &self.targets, self.selector.as_deref())
    }
}

impl HeldReferences {
    /// A damaged annotation counts as none, as references can be resolved again.
    pub(crate) fn of(object: &Managed) -> Self {
        let text = object.annotation(annotation::RESOLVED);
        let stored = text.and_then(|text| serde_json::from_str(text).ok());
        stored.unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Has the object remember these references, and no others.
    pub(crate) fn write_to(&self, annotations: &mut Annotations) {
        match serde_json::to_string(self) {
            Ok(text) if !self.is_empty() => annotations.set(annotation::RESOLVED, text),
            _ => annotations.remove(annotation::RESOLVED),
        }
    }

    pub(super) fn extend(&mut self, references: impl IntoIterator<Item = HeldReference>) {
        for reference in references {
            if let Err(at) = self.0.binary_search_by(|it| it.key().cmp(&reference.key())) {
                self.0.insert(at, reference);
            }
        }
    }

    pub(super) fn chosen_by(&self, field: &str, selector: &str) -> Option<&HeldReference> {
        let mut held = self.0.iter();
        held.find(|it| it.selector.as_deref() == Some(selector) && it.field == field)
    }

    /// Items with different selectors can have chosen the same targets, and each keeps its own.
    pub(super) fn named_by(
        &self,
        field: &str,
        references: &[Pointer],
        selector: Option<&str>,
    ) -> Option<&HeldReference> {
        let held = self.0.iter();
        held.filter(|it| it.is_named_by(references) && it.field == field)
            .max_by_key(|it| it.selector.as_deref() == selector)
    }

    /// What has put this `value` in `field`. Several items of a list can have the same.
    pub(super) fn with_value(
        &self,
        field: &str,
        value: &Json,
        references: &[Pointer],
        selector: Option<&str>,
    ) -> Option<&HeldReference> {
        let held = self.0.iter();
        held.filter(|it| it.field == field && it.value == *value)
            .max_by_key(|it| it.answers(references, selector))
    }

    /// The name of each target, with the link in `layout` that leads to it.
    pub(super) fn targets<'a>(
        &'a self,
        layout: &'a Layout,
    ) -> impl Iterator<Item = (&'a Link, &'a str)> {
        self.0.iter().flat_map(|held| {
            let link = link_at(layout, &held.field);
            let names = held.targets.iter();
            names.filter_map(move |name| Some((link?, name.as_str())))
        })
    }
}

fn link_at<'a>(mut layout: &'a Layout, field: &str) -> Option<&'a Link> {
    for name in field.split('.').skip(1) {
        let member = layout.members.iter().find(|member| member.name == name)?;
        if let Input::Reference(link) = &member.input {
            return Some(link);
        }
        layout = member.form.layout()?;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes_the_first_form() {
        let stored = include_str!("../../../tests/fixtures/resolved-v1.json");
        let held: HeldReferences = serde_json::from_str(stored).unwrap();
        let chosen = held.chosen_by("forProvider.route.gatewayId", "0123456789abcdef");
        assert_eq!(chosen.unwrap().value, "igw-1");
        assert_eq!(serde_json::to_string(&held).unwrap(), stored.trim());
    }
}
