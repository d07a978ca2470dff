//! Takes a provider's examples through their life, on a real cluster and a real backend.
//!
//! [`run`] reads the files of a [`Suite`], gives each example a controller of its own, and returns
//! a [`Report`]. A provider's author uses it through `upjet`.

mod cluster;
mod example;
mod report;
mod runner;
mod suite;
mod trial;

pub use self::{
    report::{ExampleReport, Failure, ObjectReport, Report, Step, StepReport, Verdict},
    runner::{Context, run},
    suite::Suite,
};
