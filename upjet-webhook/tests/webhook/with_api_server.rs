use std::process::Command;

use serde_json::{Value as Json, json};
use upjet_core::{Catalog, Error, Scope, Settings};
use upjet_crd::{Endpoint, managed_crd};
use upjet_testkit::{Cluster, eventually, object};
use upjet_webhook::migrate;

use crate::{Running, catalog, manifest, versions};

/// Serves the webhooks of `catalog`, and installs its kind in `scope`. Returns the CRD too.
async fn install(cluster: &Cluster, catalog: &Catalog, scope: Scope) -> (Running, Json) {
    let server = Running::start(catalog).await;
    let endpoint = Endpoint::url(&format!("https://{}", server.address))
        .ca_bundle(server.certificate.as_bytes());
    for configuration in endpoint.admission(catalog) {
        cluster.apply_value(&configuration).await.unwrap();
    }
    let crd = endpoint.connect(managed_crd(catalog, &catalog.kinds[0], scope).unwrap());
    (server, cluster.apply_value(&crd).await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_server_converts_in_both_directions() {
    let cluster = Cluster::shared().await.unwrap();
    let _server = install(cluster, &catalog("both", versions()), Scope::Cluster).await;
    let queue = |version, fields| manifest("both", version, "one", fields);
    let read = async |version| {
        cluster.get(&queue(version, json!({}))).await.unwrap()["spec"]["forProvider"].take()
    };

    let written =
        json!({"title": "Mail", "port": "025", "retry": [{"limit": 3}], "legacyMode": true});
    cluster
        .apply_value(&queue("v1beta1", written.clone()))
        .await
        .unwrap();
    assert_eq!(
        read("v1").await,
        json!({"displayName": "Mail", "port": 25, "retry": {"limit": 3}})
    );
    assert_eq!(read("v1beta1").await, written);

    let patch = |fields| json!({"spec": {"forProvider": fields}});
    cluster
        .patch(
            &queue("v1", json!({})),
            patch(json!({"port": 587, "ttlSeconds": 90})),
        )
        .await
        .unwrap();
    let edited = cluster
        .patch(
            &queue("v1alpha1", json!({})),
            patch(json!({"title": "Post"})),
        )
        .await
        .unwrap();
    assert_eq!(
        edited["spec"]["forProvider"],
        json!({"title": "Post", "port": "587", "retry": [{"limit": 3}], "legacyMode": true})
    );
    assert_eq!(
        read("v1").await,
        json!({"displayName": "Post", "port": 587, "retry": {"limit": 3}, "ttlSeconds": 90})
    );

    let listed = cluster
        .list("mail.both.example.org/v2", "Queue", "")
        .await
        .unwrap();
    assert_eq!(
        listed[0]["spec"]["forProvider"],
        json!({"displayName": "Post", "ttlSeconds": 90})
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn applying_an_old_manifest_again_keeps_a_newer_field() {
    let cluster = Cluster::shared().await.unwrap();
    let _server = install(cluster, &catalog("again", versions()), Scope::Cluster).await;
    let (old, new) = (
        manifest("again", "v1beta1", "one", json!({"title": "Mail"})),
        manifest("again", "v1", "one", json!({})),
    );
    cluster.apply_value(&old).await.unwrap();
    let before = cluster
        .patch(&new, json!({"spec": {"forProvider": {"ttlSeconds": 90}}}))
        .await
        .unwrap();
    cluster.apply_value(&old).await.unwrap();
    let after = cluster.get(&new).await.unwrap();
    assert_eq!(
        (&after["spec"], &after["metadata"]["annotations"]),
        (&before["spec"], &Json::Null)
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_old_version_warns_and_refuses_what_the_provider_would_never_see() {
    let cluster = Cluster::shared().await.unwrap();
    let _server = install(cluster, &catalog("warn", versions()), Scope::Cluster).await;
    for (fields, cause) in [
        (
            json!({"port": "smtp"}),
            "spec.forProvider.port in body should match",
        ),
        (
            json!({"retry": [{}, {}]}),
            "spec.forProvider.retry: Too many",
        ),
        (
            json!({"routes": [{"retry": [{"jitter": "yes"}]}]}),
            "jitter: Unsupported value",
        ),
    ] {
        let error = cluster
            .apply_value(&manifest("warn", "v1alpha1", "one", fields))
            .await
            .unwrap_err()
            .to_string();
        assert!(error.contains(cause), "{error}");
    }
    let mut kubectl = Command::new(cluster.kubectl());
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig()).args([
        "get",
        "--raw",
        "/apis/mail.warn.example.org/v1alpha1/queues",
    ]);
    assert_eq!(
        String::from_utf8(kubectl.output().unwrap().stderr).unwrap(),
        "Warning: use v1\n"
    );
}

fn rules() -> Settings {
    let port = |object: &Json| object["spec"]["forProvider"]["port"].as_i64();
    versions()
        .defaulting(move |object| {
            object["spec"]["forProvider"]["port"] = port(object).unwrap_or(25).into();
            Ok(())
        })
        .validating(
            move |object, old| match (port(object), old.and_then(port)) {
                (Some(13), _) => panic!("unlucky"),
                (new, old @ Some(_)) if new != old => Err(Error::new("the port cannot change")),
                _ => Ok(()),
            },
        )
}

#[tokio::test(flavor = "multi_thread")]
async fn rules_default_and_refuse_objects_of_any_version() {
    let cluster = Cluster::shared().await.unwrap();
    let (server, _) = install(cluster, &catalog("rules", rules()), Scope::Cluster).await;
    let queue = |version, fields| manifest("rules", version, "one", fields);
    let refusal = async |object: Json| {
        cluster
            .dry_run(&object.to_string())
            .await
            .err()
            .map(|it| it.to_string())
            .ok_or("admitted")
    };

    // The API server takes a moment to notice webhook configurations.
    let panicked = eventually("a refusal", || refusal(queue("v1", json!({"port": 13}))))
        .await
        .unwrap();
    assert!(
        panicked.ends_with("denied the request: the provider's code panicked; see its log"),
        "{panicked}"
    );

    let bare = queue("v1beta1", json!({"title": "Mail"}));
    let default = async || {
        cluster.dry_run(&bare.to_string()).await.unwrap()[0]
            .pointer("/spec/forProvider/port")
            .cloned()
            .ok_or("none")
    };
    eventually("a default", default).await.unwrap();

    let created = cluster.apply_value(&bare).await.unwrap();
    assert_eq!(
        created["spec"]["forProvider"],
        json!({"title": "Mail", "port": "25"})
    );
    let changed = refusal(queue("v1beta1", json!({"port": "26"})))
        .await
        .unwrap();
    assert!(
        changed.ends_with("denied the request: the port cannot change"),
        "{changed}"
    );

    drop(server);
    let stored = queue("v1", json!({}));
    let respec = json!({"spec": {"forProvider": {"port": 27}}});
    let unreachable = async || {
        let error = cluster
            .patch(&stored, respec.clone())
            .await
            .unwrap_err()
            .to_string();
        if error.contains("failed calling webhook") {
            Ok(())
        } else {
            Err(error)
        }
    };
    eventually("the webhook to be missed", unreachable)
        .await
        .unwrap();
    cluster
        .patch(
            &stored,
            json!({"metadata": {"finalizers": ["example.org/hold"]}}),
        )
        .await
        .expect("metadata needs no webhook");
}

#[tokio::test(flavor = "multi_thread")]
async fn after_a_migration_the_old_version_and_the_webhook_can_go() {
    let cluster = Cluster::shared().await.unwrap();
    let crd_of =
        |catalog: Catalog| managed_crd(&catalog, &catalog.kinds[0], Scope::Namespaced).unwrap();
    let upgraded = catalog("move", versions());

    let mut first = crd_of(upgraded.clone());
    first["spec"]["conversion"] = json!({"strategy": "None"});
    first["spec"]["versions"]
        .as_array_mut()
        .unwrap()
        .retain(|version| version["name"] == "v1beta1");
    first["spec"]["versions"][0]["storage"] = true.into();
    cluster.apply_value(&first).await.unwrap();
    for namespace in ["north", "south"] {
        let mut queue = object("mail.move.m.example.org/v1beta1", "Queue", namespace, "one");
        queue["spec"] = json!({"forProvider": {"title": namespace}});
        cluster.apply_value(&queue).await.unwrap();
    }

    let (server, crd) = install(cluster, &upgraded, Scope::Namespaced).await;
    let (client, name) = (cluster.client(), crd["metadata"]["name"].as_str().unwrap());
    let last = crd_of(catalog("move", Settings::new().version("v1")));
    assert!(
        cluster
            .apply_value(&last)
            .await
            .unwrap_err()
            .to_string()
            .contains("storedVersions")
    );

    let early = Error::from(migrate(&client, name, "v2").await.unwrap_err()).to_string();
    assert!(
        early.ends_with("it stores v1; install the CRD that stores v2 first"),
        "{early}"
    );
    let done = migrate(&client, name, "v1").await.unwrap().unwrap();
    assert_eq!(
        (done.retired, done.objects),
        (vec!["v1beta1".to_owned()], 2)
    );
    assert_eq!(
        migrate(&client, name, "v1").await.unwrap().unwrap().objects,
        0,
        "there is nothing left to do"
    );
    assert_eq!(
        migrate(&client, "absent.example.org", "v1").await.unwrap(),
        None
    );

    drop(server);
    cluster.apply_value(&last).await.unwrap();
    let queue = object("mail.move.m.example.org/v1", "Queue", "south", "one");
    let queue = cluster
        .wait_until(&queue, "a read", |_| true)
        .await
        .unwrap();
    assert_eq!(
        queue["spec"]["forProvider"],
        json!({"displayName": "south"})
    );
}
