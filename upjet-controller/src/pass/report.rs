//! Turns what a reconcile found and did into conditions and events.

use std::time::Duration;

use serde_json::Value as Json;
use tokio::time::Instant;
use upjet_core::{
    Error, Observation,
    managed::{Condition, ConditionStatus, annotation},
};

use super::{
    Again, Pass, Work,
    halt::{Halt, Mutation, Progress, Stage},
    messages::{MAX_MESSAGE_BYTES, refusal_message},
};
use crate::{
    decide::Verdict,
    events::{Event, shorten},
    guard::Guard,
};

/// Time for the watch to deliver the version that a write conflicted with.
const CATCH_UP: Duration = Duration::from_millis(250);

impl Pass<'_> {
    /// Writes the status and the events for `outcome`, and says when to come back.
    pub(super) async fn report(&mut self, outcome: Result<Again, Halt>) -> Again {
        let (again, complete) = match outcome {
            Ok(again) => (again, true),
            Err(Halt::Failed(stage, error)) => {
                self.fail(stage, &error);
                (
                    if stage == Stage::Policy {
                        Again::Never
                    } else {
                        Again::Backoff
                    },
                    true,
                )
            }
            Err(Halt::Superseded) => (self.overtake_watch().await, false),
            Err(Halt::Restart) => (Again::After(Duration::ZERO), false),
            Err(Halt::Gone) => (Again::Never, false),
        };
        if !complete {
            self.notices.clear();
        }
        let written = if complete {
            self.write_status().await
        } else {
            Ok(())
        };
        if let Some(error) = written.as_ref().err().filter(|error| error.is_permanent()) {
            // What was observed is the likely cause, so the conditions may get through without it.
            self.status.at_provider = self.object.status().at_provider;
            self.fail(
                Stage::Store,
                &Error::new(format!("the status was refused: {error}")),
            );
            _ = Box::pin(self.write_status()).await;
        }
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
        if is_behind && self.refresh().await.is_err() {
            Again::Backoff
        } else {
            Again::After(CATCH_UP)
        }
    }

    pub(super) fn paused(&mut self) -> Again {
        let message = "Reconciliation is paused either through the `spec.managementPolicies` or the pause annotation";
        if self
            .status
            .condition("Synced")
            .is_none_or(|synced| synced.reason != "ReconcilePaused")
        {
            self.notices
                .push(Event::normal("ReconciliationPaused", message));
        }
        self.set("Synced", false, "ReconcilePaused", "");
        Again::Never
    }

    pub(super) fn acknowledge_request(&mut self) {
        let token = self
            .object
            .annotation(annotation::RECONCILE_REQUESTED_AT)
            .map(str::to_owned);
        if token.is_some() && token != self.status.last_handled_reconcile_at {
            self.status.last_handled_reconcile_at = token;
            self.notices.push(Event::normal(
                "ReconcileRequestHandled",
                "Handling reconcile request",
            ));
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
            () if self.object.origin() == upjet_core::Origin::Interrupted => {
                self.set("Ready", false, "Creating", "")
            }
            () => self.set("Ready", true, "Available", ""),
        }
    }

    pub(super) fn show_changes(&mut self, progress: Progress, work: &Work, seen: &Observation) {
        let reason = match progress {
            Progress::Requested => "UpdateRequested",
            Progress::Restricted => "UpdateRestricted",
            Progress::Failed => "UpdateFailed",
        };
        self.set(
            "UpToDate",
            false,
            reason,
            &self.describe_changes(work, seen),
        );
    }

    pub(super) fn began(&mut self, mutation: Mutation) {
        self.operated = true;
        match mutation {
            Mutation::Create => {
                self.status
                    .conditions
                    .retain(|condition| condition.r#type != "UpToDate");
                self.set("Ready", false, "Creating", "");
            }
            Mutation::Update => {}
            Mutation::Delete => self.set("Ready", false, "Deleting", ""),
        }
    }

    /// Tells of an operation that is still running.
    pub(super) async fn report_progress(&mut self, mutation: Mutation, overdue: Option<Duration>) {
        let looping = mutation == Mutation::Update
            && self.memory.guard.as_deref().is_some_and(Guard::has_tripped);
        let failing = self.status.condition("Synced").is_some_and(|synced| {
            synced.status == ConditionStatus::False
                && (looping
                    || synced
                        .message
                        .starts_with(Stage::Operation(mutation).wording().1))
        });
        match overdue.map(humantime::format_duration) {
            Some(limit) => {
                let message = format!(
                    "the {} is overdue: it has run for more than {limit}, and is left to finish",
                    mutation.wording()[0]
                );
                self.set("Synced", false, "ReconcileError", &message);
                self.events
                    .push((Event::warning("OperationOverdue", message), None));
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
        self.events.push((
            Event::normal(
                reason,
                format!("Successfully requested {noun} of external resource"),
            ),
            fields,
        ));
        self.no_failed_operation();
        match mutation {
            Mutation::Create => self.done.created = true,
            Mutation::Update => self.done.updated = true,
            Mutation::Delete => self.done.destroyed = true,
        }
    }

    pub(super) fn conclude(
        &mut self,
        verdict: Verdict,
        work: &Work,
        seen: &Observation,
    ) -> Result<Again, Halt> {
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
                self.status
                    .conditions
                    .retain(|condition| condition.r#type != "UpToDate");
                return Err(Halt::Failed(
                    Stage::Observe,
                    seen.error
                        .clone()
                        .unwrap_or_else(|| Error::new("no verdict")),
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
                let fields = self.field_names(
                    seen.replacement
                        .iter()
                        .flat_map(|replacement| &replacement.paths),
                );
                self.fail(
                    Stage::Refuse,
                    &Error::new(refusal_message(refusal, &fields)),
                );
                Again::Poll
            }
            Verdict::Missing => {
                self.status.at_provider = Json::Null;
                self.status
                    .conditions
                    .retain(|condition| condition.r#type != "UpToDate");
                self.set("Ready", false, "Unavailable", "");
                self.fail(
                    Stage::Observe,
                    &Error::new("external resource does not exist"),
                );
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
                return Err(Halt::Failed(
                    Stage::Initialize,
                    Error::new(self.unconfirmed_message()),
                ));
            }
            Verdict::Taken => {
                self.set("Ready", false, "Unavailable", "");
                return Err(Halt::Failed(
                    Stage::Conflict,
                    Error::new(self.conflict_message(work, seen)),
                ));
            }
        })
    }

    fn still_differs(&mut self, work: &Work, seen: &Observation) -> Again {
        let Some(delay) = self
            .tripped_guard(work, seen)
            .map(|guard| guard.delay(Instant::now()))
        else {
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
        self.set(
            "Synced",
            false,
            "ReconcileError",
            &format!("{prefix}{message}"),
        );
    }

    fn set(&mut self, r#type: &str, holds: bool, reason: &str, message: &str) {
        let mut condition =
            Condition::new(r#type, holds, reason, self.generation, self.engine.now());
        condition.message = shorten(message, MAX_MESSAGE_BYTES);
        self.status.set(condition);
    }
}
