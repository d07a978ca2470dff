//! Rules for the Kubernetes kinds that report progress in their own way.

use serde_json::Value;

use super::{Check, Verdict, condition, fail_if, require, text};
use crate::ObjectId;

/// `None` for a kind that has no rule of its own.
pub(super) fn check(id: &ObjectId, object: &Value) -> Option<Check> {
    Some(match id.group_kind() {
        _ if id.is_crd() => crd(object),
        ("apps", "Deployment") => deployment(object),
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => replicas(object, &["available"]),
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => {
            expect(object["status"]["phase"] == "Bound", "it is not bound yet")
        }
        ("", "Service") => service(object),
        ("policy", "PodDisruptionBudget") => require_observed(object),
        ("apiregistration.k8s.io", "APIService") => require(object, "Available"),
        ("pkg.crossplane.io", "Provider" | "Function" | "Configuration") => {
            crossplane_package(object)
        }
        ("apiextensions.crossplane.io", "CompositeResourceDefinition") => {
            require(object, "Established")
        }
        _ => return None,
    })
}

fn expect(holds: bool, otherwise: impl Into<String>) -> Check {
    if holds {
        Ok(())
    } else {
        Err(Verdict::pending(otherwise))
    }
}

fn require_observed(object: &Value) -> Check {
    expect(
        !object["status"]["observedGeneration"].is_null(),
        "its controller has not seen it yet",
    )
}

fn count(object: &Value, field: &str) -> i64 {
    object["status"][field].as_i64().unwrap_or_default()
}

fn at_least(object: &Value, field: &str, wanted: i64, state: &str) -> Check {
    let have = count(object, field);
    expect(
        have >= wanted,
        format!("{have} of {wanted} replicas are {state}"),
    )
}

fn wanted_replicas(object: &Value) -> i64 {
    object["spec"]["replicas"].as_i64().unwrap_or(1)
}

/// Every wanted replica is in each of `states`, and there are no others.
fn replicas(object: &Value, states: &[&str]) -> Check {
    require_observed(object)?;
    let wanted = wanted_replicas(object);
    for state in states {
        at_least(object, &format!("{state}Replicas"), wanted, state)?;
    }
    let have = count(object, "replicas");
    expect(
        have <= wanted,
        format!("{have} replicas are running, and {wanted} are wanted"),
    )
}

fn crd(object: &Value) -> Check {
    let names = condition(object, "NamesAccepted");
    fail_if(names["status"] == "False", names)?;
    require(object, "Established")
}

fn crossplane_package(object: &Value) -> Check {
    require(object, "Installed")?;
    require(object, "Healthy")
}

fn deployment(object: &Value) -> Check {
    let progressing = condition(object, "Progressing");
    fail_if(
        progressing["reason"] == "ProgressDeadlineExceeded",
        progressing,
    )?;
    replicas(object, &["updated", "available"])
}

fn rolls_out(object: &Value) -> bool {
    object["spec"]["updateStrategy"]["type"] != "OnDelete"
}

fn stateful_set(object: &Value) -> Check {
    replicas(object, &["ready"])?;
    let partition = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"]
        .as_i64()
        .unwrap_or_default();
    let to_update = if rolls_out(object) {
        wanted_replicas(object).saturating_sub(partition)
    } else {
        0
    };
    at_least(object, "updatedReplicas", to_update, "updated")
}

fn daemon_set(object: &Value) -> Check {
    require_observed(object)?;
    let wanted = count(object, "desiredNumberScheduled");
    let to_update = if rolls_out(object) { wanted } else { 0 };
    at_least(object, "updatedNumberScheduled", to_update, "updated")?;
    at_least(object, "numberAvailable", wanted, "available")
}

fn job(object: &Value) -> Check {
    let failed = condition(object, "Failed");
    fail_if(failed["status"] == "True", failed)?;
    if object["spec"]["suspend"] == true {
        Ok(())
    } else {
        require(object, "Complete")
    }
}

fn pod(object: &Value) -> Check {
    match text(&object["status"], "phase") {
        "Succeeded" => Ok(()),
        "Failed" => Err(Verdict::failed("its phase is Failed")),
        _ => require(object, "Ready"),
    }
}

fn service(object: &Value) -> Check {
    let has_address = !object["status"]["loadBalancer"]["ingress"][0].is_null();
    expect(
        object["spec"]["type"] != "LoadBalancer" || has_address,
        "its load balancer has no address yet",
    )
}
