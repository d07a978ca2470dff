//! The result of a run: every object on stdout, and what is not done on stderr.

use std::{
    io::{self, IsTerminal, Write},
    time::Duration,
};

use serde::Serialize;
use upjet::{
    Error, Result,
    apply::{Ending, Event, Report},
    program,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
}

#[derive(Serialize)]
struct Document<'a> {
    succeeded: bool,
    #[serde(flatten)]
    report: &'a Report,
}

/// Prints the report, and returns an error unless the run succeeded.
pub(super) fn present(report: &Report, format: Format, timeout: Duration) -> Result<()> {
    let succeeded = report.succeeded();
    let text = match format {
        Format::Text => lines(report.objects.iter()),
        Format::Json => serde_json::to_string_pretty(&Document { succeeded, report })? + "\n",
    };
    program::print(&text)?;
    if succeeded {
        return Ok(());
    }
    // On a terminal, stderr would only repeat the lines that stdout has just shown.
    let just_shown =
        format == Format::Text && io::stdout().is_terminal() && io::stderr().is_terminal();
    if !just_shown && report.unfinished().next().is_some() {
        let _nowhere_to_report = write!(io::stderr(), "Not done:\n{}", lines(report.unfinished()));
    }
    Err(Error::new(summary(report, timeout)))
}

fn lines<'a>(objects: impl Iterator<Item = &'a Event>) -> String {
    objects.map(|object| format!("{object}\n")).collect()
}

fn summary(report: &Report, timeout: Duration) -> String {
    let state = match report.objects.len() {
        0 => "the API server had not answered yet".to_owned(),
        all => format!("{} of {all} not done", report.unfinished().count()),
    };
    match report.ending {
        Ending::TimedOut => format!(
            "timed out after {}: {state}",
            humantime::format_duration(timeout)
        ),
        Ending::Cancelled => format!("interrupted: {state}"),
        _ => state,
    }
}
