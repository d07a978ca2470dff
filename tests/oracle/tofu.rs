//! OpenTofu's side: all trials of a provider in one workspace.

use std::{fs, path::PathBuf, process::Command, time::Duration};

use futures::future::try_join_all;
use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet_testkit::{Group, Process, program};

use crate::{
    Result,
    backend::Backend,
    case::{Config, Trial},
};

const RUN_LIMIT: Duration = Duration::from_mins(10);
/// Most of a create is waiting.
const PARALLELISM: &str = "-parallelism=64";

struct Workspace {
    tofu: PathBuf,
    dir: TempDir,
    /// The configuration without its resources.
    preamble: Json,
}

/// The `change` that `tofu show -json` gives for each trial.
pub(crate) async fn plan(plugin: &str, backend: &Backend, trials: &[Trial]) -> Result<Vec<Json>> {
    let trials = try_join_all(trials.iter().map(|trial| trial.prepare("tofu", backend))).await?;
    let workspace = Workspace::new(plugin, backend).await?;
    let apply = ["apply", "-auto-approve", "-refresh=false", PARALLELISM];
    workspace.configure(&trials, |trial| (&trial.created, &[]))?;
    workspace.run(&apply).await?;

    if backend.is_remote() {
        // What an apply changes is drift, once the state from before it is back.
        let path = workspace.dir.path().join("terraform.tfstate");
        let state = fs::read(&path)?;
        workspace.configure(&trials, |trial| {
            (trial.drifted.as_ref().unwrap_or(&trial.created), &[])
        })?;
        workspace.run(&apply).await?;
        fs::write(path, state)?;
    }
    trials
        .iter()
        .try_for_each(|trial| backend.overwrite(trial))?;

    workspace.configure(&trials, |trial| (&trial.wanted, &trial.initial))?;
    workspace.run(&["plan", "-out=plan", PARALLELISM]).await?;
    let shown = workspace.run(&["show", "-json", "plan"]).await?;
    let shown: Json = serde_json::from_str(
        shown
            .lines()
            .find(|line| line.starts_with('{'))
            .ok_or(&*shown)?,
    )?;
    let changes = shown["resource_changes"]
        .as_array()
        .ok_or("the plan lists no resources")?;
    let change = |trial| {
        changes
            .iter()
            .find(|it| it["name"] == label(trial))
            .map(|it| it["change"].clone())
    };
    Ok(trials
        .iter()
        .map(change)
        .collect::<Option<_>>()
        .ok_or("the plan lacks a resource")?)
}

impl Workspace {
    async fn new(plugin: &str, backend: &Backend) -> Result<Self> {
        let (dir, source) = (
            tempfile::tempdir()?,
            format!("registry.terraform.io/hashicorp/{plugin}"),
        );
        let binary = upjet_testkit::plugin(backend.group(), plugin).await?;
        // An override needs no `init` and no checksum of a large binary. Without `direct`, no
        // registry is ever asked.
        let installation = format!(
            "provider_installation {{\n dev_overrides {{ {source:?} = {:?} }}\n filesystem_mirror {{ path = {:?} }}\n}}\n",
            binary.parent().ok_or("the plugin is in no directory")?,
            upjet_testkit::plugin_dir(backend.group()).await?,
        );
        fs::write(dir.path().join("tofurc"), installation)?;
        let preamble = json!({
            "terraform": {"required_providers": {plugin: {"source": source}}},
            "provider": {plugin: backend.provider_block()},
        });
        Ok(Self {
            tofu: program(Group::Oracle, "tofu").await?,
            dir,
            preamble,
        })
    }

    /// `choose` gives a trial's arguments, and those of them whose changes are ignored.
    fn configure(
        &self,
        trials: &[Trial],
        choose: impl Fn(&Trial) -> (&Config, &[String]),
    ) -> Result {
        let mut root = self.preamble.clone();
        for trial in trials {
            let (config, ignored) = choose(trial);
            let resource = &mut root["resource"][&trial.type_name][label(trial)];
            *resource = config.clone().into();
            resource["lifecycle"] = json!({"ignore_changes": ignored});
        }
        Ok(fs::write(
            self.dir.path().join("main.tf.json"),
            root.to_string(),
        )?)
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        let (mut command, dir) = (Command::new(&self.tofu), self.dir.path());
        command
            .arg(arguments[0])
            .arg("-no-color")
            .args(&arguments[1..])
            .current_dir(dir)
            .env_clear();
        command
            .env("HOME", dir)
            .env("TF_CLI_CONFIG_FILE", dir.join("tofurc"));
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
        assert!(status.success(), "tofu {}: {errors}", arguments[0]);
        Ok(output)
    }
}

fn label(trial: &Trial) -> String {
    format!("trial{}", trial.number)
}
