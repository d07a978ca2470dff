//! Finds out what no schema says about a type, by asking its provider. Nothing here changes a
//! resource.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU8, Ordering},
    },
};

use parking_lot::Mutex;
use upjet_core::{Desired, Instance, Kind, Path, Result, Session, Value, layout::Input};
use upjet_state::{GLOBAL_NAMES, UNIQUE_NAMES};

/// After this many failed plans, a type is taken to have no required argument that forces
/// replacement.
const MAX_FORCING_ATTEMPTS: u8 = 3;

/// What has been learnt about one type. It is learnt again after a restart.
#[derive(Default)]
pub(crate) struct TypeFacts {
    forcing_arguments: OnceLock<Arc<[String]>>,
    failed_forcing_attempts: AtomicU8,
    has_seen_create: AtomicBool,
    /// For each top-level field seen so far, whether an import and a Read bring it back.
    is_rebuilt: Mutex<BTreeMap<String, bool>>,
    /// Held by the one client that is importing its resource in order to learn.
    learning: tokio::sync::Mutex<()>,
}

/// Asks about one resource.
pub(crate) struct Probe<'a> {
    pub kind: &'a Kind,
    pub session: &'a dyn Session,
    pub facts: &'a TypeFacts,
    pub desired: &'a Desired,
    pub instance: &'a Instance,
}

impl TypeFacts {
    /// The required arguments that force replacement, once they are known.
    pub(crate) fn forcing_arguments(&self) -> Option<Arc<[String]>> {
        self.forcing_arguments.get().cloned()
    }

    /// Whether this is the first create of the type that the process prepares.
    pub(crate) fn take_first_create(&self) -> bool {
        !self.has_seen_create.swap(true, Ordering::Relaxed)
    }

    /// The fields of `state` that are known to be lost unless the state is stored.
    pub(crate) fn unrebuildable<'s>(&self, state: &'s Value) -> Vec<&'s str> {
        let is_rebuilt = self.is_rebuilt.lock();
        set_fields(state)
            .filter(|name| is_rebuilt.get(*name) == Some(&false))
            .collect()
    }

    /// Whether `state` has a field of which it is not known yet whether a Read brings it back.
    pub(crate) fn has_unknown_fields(&self, state: &Value) -> bool {
        let is_rebuilt = self.is_rebuilt.lock();
        set_fields(state).any(|name| !is_rebuilt.contains_key(name))
    }
}

