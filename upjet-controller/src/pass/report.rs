//! Says how a reconcile went: conditions, events and the one status write.
//!
//! Reasons and the prefixes of messages are Crossplane's, and public API.

use std::time::Duration;

use serde_json::{Value as Json, json};
use tokio::time::Instant;
use upjet_core::{
    Digest, Error, Observation, Path,
    managed::{Condition, ConditionStatus, annotation},
    settings::Timeouts,
};

use super::{Again, Pass, Work};
use crate::{
    api::{ApiError, MANAGER, Verb, json_patch},
    decide::{Refusal, Verdict},
    events::{Event, shorten},
    guard::Guard,
    redaction,
};

const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_VALUE_BYTES: usize = 400;
const MAX_CHANGES_SHOWN: usize = 8;
/// Time for the watch to deliver the version that a write conflicted with.
const CATCH_UP: Duration = Duration::from_millis(250);
const STATUS_ATTEMPTS: usize = 3;

/// Why a reconcile stopped early.
#[derive(Debug)]
pub(super) enum Halt {
    Failed(Stage, Error),
    /// Someone else changed the object, or it is no longer ours.
    Superseded,
    /// We changed the spec, so the observation is out of date.
    Restart,
    /// There is no object left to report on.
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Stage {
    Initialize,
    Policy,
    Resolve,
    Connect,
    Observe,
    Operation(Mutation),
    Publish,
    Store,
    /// The resource needs an update that will not be made.
    Refuse,
    Loop,
    Conflict,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mutation {
    Create,
    Update,
    Delete,
}

/// What is being done about a difference.
#[derive(Clone, Copy)]
pub(super) enum Progress {
    Requested,
    Restricted,
    Failed,
}

impl Halt {
    pub(super) fn from_write(error: ApiError) -> Self {
        match error {
            _ if error.is_conflict() => Self::Superseded,
            _ => Stage::Store.failed()(error.into()),
        }
    }
}

impl Stage {
    pub(super) fn failed(self) -> impl Fn(Error) -> Halt {
        move |error| Halt::Failed(self, error)
    }

    /// The reason of the event, and the prefix of the message in `Synced`.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Initialize => ("CannotInitializeManagedResource", ""),
            Self::Policy => ("CannotUseInvalidManagementPolicy", ""),
            Self::Resolve => ("CannotResolveResourceReferences", ""),
            Self::Connect => ("CannotConnectToProvider", "connect failed: "),
            Self::Observe => ("CannotObserveExternalResource", "observe failed: "),
            Self::Operation(Mutation::Create) => ("CannotCreateExternalResource", "create failed: "),
            Self::Operation(Mutation::Update) | Self::Refuse => ("CannotUpdateExternalResource", "update failed: "),
            Self::Operation(Mutation::Delete) => ("CannotDeleteExternalResource", "delete failed: "),
            Self::Publish => ("CannotPublishConnectionDetails", ""),
            Self::Store => ("CannotUpdateManagedResource", "cannot update managed resource: "),
            Self::Loop => ("UpdateLoopDetected", ""),
            Self::Conflict => ("ExternalResourceConflict", ""),
        }
    }
}

impl Mutation {
    /// The verb, the noun, the reason of its event, and its reason for a failure in `LastAsyncOperation`.
    fn wording(self) -> [&'static str; 4] {
        match self {
            Self::Create => ["create", "creation", "CreatedExternalResource", "AsyncCreateFailure"],
            Self::Update => ["update", "update", "UpdatedExternalResource", "AsyncUpdateFailure"],
            Self::Delete => ["delete", "deletion", "DeletedExternalResource", "AsyncDeleteFailure"],
        }
    }

    pub(super) fn verb(self) -> &'static str {
        self.wording()[0]
    }

    pub(super) fn past_tense(self) -> String {
        format!("{}d", self.verb())
    }

    pub(super) fn timeout(self, timeouts: &Timeouts) -> Option<Duration> {
        match self {
            Self::Create => timeouts.create,
            Self::Update => timeouts.update,
            Self::Delete => timeouts.delete,
        }
    }
}

