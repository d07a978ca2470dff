use std::process::Command;

use serde_json::json;
use upjet_e2e::Result;
use upjet_testkit::{Group, Process, Signal, plugin};

use crate::provider;

const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

#[tokio::test]
async fn a_kind_is_served_from_the_time_that_its_crd_is_installed() -> Result {
    let mut rig = provider("random", "resources:\n  random_pet: {}\n")
        .start()
        .await?;
    let config = rig.dir.path().join("provider.yaml");
    std::fs::write(
        &config,
        std::fs::read_to_string(&config)? + "  random_uuid: {}\n",
    )?;
    rig.restart().await?;
    rig.settled(&rig.apply("random/Pet", "early", json!({})).await?)
        .await?;

    let mut generate = rig.command("run");
    generate.arg("--print-crds");
    rig.cluster.apply(&Process::run(generate).await?).await?;
    rig.settled(&rig.apply("random/UUID", "late", json!({})).await?)
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_low_soft_limit_on_open_files_does_not_limit_the_watches() -> Result {
    let mut rig = provider(
        "random",
        "resources: {random_pet: {}, random_id: {}, random_uuid: {}}",
    )
    .start()
    .await?;
    rig.stop(Signal::Term).await?;
    let run = rig.command("run");
    let mut limited = Command::new("sh");
    limited
        .args(["-c", r#"ulimit -Sn 20 && exec "$0" "$@""#])
        .arg(run.get_program());
    limited.args(run.get_args()).args(&rig.flags);
    rig.controller = Process::spawn(limited)?;
    rig.settled(&rig.apply("random/Pet", "roomy", json!({})).await?)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_plugin_that_is_running_already_is_used_and_left_running() -> Result {
    let mut rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let mut command = Command::new(plugin(Group::Base, "random").await?);
    command
        .env("TF_PLUGIN_MAGIC_COOKIE", COOKIE)
        .env("PLUGIN_UNIX_SOCKET_DIR", rig.dir.path());
    let sidecar = Process::spawn(command)?;
    // A plugin announces its address on stdout, as the protocol requires.
    sidecar.wait_for_output("|grpc|").await?;
    let output = sidecar.output();
    std::fs::write(
        rig.dir.path().join("address"),
        output.lines().find(|line| line.contains("|grpc|")).unwrap(),
    )?;
    let config = rig.dir.path().join("provider.yaml");
    std::fs::write(
        &config,
        std::fs::read_to_string(&config)?.replace("{source:", "{attach: address, source:"),
    )?;

    rig.restart().await?;
    rig.settled(&rig.apply("random/Pet", "attached", json!({})).await?)
        .await?;
    assert_eq!(rig.controller.children(), [0; 0]);
    rig.stop(Signal::Term).await?;
    Ok(sidecar.check_running()?)
}
