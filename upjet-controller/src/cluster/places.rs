//! The provider's ledger of which credentials lead to which places. It lives in one Secret, which
//! is read only when something is not known yet, and written once for each new set of credentials.

use std::{collections::HashMap, sync::Arc};

use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::core::ApiResource;
use parking_lot::Mutex;
use serde_json::json;
use upjet_core::{Credentials, Digest};
use upjet_state::{FormatError, PLACES_SECRET_TYPE, PlaceLedger, SECRET_KEY, named_place};

use super::{
    api::{Api, ApiError, Request, Verb},
    secrets,
};
use crate::{keys::Topic, scheduler::Scheduler};

/// Replicas that shard write the one Secret, and now and then at the same moment.
const WRITE_ATTEMPTS: usize = 5;
/// The answers for this many sets of credentials are kept.
const MAX_ANSWERS: usize = 4096;

pub(crate) struct Places {
    api: Arc<dyn Api>,
    scheduler: Arc<Scheduler>,
    resource: ApiResource,
    namespace: String,
    name: String,
    /// The IDs of the place that each set of credentials leads to. What is known stays true.
    answers: Mutex<HashMap<Digest, Arc<[String]>>>,
    /// The lock is held across requests, so that one reconcile asks for all that wait.
    ledger: tokio::sync::Mutex<Loaded>,
}

#[derive(Default)]
struct Loaded {
    ledger: PlaceLedger,
    secret: StoredAs,
}

#[derive(Default, PartialEq)]
enum StoredAs {
    #[default]
    Nothing,
    /// The Secret with this resource version.
    Version(String),
    /// The Secret is one that we may not read, or must not write. The ledger then lasts as long as
    /// the process, which is safe: after a restart, objects look for evidence again.
    Unusable,
}

/// The name of the Secret that holds the ledger of `provider`.
pub(crate) fn secret_name(provider: &str) -> String {
    format!("upjet-places-{provider}")
}

impl Places {
    pub(super) fn new(
        api: Arc<dyn Api>,
        scheduler: Arc<Scheduler>,
        namespace: &str,
        provider: &str,
    ) -> Self {
        Self {
            api,
            scheduler,
            resource: ApiResource::erase::<v1::Secret>(&()),
            namespace: namespace.into(),
            name: secret_name(provider),
            answers: Mutex::default(),
            ledger: tokio::sync::Mutex::default(),
        }
    }

    /// The IDs of the place that `credentials` lead to. The Secret is read unless they are known to
    /// include `expected`, or with no expectation, to include any.
    pub(crate) async fn of(
        &self,
        credentials: &Credentials,
        expected: Option<&str>,
    ) -> Result<Arc<[String]>, ApiError> {
        if let Some(places) = self.known(credentials, expected) {
            return Ok(places);
        }
        let mut loaded = self.ledger.lock().await;
        if let Some(places) = self.known(credentials, expected) {
            return Ok(places);
        }
        Box::pin(self.load(&mut loaded)).await?;
        Ok(self.answer(credentials, &loaded.ledger))
    }

    /// Whether a ledger has been read from the cluster.
    pub(crate) async fn is_stored(&self) -> bool {
        matches!(self.ledger.lock().await.secret, StoredAs::Version(_))
    }

    /// Notes that `credentials`, of the provider config `config`, lead to `place`. With `None`, it
    /// makes sure that they lead to some place. Returns that place's IDs.
    pub(crate) async fn confirm(
        &self,
        config: &str,
        credentials: &Credentials,
        place: Option<&str>,
    ) -> Result<Arc<[String]>, ApiError> {
        let mut loaded = self.ledger.lock().await;
        let mut attempts = 0;
        let places = loop {
            if attempts > 0 {
                self.load(&mut loaded).await?;
                self.answer(credentials, &loaded.ledger);
            }
            if let Some(places) = self.known(credentials, place) {
                return Ok(places);
            }
            attempts += 1;
            let mut ledger = loaded.ledger.clone();
            ledger.confirm(config, credentials.expose(), place);
            match self.write(&ledger, &loaded.secret).await {
                Ok(secret) => loaded.secret = secret,
                Err(error)
                    if (error.is_conflict() || error.is_not_found())
                        && attempts < WRITE_ATTEMPTS =>
                {
                    continue;
                }
                Err(error) if error.is_permanent() => {
                    tracing::warn!(%error, "cannot write Secret {}/{}", self.namespace, self.name);
                }
                Err(error) => return Err(error),
            }
            loaded.ledger = ledger;
            break self.answer(credentials, &loaded.ledger);
        };
        drop(loaded);
        for place in places.iter() {
            self.scheduler.publish(Topic::place(place), None);
        }
        Ok(places)
    }

