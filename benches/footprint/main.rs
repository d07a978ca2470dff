//! What our controller costs on its own, with many objects, kinds, provider configs and replicas.
//!
//! AWS is moto on loopback. `--help` lists the parts.

mod configs;
mod kinds;
mod launch;
mod pets;
mod scale;
mod seeded;
mod shards;
mod state_file;
mod states;
#[path = "../support/mod.rs"]
mod support;
mod target;
mod usage;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, ValueEnum};
use support::Result;
use upjet::Options;
use upjet_testkit::{Group, plugin_dir};

#[derive(Parser)]
struct Arguments {
    /// Which parts to run [default: all]
    parts: Vec<Part>,
    /// How many objects or kinds in pets, vault, kinds, scale and shards. The targets hold for the
    /// default sizes
    #[arg(long, value_name = "N")]
    size: Option<usize>,
    /// An `upjet` program to measure in pets, vault and kinds, in place of this benchmark's own
    #[arg(long, value_name = "FILE")]
    cli: Option<PathBuf>,
    // Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// The cached states of 10,000 aws roles
    States,
    /// One aws provider config that is always polled
    Busy,
    /// 100 aws provider configs, polled often
    Often,
    /// 200 aws provider configs at rest
    Configs,
    /// An import from a large state file
    Import,
    /// 10,000 `random_pet`s
    Pets,
    /// Every kind of the Vault plugin
    Vault,
    /// 1,000 kinds of the aws plugin
    Kinds,
    /// 100,000 native resources on one replica
    Scale,
    /// 30,000 native resources on three shards
    Shards,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    if support::is_controller() {
        return Ok(launch::definition_of_this_process()?.main().await);
    }
    let arguments = Arguments::parse();
    let is_wanted = |part: &&Part| arguments.parts.is_empty() || arguments.parts.contains(part);
    for &part in Part::value_variants().iter().filter(is_wanted) {
        run(part, &arguments).await?;
    }
    Ok(ExitCode::SUCCESS)
}

async fn run(part: Part, arguments: &Arguments) -> Result {
    let size = |default| arguments.size.unwrap_or(default);
    let cli = arguments.cli.as_deref();
    match part {
        Part::States => states::cache(&plugins(Group::Aws).await?).await,
        Part::Busy => configs::one_busy(&plugins(Group::Aws).await?).await,
        Part::Often => configs::often_polled(&plugins(Group::Aws).await?).await,
        Part::Configs => configs::many(&plugins(Group::Aws).await?).await,
        Part::Import => state_file::import(&plugins(Group::Aws).await?).await,
        Part::Pets => pets::run(&plugins(Group::Base).await?, cli, size(10_000)).await,
        Part::Vault => kinds::vault(&plugins(Group::Vault).await?, cli, size(usize::MAX)).await,
        Part::Kinds => kinds::aws(&plugins(Group::Aws).await?, cli, size(1000)).await,
        Part::Scale => scale::run(size(100_000)).await,
        Part::Shards => shards::run(size(30_000)).await,
    }
}

/// The default options, with the plugins of `group`.
async fn plugins(group: Group) -> Result<Options> {
    let mut options = Options::default();
    options.plugin_dir = Some(plugin_dir(group).await?);
    Ok(options)
}
