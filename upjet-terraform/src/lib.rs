//! Long-lived Terraform provider plugins for upjet.
//!
//! A [`Plugin`] serves an unmodified provider binary, over plugin protocol 5 or 6, as an
//! [`upjet_core::Provider`]. It keeps one supervised process for each distinct provider
//! configuration. It needs Linux.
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

mod connection;
mod diagnostics;
mod environment;
mod handshake;
mod launcher;
mod mirror;
mod options;
mod plugin;
mod pool;
mod process;
mod procfs;
mod schema;
mod session;
mod stderr;
mod tls;
mod watchdog;
mod wire;

pub use handshake::AddressError;
pub use mirror::{FindError, find};
pub use options::PluginOptions;
pub use plugin::{Plugin, PluginStats};
