//! The values, layouts and object model of upjet, through their public API.

mod codecs;
mod definitions;
mod layout;
mod managed;
mod numbers;
mod secrets;
mod templates;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
