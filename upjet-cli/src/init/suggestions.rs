//! Guesses at references and external names, from the names of types and arguments.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use upjet::{
    Block, Field, Type,
    model::{ProviderSchema, Schema, Shape},
};

/// The last words of arguments that say which attribute of a resource they hold.
const SUFFIXES: [&str; 8] = [
    "id",
    "arn",
    "name",
    "identifier",
    "alias",
    "accessor",
    "path",
    "url",
];
/// A type that arguments spell out this often is what the last word of its name usually means.
const WELL_KNOWN: usize = 3;

pub(super) struct Suggester<'a> {
    schemas: &'a ProviderSchema,
    /// The resource types that are not deprecated, by each ending of their words.
    by_ending: HashMap<&'a str, Vec<&'a Schema>>,
    /// How many arguments spell out each type, by its name without the provider's.
    mentions: HashMap<String, usize>,
}

/// A resource type, and its attribute that a reference takes.
pub(super) struct Target<'a> {
    pub type_name: &'a str,
    pub attribute: String,
}

/// An argument that holds a string, or a list of them.
struct Argument {
    dotted: String,
    /// What it is about: `kms_key` for `kms_key_ids`.
    subject: String,
    /// One of [`SUFFIXES`], or nothing.
    suffix: &'static str,
    is_list: bool,
    is_top_level: bool,
}

impl<'a> Suggester<'a> {
    pub(super) fn new(schemas: &'a ProviderSchema) -> Self {
        let mut by_ending = HashMap::<_, Vec<_>>::new();
        let mut mentions = HashMap::new();
        for schema in schemas
            .resources
            .values()
            .filter(|it| !it.block().deprecated)
        {
            for ending in endings(short_name(schema)) {
                by_ending.entry(ending).or_default().push(&**schema);
            }
            for argument in arguments(schema.block()) {
                for ending in endings(&argument.subject).filter(|it| it.contains('_')) {
                    *mentions.entry(ending.into()).or_default() += 1;
                }
            }
        }
        Self {
            schemas,
            by_ending,
            mentions,
        }
    }

    /// The argument that is probably the ID of the type's resources.
    pub(super) fn external_name(&self, schema: &'a Schema) -> Option<&'a str> {
        let [name] = &self.schemas.identities.get(schema.name())?[..] else {
            return None;
        };
        let field = schema.block().fields.get(name)?;
        let is_text = field.is_argument() && field.shape == Shape::Value(Type::String);
        // A setting of a bucket is known by that bucket's name, which is better as a reference.
        let is_own =
            name != "id" && !name.ends_with("arn") && !self.references(schema).contains_key(name);
        (is_text && is_own && !field.sensitive).then_some(name)
    }

    /// The likely targets of the type's arguments, by their dotted names.
    pub(super) fn references(&self, schema: &'a Schema) -> BTreeMap<String, Target<'a>> {
        let found = arguments(schema.block())
            .into_iter()
            .filter_map(|argument| {
                let target = self
                    .target(schema, &argument)
                    .filter(|_| !self.is_setting(schema, &argument))?;
                Some((argument.dotted, target))
            });
        found.collect()
    }

    /// Whether it only overrides the provider block's argument of that name, as `project` does.
    fn is_setting(&self, schema: &Schema, argument: &Argument) -> bool {
        let name = &argument.dotted;
        let is_optional = schema
            .block()
            .fields
            .get(name)
            .is_some_and(|it| it.optional);
        is_optional && self.schemas.provider.fields.contains_key(name)
    }

    /// The longest ending of the argument's subject that any type has decides.
    fn target(&self, own: &Schema, argument: &Argument) -> Option<Target<'a>> {
        let is_plural_noun =
            argument.is_list && argument.is_top_level && argument.suffix.is_empty();
        let tried = if argument.is_identifier() || is_plural_noun {
            usize::MAX
        } else {
            1
        };
        let (ending, types) = endings(&argument.subject).take(tried).find_map(|ending| {
            let types = self.by_ending.get(ending)?.iter().copied();
            let types: Vec<_> = types
                .filter(|it| argument.attribute_of(it).is_some())
                .collect();
            (!types.is_empty()).then_some((ending, types))
        })?;
        let chosen = self.choose(own, argument, ending, types)?;
        Some(Target {
            type_name: chosen.name(),
            attribute: argument.attribute_of(chosen)?,
        })
    }

    /// Which of the `types`, whose names all have this `ending`, the argument of `own` is about.
    fn choose(
        &self,
        own: &Schema,
        argument: &Argument,
        ending: &str,
        mut types: Vec<&'a Schema>,
    ) -> Option<&'a Schema> {
        let Argument {
            suffix,
            is_list,
            is_top_level,
            ..
        } = *argument;
        let own_name = short_name(own);
        let is_whole = ending == argument.subject;
        let is_own_ending = types.iter().any(|it| it.name() == own.name());
        types.retain(|it| it.name() != own.name());

        let is_parent =
            |other: &Schema| format!("_{own_name}_").contains(&format!("_{}_", short_name(other)));
        let is_sibling = |other: &Schema| {
            let service = short_name(other).strip_suffix(ending).unwrap_or_default();
            !service.is_empty() && own_name.starts_with(service)
        };
        if is_own_ending && is_whole && is_top_level && !types.iter().any(|it| is_parent(it)) {
            // It is the resource's own name.
            return None;
        }
        let relatives = types
            .iter()
            .copied()
            .filter(|it| is_parent(it) || is_sibling(it));
        if let Some(closest) = relatives.max_by_key(|it| it.name().len())
            && (argument.is_identifier() || (is_top_level && is_whole))
        {
            return Some(closest);
        }
        let is_compound = ending.contains('_');
        let is_specific = is_compound && is_whole && (is_top_level || is_list || suffix == "arn");
        if let Some(exact) = types.iter().find(|it| short_name(it) == ending)
            && (suffix == "id" || is_specific || (is_top_level && suffix.is_empty()))
        {
            return Some(exact);
        }
        let mentions =
            |schema: &Schema| self.mentions.get(short_name(schema)).copied().unwrap_or(0);
        types.sort_by_key(|it| Reverse(mentions(it)));
        let runner_up = types.get(1).map_or(0, |it| mentions(it));
        let first = types.first()?;
        let is_usual = suffix == "arn" && mentions(first) >= WELL_KNOWN * runner_up.max(1);
        let is_only = suffix == "id" && types.len() == 1 && is_compound && is_top_level;
        (is_usual || is_only).then_some(first)
    }
}

