//! When a native resource may be created again.

use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use upjet::{Error, FromConfig, InMemory, Native, NoConfig, PerConfig, Result, Terraformed, json};

use crate::support::{backup, is_ready, manifest, problem, provider, reconciled};

/// A backend that assigns IDs.
#[derive(Clone, Default)]
struct Backend(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    creates: usize,
    /// What each create fails with.
    failure: Option<Error>,
    /// Whether reads miss what was just created.
    lags: bool,
}

impl FromConfig for Backend {
    type Config = NoConfig;
    type Context = Self;

    async fn from_config(_: NoConfig, backend: &Self) -> Result<Self> {
        Ok(backend.clone())
    }
}

impl Backend {
    fn new(script: Script) -> Self {
        Self(Arc::new(Mutex::new(script)))
    }

    async fn serve<T: Native<Config = Self>>(&self) -> InMemory {
        let definition = provider().native_with::<T>(PerConfig::new(self.clone()));
        definition.in_memory().await.unwrap()
    }

    fn creates(&self) -> usize {
        self.0.lock().unwrap().creates
    }
}

macro_rules! resource {
    ($name:ident $(, $option:meta)*) => {
        #[derive(Terraformed, Serialize, Deserialize)]
        #[upjet(group = "things" $(, $option)*)]
        struct $name {
            #[upjet(computed)]
            id: String,
            /// Only the create returns it.
            #[upjet(computed)]
            serial: usize,
        }

        impl Native for $name {
            type Config = Backend;

            async fn create(&mut self, backend: &Backend) -> Result<()> {
                let mut script = backend.0.lock().unwrap();
                script.creates += 1;
                if let Some(failure) = &script.failure {
                    return Err(failure.clone());
                }
                self.id = format!("id-{}", script.creates);
                self.serial = 7;
                Ok(())
            }

            async fn read(self, backend: &Backend) -> Result<Option<Self>> {
                let lags = backend.0.lock().unwrap().lags;
                Ok((!lags).then_some(self))
            }

            async fn delete(&self, _: &Backend) -> Result<()> {
                Ok(())
            }
        }
    };
}

resource!(Server);
resource!(TlsCertificate);
resource!(TimeSeries);
resource!(LocalUser);
resource!(LogicalCertificate, kind = "TlsCertificate", logical);

/// How many creates three polls make of one object of `T`.
async fn creates_of<T: Native<Config = Backend>>(script: Script) -> usize {
    let backend = Backend::new(script);
    let cluster = backend.serve::<T>().await;
    let kind = T::settings().kind.unwrap();
    let object = manifest(&kind, "one", json!({"forProvider": {}}));
    for _ in 0..3 {
        reconciled(&cluster, &object).await;
    }
    backend.creates()
}

fn failing(failure: Error) -> Script {
    Script {
        failure: Some(failure),
        ..Script::default()
    }
}

#[tokio::test]
async fn a_create_is_repeated_only_if_its_error_says_that_nothing_was_created() {
    let timeout = Error::from(std::io::Error::from(std::io::ErrorKind::TimedOut));
    assert_eq!(creates_of::<Server>(failing(timeout)).await, 1);

    let refusal = Error::new("over quota").nothing_created();
    assert!(creates_of::<Server>(failing(refusal)).await > 1);
}

#[tokio::test]
async fn a_name_like_a_logical_plugins_does_not_allow_a_second_create() {
    let lost = || failing(Error::new("no answer").uncertain());
    assert_eq!(creates_of::<TlsCertificate>(lost()).await, 1);
    assert_eq!(creates_of::<TimeSeries>(lost()).await, 1);
}

#[tokio::test]
async fn a_name_like_the_local_plugins_keeps_the_creation_grace() {
    let lagging = Script {
        lags: true,
        ..Script::default()
    };
    assert_eq!(creates_of::<LocalUser>(lagging).await, 1);
}

#[tokio::test]
async fn an_object_that_was_stored_as_logical_keeps_its_resource_and_state() {
    let backend = Backend::default();
    let before = backend.serve::<LogicalCertificate>().await;
    let object = manifest("TlsCertificate", "one", json!({"forProvider": {}}));
    let mut object = reconciled(&before, &object).await;

    for _restart in 0..2 {
        let after = backend.serve::<TlsCertificate>().await;
        object = reconciled(&after, &backup(&object)).await;
        assert!(is_ready(&object), "{}", problem(&object));
        let observed = &object["status"]["atProvider"];
        assert_eq!(*observed, json!({"id": "id-1", "serial": 7}));
    }
    assert_eq!(backend.creates(), 1);
}
