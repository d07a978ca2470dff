//! What a large provider costs, with the real AWS plugin: cached states, many provider configs and
//! many kinds.
//!
//! AWS is moto on loopback. Name `states`, `configs` or `kinds` to run only that part.

mod support;

use std::{
    path::Path,
    process::ExitCode,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use support::{
    Result,
    aws::{self, TRUST_POLICY},
};
use upjet::{
    Definition, Options, PluginSource, Provider, Settings, json,
    model::{Credentials, Selection},
};
use upjet_core::Digest;
use upjet_state::{Cached, StateCache};
use upjet_testkit::{Cluster, Group, Moto, Process, Proxy, Usage, object, plugin_dir};

const ROLE: &str = "aws_iam_role";
const STATES: usize = 10_000;
const KINDS: usize = 1000;
const POLL: Duration = Duration::from_secs(20);
/// A file, beside the kubeconfig, with the types that the controller is to serve if not roles.
const TYPES: &str = "types";

fn many_kinds<'a>(types: impl IntoIterator<Item = &'a str>) -> Definition {
    let definition = Definition::new("provider-aws", "aws.example.org").plugin("hashicorp/aws");
    // Some types, such as `…_tag` and `…_tags`, would share a plural.
    types
        .into_iter()
        .enumerate()
        .fold(definition, |definition, (number, name)| {
            definition.resource_named(name, Settings::new().kind(&format!("Kind{number}")))
        })
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if support::is_controller() {
        let kubeconfig = std::env::args()
            .skip_while(|flag| flag != "--kubeconfig")
            .nth(1)
            .ok_or("no kubeconfig")?;
        let types = std::fs::read_to_string(Path::new(&kubeconfig).with_file_name(TYPES));
        return Ok(types
            .map_or_else(|_| aws::roles(), |types| many_kinds(types.lines()))
            .main()
            .await);
    }
    let mut options = Options::default();
    options.plugin_dir = Some(plugin_dir(Group::Aws).await?);
    let parts: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let wanted = |part: &str| parts.is_empty() || parts.iter().any(|word| word == part);
    if wanted("states") {
        states(&options).await?;
    }
    if wanted("configs") {
        for (count, max_plugins) in [(1, 16), (10, 16), (50, 50), (50, 16)] {
            configs(&options, count, max_plugins).await?;
        }
    }
    if wanted("kinds") {
        kinds(&options).await?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Caches the state that the plugin reads for one role, under many names.
async fn states(options: &Options) -> Result {
    let moto = Moto::start().await?;
    let name = "platform-role-00000";
    let role = [
        ("RoleName", name),
        ("AssumeRolePolicyDocument", TRUST_POLICY),
        ("Tags.member.1.Key", "team"),
        ("Tags.member.1.Value", "platform"),
    ];
    moto.query("iam", "CreateRole", &role).await?;
    let plugin = PluginSource::from("hashicorp/aws").open(options)?;
    let schema = plugin
        .schema(&Selection::resources([ROLE]))
        .await?
        .resources[ROLE]
        .clone();
    let session = plugin
        .configure(&Arc::new(Credentials::new(moto.provider_config())))
        .await?;
    let instance = session
        .read(&schema, &session.import(&schema, name).await?)
        .await?;
    instance
        .state
        .get("arn")
        .as_str()
        .ok_or("the plugin did not find the role")?;

    let cache = StateCache::default();
    let before = Usage::of(std::process::id())?.rss_bytes;
    for number in 0..STATES {
        cache.put(
            &format!("{number:036}"),
            Cached::new(&schema, &instance, name, Digest::default())?,
        );
    }
    let grown = Usage::of(std::process::id())?
        .rss_bytes
        .saturating_sub(before);
    let [held, grown] = [cache.bytes() as f64 / 1e6, grown as f64 / 1e6];
    println!("{STATES} role states: {held:.1} MB in the cache; the process grew by {grown:.1} MB");
    drop(session);
    plugin.shutdown().await;
    Ok(())
}

/// One role for each of `count` accounts.
async fn configs(options: &Options, count: usize, max_plugins: usize) -> Result {
    let cluster = Cluster::start().await?;
    let moto = Moto::start().await?;
    let proxy = Proxy::start(&moto).await?;
    support::install(&cluster, aws::roles(), options, proxy.provider_config()).await?;
    for name in (0..count).map(|number| format!("account{number}")) {
        let mut config = object("aws.example.org/v1beta1", "ProviderConfig", "", &name);
        config["spec"] =
            json!({"credentials": {"source": "None"}, "configuration": proxy.provider_config()});
        config["spec"]["configuration"]["secret_key"] = format!("fake-{name}").into();
        cluster.apply_value(&config).await?;
        let mut role = aws::role(&name);
        role["spec"]["providerConfigRef"] = json!({"name": name});
        cluster.apply_value(&role).await?;
    }
    let began = Instant::now();
    let controller = start(&cluster, options, max_plugins)?;
    aws::roles_up_to_date(&cluster, Duration::from_millis(250)).await?;
    let ready = began.elapsed();

    let mark = proxy.mark();
    let before = cpu_with_plugins(&controller)?;
    tokio::time::sleep(2 * POLL).await;
    let polls = proxy
        .calls_since(mark)
        .iter()
        .filter(|call| call.action == "GetRole")
        .count();
    let cpu = cpu_with_plugins(&controller)?.saturating_sub(before) / polls.max(1) as u32;
    println!(
        "{count} configs, --max-plugins={max_plugins}: Ready after {ready:.1?}; {:.0} MB in {} plugins and the \
         controller; {cpu:.1?} of CPU for each of {polls} polls",
        shared_megabytes(&controller),
        controller.children().len(),
    );
    Ok(())
}

async fn kinds(options: &Options) -> Result {
    let plugin = PluginSource::from("hashicorp/aws").open(options)?;
    let all = plugin.schema(&Selection::everything()).await?.resources;
    plugin.shutdown().await;
    // A few of these have schemas that no API server accepts.
    let types: Vec<_> = all
        .keys()
        .map(String::as_str)
        .filter(|name| !name.contains("quicksight") && !name.contains("waf"))
        .collect();
    let types = &types[..KINDS];
    let cluster = Cluster::start().await?;
    let resolved = many_kinds(types.iter().copied()).resolve(options).await?;
    resolved.shutdown().await;
    let crds = resolved.crds()?;
    stream::iter(&crds)
        .map(|crd| cluster.apply_value(crd))
        .buffer_unordered(8)
        .map_ok(drop)
        .try_collect::<()>()
        .await?;

    std::fs::write(
        cluster.controller_kubeconfig().with_file_name(TYPES),
        types.join("\n"),
    )?;
    let began = Instant::now();
    let controller = start(&cluster, options, 1)?;
    controller.wait_ready().await?;
    let started = began.elapsed();
    let cpu = cpu_with_plugins(&controller)?;
    tokio::time::sleep(Duration::from_secs(30)).await;
    println!(
        "{KINDS} kinds ({} CRDs): serving after {started:.1?} and {cpu:.1?} of CPU; idle, the controller holds {:.0} MB, \
         and {:.0} MB with its {} plugins",
        crds.len(),
        controller.usage()?.rss_bytes as f64 / 1e6,
        shared_megabytes(&controller),
        controller.children().len(),
    );
    Ok(())
}

fn start(cluster: &Cluster, options: &Options, max_plugins: usize) -> Result<Process> {
    let plugins = format!(
        "--plugin-dir={}",
        options.plugin_dir.as_ref().ok_or("no plugins")?.display()
    );
    support::controller(
        cluster,
        &[
            &plugins,
            &format!("--poll={POLL:?}"),
            &format!("--max-plugins={max_plugins}"),
        ],
    )
}

/// The CPU of the controller and of all its plugins, running or ended.
fn cpu_with_plugins(controller: &Process) -> Result<Duration> {
    let running = controller
        .children()
        .into_iter()
        .filter_map(|pid| Usage::of(pid).ok())
        .map(|usage| usage.cpu);
    Ok(running.sum::<Duration>()
        + controller.usage()?.cpu
        + support::finished_children_cpu(controller.pid())?)
}

/// Their memory, with the pages that processes share, such as the plugin's code, counted once.
fn shared_megabytes(controller: &Process) -> f64 {
    let proportional_kib = |pid: u32| {
        let rollup = std::fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        rollup
            .split_once("Pss:")?
            .1
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    controller
        .children()
        .into_iter()
        .chain([controller.pid()])
        .filter_map(proportional_kib)
        .sum::<f64>()
        * 1024.0
        / 1e6
}
