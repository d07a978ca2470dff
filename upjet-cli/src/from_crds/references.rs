//! The targets of references.
//!
//! A CRD names the target's kind, but not the attribute that is taken from it.

use std::collections::BTreeMap;

use upjet::{
    Reference,
    model::{Schema, names},
};

use super::{
    family::Family,
    node::{Link, Mention, Node},
};

/// The served kinds, by group and kind.
pub(super) type Targets<'a> = BTreeMap<(&'a str, &'a str), Target<'a>>;

pub(super) struct Target<'a> {
    pub family: &'a Family<'a>,
    pub schema: &'a Schema,
    /// The argument that its external name fills.
    pub named_by: Option<&'a str>,
}

/// The reference that fills `field` of a kind in `group`, and what the user should know about it.
pub(super) fn infer(
    targets: &Targets,
    group: &str,
    link: &Link,
    field: &str,
    node: &Node,
) -> (Reference, Option<String>) {
    let group = link.group.as_deref().unwrap_or(group);
    let kind = link.kind.as_str();
    let Some(target) = targets.get(&(group, kind)) else {
        let mut reference = Reference::default();
        reference.unserved = Some(format!("{kind}.{group}"));
        let note = format!("{kind}.{group} is not among the CRDs, so it cannot be referred to");
        return (reference, Some(note));
    };
    let (attribute, sure) = target.attribute(field, node.arn);
    let guess = (!sure).then(|| {
        format!(
            "taking the {} of {kind} is a guess",
            attribute.as_deref().unwrap_or("external name")
        )
    });
    let mut reference = Reference::to(target.schema.name());
    reference.attribute = attribute;
    (reference, guess)
}

impl Target<'_> {
    /// The attribute that fills `field`, or `None` for the external name, and whether that is
    /// certain.
    fn attribute(&self, field: &str, arn: Mention) -> (Option<String>, bool) {
        let singular = field.strip_suffix('s').unwrap_or(field);
        // For `kms_key_id` these are `kms_key_id`, `key_id` and `id`.
        let shorter = singular
            .match_indices('_')
            .map(|(at, _)| &singular[at + 1..]);
        let mut suffixes = [singular].into_iter().chain(shorter);
        let named =
            suffixes.find(|suffix| self.named_by == Some(suffix) || self.is_in_status(suffix));
        let is_named_after_kind = singular.replace('_', "") == self.family.kind().to_lowercase();
        let sure = arn == Mention::Nowhere;
        match named {
            Some(name) if name == "arn" || name.ends_with("_arn") => (Some(name.into()), true),
            _ if arn == Mention::FirstSentence && self.is_in_status("arn") => {
                (Some("arn".into()), false)
            }
            Some(name) if self.named_by == Some(name) => (None, sure),
            Some("id") => (self.named_by.map(|_| "id".into()), sure),
            // A field that is named after the kind wants the external name. For example, `policy`
            // refers to a Policy, not to the document in that Policy's own `policy` attribute.
            Some(name) if !is_named_after_kind => (Some(name.into()), sure),
            _ => (None, is_named_after_kind && sure),
        }
    }

    /// Whether `attribute` is a scalar in `status.atProvider` in every scope, and not sensitive.
    fn is_in_status(&self, attribute: &str) -> bool {
        let is_plain = attribute == "id"
            || self
                .schema
                .block()
                .fields
                .get(attribute)
                .is_some_and(|it| !it.sensitive);
        let shown = |status: &Node| {
            status
                .get(&names::field(attribute))
                .is_some_and(|node| node.scalar().is_some())
        };
        is_plain
            && self
                .family
                .members()
                .all(|member| member.hub.sections().status.is_some_and(shown))
    }
}
