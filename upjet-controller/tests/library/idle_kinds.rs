//! What a kind without objects costs.

use std::{borrow::Cow, sync::Arc};

use upjet_controller::{Backend, InMemory, Served};
use upjet_core::{
    Block, Catalog, Connecter, Deferred, Desired, Error, ExternalClient, Field, Hooks, Kind, Mode,
    Result, Schema, Settings, Type, settings::Reference,
};

struct Unused;

#[async_trait::async_trait]
impl Connecter for Unused {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        Err(Error::new("no object exists"))
    }
}

#[tokio::test]
async fn a_served_kind_keeps_neither_its_schema_nor_its_layout_before_it_has_an_object() {
    let block = Deferred::new(|| {
        Block::new()
            .field("arn", Field::computed(Type::String))
            .field("parent", Field::optional(Type::String))
    });
    let schema = Arc::new(Schema::deferred("cloud_thing", 0, block));
    let parent = Reference::to("cloud_thing").attribute("arn");
    let settings = Settings::new().reference("parent", parent);
    let kind = Arc::new(Kind::new(Mode::Resource, schema, settings, Hooks::default()).unwrap());
    let catalog = Catalog::new("provider-test", "test.example.org", vec![kind.clone()]).unwrap();
    let _running = InMemory::new(Served::new(catalog, |_| {
        Backend::External(Arc::new(Unused))
    }));

    assert!(matches!(kind.schema.glance(), Cow::Owned(_)));
    assert!(matches!(kind.layout.glance(), Cow::Owned(_)));
    assert!(kind.layout.get("parent").is_some());
    assert!(matches!(kind.layout.glance(), Cow::Borrowed(_)));
}
