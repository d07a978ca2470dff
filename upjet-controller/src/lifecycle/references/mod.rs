//! What the references and selectors in a spec resolve to.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use serde_json::{Value as Json, json};
use upjet_core::{
    Catalog, Kind, Managed, Mode, json,
    layout::{Form, Input, Layout, Link, Member},
    managed::{Spec, Status},
};

use super::{binding::bound_name, conditions::ConditionType};
use crate::keys::{KindId, Topic, Uid};

/// The objects that can be referred to.
pub(crate) trait Targets {
    fn named(&self, kind: KindId, namespace: Option<&str>, name: &str) -> Option<&Managed>;

    /// The objects of a kind in one namespace, in the order of their names.
    fn in_namespace(&self, kind: KindId, namespace: Option<&str>)
    -> impl Iterator<Item = &Managed>;
}

#[derive(Default)]
pub(crate) struct Resolution {
    /// The spec now holds something that it did not.
    pub changed: bool,
    pub errors: Vec<String>,
    /// What could change the result.
    pub topics: Vec<Topic>,
    /// The first target that must become ready.
    pub unready_target: Option<Uid>,
}

pub(crate) struct Resolver<'a, T> {
    catalog: &'a Catalog,
    targets: &'a T,
    kind: KindId,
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
    id: KindId,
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

/// The values that a field takes from its targets.
struct Resolved {
    /// For each target, its values.
    values: Vec<Vec<Json>>,
    /// References to the targets, if a selector chose them.
    chosen: Vec<Json>,
}

impl<'a, T: Targets> Resolver<'a, T> {
    pub(crate) fn new(
        catalog: &'a Catalog,
        targets: &'a T,
        kind: KindId,
        object: &'a Managed,
    ) -> Self {
        Self {
            catalog,
            targets,
            kind,
            object,
            resolution: Resolution::default(),
        }
    }

    /// Fills in the values of the references in `spec`, and the references that its selectors
    /// choose.
    pub(crate) fn resolve(mut self, spec: &mut Spec) -> Resolution {
        let kind = self.catalog.kinds[self.kind.position()].in_scope(self.kind.scope);
        self.resolve_object(&kind.layout, &mut spec.for_provider, "spec.forProvider");
        self.resolve_object(&kind.layout, &mut spec.init_provider, "spec.initProvider");
        self.resolution
    }

    fn resolve_object(&mut self, layout: &'a Layout, object: &mut Json, path: &str) {
        for member in &layout.members {
            if let Input::Reference(link) = &member.input {
                if let Err(problem) = self.resolve_field(member, link, object) {
                    self.resolution
                        .note(&format!("{path}.{}", member.name), problem);
                }
            } else if member
                .form
                .layout()
                .is_some_and(|inner| inner.has_references)
                && let Some(inner) = object.get_mut(&member.name)
            {
                self.resolve_inside(&member.form, inner, &format!("{path}.{}", member.name));
            }
        }
    }

