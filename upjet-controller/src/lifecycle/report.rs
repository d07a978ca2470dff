//! What one reconcile has to say, as changes to the object's status and as events.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value as Json;
use upjet_core::{
    Kind, Managed, Observation, Origin,
    managed::{Condition, Status, annotation},
};

use super::{
    cause,
    conditions::{ConditionType, Event, Failure, Operation, Reason, Stage},
    decide::Verdict,
    messages::{MAX_MESSAGE_BYTES, Subject, field_name, shorten},
    stops,
};

/// Collects what a reconcile finds and does. It holds only changes, and lays them over the latest
/// status when it is written, so another controller's conditions stay.
pub(crate) struct Report<'a> {
    kind: &'a Kind,
    at_provider: Option<Json>,
    /// The conditions to set, each with its message, or with `None` to remove.
    conditions: Vec<(ConditionType, Option<(Reason, String)>)>,
    handled_request: Option<String>,
    failed_stage: Option<Stage>,
    /// Events about what was done.
    pub events: Vec<Event>,
    /// Events about how things stand. Each is emitted once for as long as it keeps being true.
    pub notices: Vec<Event>,
}

impl<'a> Report<'a> {
    pub(crate) fn new(kind: &'a Kind) -> Self {
        Self {
            kind,
            at_provider: None,
            conditions: Vec::new(),
            handled_request: None,
            failed_stage: None,
            events: Vec::new(),
            notices: Vec::new(),
        }
    }