impl Pass<'_> {
    /// Writes the status and the events for `outcome`, and says when to come back.
    pub(super) async fn report(&mut self, outcome: Result<Again, Halt>) -> Again {
        let (again, complete) = match outcome {
            Ok(again) => (again, true),
            Err(Halt::Failed(stage, error)) => {
                self.fail(stage, &error);
                (if stage == Stage::Policy { Again::Never } else { Again::Backoff }, true)
            }
            Err(Halt::Superseded) => (self.overtake_watch().await, false),
            Err(Halt::Restart) => (Again::After(Duration::ZERO), false),
            Err(Halt::Gone) => (Again::Never, false),
        };
        if !complete {
            self.notices.clear();
        }
        let written = if complete { self.write_status().await } else { Ok(()) };
        self.emit_events(complete).await;
        match written {
            Ok(()) => again,
            Err(error) => {
                tracing::warn!(%error, "cannot write the status");
                Again::Backoff
            }
        }
    }

    /// Reads the object if the watch has yet to show who changed it, so that a stalled watch makes no loop of conflicts.
    async fn overtake_watch(&mut self) -> Again {
        self.follow_store();
        let is_behind = !self.is_superseded() && self.engine.owns(&self.uid);
        if is_behind && self.refresh().await.is_err() { Again::Backoff } else { Again::After(CATCH_UP) }
    }

    pub(super) fn paused(&mut self) -> Again {
        let message = "Reconciliation is paused either through the `spec.managementPolicies` or the pause annotation";
        if self.status.condition("Synced").is_none_or(|synced| synced.reason != "ReconcilePaused") {
            self.notices.push(Event::normal("ReconciliationPaused", message));
        }
        self.set("Synced", false, "ReconcilePaused", "");
        Again::Never
    }

    pub(super) fn acknowledge_request(&mut self) {
        let token = self.object.annotation(annotation::RECONCILE_REQUESTED_AT).map(str::to_owned);
        if token.is_some() && token != self.status.last_handled_reconcile_at {
            self.status.last_handled_reconcile_at = token;
            self.notices.push(Event::normal("ReconcileRequestHandled", "Handling reconcile request"));
        }
    }

    /// Puts an existing resource in the status.
    pub(super) fn show(&mut self, seen: &Observation) {
        self.status.at_provider = self.table.kind.layout.write_status(&seen.state);
        match () {
            () if self.object.is_deleting() => self.set("Ready", false, "Deleting", ""),
            () if seen.incomplete => self.set("Ready", false, "Creating", ""),
            // Ready must not come before the name that dependants will look for.
            () if self.object.external_name().is_none() && seen.external_name.is_some() => {}
            () if self.object.origin() == upjet_core::Origin::Interrupted => self.set("Ready", false, "Creating", ""),
            () => self.set("Ready", true, "Available", ""),
        }
    }

    pub(super) fn show_changes(&mut self, progress: Progress, work: &Work, seen: &Observation) {
        let reason = match progress {
            Progress::Requested => "UpdateRequested",
            Progress::Restricted => "UpdateRestricted",
            Progress::Failed => "UpdateFailed",
        };
        self.set("UpToDate", false, reason, &self.describe_changes(work, seen));
    }

    pub(super) fn began(&mut self, mutation: Mutation) {
        self.operated = true;
        match mutation {
            Mutation::Create => {
                self.status.conditions.retain(|condition| condition.r#type != "UpToDate");
                self.set("Ready", false, "Creating", "");
            }
            Mutation::Update => {}
            Mutation::Delete => self.set("Ready", false, "Deleting", ""),
        }
    }

    /// Tells of an operation that is still running.
    pub(super) async fn report_progress(&mut self, mutation: Mutation, overdue: Option<Duration>) {
        let looping = mutation == Mutation::Update && self.memory.guard.as_deref().is_some_and(Guard::has_tripped);
        let failing = self.status.condition("Synced").is_some_and(|synced| {
            synced.status == ConditionStatus::False
                && (looping || synced.message.starts_with(Stage::Operation(mutation).wording().1))
        });
        match overdue.map(humantime::format_duration) {
            Some(limit) => {
                let message = format!(
                    "the {} is overdue: it has run for more than {limit}, and is left to finish",
                    mutation.wording()[0]
                );
                self.set("Synced", false, "ReconcileError", &message);
                self.events.push((Event::warning("OperationOverdue", message), None));
            }
            // A retry is not yet a success.
            None if failing => {}
            None => self.set("Synced", true, "ReconcileSuccess", ""),
        }
        if let Err(error) = self.write_status().await {
            tracing::debug!(%error, "cannot write the status");
        }
        self.emit_events(false).await;
    }

    pub(super) fn succeeded(&mut self, mutation: Mutation, fields: Option<String>) {
        let [_, noun, reason, _] = mutation.wording();
        self.events
            .push((Event::normal(reason, format!("Successfully requested {noun} of external resource")), fields));
        self.no_failed_operation();
        match mutation {
            Mutation::Create => self.done.created = true,
            Mutation::Update => self.done.updated = true,
            Mutation::Delete => self.done.destroyed = true,
        }
    }

    pub(super) fn conclude(&mut self, verdict: Verdict, work: &Work, seen: &Observation) -> Result<Again, Halt> {
        self.set("Synced", true, "ReconcileSuccess", "");
        Ok(match verdict {
            Verdict::InSync => {
                self.memory.guard = None;
                self.no_failed_operation();
                self.set("UpToDate", true, "ObserveMatched", "");
                if self.object.is_marked(annotation::TEST) {
                    self.set("Test", true, "UpToDate", "");
                }
                Again::Poll
            }
            Verdict::Unjudged => {
                self.status.conditions.retain(|condition| condition.r#type != "UpToDate");
                return Err(Halt::Failed(
                    Stage::Observe,
                    seen.error.clone().unwrap_or_else(|| Error::new("no verdict")),
                ));
            }
            Verdict::UpdateForbidden => {
                self.no_failed_operation();
                self.show_changes(Progress::Restricted, work, seen);
                Again::Poll
            }
            Verdict::StillDiffers => self.still_differs(work, seen),
            Verdict::ReplacementRefused(refusal) => {
                self.show_changes(Progress::Restricted, work, seen);
                let fields = self.field_names(seen.replacement.iter().flat_map(|replacement| &replacement.paths));
                self.fail(Stage::Refuse, &Error::new(refusal_message(refusal, &fields)));
                Again::Poll
            }
            Verdict::Missing => {
                self.status.at_provider = Json::Null;
                self.status.conditions.retain(|condition| condition.r#type != "UpToDate");
                self.set("Ready", false, "Unavailable", "");
                self.fail(Stage::Observe, &Error::new("external resource does not exist"));
                Again::Poll
            }
            Verdict::AwaitingExistence => {
                self.notices.push(Event::normal(
                    "PendingExternalResource",
                    "Waiting for external resource existence to be confirmed",
                ));
                Again::Backoff
            }
            Verdict::AwaitingAbsence => Again::Backoff,
            Verdict::CreateUnconfirmed => {
                self.set("Ready", false, "Creating", "");
                return Err(Halt::Failed(Stage::Initialize, Error::new(self.unconfirmed_message())));
            }
            Verdict::Taken => {
                self.set("Ready", false, "Unavailable", "");
                return Err(Halt::Failed(Stage::Conflict, Error::new(self.conflict_message(work, seen))));
            }
        })
    }

    /// Paths as manifests spell them.
    pub(super) fn field_names<'p>(&self, paths: impl Iterator<Item = &'p Path>) -> String {
        let names: Vec<_> = paths.map(|path| self.field_name(path)).collect();
        shorten(&names.join(", "), MAX_MESSAGE_BYTES / 2)
    }

    fn field_name(&self, path: &Path) -> String {
        let layout = &self.table.kind.layout;
        let is_output = layout.members_along(path).any(|member| member.input == upjet_core::layout::Input::None);
        format!("{}.{}", if is_output { "status.atProvider" } else { "spec.forProvider" }, layout.manifest_path(path))
    }

    fn still_differs(&mut self, work: &Work, seen: &Observation) -> Again {
        let Some(delay) = self.tripped_guard(work, seen).map(|guard| guard.delay(Instant::now())) else {
            self.show_changes(Progress::Requested, work, seen);
            return Again::After(Duration::ZERO);
        };
        self.show_changes(Progress::Failed, work, seen);
        let message = format!(
            "updates do not converge, so they are slowed down. These fields still differ after each one: {}. \
             Make the spec say what is observed, or list the fields in the {} annotation",
            self.describe_changes(work, seen),
            annotation::IGNORE_CHANGES
        );
        self.fail(Stage::Loop, &Error::new(message));
        Again::After(delay.max(Duration::from_millis(1)))
    }

    fn describe_changes(&self, work: &Work, seen: &Observation) -> String {
        let kind = &self.table.kind;
        let redaction = redaction::of(kind, &work.desired, &seen.state);
        let show = |path: &Path, value: &upjet_core::Value| {
            shorten(&redaction.text(&kind.layout.show(path, value)), MAX_VALUE_BYTES)
        };
        // What the provider will compute anew follows from the other changes, and would bury them.
        let (causes, effects): (Vec<_>, Vec<_>) =
            seen.changes.iter().partition(|change| change.to != upjet_core::Value::Unknown);
        let changes = if causes.is_empty() { effects } else { causes };
        let line = |change: &&'_ upjet_core::Change| {
            let path = &change.path;
            format!(
                "{}: observed {}, wanted {}",
                self.field_name(path),
                show(path, &change.from),
                show(path, &change.to)
            )
        };
        let mut lines: Vec<_> = changes.iter().take(MAX_CHANGES_SHOWN).map(line).collect();
        if let Some(rest) = changes.get(MAX_CHANGES_SHOWN..).filter(|rest| !rest.is_empty()) {
            lines.push(format!(
                "and {} more: {}",
                rest.len(),
                self.field_names(rest.iter().map(|change| &change.path))
            ));
        }
        shorten(&lines.join("; "), MAX_MESSAGE_BYTES - 512)
    }

    fn unconfirmed_message(&self) -> String {
        let began = self.object.annotation(annotation::CREATE_PENDING).unwrap_or_default();
        format!(
            "cannot determine creation result - remove the {pending} annotation if it is safe to proceed. \
             A create that began at {began} was interrupted, and may have left a {type_name} behind. Look for one made \
             at that time: if there is one, set the {name} annotation to its ID; if there is none, remove {pending}",
            pending = annotation::CREATE_PENDING,
            name = annotation::EXTERNAL_NAME,
            type_name = self.table.kind.type_name(),
        )
    }

    fn conflict_message(&self, work: &Work, seen: &Observation) -> String {
        // A tenant is not told the names in other namespaces.
        let own = &self.object.metadata.namespace;
        let rival = self.rival(work, seen).filter(|rival| own.is_none() || rival.metadata.namespace == *own);
        let rival = rival.map_or("an object outside this namespace".into(), |rival| {
            let namespace = rival.metadata.namespace.as_ref().map(|namespace| format!("{namespace}/"));
            format!("{} {}{}", self.table.kind.name, namespace.unwrap_or_default(), rival.metadata.name)
        });
        format!(
            "conflict: the external resource is already managed by {rival}, so this object neither updates nor deletes \
             it. Give it another external name or, if the two are different resources, set {}: \"true\"",
            annotation::DISTINCT
        )
    }

    fn no_failed_operation(&mut self) {
        if self.is_async() {
            self.set("LastAsyncOperation", true, "Success", "");
        }
    }

    fn fail(&mut self, stage: Stage, error: &Error) {
        let (reason, prefix) = stage.wording();
        let mut message = error.render(|path| self.field_name(path));
        self.notices.push(Event::warning(reason, message.clone()));
        if let (Stage::Operation(mutation), true) = (stage, self.is_async()) {
            let [verb, _, _, reason] = mutation.wording();
            message = format!("async {verb} failed: {message}");
            self.set("LastAsyncOperation", false, reason, &message);
        }
        self.set("Synced", false, "ReconcileError", &format!("{prefix}{message}"));
    }

    fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: &str) {
        let mut condition = Condition::new(r#type, holds, reason, self.generation, self.engine.now());
        condition.message = shorten(message, MAX_MESSAGE_BYTES);
        self.status.set(condition);
    }

    async fn write_status(&mut self) -> Result<(), ApiError> {
        self.status.observed_generation = Some(self.generation);
        for attempt in 1.. {
            self.follow_store();
            // The next reconcile starts at once and knows better, unless this one has news.
            if self.is_superseded() && !self.operated {
                break;
            }
            let wanted = serde_json::to_string(&self.status).unwrap_or_default();
            if self.memory.status == Digest::of((&wanted, self.object.status_json())) {
                break;
            }
            match self.patch_status().await {
                Ok(()) => self.memory.status = Digest::of((&wanted, self.object.status_json())),
                Err(error) if error.is_conflict() && attempt < STATUS_ATTEMPTS => {
                    self.refresh().await?;
                    continue;
                }
                Err(error) if error.is_not_found() => {}
                Err(error) => return Err(error),
            }
            break;
        }
        Ok(())
    }

    async fn patch_status(&mut self) -> Result<(), ApiError> {
        let (stored, mut wanted) = (self.object.status(), self.status.clone());
        // A condition that was set and set back within this reconcile has not changed.
        for condition in &mut wanted.conditions {
            if let Some(old) = stored
                .condition(&condition.r#type)
                .filter(|old| (old.status, &old.reason) == (condition.status, &condition.reason))
            {
                condition.last_transition_time = old.last_transition_time;
            }
        }
        if wanted == stored {
            return Ok(());
        }
        let patch = json!([
            {"op": "replace", "path": "/metadata/resourceVersion", "value": self.object.metadata.resource_version},
            {"op": "add", "path": "/status", "value": wanted},
        ]);
        self.send(Verb::PatchStatus(json_patch(patch)), MANAGER).await
    }

    /// Emits the events, and with `notices` those notices that the last reconcile did not have.
    async fn emit_events(&mut self, notices: bool) {
        let mut events = std::mem::take(&mut self.events);
        if notices {
            let digests = self.notices.iter().map(Digest::of).collect();
            let known = std::mem::replace(&mut self.memory.notices, digests);
            events.extend(
                self.notices
                    .drain(..)
                    .filter(|notice| !known.contains(&Digest::of(notice)))
                    .map(|notice| (notice, None)),
            );
        }
        for (event, fields) in events {
            if event.warning {
                tracing::warn!(reason = event.reason, "{}", event.message);
            }
            let collection = &self.table.collection;
            let source = format!("managed/{}, kind={}", collection.api_version(), collection.kind).to_lowercase();
            let mut subject = self.reference();
            subject["namespace"] = json!(self.object.metadata.namespace);
            let mut annotations = json!({"external-name": self.object.external_name().unwrap_or_default()});
            fields.into_iter().for_each(|fields| annotations["upjet.rs/changed-fields"] = fields.into());
            Box::pin(self.engine.emit(subject, &source, event, annotations)).await;
        }
    }
}

fn refusal_message(refusal: Refusal, fields: &str) -> String {
    let remedy = match refusal {
        Refusal::NotAllowed => {
            format!("Revert the change, or allow it with the annotation {}: \"true\"", annotation::ALLOW_REPLACEMENT)
        }
        Refusal::Policies => "The object's policies do not allow both Delete and Create".into(),
        Refusal::NotRequested => format!(
            "The spec did not change there since the last successful apply, and nothing else leads to a replacement. \
             Make the spec say what is observed, or list the fields in the {} annotation",
            annotation::IGNORE_CHANGES
        ),
    };
    format!("refuse to update the external resource because changing {fields} requires replacing it. {remedy}")
}
