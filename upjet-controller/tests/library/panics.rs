//! The panic hook belongs to the process, so its test lives apart from those that panic on purpose.

use std::{
    panic,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use serde_json::json;
use upjet_controller::{Backend, InMemory, Served};
use upjet_core::{
    Block, Catalog, Connecter, Desired, ExternalClient, Field, Hooks, Kind, Mode, Result, Schema,
    Settings, Type,
};

struct Panicking;

#[async_trait]
impl Connecter for Panicking {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        panic!("from an author's code")
    }
}

#[tokio::test]
async fn the_message_of_a_contained_panic_is_not_printed() {
    static PRINTED: Mutex<String> = Mutex::new(String::new());
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        PRINTED
            .lock()
            .unwrap()
            .push_str(panic.payload_as_str().unwrap_or_default());
        usual(panic);
    }));
    upjet_controller::prepare_process();

    let schema = Schema::new(
        "cloud_thing",
        0,
        Block::new().field("id", Field::computed(Type::String)),
    );
    let settings = Settings::new().group("cloud").kind("Thing");
    let kind = Kind::new(Mode::Resource, Arc::new(schema), settings, Hooks::default()).unwrap();
    let catalog = Catalog::new("provider-test", "test.example.org", vec![Arc::new(kind)]).unwrap();
    let cluster = InMemory::new(Served::new(catalog, |_| {
        Backend::External(Arc::new(Panicking))
    }));
    let api_version = "cloud.test.example.org/v1alpha1";
    cluster
        .apply(json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": "a"}}))
        .unwrap();
    cluster.settle().await;
    assert!(cluster.events().concat().contains("from an author's code"));

    panic::catch_unwind(|| panic!("from elsewhere")).unwrap_err();
    assert_eq!(*PRINTED.lock().unwrap(), "from elsewhere");
}
