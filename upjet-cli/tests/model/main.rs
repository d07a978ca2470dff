//! Crossplane's resource model in both scopes: policies, references, provider configs, names, imports and data sources.

mod annotations;
mod configs;
mod data_sources;
mod deletion;
mod import;
mod names;
mod network;
mod policies;
mod protocol6;
mod references;
mod rigs;
mod secrets;
#[path = "../support/mod.rs"]
mod support;
mod tenancy;
