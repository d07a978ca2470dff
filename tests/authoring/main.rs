//! The library as an author uses it.

mod command_line;
mod creates;
mod definition_with_plugins;
mod derive;
mod examples;
mod external;
mod fuzz;
mod migration;
mod native;
mod per_config;
mod support;
mod surface;
