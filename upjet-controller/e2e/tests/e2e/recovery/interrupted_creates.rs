//! Creates of resources whose ID the cloud picks, cut short at every point.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, Setup, annotation, name};
use upjet_testkit::{Moto, Proxy, Rule, Signal, TIMEOUT, When, condition};

use super::{PENDING, SUCCEEDED};
use crate::provider;

/// A VPC can be traced to its object. A gateway cannot.
const KINDS: &str = r#"
resources:
  aws_internet_gateway: {group: ec2, kind: Gateway}
  aws_vpc:
    group: ec2
    kind: VPC
    defaults: {tags: {owner: "{{ .metadata.uid }}"}}
    lookup: {dataSource: aws_vpcs, arguments: {tags: {owner: "{{ .metadata.uid }}"}}, attribute: ids}
"#;
const UNCONFIRMED: &str = "cannot determine creation result";

/// Creates held before their call reaches the cloud, during it, and just after it.
struct Held {
    vpcs: [Value; 3],
    gateways: [Value; 3],
    before: Rule,
    later: [Rule; 2],
}

async fn aws() -> Result<(Setup, Proxy)> {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    Ok((
        provider("aws", KINDS)
            .credentials(proxy.provider_config())
            .poll("3s"),
        proxy,
    ))
}

fn manifest(rig: &Rig, kind: &str, name: &str) -> Value {
    let mut arguments = json!({"tags": {"Name": name}});
    if kind == "VPC" {
        arguments["cidrBlock"] = "10.1.0.0/16".into();
    }
    rig.manifest(
        &format!("ec2/{kind}"),
        name,
        json!({"forProvider": arguments}),
    )
}

/// The IDs of all that was ever made for `object` and still exists.
async fn in_cloud(object: &Value) -> Result<Vec<String>> {
    let (action, tag) = if object["kind"] == "VPC" {
        ("DescribeVpcs", "<vpcId>")
    } else {
        ("DescribeInternetGateways", "<internetGatewayId>")
    };
    let filter = [
        ("Filter.1.Name", "tag:Name"),
        ("Filter.1.Value.1", name(object)),
    ];
    let reply = Moto::shared().await?.query("ec2", action, &filter).await?;
    Ok(reply
        .split(tag)
        .skip(1)
        .filter_map(|rest| rest.split('<').next())
        .map(String::from)
        .collect())
}

async fn assert_settles_on_one_resource(rig: &Rig, object: &Value) -> Result {
    let settled = rig.settled(object).await?;
    assert_eq!(
        in_cloud(object).await?,
        [annotation(&settled, EXTERNAL_NAME)],
        "{settled}"
    );
    Ok(())
}

async fn hold_creates(rig: &Rig, proxy: &Proxy, prefix: &str, policies: Value) -> Result<Held> {
    let verb = |verb: &'static str| When::call(move |call| call.action.starts_with(verb));
    let before = proxy.hold_before(verb("Create").containing("-before"));
    let later = [
        proxy.hold_after(verb("Create").containing("-during")),
        proxy.hold_before(verb("Describe")),
    ];
    let manifests = |kind| {
        ["before", "during", "after"].map(|moment| {
            let mut manifest = manifest(rig, kind, &format!("{prefix}-{moment}"));
            manifest["spec"]["managementPolicies"] = policies.clone();
            manifest
        })
    };
    let vpcs = manifests("VPC");
    let gateways = manifests("Gateway");
    for manifest in vpcs.iter().chain(&gateways) {
        rig.cluster.apply_value(manifest).await?;
    }
    for rule in later.iter().chain([&before]) {
        rule.wait_hits(2).await?;
    }
    Ok(Held {
        vpcs,
        gateways,
        before,
        later,
    })
}

