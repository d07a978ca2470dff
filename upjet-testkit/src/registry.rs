//! An OCI registry.

use std::process::Command;

use tempfile::TempDir;

use crate::{Group, Process, Result, free_port, net::retry_port_races, program, scratch};

/// A registry on a loopback port, which speaks plain HTTP and asks for no login.
#[derive(Debug)]
pub struct Registry {
    address: String,
    _process: Process,
    dir: TempDir,
}

impl Registry {
    /// Starts an empty one.
    pub async fn start() -> Result<Self> {
        retry_port_races(|| async {
            let dir = scratch::dir("registry")?;
            let port = free_port()?;
            let address = format!("127.0.0.1:{port}");
            let mut command = Command::new(program(Group::Oci, "crane").await?);
            command.args(["registry", "serve", "--address", &address, "--disk"]);
            command.arg(dir.path());
            let process = Process::spawn(command)?;
            process.wait_listening(port).await?;
            Ok(Self {
                address,
                _process: process,
                dir,
            })
        })
        .await
    }

    /// The host and port that its images' names start with.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// Runs crane with these arguments, and without the user's logins. Returns its output.
    pub async fn crane(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(program(Group::Oci, "crane").await?);
        command
            .args(arguments)
            .env("DOCKER_CONFIG", self.dir.path());
        Process::run(command).await
    }
}
