//! Records Kubernetes events.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::{self, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::core::ApiResource;
use serde_json::json;
use upjet_state::stable_digest;

use super::api::{Api, Request, Verb};
use crate::{
    clock::Clock,
    lifecycle::{conditions::Event, messages::shorten},
};

const MAX_MESSAGE_BYTES: usize = 1024;
const CHANGED_FIELDS: &str = "upjet.rs/changed-fields";

pub(crate) struct Events {
    api: Arc<dyn Api>,
    resource: ApiResource,
    clock: Clock,
}

/// What an event is about, and who reports it.
pub(crate) struct EventSubject {
    pub object: ObjectReference,
    pub component: String,
    pub annotations: BTreeMap<String, String>,
}

impl Events {
    pub(super) fn new(api: Arc<dyn Api>, clock: Clock) -> Self {
        Self {
            api,
            resource: ApiResource::erase::<v1::Event>(&()),
            clock,
        }
    }

    /// Events are advice, so a failure to record one is only logged.
    pub(crate) async fn emit(&self, subject: EventSubject, event: Event) {
        let microsecond = self.clock.now().as_microsecond();
        let name = subject.event_name(&format!("{microsecond:x}{:04x}", fastrand::u16(..)));
        self.create(name, subject, event).await;
    }

    /// Records a provider's warning, unless the cluster still has the event from before a restart.
    pub(crate) async fn warn_once(&self, subject: EventSubject, message: String) {
        let uid = subject.object.uid.as_deref().unwrap_or_default();
        let name = subject.event_name(&stable_digest([uid, &message]));
        let get = Request::new(Verb::Get, &self.resource, Some(subject.namespace()), &name);
        if self.api.send(get).await.is_err() {
            tracing::warn!(reason = "ProviderWarning", "{message}");
            let event = Event::warning("ProviderWarning", message);
            self.create(name, subject, event).await;
        }
    }

    async fn create(&self, name: String, subject: EventSubject, event: Event) {
        let namespace = subject.namespace().to_owned();
        let EventSubject {
            object,
            component,
            mut annotations,
        } = subject;
        if let Some(fields) = event.changed_fields {
            annotations.insert(CHANGED_FIELDS.into(), fields);
        }
        let now = self.clock.now();
        let body = json!(v1::Event {
            metadata: ObjectMeta {
                name: Some(name.clone()),
                namespace: Some(namespace.clone()),
                annotations: Some(annotations),
                ..ObjectMeta::default()
            },
            involved_object: object,
            type_: Some(
                if event.is_warning {
                    "Warning"
                } else {
                    "Normal"
                }
                .into()
            ),
            reason: Some(event.reason.into()),
            message: Some(shorten(&event.message, MAX_MESSAGE_BYTES)),
            source: Some(EventSource {
                component: Some(component.clone()),
                host: None
            }),
            reporting_component: Some(component),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            count: Some(1),
            ..v1::Event::default()
        });
        let request = Request::new(Verb::Create(body), &self.resource, Some(&namespace), &name);
        if let Err(error) = self.api.send(request).await {
            tracing::debug!(%error, reason = event.reason, "cannot record an event");
        }
    }
}

impl EventSubject {
    fn namespace(&self) -> &str {
        self.object.namespace.as_deref().unwrap_or("default")
    }

    fn event_name(&self, suffix: &str) -> String {
        let stem = self.object.name.as_deref().unwrap_or_default();
        let stem = stem[..stem.floor_char_boundary(200)].trim_end_matches(['-', '.']);
        format!("{stem}.{suffix}")
    }
}
