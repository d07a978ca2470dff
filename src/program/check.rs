//! The `check` command.

use std::{path::PathBuf, process::ExitCode};

use upjet_controller::{Preview, Previewer};

use super::{
    preview::{Target, read_manifests},
    report::Report,
};
use crate::{Definition, Error, Json, Options, Result};

/// Show what taking over the objects in a cluster would change, and write nothing
#[derive(clap::Args, Debug)]
pub struct Check {
    /// Also read these source manifests: a file, a folder of them, or - for standard input; may be
    /// repeated
    #[arg(short, long, value_name = "PATH")]
    filename: Vec<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    report: Report,
}

impl Check {
    /// Prints the result and returns the exit code. The command's own flags override `options`.
    pub async fn run(self, definition: Definition, options: Options) -> Result<ExitCode> {
        let sources = if self.filename.is_empty() {
            None
        } else {
            Some(read_manifests(&self.filename)?)
        };
        let check = |previewer| check(previewer, sources);
        let previews = self.target.preview(definition, options, check).await?;
        self.report.print(&previews)
    }
}

/// A preview of every object in the cluster, then one of each source manifest that needs review.
async fn check(previewer: Previewer, sources: Option<Vec<Json>>) -> Result<Vec<Preview>> {
    let manifests = sources.as_deref().unwrap_or_default();
    let reviews = previewer.review(manifests);
    if sources.is_some() && reviews.is_empty() && !manifests.iter().any(holds_credentials) {
        return Err(Error::new(
            "the input holds no managed resource of this provider, provider config or Secret",
        ));
    }
    let mut previews = previewer.check(manifests).await?;
    previews.extend(reviews.into_iter().filter(|it| !it.notes.is_empty()));
    Ok(previews)
}

fn holds_credentials(manifest: &Json) -> bool {
    matches!(
        manifest["kind"].as_str(),
        Some("Secret" | "ProviderConfig" | "ClusterProviderConfig")
    )
}
