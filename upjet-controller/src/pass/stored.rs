//! Stored state: the `upjet.rs/state` annotation, and the Secret that it may point to.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{Checkpoint, Error, Stored, managed::annotation};
use upjet_state::{Envelope, FormatError, Place, SECRET_KEY, SECRET_TYPE, SECRET_WRITER};

use super::{Halt, Pass, Stage};
use crate::{
    api::{ApiError, Verb},
    events::Event,
    secrets::{self, Secret},
};

/// All of an object's annotations share 256 KiB, and every watcher holds them.
const MAX_INLINE_BYTES: usize = 8 << 10;

impl Pass<'_> {
    pub(super) fn envelope(&self) -> Option<Result<Envelope, FormatError>> {
        self.object
            .annotation(annotation::STATE)
            .map(|text| Envelope::parse(text.as_bytes()))
    }

    pub(super) async fn load_stored(&mut self) -> Result<Stored, Halt> {
        let deleting = self.object.is_deleting();
        let problem = |error: FormatError| format!("the {} annotation {error}", annotation::STATE);
        let stored = match self.envelope() {
            None => Stored::Nothing,
            Some(Err(error @ FormatError::Newer(_))) if !deleting => {
                return Err(Stage::Observe.failed()(Error::new(problem(error))));
            }
            Some(Err(error)) => Stored::Lost(problem(error)),
            Some(Ok(envelope)) => match envelope.place() {
                Place::Here(data) => Stored::Found(data.into()),
                place => match Box::pin(self.load_from_secret(&envelope)).await {
                    Ok(Stored::Lost(_)) if matches!(place, Place::Reserved) => Stored::Nothing,
                    Err(error) if deleting && error.is_permanent() => {
                        Stored::Lost(error.to_string())
                    }
                    loaded => loaded.map_err(|error| {
                        Stage::Observe.failed()(Error::new(format!(
                            "cannot read the stored state: {error}"
                        )))
                    })?,
                },
            },
        };
        if let (Stored::Lost(why), false) = (&stored, deleting) {
            self.notices.push(Event::warning(
                "StoredStateLost",
                format!("The stored state is lost: {why}"),
            ));
        }
        Ok(stored)
    }

    /// Whether `checkpoint` goes in a Secret, whose token the annotation must then hold first.
    pub(super) fn needs_secret(checkpoint: &Checkpoint) -> bool {
        checkpoint.secret || checkpoint.json.get().len() > MAX_INLINE_BYTES
    }

    /// Writes the Secret if `checkpoint` needs one, and returns the annotation that goes with it.
    pub(super) async fn stow(
        &mut self,
        envelope: &Envelope,
        checkpoint: &Checkpoint,
    ) -> Result<String, ApiError> {
        let holding = envelope.holding(&checkpoint.json).to_json();
        if !Self::needs_secret(checkpoint) {
            return Ok(holding);
        }
        let (namespace, name) = self.state_secret();
        let existing = self.engine.secrets.get(&namespace, &name).await?;
        if existing
            .as_ref()
            .is_some_and(|secret| open(secret, envelope).is_err())
        {
            self.confirm_token(envelope).await?;
        }
        let secrets = &self.engine.secrets;
        let mut body = json!({
            "apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE,
            "metadata": {"name": name, "namespace": namespace, "annotations": {SECRET_WRITER: self.uid}},
            "data": secrets::encode([(SECRET_KEY, holding.as_bytes())]),
        });
        let verb = match existing {
            None => Verb::Create(body),
            Some(secret) if secret.r#type != SECRET_TYPE => {
                return Err(ApiError::status(
                    422,
                    format!("Secret {namespace}/{name} is not ours"),
                ));
            }
            Some(secret) => {
                body["metadata"]["resourceVersion"] = Json::from(secret.resource_version.as_str());
                Verb::Merge(body)
            }
        };
        let written = secrets.write(verb, &namespace, &name).await;
        written.map_err(|error| ApiError {
            message: format!("cannot store the state in Secret {namespace}/{name}: {error}"),
            ..error
        })?;
        Ok(envelope.pointing_to_secret().to_json())
    }

    /// Deletes the state Secret, if this object has one. One that we may not touch does not hold up a deletion.
    pub(super) async fn delete_stored(&mut self) -> Result<(), ApiError> {
        let envelope = self.envelope().map(Result::ok);
        let inline =
            matches!(&envelope, Some(Some(envelope)) if matches!(envelope.place(), Place::Here(_)));
        // The annotation may have been removed, so it is not trusted to say that a kind with secrets left none.
        if (envelope.is_none() || inline) && !self.table.kind.layout.has_secrets {
            return Ok(());
        }
        let (namespace, name) = self.state_secret();
        let is_ours = |secret: &Secret| {
            let same_token =
                matches!(&envelope, Some(Some(envelope)) if open(secret, envelope).is_ok());
            secret.r#type == SECRET_TYPE
                && (same_token
                    || secret
                        .annotations
                        .get(SECRET_WRITER)
                        .is_some_and(|uid| **uid == *self.uid))
        };
        let deleted = match self.engine.secrets.fetch(&namespace, &name).await {
            Ok(Some(secret)) if is_ours(&secret) => {
                self.engine.secrets.delete(&namespace, &name).await
            }
            other => other.map(drop),
        };
        deleted.or_else(|error| {
            if error.is_permanent() {
                Ok(())
            } else {
                Err(error)
            }
        })
    }

    /// Fails unless the object still has this token. Asked after reading a Secret with another, it tells whether that
    /// is a predecessor's or, when we were suspended meanwhile, a successor's that must not be overwritten.
    async fn confirm_token(&mut self, envelope: &Envelope) -> Result<(), ApiError> {
        self.refresh().await?;
        match self.envelope() {
            Some(Ok(current)) if current.token() != envelope.token() => {
                Err(ApiError::status(409, "another create has begun"))
            }
            _ => Ok(()),
        }
    }

    async fn load_from_secret(&mut self, envelope: &Envelope) -> Result<Stored, ApiError> {
        let (namespace, name) = self.state_secret();
        let read = |secret: Option<Arc<Secret>>| {
            secret
                .ok_or_else(|| "does not exist".to_owned())
                .and_then(|it| open(&it, envelope))
        };
        let data = match read(self.engine.secrets.get(&namespace, &name).await?) {
            // Only the API server itself can say that state is lost.
            Err(_) => read(self.engine.secrets.fetch(&namespace, &name).await?),
            found => found,
        };
        Ok(data.map_or_else(
            |problem| Stored::Lost(format!("Secret {namespace}/{name} {problem}")),
            Stored::Found,
        ))
    }

    /// The namespace and name of the state Secret, on which the object now depends.
    fn state_secret(&mut self) -> (String, String) {
        let (collection, metadata) = (&self.table.collection, &self.object.metadata);
        let name = upjet_state::secret_name(
            &collection.group,
            &collection.kind,
            metadata.namespace.as_deref(),
            &metadata.name,
        );
        let namespace = metadata
            .namespace
            .clone()
            .unwrap_or_else(|| self.engine.namespace.clone());
        self.depend_on(secrets::topic(&namespace, &name));
        (namespace, name)
    }
}

/// The state in `secret`, or why it is not the one that `envelope` points to.
fn open(secret: &Secret, envelope: &Envelope) -> Result<Arc<str>, String> {
    let inner = Envelope::parse(secret.data.expose(SECRET_KEY).unwrap_or_default())
        .map_err(|error| error.to_string())?;
    match inner.place() {
        _ if inner.token() != envelope.token() => Err("belongs to another resource".into()),
        Place::Here(data) => Ok(data.into()),
        _ => Err(FormatError::Damaged.to_string()),
    }
}
