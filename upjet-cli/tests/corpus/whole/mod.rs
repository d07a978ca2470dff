//! Whole providers that we did not write. `docs/from-crds.md` says how to fetch them.

mod generated;
mod inference;
mod live;
mod servers;

use std::{path::PathBuf, process::Command};

use crate::Result;

/// The checkout of a Go provider.
struct Checkout {
    path: PathBuf,
    /// The source address of its plugin.
    source: String,
}

fn folder_in(variable: &str) -> Result<PathBuf> {
    let folder = std::env::var_os(variable).ok_or(format!("set {variable}"))?;
    Ok(folder.into())
}

fn plugin_dir() -> Result<PathBuf> {
    folder_in("UPJET_PLUGIN_DIR")
}

impl Checkout {
    fn find(repository: &str, plugin: &str) -> Result<Self> {
        Ok(Self {
            path: folder_in("UPJET_UPSTREAMS")?.join(repository),
            source: format!("hashicorp/{plugin}"),
        })
    }

    /// What `upjet init` prints with `flag`, which names this `folder` of the checkout.
    fn init(&self, flag: &str, folder: &str) -> Result<String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
        command.args(["init", "--source", &self.source, flag]);
        let output = command.arg(self.path.join(folder)).output()?;
        let report = String::from_utf8(output.stderr)?;
        assert!(output.status.success(), "{report}");
        Ok(String::from_utf8(output.stdout)?)
    }
}
