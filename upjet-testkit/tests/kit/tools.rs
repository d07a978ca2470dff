//! Finding and installing programs. A script stands in for the installer, so that it can fail half
//! way.

use std::{fs, os::unix::fs::PermissionsExt};

use upjet_testkit::{Group, Process, Result, plugin, program};

use crate::{is_rerun, rerun};

/// Its seventh argument is the prefix. It counts its runs, and fails the first after writing the
/// program.
const INSTALLER: &str = r#"#!/bin/sh
PATH=/usr/bin:/bin
mkdir -p "$7/bin" && cp "$0" "$7/bin/tofu"
echo >> "$0.runs"
[ "$(wc -l < "$0.runs")" -gt 1 ]
"#;

#[tokio::test]
async fn only_a_finished_install_counts() -> Result<()> {
    if is_rerun() {
        let (first, second) = tokio::join!(
            program(Group::Oracle, "tofu"),
            program(Group::Oracle, "tofu")
        );
        assert!(first?.ends_with("upjet-testkit/oracle/bin/tofu") && second?.is_file());
        return Ok(());
    }
    let dir = tempfile::TempDir::with_prefix("with spaces ").unwrap();
    let find_tofu = || {
        let mut command = rerun("tools::only_a_finished_install_counts");
        command
            .env("PATH", dir.path())
            .env("XDG_CACHE_HOME", dir.path())
            .env_remove("UPJET_TESTKIT_CACHE");
        Process::run(command)
    };
    let error = find_tofu().await.unwrap_err().to_string();
    assert!(
        error.contains("none of micromamba, mamba and conda is on PATH"),
        "{error}"
    );

    let installer = dir.path().join("conda");
    fs::write(&installer, INSTALLER).unwrap();
    fs::set_permissions(&installer, fs::Permissions::from_mode(0o755)).unwrap();
    let error = find_tofu().await.unwrap_err().to_string();
    assert!(
        error.contains("installing from conda-forge failed"),
        "{error}"
    );

    find_tofu().await?;
    assert_eq!(
        fs::read_to_string(dir.path().join("conda.runs")).unwrap(),
        "\n\n",
        "one failure, then one success"
    );
    Ok(())
}

#[tokio::test]
async fn plugins_are_found_by_name() -> Result<()> {
    assert!(plugin(Group::Base, "random").await?.is_file());
    let error = plugin(Group::Base, "rand").await.unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with("there is no terraform-provider-rand in "),
        "{error}"
    );
    Ok(())
}
