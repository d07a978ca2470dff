//! Sends the status and the events, unless the API server has them already.

use serde_json::json;
use upjet_core::Digest;

use super::Pass;
use crate::api::{ApiError, MANAGER, Verb, json_patch};

const STATUS_ATTEMPTS: usize = 3;

impl Pass<'_> {
    pub(super) async fn write_status(&mut self) -> Result<(), ApiError> {
        self.status.observed_generation = Some(self.generation);
        for attempt in 1.. {
            self.follow_store();
            // The next reconcile, or the replica that took over, knows better, unless this one has news.
            if self.is_superseded() && !(self.operated && self.engine.ownership.owns(&self.uid)) {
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
        self.send(Verb::PatchStatus(json_patch(patch)), MANAGER)
            .await
    }

    /// Emits the events, and with `notices` those notices that the last reconcile did not have.
    pub(super) async fn emit_events(&mut self, notices: bool) {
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
            let source = format!(
                "managed/{}, kind={}",
                collection.api_version(),
                collection.kind
            )
            .to_lowercase();
            let mut subject = self.reference();
            subject["namespace"] = json!(self.object.metadata.namespace);
            let mut annotations =
                json!({"external-name": self.object.external_name().unwrap_or_default()});
            fields
                .into_iter()
                .for_each(|fields| annotations["upjet.rs/changed-fields"] = fields.into());
            Box::pin(self.engine.emit(subject, &source, event, annotations)).await;
        }
    }
}
