//! Which resource an object is bound to: the name to look for, and the binding to store.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value as Json;
use upjet_core::{
    Kind, Managed, Naming, Origin, Value, json,
    layout::Input,
    managed::{Status, annotation},
};
use upjet_state::{
    Binding, Envelope, GLOBAL_NAMES, LOCATING_SETTINGS, ResourceKey, SpecMark, UNIQUE_NAMES,
    stable_digest,
};

use super::facts::{Cause, Diff};

/// A shorter ID may be a counter, which another server counts through as well.
const SHORTEST_UNIQUE_ID: usize = 8;
const MAX_REPLACED_NAMES: usize = 8;

/// What a client has said about a resource, in an observation or an operation's outcome.
pub(crate) struct Sighting<'a> {
    pub kind: &'a Kind,
    pub name: &'a str,
    pub state: &'a Value,
    /// The spec's arguments, which stand in for locators that the state lacks.
    pub arguments: &'a Value,
    pub locator_fields: &'a [String],
    /// The required arguments that force replacement, if they are known.
    pub forcing_arguments: Option<&'a [String]>,
    /// The provider block that it was seen through.
    pub block: &'a Json,
}

/// The binding in the object's state annotation.
pub(crate) fn stored(object: &Managed) -> Option<Binding> {
    Envelope::parse(object.annotation(annotation::STATE)?.as_bytes())
        .ok()?
        .binding
}

/// The name that references to `object` resolve to.
pub(crate) fn bound_name(object: &Managed) -> Option<String> {
    let bound = stored(object).and_then(|binding| binding.name);
    bound.or_else(|| object.external_name().map(str::to_owned))
}

/// The name to look for the resource by: the one that the object is bound to, or else the one that
/// it asks for.
pub(crate) fn name_to_find<'a>(
    naming: Naming,
    object: &'a Managed,
    binding: Option<&'a Binding>,
) -> Option<&'a str> {
    let Some(binding) = binding else {
        return asked_name(naming, object);
    };
    if let Some(bound) = &binding.name {
        return Some(bound);
    }
    // The name that a pending create has replaced is not that of its resource.
    let is_replaced =
        |name: &&str| object.origin() == Origin::Interrupted && was_replaced(binding, name);
    asked_name(naming, object).filter(|name| !is_replaced(name))
}

/// The external name that the user has pointed a bound object at, if that is another resource's.
/// A name that we have replaced is not: Git or a composition has only put it back.
pub(crate) fn other_name<'a>(object: &'a Managed, binding: Option<&Binding>) -> Option<&'a str> {
    let binding = binding?;
    let bound = binding.name.as_deref()?;
    let annotated = object.external_name()?;
    (annotated != bound && !was_replaced(binding, annotated) && !object.is_deleting())
        .then_some(annotated)
}

/// The annotation, or else the object's own name if the user chooses the names of this kind.
pub(crate) fn asked_name(naming: Naming, object: &Managed) -> Option<&str> {
    match (object.external_name(), naming) {
        (None, Naming::Chosen) => Some(&object.metadata.name),
        (annotated, _) => annotated,
    }
}

/// The name of the resource that `status` shows, for a kind whose ID is its name or beside it.
pub(crate) fn name_in_status<'a>(kind: &Kind, status: &'a Status) -> Option<&'a str> {
    let strategy = &kind.settings.external_name;
    let field = strategy.argument.as_ref().or(strategy.attribute.as_ref());
    let member = kind.layout.get(field.map_or("id", String::as_str))?;
    status.at_provider[&member.name].as_str()
}

/// The name that a new resource is to get, if the user chooses it.
pub(crate) fn name_to_create<'a>(
    naming: Naming,
    object: &'a Managed,
    binding: Option<&'a Binding>,
) -> Option<&'a str> {
    match naming {
        Naming::Chosen => other_name(object, binding).or(name_to_find(naming, object, binding)),
        Naming::Derived | Naming::Assigned => None,
    }
}

/// The value of the allow-create annotation, unless that value has been used already.
pub(crate) fn unused_allow_create<'a>(
    object: &'a Managed,
    binding: Option<&Binding>,
) -> Option<&'a str> {
    let value = object
        .annotation(annotation::ALLOW_CREATE)
        .filter(|value| !matches!(*value, "" | "false"))?;
    let used = binding.and_then(|binding| binding.used_allow_create.as_deref());
    (used != Some(value)).then_some(value)
}

