//! Takes a provider's examples through their life, as `upjet test` does.
//!
//! [`Definition::test`] runs a [`Suite`] and returns a [`Report`].

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::Path,
};

use upjet_crd::Endpoint;
use upjet_trial::Context;
pub use upjet_trial::{
    ExampleReport, Failure, ObjectReport, Report, Step, StepReport, Suite, Verdict,
};

use crate::{CancellationToken, Definition, Options, Result, yaml};

impl Definition {
    /// Takes the examples of `suite` through their life, in the cluster that `options` name. It
    /// runs the controller itself, and shows its progress on stderr.
    ///
    /// Cancelling `stop` ends the run once what it has made is removed. Do not drop the future,
    /// or nothing is removed.
    pub async fn test(
        self,
        suite: &Suite,
        options: &Options,
        stop: CancellationToken,
    ) -> Result<Report> {
        run(self, suite, options, stop, CancellationToken::new()).await
    }
}

/// As [`Definition::test`], and `give_up` ends the removal too.
pub(crate) async fn run(
    definition: Definition,
    suite: &Suite,
    options: &Options,
    stop: CancellationToken,
    give_up: CancellationToken,
) -> Result<Report> {
    let data = suite.data_source.as_deref().map(read_data).transpose()?;
    // Each example has a plugin process of its own.
    let mut options = options.clone();
    options.max_plugins = options.max_plugins.max(suite.jobs.get());
    let options = &options;
    let client = upjet_controller::connect(options.kubeconfig.as_deref()).await?;
    let resolved = definition.resolve(options).await?;
    let namespace = options.namespace.as_deref();
    let namespace = namespace.unwrap_or(client.default_namespace());
    let context = Context {
        served: resolved.served(),
        options: options.clone(),
        endpoint: Endpoint::service(resolved.catalog(), namespace),
        client,
        data: data.unwrap_or_default(),
        stop,
        give_up,
        progress: Box::new(|line| {
            let _nowhere_to_report = io::stderr().write_all(format!("{line}\n").as_bytes());
        }),
    };
    let report = upjet_trial::run(suite.clone(), context).await;
    resolved.shutdown().await;
    report
}

fn read_data(file: &Path) -> Result<BTreeMap<String, String>> {
    let documents: Vec<BTreeMap<String, String>> = yaml::read(file, 1)?;
    Ok(documents.into_iter().flatten().collect())
}
