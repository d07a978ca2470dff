//! The controller of upjet: it watches managed resources, and reconciles each through a backend.
//!
//! A provider's author uses it through `upjet`. To use it directly, describe what is [`Served`],
//! and then [`run`] it against a cluster, try it [`InMemory`] or [`Driven`] by hand, or ask a
//! [`Previewer`] what it would do. `docs/architecture.md` follows one object through the modules.

mod admin;
mod clock;
mod cluster;
mod connect;
mod controller;
mod driven;
mod error;
mod faults;
mod in_memory;
mod keys;
mod kinds;
mod lifecycle;
mod options;
mod plan;
mod process;
mod reconcile;
mod run;
mod safeguards;
mod scheduler;
mod served;
mod sharding;
#[cfg(test)]
mod simulation;
mod supervisor;
mod transport;

pub use self::{
    connect::connect,
    driven::{Driven, Ledger, Next, Turn, Write},
    error::RunError,
    in_memory::InMemory,
    lifecycle::messages::field_name,
    options::{LogFormat, Options},
    plan::{Action, FieldChange, ImportRequest, Imported, Preview, Previewer, Which},
    process::prepare_process,
    run::run,
    served::{Backend, Served},
};