    fn known(&self, credentials: &Credentials, expected: Option<&str>) -> Option<Arc<[String]>> {
        let mut answers = self.answers.lock();
        let places = answers
            .entry(credentials.digest())
            .or_insert_with(|| named_place(credentials.expose()).into_iter().collect());
        let is_enough = match expected {
            Some(expected) => places.iter().any(|place| place == expected),
            None => !places.is_empty(),
        };
        is_enough.then(|| places.clone())
    }

    fn answer(&self, credentials: &Credentials, ledger: &PlaceLedger) -> Arc<[String]> {
        let places: Arc<[String]> = ledger.places_of(credentials.expose()).into();
        let mut answers = self.answers.lock();
        if answers.len() >= MAX_ANSWERS {
            answers.clear();
        }
        answers.insert(credentials.digest(), places.clone());
        places
    }

    async fn load(&self, loaded: &mut Loaded) -> Result<(), ApiError> {
        let secret = match self.send(Verb::Get).await {
            Ok(secret) => secret,
            Err(error) if error.is_permanent() => {
                loaded.secret = if error.is_not_found() {
                    StoredAs::Nothing
                } else {
                    StoredAs::Unusable
                };
                return Ok(());
            }
            Err(error) => return Err(error),
        };
        let is_ours = secret.type_.as_deref() == Some(PLACES_SECRET_TYPE);
        let content = secret
            .data
            .unwrap_or_default()
            .remove(SECRET_KEY)
            .unwrap_or_default();
        let version = StoredAs::Version(secret.metadata.resource_version.unwrap_or_default());
        match PlaceLedger::parse(&content.0) {
            _ if !is_ours => loaded.secret = StoredAs::Unusable,
            Err(FormatError::Newer(_)) => loaded.secret = StoredAs::Unusable,
            // What we know from memory may be more than a Secret that we could not write says.
            Ok(ledger) if loaded.secret != version => {
                *loaded = Loaded {
                    ledger,
                    secret: version,
                }
            }
            _ => loaded.secret = version,
        }
        Ok(())
    }

    async fn write(&self, ledger: &PlaceLedger, stored: &StoredAs) -> Result<StoredAs, ApiError> {
        let mut secret = v1::Secret {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                namespace: Some(self.namespace.clone()),
                ..ObjectMeta::default()
            },
            type_: Some(PLACES_SECRET_TYPE.into()),
            data: Some(secrets::encode([(SECRET_KEY, ledger.to_json().as_bytes())])),
            ..v1::Secret::default()
        };
        let verb = match stored {
            StoredAs::Unusable => {
                return Err(ApiError::NotSent(
                    "it cannot be read, or is not one that this release wrote".into(),
                ));
            }
            StoredAs::Nothing => Verb::Create(json!(secret)),
            StoredAs::Version(version) => {
                secret.metadata.resource_version = Some(version.clone());
                Verb::Merge(json!(secret))
            }
        };
        let written = self.send(verb).await?;
        Ok(StoredAs::Version(
            written.metadata.resource_version.unwrap_or_default(),
        ))
    }

    async fn send(&self, verb: Verb) -> Result<v1::Secret, ApiError> {
        self.api
            .call(Request::new(
                verb,
                &self.resource,
                Some(&self.namespace),
                &self.name,
            ))
            .await
    }
}
