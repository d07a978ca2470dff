//! Which observed values may become part of a spec.

use std::collections::HashSet;

use upjet_core::{
    Change, Field, Hooks, Kind, Map, Path, Step, Value,
    layout::{Form, Input, Layout, Member, Pattern},
    settings::LateInit,
};

use crate::{
    cursor::{Cursor, is_empty, zip_items},
    documents::parse_document,
    held::Held,
};

/// Words in the names of computed attributes that autoscalers and automatic upgrades change.
/// Copying one into the spec would make the controller undo those changes.
const AUTO_MANAGED: [&str; 6] = [
    "capacity", "count", "desired", "replicas", "storage", "version",
];

/// The values of `state` to copy into the places that the sparse `config` leaves unset, in path
/// order.
///
/// [`LateInit::Needed`] proposes those that `changes` would alter. [`LateInit::All`] adds the other
/// scalars, except deprecated ones, references, JSON documents, and computed sizes and versions. A
/// collection or block that the plan leaves alone belongs to the provider or to other resources,
/// and is never proposed.
///
/// Secrets, `id`, `held` places and what the author's hook refuses are never proposed either. Nor
/// are zero values, except a `false` or `0` that the plan would overwrite with a default. Objects
/// and list items that `config` sets in part are completed; its maps and sets are not.
pub fn late_init_candidates(
    kind: &Kind,
    hooks: &Hooks,
    config: &Value,
    state: &Value,
    held: &[Pattern],
    changes: &[Change],
) -> Vec<(Path, Value)> {
    // A value that goes unknown is the provider's to choose again, and must not be pinned.
    let paths = changes
        .iter()
        .filter(|change| change.to.is_known())
        .map(|change| &change.path);
    let changing = paths
        .flat_map(|path| (1..=path.len()).map(|depth| &path[..depth]))
        .collect();
    let overwrites = |change: &&Change| {
        matches!(
            (&change.from, &change.to),
            (Value::Bool(_), Value::Bool(_)) | (Value::Number(_), Value::Number(_))
        )
    };
    let overwritten = changes
        .iter()
        .filter(overwrites)
        .map(|change| &change.path)
        .collect();
    let mut search = Search {
        copier: Copier::new(kind, hooks, held),
        changing,
        overwritten,
        found: Vec::new(),
    };
    search.object(
        &kind.layout,
        Cursor::Object(kind.schema.block()),
        config,
        state,
        &Path::default(),
    );
    search.found
}

/// The sparse configuration that describes `state`: its arguments, without zero values, secrets,
/// deprecated fields and the computed ones that [`late_init_candidates`] leaves to others.
pub fn arguments(kind: &Kind, hooks: &Hooks, state: &Value) -> Value {
    let block = kind.schema.block();
    let copied = Copier::new(kind, hooks, &[]).object(
        &kind.layout,
        Cursor::Object(block),
        state,
        &Path::default(),
    );
    let is_redundant = |name: &str| {
        block.fields.get(name).is_some_and(|field| {
            // Providers derive `name_prefix` from `name`, and refuse the two together.
            let is_derived = name
                .strip_suffix("_prefix")
                .is_some_and(|whole| !copied.get(whole).is_null());
            (field.deprecated && !field.required) || (field.computed && is_derived)
        })
    };
    let members = copied.entries().into_iter().flatten();
    Value::object(
        members
            .filter(|(name, _)| !is_redundant(name))
            .map(|(name, value)| (name, value.clone())),
    )
}

/// Looks for unset places.
struct Search<'a> {
    copier: Copier<'a>,
    /// The places at or below which the plan changes something.
    changing: HashSet<&'a [Step]>,
    /// The booleans and numbers that the plan gives another value, so that even a zero there was
    /// somebody's choice.
    overwritten: HashSet<&'a Path>,
    found: Vec<(Path, Value)>,
}

impl Search<'_> {
    fn object(
        &mut self,
        layout: &Layout,
        cursor: Cursor,
        config: &Value,
        state: &Value,
        path: &Path,
    ) {
        for member in layout.members.iter().filter(|member| is_in_spec(member)) {
            let name = &member.terraform_name;
            let config = config.get(name);
            let state = state.get(name);
            let path = path.join(Step::Attribute(name.clone()));
            if !config.is_null() {
                self.inside(&member.form, cursor.named(name), config, state, &path);
            } else if self.changing.contains(&path[..])
                || self.is_extra(member, cursor.field(name), state, &path)
            {
                let value = self.copier.member(member, cursor.named(name), state, &path);
                if let Some(value) = value
                    && (!is_zero(&value) || self.overwritten.contains(&path))
                {
                    self.found.push((path, value));
                }
            }
        }
    }

    fn inside(&mut self, form: &Form, cursor: Cursor, config: &Value, state: &Value, path: &Path) {
        match (form, config) {
            (Form::Object(layout) | Form::Singleton { layout, .. }, Value::Object(_)) => {
                self.object(layout, cursor, config, state, path);
            }
            (Form::List(_) | Form::Singleton { .. }, _)
                if cursor.is_indexed(config) && form.layout().is_some() =>
            {
                for (index, config, state) in zip_items(config, state) {
                    self.inside(
                        item_form(form),
                        cursor.item(),
                        config,
                        state,
                        &path.join(Step::Index(index)),
                    );
                }
            }
            _ => {}
        }
    }

    /// Whether [`LateInit::All`] copies this value although the plan does not change it.
    fn is_extra(&self, member: &Member, field: Option<&Field>, state: &Value, path: &Path) -> bool {
        // A reference is resolved only while its field is unset, so a copy would block one that is
        // added later.
        self.copier.kind.settings.late_init == LateInit::All
            && member.input == Input::Plain
            && self.copier.is_plain_scalar(member, state, path)
            && !field.is_some_and(|field| field.computed && is_auto_managed(member))
    }
}

