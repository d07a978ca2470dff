//! The emulator and the proxy, with plain HTTP and with the real aws provider as the caller.

use std::{fs, process::Command, time::Duration};

use serde_json::json;
use tokio::task::JoinSet;
use upjet_testkit::{
    Call, Group, Mark, Moto, Process, Proxy, Result, TIMEOUT, When, http_get, plugin_dir, program,
};

/// A new bucket, and its URL through `proxy`.
async fn bucket(moto: &Moto, proxy: &Proxy, name: &str) -> Result<String> {
    assert_eq!(moto.s3("PUT", &format!("/{name}"), "").await?.status, 200);
    Ok(format!("{}/{name}", proxy.url()))
}

#[tokio::test]
async fn calls_made_at_once_do_not_disturb_each_other() -> Result<()> {
    let moto = Moto::shared().await?;
    moto.query(
        "iam",
        "CreateRole",
        &[("RoleName", "crowded"), ("AssumeRolePolicyDocument", "{}")],
    )
    .await?;
    let mut callers = JoinSet::new();
    for caller in 0..4 {
        callers.spawn(async move {
            let statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
            let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
            for name in (0..50).map(|round| format!("crowded-{caller}-{round}")) {
                moto.query(
                    "iam",
                    "CreatePolicy",
                    &[("PolicyName", &name), ("PolicyDocument", &document)],
                )
                .await?;
            }
            Ok(())
        });
        // To attach a policy, the emulator goes through all of them. Padding moves that across a
        // thread's time slice.
        callers.spawn(async move {
            let padding: Vec<_> = (0..500).map(|index| format!("P{index}")).collect();
            let mut parameters = vec![
                ("RoleName", "crowded"),
                ("PolicyArn", "arn:aws:iam::aws:policy/ReadOnlyAccess"),
            ];
            for names in padding.chunks(10) {
                moto.query("iam", "AttachRolePolicy", &parameters).await?;
                parameters.extend(names.iter().map(|name| (name.as_str(), "x")));
            }
            Ok(())
        });
    }
    callers.join_all().await.into_iter().collect()
}

#[tokio::test]
async fn rules_last_as_long_as_their_handles() -> Result<()> {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let url = bucket(moto, &proxy, "rules").await?;
    let all = || When::call(|_| true);

    let unrelated = proxy.fail(all().containing("another-bucket"), 500, "InternalError", "");
    let once = proxy.fail(all().times(1), 503, "SlowDown", "");
    let rewrite = proxy.rewrite(all(), |body| body.replace("rules", "a longer name"));
    let delay = proxy.delay(all(), Duration::from_millis(1));
    assert_eq!(http_get(&url).await?.status, 503);
    assert!(
        http_get(&url)
            .await?
            .body
            .contains("<Name>a longer name</Name>")
    );
    assert_eq!([unrelated.hits(), once.hits(), delay.hits()], [0, 1, 1]);

    rewrite.release();
    assert!(http_get(&url).await?.body.contains("<Name>rules</Name>"));
    Ok(())
}

#[tokio::test]
async fn a_call_is_held_on_the_chosen_side_of_the_emulator() -> Result<()> {
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let url = bucket(moto, &proxy, "holds").await?;
    let list = || {
        let url = url.clone();
        tokio::spawn(async move { http_get(&url).await })
    };

    for (key, after, seen) in [("early", false, true), ("late", true, false)] {
        let all = When::call(|_| true);
        let hold = if after {
            proxy.hold_after(all)
        } else {
            proxy.hold_before(all)
        };
        let listing = list();
        hold.wait_hits(1).await?;
        moto.s3("PUT", &format!("/holds/{key}"), "text").await?;
        assert!(!listing.is_finished());
        hold.release();
        assert_eq!(listing.await.unwrap()?.body.contains(key), seen, "{key}");
    }

    let hold = proxy.hold_before(When::call(|_| true));
    let listing = list();
    hold.wait_hits(1).await?;
    hold.discard();
    assert!(listing.await.unwrap().is_err());
    Ok(())
}

#[tokio::test]
async fn the_real_provider_reaches_the_emulator_and_understands_injected_errors() -> Result<()> {
    let mirror = plugin_dir(Group::Aws).await?;
    let tofu = program(Group::Oracle, "tofu").await?;
    let moto = Moto::shared().await?;
    let proxy = Proxy::start(moto).await?;
    let dir = tempfile::tempdir().unwrap();
    let module = json!({
        "terraform": {"required_providers": {"aws": {"source": "registry.terraform.io/hashicorp/aws"}}},
        "provider": {"aws": proxy.provider_config()},
        "resource": {
            "aws_iam_user": {"good": {"name": "good"}, "bad": {"name": "refused"}},
            "aws_s3_bucket": {"good": {"bucket": "good"}, "bad": {"bucket": "refused"}},
            "aws_ssm_parameter": {
                "good": {"name": "good", "type": "String", "value": "v"},
                "bad": {"name": "refused", "type": "String", "value": "v"},
            },
            "aws_vpc": {"bad": {"cidr_block": "10.0.0.0/16", "tags": {"name": "refused"}}},
        },
    });
    fs::write(dir.path().join("main.tf.json"), module.to_string()).unwrap();
    let run = |args: &[&str]| {
        let mut command = Command::new(&tofu);
        command.current_dir(&dir).args(args).arg("-json");
        Process::spawn(command)
    };
    let init = run(&["init", "-plugin-dir", mirror.to_str().unwrap()])?;
    assert!(init.wait(TIMEOUT).await?.success(), "{}", init.output());

    let _refusal = proxy.fail(
        When::call(|call| call.is_write).containing("refused"),
        400,
        "Injected",
        "a & b",
    );
    let apply = run(&["apply", "-auto-approve"])?;
    apply.wait(3 * TIMEOUT).await?;
    let events = apply
        .output()
        .lines()
        .filter_map(|line| serde_json::from_str(line).ok())
        .collect::<Vec<serde_json::Value>>();
    let errors = events.iter().filter(|event| event["@level"] == "error");
    let understood: Vec<_> = errors
        .map(|error| error.to_string().contains("Injected: a & b"))
        .collect();
    assert_eq!(understood, [true; 4], "{}", apply.output());

    let writes = proxy.writes_since(Mark::default());
    let mut actions: Vec<_> = writes
        .iter()
        .map(|call| format!("{} {}", call.service, call.action))
        .collect();
    actions.sort();
    actions.dedup();
    assert_eq!(
        actions,
        [
            "ec2 CreateVpc",
            "iam CreateUser",
            "s3 CreateBucket",
            "ssm PutParameter"
        ]
    );
    let reads_tags =
        |call: &Call| call.action == "GetBucketTagging" && call.access_key == "testkit-access-key";
    assert!(proxy.calls_since(Mark::default()).iter().any(reads_tags));
    assert!(
        writes
            .iter()
            .any(|call| call.parameter("UserName").as_deref() == Some("good"))
    );

    assert!(
        moto.query("iam", "GetUser", &[("UserName", "good")])
            .await?
            .contains("<UserName>good</UserName>")
    );
    assert_eq!(
        moto.query("iam", "GetUser", &[("UserName", "refused")])
            .await
            .unwrap_err()
            .code(),
        Some(404)
    );
    assert_eq!(
        moto.json("ssm", "AmazonSSM.GetParameter", &json!({"Name": "good"}))
            .await?["Parameter"]["Value"],
        "v"
    );
    assert_eq!(moto.s3("HEAD", "/good", "").await?.status, 200);
    Ok(())
}
