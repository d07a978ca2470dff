//! A working directory to run `upjet` in.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use tempfile::TempDir;
use upjet_testkit::{Group, plugin_dir};

pub(crate) const PETS: &str = "\
name: provider-random
rootGroup: random.example.org
terraform:
  source: hashicorp/random
resources:
  random_pet: {group: names}
  random_id: {group: names}
";

pub(crate) struct Project {
    dir: TempDir,
    plugins: PathBuf,
}

impl Project {
    /// A directory with this `provider.yaml`, and the base plugins at hand.
    pub(crate) async fn new(provider: impl AsRef<[u8]>) -> Self {
        Self::with_plugins(provider, plugin_dir(Group::Base).await.unwrap())
    }

    pub(crate) fn with_plugins(provider: impl AsRef<[u8]>, plugins: PathBuf) -> Self {
        let project = Self {
            dir: tempfile::tempdir().unwrap(),
            plugins,
        };
        project.write("provider.yaml", provider);
        project
    }

    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
        command
            .args(arguments)
            .current_dir(self.dir())
            .env("UPJET_PLUGIN_DIR", &self.plugins);
        command
    }

    /// The stdout of a run that succeeds.
    pub(crate) fn output(&self, arguments: &[&str]) -> String {
        stdout_of(&mut self.command(arguments))
    }

    /// Checks that a run fails, prints no result, and gives one line on stderr that holds `cause`.
    pub(crate) fn assert_fails(&self, arguments: &[&str], cause: &str) {
        let output = self.command(arguments).output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(
            (
                output.status.code(),
                output.stdout.len(),
                stderr.lines().count()
            ),
            (Some(1), 0, 1),
            "{stderr}"
        );
        assert!(stderr.contains(cause), "expected {cause:?} in {stderr}");
    }
}

pub(crate) fn stdout_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert!(
        output.status.success(),
        "{command:?}: {}{stdout}",
        String::from_utf8_lossy(&output.stderr)
    );
    stdout
}
