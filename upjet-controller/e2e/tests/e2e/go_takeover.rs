//! Objects as Go upjet leaves them.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, go, trust_policy};
use upjet_testkit::{Moto, Postgres, Proxy, Signal};

use crate::provider;

#[tokio::test]
async fn passwords_that_go_left_are_not_set_again_until_they_change() -> Result {
    let postgres = Postgres::start().await?;
    let definition =
        "resources: {postgresql_role: {externalName: {argument: name}, evaluateExpressions: true}}";
    let mut rig = provider("postgresql", definition)
        .credentials(postgres.provider_config())
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    rig.secret("login", json!({"password": "first"})).await?;
    let role = |name: &str, secret: &str| {
        let password = json!({"namespace": rig.namespace, "name": secret, "key": "password"});
        rig.manifest(
            "postgresql/Role",
            name,
            json!({"forProvider": {"login": true, "passwordSecretRef": password}}),
        )
    };
    let status = |name: &str| json!({"id": name, "login": true, "connectionLimit": -1});
    for name in ["made", "found", "restored", "open"] {
        let password = if name == "open" { "NULL" } else { "'first'" };
        postgres
            .sql(&format!("CREATE ROLE {name} LOGIN PASSWORD {password}"))
            .await?;
    }
    let roles = [
        go::created(&rig, &role("made", "login"), "made", status("made")).await?,
        go::adopted(&rig, &role("found", "login"), "found", status("found")).await?,
        // A backup has no status.
        go::created(&rig, &role("restored", "login"), "restored", json!({})).await?,
        // Go writes a reference with no name where the user gave none.
        go::created(&rig, &role("open", ""), "open", status("open")).await?,
    ];
    let usage = rig.cluster.get(&go::usage(&rig, &roles[0])).await?;

    let mark = postgres.mark();
    rig.resume().await?;
    for before in &roles {
        let after = rig.settled(before).await?;
        assert_eq!(after["spec"], before["spec"]);
        assert_eq!(
            after["metadata"]["finalizers"],
            before["metadata"]["finalizers"]
        );
    }
    rig.assert_silence(&roles.each_ref()).await?;
    assert_eq!(postgres.writes_since(mark)?, []);
    assert_eq!(rig.cluster.get(&usage).await?, usage);

    let looks_like_a_call = r#"${upper("second")}"#;
    rig.secret("login", json!({"password": looks_like_a_call}))
        .await?;
    for name in ["made", "found", "restored"] {
        upjet_testkit::eventually("the new password", || {
            postgres.sql_as(name, looks_like_a_call, "SELECT 1")
        })
        .await?;
    }
    for role in &roles {
        rig.remove(role).await?;
    }
    assert_eq!(
        postgres
            .sql("SELECT count(*) FROM pg_roles WHERE rolname IN ('made', 'open')")
            .await?
            .trim(),
        "0"
    );
    Ok(())
}

const AWS_KINDS: &str = "
resources:
  aws_iam_role: {externalName: {argument: name}, evaluateExpressions: true}
  aws_iam_access_key:
  aws_s3_bucket: {externalName: {argument: bucket}}
  aws_vpc: {group: ec2, kind: VPC}
";

fn element<'a>(xml: &'a str, name: &str) -> &'a str {
    xml.split(&format!("<{name}>"))
        .nth(1)
        .and_then(|rest| rest.split('<').next())
        .unwrap_or_default()
}

