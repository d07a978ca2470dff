//! What is written to an object before a create, after an operation and after an observation.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use upjet_core::{
    Checkpoint, ConnectionDetails, Desired, Kind, Managed, Mode, Observation, Origin, Outcome,
    layout::Input,
    managed::{Action, Policies, annotation},
};
use upjet_state::Envelope;

use super::{create::CreateEnd, late_init};

/// All of an object's annotations share 256 KiB, and every watcher holds them.
const MAX_INLINE_BYTES: usize = 8 << 10;

/// Annotations to set or remove. It serializes as their merge patch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Annotations(BTreeMap<&'static str, Option<String>>);

/// The parts of an operation's result that exist nowhere but in this process. Each is taken out
/// once it is stored, and the whole is kept until it is empty.
pub(crate) struct UnsavedResult {
    /// The envelope of the create that made the resource. Its token tells if another has begun.
    pub envelope: Envelope,
    pub external_name: Option<String>,
    pub checkpoint: Option<Checkpoint>,
    /// What says that the operation has ended. It may be written only together with the checkpoint.
    pub completion: Annotations,
    /// Keys for the connection Secret that no Read may ever show again.
    pub keys: ConnectionDetails,
}

impl Annotations {
    pub(crate) fn set(&mut self, name: &'static str, value: impl Into<String>) {
        self.0.insert(name, Some(value.into()));
    }

    /// Sets a time as Crossplane writes it, in whole seconds.
    pub(crate) fn set_time(&mut self, name: &'static str, time: Timestamp) {
        self.set(name, time.strftime("%FT%TZ").to_string());
    }

    pub(crate) fn remove(&mut self, name: &'static str) {
        self.0.insert(name, None);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether writing them would take an annotation off `object`.
    pub(crate) fn remove_any_of(&self, object: &Managed) -> bool {
        let is_on = |name| object.annotation(name).is_some();
        self.0.iter().any(|(name, it)| it.is_none() && is_on(name))
    }

    /// What a server-side apply must hold to set them. It has those that were applied before, which
    /// it would otherwise remove, and none that someone else has set already, as it would then share
    /// them.
    pub(crate) fn to_apply<'a>(&'a self, object: &'a Managed) -> BTreeMap<&'a str, &'a str> {
        let earlier = object.metadata.applied_annotations.iter();
        let earlier = earlier.filter_map(|name| Some((name.as_str(), object.annotation(name)?)));
        let set = (self.0.iter()).filter_map(|(name, value)| Some((*name, value.as_deref()?)));
        let changed = set.filter(|(name, value)| object.annotation(name) != Some(value));
        earlier.chain(changed).collect()
    }

    /// Whether writing them would change nothing.
    pub(crate) fn are_on(&self, object: &Managed) -> bool {
        self.0
            .iter()
            .all(|(name, value)| object.annotation(name) == value.as_deref())
    }
}

impl UnsavedResult {
    /// Takes all that must be stored out of `outcome`.
    pub(crate) fn take_from(
        outcome: &mut Outcome,
        envelope: Envelope,
        completion: Annotations,
    ) -> Self {
        Self {
            envelope,
            external_name: outcome.external_name.take(),
            checkpoint: outcome.checkpoint.take(),
            completion,
            keys: std::mem::take(&mut outcome.connection_details),
        }
    }

    /// Whether anything is left to write to the object or its state Secret.
    pub(crate) fn has_record(&self) -> bool {
        self.external_name.is_some() || self.checkpoint.is_some() || !self.completion.is_empty()
    }
}

/// Whether `checkpoint` goes in the state Secret, and not in the state annotation.
pub(crate) fn needs_secret(checkpoint: &Checkpoint) -> bool {
    checkpoint.secret || checkpoint.json.get().len() > MAX_INLINE_BYTES
}

/// Whether the checkpoint of a new resource is certain or likely to go in the state Secret. An
/// author's own client chooses for itself, so it is taken to do so if the kind has secret outputs.
pub(crate) fn will_need_secret(kind: &Kind, desired: &Desired, stores_records: bool) -> bool {
    let mut members = kind.layout.members.iter();
    let has_secret_output = members.any(|member| member.sensitive && member.input == Input::None);
    let has_secret_input = !kind
        .layout
        .sensitive_values(&desired.for_provider)
        .is_empty();
    has_secret_output || (stores_records && has_secret_input)
}

