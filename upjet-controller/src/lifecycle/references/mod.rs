//! What the references and selectors in a spec resolve to.

mod held;
mod label_filter;
mod pointer;
mod values;

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};
use upjet_core::{
    Catalog, Kind, Managed, Template,
    layout::{Form, Input, Layout, Link, Member},
    managed::Spec,
};

use self::{
    held::HeldReference,
    pointer::Pointer,
    values::{extract, fit},
};
pub(crate) use self::{held::HeldReferences, label_filter::LabelFilter};
use crate::keys::{KindId, Topic, Uid};

/// The objects that can be referred to.
pub(crate) trait Targets {
    fn named(&self, kind: KindId, namespace: Option<&str>, name: &str) -> Option<Managed>;

    /// The objects of a kind in one namespace, in the order of their names. Those that lack what is
    /// `wanted` may be left out.
    fn in_namespace(
        &self,
        kind: KindId,
        namespace: Option<&str>,
        wanted: LabelFilter,
    ) -> impl Iterator<Item = Managed>;
}

#[derive(Default)]
pub(crate) struct Resolution {
    /// The spec now holds something that is new, and must be stored.
    pub changed: bool,
    /// What the object is to remember.
    pub held: HeldReferences,
    pub errors: Vec<String>,
    /// A message for each field whose references have no effect.
    pub overridden: Vec<String>,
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
    /// What the object remembers.
    held: HeldReferences,
    resolution: Resolution,
}

/// Where a field is in the spec.
struct Position {
    /// Such as `forProvider.route[2].gatewayId`.
    path: String,
    /// The same without indices and keys, so that it stays when items move.
    field: String,
    is_in_list: bool,
}

