//! The `upjet` binary, run as users run it.

mod errors;
mod examples;
mod generate;
mod init;
mod install;
mod limits;
mod previews;
mod provider_yaml;
mod scaffold;
mod state_files;
mod support;
mod testing;
mod tutorial;
mod web;
