//! The `upjet` binary, run as users run it.

mod errors;
mod generate;
mod limits;
mod previews;
mod provider_yaml;
mod scaffold;
mod support;
