//! Runs a controller against a cluster, from the first watch to the last plugin's exit.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::future::join_all;
use kube::{Client, core::ApiResource};
use tokio::{sync::watch, time::timeout};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::{
    admin::server::{Health, Phase, Server},
    cluster::{
        api::ClusterApi,
        first_lists::Watched,
        indexes::{ConfigIndex, ObjectIndex, UsageIndex},
        provider_configs::Accountant,
        watch::{self as watches, Watches},
    },
    controller::{Controller, Environment},
    error::RunError,
    faults::Faults,
    kinds::crd_name,
    options::Options,
    safeguards,
    scheduler::{OwnsAll, Replica},
    served::Served,
    sharding::{Assignment, Elector},
    supervisor::Supervisor,
};

/// A kind that cannot be listed, say for want of its conversion webhook, holds up the start no
/// longer than this. After it, only the work that needs the list waits.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
/// How long interrupted operations get to return and store what they have.
const INTERRUPT_GRACE: Duration = Duration::from_secs(60);

/// Serves each kind from the time that its CRD is installed until `shutdown` is cancelled, or a
/// background task dies. Running operations then finish and are recorded, and the providers are
/// shut down.
pub async fn run(
    served: Served,
    options: &Options,
    client: Client,
    shutdown: CancellationToken,
) -> Result<(), RunError> {
    for warning in options.unsupported() {
        tracing::warn!("{warning}");
    }
    let namespace = options
        .namespace
        .as_deref()
        .unwrap_or(client.default_namespace());
    let mut environment = Environment::new(Arc::new(ClusterApi(client.clone())), namespace);
    let uses_leases = options.sharding || options.elects_leader();
    let assignment = uses_leases.then(Arc::<Assignment>::default);
    // The death of a task shuts the controller down too, and must not cancel the caller's token.
    environment.replica = match &assignment {
        Some(assignment) => Replica::new(assignment.clone(), shutdown.child_token()),
        None => Replica::new(Arc::new(OwnsAll), shutdown.child_token()),
    };
    let controller = Arc::new(Controller::new(served, options.clone(), environment));
    let outcome = serve(&controller, assignment, client).await;
    join_all(
        controller
            .kinds
            .providers()
            .iter()
            .map(|provider| provider.shutdown()),
    )
    .await;
    outcome
}

async fn serve(
    controller: &Arc<Controller>,
    assignment: Option<Arc<Assignment>>,
    client: Client,
) -> Result<(), RunError> {
    let shutdown = controller.scheduler.replica().shutdown();
    let health = Health::default();
    let mut background = Supervisor::default();
    start_admin(controller, &health, &mut background).await?;
    let listing = start_watches(controller, &client, &health.faults, &mut background);
    tokio::select! {
        biased;
        () = shutdown.cancelled() => return Ok(()),
        task = background.next_death() => return Err(RunError::TaskDied { task }),
        listed = timeout(LIST_TIMEOUT, listing.wait()) => if listed.is_err() {
            tracing::warn!("starting although some kinds could not be listed yet");
        },
    }
    health.set(Phase::Serving);
    let catalog = controller.kinds.catalog();
    tracing::info!(
        provider = catalog.name,
        kinds = catalog.kinds.len(),
        "serving"
    );

    let drained = CancellationToken::new();
    let mut leases = Supervisor::default();
    let holds_leases = assignment.is_some();
    if let Some(assignment) = assignment {
        let faults = health.faults.clone();
        let elector = Elector::new(controller.clone(), assignment, client.clone(), faults);
        leases.spawn("Leases", elector.run(drained.clone()));
    }
    background.spawn(
        "provider config usages",
        account_for_usages(controller.clone()),
    );
    // As a task, the dispatcher shares a thread with the reconciles. On our caller's thread, it
    // would have to be woken for each one.
    let reconciles = TaskTracker::new();
    let dispatching = reconciles.track_future(dispatch(controller.clone(), reconciles.clone()));
    background.spawn("the queue", dispatching);

    if controller.options.is_packaged {
        let warning = safeguards::warn_of_missing(controller, client);
        shutdown.run_until_cancelled(warning).await;
    }

    let mut leases_are_kept = holds_leases;
    let died = tokio::select! {
        // The dispatcher ends at a shutdown, which is no death.
        biased;
        () = shutdown.cancelled() => None,
        task = background.next_death() => (!shutdown.is_cancelled()).then_some(task),
        task = leases.next_death() => {
            leases_are_kept = false;
            Some(task)
        }
    };
    if let Some(task) = &died {
        tracing::error!(task, "a background task has died");
    }
    health.set(if died.is_some() {
        Phase::Failed
    } else {
        Phase::ShuttingDown
    });
    shutdown.cancel();

    // Operations that were given up on may still be running, so their Leases are left to expire.
    drain(controller, reconciles).await?;
    drained.cancel();
    if leases_are_kept {
        leases.next_death().await;
    }
    died.map_or(Ok(()), |task| Err(RunError::TaskDied { task }))
}

