//! The manifests of one resource.

use serde_json::{Value as Json, json};
use upjet_core::{Catalog, Scope, layout::Input, managed::annotation, names};

use crate::{references::Targets, resource::Resource, secrets::Secrets};

/// Where the objects are to live, and through which provider config.
#[derive(Clone, Debug)]
pub struct Placement {
    /// The namespace of the objects and their Secrets. `None` makes them cluster-scoped.
    pub namespace: Option<String>,
    /// The namespace of the Secrets of cluster-scoped objects.
    pub fallback_namespace: String,
    /// What goes in front of each object's name.
    pub prefix: String,
    /// The provider config for Terraform's default provider block.
    pub provider_config: String,
    /// The kind of the provider configs of namespaced objects.
    pub provider_config_kind: String,
    /// The fields, as `type.field`, to show although Terraform marks them sensitive.
    pub revealed: Vec<String>,
}

impl Placement {
    pub(crate) fn scope(&self) -> Scope {
        match self.namespace {
            Some(_) => Scope::Namespaced,
            None => Scope::Cluster,
        }
    }

    pub(crate) fn secret_namespace(&self) -> &str {
        self.namespace.as_ref().unwrap_or(&self.fallback_namespace)
    }

    /// The name of the provider config of `resource`.
    pub(crate) fn config_of(&self, resource: &Resource) -> String {
        let words = resource.block.provider_words(resource.source);
        words.map_or_else(
            || self.provider_config.clone(),
            |it| names::object_name(&it),
        )
    }
}

/// The Secrets of `resource`, and then its object.
pub(crate) fn of(
    resource: &Resource,
    catalog: &Catalog,
    placement: &Placement,
    lineage: &str,
    targets: &mut Targets,
) -> Vec<Json> {
    let kind = resource.kind;
    let mut secrets = Secrets::of(resource, placement, lineage);
    let mut for_provider = kind.layout.write_spec_with(
        &resource.config,
        &mut |member, path, value| match &member.input {
            Input::Secret { field, selects } => {
                Some((field.clone(), secrets.add(member, *selects, path, value)))
            }
            Input::Reference(link) => Some((
                link.ref_field.clone(),
                targets.field(resource, link, value)?,
            )),
            _ => None,
        },
    );
    // A list that the provider may fill by itself was configured if it follows from other resources.
    for member in &kind.layout.members {
        let name = &member.terraform_name;
        if let Input::Reference(link) = &member.input
            && link.many
            && resource.config.get(name).is_null()
            && let Some(field) = targets.field(resource, link, resource.instance.state.get(name))
        {
            for_provider[&link.ref_field] = field;
        }
    }

    let state_secret = match placement.namespace {
        Some(_) => secrets.name("state"),
        None => format!("{}/{}", placement.secret_namespace(), secrets.name("state")),
    };
    let mut object = json!({
        "apiVersion": format!("{}/{}", catalog.group(kind, placement.scope()), kind.version),
        "kind": kind.name,
        "metadata": {
            "name": resource.name,
            "annotations": {
                annotation::EXTERNAL_NAME: resource.external_name,
                annotation::IMPORTED_STATE: state_secret,
                annotation::TERRAFORM_ADDRESS: resource.address(),
            },
        },
        "spec": {
            "forProvider": for_provider,
            "providerConfigRef": {"name": placement.config_of(resource)},
        },
    });
    if let Some(namespace) = &placement.namespace {
        object["metadata"]["namespace"] = namespace.as_str().into();
        object["spec"]["providerConfigRef"]["kind"] =
            placement.provider_config_kind.as_str().into();
    }
    if has_outputs_to_publish(resource) {
        object["spec"]["writeConnectionSecretToRef"] = secrets.pointer("connection", None);
    }
    let state = resource.stored_state(secrets.name("state"));
    let mut manifests = secrets.manifests(&state);
    manifests.push(object);
    manifests
}

fn has_outputs_to_publish(resource: &Resource) -> bool {
    let Resource {
        kind,
        config,
        instance,
        ..
    } = resource;
    let mut secrets = kind.layout.sensitive_values(&instance.state).into_iter();
    !kind.settings.connection_details.is_empty()
        || secrets.any(|(path, _)| config.at(&path).is_null())
}