#[tokio::test]
async fn aws_objects_that_go_left_cause_no_write_and_no_second_resource() -> Result {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let mut rig = provider("aws", AWS_KINDS)
        .credentials(proxy.provider_config())
        .poll("2s")
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    let manifest =
        |kind, name, arguments: Value| rig.manifest(kind, name, json!({"forProvider": arguments}));

    moto.query(
        "iam",
        "CreateRole",
        &[
            ("RoleName", "veteran"),
            ("AssumeRolePolicyDocument", &trust_policy()),
        ],
    )
    .await?;
    let policy = format!("${{jsonencode({})}}", trust_policy());
    let role = manifest("iam/Role", "veteran", json!({"assumeRolePolicy": policy}));
    let role = go::created(
        &rig,
        &role,
        "veteran",
        json!({"id": "veteran", "assumeRolePolicy": trust_policy()}),
    )
    .await?;

    moto.query("iam", "CreateUser", &[("UserName", "robot")])
        .await?;
    let made = moto
        .query("iam", "CreateAccessKey", &[("UserName", "robot")])
        .await?;
    let id = element(&made, "AccessKeyId");
    let details = json!({"attribute.secret": element(&made, "SecretAccessKey")});
    let mut key = manifest("iam/AccessKey", "robot", json!({"user": "robot"}));
    key["spec"]["writeConnectionSecretToRef"] =
        json!({"namespace": rig.namespace, "name": "robot"});
    let key = go::created(
        &rig,
        &key,
        id,
        json!({"id": id, "user": "robot", "status": "Active"}),
    )
    .await?;
    go::connection_secret(&rig, &key, &details).await?;

    moto.s3("PUT", "/heirloom", "").await?;
    let absent_blocks =
        json!({"id": "heirloom", "logging": {}, "website": {}, "objectLockConfiguration": {}});
    let bucket = go::created(
        &rig,
        &manifest("s3/Bucket", "heirloom", json!({})),
        "heirloom",
        absent_blocks,
    )
    .await?;

    // Go was stopped during this create, which it records as a success when it starts it.
    let vpc = manifest("ec2/VPC", "cut-off", json!({"cidrBlock": "10.8.0.0/16"}));
    let vpc = go::created(&rig, &vpc, "", json!({})).await?;
    let refused = manifest(
        "iam/Role",
        "refused",
        json!({"assumeRolePolicy": "${yamlencode({})}"}),
    );
    let refused = rig.cluster.apply_value(&refused).await?;

    let mark = proxy.mark();
    rig.resume().await?;
    for before in [&role, &key, &bucket] {
        assert_eq!(rig.settled(before).await?["spec"], before["spec"]);
    }
    rig.failure(&vpc, "Go upjet began to create").await?;
    rig.failure(
        &refused,
        "spec.forProvider.assumeRolePolicy: cannot evaluate this call of yamlencode",
    )
    .await?;
    rig.polls(&[&role, &key, &bucket], 1).await?;
    assert_eq!(
        proxy.writes_since(mark).len(),
        0,
        "{:?}",
        proxy.writes_since(mark)
    );
    assert_eq!(
        json!(rig.cluster.secret(&rig.namespace, "robot").await?),
        details
    );

    rig.annotate(&vpc, "crossplane.io/external-create-pending", Value::Null)
        .await?;
    assert!(annotation(&rig.settled(&vpc).await?, EXTERNAL_NAME).starts_with("vpc-"));
    Ok(())
}

const NETWORK_KINDS: &str = "
resources:
  aws_lb: {group: elbv2, kind: LB}
  aws_security_group: {group: ec2, kind: SecurityGroup}
";

/// Makes a VPC, and in it a security group with one rule and two subnets. Returns their IDs.
async fn network(moto: &Moto) -> Result<(String, String, Vec<String>)> {
    let create = async |action: &str, id: &str, parameters: &[(&str, &str)]| {
        let answer = moto.query("ec2", action, parameters).await?;
        Result::<String>::Ok(element(&answer, id).into())
    };
    let vpc = create("CreateVpc", "vpcId", &[("CidrBlock", "10.9.0.0/16")]).await?;
    let mut subnets = Vec::new();
    for (block, zone) in [("10.9.1.0/24", "us-east-1a"), ("10.9.2.0/24", "us-east-1b")] {
        let parameters = [
            ("VpcId", &*vpc),
            ("CidrBlock", block),
            ("AvailabilityZone", zone),
        ];
        subnets.push(create("CreateSubnet", "subnetId", &parameters).await?);
    }
    let parameters = [
        ("VpcId", &*vpc),
        ("GroupName", "inherited"),
        ("GroupDescription", "web"),
    ];
    let group = create("CreateSecurityGroup", "groupId", &parameters).await?;
    let rule = [
        ("GroupId", &*group),
        ("IpPermissions.1.IpProtocol", "tcp"),
        ("IpPermissions.1.FromPort", "443"),
        ("IpPermissions.1.ToPort", "443"),
        ("IpPermissions.1.IpRanges.1.CidrIp", "10.0.0.0/8"),
    ];
    moto.query("ec2", "AuthorizeSecurityGroupIngress", &rule)
        .await?;
    Ok((vpc, group, subnets))
}

