//! Waiting for an object to reach a state.

use std::{ops::ControlFlow, time::Duration};

use serde_json::Value;

use super::Cluster;
use crate::{Result, TIMEOUT, wait::poll};

/// The object's condition of this type, or `null`, so that `condition(&role, "Ready")["reason"]`
/// never panics.
pub fn condition<'a>(object: &'a Value, condition_type: &str) -> &'a Value {
    let mut conditions = object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .find(|condition| condition["type"] == condition_type)
        .unwrap_or(&Value::Null)
}

impl Cluster {
    /// Waits until the object exists and `holds`, and returns it. A timeout shows `what` and the
    /// object's last state.
    pub async fn wait_until(
        &self,
        object: &Value,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        self.wait_until_within(TIMEOUT, object, what, holds).await
    }

    /// [`wait_until`](Self::wait_until) with a limit of your own.
    pub async fn wait_until_within(
        &self,
        limit: Duration,
        object: &Value,
        what: &str,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        self.poll_object(limit, object, what, |now| {
            now.filter(|now| holds(now)).cloned()
        })
        .await
    }

    /// Waits for a condition to have `status` (`"True"` or `"False"`), and returns the object.
    ///
    /// The condition may date from before your last change; to rule that out, test its
    /// `observedGeneration` in [`wait_until`](Self::wait_until).
    pub async fn wait_condition(
        &self,
        object: &Value,
        condition_type: &str,
        status: &str,
    ) -> Result<Value> {
        let what = format!("{condition_type}={status}");
        self.wait_until(object, &what, |now| {
            condition(now, condition_type)["status"] == status
        })
        .await
    }

    /// Waits until the object does not exist.
    pub async fn wait_gone(&self, object: &Value) -> Result<()> {
        self.poll_object(TIMEOUT, object, "deletion", |now| {
            now.is_none().then_some(())
        })
        .await
    }

    async fn poll_object<T>(
        &self,
        limit: Duration,
        object: &Value,
        what: &str,
        outcome: impl Fn(Option<&Value>) -> Option<T>,
    ) -> Result<T> {
        let rest = self.rest();
        let path = rest.path_of(object).await?;
        poll(limit, &format!("{what} of {path}"), || async {
            Ok(match rest.find(&path).await {
                Ok(now) => outcome(now.as_ref())
                    .map_or_else(|| ControlFlow::Continue(show(now)), ControlFlow::Break),
                // The API server may be restarting.
                Err(error) => ControlFlow::Continue(format!("{error:?}")),
            })
        })
        .await
    }
}

fn show(object: Option<Value>) -> String {
    let Some(mut object) = object else {
        return "it does not exist".to_owned();
    };
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.remove("managedFields");
    }
    format!("{object:#}")
}
