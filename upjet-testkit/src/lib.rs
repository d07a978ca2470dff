//! A real Kubernetes API server, Terraform plugins and backends for testing providers, on Linux.
//!
//! Programs are installed on first use (see [`Group`]). Servers listen on loopback only, stop when
//! their handle is dropped, and never outlive the test process. No handle is tied to a runtime, so
//! tests can share them.
//!
//! ```no_run
//! # async fn test() -> upjet_testkit::Result<()> {
//! let cluster = upjet_testkit::Cluster::shared().await?;
//! let yaml = "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: demo}}";
//! let map = cluster.apply_one(yaml).await?;
//! cluster.delete(&map).await?;
//! cluster.wait_gone(&map).await?;
//! # Ok(()) }
//! ```

mod aws;
mod cluster;
mod crossplane;
mod error;
mod fuzz;
mod journal;
mod net;
mod postgres;
mod process;
mod registry;
mod scratch;
mod tools;
mod vault;
mod wait;

pub use aws::{Call, Moto, Proxy, Rule, When};
pub use cluster::{Cluster, Request, condition, object};
pub use crossplane::{Crossplane, Pod};
pub use error::{Error, Result};
pub use fuzz::{fuzz, fuzz_text};
pub use journal::Mark;
pub use net::{Response, free_port, http_get};
pub use postgres::{Postgres, Statement};
pub use process::{Process, Signal, Usage};
pub use registry::Registry;
pub use tools::{Group, install, plugin, plugin_dir, program};
pub use vault::Vault;
pub use wait::{TIMEOUT, eventually, eventually_within};
