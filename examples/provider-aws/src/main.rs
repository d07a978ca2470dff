//! Runs the AWS provider for the kinds in a `provider.yaml`.

use std::{path::PathBuf, process::ExitCode};

use clap::Parser;
use upjet::{Definition, Options, SetupError, program};

/// Serves the CRDs of the Go AWS provider.
#[derive(Parser)]
#[command(mut_arg("skip_default_tags", |flag| flag.hide(false).help("Do not tag resources with their object's name")))]
struct Arguments {
    /// The kinds to serve, as `upjet init --from-crds` prints them
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    config: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[tokio::main]
async fn main() -> ExitCode {
    program::exit_code(serve(Arguments::parse()).await)
}

async fn serve(Arguments { config, mut options }: Arguments) -> Result<(), SetupError> {
    let skip_default_tags = options.take_skip_default_tags();
    options.plugin_env.extend(provider_aws::IDENTITY_VARIABLES.map(String::from));
    let definition = provider_aws::with_configs(Definition::from_file(config)?);
    let definition = if skip_default_tags { definition } else { provider_aws::with_default_tags(definition) };
    definition.serve(&options).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_its_own_flags_and_those_of_run() {
        let flags = ["provider-aws", "--config", "aws.yaml", "--poll", "1m", "--skip-default-tags"];
        let Arguments { config, mut options } = Arguments::parse_from(flags);
        assert_eq!((config, options.poll.as_secs(), options.take_skip_default_tags()), ("aws.yaml".into(), 60, true));
    }
}
