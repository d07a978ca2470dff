//! Which attribute a reference takes. A CRD names the target's kind, but not that.

use upjet::model::names;

use crate::takeover::{
    Target,
    fields::Referrer,
    node::{Mention, Node},
    normalize,
};

/// The likeliest attribute, or `None` for the external name, and whether that is certain.
pub(super) fn guess(target: &Target, from: &Referrer) -> (Option<String>, bool) {
    let field = from.field.strip_suffix('s').unwrap_or(from.field);
    let attribute = target.likeliest_attribute(field, from.node.arn);
    let is_certain = attribute.is_none()
        && from.node.arn == Mention::Nowhere
        && target.has_only_an_id_to_give(field);
    (attribute, is_certain)
}

impl Target<'_> {
    /// Whether `field` asks for this kind's ID by name, as `vpc_id` does, and the ID is all that
    /// names a resource. Providers follow no other rule: even a `kms_key_arn` may take an ID.
    fn has_only_an_id_to_give(&self, field: &str) -> bool {
        let kind = normalize(self.family.kind());
        let asks_for_id = field
            .strip_suffix("_id")
            .is_some_and(|stem| normalize(stem).ends_with(&kind));
        let name = self.schema.block().fields.get("name");
        let has_assigned_name = name.is_some_and(|name| !name.is_argument());
        asks_for_id && self.named_by.is_none() && !has_assigned_name
    }

    fn likeliest_attribute(&self, field: &str, arn: Mention) -> Option<String> {
        // For `kms_key_id` these are `kms_key_id`, `key_id` and `id`.
        let shorter = field.match_indices('_').map(|(at, _)| &field[at + 1..]);
        let mut suffixes = [field].into_iter().chain(shorter);
        let named =
            suffixes.find(|suffix| self.named_by == Some(suffix) || self.is_in_status(suffix));
        let is_named_after_kind = normalize(field) == normalize(self.family.kind());
        match named {
            Some(name) if name == "arn" || name.ends_with("_arn") => Some(name.into()),
            _ if arn == Mention::FirstSentence && self.is_in_status("arn") => Some("arn".into()),
            Some(name) if self.named_by == Some(name) => None,
            Some("id") => self.named_by.map(|_| "id".into()),
            // A field that is named after the kind wants the external name. For example, `policy`
            // refers to a Policy, not to the document in that Policy's own `policy` attribute.
            Some(name) if !is_named_after_kind => Some(name.into()),
            _ => None,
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
