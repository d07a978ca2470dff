//! The three controllers, started with the same settings.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use upjet::{Definition, Settings, Terraformed};
use upjet_testkit::{Cluster, Process, Usage};

use crate::{
    baseline::Baseline,
    network::Network,
    support::{self, Result},
};

/// Reconciles that run at once, on every side.
pub(crate) const WORKERS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Side {
    /// Go upjet, with the Terraform provider linked in.
    Go,
    /// Ours, with the resource written in Rust.
    Native,
    /// Ours, with the same Terraform provider as a plugin.
    Plugin,
}

#[derive(Clone, Copy)]
pub(crate) struct Pace {
    pub poll: Duration,
    pub reconciles_per_second: usize,
}

/// A side, and the program that plays it.
pub(crate) struct Controller {
    pub side: Side,
    pub title: String,
    program: PathBuf,
}

/// What a controller and its plugins have used.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub cpu: Duration,
    pub own_cpu: Duration,
    pub megabytes: f64,
    pub own_megabytes: f64,
}

/// A path among what `benches/peer/build` makes.
pub(crate) fn built(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("target/peer")
        .join(path)
}

/// Our provider for this side. Like the peer, it keeps its worker during an operation.
pub(crate) fn definition(side: Side) -> Definition {
    let definition = Definition::new("provider-peer", "peer.example.org");
    let definition = match side {
        Side::Native => definition.native::<Network>(),
        _ => definition
            .plugin("upjet/peer")
            .resource_named(Network::TYPE, Settings::new()),
    };
    definition.each_resource(|_, settings| settings.asynchronous(false))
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
    pub(crate) fn current(side: Side) -> Result<Self> {
        let program = match side {
            Side::Go => built("provider"),
            Side::Native | Side::Plugin => std::env::current_exe()?,
        };
        Ok(Self {
            side,
            title: side.title().into(),
            program,
        })
    }

    /// One of our sides as another commit has it.
    pub(crate) fn at(baseline: &Baseline, side: Side) -> Self {
        Self {
            side,
            title: format!("{} at {}", side.title(), baseline.commit),
            program: baseline.program.clone(),
        }
    }

    pub(crate) fn start(&self, cluster: &Cluster, pace: Pace) -> Result<Process> {
        let mut command = support::controller_command(&self.program, cluster);
        command.args([
            format!("--poll={}ms", pace.poll.as_millis()),
            format!("--max-reconcile-rate={}", pace.reconciles_per_second),
            format!("--max-concurrent-reconciles={WORKERS}"),
        ]);
        // The peer has no such endpoints.
        if self.side != Side::Go {
            command.args(["--metrics-bind-address=0", "--health-probe-bind-addr=0"]);
        }
        if self.side == Side::Plugin {
            command.arg("--plugin-dir").arg(built("plugins"));
        }
        Ok(Process::spawn(command)?)
    }
}

impl Cost {
    pub(crate) fn of(controller: &Process) -> Result<Self> {
        let megabytes = |usage: Usage| usage.rss_bytes as f64 / 1e6;
        let own = controller.usage()?;
        let mut cost = Self {
            cpu: own.cpu,
            own_cpu: own.cpu,
            megabytes: megabytes(own),
            own_megabytes: megabytes(own),
        };
        for plugin in controller.children() {
            let usage = Usage::of(plugin)?;
            cost.cpu += usage.cpu;
            cost.megabytes += megabytes(usage);
        }
        Ok(cost)
    }
}
