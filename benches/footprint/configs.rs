//! One busy provider config, and hundreds of small ones.

use std::{
    collections::HashMap,
    ops::Range,
    time::{Duration, Instant},
};

use tokio::time::sleep;
use upjet::{
    Options, json,
    kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use upjet_testkit::{Cluster, Moto, Process, Proxy, TIMEOUT, object};

use crate::{
    launch::start_roles,
    support::{self, Result, aws},
    usage::{cpu_with_plugins, shared_megabytes},
};

const ROLES_PER_CONFIG: usize = 5;
const BUSY_ROLES: usize = 100;
const EDITS: usize = 100;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(200);

struct Accounts {
    cluster: Cluster,
    proxy: Proxy,
    _moto: Moto,
}

/// What was seen while nothing changed.
struct Rest {
    peak_megabytes: f64,
    peak_plugins: usize,
    cpu: Duration,
    /// When each role was read, from the start of the rest.
    reads: HashMap<String, Vec<Duration>>,
}

/// One config whose roles are polled all the time.
pub(crate) async fn one_busy(options: &Options) -> Result {
    let accounts = Accounts::start(options).await?;
    for number in 0..BUSY_ROLES {
        accounts
            .cluster
            .apply_value(&aws::role(&format!("role{number}")))
            .await?;
    }
    let controller = start_roles(&accounts.cluster, options, &["--poll=10s"])?;
    aws::roles_up_to_date(&accounts.cluster, Duration::from_secs(1)).await?;
    let rest = accounts.rest(&controller, Duration::from_secs(40)).await?;
    let polls = rest.reads.values().flatten().count();
    println!(
        "1 config with {BUSY_ROLES} roles: at most {:.0} MB; {:.1?} of CPU for each of \
         {polls} polls",
        rest.peak_megabytes,
        rest.cpu / polls.max(1) as u32,
    );
    Ok(())
}

/// New configs, polled so often that their rounds take most of a core.
pub(crate) async fn often_polled(options: &Options) -> Result {
    let accounts = Accounts::start(options).await?;
    let poll = Duration::from_mins(2);
    accounts.add(100, false).await?;
    let controller = accounts.serve(options, &["--poll=2m"]).await?;
    let rest = accounts.rest(&controller, poll.mul_f64(2.1)).await?;
    let on_time = rest.reads.values().filter(|reads| is_on_time(reads, poll));
    println!(
        "100 configs, --poll=2m: {} of {} roles were read on time in both of two intervals",
        on_time.count(),
        100 * ROLES_PER_CONFIG
    );
    Ok(())
}

pub(crate) async fn many(options: &Options) -> Result {
    let accounts = Accounts::start(options).await?;
    accounts.add(200, true).await?;
    let controller = accounts.serve(options, &[]).await?;
    let rest = accounts.rest(&controller, options.poll).await?;
    let rounds = rest.reads.values().flatten().count() / ROLES_PER_CONFIG;
    println!(
        "200 configs: at most {:.0} MB and {} plugins; {} roles read; {:.2?} of CPU for each of \
         {rounds} rounds",
        rest.peak_megabytes,
        rest.peak_plugins,
        rest.reads.len(),
        rest.cpu / rounds.max(1) as u32,
    );
    let mut waits = accounts.edit_each(0..EDITS).await?;
    waits.sort();
    println!(
        "from an edit to its backend call, with no process running: median {:.2?}, p99 {:.2?}, \
         longest {:.2?}",
        waits[EDITS / 2],
        waits[EDITS * 99 / 100 - 1],
        waits[EDITS - 1]
    );
    Ok(())
}

/// Whether two reads came, and none more than 5% late, which is the jitter of any poll.
fn is_on_time(reads: &[Duration], poll: Duration) -> bool {
    let earlier = [Duration::ZERO].into_iter().chain(reads.iter().copied());
    let mut gaps = reads
        .iter()
        .zip(earlier)
        .map(|(read, before)| *read - before);
    reads.len() >= 2 && gaps.all(|gap| gap <= poll.mul_f64(1.05))
}

impl Accounts {
    async fn start(options: &Options) -> Result<Self> {
        let cluster = Cluster::start().await?;
        let moto = Moto::start().await?;
        let proxy = Proxy::start(&moto).await?;
        support::install(&cluster, aws::roles(), options, proxy.provider_config()).await?;
        Ok(Self {
            cluster,
            proxy,
            _moto: moto,
        })
    }

    /// Configs that `were_ready`, as after a restart, are spared the plugin's check.
    async fn add(&self, count: usize, were_ready: bool) -> Result {
        for account in (0..count).map(|number| format!("account{number}")) {
            let mut block = self.proxy.provider_config();
            block["access_key"] = format!("fake-{account}").into();
            let mut config = object("aws.example.org/v1beta1", "ProviderConfig", "", &account);
            config["spec"] = json!({"credentials": {"source": "None"}, "configuration": block});
            self.cluster.apply_value(&config).await?;
            if were_ready {
                self.mark_ready(&account).await?;
            }
            for number in 0..ROLES_PER_CONFIG {
                let mut role = aws::role(&format!("{account}-{number}"));
                role["spec"]["providerConfigRef"] = json!({"name": account});
                self.cluster.apply_value(&role).await?;
            }
        }
        Ok(())
    }

    async fn mark_ready(&self, name: &str) -> Result {
        let kind = GroupVersionKind::gvk("aws.example.org", "v1beta1", "ProviderConfig");
        let configs =
            Api::<DynamicObject>::all_with(self.cluster.client(), &ApiResource::from_gvk(&kind));
        let ready = json!({
            "type": "Ready",
            "status": "True",
            "reason": "Available",
            "observedGeneration": 1,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        });
        let patch = Patch::Merge(json!({"status": {"conditions": [ready]}}));
        configs
            .patch_status(name, &PatchParams::default(), &patch)
            .await?;
        Ok(())
    }

    /// Starts a controller, and waits until the roles are ready and it has come to rest.
    async fn serve(&self, options: &Options, flags: &[&str]) -> Result<Process> {
        let began = Instant::now();
        let controller = start_roles(&self.cluster, options, flags)?;
        aws::roles_up_to_date(&self.cluster, Duration::from_secs(5)).await?;
        println!("all roles were Ready after {:.0?}", began.elapsed());
        // The processes of configs that were in demand stay for a minute.
        sleep(Duration::from_secs(65)).await;
        Ok(controller)
    }

    async fn rest(&self, controller: &Process, length: Duration) -> Result<Rest> {
        let cpu_before = cpu_with_plugins(controller)?;
        let mut rest = Rest {
            peak_megabytes: 0.0,
            peak_plugins: 0,
            cpu: Duration::ZERO,
            reads: HashMap::new(),
        };
        let began = Instant::now();
        let mark = self.proxy.mark();
        let mut counted = 0;
        while began.elapsed() < length {
            sleep(SAMPLE_INTERVAL).await;
            rest.peak_megabytes = rest.peak_megabytes.max(shared_megabytes(controller));
            rest.peak_plugins = rest.peak_plugins.max(controller.children().len());
            let calls = self.proxy.calls_since(mark);
            for call in calls[counted..].iter().filter(|it| it.action == "GetRole") {
                let reads = rest.reads.entry(call.body.clone()).or_default();
                reads.push(began.elapsed());
            }
            counted = calls.len();
        }
        rest.cpu = cpu_with_plugins(controller)?.saturating_sub(cpu_before);
        Ok(rest)
    }

    /// Edits a role of each account, and returns how long each took to reach the backend.
    async fn edit_each(&self, numbers: Range<usize>) -> Result<Vec<Duration>> {
        let mut waits = Vec::new();
        for account in numbers.map(|number| format!("account{number}")) {
            let key = format!("fake-{account}");
            let mark = self.proxy.mark();
            let began = Instant::now();
            let edit = json!({"spec": {"forProvider": {"description": "edited"}}});
            self.cluster
                .patch(&aws::role(&format!("{account}-0")), edit)
                .await?;
            while !self
                .proxy
                .calls_since(mark)
                .iter()
                .any(|it| it.access_key == key)
            {
                if began.elapsed() > TIMEOUT {
                    return Err(format!("the edit of {account} caused no call").into());
                }
                sleep(Duration::from_millis(5)).await;
            }
            waits.push(began.elapsed());
            sleep(Duration::from_millis(500)).await;
        }
        Ok(waits)
    }
}
