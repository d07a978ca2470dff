//! The targets of references. A CRD names the target's kind; which of its attributes is taken must be inferred.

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
    let (group, kind) = (link.group.as_deref().unwrap_or(group), link.kind.as_str());
    let Some(target) = targets.get(&(group, kind)) else {
        let mut reference = Reference::default();
        reference.unserved = Some(format!("{kind}.{group}"));
        return (
            reference,
            Some(format!(
                "{kind}.{group} is not among the CRDs, so it cannot be referred to"
            )),
        );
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
    /// The attribute to take, if not the external name, and whether the field's name says so.
    fn attribute(&self, field: &str, arn: Mention) -> (Option<String>, bool) {
        let singular = field.strip_suffix('s').unwrap_or(field);
        let endings = [singular].into_iter().chain(
            singular
                .match_indices('_')
                .map(|(at, _)| &singular[at + 1..]),
        );
        let named = endings
            .into_iter()
            .find(|ending| self.named_by == Some(ending) || self.shows(ending));
        let is_namesake = singular.replace('_', "") == self.family.kind().to_lowercase();
        let sure = arn == Mention::Nowhere;
        match named {
            Some(name) if name == "arn" || name.ends_with("_arn") => (Some(name.into()), true),
            _ if arn == Mention::FirstSentence && self.shows("arn") => (Some("arn".into()), false),
            Some(name) if self.named_by == Some(name) => (None, sure),
            Some("id") => (self.named_by.map(|_| "id".into()), sure),
            // A policy's `policy` is its document, and a field of that name wants the policy itself.
            Some(name) if !is_namesake => (Some(name.into()), sure),
            _ => (None, is_namesake && sure),
        }
    }

    fn shows(&self, attribute: &str) -> bool {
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