/// Whether a manifest has taken the place of `former`, as with `kubectl replace`. That drops more
/// of ours than the state annotation, which someone who only wants the stored state gone does not.
pub(crate) fn was_replaced(former: &Managed, object: &Managed) -> bool {
    let has_lost = |name| former.annotation(name).is_some() && object.annotation(name).is_none();
    has_lost(annotation::STATE)
        && (object.metadata.finalizer_index.is_none()
            || has_lost(annotation::CREATE_SUCCEEDED)
            || has_lost(annotation::LATE_INITIALIZED))
}

/// Our annotations that `former` had, and `object` has lost.
pub(crate) fn after_replace(former: &Managed, object: &Managed) -> Annotations {
    let mut annotations = Annotations::default();
    for name in [
        annotation::EXTERNAL_NAME,
        annotation::CREATE_PENDING,
        annotation::CREATE_SUCCEEDED,
        annotation::CREATE_FAILED,
        annotation::STATE,
        annotation::LATE_INITIALIZED,
        annotation::REPLACING,
        annotation::RESOLVED,
    ] {
        if let (Some(value), None) = (former.annotation(name), object.annotation(name)) {
            annotations.set(name, value);
        }
    }
    annotations
}

/// The time to record as the start of a new create. The annotations count whole seconds, and it
/// must come after all that earlier creates left, whatever the clock says.
pub(crate) fn create_start(object: &Managed, now: Timestamp) -> Timestamp {
    let earlier = [
        annotation::CREATE_PENDING,
        annotation::CREATE_SUCCEEDED,
        annotation::CREATE_FAILED,
    ];
    let latest = earlier
        .into_iter()
        .filter_map(|name| object.time(name))
        .max();
    match latest.map(|latest| latest.checked_add(Duration::from_secs(1))) {
        Some(Ok(next_second)) => now.max(next_second),
        _ => now,
    }
}

/// What announces a create. It forgets the former resource, so that any assigned name or checkpoint
/// that appears from now on is the new one's.
pub(crate) fn before_create(
    chosen_name: Option<&str>,
    envelope: &Envelope,
    start: Timestamp,
) -> Annotations {
    let mut annotations = Annotations::default();
    annotations.set_time(annotation::CREATE_PENDING, start);
    annotations.set(annotation::STATE, envelope.to_json());
    match chosen_name {
        Some(name) => annotations.set(annotation::EXTERNAL_NAME, name),
        None => annotations.remove(annotation::EXTERNAL_NAME),
    }
    annotations
}

/// What says how a create ended. After an unknown end, the create stays pending.
pub(crate) fn after_create(
    kind: &Kind,
    policies: Policies,
    end: CreateEnd,
    time: Timestamp,
) -> Annotations {
    let mut annotations = Annotations::default();
    annotations.remove(annotation::REPLACING);
    match end {
        CreateEnd::Unknown => {}
        CreateEnd::Failed => annotations.set_time(annotation::CREATE_FAILED, time),
        CreateEnd::Succeeded => {
            annotations.set_time(annotation::CREATE_SUCCEEDED, time);
            if late_init::is_marked_by_create(kind, policies) {
                annotations.set(annotation::LATE_INITIALIZED, "true");
            }
        }
    }
    annotations
}

/// The annotations that `seen`, an observation of the existing resource `name`, calls for and the
/// object lacks.
pub(crate) fn after_observation(
    kind: &Kind,
    object: &Managed,
    policies: Policies,
    name: Option<&str>,
    seen: &Observation,
    now: Timestamp,
) -> Annotations {
    let mut annotations = Annotations::default();
    // A data source's name follows what it finds. A resource's never changes under the user.
    let may_rename = object.external_name().is_none() || kind.mode == Mode::DataSource;
    if let Some(name) = name
        && may_rename
        && !name.is_empty()
        && object.external_name() != Some(name)
    {
        annotations.set(annotation::EXTERNAL_NAME, name);
    }
    if object.origin() == Origin::Interrupted
        && let Some(began) = object.time(annotation::CREATE_PENDING)
    {
        annotations.set_time(annotation::CREATE_SUCCEEDED, now.max(began));
    }
    if seen.late_init.is_some()
        && policies.allow(Action::LateInitialize)
        && object.annotation(annotation::LATE_INITIALIZED).is_none()
    {
        annotations.set(annotation::LATE_INITIALIZED, "true");
    }
    let needs_no_replacement = seen.replacement.is_none() && seen.error.is_none();
    if needs_no_replacement && object.annotation(annotation::REPLACING).is_some() {
        annotations.remove(annotation::REPLACING);
    }
    annotations
}
