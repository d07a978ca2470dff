//! `upjet apply`, `upjet delete` and `upjet wait`.

mod outcome;
mod progress;

use std::{path::PathBuf, sync::Arc, time::Duration};

use upjet::{
    Result,
    apply::{Applier, Manifest, Report, Set, manifest},
    program,
};

use self::{outcome::Format, progress::Progress};

/// The flags that the three commands share.
#[derive(clap::Args)]
pub(crate) struct Common {
    /// A manifest file, a directory of them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The namespace of objects that name none [default: the kubeconfig's]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Give up after this long, such as 90s or 10m; 0 means never
    #[arg(long, value_name = "DURATION", default_value = "0")]
    #[arg(value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// The form of the result on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(clap::Args)]
pub(crate) struct Change {
    #[command(flatten)]
    common: Common,
    /// Have the server check each change, but store nothing and do not wait
    #[arg(long)]
    dry_run: bool,
}

#[derive(clap::Args)]
pub(crate) struct Apply {
    #[command(flatten)]
    change: Change,
    /// Record the objects as members of this set, which belongs to the namespace
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    /// Afterwards, delete the set's members that the input no longer holds
    #[arg(long, requires = "set")]
    prune: bool,
}

pub(crate) async fn apply(Apply { change, set, prune }: Apply) -> Result<()> {
    let set = set.map(Set::new).transpose()?.map(|set| set.prune(prune));
    run_applier(
        change.common,
        change.dry_run,
        async |applier, manifests| match &set {
            Some(set) => applier.apply_set(set, manifests).await,
            None => applier.apply(manifests).await,
        },
    )
    .await
}

pub(crate) async fn delete(change: Change) -> Result<()> {
    run_applier(change.common, change.dry_run, async |applier, manifests| {
        applier.delete(manifests).await
    })
    .await
}

pub(crate) async fn wait(common: Common) -> Result<()> {
    run_applier(common, false, async |applier, manifests| {
        applier.wait(manifests).await
    })
    .await
}

async fn run_applier(
    common: Common,
    dry_run: bool,
    run: impl AsyncFnOnce(&Applier, &[Manifest]) -> Result<Report, upjet::apply::Error>,
) -> Result<()> {
    // Read before the signal handlers are installed, so that Ctrl-C still ends a read from stdin.
    let manifests = manifest::read(&common.filename)?;
    let client = upjet_controller::connect(common.kubeconfig.as_deref()).await?;
    let mut applier = Applier::new(client)
        .dry_run(dry_run)
        .cancel_on(program::shutdown_signal()?);
    if let Some(namespace) = common.namespace {
        applier = applier.namespace(namespace);
    }
    if !common.timeout.is_zero() {
        applier = applier.timeout(common.timeout);
    }
    let progress = Arc::new(Progress::new(manifests.len(), dry_run));
    let shown = progress.clone();
    let applier = applier.on_event(move |event| shown.show(event));
    let report = run(&applier, &manifests).await;
    progress.clear();
    outcome::present(&report?, common.output, common.timeout)
}
