//! The patterns of `data/external-names.yaml`, such as `{cluster_name}:{NAME}`.

use serde::Deserialize;
use upjet::{Template, Value, model::TemplateError};

use crate::plugin::REGION_PLACEHOLDER;

/// A short way to write a [`Template`].
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Pattern(pub(super) Template);

impl TryFrom<String> for Pattern {
    type Error = TemplateError;

    fn try_from(pattern: String) -> Result<Self, TemplateError> {
        // `.state` reads the same values as `.parameters`, which would also take the field out of
        // `initProvider`, where Go's CRDs have it.
        let template = pattern
            .replace('{', "{{.state.")
            .replace('}', "}}")
            .replace(".state.NAME", ".external_name");
        template.parse().map(Self)
    }
}

/// The text of the first of `patterns` whose fields all have `values`.
pub(super) fn render_first(
    patterns: &[Pattern],
    name: Option<&str>,
    values: &Value,
) -> Option<String> {
    let value_of = |variable: &str| match variable.strip_prefix("state.") {
        Some("region") => text_at(values, "region").or_else(|| Some(REGION_PLACEHOLDER.into())),
        Some(field) => text_at(values, field),
        None => name.map(str::to_owned),
    };
    patterns
        .iter()
        .find_map(|Pattern(template)| template.render(&value_of).ok())
}

/// The text at a dotted name, going through the first item of any block on the way.
pub(super) fn text_at(values: &Value, dotted: &str) -> Option<String> {
    let mut value = values;
    for name in dotted.split('.') {
        value = value.elements().first().unwrap_or(value).get(name);
    }
    value.to_text().filter(|text| !text.is_empty())
}