    /// `stored` with this report's changes, or `None` if they change nothing.
    pub(crate) fn status(
        &self,
        object: &Managed,
        stored: &Status,
        generation: i64,
        now: Timestamp,
    ) -> Option<Status> {
        let cause_of = |message: &str| cause::of(message, object.external_name());
        let mut status = Status::default();
        status.conditions.clone_from(&stored.conditions);
        for (condition_type, change) in &self.conditions {
            let name = condition_type.name();
            let Some((reason, message)) = change else {
                status
                    .conditions
                    .retain(|condition| condition.r#type != name);
                continue;
            };
            let (_, holds, reason) = reason.parts();
            let mut condition = Condition::new(name, holds, reason, generation, now);
            let earlier = condition_type.of(stored).filter(|earlier| {
                earlier.reason == reason
                    && earlier.observed_generation == Some(generation)
                    && earlier.message != *message
                    && *condition_type != ConditionType::UpToDate
                    && cause_of(&earlier.message) == cause_of(message)
            });
            condition
                .message
                .clone_from(earlier.map_or(message, |earlier| &earlier.message));
            status.set(condition);
        }
        complete_for_kstatus(&mut status, object, generation, now);
        status.observed_generation = Some(generation);
        let request = self
            .handled_request
            .as_ref()
            .or(stored.last_handled_reconcile_at.as_ref());
        status.last_handled_reconcile_at = request.cloned();

        // Comparing first spares a quiet poll the copy of `atProvider`.
        let at_provider = self.at_provider.as_ref().unwrap_or(&stored.at_provider);
        if status.conditions == stored.conditions
            && status.observed_generation == stored.observed_generation
            && status.last_handled_reconcile_at == stored.last_handled_reconcile_at
            && *at_provider == stored.at_provider
        {
            return None;
        }
        status.at_provider = at_provider.clone();
        Some(status)
    }

    /// The stage at which the reconcile failed, if it did.
    pub(crate) fn failed_stage(&self) -> Option<Stage> {
        self.failed_stage
    }

    pub(crate) fn paused(&mut self, stored: &Status) {
        if !Reason::ReconcilePaused.is_in(stored) {
            self.notices.push(Event::normal(
                "ReconciliationPaused",
                "Reconciliation is paused either through the `spec.managementPolicies` or the \
                 pause annotation",
            ));
        }
        self.set(Reason::ReconcilePaused);
    }

    /// Echoes a new reconcile request in the status.
    pub(crate) fn acknowledge_request(&mut self, object: &Managed, stored: &Status) {
        if let Some(request) = object.annotation(annotation::RECONCILE_REQUESTED_AT)
            && stored.last_handled_reconcile_at.as_deref() != Some(request)
        {
            self.handled_request = Some(request.into());
            self.notices.push(Event::normal(
                "ReconcileRequestHandled",
                "Handling reconcile request",
            ));
        }
    }

    /// Shows the object's own resource. `late_init` says that late initialization is due.
    pub(crate) fn found(&mut self, object: &Managed, seen: &Observation, late_init: bool) {
        self.at_provider = Some(self.kind.layout.write_status(&seen.state));
        if let Some(reason) = readiness(object, seen, late_init) {
            self.set(reason);
        }
    }

    /// The resource is known not to exist.
    pub(crate) fn vanished(&mut self, stored: &Status) {
        self.at_provider = Some(Json::Null);
        self.not_found(stored);
    }

    /// Leaves `atProvider` as it is stored, for when the API server has refused the new one.
    pub(crate) fn withdraw_observation(&mut self) {
        self.at_provider = None;
    }

    /// Says which fields differ, and by `reason` what is being done about it.
    pub(crate) fn differs(&mut self, reason: Reason, subject: Subject) {
        self.set_with_message(reason, &subject.differences());
    }

    pub(crate) fn began(&mut self, operation: Operation) {
        match operation {
            Operation::Create => {
                self.at_provider = Some(Json::Null);
                self.remove(ConditionType::UpToDate);
                self.set(Reason::Creating);
            }
            Operation::Update => {}
            Operation::Delete => self.set(Reason::Deleting),
        }
    }

    /// An operation is taking a while. `last_failure` is the stage at which the reconcile before
    /// this one failed: a retry is not yet a success, so its error stays.
    pub(crate) fn still_running(
        &mut self,
        operation: Operation,
        last_failure: Option<Stage>,
        stored: &Status,
    ) {
        let stage = Stage::Operation(operation);
        // This is all that a restart or a hand-over leaves of a synchronous kind's failure.
        let synced = ConditionType::Synced.of(stored);
        let shows_failure = synced.is_some_and(|synced| synced.message.starts_with(stage.prefix()));
        let is_retry = last_failure == Some(stage)
            || (last_failure == Some(Stage::UpdateLoop) && operation == Operation::Update)
            || Reason::AsyncFailure(operation).is_in(stored)
            || shows_failure;
        if !(is_retry && Reason::ReconcileError.is_in(stored)) {
            self.set(Reason::ReconcileSuccess);
        } else if Reason::UpdateFailed.is_in(stored) {
            for (_, change) in &mut self.conditions {
                if let Some((reason @ Reason::UpdateRequested, _)) = change {
                    *reason = Reason::UpdateFailed;
                }
            }
        }
    }

    pub(crate) fn overdue(&mut self, operation: Operation, limit: Duration) {
        let message = format!(
            "the {} is overdue: it has run for more than {}, and is left to finish",
            operation.verb(),
            humantime::format_duration(limit)
        );
        self.set_with_message(Reason::ReconcileError, &message);
        self.events
            .push(Event::warning("OperationOverdue", message));
    }

    pub(crate) fn succeeded(&mut self, operation: Operation, changed_fields: Option<String>) {
        self.events.push(Event {
            changed_fields,
            ..operation.success_event()
        });
        self.no_operation_is_failing();
    }

    pub(crate) fn concluded(&mut self, verdict: Verdict, subject: Subject) {
        self.set(Reason::ReconcileSuccess);
        match verdict {
            Verdict::InSync => {
                self.no_operation_is_failing();
                self.set(Reason::ObserveMatched);
                if subject.desired.object.is_marked(annotation::TEST) {
                    self.set(Reason::TestUpToDate);
                }
            }
            Verdict::NotCompared => self.remove(ConditionType::UpToDate),
            Verdict::UpdateForbidden => {
                self.no_operation_is_failing();
                self.differs(Reason::UpdateRestricted, subject);
            }
            Verdict::StillDiffers => self.differs(Reason::UpdateRequested, subject),
            Verdict::UpdateLoop(_) => self.differs(Reason::UpdateFailed, subject),
            Verdict::ReplacementRefused(_) => self.differs(Reason::UpdateRestricted, subject),
            Verdict::Missing => {
                self.vanished(subject.status);
                self.set(Reason::Unavailable);
            }
            Verdict::AwaitingExistence => self.notices.push(Event::normal(
                "PendingExternalResource",
                "Waiting for external resource existence to be confirmed",
            )),
            Verdict::AwaitingAbsence => {}
            Verdict::CreateUnconfirmed => self.set(Reason::Creating),
            // `atProvider` stays, because its ID is the evidence that there has been a resource.
            Verdict::CreateRefused(_) | Verdict::PlaceUnconfirmed => self.not_found(subject.status),
            Verdict::Conflict | Verdict::Namesake => {
                self.remove(ConditionType::UpToDate);
                self.set(Reason::Unavailable);
            }
            Verdict::Misnamed => self.remove(ConditionType::UpToDate),
            Verdict::RecreationLoop(_) if subject.seen.exists() => {
                self.differs(Reason::UpdateFailed, subject)
            }
            Verdict::RecreationLoop(_) => self.vanished(subject.status),
            Verdict::DeletionWaits(_) => self.set(Reason::Deleting),
        }
        if let Some(failure) = stops::failure(subject, verdict) {
            self.failed(&failure);
        }
    }

    pub(crate) fn failed(&mut self, Failure { stage, error }: &Failure) {
        self.failed_stage = Some(*stage);
        let mut message = error.render(|path| field_name(self.kind, path));
        self.notices.push(Event {
            is_warning: *stage != Stage::DeletionWait,
            ..Event::normal(stage.event_reason(), message.clone())
        });
        if let Stage::Operation(operation) = *stage
            && is_async(self.kind)
        {
            message = format!("async {} failed: {message}", operation.verb());
            self.set_with_message(Reason::AsyncFailure(operation), &message);
        }
        self.set_with_message(
            Reason::ReconcileError,
            &format!("{}{message}", stage.prefix()),
        );
    }

    fn not_found(&mut self, stored: &Status) {
        self.remove(ConditionType::UpToDate);
        if ConditionType::Ready.holds(stored) {
            self.set(Reason::Unavailable);
        }
    }

    fn no_operation_is_failing(&mut self) {
        if is_async(self.kind) {
            self.set(Reason::AsyncSuccess);
        }
    }

    fn set(&mut self, reason: Reason) {
        self.set_with_message(reason, "");
    }

    fn set_with_message(&mut self, reason: Reason, message: &str) {
        let (condition_type, ..) = reason.parts();
        self.change(
            condition_type,
            Some((reason, shorten(message, MAX_MESSAGE_BYTES))),
        );
    }

    fn remove(&mut self, condition_type: ConditionType) {
        self.change(condition_type, None);
    }

    fn change(&mut self, condition_type: ConditionType, change: Option<(Reason, String)>) {
        match self
            .conditions
            .iter_mut()
            .find(|(known, _)| *known == condition_type)
        {
            Some((_, earlier)) => *earlier = change,
            None => self.conditions.push((condition_type, change)),
        }
    }
}

/// kstatus, which Flux uses, reads only `Ready` and `Reconciling`, and calls an object done if
/// neither says otherwise.
fn complete_for_kstatus(status: &mut Status, object: &Managed, generation: i64, now: Timestamp) {
    if ConditionType::Ready.of(status).is_none() {
        let reason = if object.origin() == Origin::Interrupted {
            Reason::Creating
        } else {
            Reason::Unavailable
        };
        let (ready, holds, reason) = reason.parts();
        status.set(Condition::new(ready.name(), holds, reason, generation, now));
    }
    let name = ConditionType::Reconciling.name();
    let unfinished = [
        Reason::ReconcileError,
        Reason::UpdateRequested,
        Reason::UpdateFailed,
    ];
    let unfinished = unfinished.into_iter().find(|reason| reason.is_in(status));
    match unfinished.filter(|_| ConditionType::Ready.holds(status)) {
        Some(reason) => {
            let (source, _, reason) = reason.parts();
            let mut condition = Condition::new(name, true, reason, generation, now);
            condition.message = format!("the {} condition says why", source.name());
            status.set(condition);
        }
        None => status.conditions.retain(|it| it.r#type != name),
    }
}

/// Whether the kind's operations give their worker back while they run.
pub(crate) fn is_async(kind: &Kind) -> bool {
    kind.settings.asynchronous.unwrap_or(true)
}

/// The reason of `Ready` for an object whose resource exists, or `None` to leave it as it is.
fn readiness(object: &Managed, seen: &Observation, late_init: bool) -> Option<Reason> {
    let has_late_values = seen
        .late_init
        .as_ref()
        .is_some_and(|values| !values.is_empty());
    // The annotation was written with the create's result, so only `Creating` keeps it due.
    let awaits_late_init = late_init
        && (has_late_values || seen.error.is_some())
        && object.annotation(annotation::LATE_INITIALIZED).is_some();
    if object.is_deleting() {
        Some(Reason::Deleting)
    } else if seen.incomplete || awaits_late_init {
        Some(Reason::Creating)
    } else if object.external_name().is_none() && seen.external_name.is_some() {
        // Ready must not come before the name that dependants will look for.
        None
    } else if object.origin() == Origin::Interrupted {
        Some(Reason::Creating)
    } else {
        Some(Reason::Available)
    }
}
