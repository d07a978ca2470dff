//! Many objects, accounts and replicas, and what an operator sees of them.
//!
//! Counts are small unless `UPJET_FULL_SCALE=1` is set.

mod crowds;
mod failover;
mod fleet;
mod monitoring;
mod replicas;
#[path = "../support/mod.rs"]
mod support;
mod upgrade;
