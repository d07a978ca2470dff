//! The `test` command.

use std::{
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use tracing::level_filters::LevelFilter;

use super::{init_logging, preview::Target, print, shutdown_signal};
use crate::{
    CancellationToken, Definition, Error, Options, Result,
    testing::{self, Suite},
};

/// Take examples through their life: create, restart, restore, import, edit and delete
#[derive(clap::Args, Debug)]
pub struct Test {
    #[command(flatten)]
    suite: Suite,
    /// Write the results here as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the results here as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Show the controller's log
    #[arg(long)]
    verbose: bool,
    #[command(flatten)]
    target: Target,
}

impl Test {
    /// Prints the result and returns the exit code. The command's own flags override `options`.
    ///
    /// SIGINT or SIGTERM ends the run once what it has made is removed, and a second one at once.
    pub async fn run(self, definition: Definition, options: Options) -> Result<ExitCode> {
        let options = self.target.over(options);
        if self.verbose || options.debug || options.plugin_log != LevelFilter::OFF {
            init_logging(&options);
        }
        upjet_controller::prepare_process();
        // A path that cannot be written must not show only when the run is over.
        let (junit, json) = (
            create(self.junit.as_deref())?,
            create(self.json.as_deref())?,
        );

        let (stop, give_up) = (shutdown_signal()?, CancellationToken::new());
        let signals = tokio::spawn(await_second_signal(stop.clone(), give_up.clone()));
        let report = testing::run(definition, &self.suite, &options, stop, give_up).await;
        signals.abort();
        let report = report?;

        print(&report.to_string())?;
        if let Some((path, file)) = junit {
            report
                .write_junit(file)
                .map_err(|it| unwritable(path, it))?;
        }
        if let Some((path, mut file)) = json {
            let text = serde_json::to_string_pretty(&report)?;
            writeln!(file, "{text}").map_err(|it| unwritable(path, it))?;
        }
        Ok(if report.succeeded() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        })
    }
}

async fn await_second_signal(first: CancellationToken, give_up: CancellationToken) {
    first.cancelled().await;
    let Ok(second) = shutdown_signal() else {
        return;
    };
    let notice = "removing what the test has made; a second signal leaves the rest";
    let _nowhere_to_report = writeln!(io::stderr(), "{notice}");
    second.cancelled().await;
    give_up.cancel();
}

fn create(path: Option<&Path>) -> Result<Option<(&Path, File)>> {
    let created =
        path.map(|path| Ok((path, File::create(path).map_err(|it| unwritable(path, it))?)));
    created.transpose()
}

fn unwritable(path: &Path, error: io::Error) -> Error {
    Error::new(format!("cannot write {}: {error}", path.display()))
}
