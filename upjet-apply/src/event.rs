//! What a run tells its caller, while it lasts and at its end.

use std::fmt;

use serde::Serialize;

use crate::ObjectId;

/// What is being done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Action {
    /// A server-side apply.
    Apply,
    /// The deletion of an object that has left its set.
    Prune,
    /// The deletion of an object in the input.
    Delete,
    /// The wait for an object to be ready or gone.
    Wait,
}

/// How far an action has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Status {
    /// It has succeeded.
    Done,
    /// It is still awaited.
    Pending,
    /// It was refused, or waiting longer will not help.
    Failed,
    /// It was not tried.
    Skipped,
    /// Pruning left the object alone on purpose. This is no failure.
    Kept,
}

/// News about one object. It displays as one line.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Event {
    /// What is being done.
    pub action: Action,
    /// To which object.
    pub object: ObjectId,
    /// How far it has come.
    pub status: Status,
    /// The reason or result, for people: one line of at most 1,000 characters.
    pub message: String,
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Ending {
    /// Nothing was left to wait for.
    Finished,
    /// The timeout passed.
    TimedOut,
    /// The caller cancelled it.
    Cancelled,
}

/// The result of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "objects may have failed or still be pending"]
pub struct Report {
    /// Why the run ended.
    pub ending: Ending,
    /// One entry per object, in the order of the work: its action, and its status after the wait.
    pub objects: Vec<Event>,
}

impl Report {
    /// Whether the run finished with every object done or kept.
    pub fn succeeded(&self) -> bool {
        self.ending == Ending::Finished && self.unfinished().next().is_none()
    }

    /// The objects that are pending, failed or skipped.
    pub fn unfinished(&self) -> impl Iterator<Item = &Event> {
        self.objects
            .iter()
            .filter(|object| !matches!(object.status, Status::Done | Status::Kept))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Apply => "apply",
            Self::Prune => "prune",
            Self::Delete => "delete",
            Self::Wait => "wait",
        })
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Done => "done",
            Self::Pending => "pending",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::Kept => "kept",
        })
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{:6} {:7} {}: {}",
            self.action, self.status, self.object, self.message
        )
    }
}
