//! Says which field a failure is about, and which setting would mend it. This is pure.

use std::{collections::BTreeSet, time::Duration};

use serde_json::Value as Json;
use upjet_controller::field_name;
use upjet_core::{Change, Kind, Managed, Path, Value, managed::annotation};

use super::guard::{Notes, Refusal};
use crate::{
    Failure, Step,
    example::directions::{DISABLE_IMPORT, OUTLIVES_DELETION, TIMEOUT},
};

const EXTERNAL_NAME_FIELD: &str = "metadata.annotations[\"crossplane.io/external-name\"]";

/// Why `object` did not come to rest in `step`.
pub(super) fn unsettled(step: Step, kind: &Kind, object: &Managed, notes: &Notes) -> Failure {
    let type_name = kind.type_name();
    let status = object.status();
    let message_of = |name| status.condition(name).map_or("", |it| &it.message);
    let message = match message_of("Synced") {
        "" => {
            let conditions = status.conditions.iter();
            let reasons = conditions.map(|it| format!("{} is {}", it.r#type, it.reason));
            format!(
                "it does not become ready: {}",
                Vec::from_iter(reasons).join(", ")
            )
        }
        message => message.to_owned(),
    };
    match &notes.refusal {
        Some(Refusal::Adoption) => Failure::new(
            "its resource exists already, and the test touches only what it makes",
            "delete that resource, or put ${Rand.RFC1123Subdomain} in the example's name for it",
        )
        .at([EXTERNAL_NAME_FIELD]),
        Some(Refusal::Move(id)) => {
            another_resource(step, kind, notes.id.as_deref().unwrap_or_default(), id)
        }
        Some(Refusal::Create) => not_found(step, kind, object),
        Some(Refusal::Update) => {
            let message = format!("it would be updated: {}", message_of("UpToDate"));
            differs(step, kind, message, &notes.changes, &[])
        }
        _ if !notes.forcing.is_empty() => {
            let message = format!("{message} {}", message_of("UpToDate"));
            differs(step, kind, message, &notes.changes, &notes.forcing)
        }
        _ if message.starts_with("updates do not converge") => {
            differs(step, kind, message, &notes.changes, &[])
        }
        _ => {
            let advice = if message.contains("`notFoundErrors`") {
                format!("if the error only means absence, set `notFoundErrors` of {type_name}")
            } else if message.contains("referenced resource")
                || message.contains("matched selector")
            {
                "add the object that it refers to, or name its file with --with".into()
            } else if message.starts_with("connect failed") {
                "add or correct the provider config or the Secret; --with names their files".into()
            } else if step == Step::Import {
                import_advice(kind)
            } else if step == Step::Delete && notes.found.is_some() {
                format!(
                    "correct the example or the backend; if the deletion needs a value that an import \
                     loses, annotate the example with {DISABLE_IMPORT}: \"true\""
                )
            } else if step == Step::Restore || step == Step::Restart {
                format!("set `persistState: true` for {type_name}")
            } else if message.starts_with("observe failed")
                && notes.found.is_none()
                && fields_in(&message).is_empty()
            {
                format!(
                    "check the backend, and that `externalName` of {type_name} gives a valid ID"
                )
            } else {
                "correct the example or the backend; if the error passes by itself, raise --patience".into()
            };
            Failure::new(&message, advice).at(fields_in(&message))
        }
    }
}

/// The resource was there, and the controller would create another.
fn not_found(step: Step, kind: &Kind, object: &Managed) -> Failure {
    let type_name = kind.type_name();
    let advice = match step {
        Step::Import => import_advice(kind),
        Step::Restart | Step::Restore => {
            format!("set `persistState: true` for {type_name}, or correct its `externalName`")
        }
        _ => format!(
            "if it takes time to appear, raise `creationGrace` of {type_name}; if only its state \
             holds it, set `logical: true`"
        ),
    };
    let name = object.external_name().unwrap_or_default();
    let message = format!("a read does not find {name:?}, so a second resource would be created");
    Failure::new(message, advice).at([EXTERNAL_NAME_FIELD])
}

fn import_advice(kind: &Kind) -> String {
    format!(
        "give {} an `externalName.template` that makes its import ID; if it cannot be imported, \
         annotate the example with {DISABLE_IMPORT}: \"true\"",
        kind.type_name()
    )
}

/// The provider plans `changes` that nobody asked for, or that cannot be made.
fn differs(
    step: Step,
    kind: &Kind,
    message: String,
    changes: &[Change],
    forcing: &[Path],
) -> Failure {
    let causes: Vec<_> = changes
        .iter()
        .filter(|it| it.to != Value::Unknown)
        .collect();
    let paths: Vec<&Path> = match (forcing, &causes[..]) {
        ([], []) => changes.iter().map(|it| &it.path).collect(),
        ([], causes) => causes.iter().map(|it| &it.path).collect(),
        (forcing, _) => forcing.iter().collect(),
    };
    let names = Vec::from_iter(BTreeSet::from_iter(paths.iter().map(|it| it.field_name())));
    let (names, type_name) = (names.join(", "), kind.type_name());
    let as_json = |value: &Value| serde_json::from_str::<Json>(value.as_str()?).ok();
    let is_same_json =
        |it: &&Change| as_json(&it.from).is_some_and(|from| Some(from) == as_json(&it.to));
    let advice = if !causes.is_empty() && causes.iter().all(is_same_json) {
        format!("set `jsonFields: [{names}]` for {type_name}")
    } else if step == Step::Edit && !forcing.is_empty() {
        let allow = annotation::ALLOW_REPLACEMENT;
        format!("edit another field, or annotate the example with {allow}: \"true\"")
    } else {
        format!(
            "write the observed value in the example, or set `ignoreChanges: [{names}]` for {type_name}"
        )
    };
    let fields = BTreeSet::from_iter(paths.into_iter().map(|path| field_name(kind, path)));
    Failure::new(message, advice).at(fields)
}

/// A reconcile with nothing to do has made `writes`, and turned `before` into `after`.
pub(super) fn noisy(kind: &Kind, before: &Managed, after: &Managed, writes: &[String]) -> Failure {
    let (old, new) = (before.status().at_provider, after.status().at_provider);
    let members = kind.layout.members.iter();
    let changing: Vec<_> = members
        .filter(|it| old[&it.name] != new[&it.name])
        .collect();
    let settings = changing
        .iter()
        .map(|it| format!("`fields.{}.appears: spec`", it.terraform_name));
    let advice = match Vec::from_iter(settings).join(", ") {
        settings if settings.is_empty() => format!(
            "find the secret or computed field of {} that each read changes, and set its \
             `appears` to `nowhere`",
            kind.type_name()
        ),
        settings => format!(
            "keep it out of the status: set {settings} for {}",
            kind.type_name()
        ),
    };
    let message = format!(
        "with nothing to do, the controller wrote {}",
        writes.join(", ")
    );
    Failure::new(message, advice).at(changing
        .iter()
        .map(|it| format!("status.atProvider.{}", it.name)))
}

pub(super) fn timed_out(kind: &Kind, limit: Duration) -> Failure {
    Failure::new(
        format!("it is not done after {}", humantime::format_duration(limit)),
        format!(
            "raise --timeout or the annotation {TIMEOUT}; `timeouts` of {} make the provider say \
             what it waits for",
            kind.type_name()
        ),
    )
}

fn another_resource(step: Step, kind: &Kind, before: &str, after: &str) -> Failure {
    let advice = match step {
        Step::Import => import_advice(kind),
        _ => format!("set `persistState: true` for {}", kind.type_name()),
    };
    Failure::new(
        format!("its ID was {before:?}, and is now {after:?}"),
        advice,
    )
    .at(["status.atProvider.id"])
}

pub(super) fn outlived(kind: &Kind, read: Option<String>) -> Failure {
    match read {
        None => Failure::new(
            "the provider has deleted the resource, and a read still finds it",
            format!(
                "if only its state holds it, set `logical: true` for {}; if deleting it only resets \
                 it, annotate the example with {OUTLIVES_DELETION}: \"true\"",
                kind.type_name()
            ),
        ),
        Some(error) => Failure::new(
            format!("nothing shows that the resource is gone, because a read fails: {error}"),
            format!(
                "if the error only means absence, set `notFoundErrors` of {}",
                kind.type_name()
            ),
        ),
    }
}

/// The fields of `edit` whose values `observed` does not show. After an update, one that is missing
/// from the status altogether, as a secret is, gets the benefit of the doubt.
pub(super) fn not_shown(edit: &Json, observed: &Json, was_updated: bool) -> Vec<String> {
    let is_hidden = |name: &str| was_updated && observed[name].is_null();
    let fields = edit.as_object().into_iter().flatten();
    let missing = fields.filter(|(name, it)| !is_hidden(name) && !shows(&observed[name], it));
    missing
        .map(|(name, _)| format!("status.atProvider.{name}"))
        .collect()
}

fn shows(observed: &Json, wanted: &Json) -> bool {
    let is_indirect = |name: &str| {
        ["Ref", "Refs", "Selector"]
            .iter()
            .any(|it| name.ends_with(it))
    };
    match (wanted, observed) {
        (Json::Object(members), _) => {
            let mut members = members.iter();
            members.all(|(name, it)| is_indirect(name) || shows(&observed[name], it))
        }
        // A set comes back in any order.
        (Json::Array(wanted), Json::Array(observed)) => {
            let is_there = |item| observed.iter().any(|it| shows(it, item));
            wanted.len() == observed.len() && wanted.iter().all(is_there)
        }
        (Json::Array(wanted), Json::Null) => wanted.is_empty(),
        (Json::Number(left), Json::Number(right)) => left.as_f64() == right.as_f64(),
        // A field that is removed may take a default.
        (Json::Null, _) => true,
        _ => wanted == observed,
    }
}

/// The fields of a spec that `message` names.
pub(crate) fn fields_in(message: &str) -> BTreeSet<&str> {
    let words = message.split(|c: char| c.is_whitespace() || c == '`');
    let words = words.map(|word| word.trim_matches(['.', ',', ':', ';', '"', '(', ')']));
    let words = words.map(|word| word.strip_prefix('[').unwrap_or(word));
    words.filter(|word| word.starts_with("spec.")).collect()
}
