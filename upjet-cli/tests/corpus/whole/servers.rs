//! Servers that only these tests need, and that the test kit therefore lacks.

use std::{net::TcpListener, process::Command, time::Duration};

use serde_json::{Value as Json, json};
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

/// An empty Consul with access control, on loopback ports.
pub(super) struct Consul {
    port: u16,
    _process: Process,
}

impl Consul {
    const TOKEN: &str = "2b778dd9-f5f1-6f29-b4b4-9a5fa948757a";

    pub(super) async fn start() -> Result<Self> {
        let port = free_port()?;
        // The kit reserves its ports by UDP, which gossip needs too.
        let gossip = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let settings = format!(
            "disable_update_check = true\n\
             ports {{ http = {port}, server = {}, serf_lan = {gossip}, serf_wan = -1, grpc = {}, dns = -1 }}\n\
             acl {{ enabled = true, tokens {{ master = {:?} }} }}",
            free_port()?,
            free_port()?,
            Self::TOKEN,
        );
        let mut command = Command::new("consul");
        command.args(["agent", "-dev", "-bind=127.0.0.1", "-hcl", &settings]);
        let process = Process::spawn(command)?;
        process.wait_for_output("Synced node info").await?;
        Ok(Self {
            port,
            _process: process,
        })
    }

    pub(super) fn provider_config(&self) -> Json {
        json!({"address": format!("127.0.0.1:{}", self.port), "token": Self::TOKEN})
    }
}
