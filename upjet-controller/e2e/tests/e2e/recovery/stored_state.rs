//! Values that exist nowhere but in the state that we store.

use serde_json::{Value, json};
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation, message, name, until};
use upjet_testkit::Signal;

use crate::provider;

const STATE: &str = "upjet.rs/state";
const PASSWORDS: &str = "resources: {random_password: {}}";

async fn create_password(rig: &Rig, name: &str) -> Result<Value> {
    let spec = json!({"forProvider": {"length": 20}, "writeConnectionSecretToRef": {"name": name}});
    rig.create(&rig.namespaced("random/Password", name, spec))
        .await
}

/// What a restore from backup writes for `object`.
fn backup(object: &Value) -> Value {
    let mut copy = object.clone();
    let server_owned = [
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "managedFields",
    ];
    copy.as_object_mut().unwrap().remove("status");
    copy["metadata"]
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !server_owned.contains(&key.as_str()));
    copy
}

/// All the values of `objects`: names, observations, stored state and Secrets.
async fn values(rig: &Rig, objects: &[Value]) -> Result<Value> {
    let shown = |it: &Value| json!([it["metadata"]["annotations"], it["status"]["atProvider"]]);
    let secrets = rig.cluster.list("v1", "Secret", &rig.namespace).await?;
    Ok(json!({
        "objects": rig.all_settled(objects).await?.iter().map(shown).collect::<Value>(),
        "secrets": secrets.iter().map(|secret| (name(secret), secret["data"].clone())).collect::<Value>(),
    }))
}

