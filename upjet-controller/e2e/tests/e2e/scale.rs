//! A crowded cluster, a throttled account, and more accounts than plugin processes.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use serde_json::{Value, json};
use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use upjet_e2e::{Result, Rig, scaled, trust_policy, until};
use upjet_testkit::{Mark, Moto, Proxy, Signal, When, eventually_within, object};

use crate::{
    fleet::{all, apply_under, is_ready, long_timeout, metric},
    provider,
};

const MIB: usize = 1 << 20;

fn unrelated_crd(number: usize, description: &str) -> Value {
    let group = format!("g{number}.unrelated.example.org");
    let schema = json!({"type": "object", "description": description});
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

/// Stands between a controller and the API server, and counts the bytes that the controller gets.
struct Meter {
    received: Arc<AtomicUsize>,
    _tasks: JoinSet<()>,
}

impl Meter {
    /// Points the rig's kubeconfig at a new meter. It takes effect when the controller restarts.
    async fn install(rig: &Rig) -> Result<Self> {
        let url = kube::config::Kubeconfig::read_from(&rig.kubeconfig)?
            .clusters
            .remove(0)
            .cluster
            .and_then(|cluster| cluster.server)
            .ok_or("the kubeconfig names no server")?;
        let server: SocketAddr = url.trim_start_matches("https://").parse()?;
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let kubeconfig = std::fs::read_to_string(&rig.kubeconfig)?;
        let metered = format!("https://{}", listener.local_addr()?);
        std::fs::write(&rig.kubeconfig, kubeconfig.replace(&url, &metered))?;

        let received = Arc::new(AtomicUsize::new(0));
        let mut tasks = JoinSet::new();
        tasks.spawn(Self::accept(listener, server, received.clone()));
        Ok(Self {
            received,
            _tasks: tasks,
        })
    }

    async fn accept(listener: TcpListener, server: SocketAddr, received: Arc<AtomicUsize>) {
        let mut connections = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            connections.spawn(Self::forward(client, server, received.clone()));
        }
    }

    async fn forward(
        mut client: TcpStream,
        server: SocketAddr,
        received: Arc<AtomicUsize>,
    ) -> io::Result<()> {
        let mut server = TcpStream::connect(server).await?;
        let (mut from_client, mut to_client) = client.split();
        let (mut from_server, mut to_server) = server.split();
        let replies = async {
            let mut buffer = vec![0; 64 << 10];
            loop {
                let length = from_server.read(&mut buffer).await?;
                if length == 0 {
                    return Ok(());
                }
                received.fetch_add(length, Ordering::Relaxed);
                to_client.write_all(&buffer[..length]).await?;
            }
        };
        tokio::select! {
            sent = io::copy(&mut from_client, &mut to_server) => sent.map(drop),
            replied = replies => replied,
        }
    }
}

#[tokio::test]
async fn unrelated_secrets_and_crds_are_never_downloaded() -> Result {
    let mut rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let pet = rig
        .settled(&rig.apply("random/Pet", "alone", json!({})).await?)
        .await?;
    let meter = Meter::install(&rig).await?;
    rig.restart().await?;
    let mark = rig.cluster.mark();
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

    rig.restart().await?;
    rig.polls(&[&pet], 1).await?;
    let received = meter.received.load(Ordering::Relaxed);
    assert!(
        (1..8 * MIB).contains(&received),
        "{received} bytes: only the metadata of 24 MiB of Secrets and 8 MiB of CRDs may arrive"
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

/// How many of the unthrottled account's old roles have been read since `mark`.
fn reread(proxy: &Proxy, mark: Mark) -> usize {
    let calls = proxy.calls_since(mark);
    let names: BTreeSet<_> = calls
        .iter()
        .filter(|call| call.action == "GetRole")
        .filter_map(|call| call.parameter("RoleName"))
        .filter(|name| name.starts_with("default"))
        .collect();
    names.len()
}

#[tokio::test]
async fn after_a_restart_new_work_goes_first_and_a_throttled_account_holds_up_no_other() -> Result {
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
    let arguments = json!({"assumeRolePolicy": trust_policy()});
    let mut roles = Vec::new();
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
    // The new role is listed last. Unless it goes first, held reads take both workers for ever.
    let new = rig.apply("iam/Role", "new", arguments).await?;
    let old_reads = proxy.hold_before(When::action("GetRole").containing("RoleName=default"));
    let mark = proxy.mark();
    rig.resume().await?;
    until("the new role to be read", || async {
        let calls = proxy.calls_since(mark);
        Ok(calls
            .iter()
            .any(|call| call.parameter("RoleName").as_deref() == Some("new")))
    })
    .await?;
    old_reads.release();
    rig.settled(&new).await?;
    let probe = || async {
        match reread(&proxy, mark) {
            read if read < each => Err(read),
            _ => Ok(()),
        }
    };
    eventually_within(
        long_timeout(),
        "every role of the other account to be read",
        probe,
    )
    .await?;

    // The throttled account has a plugin process of its own, which may not even have started by
    // now.
    throttle.wait_hits(2).await?;
    let read = rig.reconcile(&roles[0]).await?;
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
    let rig = setup.flags(&["--max-plugins=4"]).start().await?;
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
