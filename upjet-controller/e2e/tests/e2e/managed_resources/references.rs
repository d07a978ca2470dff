//! A role's `roles` are references to other roles.

use serde_json::{Value, json};
use upjet_e2e::{Result, name as name_of, until};
use upjet_testkit::Postgres;

use super::rigs::{Scope, role_column, scopes, sql, sql_provider, with};

/// The roles that the object's role is a member of.
async fn groups(postgres: &Postgres, role: &Value) -> Result<Vec<String>> {
    let query = format!(
        "SELECT pg_get_userbyid(roleid) FROM pg_auth_members WHERE pg_get_userbyid(member) = '{}' ORDER BY 1",
        name_of(role)
    );
    Ok(postgres
        .sql(&query)
        .await?
        .lines()
        .map(str::to_owned)
        .collect())
}

fn labelled(scope: Scope, name: &str, team: &str) -> Value {
    with(
        scope.manifest("sql/Role", name, json!({"forProvider": {}})),
        "labels",
        json!({"team": team}),
    )
}

#[tokio::test]
async fn a_reference_to_nothing_names_it_and_resolves_when_it_appears() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let refs = json!({"rolesRefs": [scope.reference("late-b"), scope.reference("late-a")]});
        let role = scope.apply("sql/Role", "early", refs).await?;
        let cause = format!(
            "spec.forProvider.roles: cannot get referenced resource: Role {:?}",
            scope.name("late-b")
        );
        rig.failure(&role, &cause).await?;
        assert_eq!(role_column(postgres, name_of(&role), "1").await?, "");

        scope.apply("sql/Role", "late-a", json!({})).await?;
        scope.apply("sql/Role", "late-b", json!({})).await?;
        let role = rig.settled(&role).await?;
        assert_eq!(
            role["spec"]["forProvider"]["roles"],
            json!([scope.name("late-b"), scope.name("late-a")])
        );
        assert_eq!(
            groups(postgres, &role).await?,
            [scope.name("late-a"), scope.name("late-b")]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_selector_chooses_once_unless_it_always_resolves() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let mut selector = json!({"matchLabels": {"team": "red"}});
        let once = scope
            .apply("sql/Role", "once", json!({"rolesSelector": selector}))
            .await?;
        selector["policy"] = json!({"resolve": "Always"});
        let always = scope
            .apply("sql/Role", "always", json!({"rolesSelector": selector}))
            .await?;
        rig.failure(
            &once,
            "spec.forProvider.roles: no resources matched selector",
        )
        .await?;

        rig.create(&labelled(scope, "blue", "blue")).await?;
        let first = rig.create(&labelled(scope, "red-2", "red")).await?;
        let chosen = &rig.settled(&once).await?["spec"]["forProvider"]["rolesRefs"];
        assert_eq!(chosen[0]["name"], scope.name("red-2"));
        assert_eq!(chosen[0]["namespace"].is_string(), scope.namespaced);

        rig.create(&labelled(scope, "red-1", "red")).await?;
        let both = [scope.name("red-1"), scope.name("red-2")];
        until("the second match", || async {
            Ok(groups(postgres, &always).await? == both)
        })
        .await?;
        rig.cluster
            .patch(&first, json!({"metadata": {"labels": null}}))
            .await?;
        until("the loss of a match", || async {
            Ok(groups(postgres, &always).await? == both[..1])
        })
        .await?;
        assert_eq!(
            groups(postgres, &rig.reconcile(&once).await?).await?,
            both[1..]
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_selector_can_keep_to_objects_with_the_same_controller() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let mut owners = Vec::new();
        for name in ["our-owner", "their-owner"] {
            let owner = scope.create("sql/Role", name, json!({})).await?;
            owners.push(json!([{
                "apiVersion": owner["apiVersion"], "kind": "Role", "name": name_of(&owner),
                "uid": owner["metadata"]["uid"], "controller": true,
            }]));
        }
        rig.create(&with(
            labelled(scope, "sibling", "kin"),
            "ownerReferences",
            owners[0].clone(),
        ))
        .await?;
        rig.create(&with(
            labelled(scope, "cousin", "kin"),
            "ownerReferences",
            owners[1].clone(),
        ))
        .await?;
        rig.create(&labelled(scope, "stray", "kin")).await?;

        let spec = json!({"forProvider": {"rolesSelector": {"matchControllerRef": true}}});
        let owned = with(
            scope.manifest("sql/Role", "owned", spec.clone()),
            "ownerReferences",
            owners[0].clone(),
        );
        assert_eq!(
            groups(postgres, &rig.create(&owned).await?).await?,
            [scope.name("sibling")]
        );
        rig.failure(
            &scope.apply_spec("sql/Role", "unowned", spec).await?,
            "no resources matched selector",
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_reference_in_init_provider_applies_at_creation_only() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let spec =
            json!({"forProvider": {}, "initProvider": {"rolesRefs": [scope.reference("nursery")]}});
        let role = scope.apply_spec("sql/Role", "newborn", spec).await?;
        let group = scope.apply("sql/Role", "nursery", json!({})).await?;
        let role = rig.settled(&role).await?;
        assert_eq!(
            role["spec"]["initProvider"]["roles"],
            json!([name_of(&group)])
        );
        assert_eq!(groups(postgres, &role).await?, [name_of(&group)]);

        postgres
            .sql(&format!(
                "REVOKE \"{}\" FROM \"{}\"",
                name_of(&group),
                name_of(&role)
            ))
            .await?;
        rig.settled(&rig.edit(&role, json!({"connectionLimit": 3})).await?)
            .await?;
        assert_eq!(groups(postgres, &role).await?, [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn a_value_beats_a_reference_and_an_optional_one_is_filled_in_later() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let given = json!({"roles": ["pg_monitor"], "rolesRefs": [scope.reference("nowhere")]});
        assert_eq!(
            groups(postgres, &scope.create("sql/Role", "given", given).await?).await?,
            ["pg_monitor"]
        );

        let optional = json!({"name": scope.name("perhaps"), "policy": {"resolution": "Optional"}});
        let role = scope
            .create("sql/Role", "hopeful", json!({"rolesRefs": [optional]}))
            .await?;
        assert_eq!(role["spec"]["forProvider"]["roles"], Value::Null);
        scope.apply("sql/Role", "perhaps", json!({})).await?;
        until("the membership", || async {
            Ok(groups(postgres, &role).await? == [scope.name("perhaps")])
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_cycle_is_named_and_rests_until_an_optional_reference_breaks_it() -> Result {
    let rig = &sql_provider("").await?.poll("1s").start().await?;
    for scope in scopes(rig) {
        let hen = scope
            .apply(
                "sql/Role",
                "hen",
                json!({"rolesRefs": [scope.reference("egg")]}),
            )
            .await?;
        let egg = scope
            .apply(
                "sql/Role",
                "egg",
                json!({"rolesRefs": [scope.reference("hen")]}),
            )
            .await?;
        let hen_name = name_of(&hen);
        let egg_name = name_of(&egg);
        rig.failure(
            &hen,
            &format!("cycle: {hen_name} -> {egg_name} -> {hen_name}"),
        )
        .await?;
        rig.failure(
            &egg,
            &format!("cycle: {egg_name} -> {hen_name} -> {egg_name}"),
        )
        .await?;

        // A status can be read before its write is in the audit log.
        rig.polls(&[&hen, &egg], 1).await?;
        let mark = rig.cluster.mark();
        rig.polls(&[&hen, &egg], 1).await?;
        let mut writes = rig.writes_since(mark)?;
        writes.retain(|write| [hen_name, egg_name].contains(&write.name.as_str()));
        assert_eq!(writes, []);

        // PostgreSQL refuses the ring itself, which does not matter here.
        rig.edit(
            &egg,
            json!({"rolesRefs": [{"name": hen_name, "policy": {"resolution": "Optional"}}]}),
        )
        .await?;
        let resolved = |now: &Value| now["spec"]["forProvider"]["roles"] == json!([egg_name]);
        rig.cluster
            .wait_until(&hen, "the reference to resolve", resolved)
            .await?;
        for role in [&hen, &egg] {
            rig.remove(role).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_target_that_is_being_deleted_is_not_taken() -> Result {
    let (rig, _) = sql().await?;
    for scope in scopes(rig) {
        let target = scope.create("sql/Role", "leaving", json!({})).await?;
        // Paused, it stays Ready.
        rig.annotate(&target, "crossplane.io/paused", "true")
            .await?;
        rig.cluster.delete(&target).await?;
        let role = scope
            .apply(
                "sql/Role",
                "too-late",
                json!({"rolesRefs": [scope.reference("leaving")]}),
            )
            .await?;
        rig.failure(
            &role,
            &format!("Role {:?} is being deleted", name_of(&target)),
        )
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_edit_of_the_references_or_the_selector_reaches_the_resource() -> Result {
    let (rig, postgres) = sql().await?;
    for scope in scopes(rig) {
        let refs = |names: &[&str]| Value::from_iter(names.iter().map(|it| scope.reference(it)));
        let has = async |role: &Value, names: &[&str]| {
            rig.settled(role).await?;
            let names: Vec<_> = names.iter().map(|it| scope.name(it)).collect();
            assert_eq!(groups(postgres, role).await?, names);
            Result::Ok(())
        };
        rig.create(&labelled(scope, "edit-a", "edit-a")).await?;
        let role = scope
            .apply(
                "sql/Role",
                "edited",
                json!({"rolesRefs": refs(&["edit-a"])}),
            )
            .await?;
        has(&role, &["edit-a"]).await?;

        rig.edit(&role, json!({"rolesRefs": refs(&["edit-a", "edit-b"])}))
            .await?;
        rig.failure(&role, "does not exist").await?;
        rig.create(&labelled(scope, "edit-b", "edit-b")).await?;
        has(&role, &["edit-a", "edit-b"]).await?;
        rig.edit(&role, json!({"rolesRefs": refs(&["edit-b"])}))
            .await?;
        has(&role, &["edit-b"]).await?;
        rig.edit(&role, json!({"rolesRefs": []})).await?;
        has(&role, &["edit-b"]).await?;

        let selector = |team| json!({"rolesSelector": {"matchLabels": {"team": team}}});
        let role = scope
            .apply("sql/Role", "reselected", selector("edit-a"))
            .await?;
        has(&role, &["edit-a"]).await?;
        rig.edit(&role, selector("edit-b")).await?;
        has(&role, &["edit-b"]).await?;

        // Nothing says where these values are from, as with an object of Go upjet.
        let with_value = |names| json!({"roles": [scope.name("edit-a")], "rolesRefs": refs(names)});
        let inherited = scope
            .apply("sql/Role", "inherited", with_value(&["edit-a"]))
            .await?;
        has(&inherited, &["edit-a"]).await?;
        rig.edit(&inherited, json!({"rolesRefs": refs(&["edit-b"])}))
            .await?;
        has(&inherited, &["edit-b"]).await?;

        let literal = scope
            .apply("sql/Role", "literal", with_value(&["edit-a", "edit-b"]))
            .await?;
        has(&literal, &["edit-a"]).await?;
        until("a word about the reference without effect", || async {
            let events = rig.cluster.events(&literal).await?;
            Ok(events
                .iter()
                .any(|it| it["reason"] == "ReferenceOverridden"))
        })
        .await?;
    }
    Ok(())
}

#[tokio::test]
async fn an_edited_selector_keeps_a_target_that_it_still_matches() -> Result {
    let kinds = "resources: {random_integer: {}, random_pet: {references: {prefix: {type: random_integer}}}}";
    let rig = crate::provider("random", kinds).start().await?;
    for (name, number) in [("a", 1), ("b", 2)] {
        let spec = json!({"forProvider": {"min": number, "max": number}});
        let labels = json!({"tier": "private", "zone": name});
        rig.create(&with(
            rig.manifest("random/Integer", name, spec),
            "labels",
            labels,
        ))
        .await?;
    }
    let selector =
        |zone: Value| json!({"prefixSelector": {"matchLabels": {"tier": "private", "zone": zone}}});
    let pet = rig
        .settled(&rig.apply("random/Pet", "pet", selector("b".into())).await?)
        .await?;
    let pet = rig
        .settled(&rig.edit(&pet, selector(Value::Null)).await?)
        .await?;
    assert_eq!(pet["spec"]["forProvider"]["prefix"], "2");
    rig.edit(&pet, selector("a".into())).await?;
    rig.failure(&pet, "requires replacing it").await.map(drop)
}
