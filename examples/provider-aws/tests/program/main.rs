//! The program, started as its image starts it, with the real plugin, an API server and moto.

mod commands;
mod tables;
mod takeover;

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;
use upjet::{Json, Result, json};

/// A folder with a `provider.yaml` that names its plugin by path, as a packed one does.
fn settings(plugin: &Path, resources: Json) -> Result<TempDir> {
    settings_in("aws.example.org", plugin, resources)
}

fn settings_in(root_group: &str, plugin: &Path, resources: Json) -> Result<TempDir> {
    let dir = TempDir::new()?;
    let terraform = json!({"path": plugin});
    let definition = json!({
        "name": "provider-aws",
        "rootGroup": root_group,
        "terraform": terraform,
        "resources": resources,
    });
    fs::write(dir.path().join("provider.yaml"), definition.to_string())?;
    Ok(dir)
}

fn program(settings: &TempDir, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_provider-aws"));
    command
        .arg(format!(
            "--config={}",
            settings.path().join("provider.yaml").display()
        ))
        .args(flags.split(' '));
    command
}
