//! How messages speak of fields, values and resources.

use upjet_core::{
    Change, Desired, Kind, Managed, Observation, Path, Value, Warning, layout::Input,
    managed::Status,
};
use upjet_nofork::redaction;
use upjet_state::Binding;

use super::contrast;

pub(super) const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_VALUE_BYTES: usize = 400;
const MAX_CHANGES_SHOWN: usize = 8;

/// An observation, with what is needed to put it in words.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub kind: &'a Kind,
    pub desired: &'a Desired,
    /// The object's status before this reconcile.
    pub status: &'a Status,
    pub seen: &'a Observation,
    /// The object that manages the resource, if that is another.
    pub owner: Option<&'a Managed>,
    pub binding: Option<&'a Binding>,
    /// The provider config, with its kind.
    pub config: &'a str,
    /// The objects that a deletion waits for.
    pub referrers: &'a [String],
    /// What `kubectl` calls the kind.
    pub kubectl_kind: &'a str,
}

impl Subject<'_> {
    /// The resource that the object is bound to, and its place.
    pub(crate) fn resource(self) -> String {
        match self.binding {
            Some(binding) => describe_binding(self.kind, binding),
            None => self.found(),
        }
    }

    /// The resource that was looked for, and where.
    pub(crate) fn found(self) -> String {
        let name = self
            .desired
            .external_name
            .as_ref()
            .or(self.seen.external_name.as_ref());
        let fields = self.desired.locator_fields.iter();
        let locators = fields.filter_map(|field| {
            Some((
                field.clone(),
                self.seen.state.get(field).as_str()?.to_owned(),
            ))
        });
        let sighted = Binding {
            name: name.cloned(),
            config: self.config.into(),
            locators: locators.filter(|(_, value)| !value.is_empty()).collect(),
            ..Binding::default()
        };
        describe_binding(self.kind, &sighted)
    }

    /// The fields that differ, each with its observed and its wanted value.
    pub(crate) fn differences(self) -> String {
        let redaction = redaction::of(self.kind, self.desired, &self.seen.state);
        let changes = causes(&self.seen.changes);
        let (shown, rest) = changes.split_at(changes.len().min(MAX_CHANGES_SHOWN));
        let mut lines = Vec::new();
        for change in shown {
            let field = field_name(self.kind, &change.path);
            let sides = contrast::sides(self.kind, &redaction, change);
            let [observed, wanted] = sides.map(|side| shorten(&side, MAX_VALUE_BYTES));
            lines.push(format!("{field}: observed {observed}, wanted {wanted}"));
        }
        if !rest.is_empty() {
            let fields = field_names(self.kind, rest.iter().map(|change| &change.path));
            lines.push(format!("and {} more: {fields}", rest.len()));
        }
        shorten(&lines.join("; "), MAX_MESSAGE_BYTES - 1536)
    }

    /// The names of the fields that an update would change.
    pub(crate) fn changed_fields(self) -> String {
        let changes = causes(&self.seen.changes);
        field_names(self.kind, changes.into_iter().map(|change| &change.path))
    }

    /// The names of the fields that force a replacement.
    pub(crate) fn forcing_fields(self) -> String {
        let paths = self
            .seen
            .replacement
            .iter()
            .flat_map(|replacement| &replacement.paths);
        field_names(self.kind, paths)
    }
}

/// Such as `aws_vpc vpc-1 (ProviderConfig default, region eu-west-1)`.
pub(crate) fn describe_binding(kind: &Kind, binding: &Binding) -> String {
    let type_name = kind.type_name();
    let resource = match &binding.name {
        Some(name) => format!("{type_name} {}", shorten(name, MAX_VALUE_BYTES)),
        None => format!("the {type_name} that it began to create"),
    };
    if kind.logical {
        return resource;
    }
    let locators = binding.locators.iter().chain(&binding.settings);
    let mut place = vec![binding.config.clone()];
    place.extend(locators.map(|(name, value)| format!("{name} {value}")));
    format!(
        "{resource} ({})",
        shorten(&place.join(", "), MAX_VALUE_BYTES)
    )
}

/// A path as manifests spell it.
pub fn field_name(kind: &Kind, path: &Path) -> String {
    let is_output = kind
        .layout
        .members_along(path)
        .any(|member| member.input == Input::None);
    let section = if is_output {
        "status.atProvider"
    } else {
        "spec.forProvider"
    };
    format!("{section}.{}", kind.layout.manifest_path(path))
}

/// A provider's warning on one line, with its field as manifests spell it.
pub(crate) fn warning_text(kind: &Kind, warning: &Warning) -> String {
    let diagnostic = &warning.diagnostic;
    let words: Vec<_> = diagnostic.message.split_whitespace().collect();
    if diagnostic.path.is_empty() {
        return words.join(" ");
    }
    format!(
        "{}: {}",
        field_name(kind, &diagnostic.path),
        words.join(" ")
    )
}

pub(crate) fn field_names<'p>(kind: &Kind, paths: impl Iterator<Item = &'p Path>) -> String {
    let names: Vec<_> = paths.map(|path| field_name(kind, path)).collect();
    shorten(&names.join(", "), MAX_MESSAGE_BYTES / 2)
}

/// `namespace/name`, or the name alone.
pub(crate) fn qualified_name(namespace: Option<&str>, name: &str) -> String {
    match namespace {
        Some(namespace) => format!("{namespace}/{name}"),
        None => name.to_owned(),
    }
}

/// `text`, cut to at most `limit` bytes.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit - 3)])
}

/// `changes` without the values that the provider will compute anew. Those follow from the other
/// changes, and would bury them.
fn causes(changes: &[Change]) -> Vec<&Change> {
    let (causes, effects): (Vec<_>, Vec<_>) = changes
        .iter()
        .partition(|change| change.to != Value::Unknown);
    if causes.is_empty() { effects } else { causes }
}