impl Probe<'_> {
    /// Learns which required arguments force replacement.
    pub(crate) async fn learn_forcing_arguments(&self, config: &Value) {
        if self.facts.forcing_arguments.get().is_some() {
            return;
        }
        let block = self.kind.schema.block();
        let is_plain = |name: &str| {
            self.kind
                .layout
                .get(name)
                .is_some_and(|member| !member.sensitive)
        };
        let required = block
            .fields
            .iter()
            .filter(|(name, field)| field.required && is_plain(name));
        let mut required: Vec<String> = required.map(|(name, _)| name.clone()).collect();
        if !required.is_empty() {
            match self.forcing_among(&required, config).await {
                Ok(forcing) => required = forcing,
                // A plugin that crashes on the question must not be asked for ever.
                Err(_) => {
                    let failures = self
                        .facts
                        .failed_forcing_attempts
                        .fetch_add(1, Ordering::Relaxed)
                        + 1;
                    if failures < MAX_FORCING_ATTEMPTS {
                        return;
                    }
                    required.clear();
                }
            }
        }
        self.facts.forcing_arguments.get_or_init(|| required.into());
    }

    /// Those of `fields` that force replacement, by a plan of `config` from a state that lacks them.
    pub(crate) async fn forcing_among(
        &self,
        fields: &[String],
        config: &Value,
    ) -> Result<Vec<String>> {
        let (schema, mut config) = (&self.kind.schema, config.clone());
        schema.block().complete(&mut config);
        let prior = self.without(fields);
        let proposed = upjet_diff::proposed_state(schema.block(), &prior.state, &config);
        let plan = self
            .session
            .plan(schema, &prior, &proposed, &config)
            .await?;
        let forces = |name: &&String| {
            let field = Path::attribute(*name);
            plan.requires_replace
                .iter()
                .any(|it| it.starts_with(&field))
        };
        Ok(fields.iter().filter(forces).cloned().collect())
    }

    /// Learns which fields of the resource an import and a Read bring back. If they fail, as for a
    /// type with no importer, none does.
    pub(crate) async fn learn_rebuilt_fields(&self) {
        let state = &self.instance.state;
        let Ok(_turn) = self.facts.learning.try_lock() else {
            return;
        };
        let Some(id) = state.get("id").to_text() else {
            return;
        };
        let schema = &self.kind.schema;
        let rebuilding = async {
            let mut stub = self.session.import(schema, &id).await?;
            if stub.state.is_null() {
                return Ok(stub);
            }
            put_locators(self.kind, self.desired, state, &mut stub);
            self.session.read(schema, &stub).await
        };
        let rebuilt = rebuilding
            .await
            .map_or(Value::Null, |rebuilt| rebuilt.state);
        let mut is_rebuilt = self.facts.is_rebuilt.lock();
        for name in set_fields(state) {
            // The author's timeouts are no part of the resource.
            let is_back = !is_blank(rebuilt.get(name)) || self.kind.layout.get(name).is_none();
            *is_rebuilt.entry(name.to_owned()).or_insert(true) &= is_back;
        }
    }

    /// The state that a Read returns when it is not told `fields`. `None` if it cannot find the
    /// resource without them.
    pub(crate) async fn read_without(&self, fields: &[String]) -> Option<Value> {
        let read = self
            .session
            .read(&self.kind.schema, &self.without(fields))
            .await
            .ok()?;
        let is_same_resource =
            !read.state.is_null() && read.state.get("id") == self.instance.state.get("id");
        is_same_resource.then_some(read.state)
    }

    /// Whether the backend bears out the field `name`: a Read that is not told it brings it back, or
    /// finds no resource. One that fails shows neither.
    pub(crate) async fn confirms(&self, name: &str) -> bool {
        let without = self.without(&[name.to_owned()]);
        let read = self.session.read(&self.kind.schema, &without).await;
        read.is_ok_and(|it| {
            it.state.is_null() || it.state.get(name) == self.instance.state.get(name)
        })
    }

    /// Whether the server itself knows the resource by the values that it is said to have given it.
    /// The Read of an account-wide setting succeeds anywhere, with whatever ID it is told.
    pub(crate) async fn is_known_to_server(&self) -> bool {
        let state = &self.instance.state;
        let is_output = |name: &&str| {
            let member = self.kind.layout.get(name);
            member.is_some_and(|member| member.input == Input::None) && !is_blank(state.get(name))
        };
        let names = GLOBAL_NAMES.into_iter().chain(UNIQUE_NAMES);
        let outputs: Vec<String> = names.filter(is_output).map(str::to_owned).collect();
        if !outputs.is_empty() {
            let reread = self.read_without(&outputs).await.unwrap_or_default();
            return outputs
                .iter()
                .any(|name| reread.get(name) == state.get(name));
        }
        let Some(id) = state.get("id").as_str() else {
            return false;
        };
        let mut other = self.instance.clone();
        other.state.insert("id", similar_id(id));
        other.identity = None;
        let read = self.session.read(&self.kind.schema, &other).await;
        read.is_ok_and(|read| read.state.is_null() || read.state.get("id") == state.get("id"))
    }

    /// Whether the top-level field `name` may help to say which resource this is.
    pub(crate) fn identifies(&self, name: &str) -> bool {
        self.locates(name) || self.places_in_id(name).next().is_some()
    }

    /// The same, but not for a value that may be in the ID by chance, as `1` is in `snap-0a1b`.
    pub(crate) fn surely_identifies(&self, name: &str) -> bool {
        let is_whole = |(before, after): (&str, &str)| {
            !before.ends_with(char::is_alphanumeric) && !after.starts_with(char::is_alphanumeric)
        };
        self.locates(name) || self.places_in_id(name).any(is_whole)
    }

    fn locates(&self, name: &str) -> bool {
        let strategy = &self.kind.settings.external_name;
        let named = strategy.argument.iter().chain(&strategy.attribute);
        name == "id"
            || named
                .chain(&*self.desired.locator_fields)
                .any(|it| it == name)
    }

    /// What comes before and after each place where the ID holds the text of the field `name`.
    fn places_in_id(&self, name: &str) -> impl Iterator<Item = (&str, &str)> {
        let state = &self.instance.state;
        let id = state.get("id").as_str().unwrap_or_default();
        let text = state.get(name).as_str().filter(|it| !it.is_empty());
        let places = text.into_iter().flat_map(|text| id.match_indices(text));
        places.map(|(at, text)| (&id[..at], &id[at + text.len()..]))
    }

    fn without(&self, fields: &[String]) -> Instance {
        let mut instance = self.instance.clone();
        for name in fields {
            instance.state.insert(name, Value::Null);
        }
        // A list of blocks is empty, and never null.
        self.kind.schema.block().complete(&mut instance.state);
        instance
    }
}

/// Makes `stub` look for its resource where the resource is bound, or else where `source` says.
///
/// An importer knows only the ID, and fills in the provider's defaults for the fields that locate a
/// resource, such as its region.
pub(crate) fn put_locators(kind: &Kind, desired: &Desired, source: &Value, stub: &mut Instance) {
    for name in desired.locator_fields.iter() {
        let bound = desired
            .bound_locators
            .get(name)
            .map(|value| Value::from(value.as_str()));
        let wanted = bound.as_ref().unwrap_or(source.get(name));
        let is_optional = kind
            .schema
            .block()
            .fields
            .get(name)
            .is_some_and(|field| field.optional);
        let imported = stub.state.get(name);
        // An importer that sets a required field has read it from the ID.
        if !wanted.is_null() && imported != wanted && (is_optional || imported.is_null()) {
            stub.state.insert(name, wanted.clone());
            stub.identity = None;
        }
    }
}

/// An ID of the same form as `id`, with another last digit or letter.
fn similar_id(id: &str) -> String {
    let mut similar = id.to_owned();
    if let Some((at, last)) = id
        .rmatch_indices(|c: char| c.is_ascii_alphanumeric())
        .next()
    {
        similar.replace_range(at..=at, if last == "0" { "1" } else { "0" });
    }
    similar
}

/// Whether `value` is one of the ways in which providers say that a field is not set.
pub(crate) fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null | Value::Unknown => true,
        Value::Bool(flag) => !flag,
        Value::Object(members) => members.values().all(is_blank),
        _ => match value.to_text() {
            Some(text) => text.is_empty() || (value.as_str().is_none() && text == "0"),
            None => value.children().next().is_none(),
        },
    }
}

/// The names of the top-level fields that `state` sets.
fn set_fields(state: &Value) -> impl Iterator<Item = &str> {
    let fields = state.entries().into_iter().flatten();
    fields
        .filter(|(_, value)| !is_blank(value))
        .map(|(name, _)| name.as_str())
}
