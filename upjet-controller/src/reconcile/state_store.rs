//! An object's stored state: the `upjet.rs/state` annotation, and the Secret that it may point to.

use std::sync::Arc;

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use upjet_core::{Checkpoint, Error, Managed, Stored, managed::annotation};
use upjet_state::{Envelope, FormatError, Place, Record, SECRET_KEY, SECRET_TYPE, SECRET_WRITER};

use super::{exit::WriteError, object::ObjectHandle};
use crate::{
    cluster::{
        api::ApiError,
        secrets::{self, Secret, Secrets},
    },
    kinds::ScopedKind,
    lifecycle::{
        conditions::{Failure, Stage},
        history::{self, Checkpointed, History},
        record::{Annotations, needs_secret},
    },
    scheduler::Subscriptions,
};

/// Reads and writes one object's checkpoint, and knows what is stored now.
pub(crate) struct StateStore<'a> {
    kind: &'a ScopedKind,
    secrets: &'a Secrets,
    subscriptions: &'a Subscriptions<'a>,
    /// Where the state Secrets of cluster-scoped objects are.
    provider_namespace: &'a str,
    stored: Stored,
    /// The external name that `stored` belongs to, if it says.
    recorded_name: Option<String>,
}

impl<'a> StateStore<'a> {
    /// A store that has not been [loaded](Self::load) yet.
    pub(crate) fn new(
        kind: &'a ScopedKind,
        secrets: &'a Secrets,
        subscriptions: &'a Subscriptions<'a>,
        provider_namespace: &'a str,
    ) -> Self {
        Self {
            kind,
            secrets,
            subscriptions,
            provider_namespace,
            stored: Stored::Nothing,
            recorded_name: None,
        }
    }

    pub(crate) fn stored(&self) -> &Stored {
        &self.stored
    }

    /// Why the stored state is lost, if it is.
    pub(crate) fn lost(&self) -> Option<&str> {
        match &self.stored {
            Stored::Lost(why) => Some(why),
            _ => None,
        }
    }

    pub(crate) fn history(&self, object: &ObjectHandle) -> History {
        let name = history::external_name(self.kind.traits.naming, object.get());
        let checkpoint = match (&self.stored, self.recorded_name.as_deref().zip(name)) {
            (Stored::Found(_), Some((recorded, name))) if recorded != name => {
                Checkpointed::ForAnotherName
            }
            (Stored::Found(_), _) => Checkpointed::Yes,
            (Stored::Lost(_), _) => Checkpointed::Lost,
            _ => Checkpointed::No,
        };
        History::of(object.get(), object.status(), checkpoint)
    }

    /// Reads what is stored. Nothing that is wrong with it blocks a deletion.
    pub(crate) async fn load(&mut self, object: &Managed) -> Result<(), Failure> {
        let failed = |message: String| Stage::Observe.failed(Error::new(message));
        let problem = |error: FormatError| format!("the {} annotation {error}", annotation::STATE);
        let stored = match parse_envelope(object) {
            None => Stored::Nothing,
            Some(Err(error @ FormatError::Newer(_))) if !object.is_deleting() => {
                return Err(failed(problem(error)));
            }
            Some(Err(error)) => Stored::Lost(problem(error)),
            Some(Ok(envelope)) => match envelope.place() {
                Place::Here(data) => Stored::Found(data.into()),
                place => match Box::pin(self.read_secret(object, &envelope)).await {
                    Ok(Stored::Lost(_)) if matches!(place, Place::Reserved) => Stored::Nothing,
                    Ok(stored) => stored,
                    Err(error) if object.is_deleting() && error.is_permanent() => {
                        Stored::Lost(error.to_string())
                    }
                    Err(error) => {
                        return Err(failed(format!("cannot read the stored state: {error}")));
                    }
                },
            },
        };
        self.set(stored);
        Ok(())
    }

    /// A create has been announced, which discards the former resource's checkpoint.
    pub(super) fn cleared(&mut self) {
        self.set(Stored::Nothing);
    }

    /// The annotation that [`write`](Self::write) returned for `checkpoint` is on the object now.
    pub(super) fn written(&mut self, checkpoint: &Checkpoint) {
        self.set(Stored::Found(checkpoint.json.get().into()));
    }

    /// The annotation that points to the state Secret, if a crash came between the Secret's write
    /// and its own. Without it, a Secret that a restore brings back late would not be missed.
    pub(super) fn missing_pointer(&self, object: &Managed) -> Option<String> {
        let envelope = envelope(object)?;
        let is_missing = matches!(
            (envelope.place(), &self.stored),
            (Place::Reserved, Stored::Found(_))
        );
        is_missing.then(|| envelope.pointing_to_secret().to_json())
    }

    /// The envelope to store an observation's `checkpoint` under.
    ///
    /// A Secret is overwritten only under a token that is known to be current: one that the Secret
    /// was just loaded with, or one that a write to the object has just confirmed.
    pub(super) async fn envelope_for(
        &self,
        object: &mut ObjectHandle<'_>,
        checkpoint: &Checkpoint,
    ) -> Result<Envelope, WriteError> {
        let current = envelope(object.get());
        let was_loaded_from_secret = matches!(self.stored, Stored::Found(_))
            && current
                .as_ref()
                .is_some_and(|envelope| !matches!(envelope.place(), Place::Here(_)));
        let mut annotations = Annotations::default();
        let envelope = current.unwrap_or_else(|| {
            let reserved = Envelope::reserve();
            annotations.set(annotation::STATE, reserved.to_json());
            reserved
        });
        if needs_secret(checkpoint) && !was_loaded_from_secret {
            object.annotate(&annotations).await?;
        }
        Ok(envelope)
    }

