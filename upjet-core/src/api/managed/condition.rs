//! The status of a managed resource.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// The status of a managed resource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    /// What was last observed, without secrets.
    #[serde(skip_serializing_if = "Json::is_null")]
    pub at_provider: Json,
    /// The conditions, one of each type.
    pub conditions: Vec<Condition>,
    /// The generation that the conditions describe.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The last reconcile request that was handled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_handled_reconcile_at: Option<String>,
}

/// One fact about an object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// What it is about, such as `Ready`.
    pub r#type: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, in one word.
    pub reason: String,
    /// Why, for people.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status or the reason last changed.
    pub last_transition_time: Timestamp,
    /// The generation that it describes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

/// Whether a condition holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ConditionStatus {
    /// It does.
    True,
    /// It does not.
    False,
    /// Nobody knows.
    #[default]
    #[serde(other)]
    Unknown,
}

impl Status {
    /// The condition of this type.
    pub fn condition(&self, r#type: &str) -> Option<&Condition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == r#type)
    }

    /// Whether the condition of this type is true.
    pub fn holds(&self, r#type: &str) -> bool {
        self.condition(r#type)
            .is_some_and(|condition| condition.status == ConditionStatus::True)
    }

    /// Adds `condition`, or replaces the one of its type. The transition time stays the same unless
    /// the status or the reason changed.
    pub fn set(&mut self, mut condition: Condition) {
        match self
            .conditions
            .iter_mut()
            .find(|old| old.r#type == condition.r#type)
        {
            Some(old) => {
                if old.status == condition.status && old.reason == condition.reason {
                    condition.last_transition_time = old.last_transition_time;
                }
                *old = condition;
            }
            None => self.conditions.push(condition),
        }
    }
}

impl Condition {
    /// A condition with no message, at `generation` and as of `now` in whole seconds.
    pub fn new(r#type: &str, holds: bool, reason: &str, generation: i64, now: Timestamp) -> Self {
        Self {
            r#type: r#type.into(),
            status: if holds {
                ConditionStatus::True
            } else {
                ConditionStatus::False
            },
            reason: reason.into(),
            message: String::new(),
            last_transition_time: Timestamp::from_second(now.as_second()).unwrap_or(now),
            observed_generation: Some(generation),
        }
    }
}
