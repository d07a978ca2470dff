//! Runs a controller against a cluster, from the first watch to the last plugin's exit.

use std::{path::Path, sync::Arc, time::Duration};

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::{task::JoinSet, time::timeout};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use upjet_core::Scope;

use crate::{
    Options, Served,
    api::{ApiError, ClusterApi, Collection},
    configs::{ConfigKind, account_for_usage},
    endpoints::Endpoints,
    engine::Engine,
    leases::{Elector, Tenure},
    watch::{self, Watches},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A kind that cannot be listed, say for want of its conversion webhook, holds up the others no longer than this.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long interrupted operations get to return and store what they have.
const INTERRUPT_GRACE: Duration = Duration::from_secs(60);

/// Why a controller could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// There is no usable kubeconfig.
    #[error("cannot load {from}: {cause}")]
    #[non_exhaustive]
    Kubeconfig {
        /// Where it was looked for.
        from: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The API server does not answer.
    #[error("cannot reach the cluster at {url}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// Its address.
        url: String,
        /// What happened.
        cause: String,
    },
    /// An address that was asked for cannot be used.
    #[error("cannot serve {what} on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// What was to be served there.
        what: &'static str,
        /// The address, as it was given.
        address: String,
        /// What happened.
        cause: String,
    },
    /// A shutdown gave up on running operations.
    #[error(
        "{operations} operations were still unrecorded at shutdown; their objects will say what to check"
    )]
    #[non_exhaustive]
    Abandoned {
        /// How many.
        operations: usize,
    },
}

/// A client for the cluster in `kubeconfig`, or else the one that the environment points to. It has answered once.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<kube::Client, RunError> {
    // Fails only if the program has chosen a provider already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let unusable = |cause: upjet_core::Error| RunError::Kubeconfig {
        from: kubeconfig.map_or("a kubeconfig".into(), |path| {
            format!("the kubeconfig {}", path.display())
        }),
        // A YAML error goes on to quote the file, which holds credentials.
        cause: cause
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned(),
    };
    let config = async {
        upjet_core::Result::Ok(match kubeconfig {
            Some(path) => {
                kube::Config::from_custom_kubeconfig(
                    Kubeconfig::read_from(path)?,
                    &KubeConfigOptions::default(),
                )
                .await?
            }
            None => kube::Config::infer().await?,
        })
    };
    let config = config.await.map_err(unusable)?;
    let url = config.cluster_url.to_string();
    let client = kube::Client::try_from(config).map_err(|error| unusable(error.into()))?;
    match timeout(CONNECT_TIMEOUT, client.apiserver_version()).await {
        Ok(Ok(_)) => Ok(client),
        Ok(Err(error)) => Err(RunError::Unreachable {
            url,
            cause: ApiError::from(error).message,
        }),
        Err(_) => Err(RunError::Unreachable {
            url,
            cause: "no answer within 15s".into(),
        }),
    }
}

/// Serves each kind from the time that its CRD is installed until `shutdown` is cancelled. Running operations then
/// finish and are recorded, and the providers are shut down.
pub async fn run(
    served: Served,
    options: &Options,
    client: kube::Client,
    shutdown: CancellationToken,
) -> Result<(), RunError> {
    options
        .unsupported()
        .for_each(|warning| tracing::warn!("{warning}"));
    let namespace = options
        .namespace
        .clone()
        .unwrap_or_else(|| client.default_namespace().to_owned());
    let api = Arc::new(ClusterApi(client.clone()));
    let mut engine = Engine {
        shutdown,
        ..Engine::new(served, options.clone(), namespace, api)
    };
    let tenure = (options.sharding || options.elects_leader()).then(Arc::<Tenure>::default);
    if let Some(tenure) = &tenure {
        engine.ownership = tenure.clone();
    }
    let engine = Arc::new(engine);
    let elector = tenure.map(|tenure| Elector::new(engine.clone(), tenure, client.clone()));
    let outcome = serve(&engine, elector, client).await;
    futures::future::join_all(engine.providers.iter().map(|provider| provider.shutdown())).await;
    outcome
}

