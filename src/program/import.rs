//! The `import` command.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use upjet_controller::{Action, ImportRequest, Previewer, Which};
use upjet_tfstate::Placement;

use super::{exit_code, from_state, preview::Target, print, report};
use crate::{Definition, Error, Json, Options, Result, yaml};

/// Print manifests for resources that exist already
#[derive(clap::Args, Debug)]
pub struct Import {
    /// The Terraform type, such as aws_iam_role
    #[arg(value_name = "TYPE", required_unless_present = "from_state")]
    type_name: Option<String>,
    /// The import IDs that the Terraform provider documents
    #[arg(value_name = "ID", required_unless_present_any = ["all", "from_state"])]
    ids: Vec<String>,
    /// Import all resources of the type that the plugin lists
    #[arg(long, conflicts_with_all = ["ids", "name", "from_state"])]
    all: bool,
    /// An argument for that list, such as region=eu-west-1; may be repeated. A list or a block is
    /// given as JSON
    #[arg(long, value_name = "NAME=VALUE", conflicts_with_all = ["ids", "from_state"])]
    #[arg(value_parser = parse_filter)]
    filter: Vec<(String, Json)>,
    /// Import every served resource in this state file of Terraform or OpenTofu, or - for standard
    /// input. The output holds secrets
    #[arg(long, value_name = "FILE", conflicts_with_all = ["type_name", "name"])]
    from_state: Option<PathBuf>,
    /// Write the blocks that make Terraform let go to this new file [default: standard error]
    #[arg(long, value_name = "FILE", conflicts_with = "type_name")]
    removed_blocks: Option<PathBuf>,
    /// Show this field of a state although Terraform marks it sensitive; may be repeated. Secret
    /// fields inside it still go to Secrets
    #[arg(long, value_name = "TYPE.FIELD", conflicts_with = "type_name")]
    reveal: Vec<String>,
    /// The name of the only object [default: made from the external name]
    #[arg(long)]
    name: Option<String>,
    /// Put this in front of the name of each object
    #[arg(long, value_name = "TEXT", conflicts_with = "name")]
    prefix: Option<String>,
    /// Print namespaced objects in this namespace [default: cluster-scoped ones]
    #[arg(long, value_name = "NAMESPACE")]
    into: Option<String>,
    /// The provider config to use [default: default]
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
    /// Prints the manifests and returns the exit code. The command's own flags override `options`.
    pub async fn run(self, definition: Definition, options: Options) -> Result<ExitCode> {
        let Some(file) = self.from_state else {
            return self.import_by_type(definition, options).await;
        };
        let options = self.target.prepare(options);
        let placement = Placement {
            fallback_namespace: from_state::namespace(&options)?,
            revealed: self.reveal,
            namespace: self.into,
            prefix: self.prefix.unwrap_or_default(),
            provider_config: self.provider_config.unwrap_or("default".into()),
            provider_config_kind: self
                .provider_config_kind
                .unwrap_or("ClusterProviderConfig".into()),
        };
        let removed = self.removed_blocks.as_deref();
        from_state::run(&file, definition, &options, &placement, removed).await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn import_by_type(self, definition: Definition, options: Options) -> Result<ExitCode> {
        if self.name.is_some() && self.ids.len() > 1 {
            return Err(Error::new(
                "--name goes with one ID; for several there is --prefix",
            ));
        }
        let which = if self.all {
            Which::Listed(self.filter.into_iter().collect())
        } else {
            Which::Ids(self.ids)
        };
        let request = &ImportRequest {
            type_name: self.type_name.unwrap_or_default(),
            which,
            name: self.name,
            prefix: self.prefix.unwrap_or_default(),
            namespace: self.into,
            provider_config: self.provider_config,
            provider_config_kind: self.provider_config_kind,
        };
        let import = |previewer: Previewer| async move { previewer.import(request).await };
        let results = self.target.preview(definition, options, import).await?;
        if results.is_empty() {
            return Err(Error::new(format!(
                "the plugin lists no {}",
                request.type_name
            )));
        }
        let (mut manifests, mut failures) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(imported) => {
                    if imported.preview.action != Action::Nothing {
                        let _nowhere_to_report = write!(
                            io::stderr(),
                            "warning: edit this manifest before you apply it. As it is:\n{}",
                            report::to_text(&imported.preview)
                        );
                    }
                    manifests.push(imported.manifest);
                }
                Err(error) => failures.push(error),
            }
        }
        if !manifests.is_empty() {
            print(&yaml::to_string(&manifests)?)?;
        }
        let last = failures.pop();
        for failure in failures {
            exit_code(Err(failure));
        }
        last.map_or(Ok(ExitCode::SUCCESS), Err)
    }
}

fn parse_filter(text: &str) -> Result<(String, Json), String> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    let value = if value.starts_with(['[', '{']) {
        serde_json::from_str(value).map_err(|error| format!("the value is not JSON: {error}"))?
    } else {
        value.into()
    };
    Ok((name.into(), value))
}
