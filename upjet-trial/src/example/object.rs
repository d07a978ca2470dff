//! One object of an example.

use std::{collections::HashMap, fmt, path::Path, sync::Arc};

use kube::core::{ApiResource, GroupVersionKind};
use serde_json::Value as Json;
use upjet_core::{
    Catalog, Kind, Naming, Scope,
    layout::{Input, Member},
    managed::{Action, Policies, Spec, annotation},
};

use super::directions::Directions;
use crate::Failure;

/// Fields with these endings usually hold a name that only one resource can have.
const NAME_ENDINGS: [&str; 6] = ["name", "path", "identifier", "_id", "realm", "alias"];

/// Which object of the cluster something is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id {
    pub resource: ApiResource,
    pub namespace: Option<String>,
    pub name: String,
}

/// A manifest, in the API version that the controller reads.
#[derive(Debug)]
pub(crate) struct Object {
    pub id: Id,
    pub manifest: Json,
    pub directions: Directions,
    /// `None` for a fixture: a Secret, a ConfigMap or a provider config.
    pub managed: Option<ManagedKind>,
}

/// A served kind in one scope.
#[derive(Clone, Debug)]
pub(crate) struct ManagedKind {
    pub kind: Arc<Kind>,
    /// Its position in the catalog.
    pub position: usize,
    pub scope: Scope,
}

/// Tells what manifests are to one provider.
pub(crate) struct Kinds<'a> {
    pub catalog: &'a Catalog,
    by_name: HashMap<(String, &'a str), (usize, Scope)>,
    default_namespace: &'a str,
}

impl Id {
    pub(crate) fn new(api_version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            resource: ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind)),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
        }
    }

    pub(crate) fn secret(namespace: &str, name: &str) -> Self {
        Self::new("v1", "Secret", Some(namespace), name)
    }

    /// A key for the objects of this kind and namespace whose resource goes by `name`. No object has
    /// it as its ID.
    pub(super) fn of_resource(&self, name: &str) -> Self {
        Self {
            name: format!("/{name}"),
            ..self.clone()
        }
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.resource.group.is_empty() && self.resource.kind == "Secret"
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.resource.kind)?;
        if !self.resource.group.is_empty() {
            write!(f, ".{}", self.resource.group)?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " {namespace}/{}", self.name),
            None => write!(f, " {}", self.name),
        }
    }
}

impl Object {
    /// Whether its policies let the controller do this.
    pub(crate) fn allows(&self, action: Action) -> bool {
        let spec = serde_json::from_value::<Spec>(self.manifest["spec"].clone());
        let policies = spec.ok().and_then(|spec| Policies::of(&spec).ok());
        policies.is_some_and(|it| it.allow(action))
    }

    /// The names that its resource may go by.
    pub(super) fn resource_names(&self) -> Vec<&str> {
        let Some(ManagedKind { kind, .. }) = &self.managed else {
            return Vec::new();
        };
        let is_chosen = kind.settings.external_name.naming() == Naming::Chosen;
        let external_name =
            self.manifest["metadata"]["annotations"][annotation::EXTERNAL_NAME].as_str();
        let external_name = external_name.or(is_chosen.then_some(&self.id.name));
        let is_name = |it: &&Member| {
            let is_anothers = matches!(it.input, Input::Reference(_));
            !is_anothers
                && NAME_ENDINGS
                    .iter()
                    .any(|end| it.terraform_name.ends_with(end))
        };
        let arguments = &self.manifest["spec"]["forProvider"];
        let names = kind.layout.members.iter().filter(is_name);
        let names = names.filter_map(|member| arguments[&member.name].as_str());
        names.chain(external_name).collect()
    }

    /// The Secret that its connection details go to.
    pub(crate) fn connection_secret(&self) -> Option<Id> {
        self.secret_named(&self.manifest["spec"]["writeConnectionSecretToRef"])
    }

    /// The Secret that `reference`, a part of its spec, names.
    pub(super) fn secret_named(&self, reference: &Json) -> Option<Id> {
        let namespace = self.id.namespace.as_deref();
        let namespace = namespace.or(reference["namespace"].as_str())?;
        let name = reference["name"].as_str().filter(|it| !it.is_empty())?;
        Some(Id::secret(namespace, name))
    }
}

impl<'a> Kinds<'a> {
    pub(crate) fn new(catalog: &'a Catalog, default_namespace: &'a str) -> Self {
        let mut by_name = HashMap::new();
        for (position, kind) in catalog.kinds.iter().enumerate() {
            for scope in Scope::ALL {
                let name = (catalog.group(kind, scope), kind.name.as_str());
                by_name.insert(name, (position, scope));
            }
        }
        Self {
            catalog,
            by_name,
            default_namespace,
        }
    }

