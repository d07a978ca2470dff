//! Why an object has stopped, and the way out. Each message names the resource and its place, and
//! gives the likeliest remedy first.

use upjet_core::{Error, Naming, Path, managed::annotation};

use super::{
    conditions::{ConditionType, Failure, Operation, Reason, Stage},
    conflict::share_a_token,
    create::Doubt,
    decide::{Refusal, Verdict},
    deletion::DeletionWait,
    messages::{Subject, field_names, qualified_name},
    ownership::{self, contradictions},
};

const MAX_BLOCKERS_SHOWN: usize = 5;

/// Why `verdict` leaves the object out of sync, if it does.
pub(crate) fn failure(subject: Subject, verdict: Verdict) -> Option<Failure> {
    let (stage, message) = match verdict {
        Verdict::InSync
        | Verdict::UpdateForbidden
        | Verdict::StillDiffers
        | Verdict::AwaitingExistence
        | Verdict::AwaitingAbsence
        | Verdict::DeletionWaits(DeletionWait::Settling(_)) => return None,
        Verdict::NotCompared if subject.seen.awaits_allow_create => {
            let error = subject.seen.error.as_ref()?;
            (
                Stage::Observe,
                format!("{error}, run: {}", allow_create(subject)),
            )
        }
        Verdict::NotCompared => return Some(Stage::Observe.failed(subject.seen.error.clone()?)),
        Verdict::UpdateLoop(_) => (Stage::UpdateLoop, update_loop(subject)),
        Verdict::RecreationLoop(_) => (Stage::RecreationLoop, recreation_loop(subject)),
        Verdict::ReplacementRefused(refusal) => {
            (Stage::RefuseUpdate, replacement_refused(subject, refusal))
        }
        Verdict::Missing => (Stage::Observe, "external resource does not exist".into()),
        Verdict::CreateUnconfirmed => (Stage::Initialize, create_unconfirmed(subject)),
        Verdict::CreateRefused(doubt) => (Stage::Observe, create_refused(subject, doubt)),
        Verdict::Conflict => (Stage::Conflict, conflict(subject)),
        Verdict::Namesake => (Stage::Binding, namesake(subject)),
        Verdict::PlaceUnconfirmed => (Stage::Binding, place_unconfirmed(subject)),
        Verdict::Misnamed => (Stage::Binding, misnamed(subject)),
        Verdict::DeletionWaits(DeletionWait::Finalizer) => {
            (Stage::DeletionWait, awaits_finalizers(subject))
        }
        Verdict::DeletionWaits(DeletionWait::Referrer) => {
            (Stage::DeletionWait, awaits_referrers(subject))
        }
    };
    Some(stage.failed(Error::new(message)))
}

fn update_loop(subject: Subject) -> String {
    format!(
        "updates do not converge, so they are slowed down. These fields still differ after each \
         one: {}. Make the spec say what is observed, or list the fields in the {} annotation",
        subject.differences(),
        annotation::IGNORE_CHANGES
    )
}

fn recreation_loop(subject: Subject) -> String {
    let cause = if subject.seen.exists() {
        "is due for renewal as soon as it is made. Give it a longer life, or renew it later"
    } else {
        "is gone each time that it is looked for. Find out what removes it"
    };
    format!(
        "creates do not last, so they are slowed down: the {} of this object {cause}",
        subject.kind.type_name()
    )
}

fn replacement_refused(subject: Subject, refusal: Refusal) -> String {
    let allow = annotate(subject, annotation::ALLOW_REPLACEMENT, "true");
    let remedy = match refusal {
        Refusal::RenewalNotAllowed => {
            return format!(
                "a renewal is due: the provider asks to replace {} because of {}. To allow that, \
                 now and from now on, run: {allow}",
                subject.resource(),
                subject.forcing_fields()
            );
        }
        Refusal::NotAllowed => format!("Revert the change, or allow it: {allow}"),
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
        subject.forcing_fields()
    )
}

