use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, name, until};
use upjet_testkit::condition;

use super::rigs::{role_column, scopes, sql};

const PAUSED: &str = "crossplane.io/paused";

async fn wait_for_event(rig: &Rig, object: &Value, reason: &str) -> Result {
    until(reason, || async {
        Ok(rig
            .cluster
            .events(object)
            .await?
            .iter()
            .any(|event| event["reason"] == reason))
    })
    .await
}

#[tokio::test]
async fn a_paused_object_is_neither_updated_nor_deleted_until_it_resumes() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let role = scope
            .create("sql/Role", "paused", json!({"connectionLimit": 1}))
            .await?;
        let limit = || role_column(postgres, name(&role), "rolconnlimit");
        let is_paused = |now: &Value| {
            let synced = condition(now, "Synced");
            synced["reason"] == "ReconcilePaused"
                && synced["observedGeneration"] == now["metadata"]["generation"]
        };
        rig.annotate(&role, PAUSED, "true").await?;
        rig.edit(&role, json!({"connectionLimit": 2})).await?;
        rig.cluster
            .wait_until(&role, "the pause", is_paused)
            .await?;
        wait_for_event(rig, &role, "ReconciliationPaused").await?;
        assert_eq!(limit().await?, "1");

        // Only `true` pauses.
        rig.settled(&rig.annotate(&role, PAUSED, "True").await?)
            .await?;
        assert_eq!(limit().await?, "2");

        rig.annotate(&role, PAUSED, "true").await?;
        rig.cluster.delete(&role).await?;
        rig.cluster
            .wait_until(&role, "the pause", is_paused)
            .await?;
        assert_eq!(limit().await?, "2");
        rig.annotate(&role, PAUSED, Value::Null).await?;
        rig.cluster.wait_gone(&role).await?;
        assert_eq!(limit().await?, "");
    }
    Ok(())
}

#[tokio::test]
async fn a_request_or_an_objects_own_interval_repairs_drift_before_the_poll() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let role = scope
            .create("sql/Role", "drifting", json!({"connectionLimit": 1}))
            .await?;
        let drift = format!("ALTER ROLE \"{}\" CONNECTION LIMIT 9", name(&role));
        let repaired =
            || async { Ok(role_column(postgres, name(&role), "rolconnlimit").await? == "1") };

        postgres.sql(&drift).await?;
        rig.annotate(&role, "crossplane.io/poll-interval", "-1s")
            .await?;
        rig.reconcile(&role).await?;
        until("the requested repair", repaired).await?;
        wait_for_event(rig, &role, "ReconcileRequestHandled").await?;

        rig.annotate(&role, "crossplane.io/poll-interval", "1s")
            .await?;
        rig.settled(&rig.reconcile(&role).await?).await?;
        postgres.sql(&drift).await?;
        until("the repair by a poll", repaired).await?;
        rig.remove(&role).await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_test_condition_appears_on_request() -> Result {
    let (rig, _) = sql().await?;
    for scope in scopes(rig) {
        let role = scope.create("sql/Role", "tested", json!({})).await?;
        assert_eq!(*condition(&role, "Test"), Value::Null);
        rig.annotate(&role, "upjet.upbound.io/test", "true").await?;
        assert_eq!(
            condition(
                &rig.cluster.wait_condition(&role, "Test", "True").await?,
                "Test"
            )["reason"],
            "UpToDate"
        );
    }
    Ok(())
}
