//! What the references in a spec resolve to, given the objects in the store. This is pure.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use upjet_core::{
    Catalog, Kind, Managed, Mode,
    layout::{Form, Input, Layout, Link, Member},
    managed::{Spec, Status},
};

use crate::{
    engine::{object_topic, table_topic},
    queue::Topic,
    store::{Store, TableId, Uid},
};

#[derive(Default)]
pub(crate) struct Resolution {
    /// The spec now holds something that it did not.
    pub changed: bool,
    pub errors: Vec<String>,
    /// What could change the result.
    pub topics: Vec<Topic>,
    /// The first target that must become ready.
    pub awaits: Option<Uid>,
}

pub(crate) struct Resolver<'a> {
    catalog: &'a Catalog,
    store: &'a Store,
    table: TableId,
    object: &'a Managed,
    resolution: Resolution,
}

/// A reference or a selector.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pointer {
    name: String,
    namespace: Option<String>,
    match_labels: BTreeMap<String, String>,
    match_controller_ref: bool,
    policy: Policy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Policy {
    resolution: String,
    resolve: String,
}

/// Where a field's values come from.
struct Target<'a> {
    table: TableId,
    kind: &'a Kind,
    attribute: Option<&'a str>,
}

enum Problem {
    /// It may yet appear, so `resolution: Optional` hides this.
    Unavailable(String),
    /// As `Unavailable`, but this object is there to wait for.
    Unready(String, Uid),
    Invalid(String),
}

impl<'a> Resolver<'a> {
    pub(crate) fn new(
        catalog: &'a Catalog,
        store: &'a Store,
        table: TableId,
        object: &'a Managed,
    ) -> Self {
        Self {
            catalog,
            store,
            table,
            object,
            resolution: Resolution::default(),
        }
    }

    /// Fills in the values of the references in `spec`, and the references that its selectors choose.
    pub(crate) fn resolve(mut self, spec: &mut Spec) -> Resolution {
        let layout = &self.catalog.kinds[self.table.kind()]
            .in_scope(self.table.scope())
            .layout;
        self.resolve_object(layout, &mut spec.for_provider, "spec.forProvider");
        self.resolve_object(layout, &mut spec.init_provider, "spec.initProvider");
        self.resolution
    }

    fn resolve_object(&mut self, layout: &'a Layout, object: &mut Json, path: &str) {
        for member in layout.members.iter().filter(|_| layout.has_references) {
            if let Input::Reference(link) = &member.input {
                if let Err(problem) = self.resolve_field(member, link, object) {
                    self.resolution
                        .note(&format!("{path}.{}", member.name), problem);
                }
            } else if let Some(inner) = object
                .get_mut(&member.name)
                .filter(|_| member.form.layout().is_some_and(|it| it.has_references))
            {
                self.resolve_inside(&member.form, inner, &format!("{path}.{}", member.name));
            }
        }
    }

    fn resolve_inside(&mut self, form: &'a Form, json: &mut Json, path: &str) {
        match (form, json) {
            (Form::List(form) | Form::Set(form), Json::Array(items)) => {
                items.iter_mut().enumerate().for_each(|(index, item)| {
                    self.resolve_inside(form, item, &format!("{path}[{index}]"))
                });
            }
            (Form::Map(form), Json::Object(entries)) => {
                entries.iter_mut().for_each(|(key, entry)| {
                    self.resolve_inside(form, entry, &format!("{path}[{key:?}]"))
                });
            }
            (Form::Object(layout) | Form::Singleton { layout, .. }, json) => {
                self.resolve_object(layout, json, path)
            }
            _ => {}
        }
    }