/// Whether a field that has left the spec since the last apply was removed by the user. When a CRD
/// loses a field, the objects lose it too, but their generation stays.
pub(crate) fn removals_are_edits(object: &Managed, binding: Option<&Binding>) -> bool {
    match binding.and_then(|binding| binding.spec) {
        Some(SpecMark::InSyncAt(generation)) => generation != object.metadata.generation,
        Some(SpecMark::Pruned) => false,
        None => true,
    }
}

/// The binding of a create that is about to begin. It has a place, but no resource yet.
pub(crate) fn for_create(
    naming: Naming,
    object: &Managed,
    former: Option<&Binding>,
    start: Timestamp,
) -> Binding {
    let mut binding = Binding {
        since: start.as_second(),
        created: true,
        used_allow_create: object
            .annotation(annotation::ALLOW_CREATE)
            .map(str::to_owned),
        replaced: former
            .map(|former| former.replaced.clone())
            .unwrap_or_default(),
        ..Binding::default()
    };
    if naming != Naming::Chosen {
        let former_name = former.and_then(|former| former.name.as_deref());
        for name in [object.external_name(), former_name].into_iter().flatten() {
            note_replaced(&mut binding, name);
        }
    }
    binding
}

/// The binding of a resource that the object takes on without having just created it: one that it
/// adopts, or that Go upjet or an earlier release left.
pub(crate) fn for_existing(object: &Managed, now: Timestamp) -> Binding {
    let created = matches!(object.origin(), Origin::Created | Origin::Interrupted);
    let began = object
        .time(annotation::CREATE_PENDING)
        .or(object.time(annotation::CREATE_SUCCEEDED));
    let since = match began {
        Some(began) if created => began,
        _ => now,
    };
    Binding {
        since: since.as_second(),
        created,
        ..Binding::default()
    }
}

/// Notes that `name` no longer names the object's resource, by our own doing.
pub(crate) fn note_replaced(binding: &mut Binding, name: &str) {
    if was_replaced(binding, name) {
        return;
    }
    if binding.replaced.len() >= MAX_REPLACED_NAMES {
        // The first is the one that a manifest is most likely to pin.
        binding.replaced.remove(1);
    }
    binding.replaced.push(name.into());
}

/// Brings up to date what `binding` keeps about the object's annotations and spec.
pub(crate) fn follow_object(binding: &mut Binding, object: &Managed, diff: Diff) {
    if object.annotation(annotation::ALLOW_CREATE).is_none() {
        binding.used_allow_create = None;
    }
    let now = SpecMark::InSyncAt(object.metadata.generation);
    binding.spec = match diff {
        _ if !object.is_marked(annotation::ALLOW_REPLACEMENT) => None,
        Diff::InSync => Some(now),
        Diff::Replace {
            cause: Cause::Other,
            ..
        } if binding.spec == Some(now) => Some(SpecMark::Pruned),
        _ => binding.spec,
    };
}

/// The top-level arguments that say where a resource of `kind` is: those that are part of its ID,
/// and those that a provider block has too.
pub(crate) fn locator_fields(kind: &Kind, provider_arguments: &[String]) -> Vec<String> {
    let is_text = |name: &str| {
        let field = kind.schema.block().fields.get(name);
        field.is_some_and(|field| field.shape.ty() == upjet_core::Type::String)
    };
    let members = kind.layout.members.iter().filter(|member| {
        let name = &member.terraform_name;
        let locates = member.identifier
            || provider_arguments.contains(name)
            || LOCATING_SETTINGS.contains(&name.as_str());
        locates && member.input != Input::None && !member.sensitive && is_text(name)
    });
    members
        .map(|member| member.terraform_name.clone())
        .collect()
}

/// The settings of `block` that say where a resource goes, apart from those that it has as
/// `locators` of its own.
pub(crate) fn locating_settings(
    block: &Json,
    locators: &BTreeMap<String, String>,
) -> BTreeMap<String, String> {
    let names = LOCATING_SETTINGS
        .into_iter()
        .filter(|name| !locators.contains_key(*name));
    let settings =
        names.filter_map(|name| Some((name.to_owned(), block[name].as_str()?.to_owned())));
    settings.filter(|(_, value)| !value.is_empty()).collect()
}

