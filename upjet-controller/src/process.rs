//! Settings of the whole process, which only a program that owns it may change.

use std::panic;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

tokio::task_local! {
    /// Set while code runs whose panic is caught, and reported with the secrets taken out.
    pub(crate) static CONTAINED: ();
}

/// Readies a process whose job is to run a controller.
pub fn prepare_process() {
    raise_open_files_limit();
    withhold_contained_panics();
}

/// Each kind has two watches, and without HTTP/2 each watch has a socket.
fn raise_open_files_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    ) {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}

/// The usual hook prints a panic's message before anyone can redact it.
fn withhold_contained_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| match CONTAINED.try_get() {
        Ok(()) => tracing::error!(
            location = panic.location().map(tracing::field::display),
            "recovering from a panic"
        ),
        Err(_) => usual(panic),
    }));
}