    fn resolve_field(
        &mut self,
        member: &Member,
        link: &'a Link,
        object: &mut Json,
    ) -> Result<(), Problem> {
        let pointers = |json: &Json| {
            let items = json
                .as_array()
                .map_or(std::slice::from_ref(json), Vec::as_slice)
                .iter()
                .filter(|item| !item.is_null());
            items
                .map(Pointer::deserialize)
                .collect::<Result<Vec<_>, _>>()
                .map_err(|error| Problem::Invalid(error.to_string()))
        };
        let (references, selector) = (
            pointers(&object[&link.ref_field])?,
            pointers(&object[&link.selector_field])?.pop(),
        );
        let current = &object[&member.name];
        let is_set = !(current.is_null() || *current == "" || *current == json!([]));
        let always = selector.as_ref().map_or_else(
            || references.iter().any(Pointer::is_always),
            Pointer::is_always,
        );
        let needed = (always || !is_set) && (selector.is_some() || !references.is_empty());
        if let Some(kind) = link.target.unserved.as_ref().filter(|_| needed) {
            return Err(Problem::Invalid(format!(
                "it refers to a {kind}, which this provider does not serve"
            )));
        }
        let Some(position) = self
            .catalog
            .target(&link.target)
            .filter(|_| always || !is_set)
        else {
            return Ok(());
        };
        let target = Target {
            table: self.table.sibling(position),
            kind: self.catalog.kinds[position].in_scope(self.table.scope()),
            attribute: link.target.attribute.as_deref(),
        };

        let (values, chosen) = match selector.filter(|_| always || references.is_empty()) {
            Some(selector) => {
                let (values, chosen) = selector
                    .tolerate(self.select(&selector, &target, link.many))?
                    .unwrap_or_default()
                    .into_iter()
                    .unzip();
                (values, Some(chosen))
            }
            None => {
                let followed = references
                    .iter()
                    .map(|reference| reference.tolerate(self.follow(reference, &target)));
                (
                    followed
                        .collect::<Result<Vec<_>, _>>()?
                        .into_iter()
                        .flatten()
                        .collect::<Vec<_>>(),
                    None,
                )
            }
        };
        let values = fit(&member.form, values);
        for (name, mut items) in [(&member.name, values)]
            .into_iter()
            .chain(chosen.map(|chosen| (&link.ref_field, chosen)))
        {
            let json = if link.many && !items.is_empty() {
                Some(Json::Array(items))
            } else {
                items.pop()
            };
            if let Some(json) = json.filter(|json| object[name] != *json) {
                (object[name], self.resolution.changed) = (json, true);
            }
        }
        Ok(())
    }

    fn follow(&mut self, reference: &Pointer, target: &Target) -> Result<Vec<Json>, Problem> {
        let namespace = self.namespace_of(reference)?;
        self.resolution
            .topics
            .push(object_topic(target.table, namespace, &reference.name));
        let found = self.store.named(target.table, namespace, &reference.name);
        let missing = || {
            format!(
                "cannot get referenced resource: {} {:?} does not exist",
                target.kind.name, reference.name
            )
        };
        extract(
            found.ok_or_else(|| Problem::Unavailable(missing()))?,
            target,
        )
    }

    /// The value of each chosen target, with a reference to it.
    fn select(
        &mut self,
        selector: &Pointer,
        target: &Target,
        many: bool,
    ) -> Result<Vec<(Vec<Json>, Json)>, Problem> {
        let namespace = self.namespace_of(selector)?;
        self.resolution
            .topics
            .push(table_topic(target.table, namespace));
        let (store, own) = (self.store, &self.object.metadata);
        let matches = store.in_namespace(target.table, namespace).filter(|other| {
            let theirs = &other.metadata;
            selector
                .match_labels
                .iter()
                .all(|(label, value)| theirs.labels.get(label) == Some(value))
                && (!selector.match_controller_ref
                    || (own.controller.is_some() && own.controller == theirs.controller))
                && theirs.uid != own.uid
                && !other.is_deleting()
        });
        let choose = |other: &Arc<Managed>| {
            let mut reference = json!({"name": other.metadata.name});
            namespace
                .into_iter()
                .for_each(|namespace| reference["namespace"] = namespace.into());
            Ok((extract(other, target)?, reference))
        };
        let mut chosen: Vec<_> = matches
            .take(if many { usize::MAX } else { 1 })
            .map(choose)
            .collect::<Result<_, _>>()?;
        chosen.sort_by_cached_key(|(values, _)| json!(values).to_string());
        if chosen.is_empty() {
            Err(Problem::Unavailable("no resources matched selector".into()))
        } else {
            Ok(chosen)
        }
    }

