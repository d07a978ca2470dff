//! An object's stored state: the `upjet.rs/state` annotation, which has the binding, and the Secret
//! that it may point to.

use std::sync::Arc;

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use upjet_core::{Checkpoint, Error, Managed, Origin, Stored, managed::annotation};
use upjet_state::{
    Binding, Envelope, FormatError, Record, SECRET_KEY, SECRET_TYPE, SECRET_WRITER, Storage,
    stable_digest,
};

use super::{exit::WriteError, imported_state, object::ObjectHandle};
use crate::{
    cluster::{
        api::ApiError,
        secrets::{self, Secret, Secrets},
    },
    kinds::ScopedKind,
    lifecycle::{
        binding,
        conditions::{Failure, Stage},
        history::{Checkpointed, History},
        record::{Annotations, needs_secret},
    },
    scheduler::Subscriptions,
};

/// Reads and writes one object's binding and checkpoint.
pub(crate) struct StateStore<'a> {
    kind: &'a ScopedKind,
    secrets: &'a Secrets,
    subscriptions: &'a Subscriptions<'a>,
    /// Where the state Secrets of cluster-scoped objects are.
    provider_namespace: &'a str,
    loaded: Loaded,
}

/// What was stored when it was last [loaded](StateStore::load).
#[derive(Default)]
struct Loaded {
    /// What the annotation should hold.
    envelope: Option<Envelope>,
    /// The annotation is missing, or says less than `envelope`.
    is_annotation_behind: bool,
    stored: Stored,
    /// The external name that `stored` belongs to, if it says.
    recorded_name: Option<String>,
    /// `stored` is from Terraform, and the object has stored nothing itself.
    is_imported: bool,
    /// The state Secret, if it was read.
    secret: Option<Arc<Secret>>,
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
            loaded: Loaded::default(),
        }
    }

    pub(crate) fn binding(&self) -> Option<&Binding> {
        self.loaded.envelope.as_ref()?.binding.as_ref()
    }

    pub(super) fn envelope(&self) -> Option<&Envelope> {
        self.loaded.envelope.as_ref()
    }

    /// Whether the annotation must be written even if the binding has not changed.
    pub(super) fn is_annotation_behind(&self) -> bool {
        self.loaded.is_annotation_behind
    }

    /// Why the stored state is lost, if it is.
    pub(crate) fn lost(&self) -> Option<&str> {
        match &self.loaded.stored {
            Stored::Lost(why) => Some(why),
            _ => None,
        }
    }

    /// The checkpoint of the resource with this external name. One that the object has let go of is
    /// still there if it was secret.
    pub(super) fn stored_for(&self, name: Option<&str>) -> (Stored, Checkpointed) {
        let Loaded {
            stored,
            recorded_name,
            envelope,
            secret,
            ..
        } = &self.loaded;
        let bound_name = self.binding().and_then(|binding| binding.name.as_deref());
        let stored_name = recorded_name.as_deref().or(bound_name);
        if let Some(name) = name
            && stored_name.is_some_and(|stored_name| stored_name != name)
        {
            let kept = secret
                .as_ref()
                .zip(envelope.as_ref())
                .and_then(|(secret, envelope)| open(secret, &let_go_key(name), envelope).ok());
            return match kept.as_ref().and_then(data_of) {
                Some(data) => (Stored::Found(data), Checkpointed::Yes),
                None => (Stored::Nothing, Checkpointed::ForAnotherName),
            };
        }
        let checkpointed = match stored {
            Stored::Found(_) if self.loaded.is_imported => Checkpointed::Imported,
            Stored::Found(_) => Checkpointed::Yes,
            Stored::Lost(_) => Checkpointed::Lost,
            _ => Checkpointed::No,
        };
        (stored.clone(), checkpointed)
    }

    pub(super) fn history(&self, object: &ObjectHandle, checkpointed: Checkpointed) -> History {
        History::of(object.get(), object.status(), checkpointed, self.binding())
    }

    /// Reads what is stored, also after our own write. Nothing that is wrong with it blocks a
    /// deletion.
    pub(crate) async fn load(&mut self, handle: &ObjectHandle<'_>) -> Result<(), Failure> {
        let object = handle.get();
        let failed = |message: String| Stage::Observe.failed(Error::new(message));
        let problem = |error: FormatError| format!("the {} annotation {error}", annotation::STATE);
        let lost = |why: String| Loaded {
            stored: Stored::Lost(why),
            ..Loaded::default()
        };
        let loaded = match parse_envelope(object) {
            Some(Ok(envelope)) => self.follow(object, envelope).await,
            Some(Err(error @ FormatError::Newer(_))) if !object.is_deleting() => {
                return Err(failed(problem(error)));
            }
            Some(Err(error)) => Ok(lost(problem(error))),
            None if self.kind.kind.layout.has_secrets && !handle.status().conditions.is_empty() => {
                Box::pin(self.recover(object)).await
            }
            None => Ok(Loaded::default()),
        };
        self.loaded = match loaded {
            Ok(loaded) => loaded,
            Err(error) if object.is_deleting() && error.is_permanent() => Loaded {
                envelope: envelope(object),
                ..lost(error.to_string())
            },
            Err(error) => return Err(failed(format!("cannot read the stored state: {error}"))),
        };
        self.read_record(object);
        match object.annotation(annotation::IMPORTED_STATE) {
            Some(pointer) if self.kind.stores_records => {
                let loaded = Box::pin(self.load_imported(object, pointer)).await;
                loaded.or_else(|problem| object.is_deleting().then_some(()).ok_or(failed(problem)))
            }
            _ => Ok(()),
        }
    }

    /// Starts from the state in the Secret that `pointer` names, unless the object has its own.
    async fn load_imported(&mut self, object: &Managed, pointer: &str) -> Result<(), String> {
        match &self.loaded.stored {
            Stored::Found(record) => imported_state::check_origin(record, pointer)?,
            Stored::Nothing if object.origin() == Origin::Untried => {
                let imported =
                    imported_state::read(object, pointer, self.secrets, self.subscriptions).await?;
                self.loaded.stored = Stored::Found(imported.record);
                self.loaded.recorded_name = Some(imported.name);
                self.loaded.is_imported = true;
            }
            _ => {}
        }
        Ok(())
    }

    /// A create has been announced under `envelope`, which discards the former resource's
    /// checkpoint.
    pub(super) fn announced(&mut self, envelope: Envelope) {
        self.loaded = Loaded {
            envelope: Some(envelope),
            ..Loaded::default()
        };
    }

    /// Fails if a secret checkpoint could not be stored, so that a create which needs that is not
    /// begun.
    pub(super) async fn check_writable(&self, object: &Managed) -> Result<(), WriteError> {
        let (namespace, name) = self.secret_name(object);
        let context =
            format!("cannot store the state in Secret {namespace}/{name}, so no create is begun");
        let checked = match self
            .secrets
            .get(self.subscriptions, &namespace, &name)
            .await
        {
            Ok(Some(existing)) if existing.r#type != SECRET_TYPE => {
                Err(WriteError::Refused("it is not ours".into()))
            }
            Ok(Some(_)) => Ok(()),
            Ok(None) => self
                .secrets
                .check_creatable(self.blank_secret(object))
                .await
                .map_err(WriteError::from),
            Err(error) => Err(error.into()),
        };
        checked.map_err(|error| error.context(&context))
    }

    /// The envelope to store an observation under.
    ///
    /// A Secret is overwritten only under a token that is known to be current: one that the Secret
    /// was just loaded with, or one that a write to the object has just confirmed.
    pub(super) async fn envelope_for(
        &self,
        object: &mut ObjectHandle<'_>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<Envelope, WriteError> {
        let was_loaded_from_secret = self.loaded.secret.is_some()
            && matches!(self.loaded.stored, Stored::Found(_))
            && !self.loaded.is_imported;
        let mut annotations = Annotations::default();
        let envelope = self.loaded.envelope.clone().unwrap_or_else(|| {
            let reserved = Envelope::reserve();
            annotations.set(annotation::STATE, reserved.to_json());
            reserved
        });
        if checkpoint.is_some_and(needs_secret) && !was_loaded_from_secret {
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
        let mut data = secrets::encode([(SECRET_KEY, content.as_bytes())]);
        if let Some(existing) = &existing {
            if existing.r#type != SECRET_TYPE {
                return Err(WriteError::Refused(format!(
                    "Secret {namespace}/{name} is not ours"
                )));
            }
            if open(existing, SECRET_KEY, envelope).is_err() {
                // The Secret is a predecessor's, unless we were suspended meanwhile and it is a
                // successor's. Only the object's current token can tell.
                object.refresh().await?;
                if has_another_token(object.get(), envelope) {
                    return Err(WriteError::Stale);
                }
            }
            let former = existing.data.expose(SECRET_KEY).unwrap_or_default();
            if let Some(name) = name_to_keep(former, envelope) {
                data.append(&mut secrets::encode([(&*let_go_key(&name), former)]));
            }
        }
        let secret = v1::Secret {
            data: Some(data),
            ..self.blank_secret(object.get())
        };
        let written = self.secrets.write(secret, existing.as_deref()).await;
        written.map_err(|error| {
            WriteError::from(error).context(&format!(
                "cannot store the state in Secret {namespace}/{name}"
            ))
        })?;
        Ok(envelope.pointing_to_secret().to_json())
    }

    /// Deletes the object's state Secret. One that we may not touch does not hold up a deletion.
    pub(super) async fn delete(&self, object: &Managed) -> Result<(), WriteError> {
        let envelope = envelope(object);
        let may_point_to_secret = match &envelope {
            Some(envelope) => !matches!(envelope.storage(), Storage::Here(_)),
            None => object.annotation(annotation::STATE).is_some(),
        };
        // The annotation may have been removed, so a kind with secrets is checked in any case.
        if !may_point_to_secret && !self.kind.kind.layout.has_secrets {
            return Ok(());
        }
        let is_ours = |secret: &Secret| {
            let has_our_token = envelope
                .as_ref()
                .is_some_and(|envelope| open(secret, SECRET_KEY, envelope).is_ok());
            secret.r#type == SECRET_TYPE && (has_our_token || was_written_by(secret, object))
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

    /// Finds the checkpoint that `envelope` holds or points to.
    async fn follow(&self, object: &Managed, envelope: Envelope) -> Result<Loaded, ApiError> {
        let is_bound = envelope
            .binding
            .as_ref()
            .is_some_and(|binding| binding.name.is_some());
        let stored = match envelope.storage() {
            Storage::Here(data) => Stored::Found(data.into()),
            Storage::Reserved if is_bound => Stored::Nothing,
            Storage::Reserved | Storage::Secret => {
                return Box::pin(self.follow_to_secret(object, envelope)).await;
            }
        };
        Ok(Loaded {
            envelope: Some(envelope),
            stored,
            ..Loaded::default()
        })
    }

    async fn follow_to_secret(
        &self,
        object: &Managed,
        envelope: Envelope,
    ) -> Result<Loaded, ApiError> {
        let (namespace, name) = self.secret_name(object);
        let read = |secret: &Option<Arc<Secret>>| match secret {
            Some(secret) => open(secret, SECRET_KEY, &envelope),
            None => Err("does not exist".to_owned()),
        };
        let mut secret = self
            .secrets
            .get(self.subscriptions, &namespace, &name)
            .await?;
        let mut inner = read(&secret);
        if inner.is_err() {
            // The cache may lag, so only the API server itself can say that state is lost.
            secret = self
                .secrets
                .fetch(self.subscriptions, &namespace, &name)
                .await?;
            inner = read(&secret);
        }
        let is_reserved = matches!(envelope.storage(), Storage::Reserved);
        let stored = match inner {
            // A crash came between the Secret's write and the annotation's.
            Ok(inner) if is_reserved => return Ok(Loaded::from_secret(&inner, secret)),
            Ok(inner) => data_of(&inner).map_or(Stored::Nothing, Stored::Found),
            Err(_) if is_reserved => Stored::Nothing,
            Err(problem) => Stored::Lost(format!("Secret {namespace}/{name} {problem}")),
        };
        Ok(Loaded {
            envelope: Some(envelope),
            stored,
            secret,
            ..Loaded::default()
        })
    }

    /// Finds the Secret that this very object wrote before it lost its annotations, say to a
    /// `kubectl replace`.
    async fn recover(&self, object: &Managed) -> Result<Loaded, ApiError> {
        let (namespace, name) = self.secret_name(object);
        let secret = match self
            .secrets
            .get(self.subscriptions, &namespace, &name)
            .await
        {
            Err(error) if error.is_permanent() => None,
            found => found?,
        };
        let own =
            secret.filter(|secret| secret.r#type == SECRET_TYPE && was_written_by(secret, object));
        let inner = own
            .as_ref()
            .and_then(|secret| Envelope::parse(secret.data.expose(SECRET_KEY)?).ok());
        Ok(match inner {
            Some(inner) if data_of(&inner).is_some() => Loaded::from_secret(&inner, own),
            _ => Loaded::default(),
        })
    }

    /// Takes the name from a Terraform record. An earlier release stored no binding, and the record
    /// then stands for one with no place yet.
    fn read_record(&mut self, object: &Managed) {
        let loaded = &mut self.loaded;
        let Stored::Found(json) = &loaded.stored else {
            return;
        };
        if !self.kind.stores_records {
            return;
        }
        let name = match Record::parse(json) {
            Ok(record) => record.name,
            Err(error) => {
                loaded.stored = Stored::Lost(format!("it {error}"));
                return;
            }
        };
        if let Some(envelope) = &mut loaded.envelope
            && envelope.binding.is_none()
        {
            let binding = binding::for_existing(object, object.metadata.created);
            envelope.binding = Some(Binding {
                name: Some(name.clone()),
                ..binding
            });
            loaded.is_annotation_behind = true;
        }
        loaded.recorded_name = Some(name);
    }

    fn blank_secret(&self, object: &Managed) -> v1::Secret {
        let (namespace, name) = self.secret_name(object);
        v1::Secret {
            metadata: ObjectMeta {
                name: Some(name),
                namespace: Some(namespace),
                annotations: Some([(SECRET_WRITER.into(), object.metadata.uid.clone())].into()),
                ..ObjectMeta::default()
            },
            type_: Some(SECRET_TYPE.into()),
            ..v1::Secret::default()
        }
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

impl Loaded {
    /// What `secret` holds as `inner`, when the annotation does not point there yet.
    fn from_secret(inner: &Envelope, secret: Option<Arc<Secret>>) -> Self {
        Self {
            envelope: Some(inner.pointing_to_secret()),
            is_annotation_behind: true,
            stored: data_of(inner).map_or(Stored::Nothing, Stored::Found),
            secret,
            ..Self::default()
        }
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

/// The envelope under `key` in `secret`, or why it is not one that `envelope` points to.
fn open(secret: &Secret, key: &str, envelope: &Envelope) -> Result<Envelope, String> {
    let inner = Envelope::parse(secret.data.expose(key).unwrap_or_default())
        .map_err(|error| error.to_string())?;
    if inner.token() != envelope.token() {
        return Err("belongs to another resource".into());
    }
    match inner.storage() {
        Storage::Here(_) => Ok(inner),
        Storage::Reserved | Storage::Secret => Err(FormatError::Damaged.to_string()),
    }
}

fn data_of(envelope: &Envelope) -> Option<Arc<str>> {
    match envelope.storage() {
        Storage::Here(data) => Some(data.into()),
        Storage::Reserved | Storage::Secret => None,
    }
}

fn was_written_by(secret: &Secret, object: &Managed) -> bool {
    secret.annotations.get(SECRET_WRITER) == Some(&object.metadata.uid)
}

/// The key under which a state Secret keeps the state of a resource that was let go.
fn let_go_key(name: &str) -> String {
    format!("let-go-{}", stable_digest([name]))
}

/// The name of the resource whose state `former` is, if that resource may still exist and `new` is
/// not its next state. Its secrets could not be had again, so they are not overwritten.
fn name_to_keep(former: &[u8], new: &Envelope) -> Option<String> {
    let former = Envelope::parse(former).ok()?;
    let bound_name = former
        .binding
        .as_ref()
        .and_then(|binding| binding.name.clone());
    let name = bound_name.or_else(|| Some(Record::parse(&data_of(&former)?).ok()?.name))?;
    let binding = new.binding.as_ref()?;
    let is_successor =
        binding.name.as_ref() == Some(&name) && (former.token() == new.token() || binding.created);
    (!is_successor && !binding.replaced.contains(&name)).then_some(name)
}
