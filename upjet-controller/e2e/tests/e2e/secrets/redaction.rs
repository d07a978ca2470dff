//! No secret shows in an object, an event, the log or a metric.

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, until};
use upjet_testkit::{Cluster, Moto, Proxy, When, object};

use crate::{fleet::scrape, provider};

/// Every secret in these tests holds this.
const MARKER: &str = "hush";

/// Asserts that no secret is in the object, its events or the log.
async fn assert_discreet(rig: &Rig, object: &Value) -> Result {
    let shown = json!([
        rig.cluster.get(object).await?,
        rig.cluster.events(object).await?
    ])
    .to_string();
    for text in rig.controller.output().lines().chain([shown.as_str()]) {
        assert!(!text.contains(MARKER), "{text}");
    }
    Ok(())
}

#[tokio::test]
async fn secrets_that_the_cloud_echoes_reach_no_status_event_log_or_metric() -> Result {
    const FIRST: &str = "hush \"first\" & <more>";
    const SECOND: &str = "hush-second";
    const KEY: &str = "hush/secret+key";
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let mut credentials = proxy.provider_config();
    credentials["secret_key"] = KEY.into();
    let rig = provider(
        "aws",
        "resources: {aws_ssm_parameter: {externalName: {argument: name}}}",
    )
    .credentials(credentials)
    .flags(&["--log-format", "json"])
    .start()
    .await?;
    let echo = |action: &str, secrets: &[&str]| {
        let message = format!("{action} refused for {KEY} with {}.", secrets.join(" and "));
        proxy.fail(When::action(action), 400, "AccessDeniedException", &message)
    };
    rig.secret("input", json!({"value": FIRST})).await?;
    let arguments =
        json!({"type": "SecureString", "valueSecretRef": rig.key_ref("input", "value")});
    let parameter = rig.manifest(
        "ssm/Parameter",
        "discreet",
        json!({"forProvider": arguments}),
    );
    let refused = async |stage: &str| {
        let message = rig.failure(&parameter, &format!("{stage} failed")).await?;
        assert!(
            message.contains("refused for [redacted] with [redacted]"),
            "{message}"
        );
        assert_discreet(&rig, &parameter).await
    };

    let fault = echo("PutParameter", &[FIRST]);
    rig.cluster.apply_value(&parameter).await?;
    refused("create").await?;
    fault.release();
    rig.settled(&parameter).await?;

    let fault = echo("PutParameter", &[FIRST, SECOND]);
    rig.secret("input", json!({"value": SECOND})).await?;
    refused("update").await?;
    fault.release();
    rig.settled(&parameter).await?;

    let fault = echo("GetParameter", &[SECOND]);
    refused("observe").await?;
    fault.release();

    // Only the state knows the value now.
    let _fault = echo("DeleteParameter", &[SECOND]);
    rig.cluster.delete(&rig.secret_at("input")).await?;
    rig.cluster.delete(&parameter).await?;
    refused("delete").await?;

    let metrics = scrape(&rig.controller).await?;
    assert!(
        metrics.contains("Parameter") && !metrics.contains(MARKER),
        "{metrics}"
    );
    let log = rig.controller.output();
    assert!(log.contains("[redacted]"), "{log}");
    for line in log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'))
    {
        assert!(
            serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()),
            "{line}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn secrets_fill_nested_fields_lists_and_maps_and_are_published_under_their_terraform_paths()
-> Result {
    let kinds = "
resources:
  kubernetes_secret_v1: {group: core, kind: Vault}
  kubernetes_limit_range_v1: {group: core, kind: Limits, plural: limits, sensitive: [spec.limit.type]}
  kubernetes_cluster_role_v1: {group: rbac, kind: Grant, sensitive: [rule.resource_names]}
";
    let credentials = json!({"config_path": Cluster::shared().await?.kubeconfig()});
    let rig = provider("kubernetes", kinds)
        .credentials(credentials)
        .poll("1h")
        .start()
        .await?;
    rig.secret(
        "words",
        json!({"one": "hush.example/one", "two.txt": "hush.example/two"}),
    )
    .await?;
    let [one, two] = ["one", "two.txt"].map(|key| json!({"name": "words", "key": key}));
    let metadata = json!({"name": "made", "namespace": rig.namespace});

    for (kind, arguments, made, place, keys) in [
        (
            "core/Limits",
            json!({"metadata": metadata, "spec": {"limit": [{"typeSecretRef": one}, {"typeSecretRef": two}]}}),
            object("v1", "LimitRange", &rig.namespace, "made"),
            "/spec/limits",
            [
                "attribute.spec.0.limit.0.type",
                "attribute.spec.0.limit.1.type",
            ],
        ),
        (
            "rbac/Grant",
            json!({"metadata": {"name": "made"}, "rule": [
                {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"], "resourceNamesSecretRef": [one, two]},
            ]}),
            object("rbac.authorization.k8s.io/v1", "ClusterRole", "", "made"),
            "/rules/0/resourceNames",
            [
                "attribute.rule.0.resource_name.0",
                "attribute.rule.0.resource_name.1",
            ],
        ),
        (
            "core/Vault",
            json!({"metadata": metadata, "dataSecretRef": {"name": "words"}}),
            rig.secret_at("made"),
            "/data",
            ["attribute.data.one", "attribute.data.two.txt"],
        ),
    ] {
        let name = kind.replace('/', "-").to_lowercase();
        let spec = json!({"forProvider": arguments, "writeConnectionSecretToRef": {"name": name}});
        let managed = rig.create(&rig.namespaced(kind, &name, spec)).await?;
        let received = if made["kind"] == "Secret" {
            json!(rig.cluster.secret(&rig.namespace, "made").await?).to_string()
        } else {
            json!(rig.cluster.get(&made).await?.pointer(place)).to_string()
        };
        assert!(
            received.contains("hush.example/one") && received.contains("hush.example/two"),
            "{received}"
        );
        let published = json!(rig.cluster.secret(&rig.namespace, &name).await?);
        assert_eq!(
            published,
            json!({keys[0]: "hush.example/one", keys[1]: "hush.example/two"})
        );
        assert_discreet(&rig, &managed).await?;
    }

    rig.secret(
        "words",
        json!({"one": "hush.example/new", "two.txt": "hush.example/two"}),
    )
    .await?;
    for name in ["core-limits", "rbac-grant", "core-vault", "made"] {
        let follows = || async {
            Ok(json!(rig.cluster.secret(&rig.namespace, name).await?)
                .to_string()
                .contains("/new"))
        };
        until(&format!("the new value in {name}"), follows).await?;
    }
    assert!(
        !rig.controller.output().contains(MARKER),
        "{}",
        rig.controller.output()
    );
    Ok(())
}
