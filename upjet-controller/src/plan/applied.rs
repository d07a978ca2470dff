//! What an object would be after an apply, worked out here because even a dry run needs the right
//! to write.

use serde_json::{Value as Json, json};

/// `live` without what earlier applies set and `manifest` no longer does, and with `manifest`
/// merged in.
///
/// What the controller wrote, such as resolved references and late-initialized values, stays.
pub(super) fn after_apply(mut live: Json, manifest: &Json) -> Json {
    let is_applier = |entry: &&Json| {
        let manager = entry["manager"].as_str().unwrap_or_default();
        (entry["operation"] == "Apply" && !manager.contains('/'))
            || manager == "kubectl-client-side-apply"
    };
    let entries = live["metadata"]["managedFields"]
        .as_array()
        .cloned()
        .unwrap_or_default();
    for entry in entries.iter().filter(is_applier) {
        prune(&mut live, &entry["fieldsV1"], manifest);
    }
    let metadata = &manifest["metadata"];
    let or_empty = |json: &Json| {
        if json.is_null() {
            json!({})
        } else {
            json.clone()
        }
    };
    let metadata = json!({"labels": or_empty(&metadata["labels"]), "annotations": or_empty(&metadata["annotations"])});
    json_patch::merge(
        &mut live,
        &json!({"metadata": metadata, "spec": or_empty(&manifest["spec"])}),
    );
    live
}

fn prune(live: &mut Json, owned: &Json, manifest: &Json) {
    let Some(members) = live.as_object_mut() else {
        return;
    };
    for (name, below) in owned
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, it)| Some((key.strip_prefix("f:")?, it)))
    {
        let Some(member) = members.get_mut(name) else {
            continue;
        };
        prune(member, below, &manifest[name]);
        let is_shared =
            member.as_object().is_some_and(|rest| !rest.is_empty()) && *below != json!({});
        if manifest[name].is_null() && !is_shared {
            members.remove(name);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_left_the_manifest_goes_and_the_controllers_stay() {
        let owned = json!({"f:spec": {"f:forProvider": {"f:size": {}, "f:tags": {"f:a": {}}, "f:vpcIdRef": {"f:name": {}}}}});
        let live = json!({
            "metadata": {"managedFields": [{"manager": "kubectl", "operation": "Apply", "fieldsV1": owned}]},
            "spec": {"forProvider": {"size": 1, "tags": {"a": "1"}, "vpcIdRef": {"name": "main"}, "vpcId": "vpc-1"}},
        });
        let manifest = json!({"spec": {"forProvider": {"size": 2, "vpcIdRef": {"name": "main"}}}});
        assert_eq!(
            after_apply(live, &manifest)["spec"]["forProvider"],
            json!({"size": 2, "vpcIdRef": {"name": "main"}, "vpcId": "vpc-1"})
        );
    }
}