fn create_unconfirmed(subject: Subject) -> String {
    let object = &subject.desired.object;
    let began = object
        .annotation(annotation::CREATE_PENDING)
        .unwrap_or_default();
    let mut message = format!(
        "cannot determine creation result - remove the {pending} annotation if it is safe to \
         proceed. A create that began at {began} was interrupted, and may have left a {type_name} \
         behind. Look for one made at that time: if there is one, set the {name} annotation to \
         its ID; if there is none, remove {pending}",
        pending = annotation::CREATE_PENDING,
        name = annotation::EXTERNAL_NAME,
        type_name = subject.kind.type_name(),
    );
    if Reason::AsyncFailure(Operation::Create).is_in(subject.status)
        && let Some(last) = ConditionType::LastAsyncOperation.of(subject.status)
    {
        message = format!("{message}. The last error was: {}", last.message);
    }
    message
}

fn create_refused(subject: Subject, doubt: Doubt) -> String {
    match doubt {
        Doubt::GoCreateUnconfirmed => format!(
            "Go upjet began to create the resource and recorded no external name. If the resource \
             exists, set {} to its ID; if not, remove {}",
            annotation::EXTERNAL_NAME,
            annotation::CREATE_PENDING
        ),
        Doubt::ImportedFromElsewhere => format!(
            "{} is in Terraform's state and was not found, so it is not created. Check that the \
             provider config leads where Terraform's provider block did; if the resource is gone, \
             run: {}",
            subject.found(),
            allow_create(subject)
        ),
        Doubt::IdentityUncertain => format!(
            "{} has existed and was not found, but its identity is uncertain, so it is not \
             created again. If it exists, correct the external name or this kind's \
             `externalName`; if it is gone, run: {}",
            subject.resource(),
            allow_create(subject)
        ),
    }
}

fn conflict(subject: Subject) -> String {
    let own_namespace = &subject.desired.object.metadata.namespace;
    let owner = match subject.owner {
        // A tenant is not told the names in other namespaces.
        Some(owner) if own_namespace.is_none() || owner.metadata.namespace == *own_namespace => {
            let name = qualified_name(owner.metadata.namespace.as_deref(), &owner.metadata.name);
            format!("{} {name}", subject.kind.name)
        }
        _ => "an object outside this namespace".into(),
    };
    let object = &subject.desired.object;
    if subject
        .owner
        .is_some_and(|owner| share_a_token(object, owner))
    {
        return format!(
            "conflict: the external resource is already managed by {owner}, of which this object \
             is a copy, so it neither updates nor deletes {}. Delete this object, and apply it \
             again without the crossplane.io/external-* and {} annotations",
            subject.found(),
            annotation::STATE
        );
    }
    let overwritten = if subject.binding.is_some_and(|binding| binding.created) {
        " Its own create may have overwritten the resource, so check the values that cannot be \
         read back."
    } else {
        ""
    };
    format!(
        "conflict: the external resource is already managed by {owner}, so this object neither \
         updates nor deletes {}.{overwritten} Delete this object, or make it name another \
         resource. If the two are different resources, run: {}",
        subject.found(),
        annotate(subject, annotation::DISTINCT, "true")
    )
}

fn namesake(subject: Subject) -> String {
    let differing: Vec<_> = contradictions(subject.seen)
        .map(|change| &change.path)
        .collect();
    if differing.is_empty() {
        return unverified(subject);
    }
    format!(
        "{} exists and is not adopted, because it differs in {}, which no update should change: \
         {}. It is probably someone else's, so choose another name. If it is meant for this \
         object, make the spec say what is observed, or run: {}",
        subject.found(),
        field_names(subject.kind, differing.iter().copied()),
        subject.differences(),
        ignore(subject, differing.into_iter())
    )
}

fn unverified(subject: Subject) -> String {
    let paths = || ownership::unverified(subject.seen);
    format!(
        "{} exists and is not adopted, because it may differ in {}, which no read shows and no \
         update can change. If you know that it matches the spec there, run: {}",
        subject.found(),
        field_names(subject.kind, paths()),
        ignore(subject, paths())
    )
}

