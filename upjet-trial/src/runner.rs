//! Runs the examples of a suite side by side.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use upjet_controller::{Ledger, Options, Served};
use upjet_core::{Error, Result};
use upjet_crd::Endpoint;

use crate::{
    ExampleReport, Failure, Report, Suite, Verdict,
    cluster::{Cluster, crds::Crds, fixtures::Fixtures},
    example::{self, Example, Kinds, Loaded, claims::Claims},
    report::one_line,
    trial::{
        self,
        sessions::{Accepted, Sessions},
    },
};

/// How long interrupted operations get to return and store what they have.
const INTERRUPT_GRACE: Duration = Duration::from_secs(60);

/// All that a run needs besides its [`Suite`].
pub struct Context {
    /// The provider.
    pub served: Served,
    /// The options of its controller.
    pub options: Options,
    /// The cluster.
    pub client: kube::Client,
    /// Where the CRDs that are installed say that their webhooks are. The test calls none.
    pub endpoint: Endpoint,
    /// The values of `${data.KEY}`.
    pub data: BTreeMap<String, String>,
    /// Ends the run once what it has made is removed.
    pub stop: CancellationToken,
    /// Ends the removal too.
    pub give_up: CancellationToken,
    /// Gets a line whenever a step ends.
    pub progress: Box<dyn Fn(&str) + Send + Sync>,
}

/// What the examples of one run share.
pub(crate) struct Run {
    pub suite: Suite,
    pub context: Context,
    pub cluster: Cluster,
    pub crds: Crds,
    pub fixtures: Fixtures,
    pub ledger: Ledger,
    pub accepted: Arc<Accepted>,
    pub idle_sessions: Mutex<Vec<Arc<Sessions>>>,
    /// Reconciles are tasks, so that no wait that ends can drop a running operation.
    pub reconciles: TaskTracker,
}

/// An example that has yet to run.
struct Queued {
    /// Its position in the report.
    position: usize,
    example: Example,
    claims: Claims,
}

/// Tests the examples of `suite`. What is wrong with one of them is in the report, and no error.
pub async fn run(suite: Suite, context: Context) -> Result<Report> {
    let (catalog, client) = (context.served.catalog(), &context.client);
    let kinds = Kinds::new(catalog, client.default_namespace());
    let (mut reports, mut queue) = (Vec::new(), Vec::new());
    for (name, loaded) in example::load(&suite, &kinds, &context.data)? {
        reports.push(match loaded {
            Loaded::Unusable(failure) => {
                (context.progress)(&one_line(&format!(
                    "{name} is not used: {}",
                    failure.message
                )));
                continue;
            }
            Loaded::Refused(failure) => ExampleReport::unloadable(name, failure),
            Loaded::Skipped(work) => ExampleReport {
                skipped_because: Some(work),
                ..ExampleReport::untried(name, Verdict::Skipped)
            },
            Loaded::Example(example) => {
                queue.push(Queued {
                    position: reports.len(),
                    claims: Claims::of(&example),
                    example,
                });
                ExampleReport::untried(name, Verdict::Interrupted)
            }
        });
    }
    if reports.is_empty() {
        return Err(Error::new(
            "the input holds no example: no file has a managed resource",
        ));
    }

    let cluster = Cluster(client.clone());
    let run = Arc::new(Run {
        crds: Crds::new(cluster.clone(), context.endpoint.clone()),
        fixtures: Fixtures::new(cluster.clone()),
        cluster,
        ledger: Ledger::default(),
        accepted: Arc::default(),
        idle_sessions: Mutex::default(),
        reconciles: TaskTracker::new(),
        suite,
        context,
    });
    if !queue.is_empty() {
        let installed = run.crds.ensure_configs(run.context.served.catalog()).await;
        installed.map_err(|failure| Error::new(one_line(&failure.to_string())))?;
    }
    let worked = work_through(&run, most_contended_first(queue), &mut reports).await;
    run.idle_sessions.lock().clear();
    run.reconciles.close();
    if !run.reconciles.is_empty() {
        run.tell("interrupting the operations that are still running");
        run.context.served.interrupt().await;
        let _listed_as_left_over =
            tokio::time::timeout(INTERRUPT_GRACE, run.reconciles.wait()).await;
    }
    worked.map(|()| Report { examples: reports })
}

impl Run {
    pub(crate) fn tell(&self, line: &str) {
        (self.context.progress)(&one_line(line));
    }
}

/// Examples that share a name run one after another, so the longest such line begins first.
fn most_contended_first(mut queue: Vec<Queued>) -> Vec<Queued> {
    let mut users = HashMap::<_, usize>::new();
    for claim in queue.iter().flat_map(|it| it.claims.exclusive()) {
        *users.entry(claim).or_default() += 1;
    }
    queue.sort_by_cached_key(|it| Reverse(it.claims.exclusive().map(|claim| users[&claim]).max()));
    queue
}

async fn work_through(
    run: &Arc<Run>,
    mut queue: Vec<Queued>,
    reports: &mut [ExampleReport],
) -> Result<()> {
    let total = reports.len();
    let mut tasks = JoinSet::new();
    let mut running = HashMap::<usize, Claims>::new();
    loop {
        while running.len() < run.suite.jobs.get() && !run.context.stop.is_cancelled() {
            let is_free =
                |it: &Queued| running.values().all(|other| !it.claims.collide_with(other));
            let Some(next) = queue.iter().position(is_free) else {
                break;
            };
            let Queued {
                position,
                example,
                claims,
            } = queue.remove(next);
            running.insert(position, claims);
            let (run, name) = (run.clone(), reports[position].name.clone());
            tasks.spawn(async move { (position, run_contained(&run, name, example).await) });
        }
        let Some(ended) = tasks.join_next().await else {
            return Ok(());
        };
        let (position, report) = ended?;
        running.remove(&position);
        let done = total - queue.len() - running.len();
        run.tell(&format!(
            "[{done}/{total}] {}: {}",
            report.name, report.verdict
        ));
        reports[position] = report;
    }
}

/// A panic, as in an author's hook, must not keep the other examples from removing what they made.
async fn run_contained(run: &Run, name: String, example: Example) -> ExampleReport {
    let leftovers = example
        .objects()
        .map(|it| format!("perhaps {}", it.id))
        .collect();
    let trial = AssertUnwindSafe(trial::run(run, name.clone(), example));
    trial.catch_unwind().await.unwrap_or_else(|_| {
        let failure = Failure::new("the test has panicked", "see stderr for where");
        ExampleReport {
            leftovers,
            ..ExampleReport::unloadable(name, failure)
        }
    })
}
