//! When an object is reconciled again, unless something changes first.

use std::{ops::RangeInclusive, time::Duration};

use upjet_core::{
    Error, Managed, Retry,
    managed::{Status, annotation},
};

use super::{
    conditions::{ConditionType, Reason},
    decide::Verdict,
    deletion::DeletionWait,
};

/// Keeps a mistyped annotation from making a hot loop.
const MIN_POLL: Duration = Duration::from_secs(1);
const MAX_POLL: Duration = Duration::from_hours(366 * 24);
const MAX_BACKOFF: Duration = Duration::from_secs(60);
/// The waits that an error may ask for.
const RETRY_AFTER: RangeInclusive<Duration> = Duration::from_secs(1)..=Duration::from_hours(24);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Requeue {
    Never,
    Poll,
    Backoff,
    After(Duration),
}

impl Requeue {
    pub(crate) const AT_ONCE: Self = Self::After(Duration::ZERO);

    /// `error` is why the resource could not be compared, if it could not.
    pub(crate) fn after_verdict(verdict: Verdict, error: Option<&Error>) -> Self {
        match verdict {
            Verdict::InSync
            | Verdict::UpdateForbidden
            | Verdict::ReplacementRefused(_)
            | Verdict::Missing
            | Verdict::Misnamed
            | Verdict::RecreationLoop(Duration::ZERO) => Self::Poll,
            Verdict::RecreationLoop(wait)
            | Verdict::DeletionWaits(DeletionWait::Settling(wait)) => Self::After(wait),
            Verdict::StillDiffers => Self::AT_ONCE,
            // A wait of zero would jump the queue.
            Verdict::UpdateLoop(wait) => Self::After(wait.max(Duration::from_millis(1))),
            Verdict::NotCompared => error.map_or(Self::Backoff, Self::after_error),
            Verdict::AwaitingExistence
            | Verdict::AwaitingAbsence
            | Verdict::CreateUnconfirmed
            | Verdict::CreateRefused(_)
            | Verdict::Namesake
            | Verdict::PlaceUnconfirmed
            | Verdict::DeletionWaits(_)
            | Verdict::Conflict => Self::Backoff,
        }
    }

    pub(crate) fn after_error(error: &Error) -> Self {
        match error.retry() {
            Retry::Never => Self::Never,
            Retry::After(wait) => Self::After(wait.clamp(*RETRY_AFTER.start(), *RETRY_AFTER.end())),
            _ => Self::Backoff,
        }
    }

    /// The wait, given how many reconciles in a row have backed off, this one included. `chance` is
    /// between 0 and 1, and moves a poll by up to 5% either way.
    pub(crate) fn delay(self, backoffs: u32, poll: Duration, chance: f64) -> Option<Duration> {
        match self {
            Self::Never => None,
            Self::Poll => Some(poll.mul_f64(0.95 + chance / 10.0)),
            Self::Backoff => {
                let doubled = Duration::from_secs(1 << backoffs.saturating_sub(1).min(6));
                Some(doubled.min(MAX_BACKOFF).min(poll))
            }
            Self::After(wait) => Some(wait),
        }
    }
}

/// The object's own poll interval if it has a valid one, and `default` otherwise.
pub(crate) fn poll_interval(object: &Managed, default: Duration) -> Duration {
    match object
        .annotation(annotation::POLL_INTERVAL)
        .map(humantime::parse_duration)
    {
        Some(Ok(own)) if !own.is_zero() && own <= MAX_POLL => own.max(MIN_POLL),
        _ => default,
    }
}

/// Whether the last reconcile of `object` left nothing to do. After a restart or a hand-over, such
/// an object can wait for its turn among the polls.
pub(crate) fn is_settled(object: &Managed, status: &Status) -> bool {
    let synced = ConditionType::Synced.of(status);
    let is_current =
        synced.is_some_and(|synced| synced.observed_generation == Some(object.metadata.generation));
    let request = object.annotation(annotation::RECONCILE_REQUESTED_AT);
    is_current
        && ConditionType::Synced.holds(status)
        && ConditionType::Ready.holds(status)
        // A slow update leaves both of those true while it runs.
        && !Reason::UpdateRequested.is_in(status)
        && !Reason::UpdateFailed.is_in(status)
        && (request.is_none() || request == status.last_handled_reconcile_at.as_deref())
}