    fn resolve_inside(&mut self, form: &'a Form, json: &mut Json, path: &str) {
        match (form, json) {
            (Form::List(form) | Form::Set(form), Json::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.resolve_inside(form, item, &format!("{path}[{index}]"));
                }
            }
            (Form::Map(form), Json::Object(entries)) => {
                for (key, entry) in entries {
                    self.resolve_inside(form, entry, &format!("{path}[{key:?}]"));
                }
            }
            (Form::Object(layout) | Form::Singleton { layout, .. }, json) => {
                self.resolve_object(layout, json, path);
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
        let references = Pointer::all_in(&object[&link.ref_field])?;
        let selector = Pointer::all_in(&object[&link.selector_field])?.pop();
        let current = &object[&member.name];
        let is_set = !(current.is_null() || *current == "" || *current == json!([]));
        let always = match &selector {
            Some(selector) => selector.is_always(),
            None => references.iter().any(Pointer::is_always),
        };
        if (is_set && !always) || (selector.is_none() && references.is_empty()) {
            return Ok(());
        }
        if let Some(kind) = &link.target.unserved {
            return Err(Problem::Invalid(format!(
                "it refers to a {kind}, which this provider does not serve"
            )));
        }
        let Some(position) = self.catalog.target(&link.target) else {
            return Ok(());
        };
        let target = Target {
            id: KindId::new(position, self.kind.scope),
            kind: self.catalog.kinds[position].in_scope(self.kind.scope),
            attribute: link.target.attribute.as_deref(),
        };

        let resolved = match selector {
            Some(selector) if always || references.is_empty() => {
                selector.tolerate(self.select(&selector, &target, link.many))?
            }
            _ => Some(self.follow_all(&references, &target)?),
        };
        if let Some(Resolved { values, chosen }) = resolved {
            self.fill(object, &member.name, fit(&member.form, values), link.many);
            self.fill(object, &link.ref_field, chosen, link.many);
        }
        Ok(())
    }

    /// Puts `items` in the field `name`, as a list if it takes `many`. No items leave it as it is.
    fn fill(&mut self, object: &mut Json, name: &str, mut items: Vec<Json>, many: bool) {
        let value = if many && !items.is_empty() {
            Some(Json::Array(items))
        } else {
            items.pop()
        };
        if let Some(value) = value
            && object[name] != value
        {
            object[name] = value;
            self.resolution.changed = true;
        }
    }

    fn follow_all(&mut self, references: &[Pointer], target: &Target) -> Result<Resolved, Problem> {
        let mut values = Vec::new();
        for reference in references {
            values.extend(reference.tolerate(self.follow(reference, target))?);
        }
        Ok(Resolved {
            values,
            chosen: Vec::new(),
        })
    }

    fn follow(&mut self, reference: &Pointer, target: &Target) -> Result<Vec<Json>, Problem> {
        let namespace = self.namespace_of(reference)?;
        self.resolution
            .topics
            .push(Topic::object(target.id, namespace, &reference.name));
        match self.targets.named(target.id, namespace, &reference.name) {
            Some(found) => extract(found, target),
            None => Err(Problem::Unavailable(format!(
                "cannot get referenced resource: {} {:?} does not exist",
                target.kind.name, reference.name
            ))),
        }
    }

    fn select(
        &mut self,
        selector: &Pointer,
        target: &Target,
        many: bool,
    ) -> Result<Resolved, Problem> {
        let namespace = self.namespace_of(selector)?;
        self.resolution
            .topics
            .push(Topic::any_object(target.id, namespace));
        let candidates = self.targets.in_namespace(target.id, namespace);
        let matches = candidates.filter(|other| selector.selects(self.object, other));
        let mut found = Vec::new();
        for other in matches.take(if many { usize::MAX } else { 1 }) {
            let mut reference = json!({"name": other.metadata.name});
            if let Some(namespace) = namespace {
                reference["namespace"] = namespace.into();
            }
            found.push((extract(other, target)?, reference));
        }
        if found.is_empty() {
            return Err(Problem::Unavailable("no resources matched selector".into()));
        }
        found.sort_by_cached_key(|(values, _)| json!(values).to_string());
        let (values, chosen) = found.into_iter().unzip();
        Ok(Resolved { values, chosen })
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
            self.unready_target.get_or_insert_with(|| target.clone());
        }
        let (Problem::Unavailable(text) | Problem::Unready(text, _) | Problem::Invalid(text)) =
            problem;
        self.errors.push(format!("{path}: {text}"));
    }
}

impl Pointer {
    /// The pointers in a field that holds one, a list of them, or nothing.
    fn all_in(field: &Json) -> Result<Vec<Self>, Problem> {
        let items = one_or_many(field).iter().filter(|item| !item.is_null());
        let pointers: Result<_, _> = items.map(Self::deserialize).collect();
        pointers.map_err(|error| Problem::Invalid(error.to_string()))
    }

