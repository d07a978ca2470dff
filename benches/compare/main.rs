//! Us beside Go upjet, on the same API server and objects. docs/performance.md gives the method.

mod bare_read;
mod baseline;
mod chart;
mod cloud;
mod fleet;
mod network;
mod side;
mod soak;
#[path = "../support/mod.rs"]
mod support;
mod table;
mod trial;

use std::{
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    time::Duration,
};

use baseline::Baseline;
use clap::Parser;
use side::{Controller, Side};
use support::Result;
use table::Column;
use trial::Trial;

/// The limit on each wait.
const WAIT_LIMIT: Duration = Duration::from_secs(900);

#[derive(Parser)]
struct Arguments {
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
    #[arg(long, default_value_t = 2)]
    rounds: usize,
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
        return Ok(side::definition(Side::of_this_process()).main().await);
    }
    let arguments = Arguments::parse();
    build_peer(&arguments)?;
    match arguments.soak {
        Some(minutes) => soak::run(Duration::from_secs(60 * minutes)).await?,
        None => compare(&arguments).await?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Every side needs the peer's CRDs and plugin, and only one its controller.
fn build_peer(arguments: &Arguments) -> Result {
    let mut build = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/peer/build"));
    if arguments.soak.is_some() || !arguments.sides.contains(&Side::Go) {
        build.arg("--no-controller");
    }
    if !build.status()?.success() {
        return Err("cannot build the peer".into());
    }
    Ok(())
}

/// The chosen sides, with the baseline's version before each of ours.
fn controllers(arguments: &Arguments) -> Result<Vec<Controller>> {
    let baseline = arguments
        .baseline
        .as_deref()
        .map(Baseline::build)
        .transpose()?;
    let mut controllers = Vec::new();
    for &side in &arguments.sides {
        if let Some(baseline) = &baseline
            && side != Side::Go
        {
            controllers.push(Controller::at(baseline, side));
        }
        controllers.push(Controller::current(side)?);
    }
    Ok(controllers)
}

async fn compare(arguments: &Arguments) -> Result {
    let controllers = controllers(arguments)?;
    let (native, plugin) = bare_read::micros().await?;
    println!("Limit: CPU per bare Read, µs: {native:.1} native, {plugin:.0} in the plugin\n");
    for &size in &arguments.sizes {
        let mut columns: Vec<_> = controllers
            .iter()
            .map(|controller| Column {
                controller,
                trials: Vec::new(),
            })
            .collect();
        for _ in 0..arguments.rounds {
            for column in &mut columns {
                let trial = Trial::run(column.controller, size).await?;
                eprintln!("{}, {size}: {trial:.2?}", column.controller.title);
                column.trials.push(trial);
            }
        }
        println!("{}\n", table::render(size, &columns));
        if let Some(file) = &arguments.chart {
            std::fs::write(file, chart::render(size, &columns))?;
        }
    }
    Ok(())
}
