//! Why a provider cannot start: [`SetupError`] and its causes.

use std::{io, path::PathBuf};

pub use upjet_controller::RunError;
pub use upjet_core::DefinitionError;
pub use upjet_crd::CrdError;
pub use upjet_webhook::{MigrateError, WebhookError};

/// Why a provider cannot be loaded, resolved or run.
///
/// [`program::exit_code`](crate::program::exit_code) prints it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A file cannot be read.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A file does not hold what it should.
    #[error("{}: {problem}", path.display())]
    #[non_exhaustive]
    File {
        /// The file.
        path: PathBuf,
        /// What is wrong, and where.
        problem: String,
    },
    /// The definition contradicts itself or its schemas.
    #[error(transparent)]
    Definition(#[from] DefinitionError),
    /// A kind cannot have a CRD.
    #[error(transparent)]
    Crd(#[from] CrdError),
    /// The plugin cannot be found, or gives no schemas.
    #[error("{0}")]
    Plugin(upjet_core::Error),
    /// The API server did not accept a CRD or a webhook configuration.
    #[error("cannot install {name}: {problem}")]
    #[non_exhaustive]
    Install {
        /// What it is, such as `the CRD roles.iam.aws.example.org`.
        name: String,
        /// The cause.
        problem: String,
    },
    /// The controller cannot start or go on.
    #[error(transparent)]
    Run(#[from] RunError),
    /// The webhook server cannot start.
    #[error(transparent)]
    Webhook(#[from] WebhookError),
    /// Stored objects cannot be moved to a new version.
    #[error(transparent)]
    Migrate(#[from] MigrateError),
    /// The webhook server ended while the controller still needed it.
    #[error("the webhook server stopped unexpectedly")]
    WebhookStopped,
    /// `plan`, `check`, `import` or `test` failed.
    #[error("{0}")]
    Preview(upjet_core::Error),
    /// Signals cannot be caught.
    #[error("cannot listen for signals")]
    Signals(#[source] io::Error),
    /// A result cannot be printed.
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

/// `; did you mean ...?` with the name nearest to `given`, or nothing if none is near.
pub(crate) fn suggestion<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let tolerance = given.len().div_ceil(3);
    let nearest = names
        .into_iter()
        .filter(|name| name.len().abs_diff(given.len()) <= tolerance)
        .map(|name| (strsim::osa_distance(given, name), name))
        .min();
    match nearest {
        Some((distance, name)) if distance <= tolerance => format!("; did you mean `{name}`?"),
        _ => String::new(),
    }
}
