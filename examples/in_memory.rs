//! The real reconciler with no cluster: a feature flag is created, repaired, changed and deleted.
//!
//! ```sh
//! cargo run --example in_memory
//! ```

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use upjet::{Definition, Json, Native, NoConfig, Result, Terraformed, json};

/// Stands in for a remote service.
static FLAGS: Mutex<BTreeMap<String, u8>> = Mutex::const_new(BTreeMap::new());

/// A feature that is on for some users.
#[derive(Terraformed, Serialize, Deserialize)]
struct Flag {
    #[upjet(external_name)]
    name: String,
    /// The share of users who get the feature.
    percent: u8,
}

impl Native for Flag {
    type Config = NoConfig;

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        FLAGS.lock().await.insert(self.name.clone(), self.percent);
        Ok(())
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        Ok(FLAGS
            .lock()
            .await
            .get(&self.name)
            .map(|&percent| Self { percent, ..self }))
    }

    async fn update(&mut self, _prior: &Self, config: &NoConfig) -> Result<()> {
        self.create(config).await
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        FLAGS.lock().await.remove(&self.name);
        Ok(())
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let cluster = Definition::new("provider-flags", "flags.example.org")
        .native::<Flag>()
        .in_memory()
        .await?;

    cluster.apply(dark_mode(10))?;
    cluster.settle().await;
    println!("created:  {:?}", FLAGS.lock().await);

    FLAGS.lock().await.insert("dark-mode".into(), 99);
    println!("damaged:  {:?}", FLAGS.lock().await);
    cluster.settle().await;
    println!("repaired: {:?}", FLAGS.lock().await);

    cluster.apply(dark_mode(50))?;
    cluster.settle().await;
    println!("changed:  {:?}", FLAGS.lock().await);
    println!(
        "status:   {}",
        cluster.get("Flag", "dark-mode").unwrap_or_default()["status"]["atProvider"]
    );

    cluster.delete("Flag", "dark-mode");
    cluster.settle().await;
    println!("deleted:  {:?}", FLAGS.lock().await);
    for event in cluster.events() {
        println!("event:    {event}");
    }
    Ok(())
}

fn dark_mode(percent: u8) -> Json {
    json!({
        "apiVersion": "flag.flags.example.org/v1alpha1",
        "kind": "Flag",
        "metadata": {"name": "dark-mode"},
        "spec": {"forProvider": {"percent": percent}},
    })
}
