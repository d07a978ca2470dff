//! Derives a layout from a schema and an author's settings.

use std::collections::BTreeSet;

use super::{Form, Input, Layout, Link, Member, Selects};
use crate::{
    Block, Field, Mode, Nesting, Settings, Shape, Type, names,
    settings::{Appears, Held, Reference},
};

impl Layout {
    /// The layout of `block`, or what is wrong with the settings.
    pub(crate) fn new(block: &Block, settings: &Settings, mode: Mode) -> Result<Self, String> {
        let mut block = block.clone();
        adjust_top_level(&mut block, settings, mode)?;
        let mut layout = Builder { settings }.layout(&block, "")?;
        let variables = settings
            .external_name
            .template
            .iter()
            .flat_map(|template| template.needed_variables());
        let identifiers: Vec<_> = variables
            .filter_map(|variable| variable.strip_prefix("parameters."))
            .collect();
        for member in &mut layout.members {
            member.identifier |= identifiers.contains(&member.terraform_name.as_str());
            member.required &= !settings.defaults.contains_key(&member.terraform_name);
        }
        layout.check_named_fields(settings)?;
        Ok(layout)
    }

    fn check_named_fields(&self, settings: &Settings) -> Result<(), String> {
        let named = [
            ("references", settings.references.keys().collect::<Vec<_>>()),
            ("fields", settings.fields.keys().collect()),
            ("ignoreChanges", settings.ignore_changes.iter().collect()),
            ("jsonFields", settings.json_fields.iter().collect()),
            ("sensitive", settings.sensitive.iter().collect()),
            (
                "externalName.attribute",
                settings.external_name.attribute.iter().collect(),
            ),
        ];
        for (key, fields) in named {
            let exists = |field: &&String| match key {
                "ignoreChanges" => self.terraform_pattern(field).is_ok(),
                _ => self.member(field).is_some(),
            };
            if let Some(field) = fields.into_iter().find(|field| !exists(field)) {
                return Err(format!("{key}: there is no field `{field}`"));
            }
        }
        Ok(())
    }
}

/// Fails if two `members` of the object at `prefix` would take the same name in manifests.
pub(crate) fn check_distinct(members: &[Member], prefix: &str) -> Result<(), String> {
    let mut taken = BTreeSet::new();
    for name in members.iter().flat_map(Member::manifest_names) {
        let is_new = taken.insert(name);
        if !is_new {
            return Err(format!(
                "two fields would both be called `{prefix}{name}` in manifests"
            ));
        }
    }
    Ok(())
}

/// Takes out of the spec what the controller or the provider sets.
fn adjust_top_level(block: &mut Block, settings: &Settings, mode: Mode) -> Result<(), String> {
    let fields = &mut block.fields;
    let timeouts = fields
        .get("timeouts")
        .and_then(|field| field.shape.nested());
    if timeouts.is_some_and(|nested| nested.nesting == Nesting::Single) {
        fields.remove("timeouts");
    }
    let mut status_only = Vec::new();
    if let Some(argument) = &settings.external_name.argument {
        if !fields
            .get(argument)
            .is_some_and(|field| field.is_argument() && field.shape == Shape::Value(Type::String))
        {
            return Err(format!(
                "externalName.argument: there is no string argument `{argument}`"
            ));
        }
        status_only.extend([argument.clone(), format!("{argument}_prefix")]);
    }
    if mode == Mode::Resource {
        // SDKv2 lets a configuration set these two, but the provider overrides it.
        let overridden = ["id", "tags_all"]
            .into_iter()
            .filter(|name| fields.get(*name).is_some_and(|it| it.computed));
        status_only.extend(overridden.map(str::to_owned));
        fields
            .entry("id".into())
            .or_insert_with(|| Field::computed(Type::String));
    }
    for name in &status_only {
        if let Some(field) = fields.get_mut(name) {
            field.required = false;
            field.optional = false;
        }
    }
    for (name, ty) in &settings.observations {
        let replaced = fields.insert(name.clone(), Field::computed(ty.clone()));
        if replaced.is_some() {
            return Err(format!("the observation `{name}` is already a field"));
        }
    }
    Ok(())
}

