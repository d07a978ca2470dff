//! Probes and metrics.

pub(crate) mod metrics;
pub(crate) mod scrape;
pub(crate) mod server;
pub(crate) mod timeline;
