//! What a provider with several API versions or admission rules runs beside its controller.
//!
//! [`Server`] answers the API server's reviews on `/convert`, `/mutate` and `/validate`.
//! [`migrate()`] rewrites stored objects in a new storage version.
//!
//! A provider does not call these itself: `upjet::Definition` runs both.

mod certificate;
mod migrate;
mod review;
mod server;

pub use migrate::{MigrateError, Migration, migrate};
pub use server::{Server, WebhookError};
