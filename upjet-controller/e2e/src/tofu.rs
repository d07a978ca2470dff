//! OpenTofu, with one local plugin and no registry.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_testkit::{Group, Process, plugin, plugin_dir, program};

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
        let binary = plugin(group, name).await?;
        // An override needs no checksum of a large binary. Without `direct`, no registry is asked.
        let installation = format!(
            "provider_installation {{\n dev_overrides {{ \"hashicorp/{name}\" = {:?} }}\n filesystem_mirror {{ path = {:?} }}\n}}\n",
            binary.with_file_name(""),
            plugin_dir(group).await?,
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

    /// The output of a command, which must succeed.
    pub async fn run(&self, verb: &str, arguments: &[&str]) -> Result<String> {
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
        let process = Process::spawn(command)?;
        let (status, output) = (process.wait(RUN_LIMIT).await?, process.output());
        let errors = output
            .find("Error: ")
            .map_or(&*output, |start| &output[start..]);
        assert!(status.success(), "tofu {verb}: {errors}");
        Ok(output)
    }
}
