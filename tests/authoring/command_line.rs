//! `Invocation` inside a program's own command line.

use clap::{CommandFactory, Parser, Subcommand};
use upjet::program::Invocation;

#[derive(Debug, Parser)]
struct Program {
    #[arg(long)]
    x_verbose: bool,
    #[command(flatten)]
    invocation: Invocation,
    #[command(subcommand)]
    own: Option<Own>,
}

#[derive(Debug, PartialEq, Subcommand)]
enum Own {
    /// Check the licence
    Check { licence: String },
}

#[test]
fn a_programs_own_command_wins_over_one_of_the_same_name() {
    Program::command().debug_assert();
    let parse = |line: &str| Program::try_parse_from(line.split(' ')).unwrap();

    let licence = "mit".into();
    assert_eq!(
        parse("provider check mit").own,
        Some(Own::Check { licence })
    );
    assert_eq!(parse("provider --x-verbose plan -f a.yaml").own, None);
    assert!(parse("provider --x-verbose --install-crds").x_verbose);

    let help = Program::command().render_help().to_string();
    assert!(help.contains("Check the licence"), "{help}");
    assert!(help.contains("Show what applying manifests"), "{help}");
}