/// Turns state into what a spec may hold.
struct Copier<'a> {
    kind: &'a Kind,
    hooks: &'a Hooks,
    held: Held<'a>,
}

impl<'a> Copier<'a> {
    fn new(kind: &'a Kind, hooks: &'a Hooks, held: &'a [Pattern]) -> Self {
        Self {
            kind,
            hooks,
            held: Held::new(held),
        }
    }

    fn member(&self, member: &Member, cursor: Cursor, state: &Value, path: &Path) -> Option<Value> {
        let is_id = path.len() == 1 && member.terraform_name == "id";
        let is_allowed = !is_id && !state.is_null() && state.is_known() && !self.held.covers(path);
        (is_allowed && self.hooks.late_init(path, state))
            .then(|| self.value(&member.form, cursor, state, path))
    }

    fn object(&self, layout: &Layout, cursor: Cursor, state: &Value, path: &Path) -> Value {
        let mut members = Map::new();
        for member in layout.members.iter().filter(|member| is_in_spec(member)) {
            let name = &member.terraform_name;
            let state = state.get(name);
            let path = path.join(Step::Attribute(name.clone()));
            let is_computed = cursor.field(name).is_some_and(|field| field.computed);
            if is_computed
                && (is_auto_managed(member) || !self.is_plain_scalar(member, state, &path))
            {
                continue;
            }
            if let Some(value) = self.member(member, cursor.named(name), state, &path)
                && (member.required || !is_zero(&value))
            {
                members.insert(name.clone(), value);
            }
        }
        Value::Object(members)
    }

    fn value(&self, form: &Form, cursor: Cursor, state: &Value, path: &Path) -> Value {
        let child = |state, path: &Path| self.value(item_form(form), cursor.item(), state, path);
        let items = || {
            state
                .elements()
                .iter()
                .enumerate()
                .map(|(at, item)| child(item, &path.join(Step::Index(at))))
        };
        match (form, state) {
            (Form::Leaf(_), _) => state.clone(),
            (Form::Object(layout) | Form::Singleton { layout, .. }, Value::Object(_)) => {
                self.object(layout, cursor, state, path)
            }
            (Form::List(_) | Form::Singleton { set: false, .. }, Value::List(_)) => {
                Value::List(items().collect())
            }
            (Form::Set(_) | Form::Singleton { set: true, .. }, Value::Set(_)) => {
                Value::set(items())
            }
            (Form::Map(_), Value::Map(entries)) => {
                Value::map(entries.iter().filter_map(|(key, entry)| {
                    let path = path.join(Step::Key(key.clone()));
                    (!entry.is_null() && !self.held.covers(&path))
                        .then(|| (key, child(entry, &path)))
                }))
            }
            _ => Value::Null,
        }
    }

    /// Whether `state` is a scalar that is neither deprecated nor a JSON document.
    fn is_plain_scalar(&self, member: &Member, state: &Value, path: &Path) -> bool {
        !member.deprecated
            && state.to_text().is_some_and(|text| !is_document(&text))
            && !self.kind.settings.json_fields.contains(&path.field_name())
    }
}

pub(crate) fn is_document(text: &str) -> bool {
    text.trim_start().starts_with(['{', '[']) && parse_document(text).is_some()
}

/// The form of a collection's items. A singleton's form describes its item too.
pub(crate) fn item_form(form: &Form) -> &Form {
    match form {
        Form::List(item) | Form::Set(item) | Form::Map(item) => item,
        _ => form,
    }
}

fn is_in_spec(member: &Member) -> bool {
    matches!(member.input, Input::Plain | Input::Reference(_))
}

pub(crate) fn is_auto_managed(member: &Member) -> bool {
    member
        .terraform_name
        .split('_')
        .any(|word| AUTO_MANAGED.contains(&word))
}

/// SDKv2 reports what was never set as zero, so a zero says nothing about what anyone wants.
pub(crate) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Object(members) => members.is_empty(),
        Value::Dynamic(typed) => is_zero(&typed.1),
        _ => is_empty(value),
    }
}