    /// Whether this selector, in `object`, matches `other`.
    fn selects(&self, object: &Managed, other: &Managed) -> bool {
        let own = &object.metadata;
        let theirs = &other.metadata;
        let has_same_controller = own.controller.is_some() && own.controller == theirs.controller;
        self.match_labels
            .iter()
            .all(|(label, value)| theirs.labels.get(label) == Some(value))
            && (has_same_controller || !self.match_controller_ref)
            && theirs.uid != own.uid
            && !other.is_deleting()
    }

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

/// The objects that the references in the spec of `object` name.
pub(crate) fn named_targets(catalog: &Catalog, kind: KindId, object: &Managed) -> Vec<Topic> {
    let layout = &catalog.kinds[kind.position()].in_scope(kind.scope).layout;
    if !layout.has_references {
        return Vec::new();
    }
    let Ok(spec) = object.spec() else {
        return Vec::new();
    };
    let namespace = object.metadata.namespace.as_deref();
    let mut topics = Vec::new();
    for section in [&spec.for_provider, &spec.init_provider] {
        visit_references(layout, section, &mut |link, name| {
            if let Some(position) = catalog.target(&link.target) {
                topics.push(Topic::object(
                    KindId::new(position, kind.scope),
                    namespace,
                    name,
                ));
            }
        });
    }
    topics
}

/// Calls `visit` with each name that a reference in `object` gives.
fn visit_references(layout: &Layout, object: &Json, visit: &mut dyn FnMut(&Link, &str)) {
    for member in &layout.members {
        if let Input::Reference(link) = &member.input {
            let references = one_or_many(&object[&link.ref_field]).iter();
            for name in references.filter_map(|reference| reference["name"].as_str()) {
                visit(link, name);
            }
        } else if let Some(inner) = member.form.layout().filter(|inner| inner.has_references) {
            let items: Vec<_> = match (&member.form, &object[&member.name]) {
                (Form::Map(_), Json::Object(entries)) => entries.values().collect(),
                (_, nested) => one_or_many(nested).iter().collect(),
            };
            for item in items {
                visit_references(inner, item, visit);
            }
        }
    }
}

/// The target's value; several if its attribute is a list.
fn extract(other: &Managed, target: &Target) -> Result<Vec<Json>, Problem> {
    let status = other.status();
    let name = format!("{} {:?}", target.kind.name, other.metadata.name);
    if other.is_deleting() {
        return Err(Problem::Unavailable(format!(
            "cannot get referenced resource: {name} is being deleted"
        )));
    }
    if !is_ready(target.kind, other, &status) {
        let text = format!(
            "referenced field was empty (referenced resource may not yet be ready): {name} is not \
             ready"
        );
        return Err(Problem::Unready(text, other.metadata.uid.as_str().into()));
    }
    let mut values = match target.attribute {
        Some(attribute) => values_at(&target.kind.layout, &status.at_provider, attribute),
        None => bound_name(other).map(Json::from).into_iter().collect(),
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
    let is_answered = ConditionType::Synced.holds(status)
        && status.observed_generation == Some(object.metadata.generation);
    ConditionType::Ready.holds(status) && (kind.mode != Mode::DataSource || is_answered)
}

/// The targets' values as items of the field's own type, without the duplicates that a set refuses.
fn fit(form: &Form, values: Vec<Vec<Json>>) -> Vec<Json> {
    let (item_form, limit) = match form {
        Form::List(item) | Form::Set(item) => (&**item, usize::MAX),
        single => (single, 1),
    };
    let mut seen = HashSet::new();
    let mut items = Vec::new();
    for mut value in values.into_iter().flatten().take(limit) {
        if let Form::Leaf(ty) = item_form
            && let Ok(converted) = json::from_plain(ty, &value)
        {
            value = json::to_plain(&converted);
        }
        if seen.insert(value.to_string()) {
            items.push(value);
        }
    }
    items
}

/// The values at a dotted Terraform name in `atProvider`, through any lists on the way.
fn values_at(layout: &Layout, object: &Json, dotted: &str) -> Vec<Json> {
    let (first, rest) = match dotted.split_once('.') {
        Some((first, rest)) => (first, Some(rest)),
        None => (dotted, None),
    };
    let Some(member) = layout.get(first) else {
        return Vec::new();
    };
    let items = one_or_many(&object[&member.name]);
    match rest.zip(member.form.layout()) {
        Some((rest, inner)) => items
            .iter()
            .flat_map(|item| values_at(inner, item, rest))
            .collect(),
        None => items.to_vec(),
    }
}

/// The items of a list, or else `json` itself as the only one.
pub(crate) fn one_or_many(json: &Json) -> &[Json] {
    json.as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice)
}
