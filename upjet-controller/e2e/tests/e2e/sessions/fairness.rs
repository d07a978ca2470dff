//! One account or tenant hangs, and the others go on.

use serde_json::{Value, json};
use upjet_e2e::{Result, Setup, trust_policy};
use upjet_testkit::{Moto, Proxy, When, object};

use super::plugin_metric;
use crate::provider;

fn roles(proxy: &Proxy) -> Setup {
    let kinds = "resources: {aws_iam_role: {externalName: {argument: name}}}";
    provider("aws", kinds)
        .credentials(proxy.provider_config())
        .poll("1h")
}

fn role_spec() -> Value {
    json!({"forProvider": {"assumeRolePolicy": trust_policy()}})
}

#[tokio::test]
async fn logins_that_hang_take_no_place_from_a_healthy_account() -> Result {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let rig = roles(&proxy).flags(&["--max-plugins=2"]).start().await?;
    let silence = proxy.hold_before(When::action("AssumeRole"));
    for name in ["silent-sts-a", "silent-sts-b"] {
        let mut block = proxy.provider_config();
        let role = format!("arn:aws:iam::123456789012:role/{name}");
        block["assume_role"] = json!([{"role_arn": role}]);
        rig.provider_config(name, name, &block).await?;
        let mut manifest = rig.manifest("iam/Role", name, role_spec());
        manifest["spec"]["providerConfigRef"] = json!({"name": name});
        rig.cluster.apply_value(&manifest).await?;
    }
    silence.wait_hits(2).await?;

    rig.create(&rig.manifest("iam/Role", "healthy-account", role_spec()))
        .await?;
    assert_eq!(
        plugin_metric(&rig, "failed_starts_total").await?,
        0,
        "both still hang"
    );
    Ok(())
}

#[tokio::test]
async fn reads_that_hang_hold_up_no_other_namespace() -> Result {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let rig = roles(&proxy).start().await?;
    let silence = proxy.hold_before(When::action("GetRole").containing("hanging-read"));
    for number in 0..12 {
        let name = format!("hanging-read{number}");
        rig.cluster
            .apply_value(&rig.namespaced("iam/Role", &name, role_spec()))
            .await?;
    }
    silence.wait_hits(10).await?;

    let namespace = format!("{}-other", rig.namespace);
    rig.cluster
        .apply_value(&object("v1", "Namespace", "", &namespace))
        .await?;
    let mut role = rig.namespaced("iam/Role", "other-tenant", role_spec());
    role["metadata"]["namespace"] = namespace.into();
    rig.create(&role).await?;
    assert_eq!(
        silence.hits(),
        10,
        "the hanging namespace got no more workers"
    );
    Ok(())
}
