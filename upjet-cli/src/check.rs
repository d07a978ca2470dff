//! `upjet check`.

use std::{path::PathBuf, process::ExitCode};

use upjet::{Error, Result};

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

pub(crate) async fn run(Arguments { filename, live, report }: Arguments) -> Result<ExitCode> {
    let manifests = if filename.is_empty() { Vec::new() } else { plan::read(&filename)? };
    let previews = live.preview(async |previewer| {
        let sources = previewer.review(&manifests);
        if sources.is_empty() && !filename.is_empty() {
            return Err(Error::new("the input holds no managed resource of this provider"));
        }
        let flagged = sources.into_iter().filter(|source| !source.notes.is_empty());
        Ok(previewer.check().await?.into_iter().chain(flagged).collect::<Vec<_>>())
    });
    report.print(&previews.await?)
}
