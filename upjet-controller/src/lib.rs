//! The reconciler harness and the no-fork clients of upjet.
//!
//! An object travels from `watch` into the `store`, waits in the `queue`, and is reconciled by a `pass`, which
//! performs the steps that `decide` chooses. The pass reaches the outside through a client, usually `nofork`.
//!
//! Use it through `upjet`. Items that are hidden from these pages serve upjet's other crates, and can
//! change in any release.

mod api;
mod configs;
mod decide;
mod detached;
mod endpoints;
mod engine;
mod events;
mod guard;
mod handover;
mod in_memory;
mod leases;
mod metrics;
mod options;
mod pass;
mod preview;
mod process;
mod queue;
mod references;
mod run;
mod schedule;
mod secrets;
mod served;
#[cfg(test)]
mod simulation;
mod store;
mod watch;

use upjet_nofork::{self as nofork, expression, redaction};

pub use in_memory::InMemory;
pub use options::{LogFormat, Options};
pub use run::RunError;

#[doc(hidden)]
pub use self::{
    preview::{Action, FieldChange, ImportRequest, Imported, Preview, Previewer},
    process::prepare_process,
    run::{connect, run},
    served::{Backend, Served},
};
