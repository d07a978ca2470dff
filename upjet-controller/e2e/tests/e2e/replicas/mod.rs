//! Leader election and sharding.

mod failover;
mod leases;
mod ownership;
