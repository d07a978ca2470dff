//! Compares IAM policy documents.

use upjet::{Json, json, serde_json};

/// Whether two policies differ only in their `Version` and in how they are written. Text that is
/// no JSON object equals nothing.
pub(super) fn mean_the_same(one: &str, other: &str) -> bool {
    matches!((parse(one), parse(other)), (Some(one), Some(other)) if one == other)
}

fn parse(text: &str) -> Option<Json> {
    let mut policy: Json = serde_json::from_str(text).ok()?;
    policy.as_object_mut()?.remove("Version");
    Some(normal_form(policy))
}

/// A list has no order and may be written as its only item, and a scalar may be written as text.
fn normal_form(json: Json) -> Json {
    match json {
        Json::Array(items) => {
            let mut items: Vec<_> = items.into_iter().map(normal_form).collect();
            items.sort_by_cached_key(Json::to_string);
            items.dedup();
            <[Json; 1]>::try_from(items).map_or_else(Json::Array, |[only]| only)
        }
        Json::Object(members) => members
            .into_iter()
            .filter(|(name, value)| !(name == "Sid" && value == ""))
            .map(|(name, value)| match name.as_str() {
                "Principal" | "NotPrincipal" => (name, normal_form(principal(value))),
                _ => (name, normal_form(value)),
            })
            .collect(),
        Json::Bool(_) | Json::Number(_) => json.to_string().into(),
        Json::Null | Json::String(_) => json,
    }
}

/// AWS stores an account's ID as the ARN of its root user.
fn principal(mut principal: Json) -> Json {
    if principal == "*" {
        return json!({"AWS": "*"});
    }
    let accounts = match principal.get_mut("AWS") {
        Some(Json::Array(accounts)) => accounts.as_mut_slice(),
        Some(account) => std::slice::from_mut(account),
        None => &mut [],
    };
    for account in accounts {
        let parts: Vec<_> = account.as_str().unwrap_or_default().split(':').collect();
        if let ["arn", _, "iam", "", id, "root"] = parts[..] {
            *account = id.into();
        }
    }
    principal
}
