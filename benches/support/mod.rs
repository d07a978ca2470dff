//! Runs a benchmark's own program again as the controller, so that it can be measured as a process.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub(crate) mod aws;
pub(crate) mod cloud;
pub(crate) mod edits;
pub(crate) mod fleet;
pub(crate) mod network;
pub(crate) mod pace;

use std::{path::Path, process::Command, time::Duration};

use upjet::{Definition, Json, Options, json};
use upjet_testkit::{Cluster, Process, object};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

pub(crate) const CONTROLLER: &str = "UPJET_BENCH_CONTROLLER";

/// The flags that put a controller's metrics and probes on free loopback ports.
pub(crate) const OWN_PORTS: [&str; 2] = [
    "--metrics-bind-address=127.0.0.1:0",
    "--health-probe-bind-addr=127.0.0.1:0",
];

/// The limit on each wait.
pub(crate) const WAIT_LIMIT: Duration = Duration::from_secs(900);

/// Fails unless the run did what its figures claim.
pub(crate) fn require(holds: bool, expected: &str) -> Result {
    if holds {
        Ok(())
    } else {
        Err(format!("the trial is void: expected {expected}").into())
    }
}

/// Whether [`controller_command`] started this process.
pub(crate) fn is_controller() -> bool {
    std::env::var_os(CONTROLLER).is_some()
}

/// Installs the CRDs of `definition`, and a default provider config with this provider block.
pub(crate) async fn install(
    cluster: &Cluster,
    definition: Definition,
    options: &Options,
    block: Json,
) -> Result {
    let resolved = definition.resolve(options).await?;
    resolved.shutdown().await;
    let mut config = object(
        &format!("{}/v1beta1", resolved.catalog().root_group),
        "ProviderConfig",
        "",
        "default",
    );
    config["spec"] = json!({"credentials": {"source": "None"}, "configuration": block});
    for manifest in resolved.crds()?.iter().chain([&config]) {
        cluster.apply_value(manifest).await?;
    }
    Ok(())
}

/// Starts a controller with these flags, and with metrics and probes on ports of its own.
pub(crate) fn controller(cluster: &Cluster, flags: &[&str]) -> Result<Process> {
    let mut command = controller_command(&std::env::current_exe()?, cluster);
    command.args(OWN_PORTS).args(flags);
    Ok(Process::spawn(command)?)
}

/// The command that runs a benchmark's `program` as the controller of `cluster`.
pub(crate) fn controller_command(program: &Path, cluster: &Cluster) -> Command {
    let mut command = Command::new(program);
    command.env(CONTROLLER, "1");
    command
        .arg("--kubeconfig")
        .arg(cluster.controller_kubeconfig());
    command
}

/// The user and system time of every descendant that process `pid` has waited for.
pub(crate) fn finished_children_cpu(pid: u32) -> Result<Duration> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat
        .rsplit_once(") ")
        .ok_or("malformed")?
        .1
        .split(' ')
        .skip(13)
        .take(2);
    // Linux reports these in hundredths of a second.
    Ok(Duration::from_millis(
        10 * fields
            .map(str::parse::<u64>)
            .sum::<std::result::Result<u64, _>>()?,
    ))
}
