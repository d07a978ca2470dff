//! Sends a [`Report`] to the API server, unless that has it already.

use k8s_openapi::api::core::v1::ObjectReference;
use upjet_core::{Digest, Error};

use super::{exit::WriteError, object::ObjectHandle};
use crate::{
    clock::Clock,
    cluster::events::{EventSubject, Events},
    lifecycle::{
        cause,
        conditions::{Event, Stage},
        report::Report,
    },
    scheduler::{Replica, Reported},
};

const STATUS_ATTEMPTS: usize = 3;

pub(super) struct Reporter<'a> {
    pub report: Report<'a>,
    pub earlier: &'a mut Reported,
    /// An operation was started, so the report has news even if the object has changed since.
    pub has_operated: bool,
    pub events: &'a Events,
    pub replica: &'a Replica,
    pub clock: &'a Clock,
}

impl Reporter<'_> {
    /// Sends the report of a reconcile that came to its end.
    pub(super) async fn send_final(
        &mut self,
        object: &mut ObjectHandle<'_>,
    ) -> Result<(), WriteError> {
        let written = self.write_status(object).await;
        if let Err(error) = &written
            && error.is_permanent()
            && !matches!(error, WriteError::Gone(_))
        {
            // What was observed is the likely cause, so the conditions may get through without it.
            self.report.withdraw_observation();
            self.report.failed(
                &Stage::Store.failed(Error::new(format!("the status was refused: {error}"))),
            );
            let _reported_above = Box::pin(self.write_status(object)).await;
        }
        self.earlier.failed_stage = self.report.failed_stage();

        let notices = std::mem::take(&mut self.report.notices);
        let name = object.get().external_name();
        let digest = |notice: &Event| Digest::of((notice.reason, cause::of(&notice.message, name)));
        let known = std::mem::replace(
            &mut self.earlier.notices,
            notices.iter().map(digest).collect(),
        );
        let new = notices
            .into_iter()
            .filter(|notice| !known.contains(&digest(notice)));
        self.report.events.extend(new);
        self.emit_events(object).await;
        written
    }

    /// Sends what is known while an operation runs.
    pub(super) async fn send_progress(&mut self, object: &mut ObjectHandle<'_>) {
        if let Err(error) = self.write_status(object).await {
            tracing::debug!(%error, "cannot write the status");
        }
        self.emit_events(object).await;
    }

    /// Emits the events about what was done so far.
    pub(super) async fn emit_events(&mut self, object: &ObjectHandle<'_>) {
        for event in std::mem::take(&mut self.report.events) {
            Box::pin(self.emit(object, event)).await;
        }
    }

    async fn write_status(&mut self, object: &mut ObjectHandle<'_>) -> Result<(), WriteError> {
        let mut attempts = 0;
        loop {
            // The next reconcile, or the replica that took over, knows better.
            let has_news = self.has_operated && self.replica.owns(object.uid());
            if object.ensure_current().is_err() && !has_news {
                return Ok(());
            }
            let Some(status) = self.report.status(
                object.get(),
                object.status(),
                object.generation(),
                self.clock.now(),
            ) else {
                return Ok(());
            };
            // The API server may store less than we send, say when the CRD lacks a field.
            let wanted = serde_json::to_string(&status).unwrap_or_default();
            if self.earlier.status == Digest::of((&wanted, object.get().status_json())) {
                return Ok(());
            }
            attempts += 1;
            match Box::pin(object.write_status(&status)).await {
                Ok(()) => {
                    self.earlier.status = Digest::of((&wanted, object.get().status_json()));
                    return Ok(());
                }
                Err(WriteError::Stale) if attempts < STATUS_ATTEMPTS => {
                    Box::pin(object.refresh()).await?
                }
                Err(error) => return Err(error),
            }
        }
    }

    async fn emit(&self, object: &ObjectHandle<'_>, event: Event) {
        if event.is_warning {
            tracing::warn!(reason = event.reason, "{}", event.message);
        }
        self.events.emit(subject_of(object), event).await;
    }

    /// Passes on a provider's warning about the object, if it is new.
    pub(super) async fn warn(&mut self, object: &ObjectHandle<'_>, message: String) {
        if self.earlier.warnings.is_first(&message) {
            self.events.warn_once(subject_of(object), message).await;
        }
    }
}

fn subject_of(object: &ObjectHandle) -> EventSubject {
    let resource = &object.kind().resource;
    let metadata = &object.get().metadata;
    let external_name = object.get().external_name().unwrap_or_default();
    EventSubject {
        object: ObjectReference {
            api_version: Some(resource.api_version.clone()),
            kind: Some(resource.kind.clone()),
            namespace: metadata.namespace.clone(),
            name: Some(metadata.name.clone()),
            uid: Some(metadata.uid.clone()),
            ..ObjectReference::default()
        },
        component: format!("managed/{}, kind={}", resource.api_version, resource.kind)
            .to_lowercase(),
        annotations: [("external-name".into(), external_name.into())].into(),
    }
}
