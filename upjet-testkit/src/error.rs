use std::{error::Error as _, fmt, path::PathBuf, process::ExitStatus, time::Duration};

/// The result of a test kit call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a test kit call failed. `Debug` prints the message and its causes, so that `unwrap` reads
/// well.
#[derive(thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum Error {
    #[error(
        "cannot install {packages}: none of micromamba, mamba and conda is on PATH. Install one \
         (https://mamba.readthedocs.io), or put the programs on PATH and name a Terraform filesystem mirror in \
         UPJET_TESTKIT_PLUGIN_DIR"
    )]
    #[non_exhaustive]
    NoInstaller { packages: String },
    #[error(
        "installing from conda-forge failed ({status}); check the network and disk space, then retry: {command}"
    )]
    #[non_exhaustive]
    Install { command: String, status: ExitStatus },
    #[error("there is no {name} in {}", dir.display())]
    #[non_exhaustive]
    NotInstalled { name: String, dir: PathBuf },
    #[error("{program} ended with {status}:\n{output}")]
    #[non_exhaustive]
    Exited {
        program: String,
        status: ExitStatus,
        output: String,
    },
    #[error("waited {limit:?} for {what}; last seen: {last}")]
    #[non_exhaustive]
    Timeout {
        what: String,
        limit: Duration,
        last: String,
    },
    #[error("{request} was answered with {code}: {message}")]
    #[non_exhaustive]
    Refused {
        request: String,
        code: u16,
        message: String,
    },
    #[error("cannot {action}")]
    #[non_exhaustive]
    Failed {
        action: String,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
}

impl Error {
    /// The HTTP status, if a server refused the request.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self}")?;
        for cause in std::iter::successors(self.source(), |&cause| cause.source()) {
            write!(f, ": {cause}")?;
        }
        Ok(())
    }
}

/// Names the action that a lower-level error interrupted.
pub(crate) trait Context<T> {
    fn cannot(self, action: impl fmt::Display) -> Result<T>;
}

impl<T, E: Into<Box<dyn std::error::Error + Send + Sync>>> Context<T> for Result<T, E> {
    fn cannot(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|source| Error::Failed {
            action: action.to_string(),
            source: source.into(),
        })
    }
}
