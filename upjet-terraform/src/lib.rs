//! Long-lived Terraform provider plugins for upjet.
//!
//! A [`Plugin`] serves an unmodified provider binary, over plugin protocol 5 or 6, as an
//! [`upjet_core::Provider`]. It starts a supervised process for each provider configuration
//! that has work, and replaces it when it grows old or fails. It needs Linux.
//!
//! ```no_run
//! # use upjet_core::{Provider, Selection};
//! # use upjet_terraform::{Plugin, PluginOptions, find};
//! # async fn example() -> upjet_core::Result<()> {
//! let binary = find("plugins".as_ref(), "hashicorp/random", None)?;
//! let plugin = Plugin::new(binary, PluginOptions::default().max_processes(4));
//! let schema = plugin.schema(&Selection::resources(["random_pet"])).await?;
//! # Ok(()) }
//! ```

mod call;
mod connection;
mod container;
mod diagnostics;
mod environment;
mod handshake;
mod launcher;
mod log;
pub mod mirror;
mod options;
mod plugin;
mod pool;
mod process;
mod procfs;
mod router;
mod schema;
mod schema_file;
mod sensitive;
mod session;
mod stderr;
mod tls;
mod unconfigured;
mod vault;
mod watchdog;
mod wire;

pub use handshake::AddressError;
pub use mirror::{FindError, find};
pub use options::PluginOptions;
pub use plugin::{Plugin, PluginStats};
pub use schema_file::schema_file_of;
