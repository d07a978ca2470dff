//! Which examples to test, and how.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, Command, FromArgMatches};

/// Which examples to test, and how. The fields are the flags of `upjet test`.
#[derive(Args, Clone, Debug)]
#[non_exhaustive]
pub struct Suite {
    /// The examples, one in each file: a file or a folder of them; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true)]
    pub examples: Vec<PathBuf>,

    /// More files with objects that the examples refer to, such as provider configs; may be
    /// repeated
    #[arg(long, value_name = "PATH")]
    pub with: Vec<PathBuf>,

    /// A YAML file with the values of ${data.KEY}
    #[arg(long, value_name = "FILE", env = "UPTEST_DATASOURCE_PATH")]
    pub data_source: Option<PathBuf>,

    /// How many examples run at once
    #[arg(long, default_value = "8", value_name = "N")]
    pub jobs: NonZeroUsize,

    /// The longest that one step may take [default: the example's own limit, or 20m]
    #[arg(long, value_parser = duration, value_name = "DURATION")]
    pub timeout: Option<Duration>,

    /// How long an error is retried while nothing else in its example moves
    #[arg(long, default_value = "8s", value_parser = duration, value_name = "DURATION")]
    pub patience: Duration,

    /// Do not run the scripts that uptest's annotations name
    #[arg(long)]
    pub skip_hooks: bool,

    /// Also try the examples that are marked as needing a person
    #[arg(long)]
    pub include_manual: bool,

    /// Remove an object even if its resource cannot be deleted, as for a backend that is thrown
    /// away
    #[arg(long)]
    pub abandon: bool,

    /// Write each failed example here as a Terraform configuration, secret arguments included
    #[arg(long, value_name = "DIR")]
    pub terraform: Option<PathBuf>,
}

impl Suite {
    /// The examples in these files and folders, with the flags' defaults.
    pub fn new(examples: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let command = Self::augment_args(Command::new("test")).mut_args(|flag| flag.env(None));
        let defaults = Self::from_arg_matches(&command.get_matches_from(["test", "-f", "."]));
        Self {
            examples: examples.into_iter().map(Into::into).collect(),
            ..defaults.expect("the defaults are valid")
        }
    }
}

/// The longest that anything is waited for.
pub(crate) const MAX_WAIT: Duration = Duration::from_hours(7 * 24);

fn duration(text: &str) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if duration <= MAX_WAIT => Ok(duration),
        Ok(_) => Err("must be at most a week".into()),
        Err(error) => Err(error.to_string()),
    }
}
