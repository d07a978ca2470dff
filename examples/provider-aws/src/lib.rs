//! What is particular to AWS in a provider that takes over from the Go one.
//!
//! The kinds come from a `provider.yaml`. Each has the plugin's `region` argument, so one plugin
//! process serves every region of a provider config.

mod config;
mod fields;
mod keys;
mod tags;

pub use tags::with_default_tags;
use upjet::{Definition, TenantKeys};

/// The variables through which EKS gives a pod its identity. A plugin inherits only those that it
/// is given.
pub const IDENTITY_VARIABLES: [&str; 6] = [
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_STS_REGIONAL_ENDPOINTS",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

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
