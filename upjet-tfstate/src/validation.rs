//! Mends a configuration that was made from a state, until the provider accepts it.
//!
//! A state shows values that no configuration may have, such as a 0 for a number that was never
//! set. And of the fields that a provider can fill by itself, one may still have to be given.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
};

use upjet_core::{Block, Error, Session, Value, layout::Input};

use crate::resource::Resource;

/// Dotted names of fields.
type Fields = BTreeSet<String>;

/// Asks a plugin once for each shape of configuration.
pub(crate) struct Mender<'a> {
    plugin: &'a dyn Session,
    /// The fields to switch.
    known: HashMap<Shape, Fields>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct Shape {
    type_name: String,
    set: Fields,
    /// The fields that can be put in or taken out with no effect on the resource.
    switchable: Fields,
}

impl<'a> Mender<'a> {
    pub(crate) fn new(plugin: &'a dyn Session) -> Self {
        Self {
            plugin,
            known: HashMap::new(),
        }
    }

    /// Mends the configuration of `resource`. Returns the provider's objection if that fails.
    pub(crate) async fn mend(&mut self, resource: &mut Resource<'_>) -> Option<String> {
        let shape = Shape::of(resource);
        let (switched, refusal) = match self.known.get(&shape) {
            Some(switched) => (switched.clone(), None),
            None => self.search(resource, &shape.switchable).await,
        };
        resource.config = with_switched(resource, &switched);
        // A refusal may be about a value, and so say nothing of the next resource.
        let Some(refusal) = refusal else {
            self.known.insert(shape, switched);
            return None;
        };
        Some(resource.redact(&refusal.to_string()))
    }

    /// The fields to switch, and the objection that is left.
    async fn search(
        &self,
        resource: &Resource<'_>,
        switchable: &Fields,
    ) -> (Fields, Option<Error>) {
        let count =
            |refusal: &Option<Error>| refusal.as_ref().map_or(0, |it| it.diagnostics().len());
        let mut switched = Fields::new();
        let mut refusal = self.validate(resource, &switched).await;
        // One field at a time, and only if that helps. Those that the provider names come first.
        'search: while let Some(error) = &refusal {
            let text = error.to_string();
            let mut candidates: Vec<_> = switchable.difference(&switched).cloned().collect();
            candidates.sort_by_key(|name| {
                let is_named = text.contains(name.rsplit('.').next().unwrap_or(name));
                // Of a name and what the provider made of it, the name stays.
                (!is_named, name.ends_with("name"), Reverse(name.len()))
            });
            for name in candidates {
                let more = switched.iter().cloned().chain([name]).collect();
                let next = self.validate(resource, &more).await;
                if count(&next) < count(&refusal) {
                    (switched, refusal) = (more, next);
                    continue 'search;
                }
            }
            return match self.drop_together(resource, switchable, &switched).await {
                Some(switched) => (switched, None),
                None => (switched, refusal),
            };
        }
        (switched, None)
    }

    /// Fields that need each other can only go together, so all go, and those that can come back.
    async fn drop_together(
        &self,
        resource: &Resource<'_>,
        switchable: &Fields,
        so_far: &Fields,
    ) -> Option<Fields> {
        let droppable = switchable.iter().filter(|name| !is_missing(resource, name));
        let mut switched: Fields = droppable.chain(so_far).cloned().collect();
        if self.validate(resource, &switched).await.is_some() {
            return None;
        }
        for name in switched.clone() {
            switched.remove(&name);
            if self.validate(resource, &switched).await.is_some() {
                switched.insert(name);
            }
        }
        Some(switched)
    }

    async fn validate(&self, resource: &Resource<'_>, switched: &Fields) -> Option<Error> {
        let kind = resource.kind;
        let block = kind.schema.block();
        let mut config = with_switched(resource, switched);
        if let Some(argument) = &kind.settings.external_name.argument {
            config.insert(argument, resource.external_name.as_str());
        }
        let defaults = kind.defaults(&|_| Some("0".into())).unwrap_or_default();
        config = upjet_diff::merge(block, &config, &defaults).config;
        block.complete(&mut config);
        // A plugin that crashes without a provider config has no objection.
        let answer = self.plugin.validate(&kind.schema, &config).await;
        answer.err().filter(|error| !error.is_uncertain())
    }
}

impl Shape {
    fn of(resource: &Resource) -> Self {
        let block = resource.kind.schema.block();
        let mut shape = Self {
            type_name: resource.kind.type_name().into(),
            ..Self::default()
        };
        retain(
            block,
            &mut resource.config.clone(),
            "",
            &mut |name, is_guess| {
                shape.set.insert(name.into());
                shape.switchable.extend(is_guess.then(|| name.into()));
                true
            },
        );
        let missing = block
            .fields
            .keys()
            .filter(|name| is_missing(resource, name));
        shape.switchable.extend(missing.cloned());
        shape
    }
}

/// Whether this is a top-level argument that the state has and the configuration lacks.
fn is_missing(resource: &Resource, name: &str) -> bool {
    let member = resource.kind.layout.get(name);
    member.is_some_and(|it| it.input != Input::None && it.form.layout().is_none())
        && resource.config.get(name).is_null()
        && !is_zero(resource.instance.state.get(name))
}

fn with_switched(resource: &Resource, switched: &Fields) -> Value {
    let mut config = resource.config.clone();
    let block = resource.kind.schema.block();
    retain(block, &mut config, "", &mut |name, is_guess| {
        !is_guess || !switched.contains(name)
    });
    for name in switched.iter().filter(|name| is_missing(resource, name)) {
        config.insert(name, resource.instance.state.get(name).clone());
    }
    config
}

/// Keeps the fields at any depth that `keep` accepts. It gets a field's dotted name, and whether the
/// state could have that value although no configuration set it.
fn retain(
    block: &Block,
    value: &mut Value,
    prefix: &str,
    keep: &mut dyn FnMut(&str, bool) -> bool,
) {
    let Value::Object(members) = value else {
        return value.edit_children(|item| retain(block, item, prefix, keep));
    };
    members.retain(|name, member| {
        let Some(field) = block.fields.get(name) else {
            return true;
        };
        let dotted = format!("{prefix}{name}");
        if let Some(nested) = field.shape.nested() {
            retain(&nested.block, member, &format!("{dotted}."), keep);
        }
        keep(
            &dotted,
            !field.required && (field.computed || is_zero(member)),
        )
    });
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        _ => value.children().next().is_none(),
    }
}