async fn serve(
    engine: &Arc<Engine>,
    elector: Option<Elector>,
    client: kube::Client,
) -> Result<(), RunError> {
    let endpoints = Endpoints::bind(&engine.options).await?;
    let (mut background, listing) = start_watches(engine, client);
    let (started, drained) = (CancellationToken::new(), CancellationToken::new());
    endpoints.serve(engine, &started, &mut background);
    match engine
        .shutdown
        .run_until_cancelled(timeout(LIST_TIMEOUT, listing.wait()))
        .await
    {
        None => return Ok(()),
        Some(Err(_)) => tracing::warn!("starting although some kinds could not be listed yet"),
        Some(Ok(())) => {}
    }
    started.cancel();
    tracing::info!(
        provider = engine.catalog.name,
        kinds = engine.catalog.kinds.len(),
        "serving"
    );

    let mut leases = JoinSet::new();
    leases.extend(elector.map(|elector| elector.run(drained.clone())));
    let accountant = engine.clone();
    background.spawn(async move { account_for_usage(&accountant).await });
    let reconciles = TaskTracker::new();
    // As a task, it shares a thread with the reconciles. Our caller's thread would have to be woken for each one.
    let mut dispatcher = JoinSet::new();
    dispatcher.spawn(dispatch(engine.clone(), reconciles.clone()));
    dispatcher.join_all().await;

    // Operations that were given up on may still be running, so their Leases are left to expire.
    drain(engine, reconciles).await?;
    drained.cancel();
    leases.join_next().await;
    Ok(())
}

/// Starts each reconcile as its turn comes, until the shutdown.
async fn dispatch(engine: Arc<Engine>, reconciles: TaskTracker) {
    while let Some(uid) = engine
        .shutdown
        .run_until_cancelled(engine.queue.next())
        .await
    {
        let engine = engine.clone();
        reconciles.spawn(async move { engine.reconcile(uid).await });
    }
}

/// Starts every watch. The tracker empties once they have all listed their objects.
fn start_watches(engine: &Arc<Engine>, client: kube::Client) -> (JoinSet<()>, TaskTracker) {
    let (mut tasks, listing) = (JoinSet::new(), TaskTracker::new());
    let (publish, installed) = tokio::sync::watch::channel(None);
    let configs = ConfigKind::ALL.map(|kind| engine.configs.collection(kind));
    let usages = Scope::ALL.map(|scope| engine.configs.usage_collection(scope));
    let collections = engine
        .tables
        .iter()
        .map(|table| &table.collection)
        .chain(configs)
        .chain(usages);
    tasks.spawn(watch::crds(
        client.clone(),
        collections.map(Collection::crd_name).collect(),
        publish,
    ));

    let watches = Watches {
        engine: engine.clone(),
        client,
        installed,
    };
    tasks.spawn(watches.clone().secrets(Some(listing.token())));
    for kind in ConfigKind::ALL {
        tasks.spawn(watches.clone().configs(kind, Some(listing.token())));
    }
    for scope in Scope::ALL {
        tasks.spawn(watches.clone().usages(scope, Some(listing.token())));
    }
    for table in &engine.tables {
        tasks.spawn(watches.clone().objects(table.id, Some(listing.token())));
    }
    listing.close();
    (tasks, listing)
}

async fn drain(engine: &Engine, reconciles: TaskTracker) -> Result<(), RunError> {
    reconciles.close();
    tracing::info!(
        operations = engine.operations.count(),
        "shutting down once running operations are recorded"
    );
    let mut drained = timeout(engine.options.shutdown_grace, reconciles.wait()).await;
    if drained.is_err() {
        tracing::warn!(
            operations = engine.operations.count(),
            "interrupting operations to save what they have"
        );
        futures::future::join_all(engine.providers.iter().map(|provider| provider.interrupt()))
            .await;
        drained = timeout(INTERRUPT_GRACE, reconciles.wait()).await;
    }
    drained.map_err(|_| RunError::Abandoned {
        operations: engine.operations.count(),
    })
}
