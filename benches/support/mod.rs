//! Runs a benchmark's own program again as the controller, so that it can be measured as a process.

use std::process::Command;

use upjet::{Definition, Json, Options, json};
use upjet_testkit::{Cluster, Process, object};

pub(crate) type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const CONTROLLER: &str = "UPJET_BENCH_CONTROLLER";

/// Whether [`controller`] started this process.
pub(crate) fn is_controller() -> bool {
    std::env::var_os(CONTROLLER).is_some()
}

/// Installs the CRDs of `definition`, and a default provider config with this provider block.
pub(crate) async fn install(cluster: &Cluster, definition: Definition, options: &Options, block: Json) -> Result {
    let resolved = definition.resolve(options).await?;
    resolved.shutdown().await;
    let mut config = object(&format!("{}/v1beta1", resolved.catalog().root_group), "ProviderConfig", "", "default");
    config["spec"] = json!({"credentials": {"source": "None"}, "configuration": block});
    for manifest in resolved.crds()?.iter().chain([&config]) {
        cluster.apply_value(manifest).await?;
    }
    Ok(())
}

/// Starts a controller with these flags.
pub(crate) fn controller(cluster: &Cluster, flags: &[&str]) -> Result<Process> {
    let mut command = Command::new(std::env::current_exe()?);
    command.env(CONTROLLER, "1").arg("--kubeconfig").arg(cluster.controller_kubeconfig());
    command.args(["--metrics-bind-address=0", "--health-probe-bind-addr=0"]).args(flags);
    Ok(Process::spawn(command)?)
}
