//! What 1,000 `aws_iam_role`s cost: API writes to Ready, memory, and CPU per idle poll beside `tofu
//! plan` of one.
//!
//! AWS is moto on loopback. Its CPU counts for neither side.

mod support;

use std::{
    collections::BTreeMap,
    path::Path,
    process::{Command, ExitCode},
    time::Duration,
};

use support::{
    Result,
    aws::{self, TRUST_POLICY},
};
use upjet::{Json, Options, json};
use upjet_testkit::{Cluster, Group, Mark, Moto, Process, Proxy, Usage, plugin_dir, program};

const ROLES: usize = 1000;
const POLL: Duration = Duration::from_secs(45);
const PLANS: u32 = 3;

const RATIO_TARGET: f64 = 100.0;
const MEMORY_TARGET_MB: f64 = 50.0;
const WRITES_TARGET: f64 = 6.0;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if support::is_controller() {
        return Ok(aws::roles().main().await);
    }
    let cluster = Cluster::start().await?;
    let moto = Moto::start().await?;
    let plugins = plugin_dir(Group::Aws).await?;
    let proxy = Proxy::start(&moto).await?;
    let peer = tofu_plan_cpu(&plugins, proxy.provider_config()).await?;

    let mut options = Options::default();
    options.plugin_dir = Some(plugins.clone());
    support::install(&cluster, aws::roles(), &options, proxy.provider_config()).await?;
    let flags = [
        format!("--poll={POLL:?}"),
        format!("--plugin-dir={}", plugins.display()),
    ];
    let controller = support::controller(&cluster, &[&flags[0], &flags[1]])?;
    controller.wait_ready().await?;
    let start = cluster.mark();
    create_roles(&cluster).await?;
    let writes = writes_per_role(&cluster, start)?;

    let api = cluster.mark();
    let cloud = proxy.mark();
    let before = usage(&controller)?;
    tokio::time::sleep(POLL).await;
    let after = usage(&controller)?;
    let polls = proxy
        .calls_since(cloud)
        .iter()
        .filter(|call| call.action == "GetRole")
        .count() as u32;
    let [ours, plugin] =
        [0, 1].map(|process| (after[process].cpu - before[process].cpu) / polls.max(1));
    let ratio = peer.as_secs_f64() / (ours + plugin).as_secs_f64();
    let [memory, plugin_memory] = after.map(|usage| usage.rss_bytes as f64 / 1e6);
    let at_rest = cluster.writes_since(api)?.len() + proxy.writes_since(cloud).len();

    println!(
        "CPU per idle poll: {:.2?} (controller {ours:.2?}, plugin {plugin:.2?}), over {polls} polls",
        ours + plugin
    );
    println!(
        "CPU per tofu plan: {peer:.2?}, which is {ratio:.0} times as much (target {RATIO_TARGET})"
    );
    println!(
        "memory with {ROLES} roles: controller {memory:.1} MB (target {MEMORY_TARGET_MB}), plugin {plugin_memory:.0} MB"
    );
    println!("writes at rest: {at_rest} (target 0)");
    let met = ratio >= RATIO_TARGET
        && memory <= MEMORY_TARGET_MB
        && writes <= WRITES_TARGET
        && at_rest == 0;
    Ok(if met {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn create_roles(cluster: &Cluster) -> Result {
    for number in 0..ROLES {
        cluster
            .apply_value(&aws::role(&format!("role{number}")))
            .await?;
    }
    // Listing them is costly, and the last write that they cause follows within this time.
    aws::roles_up_to_date(cluster, Duration::from_secs(5)).await?;
    tokio::time::sleep(Duration::from_secs(5)).await;
    Ok(())
}

fn writes_per_role(cluster: &Cluster, start: Mark) -> Result<f64> {
    let mut counts = BTreeMap::<String, usize>::new();
    for write in cluster.writes_since(start)? {
        *counts
            .entry(
                format!("{} {} {}", write.verb, write.resource, write.subresource)
                    .trim()
                    .into(),
            )
            .or_default() += 1;
    }
    let writes = counts.values().sum::<usize>() as f64 / ROLES as f64;
    println!("API writes per role to Ready: {writes:.2} (target {WRITES_TARGET}), from {counts:?}");
    Ok(writes)
}

/// The controller's and its plugin's.
fn usage(controller: &Process) -> Result<[Usage; 2]> {
    let [plugin] = controller.children()[..] else {
        return Err("the controller should have one plugin".into());
    };
    Ok([controller.usage()?, Usage::of(plugin)?])
}

/// The CPU of one `tofu plan` that finds the same role unchanged, its plugins included.
async fn tofu_plan_cpu(plugins: &Path, provider: Json) -> Result<Duration> {
    let tofu = program(Group::Oracle, "tofu").await?;
    let dir = tempfile::tempdir()?;
    let host = std::fs::read_dir(plugins)?
        .next()
        .ok_or("the mirror is empty")??
        .file_name();
    let configuration = json!({
        "terraform": {"required_providers": {"aws": {"source": format!("{}/hashicorp/aws", host.display())}}},
        "provider": {"aws": provider},
        "resource": {"aws_iam_role": {"peer": {"name": "peer", "assume_role_policy": TRUST_POLICY, "tags": {"team": "platform"}}}},
    });
    std::fs::write(dir.path().join("main.tf.json"), configuration.to_string())?;
    let run = |arguments: &[&str]| {
        let mut command = Command::new(&tofu);
        command
            .current_dir(dir.path())
            .args(arguments)
            .arg("-input=false");
        Process::run(command)
    };
    run(&["init", &format!("-plugin-dir={}", plugins.display())]).await?;
    run(&["apply", "-auto-approve"]).await?;
    let before = support::finished_children_cpu(std::process::id())?;
    for _ in 0..PLANS {
        run(&["plan", "-detailed-exitcode"]).await?;
    }
    Ok((support::finished_children_cpu(std::process::id())? - before) / PLANS)
}
