//! A controller on a real cluster whose caller says which objects it sees, and when each is
//! reconciled.

use std::{cell::RefCell, sync::Arc, time::Duration};

use async_trait::async_trait;
use kube::core::ApiResource;
use serde_json::Value as Json;
use upjet_core::{Credentials, Managed, Result, Scope};

use crate::{
    clock::Clock,
    cluster::{
        api::{Api, ApiError, ClusterApi, Request, Verb, in_memory::InMemoryApi},
        indexes::{ConfigIndex, UsageIndex},
        objects::Source,
        places,
        provider_configs::ConfigKind,
        watch::list_if_served,
    },
    controller::{Controller, Environment},
    keys::KindId,
    options::Options,
    scheduler::Cause,
    served::Served,
};

tokio::task_local! {
    /// What the running reconcile has written.
    static WRITES: RefCell<Vec<Write>>;
}

/// The reconciler, without watches or timers. It leaves provider configs as they are.
pub struct Driven(Controller);

/// A ledger of places that several [`Driven`] controllers share, and that the cluster never sees.
#[derive(Clone)]
pub struct Ledger(Arc<InMemoryApi>);

/// What one reconcile did.
#[derive(Debug)]
pub struct Turn {
    /// What the controller would do next.
    pub next: Next,
    /// The writes that the API server accepted.
    pub writes: Vec<Write>,
}

/// When an object would be reconciled again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// At its next poll or change, because nothing more can be done for it.
    AtRest,
    /// After this time, because work is left.
    After(Duration),
}

/// One write to the API server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    /// Whether it made the object.
    pub is_create: bool,
    /// The object's kind.
    pub resource: ApiResource,
    /// Its namespace.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
}

struct RecordingApi {
    cluster: ClusterApi,
    ledger: Ledger,
    ledger_name: String,
}

impl Default for Ledger {
    fn default() -> Self {
        Self(Arc::new(InMemoryApi::new(Clock::system())))
    }
}

impl Driven {
    /// A controller that knows the cluster's provider configs as they are now, and no object yet.
    pub async fn start(
        served: Served,
        options: &Options,
        client: &kube::Client,
        ledger: &Ledger,
    ) -> Result<Self> {
        let api = RecordingApi {
            cluster: ClusterApi(client.clone()),
            ledger: ledger.clone(),
            ledger_name: places::secret_name(&served.catalog.name),
        };
        let namespace = options.namespace.as_deref();
        let namespace = namespace.unwrap_or(client.default_namespace());
        let environment = Environment::new(Arc::new(api), namespace);
        let controller = Controller::new(served, options.clone(), environment);
        let configs = &controller.cluster.configs;
        for kind in ConfigKind::ALL {
            list_if_served(client, configs.resource(kind), ConfigIndex(configs, kind)).await?;
        }
        for scope in Scope::ALL {
            let usages = configs.usage_resource(scope);
            list_if_served(client, usages, UsageIndex(configs, scope)).await?;
        }
        Ok(Self(controller))
    }

    /// Takes in the latest version of an object, of the kind at `position` in the catalog.
    pub fn show(&self, position: usize, scope: Scope, object: &Json) -> Result<()> {
        // An object keeps its spec and status as text, so it can be read only from text.
        let object = serde_json::from_str(&object.to_string())?;
        let objects = &self.0.cluster.objects;
        objects.put(KindId::new(position, scope), &object, Source::List);
        Ok(())
    }

    /// Takes in that an object is gone.
    pub fn forget(&self, uid: &str) {
        self.0.cluster.objects.remove(uid);
    }

    /// The object as it was last shown or written.
    pub fn get(&self, uid: &str) -> Option<Arc<Managed>> {
        Some(self.0.cluster.objects.get(uid)?.1)
    }

    /// Reconciles an object once. Never drop the future, or run two for one object.
    pub async fn reconcile(&self, uid: &str) -> Turn {
        let reconcile = async {
            let wait = self.0.reconciler.reconcile(uid.into()).await;
            let next = match wait {
                Some(wait) if !matches!(wait.cause, Cause::Poll(_)) => Next::After(wait.delay),
                _ => Next::AtRest,
            };
            let writes = WRITES.with(RefCell::take);
            Turn { next, writes }
        };
        WRITES.scope(RefCell::default(), reconcile).await
    }

    /// Lets whatever serves `credentials` end.
    pub fn retire(&self, credentials: &Credentials) {
        self.0.kinds.retire(credentials);
    }

    /// Makes a last attempt at the results that only this controller has.
    pub async fn stop(&self) {
        self.0.reconciler.save_left_over_results().await;
    }
}

#[async_trait]
impl Api for RecordingApi {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        if request.resource.kind == "Secret" && request.name == self.ledger_name {
            return Ok(self.ledger.0.serve(request)?.to_string());
        }
        let is_read = matches!(request.verb, Verb::Get | Verb::DryRunCreate(_));
        let write = (!is_read).then(|| Write {
            is_create: matches!(request.verb, Verb::Create(_)),
            resource: request.resource.clone(),
            namespace: request.namespace.map(str::to_owned),
            name: request.name.to_owned(),
        });
        let reply = self.cluster.send(request).await?;
        let _outside_a_reconcile = WRITES.try_with(|writes| writes.borrow_mut().extend(write));
        Ok(reply)
    }
}
