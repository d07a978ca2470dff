use serde_json::Value as Json;
use upjet_core::{Catalog, Hooks, Kind, Mode, Provider, Scope, Selection, Settings};
use upjet_crd::{CrdError, managed_crd};
use upjet_terraform::{Plugin, PluginOptions};
use upjet_testkit::{Cluster, Group, plugin};

/// Set this to send every CRD to the API server, which takes minutes, and not only a sample.
const EVERY_TYPE: &str = "UPJET_TEST_ALL_CRDS";
const SAMPLE_STEP: usize = 40;

#[tokio::test]
async fn nearly_every_aws_resource_type_has_a_crd_that_the_api_server_accepts() {
    let plugin = Plugin::new(
        plugin(Group::Aws, "aws").await.unwrap(),
        PluginOptions::default(),
    );
    let schemas = plugin
        .schema(&Selection::everything())
        .await
        .unwrap()
        .resources;
    plugin.shutdown().await;
    let cluster = Cluster::shared().await.unwrap();
    let catalog = Catalog::new("provider-aws", "aws.example.org", Vec::new()).unwrap();
    let step = if std::env::var_os(EVERY_TYPE).is_some() {
        1
    } else {
        SAMPLE_STEP
    };

    let (total, mut refused) = (schemas.len(), Vec::new());
    for (index, schema) in schemas.into_values().enumerate() {
        let crd = Kind::new(Mode::Resource, schema, Settings::new(), Hooks::default())
            .map_err(|error| error.to_string())
            .and_then(|kind| crd(&catalog, &kind, index).map_err(|error| error.to_string()));
        match crd {
            Ok(crd) if index % step == 0 => drop(cluster.dry_run(&crd.to_string()).await.unwrap()),
            Ok(_) => {}
            Err(reason) => refused.push(reason),
        }
    }
    println!(
        "{} of {total} types are refused: {refused:#?}",
        refused.len()
    );
    assert!(total > 1500 && refused.len() * 100 <= total);
}

/// The scopes differ in the same few ways for every kind, so the types, and the sampled ones, take
/// turns.
fn crd(catalog: &Catalog, kind: &Kind, index: usize) -> Result<Json, CrdError> {
    managed_crd(catalog, kind, Scope::ALL[(index + index / SAMPLE_STEP) % 2])
}
