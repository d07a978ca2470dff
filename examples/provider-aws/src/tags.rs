//! The tags by which a resource can be traced to its object.

use upjet::{
    Definition, Managed, Result, Settings, Type, Value,
    model::{Schema, Shape, managed::Policies, names},
};

/// Tags every resource that has a `tags` map with its object's kind, name and provider config.
///
/// The Go provider writes the same three tags into the spec. Here they go to AWS only, and the spec
/// stays the user's.
pub fn with_default_tags(definition: Definition) -> Definition {
    let root = definition.root_group().to_owned();
    definition.each_resource(move |schema, settings| {
        if !takes_tags(schema, &settings) {
            return settings;
        }
        let (group, kind) = names::group_and_kind(schema.name());
        let group = settings.group.clone().unwrap_or(group);
        let kind = settings.kind.clone().unwrap_or(kind);
        let full_name = |root: &str| format!("{kind}.{group}.{root}").to_lowercase();
        let cluster_scoped = full_name(&root);
        let namespaced = full_name(&root.replacen('.', ".m.", 1));
        settings.injecting(move |config, object| match object.metadata.namespace {
            Some(_) => add(config, object, &namespaced),
            None => add(config, object, &cluster_scoped),
        })
    })
}

fn takes_tags(schema: &Schema, settings: &Settings) -> bool {
    let Some(tags) = schema.block().fields.get("tags") else {
        return false;
    };
    // The Go provider cannot have tagged a kind whose CRD has no tags.
    let placement = settings.fields.get("tags").and_then(|tags| tags.appears);
    tags.is_argument() && tags.shape == Shape::Value(Type::map(Type::String)) && placement.is_none()
}

fn add(config: &mut Value, object: &Managed, kind: &str) -> Result<()> {
    let spec = object.spec()?;
    if Policies::of(&spec)?.mutates() {
        let mut tags = config.get("tags").entries().cloned().unwrap_or_default();
        tags.insert("crossplane-kind".into(), kind.into());
        tags.insert(
            "crossplane-name".into(),
            object.metadata.name.as_str().into(),
        );
        tags.insert(
            "crossplane-providerconfig".into(),
            spec.provider_config_ref.name.as_str().into(),
        );
        config.insert("tags", Value::Map(tags));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use upjet::{Json, json, model::json::to_plain, serde_json};

    use super::*;

    fn tags(policy: &str) -> Json {
        let spec = json!({"managementPolicies": [policy], "providerConfigRef": {"name": "prod"}});
        let object =
            serde_json::from_str(&json!({"metadata": {"name": "web"}, "spec": spec}).to_string())
                .unwrap();
        let mut config = Value::object([("tags", Value::map([("team", "a".into())]))]);
        add(&mut config, &object, "vpc.ec2.aws.example.org").unwrap();
        to_plain(config.get("tags"))
    }

    #[test]
    fn joins_the_users_tags_unless_the_resource_is_only_observed() {
        let all = json!({
            "team": "a", "crossplane-kind": "vpc.ec2.aws.example.org", "crossplane-name": "web",
            "crossplane-providerconfig": "prod",
        });
        assert_eq!((tags("*"), tags("Observe")), (all, json!({"team": "a"})));
    }
}
