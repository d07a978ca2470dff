//! OpenTofu's side: all trials of a provider in one workspace.

use std::fs;

use futures::future::try_join_all;
use serde_json::{Value as Json, json};
use upjet_e2e::tofu::Workspace;

use crate::{
    Result,
    backend::Backend,
    case::{Config, Trial},
};

/// Most of a create is waiting.
const PARALLELISM: &str = "-parallelism=64";

/// The `change` that `tofu show -json` gives for each trial.
pub(crate) async fn plan(plugin: &str, backend: &Backend, trials: &[Trial]) -> Result<Vec<Json>> {
    let trials = try_join_all(trials.iter().map(|trial| trial.prepare("tofu", backend))).await?;
    let workspace = Workspace::new(backend.group(), plugin, &backend.provider_block()).await?;
    let apply = ["-auto-approve", "-refresh=false", PARALLELISM];
    configure(&workspace, &trials, |trial| (&trial.created, &[]))?;
    workspace.run("apply", &apply).await?;

    if backend.is_remote() {
        // What an apply changes is drift, once the state from before it is back.
        let path = workspace.dir().join("terraform.tfstate");
        let state = fs::read(&path)?;
        configure(&workspace, &trials, |trial| {
            (trial.drifted.as_ref().unwrap_or(&trial.created), &[])
        })?;
        workspace.run("apply", &apply).await?;
        fs::write(path, state)?;
    }
    trials
        .iter()
        .try_for_each(|trial| backend.overwrite(trial))?;

    configure(&workspace, &trials, |trial| (&trial.wanted, &trial.initial))?;
    workspace.run("plan", &["-out=plan", PARALLELISM]).await?;
    let shown = workspace.run("show", &["-json", "plan"]).await?;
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

/// `choose` gives a trial's arguments, and those of them whose changes are ignored.
fn configure(
    workspace: &Workspace,
    trials: &[Trial],
    choose: impl Fn(&Trial) -> (&Config, &[String]),
) -> Result {
    let mut root = json!({});
    for trial in trials {
        let (config, ignored) = choose(trial);
        let resource = &mut root["resource"][&trial.type_name][label(trial)];
        *resource = config.clone().into();
        resource["lifecycle"] = json!({"ignore_changes": ignored});
    }
    Ok(fs::write(
        workspace.dir().join("main.tf.json"),
        root.to_string(),
    )?)
}

fn label(trial: &Trial) -> String {
    format!("trial{}", trial.number)
}