/// Each kind is created with and without a connection Secret.
async fn assert_survive_a_restart_and_a_restore(
    plugin: &'static str,
    types: &str,
    kinds: &[(&str, Value)],
) -> Result {
    let mut rig = provider(plugin, &format!("resources: {{{types}}}"))
        .start()
        .await?;
    let cluster = rig.cluster;
    let mut objects = Vec::new();
    for (index, (kind, arguments)) in kinds.iter().enumerate() {
        let target = json!({"name": format!("published{index}"), "namespace": rig.namespace});
        let spec = json!({"forProvider": arguments, "writeConnectionSecretToRef": target});
        objects.push(
            rig.create(&rig.manifest(kind, &format!("open{index}"), spec))
                .await?,
        );
        objects.push(
            rig.create(&rig.namespaced(
                kind,
                &format!("shut{index}"),
                json!({"forProvider": arguments}),
            ))
            .await?,
        );
    }
    let original = values(&rig, &objects).await?;
    rig.assert_silence(&objects.iter().collect::<Vec<_>>())
        .await?;
    assert_eq!(values(&rig, &objects).await?, original, "after a restart");

    rig.stop(Signal::Term).await?;
    for saved in cluster
        .list("v1", "Secret", &rig.namespace)
        .await?
        .iter()
        .chain(&objects)
    {
        cluster
            .patch(saved, json!({"metadata": {"finalizers": null}}))
            .await?;
        rig.remove(saved).await?;
        cluster.apply_value(&backup(saved)).await?;
    }
    rig.resume().await?;
    let restored = rig.all_settled(&objects).await?;
    assert_eq!(values(&rig, &objects).await?, original, "after a restore");
    for (index, owner) in restored.iter().step_by(2).enumerate() {
        let secret = cluster
            .get(&rig.secret_at(&format!("published{index}")))
            .await?;
        let owners = secret["metadata"]["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten();
        assert_eq!(
            owners.map(|it| &it["uid"]).collect::<Vec<_>>(),
            [&owner["metadata"]["uid"]]
        );
    }

    for object in &objects {
        rig.remove(object).await?;
        assert_eq!(rig.state_secret(object).await?, None);
    }
    Ok(())
}

#[tokio::test]
async fn passwords_and_pets_survive_a_restart_and_a_restore() -> Result {
    let kinds = [
        ("random/Password", json!({"length": 20})),
        ("random/Pet", json!({})),
    ];
    assert_survive_a_restart_and_a_restore("random", "random_password: {}, random_pet: {}", &kinds)
        .await
}

#[tokio::test]
async fn private_keys_survive_a_restart_and_a_restore() -> Result {
    let kinds = [("tls/PrivateKey", json!({"algorithm": "ED25519"}))];
    assert_survive_a_restart_and_a_restore(
        "tls",
        "tls_private_key: {group: tls, kind: PrivateKey}",
        &kinds,
    )
    .await
}

#[tokio::test]
async fn times_survive_a_restart_and_a_restore() -> Result {
    assert_survive_a_restart_and_a_restore("time", "time_static: {}", &[("time/Static", json!({}))])
        .await
}

#[tokio::test]
async fn a_large_number_keeps_its_digits_and_a_type_without_an_id_rests() -> Result {
    const LARGE: i64 = (1 << 53) + 1;
    let mut rig = provider(
        "random",
        "resources: {random_integer: {}, random_bytes: {plural: bytes}}",
    )
    .start()
    .await?;
    let number = rig
        .settled(
            &rig.apply(
                "random/Integer",
                "large",
                json!({"min": LARGE, "max": LARGE}),
            )
            .await?,
        )
        .await?;
    let spec =
        json!({"forProvider": {"length": 8}, "writeConnectionSecretToRef": {"name": "noise"}});
    let bytes = rig
        .create(&rig.namespaced("random/Bytes", "noise", spec))
        .await?;
    assert_eq!(
        rig.cluster.secret(&rig.namespace, "noise").await?["attribute.hex"].len(),
        16
    );

    rig.assert_silence(&[&number, &bytes]).await?;
    let number = rig.cluster.get(&number).await?;
    for place in [
        "/spec/forProvider/min",
        "/status/atProvider/max",
        "/status/atProvider/result",
    ] {
        assert_eq!(number.pointer(place), Some(&json!(LARGE)), "{place}");
    }
    assert_eq!(annotation(&number, EXTERNAL_NAME), LARGE.to_string());
    rig.edit(&number, json!({"max": LARGE + 2})).await?;
    let refused = rig
        .cluster
        .wait_condition(&number, "UpToDate", "False")
        .await?;
    let difference = format!("observed {LARGE}, wanted {}", LARGE + 2);
    assert!(
        message(&refused, "UpToDate").contains(&difference),
        "{refused}"
    );
    rig.remove(&bytes).await
}

#[tokio::test]
async fn the_state_secret_goes_before_the_finalizer_and_stays_with_an_orphan() -> Result {
    let rig = provider("random", PASSWORDS).poll("1h").start().await?;
    let deleted = create_password(&rig, "deleted").await?;
    let orphan = create_password(&rig, "orphan").await?;
    let state = rig.state_secret(&deleted).await?.ok_or("no state Secret")?;
    assert!(
        state["metadata"]["ownerReferences"].is_null(),
        "garbage collection could take it too early"
    );

    let mark = rig.cluster.mark();
    rig.remove(&deleted).await?;
    let order = || -> Result<Vec<String>> {
        let mut writes = rig.writes_since(mark)?;
        writes.retain(|it| {
            it.subresource.is_empty() && [name(&state), "deleted"].contains(&&*it.name)
        });
        Ok(writes.into_iter().map(|it| it.name).collect())
    };
    // A write can be read back before it is in the audit log.
    until("both writes to be in the audit log", || async {
        Ok(order()?.len() >= 2)
    })
    .await?;
    assert_eq!(order()?, [name(&state), "deleted"]);
    assert_eq!(rig.cluster.find(&state).await?, None);

    let state = rig.state_secret(&orphan).await?;
    let published = rig.cluster.secret(&rig.namespace, "orphan").await?;
    rig.cluster
        .patch(
            &orphan,
            json!({"spec": {"managementPolicies": ["Observe", "Create", "Update"]}}),
        )
        .await?;
    rig.remove(&orphan).await?;
    assert!(state.is_some() && rig.state_secret(&orphan).await? == state);

    // That is what lets the saved object take up its password again.
    rig.cluster.delete(&rig.secret_at("orphan")).await?;
    rig.create(&backup(&orphan)).await?;
    assert_eq!(
        rig.cluster.secret(&rig.namespace, "orphan").await?,
        published
    );
    Ok(())
}

/// Does to the stored state of `password` what its name says.
async fn harm(rig: &Rig, password: &Value) -> Result {
    let secret = rig.state_secret(password).await?.ok_or("no state Secret")?;
    match name(password).split('-').next() {
        Some("nosecret") => rig.cluster.delete(&secret).await?,
        Some("badsecret") => drop(
            rig.cluster
                .patch(&secret, json!({"stringData": {"state": "{\"vers"}}))
                .await?,
        ),
        Some("noannotation") => drop(rig.annotate(password, STATE, Value::Null).await?),
        _ => drop(rig.annotate(password, STATE, "{\"vers").await?),
    }
    Ok(())
}

async fn passwords_to_harm(rig: &Rig, suffix: &str) -> Result<Vec<Value>> {
    let mut passwords = Vec::new();
    for harm in ["nosecret", "badsecret", "noannotation", "badannotation"] {
        passwords.push(create_password(rig, &format!("{harm}-{suffix}")).await?);
    }
    Ok(passwords)
}

async fn published(rig: &Rig, passwords: &[Value]) -> Result<Vec<String>> {
    let mut results = Vec::new();
    for password in passwords {
        results.extend(
            rig.cluster
                .secret(&rig.namespace, name(password))
                .await?
                .remove("attribute.result"),
        );
    }
    assert_eq!(results.len(), passwords.len());
    Ok(results)
}

#[tokio::test]
async fn lost_state_is_reported_never_regenerated_and_blocks_neither_repair_nor_deletion() -> Result
{
    let mut rig = provider("random", PASSWORDS).poll("1h").start().await?;
    let repaired = passwords_to_harm(&rig, "kept").await?;
    let deleted = passwords_to_harm(&rig, "gone").await?;
    let all = [&repaired[..], &deleted].concat();
    let mut backups = Vec::new();
    let original = published(&rig, &all).await?;
    rig.stop(Signal::Term).await?;
    for password in &all {
        backups.extend(rig.state_secret(password).await?.as_ref().map(backup));
        harm(&rig, password).await?;
    }
    rig.resume().await?;
    for password in &all {
        if name(password).starts_with("noannotation") {
            // It finds the Secret that it wrote.
            let is_back = |it: &Value| annotation(it, STATE) == annotation(password, STATE);
            rig.cluster
                .wait_until(password, "its annotation", is_back)
                .await?;
        } else {
            rig.failure(password, "the stored state is lost").await?;
        }
    }
    assert_eq!(published(&rig, &all).await?, original);

    for password in &deleted {
        rig.remove(password).await?;
        assert_eq!(
            rig.state_secret(password).await?,
            None,
            "{} left its state behind",
            name(password)
        );
    }
    for (password, secret) in repaired.iter().zip(&backups) {
        rig.cluster.apply_value(secret).await?;
        rig.annotate(password, STATE, annotation(password, STATE))
            .await?;
    }
    rig.all_settled(&repaired).await?;
    assert_eq!(published(&rig, &all).await?, original);
    Ok(())
}

#[tokio::test]
async fn state_that_is_harmed_under_a_running_controller_is_stored_again() -> Result {
    let mut rig = provider("random", PASSWORDS).poll("1h").start().await?;
    let passwords = passwords_to_harm(&rig, "live").await?;
    let original = published(&rig, &passwords).await?;
    for password in &passwords {
        harm(&rig, password).await?;
        until(
            &format!("the state of {} to be stored again", name(password)),
            || async {
                let secret = rig.state_secret(password).await?.ok_or("no state Secret")?;
                let stored: Value = serde_json::from_str(
                    &rig.cluster.secret(&rig.namespace, name(&secret)).await?["state"],
                )?;
                let pointer: Value =
                    serde_json::from_str(annotation(&rig.cluster.get(password).await?, STATE))?;
                Ok(pointer["secret"] == true && pointer["token"] == stored["token"])
            },
        )
        .await?;
    }
    rig.stop(Signal::Term).await?;
    for password in &passwords {
        rig.cluster.delete(&rig.secret_at(name(password))).await?;
    }
    rig.resume().await?;
    until("the passwords", || async {
        Ok(published(&rig, &passwords).await? == original)
    })
    .await
}
