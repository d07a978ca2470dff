use serde_json::json;
use upjet_apply::{CancellationToken, Error, Report, Set};
use upjet_testkit::object;

use crate::{Rig, lines, maps, parse, widget::widget};

async fn sync(rig: &Rig<'_>, set: &str, yaml: &str) -> Result<Report, Error> {
    rig.applier
        .apply_set(&Set::new(set).unwrap().prune(true), &parse(yaml))
        .await
}

#[tokio::test]
async fn only_the_sets_own_objects_are_pruned() {
    let rig = Rig::shared("own").await;
    rig.cluster.apply_value(&rig.map("stranger")).await.unwrap();
    assert!(
        sync(&rig, "app", &maps("stays leaves moved recreated vanished"))
            .await
            .unwrap()
            .succeeded()
    );
    assert!(
        sync(&rig, "other", &maps("moved"))
            .await
            .unwrap()
            .succeeded()
    );
    let mut twin = rig.map("recreated");
    twin["metadata"]["annotations"] = json!({"upjet.rs/set": "own/app"});
    rig.cluster.delete(&twin).await.unwrap();
    rig.cluster.apply_value(&twin).await.unwrap();
    rig.cluster.delete(&rig.map("vanished")).await.unwrap();

    let (set, input) = (Set::new("app").unwrap(), parse(&maps("stays")));
    let preview = rig
        .applier
        .clone()
        .dry_run(true)
        .apply_set(&set.clone().prune(true), &input)
        .await
        .unwrap();
    assert_eq!(
        lines(&preview)[4],
        "prune done ConfigMap own/leaves: would be deleted"
    );
    assert!(
        rig.applier
            .apply_set(&set, &input)
            .await
            .unwrap()
            .succeeded()
    );
    assert!(
        rig.has_map("leaves").await,
        "neither a dry run nor a plain set prunes"
    );

    rig.take_events();
    let report = sync(&rig, "app", &maps("stays")).await.unwrap();
    let want = [
        "apply done ConfigMap own/stays: ready",
        "prune done ConfigMap own/vanished: already gone",
        "prune kept ConfigMap own/recreated: it is not the object that this set applied, only one of the same name",
        "prune kept ConfigMap own/moved: the set own/other has taken it over",
        "prune done ConfigMap own/leaves: gone",
    ];
    assert_eq!(lines(&report), want);
    assert!(report.succeeded());
    assert_eq!(
        rig.take_events()
            .iter()
            .filter(|event| event.starts_with("wait") && !event.contains("pending"))
            .count(),
        5
    );
    for (name, exists) in [
        ("stranger", true),
        ("moved", true),
        ("recreated", true),
        ("leaves", false),
    ] {
        assert_eq!(rig.has_map(name).await, exists, "{name}");
    }
    assert_eq!(
        sync(&rig, "app", &maps("stays"))
            .await
            .unwrap()
            .objects
            .len(),
        1,
        "the leavers are forgotten"
    );
}

#[tokio::test]
async fn nothing_is_pruned_by_an_empty_input_or_after_a_failure() {
    let rig = Rig::shared("careful").await;
    assert!(sync(&rig, "app", &maps("old")).await.unwrap().succeeded());
    assert!(matches!(
        sync(&rig, "app", "# nothing\n---\n").await,
        Err(Error::Empty)
    ));
    let report = sync(&rig, "app", &maps("new Bad_Name")).await.unwrap();
    assert!(
        lines(&report)[2].starts_with("prune skipped ConfigMap careful/old"),
        "{report:#?}"
    );
    assert!(rig.has_map("old").await);

    assert!(sync(&rig, "app", &maps("newer")).await.unwrap().succeeded());
    assert!(
        !rig.has_map("old").await && !rig.has_map("new").await,
        "the failed run's objects were remembered"
    );
}

#[tokio::test]
async fn a_set_may_create_its_namespace_and_never_prunes_one_in_use() {
    let cluster = Rig::shared("default").await.cluster;
    let rig = Rig::new(cluster, cluster.controller_kubeconfig(), "home").await;
    let namespace = object("v1", "Namespace", "", "home");
    assert!(
        sync(&rig, "app", &format!("{namespace}\n{}", maps("a")))
            .await
            .unwrap()
            .succeeded()
    );
    let report = sync(&rig, "app", &maps("a")).await.unwrap();
    assert_eq!(
        lines(&report)[1],
        "prune kept Namespace home: the set still needs it"
    );
    assert!(cluster.get(&namespace).await.unwrap()["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn what_an_interrupted_run_applied_is_pruned_later() {
    let rig = Rig::shared("interrupted").await;
    let token = CancellationToken::new();
    let applier = rig
        .applier
        .clone()
        .cancel_on(token.clone())
        .on_event(move |_| token.cancel());
    let input = parse(&(maps("first") + &widget("interrupted", "never-ready", 1)));
    assert!(
        !applier
            .apply_set(&Set::new("app").unwrap(), &input)
            .await
            .unwrap()
            .succeeded()
    );
    assert!(rig.has_map("first").await);
    assert!(
        sync(&rig, "app", &maps("second"))
            .await
            .unwrap()
            .succeeded()
    );
    assert!(!rig.has_map("first").await);
}

#[tokio::test]
async fn a_run_that_another_has_overtaken_prunes_nothing() {
    let rig = Rig::shared("overtaken").await;
    assert!(
        sync(&rig, "app", &maps("wanted"))
            .await
            .unwrap()
            .succeeded()
    );
    let slow_input = widget("overtaken", "slow", 1);
    let (slow, ()) = tokio::join!(sync(&rig, "app", &slow_input), async {
        rig.until_event("it has no Ready").await;
        let later = rig
            .applier
            .apply_set(&Set::new("app").unwrap(), &parse(&maps("wanted extra")))
            .await;
        assert!(later.unwrap().succeeded());
        rig.reconcile("slow", 1, None).await;
    });
    assert!(matches!(slow, Err(Error::SetChanged { .. })), "{slow:?}");
    assert!(rig.has_map("wanted").await);
}

#[tokio::test]
async fn an_object_that_was_taken_over_does_not_go_with_its_namespace() {
    let rig = Rig::shared("handover").await;
    let (namespace, map) = (
        object("v1", "Namespace", "", "handed"),
        object("v1", "ConfigMap", "handed", "a"),
    );
    assert!(
        sync(&rig, "app", &format!("{namespace}\n---\n{map}"))
            .await
            .unwrap()
            .succeeded()
    );
    assert!(
        sync(&rig, "other", &map.to_string())
            .await
            .unwrap()
            .succeeded()
    );
    let report = sync(&rig, "app", &maps("b")).await.unwrap();
    assert_eq!(
        lines(&report)[2],
        "prune kept Namespace handed: a kept object needs it"
    );
    assert_eq!(
        sync(&rig, "app", &maps("b")).await.unwrap().objects.len(),
        1,
        "the set has let go of both"
    );
}
