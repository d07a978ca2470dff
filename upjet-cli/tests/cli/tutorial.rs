//! Runs the commands of `docs/tutorial.md`, with a mirror on loopback in place of the registry.

use std::{env, fs, path::PathBuf, process::Command, time::Duration};

use upjet::PluginLock;
use upjet_e2e::Result;
use upjet_testkit::{Cluster, Group, Process, Vault, plugin, program};

use crate::web::{Web, zipped};

const TUTORIAL: &str = include_str!("../../../docs/tutorial.md");
const LIMIT: Duration = Duration::from_mins(8);

#[tokio::test]
async fn the_tutorial_works_as_it_is_written() -> Result {
    let (cluster, vault, web) = (
        Cluster::shared().await?,
        Vault::start().await?,
        Web::start(),
    );
    let binary = fs::read(plugin(Group::Vault, "vault").await?)?;
    let archive = zipped(&[("terraform-provider-vault_v5.9.0", &binary)], |_| {});
    web.mirror("registry.opentofu.org/hashicorp/vault", "5.9.0", archive);

    let blocks = TUTORIAL.split("```sh\n").skip(1);
    let script: String = blocks
        .filter_map(|block| block.split("```").next())
        .collect();
    let home = tempfile::tempdir()?;
    let programs = [
        PathBuf::from(env!("CARGO_BIN_EXE_upjet")),
        cluster.kubectl().into(),
        program(Group::Oracle, "tofu").await?,
    ];
    let folders = programs.iter().map(|it| it.with_file_name(""));
    let path = env::join_paths(folders.chain(env::split_paths(&env::var("PATH")?)))?;
    let mut command = Command::new("bash");
    command.args([
        "-euxo",
        "pipefail",
        "-c",
        &format!("trap 'jobs -p | xargs -r kill || true; wait' EXIT\n{script}"),
    ]);
    command
        .current_dir(&home)
        .env_clear()
        .env("PATH", path)
        .env("HOME", home.path());
    command.env("KUBECONFIG", cluster.kubeconfig()).envs([
        ("VAULT_ADDR", vault.url()),
        (
            "VAULT_TOKEN",
            vault.provider_config()["token"]
                .as_str()
                .ok_or("no token")?,
        ),
        ("UPJET_PLUGIN_MIRROR", &web.url()),
        ("METRICS_BIND_ADDRESS", "127.0.0.1:0"),
        ("HEALTH_PROBE_BIND_ADDRESS", "127.0.0.1:0"),
    ]);
    let start = vault.mark();
    let shell = Process::spawn(command)?;
    let (status, output) = (shell.wait(LIMIT).await?, shell.output());
    assert!(status.success(), "{output}");

    for shown in TUTORIAL
        .split("```text\n")
        .skip(1)
        .filter_map(|it| it.split("```").next())
    {
        assert!(
            output.contains(shown.trim_end()),
            "no {shown:?} in:\n{output}"
        );
    }
    let role = vault
        .read("auth/machines/role/web")
        .await?
        .ok_or("no role")?;
    assert_eq!(role["token_policies"][0], "reader");
    let writes = vault.writes_since(start)?;
    assert_eq!(
        writes
            .iter()
            .filter(|it| it.contains("generate/root"))
            .count(),
        1,
        "{writes:?}"
    );

    // OpenTofu has hashed the same package for its own lock.
    let folder = home.path().join("tutorial");
    let lock = PluginLock::read(&folder.join("provider.lock"))?.ok_or("no lock")?;
    let theirs = fs::read_to_string(folder.join("legacy/.terraform.lock.hcl"))?;
    assert!(
        lock.hashes
            .iter()
            .any(|it| it.starts_with("h1:") && theirs.contains(it)),
        "{theirs}"
    );
    Ok(())
}
