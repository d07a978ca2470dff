//! Kubernetes events, with the reasons and messages that Crossplane uses.

use serde_json::{Value as Json, json};

use crate::{api::Verb, engine::Engine};

const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Event {
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    pub(crate) fn normal(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            warning: false,
            reason,
            message: message.into(),
        }
    }

    pub(crate) fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            reason,
            message: message.into(),
        }
    }
}

/// `text`, cut to at most `limit` bytes.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        text.to_owned()
    } else {
        format!("{}...", &text[..text.floor_char_boundary(limit - 3)])
    }
}

impl Engine {
    /// Records an event about `subject`, an object reference. Events are advice, so a failure is only logged.
    pub(crate) async fn emit(&self, subject: Json, source: &str, event: Event, annotations: Json) {
        let now = self.now();
        let stem = subject["name"].as_str().unwrap_or_default();
        let stem = stem[..stem.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        let name = format!("{stem}.{:x}{:04x}", now.as_microsecond(), fastrand::u16(..));
        let namespace = subject["namespace"]
            .as_str()
            .unwrap_or("default")
            .to_owned();
        let time = now.strftime("%FT%TZ").to_string();
        let body = json!({
            "apiVersion": "v1", "kind": "Event",
            "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
            "involvedObject": subject,
            "type": if event.warning { "Warning" } else { "Normal" },
            "reason": event.reason,
            "message": shorten(&event.message, MAX_MESSAGE_BYTES),
            "source": {"component": source}, "reportingComponent": source,
            "firstTimestamp": time, "lastTimestamp": time, "count": 1,
        });
        if let Err(error) = self
            .api
            .send(
                self.events
                    .request(Verb::Create(body), Some(&namespace), &name),
            )
            .await
        {
            tracing::debug!(%error, reason = event.reason, "cannot record an event");
        }
    }
}
