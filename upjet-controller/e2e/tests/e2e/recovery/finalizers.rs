//! Our finalizer among those of other controllers.

use serde_json::{Value, json};
use upjet_e2e::{Result, name, until};

use crate::provider;

const OURS: &str = "finalizer.managedresource.crossplane.io";
const THEIRS: [&str; 2] = ["example.org/first", "example.org/second"];
const PAUSED: &str = "crossplane.io/paused";

/// The field managers of our finalizer, and how each wrote it.
fn owners(object: &Value) -> Vec<Value> {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let owning = entries.filter(|entry| entry["fieldsV1"].to_string().contains(OURS));
    owning
        .map(|entry| json!([entry["manager"], entry["operation"]]))
        .collect()
}

fn finalizers(list: impl Into<Value>) -> Value {
    json!({"metadata": {"finalizers": list.into()}})
}

#[tokio::test]
async fn the_finalizer_goes_in_one_request_however_it_came_and_others_stay() -> Result {
    let rig = provider("time", "resources: {time_sleep: {}}")
        .poll("1h")
        .start()
        .await?;
    let cluster = rig.cluster;
    let ways = [
        ("applied", THEIRS.to_vec()),
        ("patched", [&THEIRS[..], &[OURS]].concat()),
    ];
    for (how, list) in ways {
        let mut sleep = rig.manifest(
            "time/Sleep",
            how,
            // Only an object that keeps its resource does not wait for the other finalizers.
            json!({"forProvider": {"createDuration": "1ms"}, "deletionPolicy": "Orphan"}),
        );
        sleep["metadata"]["annotations"] = json!({PAUSED: "true"});
        cluster.apply_value(&sleep).await?;
        cluster.patch(&sleep, finalizers(list)).await?;
        rig.annotate(&sleep, PAUSED, Value::Null).await?;
        let owners = owners(&rig.settled(&sleep).await?);
        assert_eq!(
            owners == [json!(["upjet.rs/finalizer", "Apply"])],
            how == "applied",
            "{owners:?}"
        );

        rig.annotate(&sleep, PAUSED, json!("true")).await?;
        cluster.delete(&sleep).await?;
        // This moves ours up the list.
        cluster.patch(&sleep, finalizers([THEIRS[1], OURS])).await?;
        // Reporting the pause races with these edits, and may take requests of its own.
        let has_reported_pause = |it: &Value| {
            let synced = upjet_testkit::condition(it, "Synced");
            synced["reason"] == "ReconcilePaused"
                && synced["observedGeneration"] == it["metadata"]["generation"]
        };
        cluster
            .wait_until(&sleep, "the pause", has_reported_pause)
            .await?;
        let mark = cluster.mark();
        rig.annotate(&sleep, PAUSED, Value::Null).await?;
        let left = cluster.wait_until(&sleep, "ours to go", |it| {
            !it["metadata"]["finalizers"].to_string().contains(OURS)
        });
        assert_eq!(left.await?["metadata"]["finalizers"], json!([THEIRS[1]]));
        cluster.patch(&sleep, finalizers(Value::Null)).await?;
        cluster.wait_gone(&sleep).await?;

        // A write can be read back before it is in the audit log.
        let requests = || -> Result<Vec<(String, u16)>> {
            let mut requests = rig.requests_since(mark)?;
            requests.retain(|it| {
                it.name == name(&sleep) && it.resource == "sleeps" && it.subresource.is_empty()
            });
            Ok(requests.into_iter().map(|it| (it.verb, it.code)).collect())
        };
        let release = ("patch".to_owned(), 200);
        until("the release to be in the audit log", || async {
            Ok(requests()?.contains(&release))
        })
        .await?;
        assert_eq!(requests()?, [release], "{how}");
    }
    Ok(())
}

#[tokio::test]
async fn putting_the_finalizer_back_keeps_the_annotations_that_came_with_it() -> Result {
    let rig = provider("random", "resources: {random_pet: {}}")
        .poll("1s")
        .start()
        .await?;
    let pet = rig
        .create(&rig.namespaced("random/Pet", "rex", json!({"forProvider": {}})))
        .await?;
    assert_eq!(owners(&pet), [json!(["upjet.rs/finalizer", "Apply"])]);
    let annotations = &pet["metadata"]["annotations"];
    assert!(annotations["crossplane.io/external-create-pending"].is_string());

    rig.cluster.patch(&pet, finalizers(Value::Null)).await?;
    let is_back = |it: &Value| it["metadata"]["finalizers"] == json!([OURS]);
    let mended = rig
        .cluster
        .wait_until(&pet, "the finalizer", is_back)
        .await?;
    assert_eq!(&mended["metadata"]["annotations"], annotations);
    Ok(())
}
