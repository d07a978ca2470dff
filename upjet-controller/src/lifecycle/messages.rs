//! The text of conditions: which fields differ, why an object is stuck, and what to do about it.

use upjet_core::{
    Change, Desired, Error, Kind, Managed, Observation, Path, Value,
    layout::Input,
    managed::{Status, annotation},
};
use upjet_nofork::redaction;

use super::{
    conditions::{ConditionType, Failure, Operation, Reason, Stage},
    create::Doubt,
    decide::{Refusal, Verdict},
};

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
}

impl Subject<'_> {
    /// Why `verdict` leaves the object out of sync, if it does.
    pub(crate) fn failure(self, verdict: Verdict) -> Option<Failure> {
        let (stage, message) = match verdict {
            Verdict::InSync
            | Verdict::UpdateForbidden
            | Verdict::StillDiffers
            | Verdict::AwaitingExistence
            | Verdict::AwaitingAbsence => return None,
            Verdict::NotCompared => {
                return self
                    .seen
                    .error
                    .clone()
                    .map(|error| Stage::Observe.failed(error));
            }
            Verdict::UpdateLoop(_) => (Stage::UpdateLoop, self.update_loop()),
            Verdict::ReplacementRefused(refusal) => {
                (Stage::RefuseUpdate, self.replacement_refused(refusal))
            }
            Verdict::Missing => (Stage::Observe, "external resource does not exist".into()),
            Verdict::CreateUnconfirmed => (Stage::Initialize, self.create_unconfirmed()),
            Verdict::CreateRefused(doubt) => (Stage::Observe, create_refused(doubt)),
            Verdict::Conflict => (Stage::Conflict, self.conflict()),
        };
        Some(stage.failed(Error::new(message)))
    }

    /// The fields that differ, each with its observed and its wanted value.
    pub(crate) fn differences(self) -> String {
        let redaction = redaction::of(self.kind, self.desired, &self.seen.state);
        let show = |path: &Path, value: &Value| {
            shorten(
                &redaction.text(&self.kind.layout.show(path, value)),
                MAX_VALUE_BYTES,
            )
        };
        let changes = causes(&self.seen.changes);
        let (shown, rest) = changes.split_at(changes.len().min(MAX_CHANGES_SHOWN));
        let mut lines = Vec::new();
        for change in shown {
            let field = field_name(self.kind, &change.path);
            let observed = show(&change.path, &change.from);
            let wanted = show(&change.path, &change.to);
            lines.push(format!("{field}: observed {observed}, wanted {wanted}"));
        }
        if !rest.is_empty() {
            let fields = field_names(self.kind, rest.iter().map(|change| &change.path));
            lines.push(format!("and {} more: {fields}", rest.len()));
        }
        shorten(&lines.join("; "), MAX_MESSAGE_BYTES - 512)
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

    fn update_loop(self) -> String {
        format!(
            "updates do not converge, so they are slowed down. These fields still differ after \
             each one: {}. Make the spec say what is observed, or list the fields in the {} \
             annotation",
            self.differences(),
            annotation::IGNORE_CHANGES
        )
    }

    fn replacement_refused(self, refusal: Refusal) -> String {
        let remedy = match refusal {
            Refusal::NotAllowed => format!(
                "Revert the change, or allow it with the annotation {}: \"true\"",
                annotation::ALLOW_REPLACEMENT
            ),
            Refusal::Policies => "The object's policies do not allow both Delete and Create".into(),
            Refusal::NotRequested => format!(
                "The spec did not change there since the last successful apply, and nothing else \
                 leads to a replacement. Make the spec say what is observed, or list the fields in \
                 the {} annotation",
                annotation::IGNORE_CHANGES
            ),
        };
        format!(
            "refuse to update the external resource because changing {} requires replacing it. \
             {remedy}",
            self.forcing_fields()
        )
    }

    fn create_unconfirmed(self) -> String {
        let began = self
            .desired
            .object
            .annotation(annotation::CREATE_PENDING)
            .unwrap_or_default();
        let mut message = format!(
            "cannot determine creation result - remove the {pending} annotation if it is safe to \
             proceed. A create that began at {began} was interrupted, and may have left a \
             {type_name} behind. Look for one made at that time: if there is one, set the {name} \
             annotation to its ID; if there is none, remove {pending}",
            pending = annotation::CREATE_PENDING,
            name = annotation::EXTERNAL_NAME,
            type_name = self.kind.type_name(),
        );
        if Reason::AsyncFailure(Operation::Create).is_in(self.status)
            && let Some(last) = ConditionType::LastAsyncOperation.of(self.status)
        {
            message = format!("{message}. The last error was: {}", last.message);
        }
        message
    }

    fn conflict(self) -> String {
        let own_namespace = &self.desired.object.metadata.namespace;
        let owner = match self.owner {
            // A tenant is not told the names in other namespaces.
            Some(owner)
                if own_namespace.is_none() || owner.metadata.namespace == *own_namespace =>
            {
                let name =
                    qualified_name(owner.metadata.namespace.as_deref(), &owner.metadata.name);
                format!("{} {name}", self.kind.name)
            }
            _ => "an object outside this namespace".into(),
        };
        format!(
            "conflict: the external resource is already managed by {owner}, so this object \
             neither updates nor deletes it. Give it another external name or, if the two are \
             different resources, set {}: \"true\"",
            annotation::DISTINCT
        )
    }
}

fn create_refused(doubt: Doubt) -> String {
    match doubt {
        Doubt::GoCreateUnconfirmed => format!(
            "Go upjet began to create the resource and recorded no external name. If the resource \
             exists, set {} to its ID; if not, remove {}",
            annotation::EXTERNAL_NAME,
            annotation::CREATE_PENDING
        ),
        Doubt::IdentityUncertain => format!(
            "the resource has existed and was not found, but its identity is uncertain, so it is \
             not created again. If it exists, correct the external name or this kind's \
             `externalName`; if it is gone, annotate this object with {}: \"true\"",
            annotation::ALLOW_CREATE
        ),
    }
}

/// A path as manifests spell it.
pub(crate) fn field_name(kind: &Kind, path: &Path) -> String {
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
