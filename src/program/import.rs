//! The `import` command.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use upjet_controller::{Action, ImportRequest, Previewer};

use super::{preview::Target, print, report};
use crate::{Definition, Options, Result, yaml};

/// Print a manifest for a resource that exists already
#[derive(clap::Args, Debug)]
pub struct Import {
    /// The Terraform type, such as aws_iam_role
    #[arg(value_name = "TYPE")]
    type_name: String,
    /// The import ID that the Terraform provider documents
    id: String,
    /// The object's name [default: made from the external name]
    #[arg(long)]
    name: Option<String>,
    /// Print a namespaced object in this namespace [default: a cluster-scoped one]
    #[arg(long, value_name = "NAMESPACE")]
    into: Option<String>,
    /// The provider config to read with [default: default]
    #[arg(long, value_name = "NAME")]
    provider_config: Option<String>,
    /// Its kind, for a namespaced object [default: ClusterProviderConfig]
    #[arg(long, value_name = "KIND", requires = "into")]
    #[arg(value_parser = ["ClusterProviderConfig", "ProviderConfig"])]
    provider_config_kind: Option<String>,
    #[command(flatten)]
    target: Target,
}

impl Import {
    /// Prints the manifest and returns the exit code. The command's own flags override `options`.
    pub async fn run(self, definition: Definition, options: Options) -> Result<ExitCode> {
        let mut request = ImportRequest::default();
        request.type_name = self.type_name;
        request.id = self.id;
        request.name = self.name;
        request.namespace = self.into;
        request.provider_config = self.provider_config;
        request.provider_config_kind = self.provider_config_kind;
        let import = |previewer: Previewer| async move { previewer.import(&request).await };
        let imported = self.target.preview(definition, options, import).await?;
        if imported.preview.action != Action::Nothing {
            let _nowhere_to_report = write!(
                io::stderr(),
                "warning: edit this manifest before you apply it. As it is:\n{}",
                report::to_text(&imported.preview)
            );
        }
        print(&yaml::to_string(&[imported.manifest])?)?;
        Ok(ExitCode::SUCCESS)
    }
}