    pub(super) fn get(&self, position: usize, scope: Scope) -> ManagedKind {
        ManagedKind {
            kind: self.catalog.kinds[position].in_scope(scope).clone(),
            position,
            scope,
        }
    }

    /// The object of a served kind with this name.
    pub(super) fn id(&self, managed: &ManagedKind, namespace: Option<&str>, name: &str) -> Id {
        let kind = &managed.kind;
        let group = self.catalog.group(kind, managed.scope);
        let api_version = format!("{group}/{}", kind.version);
        let mut id = Id::new(&api_version, &kind.name, namespace, name);
        id.resource.plural.clone_from(&kind.plural);
        id
    }

    /// The provider config of this kind and name, for an object in `namespace`.
    pub(super) fn config_id(&self, kind: &str, namespace: Option<&str>, name: &str) -> Id {
        let (scope, kind, namespace) = match (namespace, kind) {
            (None, _) => (Scope::Cluster, "ProviderConfig", None),
            (Some(_), "ProviderConfig") => (Scope::Namespaced, kind, namespace),
            (Some(_), _) => (Scope::Namespaced, kind, None),
        };
        let api_version = format!("{}/v1beta1", self.catalog.root(scope));
        Id::new(&api_version, kind, namespace, name)
    }

    /// `None` for a Namespace, which is made when an object needs it, and for Crossplane's Usages,
    /// because the test orders deletions itself.
    pub(super) fn object(
        &self,
        mut manifest: Json,
        file: &Path,
    ) -> Result<Option<Object>, Failure> {
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let is_left_out = match manifest["kind"].as_str() {
            Some("Namespace") => api_version == "v1",
            Some("Usage" | "ClusterUsage") => ["protection", "apiextensions"]
                .iter()
                .any(|group| api_version.starts_with(&format!("{group}.crossplane.io/"))),
            _ => false,
        };
        if is_left_out {
            return Ok(None);
        }
        let (id, managed) = self.identify(&manifest)?;
        let directions = Directions::of(&manifest, file).map_err(|it| it.of(&id))?;
        if let Some(ManagedKind { kind, .. }) = &managed {
            drop_nulls(&mut manifest["spec"]);
            manifest = kind.convert(manifest, &kind.version).map_err(|error| {
                let advice = format!(
                    "list the API version under `versions` of {}",
                    kind.type_name()
                );
                Failure::new(error, advice).of(&id).at(["apiVersion"])
            })?;
        }
        manifest["metadata"]["namespace"] = id.namespace.clone().into();
        if directions.conditions.iter().any(|it| it == "Test") {
            manifest["metadata"]["annotations"][annotation::TEST] = "true".into();
        }
        Ok(Some(Object {
            id,
            manifest,
            directions,
            managed,
        }))
    }

    fn identify(&self, manifest: &Json) -> Result<(Id, Option<ManagedKind>), Failure> {
        let text = |pointer| manifest.pointer(pointer).and_then(Json::as_str);
        let [api_version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|it| text(it).unwrap_or_default());
        let namespace = text("/metadata/namespace").filter(|it| !it.is_empty());
        let namespace = Some(namespace.unwrap_or(self.default_namespace));
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        let is_root = |scope| group == self.catalog.root(scope);
        if let Some(&(position, scope)) = self.by_name.get(&(group.to_owned(), kind)) {
            let managed = self.get(position, scope);
            let namespace = namespace.filter(|_| scope == Scope::Namespaced);
            return Ok((self.id(&managed, namespace, name), Some(managed)));
        }
        let namespace = match kind {
            "Secret" | "ConfigMap" if api_version == "v1" => namespace,
            "ProviderConfig" if is_root(Scope::Cluster) => None,
            "ProviderConfig" if is_root(Scope::Namespaced) => namespace,
            "ClusterProviderConfig" if is_root(Scope::Namespaced) => None,
            _ => {
                let message = format!("the provider serves no {kind} in {api_version}");
                let advice = "list its type under `resources`, or compare `rootGroup`, `group` and \
                              `kind` with the example";
                return Err(Failure::new(message, advice)
                    .of(format!("{kind} {name}"))
                    .at(["kind"]));
            }
        };
        Ok((Id::new(api_version, kind, namespace, name), None))
    }
}

/// `kubectl apply` drops a key with no value, where a server-side apply would refuse it.
fn drop_nulls(json: &mut Json) {
    match json {
        Json::Object(members) => {
            members.retain(|_, value| !value.is_null());
            members.values_mut().for_each(drop_nulls);
        }
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