/// Where a field's values come from.
struct Target<'a> {
    id: KindId,
    kind: &'a Kind,
    attribute: Option<&'a str>,
    format: Option<&'a Template>,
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
    /// The names of the targets.
    targets: Vec<String>,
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
            held: HeldReferences::of(object),
            resolution: Resolution::default(),
        }
    }

    /// Fills in the values of the references in `spec`, and the references that its selectors
    /// choose.
    pub(crate) fn resolve(mut self, spec: &mut Spec) -> Resolution {
        let kind = self.catalog.kinds[self.kind.position()].in_scope(self.kind.scope);
        for (name, section) in [
            ("forProvider", &mut spec.for_provider),
            ("initProvider", &mut spec.init_provider),
        ] {
            let position = Position {
                path: name.into(),
                field: name.into(),
                is_in_list: false,
            };
            self.resolve_object(&kind.layout, section, &position);
        }
        self.resolution
    }

    fn resolve_object(&mut self, layout: &'a Layout, object: &mut Json, position: &Position) {
        for member in &layout.members {
            if let Input::Reference(link) = &member.input {
                let position = position.member(&member.name);
                if let Err(problem) = self.resolve_field(member, link, object, &position) {
                    self.resolution.note(&position.path, problem);
                }
            } else if member
                .form
                .layout()
                .is_some_and(|inner| inner.has_references)
                && let Some(inner) = object.get_mut(&member.name)
            {
                self.resolve_inside(&member.form, inner, &position.member(&member.name));
            }
        }
    }

    fn resolve_inside(&mut self, form: &'a Form, json: &mut Json, position: &Position) {
        match (form, json) {
            (Form::List(form) | Form::Set(form), Json::Array(items)) => {
                for (index, item) in items.iter_mut().enumerate() {
                    self.resolve_inside(form, item, &position.item(index));
                }
            }
            (Form::Map(form), Json::Object(entries)) => {
                for (key, entry) in entries {
                    self.resolve_inside(form, entry, &position.entry(key));
                }
            }
            (Form::Object(layout) | Form::Singleton { layout, .. }, json) => {
                self.resolve_object(layout, json, position);
            }
            _ => {}
        }
    }

    fn resolve_field(
        &mut self,
        member: &Member,
        link: &'a Link,
        object: &mut Json,
        position: &Position,
    ) -> Result<(), Problem> {
        let references = Pointer::all_in(&object[&link.ref_field])?;
        let selector = Pointer::all_in(&object[&link.selector_field])?.pop();
        if selector.is_none() && references.is_empty() {
            return Ok(());
        }
        let digest = selector.as_ref().map(Pointer::digest);
        let (field, current) = (&position.field, &object[&member.name]);
        let ours = self
            .held
            .with_value(field, current, &references, digest.as_deref());
        let is_ours = ours.is_some();
        let always = match &selector {
            Some(selector) => selector.is_always(),
            None => references.iter().any(Pointer::is_always),
        };
        // We filled in the value, and the user has asked for other targets since.
        let outdated = ours
            .filter(|ours| !ours.answers(&references, digest.as_deref()))
            .cloned();
        let has_new_selector = outdated
            .as_ref()
            .is_some_and(|it| it.is_named_by(&references));
        let selector = selector.filter(|_| always || references.is_empty() || has_new_selector);
        let is_set = !(current.is_null() || *current == "" || *current == json!([]));
        // An apply takes out only what is in a list, or what its manifest sets to something else.
        // A field that is simply absent was never resolved, or someone removed it on purpose.
        let is_contested = position.is_in_list || !current.is_null();
        let held = match (&selector, &digest) {
            _ if !is_contested => None,
            (Some(_), Some(digest)) => self.held.chosen_by(&position.field, digest),
            _ => self
                .held
                .named_by(&position.field, &references, digest.as_deref()),
        };
        let held = held.cloned();
        if is_set && !always && outdated.is_none() {
            if !is_ours {
                self.claim(member, link, current, position, &references, digest);
            }
            self.resolution.held.extend(held);
            return Ok(());
        }
        let Some(target) = self.target_of(link)? else {
            return Ok(());
        };

        let is_chosen = selector.is_some();
        let found = match &selector {
            Some(selector) => {
                let earlier = held.as_ref().filter(|_| !always);
                let former = outdated.as_ref().filter(|_| !always && !link.many);
                let former = former.filter(|it| self.still_matches(selector, &target, it));
                self.select(selector, &target, link.many, earlier.or(former))
            }
            None => {
                let has_value = (is_set && outdated.is_none()) || held.is_some();
                self.follow_all(&references, &target, has_value)
            }
        };
        let is_optional = selector.as_ref().is_some_and(Pointer::is_optional);
        let learnt = match (found, held.clone()) {
            // Optional targets are all gone, which leaves a value as it is.
            (Ok(Resolved { values, .. }), Some(held)) if values.is_empty() => held,
            (Ok(Resolved { values, targets }), _) => HeldReference {
                field: position.field.clone(),
                selector: digest,
                targets,
                value: one_or_all(fit(&member.form, values), link.many),
            },
            // A target that is not ready for a while changes nothing.
            (Err(Problem::Unready(..)), Some(held)) => held,
            (Err(Problem::Unready(..)), None) if is_set && outdated.is_none() => return Ok(()),
            // It lasts as a value in the spec would.
            (Err(Problem::Unavailable(_)), Some(held)) if !always || is_optional => held,
            (Err(problem), held) => {
                self.resolution
                    .held
                    .extend(held.into_iter().chain(outdated));
                return match selector {
                    Some(selector) => selector.tolerate(Err::<(), _>(problem)).map(drop),
                    None => Err(problem),
                };
            }
        };
        if learnt.value.is_null() {
            self.resolution.held.extend(outdated);
            return Ok(());
        }
        let mut has_changed = fill(object, &member.name, learnt.value.clone());
        if is_chosen {
            let chosen = self.references_to(&learnt.targets, link.many);
            has_changed |= fill(object, &link.ref_field, chosen);
        }
        // What we have stored once is not stored again, or we would fight with whoever took it out.
        self.resolution.changed |= has_changed && held.as_ref() != Some(&learnt);
        if has_changed || held.is_some() || outdated.is_some() {
            self.resolution.held.extend([learnt]);
        }
        Ok(())
    }

    /// Nothing says where `value` is from, as after a takeover. If the references give just that, it
    /// counts as ours from now on. If not, it is the user's, and wins.
    fn claim(
        &mut self,
        member: &Member,
        link: &'a Link,
        value: &Json,
        position: &Position,
        references: &[Pointer],
        selector: Option<String>,
    ) {
        let Ok(Some(target)) = self.target_of(link) else {
            return;
        };
        let Ok(Resolved { values, targets }) = self.follow_all(references, &target, false) else {
            return;
        };
        let texts = |items: &[Json]| BTreeSet::from_iter(items.iter().map(Json::to_string));
        if values.is_empty() {
            return;
        }
        if texts(&fit(&member.form, values)) != texts(one_or_many(value)) {
            self.resolution.overridden.push(format!(
                "spec.{} differs from what {} gives, and wins; remove it to follow that",
                position.path, link.ref_field
            ));
            return;
        }
        self.resolution.held.extend([HeldReference {
            field: position.field.clone(),
            selector,
            targets,
            value: value.clone(),
        }]);
    }

    /// Whether an edited `selector` matches what it chose before. A change of target can mean a
    /// replacement, so none is made without need.
    fn still_matches(&self, selector: &Pointer, target: &Target, former: &HeldReference) -> bool {
        let namespace = self.object.metadata.namespace.as_deref();
        former.targets.iter().all(|name| {
            let other = self.targets.named(target.id, namespace, name);
            other.is_some_and(|other| selector.selects(self.object, &other))
        })
    }

    fn target_of(&self, link: &'a Link) -> Result<Option<Target<'a>>, Problem> {
        let position = self.catalog.target(&link.target);
        if let (Some(kind), None) = (&link.target.unserved, position) {
            return Err(Problem::Invalid(format!(
                "it refers to a {kind}, which this provider does not serve"
            )));
        }
        if link.target.unconfirmed {
            let attribute = link.target.attribute.as_deref().unwrap_or("external name");
            return Err(Problem::Invalid(format!(
                "that it takes its target's {attribute} is a guess; check that, and remove \
                 `unconfirmed` from this reference in provider.yaml"
            )));
        }
        Ok(position.map(|position| Target {
            id: KindId::new(position, self.kind.scope),
            kind: self.catalog.kinds[position].in_scope(self.kind.scope),
            attribute: link.target.attribute.as_deref(),
            format: link.target.format.as_ref(),
        }))
    }

    /// What a selector's choice of the targets with these `names` puts in the reference field.
    fn references_to(&self, names: &[String], many: bool) -> Json {
        let reference = |name| match &self.object.metadata.namespace {
            Some(namespace) => json!({"name": name, "namespace": namespace}),
            None => json!({"name": name}),
        };
        one_or_all(names.iter().map(reference).collect(), many)
    }

    /// With `has_value`, even an optional target that is not ready is a problem, or its item would
    /// drop out of the list for that time.
    fn follow_all(
        &mut self,
        references: &[Pointer],
        target: &Target,
        has_value: bool,
    ) -> Result<Resolved, Problem> {
        let mut values = Vec::new();
        for reference in references {
            match self.follow(reference, target) {
                Err(problem @ Problem::Unready(..)) if has_value => return Err(problem),
                Err(problem @ Problem::Unavailable(_)) if has_value && !reference.is_always() => {
                    return Err(problem);
                }
                found => values.extend(reference.tolerate(found)?),
            }
        }
        let targets = references.iter().map(|it| it.name.clone()).collect();
        Ok(Resolved { values, targets })
    }

    fn follow(&mut self, reference: &Pointer, target: &Target) -> Result<Vec<Json>, Problem> {
        let namespace = self.namespace_of(reference)?;
        self.resolution
            .topics
            .push(Topic::object(target.id, namespace, &reference.name));
        match self.targets.named(target.id, namespace, &reference.name) {
            Some(found) => extract(&found, target),
            None => Err(Problem::Unavailable(format!(
                "cannot get referenced resource: {} {:?} does not exist",
                target.kind.name, reference.name
            ))),
        }
    }

    /// The `earlier` choice stands for as long as all of its targets exist.
    fn select(
        &mut self,
        selector: &Pointer,
        target: &Target,
        many: bool,
        earlier: Option<&HeldReference>,
    ) -> Result<Resolved, Problem> {
        let namespace = self.namespace_of(selector)?;
        self.resolution
            .topics
            .push(Topic::any_object(target.id, namespace));
        let is_match = |other: &Managed| selector.selects(self.object, other);
        let named = |name: &String| self.targets.named(target.id, namespace, name);
        let standing = earlier.and_then(|it| it.targets.iter().map(named).collect());
        let chosen: Vec<Managed> = standing.unwrap_or_else(|| {
            let wanted = selector.wanted(self.object);
            let candidates = self.targets.in_namespace(target.id, namespace, wanted);
            let limit = if many { usize::MAX } else { 1 };
            candidates.filter(is_match).take(limit).collect()
        });
        let mut found = Vec::new();
        for other in chosen {
            found.push((extract(&other, target)?, other.metadata.name));
        }
        if found.is_empty() {
            return Err(Problem::Unavailable("no resources matched selector".into()));
        }
        found.sort_by_cached_key(|(values, _)| json!(values).to_string());
        let (values, targets) = found.into_iter().unzip();
        Ok(Resolved { values, targets })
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

impl Position {
    fn member(&self, name: &str) -> Self {
        Self {
            path: format!("{}.{name}", self.path),
            field: format!("{}.{name}", self.field),
            is_in_list: self.is_in_list,
        }
    }

    fn item(&self, index: usize) -> Self {
        Self {
            path: format!("{}[{index}]", self.path),
            field: self.field.clone(),
            is_in_list: true,
        }
    }

    fn entry(&self, key: &str) -> Self {
        Self {
            path: format!("{}[{key:?}]", self.path),
            field: self.field.clone(),
            is_in_list: self.is_in_list,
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
        self.errors.push(format!("spec.{path}: {text}"));
    }
}

/// `items` as the value of a field that takes `many` or one; null if there are none.
fn one_or_all(mut items: Vec<Json>, many: bool) -> Json {
    if many && !items.is_empty() {
        Json::Array(items)
    } else {
        items.pop().unwrap_or_default()
    }
}

/// Sets the field `name`, and returns whether that changed it.
fn fill(object: &mut Json, name: &str, value: Json) -> bool {
    let is_change = object[name] != value;
    object[name] = value;
    is_change
}

/// The objects that the references in the spec of `object` name, or have chosen.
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
    let mut note = |link: &Link, name: &str| {
        if let Some(position) = catalog.target(&link.target) {
            let target = KindId::new(position, kind.scope);
            topics.push(Topic::object(target, namespace, name));
        }
    };
    for section in [&spec.for_provider, &spec.init_provider] {
        visit_references(layout, section, &mut note);
    }
    for (link, name) in HeldReferences::of(object).targets(layout) {
        note(link, name);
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

/// The items of a list, or else `json` itself as the only one.
pub(crate) fn one_or_many(json: &Json) -> &[Json] {
    json.as_array()
        .map_or(std::slice::from_ref(json), Vec::as_slice)
}
