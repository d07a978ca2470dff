//! The controller as a process, with a real API server, real plugins and real backends.
//!
//! The tests share one API server, one AWS emulator and one PostgreSQL server, so each gives its
//! external resources names of its own. Counts are small unless `UPJET_FULL_SCALE=1` is set.

mod binding;
mod drift;
mod fleet;
mod gitops;
mod go_takeover;
mod lifecycle;
mod managed_resources;
mod monitoring;
mod previews;
mod recovery;
mod replicas;
mod scale;
mod secrets;
mod sessions;
mod state_upgrade;

use upjet_e2e::{Program, Setup};

/// A provider over `plugin`, such as `aws`. `definition` is its `provider.yaml` from `resources:`
/// on.
fn provider(plugin: &'static str, definition: &str) -> Setup {
    let program = Program::Compiled(env!("CARGO_BIN_EXE_e2e-provider"));
    Setup::new(program, plugin, definition)
}
