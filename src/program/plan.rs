//! The `plan` command.

use std::{path::PathBuf, process::ExitCode};

use upjet_controller::Previewer;

use super::{
    preview::{Target, read_manifests},
    report::Report,
};
use crate::{Definition, Error, Options, Result};

/// Show what applying manifests would change, and write nothing
#[derive(clap::Args, Debug)]
pub struct Plan {
    /// A manifest file, a folder of them, or - for standard input; may be repeated
    #[arg(short, long, value_name = "PATH", required = true)]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    report: Report,
}

impl Plan {
    /// Prints the plan and returns the exit code. The command's own flags override `options`.
    pub async fn run(self, definition: Definition, options: Options) -> Result<ExitCode> {
        let manifests = read_manifests(&self.filename)?;
        let plan = |previewer: Previewer| async move { previewer.plan(&manifests).await };
        let previews = self.target.preview(definition, options, plan).await?;
        if previews.is_empty() {
            let problem = "the input holds no managed resource of this provider";
            return Err(Error::new(problem));
        }
        self.report.print(&previews)
    }
}
