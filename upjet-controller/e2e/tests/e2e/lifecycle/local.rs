use serde_json::json;
use upjet_e2e::{EXTERNAL_NAME, Result, annotation, until};
use upjet_testkit::condition;

use crate::provider;

#[tokio::test]
async fn a_file_is_created_repaired_and_deleted_in_both_scopes() -> Result {
    let mut rig = provider("local", "resources: {local_file: {}}")
        .start()
        .await?;
    let paths = ["cluster", "namespaced"].map(|name| rig.dir.path().join(name));
    let spec =
        |index: usize| json!({"forProvider": {"filename": paths[index], "content": "hello"}});
    let files = [
        rig.create(&rig.manifest("local/File", "wide", spec(0)))
            .await?,
        rig.create(&rig.namespaced("local/File", "narrow", spec(1)))
            .await?,
    ];
    for (file, path) in files.iter().zip(&paths) {
        assert_eq!(std::fs::read_to_string(path)?, "hello");
        assert_eq!(
            file["metadata"]["finalizers"],
            json!(["finalizer.managedresource.crossplane.io"])
        );
        assert_eq!(
            file["status"]["atProvider"]["id"],
            annotation(file, EXTERNAL_NAME)
        );
        assert_eq!(
            file["status"]["atProvider"]["contentMd5"],
            "5d41402abc4b2a76b9719d911017c592"
        );
        assert_eq!(condition(file, "LastAsyncOperation")["reason"], "Success");

        std::fs::write(path, "damaged")?;
        until("the repair", || async {
            Ok(std::fs::read_to_string(path)? == "hello")
        })
        .await?;
        rig.settled(file).await?;
    }

    let modified = || {
        paths
            .iter()
            .map(|path| path.metadata()?.modified())
            .collect::<std::io::Result<Vec<_>>>()
    };
    let before = modified()?;
    rig.assert_silence(&[&files[0], &files[1]]).await?;
    assert_eq!(modified()?, before);

    for (file, path) in files.iter().zip(&paths) {
        rig.remove(file).await?;
        assert!(!path.exists());
    }
    Ok(())
}

#[tokio::test]
async fn resources_that_exist_only_in_their_state_keep_their_values() -> Result {
    for (plugin, definition, kind, arguments, output) in [
        (
            "random",
            "resources: {random_pet: {}}",
            "random/Pet",
            json!({"length": 3}),
            "id",
        ),
        (
            "time",
            "resources: {time_static: {}}",
            "time/Static",
            json!({}),
            "rfc3339",
        ),
    ] {
        let mut rig = provider(plugin, definition).start().await?;
        let created = rig
            .settled(&rig.apply(kind, "kept", arguments).await?)
            .await?;
        assert!(
            created["status"]["atProvider"][output].is_string(),
            "{created}"
        );
        rig.assert_silence(&[&created]).await?;
        assert_eq!(rig.cluster.get(&created).await?, created);
        rig.remove(&created).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_resource_is_ready_after_five_writes() -> Result {
    let rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let first = rig
        .settled(&rig.apply("random/Pet", "first", json!({})).await?)
        .await?;
    // Its event follows its status.
    rig.polls(&[&first], 1).await?;
    rig.quiesce().await?;
    let mark = rig.cluster.mark();
    let pet = rig
        .settled(&rig.apply("random/Pet", "second", json!({})).await?)
        .await?;
    rig.polls(&[&pet], 2).await?;

    let writes = rig
        .writes_since(mark)?
        .into_iter()
        .map(|write| format!("{} {}/{}", write.verb, write.resource, write.subresource));
    let mut writes: Vec<_> = writes
        .filter(|write| !write.contains("providerconfigs/"))
        .collect();
    // A create that takes over a second, as on a busy machine, adds a status that says Creating.
    if writes
        .get(2)
        .is_some_and(|write| write.ends_with("/status"))
    {
        writes.remove(2);
    }
    assert_eq!(
        writes,
        [
            "create providerconfigusages/",
            "patch pets/",
            "patch pets/",
            "patch pets/status",
            "create events/"
        ]
    );
    let events = rig.cluster.events(&pet).await?;
    assert_eq!(
        events
            .iter()
            .map(|event| &event["reason"])
            .collect::<Vec<_>>(),
        ["CreatedExternalResource"]
    );
    Ok(())
}

#[tokio::test]
async fn a_slow_create_holds_no_worker_and_a_shutdown_waits_for_it() -> Result {
    let mut rig = provider("time", "resources: {time_sleep: {}, time_static: {}}")
        .flags(&["--max-concurrent-reconciles", "1"])
        .start()
        .await?;
    let slow = rig
        .apply("time/Sleep", "slow", json!({"createDuration": "15s"}))
        .await?;
    rig.cluster
        .wait_until(&slow, "Creating", |slow| {
            condition(slow, "Ready")["reason"] == "Creating"
        })
        .await?;

    rig.settled(&rig.apply("time/Static", "quick", json!({})).await?)
        .await?;
    assert_eq!(
        annotation(
            &rig.cluster.get(&slow).await?,
            "crossplane.io/external-create-succeeded"
        ),
        ""
    );

    rig.stop(upjet_testkit::Signal::Term).await?;
    let recorded = rig.cluster.get(&slow).await?;
    assert_ne!(
        annotation(&recorded, "crossplane.io/external-create-succeeded"),
        ""
    );
    rig.resume().await?;
    assert_eq!(
        annotation(&rig.settled(&slow).await?, EXTERNAL_NAME),
        annotation(&recorded, EXTERNAL_NAME)
    );
    Ok(())
}

#[tokio::test]
async fn an_overdue_create_is_reported_and_left_to_finish() -> Result {
    let rig = provider(
        "time",
        "resources: {time_sleep: {timeouts: {create: 1s}, async: false}}",
    )
    .start()
    .await?;
    let slow = rig
        .apply("time/Sleep", "slow", json!({"createDuration": "8s"}))
        .await?;
    rig.failure(&slow, "the create is overdue").await?;
    assert!(
        condition(&rig.settled(&slow).await?, "LastAsyncOperation").is_null(),
        "a sync kind has no such condition"
    );
    Ok(())
}

#[tokio::test]
async fn sensitive_outputs_go_to_the_connection_secret_and_stay_out_of_the_object() -> Result {
    let rig = provider("random", "resources: {random_password: {}}")
        .start()
        .await?;
    let spec = json!({"forProvider": {"length": 24, "special": false}, "writeConnectionSecretToRef": {"name": "login"}});
    let password = rig
        .create(&rig.namespaced("random/Password", "login", spec))
        .await?;
    let secret = rig.cluster.secret(&rig.namespace, "login").await?;
    assert_eq!(secret["attribute.result"].len(), 24);
    assert!(
        !password.to_string().contains(&secret["attribute.result"]),
        "{password}"
    );
    assert!(
        !rig.controller
            .output()
            .contains(&secret["attribute.result"])
    );
    Ok(())
}
