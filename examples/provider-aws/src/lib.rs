//! What is particular to AWS in a provider that takes over from the Go one.
//!
//! The kinds come from a `provider.yaml`. Each has the plugin's `region` argument, so one plugin
//! process serves every region of a provider config.

mod cluster_auth;
mod config;
mod fields;
mod keys;
mod kinds;
mod partition;
mod plugin;
mod pod;
mod tags;

use std::path::Path;

pub use pod::IDENTITY_VARIABLES;
pub use tags::with_default_tags;
use upjet::{Definition, Json, Options, SetupError, TenantKeys, Terraformed, yaml};

use crate::{cluster_auth::ClusterAuth, plugin::AwsPlugin, pod::Pod};

/// The size of `provider.yaml` that [`Definition::from_file`] accepts.
const FILE_LIMIT_MIB: u64 = 4;

/// The provider that the `provider.yaml` at `path` describes, behaving as the Go one does.
///
/// It includes [`with_configs`], but not [`with_default_tags`]. The plugin is found as `options`
/// say, so run the result with the same ones.
pub fn from_file(path: &Path, options: &Options) -> Result<Definition, SetupError> {
    let definition = with_configs(Definition::from_file(path)?);
    let plugin = open_plugin(&definition, options)?;
    let mut definition = plugin.serve(kinds::adjust(definition));
    let file: Vec<Json> = yaml::read(path, FILE_LIMIT_MIB)?;
    if file.iter().any(wants_cluster_auth) {
        definition = cluster_auth::serve(definition, plugin, options);
    }
    Ok(definition)
}

fn open_plugin(definition: &Definition, options: &Options) -> Result<AwsPlugin, SetupError> {
    let mut options = options.clone();
    let variables = IDENTITY_VARIABLES.into_iter().chain(pod::SDK_VARIABLES);
    options.plugin_env.extend(variables.map(String::from));
    let source = definition.plugin_source();
    let plugin = source.expect("a file names a plugin").open(&options)?;
    Ok(AwsPlugin::new(plugin, Pod::from_environment()))
}

/// ClusterAuth goes with EKS clusters, as in Go's family of providers, unless the plugin's data
/// source of the same name has taken its place.
fn wants_cluster_auth(file: &Json) -> bool {
    file["resources"].get(cluster_auth::CLUSTER).is_some()
        && file["dataSources"].get(ClusterAuth::TYPE).is_none()
}

/// Makes `definition` read the Go provider's ProviderConfigs.
///
/// A namespaced one must bring its own keys, and cannot name an endpoint.
pub fn with_configs(definition: Definition) -> Definition {
    let allowed = [
        "assume_role",
        "region",
        "s3_use_path_style",
        "skip_credentials_validation",
        "skip_metadata_api_check",
        "skip_region_validation",
        "skip_requesting_account_id",
        "token",
    ];
    definition
        .config_spec::<config::AwsConfig>()
        .tenant_keys(TenantKeys::new(&["access_key", "secret_key"], &allowed))
}
