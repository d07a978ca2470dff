use serde_json::{Value, json};

use super::*;
use crate::Status::{Done, Failed, Pending};

fn id(group: &str, kind: &str) -> ObjectId {
    ObjectId {
        group: group.into(),
        kind: kind.into(),
        namespace: None,
        name: "a".into(),
    }
}

/// An object at generation 2.
fn object(yaml: &str) -> Value {
    let mut object: Value = serde_saphyr::from_str(yaml).unwrap();
    object["metadata"]["generation"] = 2.into();
    object["metadata"]["uid"] = "one".into();
    object
}

/// Conditions written as `Type=Status[/Reason][@generation]`.
fn with_conditions(yaml: &str, conditions: &str) -> Value {
    let mut object = object(yaml);
    let conditions = conditions.split_whitespace().map(|text| {
        let (text, generation) = text
            .split_once('@')
            .map_or((text, None), |(text, n)| (text, n.parse::<i64>().ok()));
        let (text, reason) = text.split_once('/').unwrap_or((text, ""));
        let (name, status) = text.split_once('=').unwrap();
        json!({"type": name, "status": status, "reason": reason, "observedGeneration": generation})
    });
    object["status"]["conditions"] = conditions.collect();
    object
}

#[test]
fn a_managed_resource_is_done_only_when_ready_synced_and_current() {
    for (conditions, status, message) in [
        ("", Pending, "it has no Ready condition yet"),
        ("Synced=True@2", Pending, "it has no Ready condition yet"),
        (
            "Synced=True Ready=False/Creating",
            Pending,
            "Ready is False: Creating",
        ),
        ("Synced=True Ready=Unknown", Pending, "Ready is Unknown"),
        (
            "Synced=False/ReconcileError@2 Ready=True@1",
            Pending,
            "Synced is False: ReconcileError",
        ),
        (
            "Synced=True@1 Ready=True",
            Pending,
            "its Synced condition is about generation 1, not 2",
        ),
        (
            "Synced=True@2 Ready=True@1",
            Pending,
            "its Ready condition is about generation 1, not 2",
        ),
        (
            "Ready=True@2 UpToDate=True@1",
            Pending,
            "its UpToDate condition is about generation 1, not 2",
        ),
        (
            "Ready=True UpToDate=False/UpdateRequested",
            Pending,
            "UpToDate is False: UpdateRequested",
        ),
        (
            "Ready=True UpToDate=False/UpdateFailed",
            Pending,
            "UpToDate is False: UpdateFailed",
        ),
        ("Ready=True UpToDate=False/UpdateRestricted", Done, "ready"),
        (
            "Synced=True@2 Ready=True@2 UpToDate=True@2 LastAsyncOperation=True@1",
            Done,
            "ready",
        ),
    ] {
        let verdict = readiness(
            &id("iam.example.org", "Role"),
            Reports::Nothing,
            &with_conditions("spec: {forProvider: {}}", conditions),
        );
        assert_eq!(verdict, Verdict::new(status, message), "{conditions}");
    }
}