async fn start_admin(
    controller: &Arc<Controller>,
    health: &Health,
    background: &mut Supervisor,
) -> Result<(), RunError> {
    let options = &controller.options;
    let scraped = controller.clone();
    if let Some(server) = Server::metrics(options.metrics_bind_address.as_deref(), move || {
        scraped.scrape()
    })
    .await?
    {
        background.spawn("metrics", server.run());
    }
    if let Some(server) =
        Server::probes(options.health_probe_bind_addr.as_deref(), health.clone()).await?
    {
        background.spawn("probes", server.run());
    }
    Ok(())
}

/// Starts every watch. The tracker empties once they have all listed their objects.
fn start_watches(
    controller: &Arc<Controller>,
    client: &Client,
    faults: &Faults,
    background: &mut Supervisor,
) -> TaskTracker {
    let objects = controller.kinds.iter().map(|it| Watched::Objects(it.id));
    let watched: Vec<Watched> = objects.chain(Watched::configs_and_usages()).collect();
    let crd_of = |watched| crd_name(resource_of(controller, watched));
    let watches = Watches::new(client.clone(), faults.clone(), watched.len());
    let (publish, installed) = watch::channel(None);
    let wanted = watched.iter().copied().map(crd_of).collect();
    background.spawn("CRDs", watches::crds(watches.clone(), wanted, publish));

    let listing = TaskTracker::new();
    for watched in watched {
        let watch = keep_current(
            watched,
            controller.clone(),
            watches.clone(),
            installed.clone(),
            listing.token(),
        );
        background.spawn(crd_of(watched), watch);
    }
    let cluster = controller.cluster.clone();
    let token = listing.token();
    background.spawn("Secrets", async move {
        let secrets = &cluster.secrets;
        futures::join!(
            secrets.compare_changes(),
            watches::secrets(watches, secrets, token)
        );
    });
    listing.close();
    listing
}

async fn keep_current(
    watched: Watched,
    controller: Arc<Controller>,
    watches: Watches,
    installed: watch::Receiver<watches::InstalledCrds>,
    listing: TaskTrackerToken,
) {
    let cluster = &controller.cluster;
    let resource = resource_of(&controller, watched);
    let first = (&cluster.first_lists, watched);
    match watched {
        Watched::Objects(kind) => {
            let index = ObjectIndex::new(&cluster.objects, &controller.scheduler, kind);
            watches::custom_resources(watches, resource, index, first, installed, listing).await;
        }
        Watched::Configs(kind) => {
            let index = ConfigIndex(&cluster.configs, kind);
            watches::custom_resources(watches, resource, index, first, installed, listing).await;
        }
        Watched::Usages(scope) => {
            let index = UsageIndex(&cluster.configs, scope);
            watches::custom_resources(watches, resource, index, first, installed, listing).await;
        }
    }
}

fn resource_of(controller: &Controller, watched: Watched) -> &ApiResource {
    let configs = &controller.cluster.configs;
    match watched {
        Watched::Objects(kind) => &controller.kinds.get(kind).resource,
        Watched::Configs(kind) => configs.resource(kind),
        Watched::Usages(scope) => configs.usage_resource(scope),
    }
}

async fn account_for_usages(controller: Arc<Controller>) {
    let cluster = &controller.cluster;
    let accountant = Accountant {
        api: &*cluster.api,
        configs: &cluster.configs,
        objects: &cluster.objects,
        kinds: &controller.kinds,
        first_lists: &cluster.first_lists,
        events: &cluster.events,
        replica: controller.scheduler.replica(),
        clock: &controller.clock,
    };
    accountant.run().await;
}

/// Starts each reconcile as its turn comes, until the shutdown.
async fn dispatch(controller: Arc<Controller>, reconciles: TaskTracker) {
    let scheduler = &controller.scheduler;
    while let Some(uid) = scheduler
        .replica()
        .shutdown()
        .run_until_cancelled(scheduler.next())
        .await
    {
        let controller = controller.clone();
        // The future is large, and spawning would copy it several times.
        reconciles.spawn(async move { Box::pin(controller.reconciler.reconcile(uid)).await });
    }
}

async fn drain(controller: &Controller, reconciles: TaskTracker) -> Result<(), RunError> {
    let operations = || controller.reconciler.unfinished_operations();
    reconciles.close();
    tracing::info!(
        operations = operations(),
        "shutting down once running operations are recorded"
    );
    let finishing = async {
        let save = || controller.reconciler.save_left_over_results();
        futures::join!(save(), async {
            reconciles.wait().await;
            save().await;
        });
    };
    let mut finishing = pin!(finishing);
    if timeout(controller.options.shutdown_grace, &mut finishing)
        .await
        .is_ok()
    {
        return Ok(());
    }
    tracing::warn!(
        operations = operations(),
        "interrupting operations to save what they have"
    );
    join_all(
        controller
            .kinds
            .providers()
            .iter()
            .map(|provider| provider.interrupt()),
    )
    .await;
    let drained = timeout(INTERRUPT_GRACE, finishing).await;
    drained.map_err(|_| RunError::Abandoned {
        operations: operations(),
    })
}
