//! Crossplane's resource model in both scopes: policies, references, provider configs, names,
//! imports and data sources.

mod absence;
mod annotations;
mod config_mapping;
mod data_sources;
mod deletion;
mod external_names;
mod import;
mod management_policies;
mod network;
mod protocol6;
mod provider_configs;
mod reference_forms;
mod references;
mod rigs;
mod secrets;
mod tenancy;
