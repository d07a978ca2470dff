//! Tells the operator of a packaged provider what its pod lacks for a safe upgrade.

use std::{collections::BTreeSet, time::Duration};

use k8s_openapi::api::authorization::v1::{ResourceRule, SelfSubjectRulesReview};
use kube::{Api, api::PostParams};
use serde_json::json;
use tokio::time::timeout;

use crate::controller::Controller;

/// The time that Kubernetes gives a pod to stop, unless it is told otherwise.
const DEFAULT_POD_GRACE: Duration = Duration::from_secs(30);
const REVIEW_TIMEOUT: Duration = Duration::from_secs(10);
const REMEDY: &str = "apply the DeploymentRuntimeConfig and bindings that `upjet generate \
    runtime-config` prints (`--print-runtime-config` of a compiled provider), and name it in the \
    Provider's runtimeConfigRef";

/// Logs a warning for each thing that is missing.
pub(crate) async fn warn_of_missing(controller: &Controller, client: kube::Client) {
    let grace = controller.options.shutdown_grace;
    if grace < DEFAULT_POD_GRACE {
        tracing::warn!(
            "an upgrade is not safe: operations that outlast a shutdown by {} are interrupted; \
             {REMEDY}",
            humantime::format_duration(grace)
        );
    }
    let Some(rules) = own_rules(client, &controller.namespace).await else {
        return;
    };
    let groups = controller.kinds.iter().map(|kind| &*kind.resource.group);
    if let Some(group) = first_at_risk(&groups.collect(), &rules) {
        tracing::warn!(
            "an upgrade is not safe: Crossplane takes this pod's rights to {group} away before it \
             stops it, so a running create cannot be recorded; {REMEDY}"
        );
    }
}

/// `None` if the API server cannot tell.
async fn own_rules(client: kube::Client, namespace: &str) -> Option<Vec<ResourceRule>> {
    let review = json!({"metadata": {}, "spec": {"namespace": namespace}});
    let review: SelfSubjectRulesReview = serde_json::from_value(review).ok()?;
    let api = Api::all(client);
    let answer = timeout(REVIEW_TIMEOUT, api.create(&PostParams::default(), &review)).await;
    Some(answer.ok()?.ok()?.status?.resource_rules)
}

/// The first group that only Crossplane's role lets us write to. That role grants `update` with
/// `patch` and names each kind, whereas ours grant only `patch`.
fn first_at_risk<'a>(groups: &BTreeSet<&'a str>, rules: &[ResourceRule]) -> Option<&'a str> {
    let has = |names: &[String], name: &str| names.iter().any(|it| it == name || it == "*");
    let is_lasting = |rule: &&ResourceRule| {
        let is_for_all_kinds = has(rule.resources.as_deref().unwrap_or_default(), "*");
        has(&rule.verbs, "patch") && (is_for_all_kinds || !has(&rule.verbs, "update"))
    };
    let lasting: Vec<_> = rules.iter().filter(is_lasting).collect();
    groups.iter().copied().find(|group| {
        !lasting
            .iter()
            .any(|rule| has(rule.api_groups.as_deref().unwrap_or_default(), group))
    })
}
