//! The panic hook belongs to the process, so its test lives apart from the simulation.

use std::{panic, sync::Mutex};

use async_trait::async_trait;
use serde_json::json;
use upjet_controller::InMemory;
use upjet_core::{Connecter, Desired, ExternalClient, Result};

use crate::served;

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

    let cluster = InMemory::new(served(Panicking));
    let api_version = "cloud.test.example.org/v1alpha1";
    cluster
        .apply(json!({"apiVersion": api_version, "kind": "Thing", "metadata": {"name": "a"}}))
        .unwrap();
    cluster.settle().await;
    assert!(cluster.events().concat().contains("from an author's code"));

    panic::catch_unwind(|| panic!("from elsewhere")).unwrap_err();
    let printed = PRINTED.lock().unwrap().clone();
    assert!(
        printed.contains("from elsewhere") && !printed.contains("from an author"),
        "{printed}"
    );
}
