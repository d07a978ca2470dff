//! Whether an object is done, judged from the object alone.

mod builtin;
mod reports;
#[cfg(test)]
mod tests;

use serde_json::Value;

pub(crate) use self::reports::Reports;
use crate::{ObjectId, Status};

/// A status and its reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Verdict {
    pub status: Status,
    pub message: String,
}

impl Verdict {
    pub(crate) fn new(status: Status, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
    }

    pub(crate) fn done(message: impl Into<String>) -> Self {
        Self::new(Status::Done, message)
    }

    pub(crate) fn pending(message: impl Into<String>) -> Self {
        Self::new(Status::Pending, message)
    }

    fn unseen() -> Self {
        Self::pending("its controller has not seen it yet")
    }

    pub(crate) fn failed(message: impl Into<String>) -> Self {
        Self::new(Status::Failed, message)
    }
}

/// What a wait is for.
#[derive(Clone, Debug)]
pub(crate) enum Goal {
    /// Any object of that name is ready.
    Ready,
    /// The very object that was applied is ready.
    Applied { uid: String, generation: i64 },
    /// The object with this UID no longer exists.
    Gone { uid: String },
}

impl Goal {
    pub(crate) fn judge(&self, id: &ObjectId, reports: Reports, live: Option<&Value>) -> Verdict {
        match (self, live) {
            (Self::Ready, None) => Verdict::pending("it does not exist yet"),
            (Self::Applied { .. }, None) => Verdict::failed("it was deleted during the wait"),
            (Self::Applied { uid, .. }, Some(live)) if uid_of(live) != uid => {
                Verdict::failed("it was deleted and created again during the wait")
            }
            (Self::Applied { generation, .. }, Some(live)) if generation_of(live) < *generation => {
                Verdict::pending(format!("generation {generation} is not visible yet"))
            }
            (Self::Ready | Self::Applied { .. }, Some(live)) => readiness(id, reports, live),
            (Self::Gone { uid }, Some(live)) if uid_of(live) == uid => {
                Verdict::pending(why_not_gone(live))
            }
            (Self::Gone { .. }, _) => Verdict::done("gone"),
        }
    }
}

pub(crate) fn uid_of(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub(crate) fn generation_of(object: &Value) -> i64 {
    object["metadata"]["generation"]
        .as_i64()
        .unwrap_or_default()
}

/// `Err` is the first reason why an object is not done.
type Check = Result<(), Verdict>;

fn readiness(id: &ObjectId, reports: Reports, object: &Value) -> Verdict {
    match check_ready(id, object).and_then(|()| reports.check(object)) {
        Ok(()) => Verdict::done("ready"),
        Err(verdict) => verdict,
    }
}

fn check_ready(id: &ObjectId, object: &Value) -> Check {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Err(Verdict::pending("it is being deleted"));
    }
    check_generation(object, &object["status"], "its status")?;
    builtin::check(id, object).unwrap_or_else(|| by_conditions(object))
}

/// Checks that the `observedGeneration` of `holder`, if it has one, is the object's generation.
fn check_generation(object: &Value, holder: &Value, what: &str) -> Check {
    let seen = holder["observedGeneration"].as_i64();
    let generation = object["metadata"]["generation"].as_i64();
    match (seen, generation) {
        (Some(..=0), Some(1..)) => Err(Verdict::unseen()),
        (Some(seen), Some(generation)) if seen != generation => Err(Verdict::pending(format!(
            "{what} is about generation {seen}, not {generation}"
        ))),
        _ => Ok(()),
    }
}

/// Judges an object by the usual kstatus and Crossplane conditions.
///
/// Only these must be about the current generation. Others, such as `LastAsyncOperation`, record a
/// past event.
fn by_conditions(object: &Value) -> Check {
    let stalled = condition(object, "Stalled");
    let reconciling = condition(object, "Reconciling");
    let synced = condition(object, "Synced");
    let up_to_date = condition(object, "UpToDate");
    let ready = condition(object, "Ready");
    let check_current = |condition: &Value| {
        let what = format!("its {} condition", text(condition, "type"));
        check_generation(object, condition, &what)
    };
    let updating = matches!(
        text(up_to_date, "reason"),
        "UpdateRequested" | "UpdateFailed"
    );

    // `Synced` comes first, because a failed reconcile is the reason why the others are stale.
    check_current(synced)?;
    pending_if(synced["status"] == "False", synced)?;
    for condition in [stalled, reconciling, up_to_date, ready] {
        check_current(condition)?;
    }
    let check_updated = || pending_if(up_to_date["status"] == "False" && updating, up_to_date);
    if reconciling["status"] == "True" {
        // `UpToDate` names the fields.
        return check_updated().and(pending_if(true, reconciling));
    }
    fail_if(stalled["status"] == "True", stalled)?;
    check_updated()?;
    let managed = object["spec"].get("forProvider").is_some() || !synced.is_null();
    if ready.is_null() && !managed {
        Ok(())
    } else {
        require(object, "Ready")
    }
}

/// The condition of this type, or null.
fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    conditions(object)
        .find(|condition| condition["type"] == name)
        .unwrap_or(&Value::Null)
}

fn conditions(object: &Value) -> impl Iterator<Item = &Value> {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
}

fn require(object: &Value, name: &str) -> Check {
    match condition(object, name) {
        Value::Null => Err(Verdict::pending(format!("it has no {name} condition yet"))),
        condition => pending_if(condition["status"] != "True", condition),
    }
}

fn pending_if(holds: bool, condition: &Value) -> Check {
    if holds {
        Err(Verdict::pending(describe(condition)))
    } else {
        Ok(())
    }
}

fn fail_if(holds: bool, condition: &Value) -> Check {
    if holds {
        Err(Verdict::failed(describe(condition)))
    } else {
        Ok(())
    }
}

fn describe(condition: &Value) -> String {
    let state = format!(
        "{} is {}",
        text(condition, "type"),
        text(condition, "status")
    );
    let parts = [
        &state,
        text(condition, "reason"),
        text(condition, "message"),
    ];
    parts
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ")
}

fn text<'a>(object: &'a Value, key: &str) -> &'a str {
    object[key].as_str().unwrap_or_default()
}

fn why_not_gone(object: &Value) -> String {
    // A Namespace keeps its own finalizers in its spec.
    let lists = [
        &object["metadata"]["finalizers"],
        &object["spec"]["finalizers"],
    ];
    let finalizers: Vec<_> = lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let mut why = match finalizers.as_slice() {
        [] => "it is being deleted".to_owned(),
        _ => format!("it is held by {}", finalizers.join(", ")),
    };
    let obstacles = conditions(object).filter(|condition| {
        matches!(
            (text(condition, "type"), text(condition, "status")),
            ("Synced", "False") | ("Terminating" | "NamespaceContentRemaining", "True")
        )
    });
    for condition in obstacles {
        why += &format!("; {}", describe(condition));
    }
    why
}
