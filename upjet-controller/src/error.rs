//! Why a controller cannot start or go on.

/// Why a controller could not run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RunError {
    /// There is no usable kubeconfig.
    #[error("cannot load {from}: {cause}")]
    #[non_exhaustive]
    Kubeconfig {
        /// Where it was looked for.
        from: String,
        /// What is wrong with it.
        cause: String,
    },
    /// The API server does not answer.
    #[error("cannot reach the cluster at {url}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// Its address.
        url: String,
        /// What happened.
        cause: String,
    },
    /// An address that was asked for cannot be used.
    #[error("cannot serve {what} on {address}: {cause}")]
    #[non_exhaustive]
    Listen {
        /// What was to be served there.
        what: &'static str,
        /// The address, as it was given.
        address: String,
        /// What happened.
        cause: String,
    },
    /// A shutdown gave up on running operations.
    #[error(
        "{operations} operations were still unrecorded at shutdown; their objects will say what to check"
    )]
    #[non_exhaustive]
    Abandoned {
        /// How many.
        operations: usize,
    },
    /// A task that must run for as long as the controller does, such as a watch, has ended. The
    /// controller has shut down, so that it is started again.
    #[error("the background task for {task} has died")]
    #[non_exhaustive]
    TaskDied {
        /// What it was for.
        task: String,
    },
}