#[tokio::test]
async fn after_a_kill_a_resource_is_adopted_on_proof_or_else_the_user_is_told_what_to_check()
-> Result {
    let (setup, proxy) = aws().await?;
    let mut rig = setup.start().await?;
    let replaced = rig.create(&manifest(&rig, "VPC", "replaced")).await?;
    let destroying = proxy.hold_after(When::action("DeleteVpc"));
    rig.annotate(&replaced, "upjet.rs/allow-replacement", "true")
        .await?;
    rig.edit(&replaced, json!({"cidrBlock": "10.2.0.0/16"}))
        .await?;
    destroying.wait_hits(1).await?;
    let Held {
        vpcs,
        gateways,
        before,
        later,
    } = hold_creates(&rig, &proxy, "killed", json!(["*"])).await?;

    rig.stop(Signal::Kill).await?;
    before.discard();
    drop((later, destroying));
    let mark = proxy.mark();
    rig.resume().await?;

    let [unsent_vpc, traced @ ..] = &vpcs;
    let [unsent_gateway, kept, unwanted] = &gateways;
    for vpc in traced.iter().chain([&replaced]) {
        assert_settles_on_one_resource(&rig, vpc).await?;
    }
    for stuck in gateways.iter().chain([unsent_vpc]) {
        let message = rig.failure(stuck, UNCONFIRMED).await?;
        let began = rig.cluster.get(stuck).await?;
        for part in [annotation(&began, PENDING), PENDING, EXTERNAL_NAME, "aws_"] {
            assert!(message.contains(part), "{message}");
        }
    }
    // Letting this one go would leak its gateway.
    rig.cluster.delete(unwanted).await?;
    rig.failure(unwanted, UNCONFIRMED).await?;
    let writes = proxy.writes_since(mark);
    let made: Vec<_> = writes
        .iter()
        .filter(|call| call.action != "ModifyVpcAttribute")
        .collect();
    assert!(
        matches!(made[..], [call] if call.action == "CreateVpc" && call.body.contains("replaced")),
        "{made:?}"
    );

    for unsent in [unsent_vpc, unsent_gateway] {
        assert_eq!(in_cloud(unsent).await?, [""; 0]);
        rig.annotate(unsent, PENDING, Value::Null).await?;
        assert_settles_on_one_resource(&rig, unsent).await?;
    }
    // A mistyped ID is no licence to create another.
    rig.annotate(kept, EXTERNAL_NAME, "igw-00000000").await?;
    rig.polls(&[kept], 2).await?;
    for found in [kept, unwanted] {
        rig.annotate(found, EXTERNAL_NAME, in_cloud(found).await?.concat())
            .await?;
    }
    assert_settles_on_one_resource(&rig, kept).await?;
    rig.cluster.wait_gone(unwanted).await?;
    assert_eq!(in_cloud(unwanted).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_graceful_stop_finishes_and_records_creates_even_without_the_late_initialize_policy()
-> Result {
    let (setup, proxy) = aws().await?;
    let mut rig = setup.start().await?;
    let policies = json!(["Observe", "Create", "Update", "Delete"]);
    let Held {
        vpcs,
        gateways,
        before,
        later,
    } = hold_creates(&rig, &proxy, "stopped", policies).await?;

    rig.begin_shutdown().await?;
    drop((before, later));
    assert!(rig.controller.wait(TIMEOUT).await?.success());

    let objects: Vec<_> = vpcs.iter().chain(&gateways).collect();
    for object in &objects {
        let recorded = rig.cluster.get(object).await?;
        assert_eq!(
            in_cloud(object).await?,
            [annotation(&recorded, EXTERNAL_NAME)],
            "{recorded}"
        );
        assert_ne!(annotation(&recorded, SUCCEEDED), "");
    }
    let mark = proxy.mark();
    rig.resume().await?;
    rig.polls(&objects, 1).await?;
    for object in objects {
        assert_settles_on_one_resource(&rig, object).await?;
    }
    assert_eq!(proxy.writes_since(mark), []);
    Ok(())
}

#[tokio::test]
async fn a_create_that_fails_half_way_or_outlasts_the_grace_is_completed_by_an_update() -> Result {
    let (setup, proxy) = aws().await?;
    let mut rig = setup.flags(&["--shutdown-grace", "1s"]).start().await?;
    let [failed, interrupted] = ["half-made", "cut-short"].map(|name| {
        let mut vpc = manifest(&rig, "VPC", name);
        vpc["spec"]["forProvider"]["enableDnsHostnames"] = true.into();
        vpc
    });

    let follow_up = || When::action("ModifyVpcAttribute");
    let slow = proxy.hold_before(follow_up().times(1));
    let denied = proxy.fail(follow_up(), 403, "UnauthorizedOperation", "not today");
    rig.cluster.apply_value(&interrupted).await?;
    slow.wait_hits(1).await?;
    rig.cluster.apply_value(&failed).await?;
    rig.failure(&failed, "not today").await?;
    rig.stop(Signal::Term).await?;
    slow.discard();

    let mut ids = Vec::new();
    for vpc in [&failed, &interrupted] {
        let recorded = rig.cluster.get(vpc).await?;
        assert_eq!(
            in_cloud(vpc).await?,
            [annotation(&recorded, EXTERNAL_NAME)],
            "{recorded}"
        );
        assert_eq!(
            condition(&recorded, "Ready")["status"],
            "False",
            "{recorded}"
        );
        ids.push(annotation(&recorded, EXTERNAL_NAME).to_owned());
    }
    rig.resume().await?;
    rig.failure(&interrupted, "not today").await?;
    denied.release();
    for (vpc, id) in [&failed, &interrupted].into_iter().zip(ids) {
        assert_eq!(
            rig.settled(vpc).await?["status"]["atProvider"]["enableDnsHostnames"],
            true
        );
        assert_eq!(in_cloud(vpc).await?, [id]);
    }
    Ok(())
}
