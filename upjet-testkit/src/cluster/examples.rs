//! Takes a provider's examples through their life.

use std::{path::Path, process::Command, time::Duration};

use serde_json::Value;

use super::Cluster;
use crate::{Process, Result, error::Context, scratch};

const LIMIT: Duration = Duration::from_hours(1);

impl Cluster {
    /// Runs the `test` command of `provider` on the file or folder `examples`, and returns its JSON
    /// report. Unless all pass, the error says what failed and what would mend it.
    ///
    /// `provider` is a compiled provider, or `upjet` in the folder of a `provider.yaml`.
    pub async fn test_examples(
        &self,
        mut provider: Command,
        examples: impl AsRef<Path>,
    ) -> Result<Value> {
        let dir = scratch::dir("examples")?;
        let report = dir.path().join("report.json");
        provider
            .args(["test", "--filename"])
            .arg(examples.as_ref())
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .arg("--json")
            .arg(&report)
            .env("KUBECTL", self.kubectl());
        let process = Process::spawn(provider)?;
        let status = process.wait(LIMIT).await?;
        if !status.success() {
            return Err(process.exited(status));
        }
        let text = std::fs::read(&report).cannot("read the report")?;
        serde_json::from_slice(&text).cannot("read the report")
    }
}
