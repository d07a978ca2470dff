//! `upjet plan`, `check`, `import` and `test`: a compiled provider's commands, for a `provider.yaml`.

use std::{path::PathBuf, process::ExitCode};

use upjet::{Definition, Options, Result};

#[derive(clap::Args)]
pub(crate) struct Arguments<C: clap::Args> {
    /// The provider's definition
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    config: PathBuf,
    #[command(flatten)]
    command: C,
}

impl<C: clap::Args> Arguments<C> {
    pub(crate) async fn run(
        self,
        run: impl AsyncFnOnce(C, Definition, Options) -> Result<ExitCode>,
    ) -> Result<ExitCode> {
        let definition = Definition::from_file(&self.config)?;
        run(self.command, definition, Options::default()).await
    }
}