/// `form` as the object or list that the author's `shape` setting asks for. `None` if it does not
/// hold objects.
fn reshape(form: Form, shape: Option<Held>) -> Option<Form> {
    let Some(shape) = shape else {
        return Some(form);
    };
    let set = matches!(form, Form::Set(_) | Form::Singleton { set: true, .. });
    let layout = match form {
        Form::Singleton { layout, .. } => layout,
        Form::List(item) | Form::Set(item) => match *item {
            Form::Object(layout) => layout,
            _ => return None,
        },
        _ => return None,
    };
    Some(match shape {
        Held::Object => Form::Singleton { set, layout },
        Held::List if set => Form::Set(Box::new(Form::Object(layout))),
        Held::List => Form::List(Box::new(Form::Object(layout))),
    })
}

/// Kubernetes needs every item to set each of its keys, to a scalar.
fn check_merge_keys(form: &Form, keys: &[String]) -> Result<(), String> {
    for (position, key) in keys.iter().enumerate() {
        let items = match form {
            Form::List(item) | Form::Set(item) => match &**item {
                Form::Object(layout) => Some(layout),
                _ => None,
            },
            _ => None,
        };
        let items = items.ok_or("only a list or set of objects has them")?;
        let member = items
            .get(key)
            .ok_or_else(|| format!("its items have no field `{key}`"))?;
        let is_scalar = matches!(
            member.form,
            Form::Leaf(Type::String | Type::Number | Type::Bool)
        );
        if !is_scalar || member.input != Input::Plain || member.identifier {
            return Err(format!(
                "`{key}` must be a string, number or boolean argument, and no secret or reference"
            ));
        }
        if keys[..position].contains(key) {
            return Err(format!("`{key}` is there twice"));
        }
    }
    Ok(())
}

/// The reference fields beside the field `name`, under their default names unless `target` has
/// others.
fn link(name: &str, target: &Reference, many: bool) -> Link {
    let suffix = if many { "Refs" } else { "Ref" };
    Link {
        ref_field: target
            .ref_field
            .clone()
            .unwrap_or_else(|| format!("{name}{suffix}")),
        selector_field: target
            .selector_field
            .clone()
            .unwrap_or_else(|| format!("{name}Selector")),
        many,
        target: target.clone(),
    }
}

struct Builder<'a> {
    settings: &'a Settings,
}

