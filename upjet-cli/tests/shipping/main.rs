//! The commands that ship a provider, with the real random plugin, API server and OCI tool.

mod package;
mod permissions;
mod push;
mod upgrade;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use tempfile::TempDir;
use upjet::Json;
use upjet_testkit::{Group, plugin_dir};

/// A directory with a `provider.yaml` for `provider-NAME`, under `NAME.example.org`.
struct Project {
    name: &'static str,
    dir: TempDir,
    plugins: PathBuf,
}

impl Project {
    async fn new(name: &'static str, resources: &str) -> Self {
        let project = Self {
            name,
            dir: TempDir::new().unwrap(),
            plugins: plugin_dir(Group::Base).await.unwrap(),
        };
        project.serve(resources);
        project
    }

    fn serve(&self, resources: &str) {
        let name = self.name;
        let header = format!(
            "name: provider-{name}\nrootGroup: {name}.example.org\nterraform: {{source: hashicorp/random}}"
        );
        self.write(
            "provider.yaml",
            format!("{header}\nresources: {resources}\n"),
        );
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
        command
            .current_dir(&self.dir)
            .args(arguments.split(' '))
            .arg("--plugin-dir")
            .arg(&self.plugins);
        command
    }

    /// The controller, with no listener that two tests could contend for.
    fn controller(&self, kubeconfig: &std::path::Path) -> Command {
        let mut command =
            self.command("run --metrics-bind-address=0 --health-probe-bind-addr=127.0.0.1:0");
        command.arg("--kubeconfig").arg(kubeconfig);
        command
    }

    fn succeed(&self, arguments: &str) -> String {
        stdout(&mut self.command(arguments))
    }

    /// The stdout and stderr of a command that must fail.
    fn fail(&self, arguments: &str) -> (String, String) {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(arguments).output().unwrap();
        assert!(!status.success(), "{arguments} succeeded");
        (
            String::from_utf8(stdout).unwrap(),
            String::from_utf8(stderr).unwrap(),
        )
    }

    fn documents(&self, name: &str) -> Vec<Json> {
        upjet::yaml::read(&self.path(name), 10).unwrap()
    }
}

fn stdout(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}
