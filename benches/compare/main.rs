//! Us beside Go upjet, on the same API server and objects. docs/performance.md gives the method.

mod bare_read;
mod baseline;
mod chart;
mod cost;
mod machine;
mod side;
mod site;
mod soak;
#[path = "../support/mod.rs"]
mod support;
mod table;
mod targets;
mod trial;
mod workload;

use std::{path::PathBuf, process::ExitCode, time::Duration};

use baseline::Baseline;
use clap::Parser;
use side::{Controller, Side};
use support::Result;
use table::Column;
use trial::{Plan, Trial};
use workload::Workload;

#[derive(Parser)]
struct Arguments {
    /// Which Terraform provider and backend
    #[arg(long, default_value = "files", conflicts_with = "soak")]
    workload: Workload,
    /// How many resources
    #[arg(long, value_delimiter = ',', default_values_t = [1000, 10_000])]
    sizes: Vec<usize>,
    /// Which controllers
    #[arg(long, value_delimiter = ',', default_values = ["go", "native", "plugin"])]
    sides: Vec<Side>,
    /// Also run the native and plugin sides as this commit has them
    #[arg(long, value_name = "COMMIT", conflicts_with = "soak")]
    baseline: Option<String>,
    /// Trials of each side at each size
    #[arg(long, default_value_t = 5)]
    rounds: usize,
    /// How many of the rounds also time a restart, which takes a start of its own
    #[arg(long, default_value_t = 1, value_name = "ROUNDS")]
    restarts: usize,
    /// The pace of the polls [default: 200, and 100 for openstack]
    #[arg(long, value_name = "N")]
    polls_per_second: Option<usize>,
    /// The fewest polls to measure, enough for several garbage collections in Go
    #[arg(long, default_value_t = 4000, value_name = "N")]
    min_polls: usize,
    /// Use the Go programs as they were last built
    #[arg(long)]
    no_build: bool,
    /// Where to write a chart of the last size
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// In place of the comparison, watch our memory for this long
    #[arg(long, value_name = "MINUTES")]
    soak: Option<u64>,
    // Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if support::is_controller() {
        return Ok(Workload::of_this_process()
            .definition(Side::of_this_process())
            .main()
            .await);
    }
    let arguments = Arguments::parse();
    if !arguments.no_build {
        // Every side needs the peer's CRDs and plugin, and only one its controller.
        let with_controller = arguments.soak.is_none() && arguments.sides.contains(&Side::Go);
        arguments.workload.build(with_controller)?;
    }
    match arguments.soak {
        Some(minutes) => soak::run(Duration::from_secs(60 * minutes)).await?,
        None => compare(&arguments).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// The chosen sides, with the baseline's version before each of ours.
fn controllers(arguments: &Arguments) -> Result<Vec<Controller>> {
    let baseline = arguments
        .baseline
        .as_deref()
        .map(Baseline::build)
        .transpose()?;
    let workload = arguments.workload;
    let mut controllers = Vec::new();
    for &side in arguments.sides.iter().filter(|side| workload.has(**side)) {
        if let Some(baseline) = &baseline
            && side != Side::Go
        {
            controllers.push(Controller::at(baseline, side, workload));
        }
        controllers.push(Controller::current(side, workload)?);
    }
    Ok(controllers)
}

async fn compare(arguments: &Arguments) -> Result {
    let controllers = controllers(arguments)?;
    if arguments.workload == Workload::Files {
        let (native, plugin) = bare_read::micros().await?;
        println!("Limit: CPU per bare Read, µs: {native:.1} native, {plugin:.0} in the plugin\n");
    }
    for &size in &arguments.sizes {
        let mut columns: Vec<_> = controllers
            .iter()
            .map(|controller| Column {
                controller,
                trials: Vec::new(),
            })
            .collect();
        // A void trial ends the run, but the trials before it are still worth reading.
        let outcome = run_rounds(arguments, size, &mut columns).await;
        if columns.iter().all(|column| !column.trials.is_empty()) {
            println!("{}\n", table::render(size, &columns));
            println!("{}", table::render_polling(&columns));
            println!("{}", targets::render(size, arguments.rounds, &columns));
        }
        outcome?;
        if let Some(file) = &arguments.chart {
            std::fs::write(file, chart::render(size, &columns))?;
        }
    }
    Ok(())
}

async fn run_rounds(arguments: &Arguments, size: usize, columns: &mut [Column<'_>]) -> Result {
    let usual_pace = arguments.workload.polls_per_second();
    for round in 0..arguments.rounds {
        let plan = Plan {
            size,
            polls: size.max(arguments.min_polls),
            polls_per_second: arguments.polls_per_second.unwrap_or(usual_pace),
            times_restart: round < arguments.restarts,
        };
        for column in &mut *columns {
            let trial = Trial::run(column.controller, plan).await?;
            eprintln!("{}, {size}: {trial:.2?}", column.controller.title);
            column.trials.push(trial);
        }
    }
    Ok(())
}
