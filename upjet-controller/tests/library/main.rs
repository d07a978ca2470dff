//! Tests of the controller that need no API server.

mod connections;
mod idle_kinds;
mod layout;
mod panics;
mod supervision;

use std::sync::Arc;

use upjet_controller::{Backend, Served};
use upjet_core::{Block, Catalog, Connecter, Field, Hooks, Kind, Mode, Schema, Settings, Type};

/// The kind `Thing` in `cloud.test.example.org`, behind `connecter`.
fn served(connecter: impl Connecter + 'static) -> Served {
    let schema = Schema::new(
        "cloud_thing",
        0,
        Block::new().field("id", Field::computed(Type::String)),
    );
    let settings = Settings::new().group("cloud").kind("Thing");
    let kind = Kind::new(Mode::Resource, Arc::new(schema), settings, Hooks::default()).unwrap();
    let catalog = Catalog::new("provider-test", "test.example.org", vec![Arc::new(kind)]).unwrap();
    let connecter = Arc::new(connecter);
    Served::new(catalog, |_| Backend::External(connecter.clone()))
}
