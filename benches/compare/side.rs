//! The three controllers, started with the same settings.

use std::path::PathBuf;

use upjet_testkit::{Cluster, Process};

use crate::{
    baseline::Baseline,
    support::{self, Result, pace::Pace},
    workload::Workload,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Side {
    /// Go upjet, with the Terraform provider linked in.
    Go,
    /// Ours, with the resource written in Rust.
    Native,
    /// Ours, with the same Terraform provider as a plugin.
    Plugin,
}

/// A side, and the program that plays it.
pub(crate) struct Controller {
    pub side: Side,
    pub title: String,
    pub workload: Workload,
    program: PathBuf,
}

impl Side {
    fn title(self) -> &'static str {
        match self {
            Self::Go => "Go upjet",
            Self::Native => "Rust, native",
            Self::Plugin => "Rust, plugin",
        }
    }

    /// The side that [`Controller::start`] started this process as.
    pub(crate) fn of_this_process() -> Self {
        if std::env::args().any(|flag| flag.starts_with("--plugin-dir")) {
            Self::Plugin
        } else {
            Self::Native
        }
    }
}

impl Controller {
    /// `side` as the working tree has it.
    pub(crate) fn current(side: Side, workload: Workload) -> Result<Self> {
        let program = match side {
            Side::Go => workload.built("provider"),
            Side::Native | Side::Plugin => std::env::current_exe()?,
        };
        Ok(Self {
            side,
            title: side.title().into(),
            workload,
            program,
        })
    }

    /// One of our sides as another commit has it.
    pub(crate) fn at(baseline: &Baseline, side: Side, workload: Workload) -> Self {
        Self {
            side,
            title: format!("{} at {}", side.title(), baseline.commit),
            workload,
            program: baseline.program.clone(),
        }
    }

    pub(crate) fn start(&self, cluster: &Cluster, pace: Pace) -> Result<Process> {
        let mut command = support::controller_command(&self.program, cluster);
        command.args(pace.flags());
        self.workload.set_environment(&mut command);
        // The peer has no such endpoints.
        if self.side != Side::Go {
            command.args(["--metrics-bind-address=0", "--health-probe-bind-addr=0"]);
        }
        if self.side == Side::Plugin {
            command
                .arg("--plugin-dir")
                .arg(self.workload.built("plugins"));
        }
        Ok(Process::spawn(command)?)
    }
}
