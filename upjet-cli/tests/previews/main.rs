//! The commands that look at live resources and write nothing.

mod check;
mod plan_and_import;

use upjet_e2e::{Program, Setup};

/// A provider that the `upjet` command serves and previews.
fn provider(plugin: &'static str, definition: &str) -> Setup {
    let program = Program::Upjet(env!("CARGO_BIN_EXE_upjet"));
    Setup::new(program, plugin, definition)
}
