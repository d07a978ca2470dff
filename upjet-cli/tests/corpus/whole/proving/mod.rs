//! The proving ground: examples that we did not write go through `upjet test`, and OpenTofu says
//! whose fault each failure is. `docs/testing-examples.md` has the command and the results.
//!
//! `UPJET_EXAMPLES` limits a run to the examples whose paths hold one of its comma-separated parts.
//! With `UPJET_RESUME` set, it goes on from the files that the last one left in `target/tmp`.

mod blame;
mod case;
mod grounds;
mod oracle;
mod output;
mod tofu;

use std::{
    any::Any,
    collections::BTreeMap,
    fs,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value as Json;
use tokio::{
    sync::Mutex,
    time::{Instant, sleep, sleep_until},
};
use upjet::{
    CancellationToken, Definition, Options,
    testing::{Report, Suite, Verdict},
    yaml,
};
use upjet_testkit::Cluster;

use self::blame::{Blame, Judged};
use crate::Result;

/// The limit of one step. A backend on loopback that takes longer will never be done. The aws plugin
/// looks for a KMS grant for three minutes before it says that there is none, and takes longer
/// still over a database with two snapshots.
const TIMEOUT: Duration = Duration::from_secs(360);
/// One example can fail another, as when an account may have only one resource of a type. So a
/// failure that OpenTofu does not share gets a second run on a fresh backend, with no neighbours.
/// These are the examples that a backend has at a time, and the resources in a run of OpenTofu.
const RUNS: [(usize, usize); 2] = [(JOBS, 40), (1, 1)];
const JOBS: usize = 8;
const LANES_AT_ONCE: usize = 7;
/// A lane of AWS's examples grows to 4 GB, and the one before it may still be growing.
const KB_FOR_A_LANE: u64 = 7 << 20;
/// About what an example takes of two cores. A lane soon has only waits left, so the next one starts
/// when this much has passed for each of its examples.
const PACE: Duration = Duration::from_millis(1400);

/// A provider and its examples.
struct Ground {
    /// The plugin's short name.
    plugin: &'static str,
    plugin_dir: PathBuf,
    /// The text of `provider.yaml`.
    definition: String,
    examples: Vec<PathBuf>,
    /// The values of `${data.KEY}`.
    data: Json,
    /// How many backends, each with a cluster, share the examples. Those with one name take turns
    /// on each, and some wait for minutes.
    lanes: usize,
    /// Whether the backend starts so slowly that OpenTofu must make do with one.
    is_slow_to_start: bool,
}

/// An empty backend, which runs until this is dropped.
struct Site {
    /// The provider configs and Secrets that lead to it.
    manifests: Vec<Json>,
    /// The same for OpenTofu.
    block: Json,
    environment: Vec<(&'static str, String)>,
    _server: Box<dyn Any>,
}

impl Ground {
    /// Prints the provider's row of the table, and fails unless no failure is ours.
    async fn prove(&self, start: impl AsyncFn() -> Result<Site>) -> Result {
        let results = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("proving")
            .join(self.plugin);
        let filter = std::env::var("UPJET_EXAMPLES").unwrap_or_default();
        let is_chosen = |it: &&PathBuf| {
            filter
                .split(',')
                .any(|part| it.to_string_lossy().contains(part))
        };
        let mut open: Vec<_> = self.examples.iter().filter(is_chosen).cloned().collect();
        let mut examples = BTreeMap::new();
        let mut judged = BTreeMap::<String, Vec<Judged>>::new();
        for (run, (jobs, batch_size)) in (1..).zip(RUNS) {
            let dir = results.join(format!("run-{run}"));
            if dir.exists() && std::env::var_os("UPJET_RESUME").is_none() {
                fs::remove_dir_all(&dir)?;
            }
            let report = self.test_in_lanes(&start, &open, jobs, &dir).await?;
            let troubles = oracle::ask(self, &start, &report, batch_size, &dir).await?;
            for example in &report.examples {
                judged.insert(example.name.clone(), blame::judge(example, &troubles));
            }
            fs::write(results.join("blame.txt"), listing(&judged, |_| true))?;
            examples.extend(report.examples.into_iter().map(|it| (it.name.clone(), it)));
            let is_open = |it: &Judged| matches!(it.blame, Blame::Ours | Blame::Unknown);
            let still_open = judged.iter().filter(|(_, all)| all.iter().any(is_open));
            let still_open: Vec<_> = still_open.map(|(name, _)| PathBuf::from(name)).collect();
            if still_open.is_empty() {
                break;
            }
            open = still_open;
        }
        let mut report = Report::default();
        report.examples = examples.into_values().collect();
        fs::write(results.join("report.json"), serde_json::to_string(&report)?)?;
        println!("{}", row(self.plugin, &report, &judged));
        let ours = listing(&judged, |blame| {
            matches!(blame, Blame::Ours | Blame::Unknown)
        });
        assert!(
            !report.proven_types().is_empty() && ours.is_empty(),
            "{ours}"
        );
        Ok(())
    }

    async fn test_in_lanes(
        &self,
        start: &impl AsyncFn() -> Result<Site>,
        chosen: &[PathBuf],
        jobs: usize,
        dir: &Path,
    ) -> Result<Report> {
        // A lane takes as much to start as several examples take to run.
        let count = self.lanes.min(chosen.len().div_ceil(3 * jobs));
        let next_start = Mutex::new(Instant::now());
        let lane = async |first| {
            let share: Vec<_> = chosen.iter().skip(first).step_by(count).cloned().collect();
            let testing = async {
                let mut turn = next_start.lock().await;
                sleep_until(*turn).await;
                await_memory().await?;
                *turn = Instant::now() + PACE * u32::try_from(share.len())?;
                drop(turn);
                self.test(&start().await?, &share, jobs, dir).await
            };
            kept(&dir.join(format!("lane-{first}.json")), testing).await
        };
        let lanes = stream::iter(0..count).map(lane);
        let reports: Vec<_> = lanes.buffer_unordered(LANES_AT_ONCE).try_collect().await?;
        let mut report = Report::default();
        report.examples = reports.into_iter().flat_map(|it| it.examples).collect();
        Ok(report)
    }

    async fn test(
        &self,
        site: &Site,
        chosen: &[PathBuf],
        jobs: usize,
        results: &Path,
    ) -> Result<Report> {
        fs::create_dir_all(results)?;
        let inputs = tempfile::tempdir()?;
        let dir = inputs.path();
        let [config, data, definition] =
            ["config.yaml", "data.json", "provider.yaml"].map(|it| dir.join(it));
        fs::write(&config, yaml::to_string(&site.manifests)?)?;
        fs::write(&data, self.data.to_string())?;
        fs::write(&definition, &self.definition)?;

        let cluster = Cluster::start().await?;
        let mut suite = Suite::new(chosen);
        suite.with = [config].into_iter().chain(self.examples.clone()).collect();
        suite.data_source = Some(data);
        suite.terraform = Some(results.join("terraform"));
        suite.jobs = NonZeroUsize::try_from(jobs)?;
        suite.timeout = Some(TIMEOUT);
        suite.patience = Duration::from_millis(500);
        // Upstream's hooks delete all objects of a kind, those of other examples too.
        suite.skip_hooks = true;
        suite.include_manual = true;
        suite.abandon = true;
        let mut options = Options::default();
        options.plugin_dir = Some(self.plugin_dir.clone());
        options.plugin_env = vec!["GOGC".into()];
        options.kubeconfig = Some(cluster.kubeconfig().into());
        options.max_plugins = 2 * JOBS;
        options.trust_namespaced_configs = true;
        let definition = match self.plugin {
            "aws" => {
                provider_aws::with_default_tags(provider_aws::from_file(&definition, &options)?)
            }
            _ => Definition::from_file(&definition)?,
        };
        Ok(definition
            .test(&suite, &options, CancellationToken::new())
            .await?)
    }
}

/// Gives the running lanes time to end, if another would make the machine thrash.
async fn await_memory() -> Result {
    let deadline = Instant::now() + 2 * TIMEOUT;
    loop {
        let memory = fs::read_to_string("/proc/meminfo")?;
        let mut words = memory
            .split_whitespace()
            .skip_while(|it| *it != "MemAvailable:");
        let available: u64 = words.nth(1).ok_or("no MemAvailable")?.parse()?;
        if available > KB_FOR_A_LANE || Instant::now() > deadline {
            return Ok(());
        }
        sleep(Duration::from_secs(1)).await;
    }
}

/// What `file` holds, after `work` has written it if it was missing.
async fn kept<T: Serialize + DeserializeOwned>(
    file: &Path,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    if !file.exists() {
        fs::write(file, serde_json::to_string(&work.await?)?)?;
    }
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

/// An example that fails is counted under the gravest of its faults.
fn row(plugin: &str, report: &Report, judged: &BTreeMap<String, Vec<Judged>>) -> String {
    let gravest = judged
        .values()
        .filter_map(|all| all.iter().map(|it| it.blame).max());
    let count = |blame| gravest.clone().filter(|it| *it == blame).count();
    let ran = report.examples.iter().filter(|it| it.seconds > 0.0);
    let mut overheads: Vec<_> = ran.map(|it| it.seconds - it.provider_seconds).collect();
    overheads.sort_by(f64::total_cmp);
    format!(
        "{plugin}: {} examples, {} pass, {} kinds through every step; at fault: the example {}, the \
         backend {}, the plugin {}, we {}, unknown {}; overhead: median {:.1} s, most {:.1} s",
        report.examples.len(),
        report.count(Verdict::Passed),
        report.proven_types().len(),
        count(Blame::Example),
        count(Blame::Backend),
        count(Blame::Plugin),
        count(Blame::Ours),
        count(Blame::Unknown),
        overheads.get(overheads.len() / 2).unwrap_or(&0.0),
        overheads.last().unwrap_or(&0.0),
    )
}

fn listing(judged: &BTreeMap<String, Vec<Judged>>, is_shown: impl Fn(Blame) -> bool) -> String {
    let all = judged
        .iter()
        .flat_map(|(name, all)| all.iter().map(move |it| (name, it)));
    let shown = all.filter(|(_, it)| is_shown(it.blame));
    shown
        .map(|(name, it)| format!("{:?}\t{name}\t{}\n", it.blame, it.account))
        .collect()
}
