//! OpenTofu, with one local plugin and no registry.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_testkit::{Group, Process, plugin, program};

use crate::Result;

const RUN_LIMIT: Duration = Duration::from_mins(10);

/// A working directory of OpenTofu.
pub struct Workspace {
    tofu: PathBuf,
    dir: TempDir,
}

impl Workspace {
    /// One that has only the provider `name` of `group`, with this provider block.
    pub async fn new(group: Group, name: &str, block: &Value) -> Result<Self> {
        Self::with_plugin(&plugin(group, name).await?, name, block).await
    }

    /// The same for the provider `name` whose plugin is `binary`.
    pub async fn with_plugin(binary: &Path, name: &str, block: &Value) -> Result<Self> {
        let folder = binary.with_file_name("");
        // An override needs no checksum of a large binary. Without `direct`, no registry is asked.
        let installation = format!(
            "provider_installation {{\n dev_overrides {{ \"hashicorp/{name}\" = {folder:?} }}\n filesystem_mirror {{ path = {:?} }}\n}}\n",
            // A mirror is laid out as host/namespace/type/version/platform/binary.
            binary.ancestors().nth(6).unwrap_or(&folder),
        );
        let dir = tempfile::tempdir()?;
        fs::write(dir.path().join("tofurc"), installation)?;
        let provider = json!({"provider": {name: block}});
        fs::write(dir.path().join("provider.tf.json"), provider.to_string())?;
        Ok(Self {
            tofu: program(Group::Oracle, "tofu").await?,
            dir,
        })
    }

    /// Where its configuration and its state are.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// A command that sees nothing of this process's environment.
    pub fn command(&self, verb: &str, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.tofu);
        command
            .args([verb, "-no-color"])
            .args(arguments)
            .current_dir(self.dir())
            .env_clear();
        command
            .env("HOME", self.dir())
            .env("TF_CLI_CONFIG_FILE", self.dir().join("tofurc"));
        command.envs([
            ("CHECKPOINT_DISABLE", "1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("TF_INPUT", "0"),
        ]);
        command
    }

    /// The output of a command, which must succeed.
    pub async fn run(&self, verb: &str, arguments: &[&str]) -> Result<String> {
        let process = Process::spawn(self.command(verb, arguments))?;
        let (status, output) = (process.wait(RUN_LIMIT).await?, process.output());
        let errors = output
            .find("Error: ")
            .map_or(&*output, |start| &output[start..]);
        assert!(status.success(), "tofu {verb}: {errors}");
        Ok(output)
    }
}