/// The command that adds `paths` to the fields that the object ignores.
fn ignore<'p>(subject: Subject, paths: impl Iterator<Item = &'p Path>) -> String {
    let already_ignored = subject
        .desired
        .object
        .annotation(annotation::IGNORE_CHANGES);
    let mut ignored: Vec<_> = already_ignored.map(str::to_owned).into_iter().collect();
    ignored.extend(paths.map(|path| subject.kind.layout.manifest_path(path).to_string()));
    annotate(subject, annotation::IGNORE_CHANGES, &ignored.join(","))
}

fn place_unconfirmed(subject: Subject) -> String {
    let finding = if subject.seen.exists() {
        "a resource of that name was found, but may be someone else's"
    } else {
        "it was not found"
    };
    let outcome = match (subject.desired.object.is_deleting(), subject.seen.exists()) {
        (true, _) => "To let this object go without deleting anything",
        (false, true) => "If the one that was found is this object's",
        (false, false) => "If the resource is gone, or a new one is wanted here",
    };
    format!(
        "cannot tell whether this is still the same place. This object is bound to {}. The \
         provider config, its credentials or a field that says where to look has changed since, \
         and through {} {finding}. If the change is a mistake, revert it. {outcome}, run: {}",
        subject.resource(),
        subject.config,
        allow_create(subject)
    )
}

fn misnamed(subject: Subject) -> String {
    let asked = subject.desired.object.external_name().unwrap_or_default();
    let bound = subject.binding.and_then(|binding| binding.name.as_deref());
    let renaming = match subject.kind.settings.external_name.naming() {
        Naming::Chosen => " A resource cannot be renamed: for one of that name, make a new object.",
        Naming::Derived | Naming::Assigned => "",
    };
    format!(
        "the external name {asked} names no resource, and this object is bound to {}, so nothing \
         is created or changed.{renaming} To go on, run: {}",
        subject.resource(),
        annotate(
            subject,
            annotation::EXTERNAL_NAME,
            bound.unwrap_or_default()
        )
    )
}

fn awaits_finalizers(subject: Subject) -> String {
    format!(
        "deletion waits for other finalizers: {}. Once their controllers have removed them, {} is \
         deleted",
        subject.desired.object.metadata.other_finalizers.join(", "),
        subject.resource()
    )
}

fn awaits_referrers(subject: Subject) -> String {
    let count = subject.referrers.len().min(MAX_BLOCKERS_SHOWN);
    let (shown, rest) = subject.referrers.split_at(count);
    format!(
        "deletion waits for objects that refer to this one and are being deleted too: {}{}. When \
         they are gone, or none has gone for five minutes, {} is deleted",
        shown.join(", "),
        if rest.is_empty() { "" } else { " and others" },
        subject.resource()
    )
}

/// The command that sets allow-create to a value that has not been used.
fn allow_create(subject: Subject) -> String {
    let used = subject
        .binding
        .and_then(|binding| binding.used_allow_create.as_deref());
    let value = match used {
        None => "true".to_owned(),
        Some(used) => {
            let count = used.strip_prefix("again-").and_then(|n| n.parse().ok());
            format!("again-{}", count.unwrap_or(0_u32).wrapping_add(1))
        }
    };
    annotate(subject, annotation::ALLOW_CREATE, &value)
}

/// The command that sets an annotation on the object.
fn annotate(subject: Subject, name: &str, value: &str) -> String {
    let metadata = &subject.desired.object.metadata;
    let mut command = format!(
        "kubectl annotate {} {}",
        subject.kubectl_kind, metadata.name
    );
    if let Some(namespace) = &metadata.namespace {
        command = format!("{command} -n {namespace}");
    }
    // Only a NUL cannot be quoted, and no shell could pass that on.
    let value = shlex::try_quote(value).unwrap_or_default();
    format!("{command} --overwrite {name}={value}")
}