    /// Writes the Secret if `checkpoint` needs one. Returns the state annotation that goes with it.
    pub(super) async fn write(
        &self,
        object: &mut ObjectHandle<'_>,
        envelope: &Envelope,
        checkpoint: &Checkpoint,
    ) -> Result<String, WriteError> {
        let content = envelope.holding(&checkpoint.json).to_json();
        if !needs_secret(checkpoint) {
            return Ok(content);
        }
        let (namespace, name) = self.secret_name(object.get());
        let existing = self
            .secrets
            .get(self.subscriptions, &namespace, &name)
            .await?;
        if let Some(existing) = &existing {
            if existing.r#type != SECRET_TYPE {
                return Err(WriteError::Refused(format!(
                    "Secret {namespace}/{name} is not ours"
                )));
            }
            if open(existing, envelope).is_err() {
                // The Secret is a predecessor's, unless we were suspended meanwhile and it is a
                // successor's. Only the object's current token can tell.
                object.refresh().await?;
                if has_another_token(object.get(), envelope) {
                    return Err(WriteError::Stale);
                }
            }
        }
        let context = format!("cannot store the state in Secret {namespace}/{name}");
        let secret = v1::Secret {
            metadata: ObjectMeta {
                name: Some(name),
                namespace: Some(namespace),
                annotations: Some([(SECRET_WRITER.into(), object.uid().into())].into()),
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.into()),
            data: Some(secrets::encode([(SECRET_KEY, content.as_bytes())])),
            ..v1::Secret::default()
        };
        let written = self.secrets.write(secret, existing.as_deref()).await;
        written.map_err(|error| WriteError::from(error).context(&context))?;
        Ok(envelope.pointing_to_secret().to_json())
    }

    /// Deletes the object's state Secret. One that we may not touch does not hold up a deletion.
    pub(super) async fn delete(&self, object: &Managed) -> Result<(), WriteError> {
        let envelope = envelope(object);
        let may_point_to_secret = match &envelope {
            Some(envelope) => !matches!(envelope.place(), Place::Here(_)),
            None => object.annotation(annotation::STATE).is_some(),
        };
        // The annotation may have been removed, so a kind with secrets is checked in any case.
        if !may_point_to_secret && !self.kind.kind.layout.has_secrets {
            return Ok(());
        }
        let is_ours = |secret: &Secret| {
            let has_our_token = envelope
                .as_ref()
                .is_some_and(|envelope| open(secret, envelope).is_ok());
            let is_our_write = secret.annotations.get(SECRET_WRITER) == Some(&object.metadata.uid);
            secret.r#type == SECRET_TYPE && (has_our_token || is_our_write)
        };
        let (namespace, name) = self.secret_name(object);
        let deleted = match self
            .secrets
            .fetch(self.subscriptions, &namespace, &name)
            .await
        {
            Ok(Some(secret)) if is_ours(&secret) => self.secrets.delete(&namespace, &name).await,
            other => other.map(drop),
        };
        match deleted {
            Err(error) if !error.is_permanent() => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn set(&mut self, stored: Stored) {
        self.recorded_name = None;
        self.stored = stored;
        if self.kind.stores_records
            && let Stored::Found(json) = &self.stored
        {
            match Record::parse(json) {
                Ok(record) => self.recorded_name = Some(record.name),
                Err(error) => self.stored = Stored::Lost(format!("it {error}")),
            }
        }
    }

    async fn read_secret(&self, object: &Managed, envelope: &Envelope) -> Result<Stored, ApiError> {
        let (namespace, name) = self.secret_name(object);
        let read = |secret: Option<Arc<Secret>>| match secret {
            Some(secret) => open(&secret, envelope),
            None => Err("does not exist".to_owned()),
        };
        let mut data = read(
            self.secrets
                .get(self.subscriptions, &namespace, &name)
                .await?,
        );
        if data.is_err() {
            // The cache may lag, so only the API server itself can say that state is lost.
            data = read(
                self.secrets
                    .fetch(self.subscriptions, &namespace, &name)
                    .await?,
            );
        }
        Ok(match data {
            Ok(data) => Stored::Found(data),
            Err(problem) => Stored::Lost(format!("Secret {namespace}/{name} {problem}")),
        })
    }

    /// The namespace and the name of the object's state Secret.
    fn secret_name(&self, object: &Managed) -> (String, String) {
        let resource = &self.kind.resource;
        let namespace = object.metadata.namespace.as_deref();
        let name = upjet_state::secret_name(
            &resource.group,
            &resource.kind,
            namespace,
            &object.metadata.name,
        );
        (
            namespace.unwrap_or(self.provider_namespace).to_owned(),
            name,
        )
    }
}

/// The envelope in the object's state annotation, if it has one that can be read.
pub(super) fn envelope(object: &Managed) -> Option<Envelope> {
    parse_envelope(object)?.ok()
}

/// Whether another create has begun since the one that drew the token of `ours`.
pub(super) fn has_another_token(object: &Managed, ours: &Envelope) -> bool {
    envelope(object).is_some_and(|current| current.token() != ours.token())
}

fn parse_envelope(object: &Managed) -> Option<Result<Envelope, FormatError>> {
    object
        .annotation(annotation::STATE)
        .map(|text| Envelope::parse(text.as_bytes()))
}

/// The state in `secret`, or why it is not the one that `envelope` points to.
fn open(secret: &Secret, envelope: &Envelope) -> Result<Arc<str>, String> {
    let content = secret.data.expose(SECRET_KEY).unwrap_or_default();
    let inner = Envelope::parse(content).map_err(|error| error.to_string())?;
    if inner.token() != envelope.token() {
        return Err("belongs to another resource".into());
    }
    match inner.place() {
        Place::Here(data) => Ok(data.into()),
        Place::Reserved | Place::Secret => Err(FormatError::Damaged.to_string()),
    }
}
