//! What an object refers to.

use serde_json::Value as Json;
use upjet_core::layout::{Form, Input, Layout};

use super::object::{Id, Kinds, ManagedKind, Object};

/// One thing that an object needs.
pub(super) struct Link<'a> {
    /// Its name is empty for a selector. See also [`Id::of_resource`].
    pub id: Id,
    /// Set if the target is a managed resource that the spec names or selects.
    pub kind: Option<ManagedKind>,
    pub selector: Option<Selector<'a>>,
    /// The Terraform name of the field, if the resource cannot exist without its target.
    pub parent_field: Option<String>,
}

pub(super) struct Selector<'a> {
    labels: &'a Json,
    pub takes_all: bool,
}

impl Link<'_> {
    fn to(id: Id) -> Self {
        Self {
            id,
            kind: None,
            selector: None,
            parent_field: None,
        }
    }
}

impl Selector<'_> {
    pub(super) fn matches(&self, object: &Object) -> bool {
        let mut wanted = self.labels.as_object().into_iter().flatten();
        wanted.all(|(label, value)| object.manifest["metadata"]["labels"][label] == *value)
    }
}

/// The managed resources, Secrets and provider config that `object` names or selects.
pub(super) fn of<'a>(object: &'a Object, kinds: &Kinds) -> Vec<Link<'a>> {
    let spec = &object.manifest["spec"];
    let mut finder = Finder {
        object,
        kinds,
        links: Vec::new(),
    };
    finder.secrets(spec);
    if let Some(managed) = &object.managed {
        for section in ["forProvider", "initProvider"] {
            finder.references(managed, &managed.kind.layout, &spec[section]);
        }
        let config = &spec["providerConfigRef"];
        let id = kinds.config_id(
            config["kind"].as_str().unwrap_or("ClusterProviderConfig"),
            object.id.namespace.as_deref(),
            config["name"].as_str().unwrap_or("default"),
        );
        finder.links.push(Link::to(id));
    }
    finder.links
}

struct Finder<'a, 'k> {
    object: &'a Object,
    kinds: &'k Kinds<'k>,
    links: Vec<Link<'a>>,
}

impl<'a> Finder<'a, '_> {
    /// A provider config has no layout, so Secrets are found by the names of the fields.
    fn secrets(&mut self, json: &Json) {
        for item in one_or_many(json) {
            for (name, value) in item.as_object().into_iter().flatten() {
                if name == "secretRef" || name.ends_with("SecretRef") {
                    let named = one_or_many(value).iter();
                    let ids = named.filter_map(|it| self.object.secret_named(it));
                    self.links.extend(ids.map(Link::to));
                } else {
                    self.secrets(value);
                }
            }
        }
    }

    fn references(&mut self, managed: &ManagedKind, layout: &Layout, json: &'a Json) {
        for member in &layout.members {
            if let Input::Reference(link) = &member.input {
                let Some(position) = self.kinds.catalog.target(&link.target) else {
                    continue;
                };
                let target = self.kinds.get(position, managed.scope);
                let namespace = self.object.id.namespace.as_deref();
                let to = |name: &str, selector| Link {
                    id: self.kinds.id(&target, namespace, name),
                    kind: Some(target.clone()),
                    selector,
                    parent_field: ((member.identifier || member.required)
                        && json[&member.name].is_null())
                    .then(|| member.terraform_name.clone()),
                };
                let names = one_or_many(&json[&link.ref_field]).iter();
                let names = names.filter_map(|reference| reference["name"].as_str());
                let mut found: Vec<_> = names.map(|name| to(name, None)).collect();
                let selector = &json[&link.selector_field];
                if found.is_empty() && selector.is_object() {
                    let selector = Selector {
                        labels: &selector["matchLabels"],
                        takes_all: link.many,
                    };
                    found.push(to("", Some(selector)));
                }
                if found.is_empty() {
                    // An example may give the resource's name where it could refer to its object.
                    let values = one_or_many(&json[&member.name])
                        .iter()
                        .filter_map(Json::as_str);
                    let nameless = self.kinds.id(&target, namespace, "");
                    found.extend(values.map(|it| Link::to(nameless.of_resource(it))));
                }
                self.links.extend(found);
            } else if let Some(inner) = member.form.layout().filter(|it| it.has_references) {
                let items: Vec<_> = match (&member.form, &json[&member.name]) {
                    (Form::Map(_), Json::Object(entries)) => entries.values().collect(),
                    (_, nested) => one_or_many(nested).iter().collect(),
                };
                for item in items {
                    self.references(managed, inner, item);
                }
            }
        }
    }
}

fn one_or_many(json: &Json) -> &[Json] {
    json.as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice)
}
