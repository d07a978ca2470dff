//! What a provider with several API versions or admission rules runs beside its controller.
//!
//! `Server` answers the API server's reviews on `/convert`, `/mutate` and `/validate`. `migrate` rewrites stored
//! objects in a new storage version.
//!
//! `upjet::Definition` runs both. All but the errors is hidden from these pages, and can change in any release.

mod certificate;
mod migrate;
mod review;
mod server;

pub use migrate::MigrateError;
pub use server::WebhookError;

#[doc(hidden)]
pub use self::{
    migrate::{Migration, migrate},
    server::Server,
};
