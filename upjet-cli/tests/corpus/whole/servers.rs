//! Keycloak, which is too heavy for the test kit.

use std::{process::Command, time::Duration};

use upjet_testkit::{Process, eventually_within, free_port, http_get};

use super::folder_in;
use crate::Result;

/// An empty server on a loopback port, with the login that upstream's demos use.
pub(super) struct Keycloak {
    pub port: u16,
    _process: Process,
}

impl Keycloak {
    pub(super) async fn start(flags: &[&str]) -> Result<Self> {
        let port = free_port()?;
        let mut command = Command::new(folder_in("UPJET_KEYCLOAK")?.join("bin/kc.sh"));
        command
            .args(["start-dev", "--db=dev-mem", "--cache=local"])
            .args(["--http-host=127.0.0.1", &format!("--http-port={port}")])
            .args(flags)
            .env("KC_BOOTSTRAP_ADMIN_USERNAME", "admin")
            .env("KC_BOOTSTRAP_ADMIN_PASSWORD", "admin");
        let process = Process::spawn(command)?;
        let url = format!("http://127.0.0.1:{port}/realms/master");
        eventually_within(Duration::from_secs(300), "Keycloak", || async {
            process.check_running()?;
            match http_get(&url).await?.status {
                200 => Result::Ok(()),
                status => Err(format!("the status is {status}").into()),
            }
        })
        .await?;
        Ok(Self {
            port,
            _process: process,
        })
    }
}