/// Makes a load balancer with the plugin's defaults, which are not all the emulator's. Returns its
/// ARN.
async fn load_balancer(moto: &Moto, group: &str, subnets: &[String]) -> Result<String> {
    let call = async |action: &str, parameters: &[(&str, &str)]| {
        let parameters = [&[("Version", "2015-12-01")], parameters].concat();
        moto.query("elasticloadbalancing", action, &parameters)
            .await
    };
    let parameters = [
        ("Name", "inherited"),
        ("Subnets.member.1", &subnets[0]),
        ("Subnets.member.2", &subnets[1]),
        ("SecurityGroups.member.1", group),
    ];
    let made = call("CreateLoadBalancer", &parameters).await?;
    let arn = element(&made, "LoadBalancerArn");
    for (key, value) in [
        ("client_keep_alive.seconds", "3600"),
        ("idle_timeout.timeout_seconds", "60"),
        ("routing.http.desync_mitigation_mode", "defensive"),
        ("routing.http.xff_header_processing.mode", "append"),
        ("routing.http2.enabled", "true"),
    ] {
        let parameters = [
            ("LoadBalancerArn", arn),
            ("Attributes.member.1.Key", key),
            ("Attributes.member.1.Value", value),
        ];
        call("ModifyLoadBalancerAttributes", &parameters).await?;
    }
    Ok(arn.into())
}

#[tokio::test]
async fn rival_arguments_and_empty_lists_that_go_left_cause_no_write() -> Result {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let mut rig = provider("aws", NETWORK_KINDS)
        .credentials(proxy.provider_config())
        .poll("2s")
        .start()
        .await?;
    rig.stop(Signal::Term).await?;
    let (vpc, group_id, subnets) = network(moto).await?;
    let arn = &load_balancer(moto, &group_id, &subnets).await?;

    let mapping: Vec<_> = subnets.iter().map(|id| json!({"subnetId": id})).collect();
    let spec = json!({"name": "inherited", "subnets": subnets, "subnetMapping": mapping});
    let balancer = rig.manifest("elbv2/LB", "inherited", json!({"forProvider": spec}));
    let balancer = go::created(&rig, &balancer, arn, json!({"id": arn})).await?;
    let spec = json!({"name": "inherited", "description": "web", "vpcId": vpc, "ingress": []});
    let group = rig.manifest("ec2/SecurityGroup", "web", json!({"forProvider": spec}));
    let group = go::created(&rig, &group, &group_id, json!({"id": group_id})).await?;

    let mark = proxy.mark();
    rig.resume().await?;
    for before in [&balancer, &group] {
        rig.settled(before).await?;
    }
    rig.assert_silence(&[&balancer, &group]).await?;
    assert_eq!(proxy.writes_since(mark), []);

    // A create would get both arguments, so nothing may be destroyed for one.
    rig.annotate(&balancer, "upjet.rs/allow-replacement", "true")
        .await?;
    let renamed = rig.edit(&balancer, json!({"name": "renamed"})).await?;
    rig.failure(&renamed, "subnet_mapping").await?;
    assert_eq!(proxy.writes_since(mark), []);

    // Another update does not carry the empty list along.
    let tagged = rig.edit(&group, json!({"tags": {"team": "web"}})).await?;
    let tagged = rig.settled(&rig.reconcile(&tagged).await?).await?;
    let status = &tagged["status"]["atProvider"];
    assert_eq!(
        (&status["tags"]["team"], &status["ingress"][0]["toPort"]),
        (&json!("web"), &json!(443))
    );

    // A list that the user empties now means what it says.
    let listed = rig.edit(&group, json!({"ingress": status["ingress"]}));
    rig.settled(&listed.await?).await?;
    let emptied = rig.edit(&group, json!({"ingress": []})).await?;
    let emptied = rig.settled(&emptied).await?;
    assert_eq!(emptied["status"]["atProvider"]["ingress"][0], Value::Null);
    Ok(())
}
