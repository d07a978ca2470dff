//! Generated manifests, judged by a real API server wherever it has a say.

mod aws;
mod compare;
mod installation;
mod shape;

use std::sync::Arc;

use upjet_core::{Block, Catalog, Hooks, Kind, Mode, Schema, Settings};

fn kind(mode: Mode, type_name: &str, block: Block, settings: Settings) -> Arc<Kind> {
    Arc::new(
        Kind::new(
            mode,
            Arc::new(Schema::new(type_name, 0, block)),
            settings,
            Hooks::default(),
        )
        .unwrap(),
    )
}

/// A provider called `provider-NAME`, under `NAME.example.org`.
fn catalog(name: &str, kinds: Vec<Arc<Kind>>) -> Catalog {
    Catalog::new(
        &format!("provider-{name}"),
        &format!("{name}.example.org"),
        kinds,
    )
    .unwrap()
}
