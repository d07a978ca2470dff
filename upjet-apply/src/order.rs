//! The order in which objects are applied. Deletion runs it backwards.

use crate::ObjectId;

/// Objects of one stage may rely on those of earlier stages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    /// Namespaces and CRDs.
    Prerequisites,
    Settings,
    Workloads,
    ProviderConfigs,
    CustomResources,
    /// Last, because a webhook whose server is not up yet refuses everything else.
    Webhooks,
}

pub(crate) fn stage(id: &ObjectId) -> Stage {
    match id.group_kind() {
        _ if id.is_namespace() || id.is_crd() => Stage::Prerequisites,
        ("", "Secret" | "ConfigMap" | "ServiceAccount" | "ResourceQuota" | "LimitRange")
        | ("rbac.authorization.k8s.io", "Role" | "ClusterRole")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("storage.k8s.io", "StorageClass") => Stage::Settings,
        ("admissionregistration.k8s.io", _) => Stage::Webhooks,
        (_, "ProviderConfig" | "ClusterProviderConfig") => Stage::ProviderConfigs,
        // A provider package must outlive the resources that it deletes.
        ("pkg.crossplane.io", _) => Stage::Workloads,
        (group, _) if !group.contains('.') || group.ends_with(".k8s.io") => Stage::Workloads,
        _ => Stage::CustomResources,
    }
}

pub(crate) fn for_apply(a: &ObjectId, b: &ObjectId) -> std::cmp::Ordering {
    (stage(a), a).cmp(&(stage(b), b))
}

pub(crate) fn for_removal(a: &ObjectId, b: &ObjectId) -> std::cmp::Ordering {
    for_apply(b, a)
}
