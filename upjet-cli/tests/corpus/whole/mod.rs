//! Whole providers that we did not write. `docs/from-crds.md` says how to fetch them.

mod generated;
mod inference;
mod live;
mod proving;
mod servers;
mod suggestions;

use std::{ffi::OsStr, path::PathBuf, process::Command};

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
        self.init_with(&[flag.as_ref(), self.path.join(folder).as_os_str()])
    }

    /// What it prints from the plugin alone.
    fn plain_init(&self) -> Result<String> {
        self.init_with(&[])
    }

    fn init_with(&self, flags: &[&OsStr]) -> Result<String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
        let output = command
            .args(["init", "--source", &self.source])
            .args(flags)
            .output()?;
        let report = String::from_utf8(output.stderr)?;
        assert!(output.status.success(), "{report}");
        Ok(String::from_utf8(output.stdout)?)
    }
}
