//! ClusterAuth, which keeps a kubeconfig for an EKS cluster in its connection Secret.
//!
//! It has no resource in AWS, so observing it is all the work there is.

mod client;
mod kubeconfig;
mod refresh;

use upjet::{
    Block, Definition, ExternalName, Field, Options, Reference, Settings, Terraformed, Type,
    model::settings::Appears,
};

use crate::plugin::AwsPlugin;

/// The type of the kind that a ClusterAuth refers to.
pub(crate) const CLUSTER: &str = "aws_eks_cluster";

pub(crate) struct ClusterAuth;

/// Serves ClusterAuth. `definition` must list [`CLUSTER`].
pub(crate) fn serve(definition: Definition, plugin: AwsPlugin, options: &Options) -> Definition {
    definition.external::<ClusterAuth>(client::Issuer::new(plugin, options.poll))
}

impl Terraformed for ClusterAuth {
    const TYPE: &'static str = "aws_eks_cluster_auth";

    fn settings() -> Settings {
        let mut settings = Settings::new()
            .group("eks")
            .kind("ClusterAuth")
            .version("v1beta1")
            .external_name(ExternalName::chosen())
            .reference("cluster_name", Reference::to(CLUSTER))
            .default_value("refresh_period", "10m0s")
            .logical(true);
        // Go's status has the time of the last refresh and nothing else.
        for (field, appears) in [
            ("cluster_name", Appears::Spec),
            ("id", Appears::Nowhere),
            ("refresh_period", Appears::Spec),
            ("region", Appears::Spec),
        ] {
            let field = settings.fields.entry(field.into()).or_default();
            field.appears = Some(appears);
            field.identifier = appears == Appears::Spec;
        }
        settings
    }

    fn schema() -> Option<Block> {
        let text =
            |field: fn(Type) -> Field, description| field(Type::String).describe(description);
        let block = Block::new()
            .describe("Keeps a kubeconfig for an EKS cluster in its connection Secret.")
            .field("region", text(Field::required, "The cluster's region."))
            .field("cluster_name", text(Field::optional, "The cluster's name."))
            .field(
                "refresh_period",
                text(
                    Field::optional,
                    "How often the token is replaced: 10m0s by default, and at most.",
                ),
            )
            .field(
                "last_refresh_time",
                text(Field::computed, "When the token was made."),
            );
        Some(block)
    }
}