impl Argument {
    fn new(parent: Option<&str>, name: &str, is_list: bool) -> Option<Self> {
        let one = if is_list { singular(name) } else { name.into() };
        let (rest, last) = one.rsplit_once('_').unwrap_or(("", &one));
        let (subject, suffix) = match SUFFIXES.into_iter().find(|suffix| *suffix == last) {
            // As in `launch_template { id = ... }`.
            Some(suffix) if rest.is_empty() => (singular(parent?), suffix),
            Some(suffix) => (rest.into(), suffix),
            None => (one.clone(), ""),
        };
        Some(Self {
            dotted: parent.map_or(name.into(), |parent| format!("{parent}.{name}")),
            subject,
            suffix,
            is_list,
            is_top_level: parent.is_none(),
        })
    }

    /// Whether its name leaves no doubt that it points at some resource.
    fn is_identifier(&self) -> bool {
        matches!(self.suffix, "id" | "arn")
    }

    /// The attribute of `target` that it would hold.
    fn attribute_of(&self, target: &Schema) -> Option<String> {
        let has = |name: &str| {
            let field = target.block().fields.get(name);
            field.is_some_and(|it| {
                it.shape == Shape::Value(Type::String) && !it.sensitive && !it.write_only
            })
        };
        let noun = self.subject.rsplit('_').next().unwrap_or_default();
        let qualified = format!("{noun}_{}", self.suffix);
        let is_named_by_user = target
            .block()
            .fields
            .get("name")
            .is_some_and(|it| it.required);
        let candidates: &[&str] = match self.suffix {
            "id" => &["id"],
            "identifier" => &["identifier", &qualified, "id"],
            "name" => &["name", &qualified, noun, "id"],
            // The `policy` of a policy that has a name is its text.
            "" if is_named_by_user => &["name"],
            "" if has("name") => &["id"],
            "" => &[noun, "path", "id"],
            suffix => &[suffix, &qualified],
        };
        candidates
            .iter()
            .find(|name| has(name))
            .map(|name| (*name).into())
    }
}

/// The arguments of `block` and of the blocks directly in it. Deeper ones are seldom set.
fn arguments(block: &Block) -> Vec<Argument> {
    let argument = |parent, name: &str, field: &Field| {
        let is_list = match &field.shape {
            Shape::Value(Type::String) => false,
            Shape::Value(Type::List(item) | Type::Set(item)) if **item == Type::String => true,
            _ => return None,
        };
        is_plain(field).then(|| Argument::new(parent, name, is_list))?
    };
    let mut found = Vec::new();
    for (name, field) in block.fields.iter().filter(|(_, field)| is_plain(field)) {
        found.extend(argument(None, name, field));
        let inner = field
            .shape
            .nested()
            .into_iter()
            .flat_map(|it| &it.block.fields);
        found.extend(inner.filter_map(|(inner, field)| argument(Some(name), inner, field)));
    }
    found
}

fn is_plain(field: &Field) -> bool {
    field.is_argument() && !field.sensitive && !field.write_only && !field.deprecated
}

/// A type's name without the provider's.
fn short_name(schema: &Schema) -> &str {
    schema
        .name()
        .split_once('_')
        .map_or(schema.name(), |(_, rest)| rest)
}

/// `a_b_c`, `b_c` and `c`.
fn endings(words: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(words), |rest| Some(rest.split_once('_')?.1))
}

fn singular(words: &str) -> String {
    if let Some(stem) = words.strip_suffix("ies") {
        format!("{stem}y")
    } else if words.ends_with("sses") || words.ends_with("iases") {
        words[..words.len() - 2].into()
    } else if ["ss", "us", "ias"].iter().any(|end| words.ends_with(end)) {
        words.into()
    } else {
        words.strip_suffix('s').unwrap_or(words).into()
    }
}
