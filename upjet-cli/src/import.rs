//! `upjet import`.

use upjet::{
    Result,
    controller::{Action, ImportRequest},
    program, yaml,
};

use crate::{config::Live, plan};

#[derive(clap::Args)]
pub(crate) struct Arguments {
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
    #[arg(long, value_name = "KIND", requires = "into", value_parser = ["ClusterProviderConfig", "ProviderConfig"])]
    provider_config_kind: Option<String>,
    #[command(flatten)]
    live: Live,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let mut request = ImportRequest::default();
    (request.type_name, request.id, request.name) =
        (arguments.type_name, arguments.id, arguments.name);
    (request.namespace, request.provider_config) = (arguments.into, arguments.provider_config);
    request.provider_config_kind = arguments.provider_config_kind;
    let imported = arguments
        .live
        .preview(async |previewer| previewer.import(&request).await)
        .await?;
    if imported.preview.action != Action::Nothing {
        eprint!(
            "warning: edit this manifest before you apply it. As it is:\n{}",
            plan::to_text(&imported.preview)
        );
    }
    Ok(program::print(&yaml::to_string(&[imported.manifest])?)?)
}