impl Builder<'_> {
    fn layout(&self, block: &Block, prefix: &str) -> Result<Layout, String> {
        let member =
            |(name, field): (&String, _)| self.member(name, field, &format!("{prefix}{name}"));
        let mut members: Vec<Member> = block.fields.iter().map(member).collect::<Result<_, _>>()?;
        self.add_aliases(block, prefix, &mut members)?;
        check_distinct(&members, prefix)?;
        let inside = |test: fn(&Layout) -> bool| {
            members
                .iter()
                .filter_map(|member| member.form.layout())
                .any(test)
        };
        let switches: Vec<_> = members
            .iter()
            .filter_map(|it| it.generate_when.clone())
            .collect();
        let crd_only = self
            .settings
            .crd_only
            .iter()
            .filter_map(|dotted| dotted.strip_prefix(prefix));
        Ok(Layout {
            has_secrets: members.iter().any(|member| member.sensitive)
                || inside(|layout| layout.has_secrets),
            has_references: members
                .iter()
                .any(|member| matches!(member.input, Input::Reference(_)))
                || inside(|layout| layout.has_references),
            members,
            crd_only: crd_only
                .filter(|name| !name.contains('.'))
                .map(str::to_owned)
                .chain(switches)
                .collect(),
        })
    }

    fn add_aliases(
        &self,
        block: &Block,
        prefix: &str,
        members: &mut Vec<Member>,
    ) -> Result<(), String> {
        for (dotted, settings) in &self.settings.fields {
            let name = dotted
                .strip_prefix(prefix)
                .filter(|name| !name.contains('.'));
            let Some((name, original)) = name.zip(settings.alias_of.as_ref()) else {
                continue;
            };
            let is_plain = |field: &&Field| {
                field.is_argument() && !field.sensitive && matches!(field.shape, Shape::Value(_))
            };
            let Some(field) = block.fields.get(original).filter(is_plain) else {
                return Err(format!(
                    "fields.{dotted}.aliasOf: there is no plain argument `{original}`"
                ));
            };
            let mut alias = self.member(name, field, dotted)?;
            (alias.required, alias.unobserved) = (false, true);
            members.push(alias);
            for member in members
                .iter_mut()
                .filter(|it| it.terraform_name == *original)
            {
                member.required = false;
            }
            members.sort_by(|left, right| left.terraform_name.cmp(&right.terraform_name));
        }
        Ok(())
    }

    fn member(&self, terraform_name: &str, field: &Field, dotted: &str) -> Result<Member, String> {
        let overrides = self
            .settings
            .fields
            .get(dotted)
            .cloned()
            .unwrap_or_default();
        let name = overrides
            .name
            .unwrap_or_else(|| names::field(terraform_name));
        let form = reshape(self.form(&field.shape, dotted)?, overrides.shape).ok_or_else(|| {
            format!("fields.{dotted}: only a list or set of objects has a `shape`")
        })?;
        let sensitive = field.sensitive
            || field.write_only
            || overrides.secret_field.is_some()
            || self.settings.sensitive.contains(dotted);
        let in_spec =
            field.is_argument() && matches!(overrides.appears, None | Some(Appears::Spec));
        let is_scalar_list =
            matches!(&form, Form::List(item) | Form::Set(item) if matches!(**item, Form::Leaf(_)));
        let input = match self.settings.references.get(dotted) {
            Some(_)
                if sensitive || !in_spec || !(is_scalar_list || matches!(form, Form::Leaf(_))) =>
            {
                return Err(format!(
                    "references.{dotted}: only a plain argument, or a list of them, \
                     can be a reference"
                ));
            }
            Some(target) => Input::Reference(Box::new(link(&name, target, is_scalar_list))),
            None if !in_spec => Input::None,
            None if sensitive => {
                let selects = match &form {
                    _ if is_scalar_list => Selects::Keys,
                    Form::Map(entry) if matches!(**entry, Form::Leaf(_)) => Selects::Whole,
                    _ => Selects::Key,
                };
                Input::Secret {
                    field: overrides
                        .secret_field
                        .unwrap_or_else(|| format!("{name}SecretRef")),
                    selects,
                }
            }
            None => Input::Plain,
        };
        check_merge_keys(&form, &overrides.merge_keys)
            .map_err(|problem| format!("fields.{dotted}.mergeKeys: {problem}"))?;
        let is_secret_text =
            matches!(input, Input::Secret { .. }) && form == Form::Leaf(Type::String);
        if overrides.generate_when.is_some() && (!is_secret_text || dotted.contains('.')) {
            return Err(format!(
                "fields.{dotted}.generateWhen: only a secret string at the top level can be generated"
            ));
        }
        Ok(Member {
            terraform_name: terraform_name.to_owned(),
            name,
            form,
            input,
            required: in_spec && (field.required || overrides.required),
            identifier: overrides.identifier,
            merge_keys: overrides.merge_keys,
            alias_of: overrides.alias_of,
            generate_when: overrides.generate_when,
            sensitive,
            unobserved: matches!(overrides.appears, Some(Appears::Spec | Appears::Nowhere)),
            deprecated: field.deprecated,
            replaces: field.replaces,
            description: field.description.clone(),
        })
    }

    fn form(&self, shape: &Shape, dotted: &str) -> Result<Form, String> {
        let inside = |block: &Block| self.layout(block, &format!("{dotted}."));
        let element = |ty: &Type| self.form(&Shape::Value(ty.clone()), dotted).map(Box::new);
        Ok(match shape {
            Shape::Value(Type::List(ty)) => Form::List(element(ty)?),
            Shape::Value(Type::Set(ty)) => Form::Set(element(ty)?),
            Shape::Value(Type::Map(ty)) => Form::Map(element(ty)?),
            Shape::Value(Type::Object(members)) => {
                let mut block = Block::new();
                for (name, ty) in members {
                    block = block.field(name, Field::optional(ty.clone()));
                }
                Form::Object(inside(&block)?)
            }
            Shape::Value(ty) => Form::Leaf(ty.clone()),
            Shape::Block(nested) | Shape::Attributes(nested) => {
                let layout = inside(&nested.block)?;
                match nested.nesting {
                    nesting if nested.is_singleton() => Form::Singleton {
                        set: nesting == Nesting::Set,
                        layout,
                    },
                    Nesting::Single | Nesting::Group => Form::Object(layout),
                    Nesting::List => Form::List(Box::new(Form::Object(layout))),
                    Nesting::Set => Form::Set(Box::new(Form::Object(layout))),
                    Nesting::Map => Form::Map(Box::new(Form::Object(layout))),
                }
            }
        })
    }
}
