//! `upjet check`.

use std::{path::PathBuf, process::ExitCode};

use upjet::{Error, Json, Result};

use crate::{
    config::Live,
    plan::{self, Report},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Also read these source manifests: a file, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    live: Live,
    #[command(flatten)]
    report: Report,
}

pub(crate) async fn run(
    Arguments {
        filename,
        live,
        report,
    }: Arguments,
) -> Result<ExitCode> {
    let manifests = if filename.is_empty() {
        Vec::new()
    } else {
        plan::read(&filename)?
    };
    let previews = live.preview(async |previewer| {
        let sources = previewer.review(&manifests);
        if !filename.is_empty() && sources.is_empty() && !manifests.iter().any(holds_credentials) {
            return Err(Error::new(
                "the input holds no managed resource of this provider, provider config or Secret",
            ));
        }
        let flagged = sources
            .into_iter()
            .filter(|source| !source.notes.is_empty());
        Ok(previewer
            .check(&manifests)
            .await?
            .into_iter()
            .chain(flagged)
            .collect::<Vec<_>>())
    });
    report.print(&previews.await?)
}

fn holds_credentials(manifest: &Json) -> bool {
    matches!(
        manifest["kind"].as_str(),
        Some("Secret" | "ProviderConfig" | "ClusterProviderConfig")
    )
}