impl Sighting<'_> {
    /// Puts in `binding` what identifies the resource and says where it is.
    pub(crate) fn describe(&self, binding: &mut Binding) {
        binding.name = Some(self.name.into());
        binding.replaced.retain(|replaced| replaced != self.name);
        if self.kind.logical {
            return;
        }
        binding.locators = self.locators();
        binding.settings = locating_settings(self.block, &binding.locators);
        binding.assigned = self.assigned();
        if let Some(key) = self.key(binding) {
            binding.key = Some(key);
        }
    }

    /// A digest of the values that the server made up for this resource, if it has any. Another
    /// account's resource would not have the same.
    pub(crate) fn assigned(&self) -> Option<String> {
        let outputs = GLOBAL_NAMES
            .into_iter()
            .chain(UNIQUE_NAMES)
            .filter_map(|name| self.output(name));
        let mut values: Vec<&str> = outputs.collect();
        if self.has_assigned_id() {
            values.push(self.id());
        }
        (!values.is_empty()).then(|| stable_digest(values))
    }

    pub(crate) fn locators(&self) -> BTreeMap<String, String> {
        let mut locators = BTreeMap::new();
        for name in self.locator_fields {
            let value = self
                .state
                .get(name)
                .as_str()
                .or(self.arguments.get(name).as_str());
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                locators.insert(name.clone(), value.to_owned());
            }
        }
        locators
    }

    /// `BASE/ARGUMENTS`. The second digest is left out if a forcing argument cannot be read, and
    /// the key then matches any with the same base.
    fn key(&self, binding: &Binding) -> Option<ResourceKey> {
        // Some types show their parent's ARN, so the ID must be the same too.
        if let Some(global) = GLOBAL_NAMES.into_iter().find_map(|name| self.output(name)) {
            return Some(ResourceKey::Global(stable_digest([global, self.id()])));
        }
        let forcing = self.forcing_arguments?;
        let located = binding
            .locators
            .iter()
            .chain(&binding.settings)
            .flat_map(|(name, value)| [&**name, &**value]);
        let base = stable_digest([self.id()].into_iter().chain(located));
        let values: Vec<_> = forcing.iter().map(|name| self.state.get(name)).collect();
        if values.is_empty() || values.iter().any(|value| value.is_null()) {
            return Some(ResourceKey::Local(base));
        }
        let has_secret = |name: &String| {
            let member = self.kind.layout.get(name);
            member
                .and_then(|member| member.form.layout())
                .is_some_and(|inner| inner.has_secrets)
        };
        let plain = forcing
            .iter()
            .zip(values)
            .filter(|(name, _)| !has_secret(name));
        let arguments = stable_digest(plain.map(|(_, value)| json::to_plain(value).to_string()));
        Some(ResourceKey::Local(format!("{base}/{arguments}")))
    }

    fn id(&self) -> &str {
        self.state.get("id").as_str().unwrap_or(self.name)
    }

    /// The text of a field that only the server sets.
    fn output(&self, name: &str) -> Option<&str> {
        let member = self.kind.layout.get(name)?;
        let text = self.state.get(name).as_str()?;
        (member.input == Input::None && !member.sensitive && !text.is_empty()).then_some(text)
    }

    /// Many IDs only repeat or join arguments, and so are the same in every account.
    fn has_assigned_id(&self) -> bool {
        let id = self.id();
        let fields = &self.kind.schema.block().fields;
        let mut arguments = self
            .state
            .entries()
            .into_iter()
            .flatten()
            .filter(|(name, _)| {
                *name != "id" && fields.get(*name).is_some_and(|field| field.is_argument())
            });
        self.kind.settings.external_name.naming() == Naming::Assigned
            && id.len() >= SHORTEST_UNIQUE_ID
            && !arguments.any(|(_, value)| value.as_str().is_some_and(|text| is_part_of(text, id)))
    }
}

/// Whether `part` is all of `id`, or stands between two of its separators.
fn is_part_of(part: &str, id: &str) -> bool {
    let is_boundary =
        |neighbour: Option<char>| neighbour.is_none_or(|c| !c.is_alphanumeric() && c != '-');
    !part.is_empty()
        && id.match_indices(part).any(|(start, _)| {
            is_boundary(id[..start].chars().next_back())
                && is_boundary(id[start + part.len()..].chars().next())
        })
}

fn was_replaced(binding: &Binding, name: &str) -> bool {
    binding.replaced.iter().any(|replaced| replaced == name)
}
