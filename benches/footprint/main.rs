//! What a large provider costs, with the real AWS plugin: cached states, many provider configs,
//! many kinds and a large state file.
//!
//! AWS is moto on loopback. Name `states`, `busy`, `often`, `configs`, `kinds` or `import` to run
//! only that part.

mod configs;
mod state_file;
#[path = "../support/mod.rs"]
mod support;
mod usage;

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
    Definition, Options, PluginSource, Provider, Settings,
    model::{Credentials, Selection},
};
use upjet_core::Digest;
use upjet_state::{Cached, StateCache};
use upjet_testkit::{Cluster, Group, Moto, Process, Usage, plugin_dir};
use usage::{cpu_with_plugins, shared_megabytes};

const ROLE: &str = "aws_iam_role";
const STATES: usize = 10_000;
const KINDS: usize = 1000;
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
    if support::is_controller() && std::env::args().any(|it| it == "--from-state") {
        return Ok(Definition::from_file("provider.yaml")?.main().await);
    }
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
    if wanted("busy") {
        configs::one_busy(&options).await?;
    }
    if wanted("often") {
        configs::often_polled(&options).await?;
    }
    if wanted("configs") {
        configs::many(&options).await?;
    }
    if wanted("kinds") {
        kinds(&options).await?;
    }
    if wanted("import") {
        state_file::import(&options).await?;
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
    let controller = start(&cluster, options, &[])?;
    controller.wait_ready().await?;
    let started = began.elapsed();
    let cpu = cpu_with_plugins(&controller)?;
    tokio::time::sleep(Duration::from_secs(30)).await;
    println!(
        "{KINDS} kinds ({} CRDs): serving after {started:.1?} and {cpu:.1?} of CPU; idle, the \
         controller holds {:.0} MB, and {:.0} MB with its {} plugins",
        crds.len(),
        controller.usage()?.rss_bytes as f64 / 1e6,
        shared_megabytes(&controller),
        controller.children().len(),
    );
    Ok(())
}

/// Starts a controller with the default flags, but for `flags`.
fn start(cluster: &Cluster, options: &Options, flags: &[&str]) -> Result<Process> {
    let dir = options.plugin_dir.as_ref().ok_or("no plugins")?;
    let plugins = format!("--plugin-dir={}", dir.display());
    support::controller(cluster, &[flags, &[&plugins]].concat())
}
