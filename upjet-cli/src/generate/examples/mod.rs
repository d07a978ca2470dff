//! `upjet generate examples`.

mod placeholders;
mod repair;

use std::collections::BTreeMap;

use serde_json::Map;
use upjet::{
    Json, Result, Value, json,
    model::{self, Session},
    yaml,
};
use upjet_core::{
    Catalog, Kind, Mode, Scope,
    layout::{Input, Selects},
};

use super::files::{self, Arguments};

/// The name of each object, so that every reference finds the example of its target.
const NAME: &str = "example";
const SECRET_PLACEHOLDER: &str = "change-me";

/// Writes the examples of one provider.
pub(super) struct Examples<'a> {
    pub catalog: &'a Catalog,
    /// The namespace of the objects; `None` makes them cluster-scoped.
    pub namespace: Option<&'a str>,
    /// What checks them, if the provider has that.
    pub plugin: Option<&'a dyn Session>,
}

pub(super) async fn run(arguments: Arguments) -> Result<()> {
    let provider = arguments.config.resolve().await?;
    let plugin = provider.unconfigured().await?;
    let examples = Examples {
        catalog: provider.catalog(),
        namespace: arguments.into.as_deref(),
        plugin: plugin.as_deref(),
    };
    let mut files = vec![("providerconfig.yaml".into(), examples.provider_config()?)];
    for kind in examples.kinds() {
        files.push((files::path_of(kind, "yaml"), examples.of(kind).await?));
    }
    provider.shutdown().await;
    arguments.deliver(&files, "---\n")
}

impl<'a> Examples<'a> {
    pub(super) fn scope(&self) -> Scope {
        self.namespace.map_or(Scope::Cluster, |_| Scope::Namespaced)
    }

    pub(super) fn kinds(&self) -> impl Iterator<Item = &'a Kind> + use<'a> {
        let scope = self.scope();
        self.catalog
            .kinds
            .iter()
            .map(move |kind| &**kind.in_scope(scope))
    }

    /// The smallest manifest of `kind` that the plugin accepts, with its Secret. What the plugin
    /// still objects to is in a comment.
    pub(super) async fn of(&self, kind: &Kind) -> Result<String> {
        let mut config = placeholders::required(&kind.layout);
        let mut text = String::new();
        if let Some(plugin) = self.plugin.filter(|_| kind.mode == Mode::Resource) {
            for objection in repair::repair(kind, plugin, &mut config).await {
                let words: Vec<_> = objection
                    .split(|c: char| !c.is_ascii_graphic())
                    .filter(|it| !it.is_empty())
                    .collect();
                text += &format!("# Edit: {}\n", words.join(" "));
            }
        }
        let secret_name = format!(
            "{NAME}-{}-{}",
            kind.group.replace('.', "-"),
            kind.name.to_lowercase()
        );
        let mut keys = BTreeMap::new();
        let for_provider = kind
            .layout
            .write_spec_with(&config, &mut |member, path, value| {
                let mut key = |name: String, value: &Value| {
                    keys.insert(name.clone(), member.secret_text(value));
                    self.secret_ref(&secret_name, Some(&name))
                };
                match &member.input {
                    Input::Secret { field, selects } => {
                        let content = match selects {
                            Selects::Keys => {
                                json!([key(path.field_name(), value.elements().first()?)])
                            }
                            Selects::Whole => {
                                key("key".into(), value.children().next()?);
                                self.secret_ref(&secret_name, None)
                            }
                            _ => key(path.field_name(), value),
                        };
                        Some((field.clone(), content))
                    }
                    Input::Reference(link) => {
                        let target = &self.catalog.kinds[self.catalog.target(&link.target)?];
                        let named = json!({"name": NAME});
                        let content = if link.many { json!([named]) } else { named };
                        let is_usable =
                            target.type_name() != kind.type_name() && !link.target.unconfirmed;
                        is_usable.then(|| (link.ref_field.clone(), content))
                    }
                    _ => None,
                }
            });
        let mut object = json!({
            "apiVersion": format!("{}/{}", self.catalog.group(kind, self.scope()), kind.version),
            "kind": kind.name,
            "metadata": {"name": NAME},
            "spec": {"forProvider": for_provider},
        });
        if let Some(namespace) = self.namespace {
            object["metadata"]["namespace"] = namespace.into();
        }
        let mut manifests = vec![object];
        if !keys.is_empty() {
            manifests.push(self.secret(&secret_name, json!(keys)));
        }
        Ok(text + &yaml::to_string(&manifests)?)
    }

    /// The provider config that objects use by default, with its Secret.
    pub(super) fn provider_config(&self) -> Result<String> {
        let mapping = &self.catalog.config.mapping;
        let name = format!("{}-credentials", self.catalog.name);
        let mut pointer = self.secret_ref(&name, Some("credentials"));
        pointer["namespace"] = self.namespace.unwrap_or("default").into();
        let mut spec = json!({"credentials": {"source": "Secret", "secretRef": pointer}});
        let mut block = Map::new();
        for (argument, field) in mapping.schema.fields.iter().filter(|(_, it)| it.required) {
            let place = mapping.arguments.get(argument);
            let placeholder = model::json::to_plain(&placeholders::of_field(argument, field));
            match place.and_then(|it| it.field.as_deref()) {
                Some(dotted) => {
                    *dotted
                        .split('.')
                        .fold(&mut spec, |json, name| &mut json[name]) = placeholder
                }
                None if place.is_none() => drop(block.insert(argument.clone(), placeholder)),
                None => {}
            }
        }
        let is_one_argument = mapping
            .arguments_for("Secret")
            .any(|(_, it)| it.credentials);
        let (advice, content) = if is_one_argument {
            ("", SECRET_PLACEHOLDER.into())
        } else {
            (
                "# Edit: `credentials` is the Terraform provider block, as JSON.\n",
                Json::Object(block).to_string(),
            )
        };
        let config = json!({
            "apiVersion": format!("{}/v1beta1", self.catalog.root(self.scope())),
            "kind": self.namespace.map_or("ProviderConfig", |_| "ClusterProviderConfig"),
            "metadata": {"name": "default"},
            "spec": spec,
        });
        let secret = self.secret(&name, json!({"credentials": content}));
        Ok(format!("{advice}{}", yaml::to_string(&[config, secret])?))
    }

    fn secret_ref(&self, name: &str, key: Option<&str>) -> Json {
        let mut pointer = json!({"name": name});
        if self.namespace.is_none() {
            pointer["namespace"] = "default".into();
        }
        if let Some(key) = key {
            pointer["key"] = key.into();
        }
        pointer
    }

    fn secret(&self, name: &str, keys: Json) -> Json {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "namespace": self.namespace.unwrap_or("default")},
            "stringData": keys,
        })
    }
}