#[test]
fn other_kinds_follow_their_own_rules() {
    let seen = "observedGeneration: 2";
    let rollout = |status: &str| format!("{{spec: {{replicas: 2}}, status: {{{seen}, {status}}}}}");
    let daemons = |status: &str| format!("status: {{{seen}, desiredNumberScheduled: 2, {status}}}");
    let partitioned = format!(
        "{{spec: {{replicas: 2, updateStrategy: {{rollingUpdate: {{partition: 1}}}}}}, \
         status: {{{seen}, readyReplicas: 2, updatedReplicas: 1}}}}"
    );
    for (kind, yaml, conditions, want) in [
        ("/ConfigMap", "{}", "", Done),
        (
            "/ConfigMap",
            "metadata: {deletionTimestamp: now}",
            "",
            Pending,
        ),
        ("x.org/ProviderConfig", "spec: {}", "", Done),
        (
            "x.org/Thing",
            "status: {observedGeneration: 1}",
            "Ready=True",
            Pending,
        ),
        ("x.org/Thing", "{}", "Reconciling=True Ready=True", Pending),
        ("x.org/Thing", "{}", "Stalled=True", Failed),
        ("x.org/Thing", "{}", "Stalled=True@1", Pending),
        ("x.org/Composite", "{}", "Synced=True", Pending),
        (
            "apiextensions.k8s.io/CustomResourceDefinition",
            "{}",
            "NamesAccepted=True",
            Pending,
        ),
        (
            "apiextensions.k8s.io/CustomResourceDefinition",
            "{}",
            "NamesAccepted=False",
            Failed,
        ),
        (
            "apiextensions.k8s.io/CustomResourceDefinition",
            "{}",
            "Established=True",
            Done,
        ),
        ("apps/Deployment", "spec: {replicas: 0}", "", Pending),
        (
            "apps/Deployment",
            &rollout("replicas: 2, updatedReplicas: 1, availableReplicas: 2"),
            "",
            Pending,
        ),
        (
            "apps/Deployment",
            &rollout("replicas: 3, updatedReplicas: 2, availableReplicas: 2"),
            "",
            Pending,
        ),
        (
            "apps/Deployment",
            &rollout("replicas: 2, updatedReplicas: 2, availableReplicas: 2"),
            "",
            Done,
        ),
        (
            "apps/Deployment",
            &rollout("replicas: 2"),
            "Progressing=False/ProgressDeadlineExceeded",
            Failed,
        ),
        (
            "apps/StatefulSet",
            &rollout("readyReplicas: 2, updatedReplicas: 1"),
            "",
            Pending,
        ),
        ("apps/StatefulSet", &partitioned, "", Done),
        (
            "apps/DaemonSet",
            &daemons("updatedNumberScheduled: 2, numberAvailable: 1"),
            "",
            Pending,
        ),
        (
            "apps/DaemonSet",
            &daemons("updatedNumberScheduled: 2, numberAvailable: 2"),
            "",
            Done,
        ),
        ("batch/Job", "{}", "", Pending),
        ("batch/Job", "{}", "Complete=True", Done),
        ("batch/Job", "{}", "Failed=True", Failed),
        ("/Pod", "status: {phase: Running}", "Ready=False", Pending),
        ("/Pod", "status: {phase: Succeeded}", "Ready=False", Done),
        ("/Pod", "status: {phase: Failed}", "", Failed),
        (
            "/PersistentVolumeClaim",
            "status: {phase: Pending}",
            "",
            Pending,
        ),
        ("/Service", "spec: {type: ClusterIP}", "", Done),
        ("/Service", "spec: {type: LoadBalancer}", "", Pending),
        (
            "pkg.crossplane.io/Provider",
            "{}",
            "Installed=True Healthy=False",
            Pending,
        ),
    ] {
        let (group, name) = kind.split_once('/').unwrap();
        let verdict = readiness(
            &id(group, name),
            Reports::Nothing,
            &with_conditions(yaml, conditions),
        );
        assert_eq!(
            verdict.status, want,
            "{kind} {yaml} {conditions}: {}",
            verdict.message
        );
    }
}

#[test]
fn a_goal_is_about_one_incarnation_of_an_object() {
    let applied = |uid: &str, generation| Goal::Applied {
        uid: uid.into(),
        generation,
    };
    let gone = |uid: &str| Goal::Gone { uid: uid.into() };
    let live = object("{}");
    for (goal, live, want) in [
        (Goal::Ready, None, Pending),
        (applied("one", 2), Some(&live), Done),
        (applied("one", 3), Some(&live), Pending),
        (applied("two", 1), Some(&live), Failed),
        (applied("one", 2), None, Failed),
        (gone("one"), Some(&live), Pending),
        (gone("two"), Some(&live), Done),
        (gone("one"), None, Done),
    ] {
        assert_eq!(
            goal.judge(&id("", "ConfigMap"), Reports::Nothing, live)
                .status,
            want,
            "{goal:?}"
        );
    }
}
