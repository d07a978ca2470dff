//! A crowded cluster, a throttled account, and more accounts than plugin processes.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use upjet_testkit::{Call, Moto, Process, Proxy, Signal, When, eventually_within, object};

use crate::{
    fleet::{METRICS, all, apply_under, is_ready, metric, patience},
    support::{Result, provider, scaled, trust_policy},
};

const MIB: usize = 1 << 20;

fn unrelated_crd(number: usize, description: &str) -> Value {
    let (group, schema) = (
        format!("g{number}.unrelated.example.org"),
        json!({"type": "object", "description": description}),
    );
    let mut crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &format!("things.{group}"),
    );
    crd["spec"] = json!({
        "group": group, "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
    });
    crd
}

/// Leaves out the program's own pages, whose number depends on what the kernel has cached.
fn heap_bytes(process: &Process) -> Result<usize> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid()))?;
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .ok_or("no RssAnon")?;
    Ok(line.trim_end_matches("kB").trim().parse::<usize>()? << 10)
}

#[tokio::test]
async fn unrelated_secrets_and_crds_are_neither_fetched_nor_kept() -> Result {
    let mut rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let pet = rig
        .settled(&rig.apply("random/Pet", "alone", json!({})).await?)
        .await?;
    let (before, mark) = (heap_bytes(&rig.controller)?, rig.cluster.mark());
    let (secrets, crds) = scaled((200, 20), (4000, 300));
    for number in 0..secrets {
        rig.secret(
            &format!("unrelated{number}"),
            json!({"data": "s".repeat(24 * MIB / secrets)}),
        )
        .await?;
    }
    for number in 0..crds {
        rig.cluster
            .apply_value(&unrelated_crd(number, &"d".repeat(8 * MIB / crds)))
            .await?;
    }

    // They arrive by watch, and after a restart by list.
    rig.polls(&[&pet], 1).await?;
    let watching = heap_bytes(&rig.controller)?;
    rig.restart().await?;
    rig.polls(&[&pet], 1).await?;
    let listed = heap_bytes(&rig.controller)?;
    println!("heap bytes: {before} alone, {watching} after watching, {listed} after listing");
    assert!(
        watching.max(listed) < before + 6 * MIB,
        "32 MiB of other objects must not show"
    );
    let is_fetch = |it: &upjet_testkit::Request| {
        it.verb == "get" && it.resource == "secrets" && it.name.starts_with("unrelated")
    };
    assert_eq!(
        rig.cluster.requests_since(mark)?.into_iter().find(is_fetch),
        None
    );
    Ok(())
}

/// The roles of the unthrottled account that `calls` read, apart from the new one.
fn reread<'a>(calls: impl Iterator<Item = &'a Call>) -> BTreeSet<String> {
    let names = calls
        .filter(|call| call.action == "GetRole")
        .filter_map(|call| call.parameter("RoleName"));
    names.filter(|name| name.starts_with("default")).collect()
}

#[tokio::test]
async fn after_a_restart_new_work_goes_first_reads_are_spread_and_a_throttled_account_holds_up_no_other()
-> Result {
    let (each, rate) = scaled((16, 2), (1000, 100));
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let setup = provider(
        "aws",
        "resources: {aws_iam_role: {externalName: {argument: name}}}",
    );
    let mut rig = setup
        .credentials(proxy.provider_config())
        .poll("1h")
        .start()
        .await?;
    let mut throttled = proxy.provider_config();
    throttled["access_key"] = "throttled".into();
    rig.provider_config("throttled", "throttled", &throttled)
        .await?;
    let (arguments, mut roles) = (json!({"assumeRolePolicy": trust_policy()}), Vec::new());
    for (number, config) in
        (0..each).flat_map(|number| ["default", "throttled"].map(|config| (number, config)))
    {
        roles.push(
            apply_under(
                &rig,
                config,
                "iam/Role",
                &format!("{config}{number}"),
                arguments.clone(),
            )
            .await?,
        );
    }
    all(&rig, &roles, is_ready).await?;

    rig.stop(Signal::Term).await?;
    let throttle = proxy.fail(
        When::call(|call| call.access_key == "throttled"),
        400,
        "Throttling",
        "Rate exceeded",
    );
    rig.flags.extend([
        format!("--max-reconcile-rate={rate}"),
        "--max-concurrent-reconciles=2".into(),
    ]);
    let mark = proxy.mark();
    rig.resume().await?;
    let resumed = Instant::now();
    rig.settled(&rig.apply("iam/Role", "new", arguments).await?)
        .await?;
    let probe = || async {
        Some(reread(proxy.calls_since(mark).iter()).len())
            .filter(|read| *read < each)
            .map_or(Ok(()), Err)
    };
    eventually_within(
        patience(),
        "every role of the other account to be read",
        probe,
    )
    .await?;

    let (took, calls) = (resumed.elapsed(), proxy.calls_since(mark));
    let earlier = reread(
        calls
            .iter()
            .take_while(|call| call.parameter("RoleName").as_deref() != Some("new")),
    )
    .len();
    println!("{each} roles were read again in {took:?}, {earlier} of them before the new one");
    assert!(
        earlier < each / 2,
        "{earlier} of {each} went before the new role"
    );
    assert!(
        took > Duration::from_secs((each / rate) as u64),
        "the rate limit's burst would allow this, in {took:?}"
    );

    // The throttled account has a plugin process of its own, which may not even have started by now.
    throttle.wait_hits(2).await?;
    rig.annotate(&roles[0], "crossplane.io/reconcile-requested-at", "now")
        .await?;
    let is_handled = |role: &Value| role["status"]["lastHandledReconcileAt"] == "now";
    let read = rig
        .cluster
        .wait_until(&roles[0], "a read", is_handled)
        .await?;
    assert!(is_ready(&read), "{read}");
    assert_eq!(
        proxy.writes_since(mark).len(),
        1,
        "only the new role is written"
    );
    Ok(())
}

#[tokio::test]
async fn fifty_accounts_all_make_progress_on_four_plugin_processes() -> Result {
    let setup = provider(
        "tls",
        "resources: {tls_private_key: {group: tls, kind: PrivateKey}}",
    )
    .poll("1h");
    let rig = setup
        .flags(&METRICS)
        .flags(&["--max-plugins=4"])
        .start()
        .await?;
    let mut keys = Vec::new();
    let accounts: Vec<_> = (0..50).map(|number| format!("account{number}")).collect();
    for account in &accounts {
        // Making a key needs no network. The proxy only makes each provider block a different one.
        rig.provider_config(
            account,
            account,
            &json!({"proxy": [{"url": format!("http://127.0.0.1/{account}")}]}),
        )
        .await?;
    }
    let work = async {
        for account in &accounts {
            keys.push(
                apply_under(
                    &rig,
                    account,
                    "tls/PrivateKey",
                    account,
                    json!({"algorithm": "ED25519"}),
                )
                .await?,
            );
        }
        all(&rig, &keys, is_ready).await
    };
    let mut most = 0;
    let count = async {
        loop {
            most = most.max(rig.controller.children().len());
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::select! {
        ready = work => drop(ready?),
        () = count => {}
    }
    assert!((1..=4).contains(&most), "{most} processes at once");
    assert!(metric(&rig.controller, "upjet_plugin_starts_total").await? >= accounts.len());
    Ok(())
}