    fn namespace_of(&self, pointer: &Pointer) -> Result<Option<&'a str>, Problem> {
        let own = self.object.metadata.namespace.as_deref();
        match (own, pointer.namespace.as_deref()) {
            (Some(own), Some(named)) if !named.is_empty() && named != own => Err(Problem::Invalid(
                format!("a reference cannot leave its namespace, and this one names {named:?}"),
            )),
            _ => Ok(own),
        }
    }
}

impl Resolution {
    fn note(&mut self, path: &str, problem: Problem) {
        if let Problem::Unready(_, target) = &problem {
            self.awaits.get_or_insert_with(|| target.clone());
        }
        let (Problem::Unavailable(text) | Problem::Unready(text, _) | Problem::Invalid(text)) =
            problem;
        self.errors.push(format!("{path}: {text}"));
    }
}

impl Pointer {
    fn is_always(&self) -> bool {
        self.policy.resolve == "Always"
    }

    fn tolerate<T>(&self, result: Result<T, Problem>) -> Result<Option<T>, Problem> {
        match result {
            Err(Problem::Unavailable(_) | Problem::Unready(..))
                if self.policy.resolution == "Optional" =>
            {
                Ok(None)
            }
            other => other.map(Some),
        }
    }
}

/// The target's value; several if its attribute is a list.
fn extract(other: &Managed, target: &Target) -> Result<Vec<Json>, Problem> {
    let (status, name) = (
        other.status(),
        format!("{} {:?}", target.kind.name, other.metadata.name),
    );
    if other.is_deleting() {
        return Err(Problem::Unavailable(format!(
            "cannot get referenced resource: {name} is being deleted"
        )));
    }
    if !is_ready(target.kind, other, &status) {
        let text = format!(
            "referenced field was empty (referenced resource may not yet be ready): {name} is not ready"
        );
        return Err(Problem::Unready(text, other.metadata.uid.as_str().into()));
    }
    let mut values = match target.attribute {
        Some(attribute) => values_at(&target.kind.layout, &status.at_provider, attribute),
        None => other.external_name().map(Json::from).into_iter().collect(),
    };
    values.retain(|value| !value.is_null() && *value != "");
    let attribute = target.attribute.unwrap_or("external name");
    if values.is_empty() {
        Err(Problem::Unavailable(format!(
            "referenced field was empty: {name} has no {attribute}"
        )))
    } else {
        Ok(values)
    }
}

/// A data source's last answer is no good once its query has changed, or has stopped giving one.
fn is_ready(kind: &Kind, object: &Managed, status: &Status) -> bool {
    let answered =
        || status.holds("Synced") && status.observed_generation == Some(object.metadata.generation);
    status.holds("Ready") && (kind.mode != Mode::DataSource || answered())
}

/// The targets' values as items of the field's own type, without the duplicates that a set refuses.
fn fit(form: &Form, values: Vec<Vec<Json>>) -> Vec<Json> {
    let item = if let Form::List(item) | Form::Set(item) = form {
        item
    } else {
        form
    };
    let convert = |value: Json| match item {
        Form::Leaf(ty) => upjet_core::json::from_plain(ty, &value)
            .map_or(value, |value| upjet_core::json::to_plain(&value)),
        _ => value,
    };
    let mut seen = std::collections::HashSet::new();
    let mut items: Vec<_> = values
        .into_iter()
        .flatten()
        .map(convert)
        .filter(|value| seen.insert(value.to_string()))
        .collect();
    items.truncate(if item == form { 1 } else { usize::MAX });
    items
}

/// The values at a dotted Terraform name in `atProvider`, through any lists on the way.
fn values_at(layout: &Layout, object: &Json, dotted: &str) -> Vec<Json> {
    let (first, rest) = dotted
        .split_once('.')
        .map_or((dotted, None), |(first, rest)| (first, Some(rest)));
    let Some(member) = layout.get(first) else {
        return Vec::new();
    };
    let json = &object[&member.name];
    let items = json
        .as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice);
    match rest.zip(member.form.layout()) {
        Some((rest, inner)) => items
            .iter()
            .flat_map(|item| values_at(inner, item, rest))
            .collect(),
        None => items.to_vec(),
    }
}
