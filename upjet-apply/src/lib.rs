//! Applies, prunes and deletes Kubernetes manifests, and waits until the work is done.
//!
//! It needs only a cluster, so it works with the managed resources of any Crossplane provider.
//!
//! ```no_run
//! # async fn example(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! use upjet_apply::{Applier, manifest};
//!
//! let manifests = manifest::read(["infrastructure/"])?;
//! let applier = Applier::new(client).on_event(|event| eprintln!("{event}"));
//! let report = applier.apply(&manifests).await?;
//! assert!(report.succeeded());
//! # Ok(()) }
//! ```

mod applier;
mod error;
mod event;
mod id;
mod inventory;
mod kinds;
mod ledger;
pub mod manifest;
mod order;
mod prune;
mod request;
mod run;
mod set;
mod status;
mod target;
mod wait;
mod watch;

pub use applier::Applier;
pub use error::Error;
pub use event::{Action, Ending, Event, Report, Status};
pub use id::ObjectId;
pub use manifest::Manifest;
pub use set::Set;
pub use tokio_util::sync::CancellationToken;
