//! The schemas of `forProvider`, `initProvider` and `atProvider`.

use serde_json::{Value as Json, json};
use upjet_core::{
    Scope, Type,
    layout::{Form, Input, Layout, Link, Member, Selects},
};

use crate::{
    common,
    openapi::{Build, array, map, object, typed},
};

const NUMBER: &str = r"^-?[0-9]{1,40}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?$";

#[derive(Clone, Copy, PartialEq)]
#[expect(clippy::enum_variant_names, reason = "these are the fields' names")]
pub(crate) enum Section {
    ForProvider,
    InitProvider,
    AtProvider,
}

/// Writes the schema of one section in one scope.
#[derive(Clone, Copy)]
pub(crate) struct Fields {
    pub(crate) scope: Scope,
    pub(crate) section: Section,
}

impl Fields {
    pub(crate) fn object(self, layout: &Layout) -> Json {
        object(
            layout
                .members
                .iter()
                .flat_map(|member| self.properties(member)),
        )
    }

    fn properties(self, member: &Member) -> Vec<(&str, Json)> {
        let plain = || {
            (
                member.name.as_str(),
                self.value(member).described(&self.description(member)),
            )
        };
        match (self.section, &member.input) {
            (Section::AtProvider, _) => member.is_observed().then(plain).into_iter().collect(),
            (Section::InitProvider, _) if member.identifier => Vec::new(),
            (_, Input::Plain) => vec![plain()],
            (_, Input::Secret { field, selects }) => {
                let secret = self.secret(*selects).described(&self.description(member));
                let about = format!("Generates the value that {field} names, if it is missing.");
                let switch = member.generate_when.as_deref();
                let switch = switch.filter(|_| self.section == Section::ForProvider);
                let switch = switch.map(|name| (name, typed("boolean").described(&about)));
                [(field.as_str(), secret)]
                    .into_iter()
                    .chain(switch)
                    .collect()
            }
            (_, Input::Reference(link)) => [plain()]
                .into_iter()
                .chain(self.link(&member.name, link))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Required fields are enforced by a rule, which `kubectl explain` does not show.
    fn description(self, member: &Member) -> String {
        let requirement = match (self.section, &member.input) {
            _ if !member.required => String::new(),
            (Section::ForProvider, Input::Reference(link)) => format!(
                "Required, unless {} or {} is set.",
                link.ref_field, link.selector_field
            ),
            (Section::ForProvider, _) => "Required.".into(),
            _ => String::new(),
        };
        let replaces = member.replaces && self.section != Section::AtProvider;
        let effect = if replaces {
            "Changing it replaces the resource."
        } else {
            ""
        };
        let parts = [&requirement, effect, &description(member)];
        Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join(" ")
    }

    /// What is observed need not be unique, so only a spec has merge keys.
    fn value(self, member: &Member) -> Json {
        let mut schema = self.form(&member.form);
        let items = member.form.layout();
        let keys = member.merge_keys.iter();
        let keys: Vec<_> = keys
            .filter_map(|key| Some(items?.get(key)?.name.as_str()))
            .collect();
        // Another API version may hold the list as its only item.
        if keys.is_empty() || self.section == Section::AtProvider || schema["type"] != "array" {
            return schema;
        }
        schema["items"] = schema["items"].take().requiring(keys.iter().copied());
        schema
            .with("x-kubernetes-list-type", "map")
            .with("x-kubernetes-list-map-keys", keys)
    }

    fn form(self, form: &Form) -> Json {
        match form {
            Form::Leaf(ty) => match scalar(ty) {
                Some(name) => typed(name),
                None => json!({"x-kubernetes-preserve-unknown-fields": true}),
            },
            Form::Set(item) if is_scalar(item) => {
                array(self.form(item)).with("x-kubernetes-list-type", "set")
            }
            Form::Map(entry) if is_scalar(entry) => {
                map(self.form(entry)).with("x-kubernetes-map-type", "granular")
            }
            Form::List(item) | Form::Set(item) => array(self.form(item)),
            Form::Map(entry) => map(self.form(entry)),
            form => form
                .layout()
                .map_or_else(|| typed("object"), |layout| self.object(layout)),
        }
    }

    fn secret(self, selects: Selects) -> Json {
        match selects {
            Selects::Keys => array(common::secret_key(self.scope)),
            Selects::Whole => common::secret(self.scope),
            _ => common::secret_key(self.scope),
        }
    }

    fn link<'a>(self, name: &str, link: &'a Link) -> [(&'a str, Json); 2] {
        let names = [
            &link.target.resource,
            &link.target.data_source,
            &link.target.unserved,
        ];
        let target = names
            .into_iter()
            .find_map(Option::as_deref)
            .unwrap_or_default();
        let reference = common::reference(self.scope);
        let reference = if link.many {
            array(reference)
        } else {
            reference
        };
        let about = |how| format!("Fills {name} from {target}, chosen by {how}.");
        [
            (&link.ref_field, reference.described(&about("name"))),
            (
                &link.selector_field,
                common::selector(self.scope).described(&about("labels")),
            ),
        ]
    }
}

/// Makes the `schema` of another version refuse values that the stored version, `hub`, cannot hold.
/// A conversion would keep them in an annotation, and the provider would never see them.
pub(crate) fn narrow(schema: &mut Json, layout: &Layout, hub: &Layout) {
    for member in &layout.members {
        let schema = schema
            .get_mut("properties")
            .and_then(|properties| properties.get_mut(&member.name));
        if let Some((schema, stored)) = schema.zip(hub.get(&member.terraform_name)) {
            narrow_form(schema, &member.form, &stored.form);
        }
    }
}

fn narrow_form(schema: &mut Json, form: &Form, hub: &Form) {
    match (form, hub) {
        (Form::Leaf(Type::String), Form::Leaf(Type::Number)) => schema["pattern"] = NUMBER.into(),
        (Form::Leaf(Type::String), Form::Leaf(Type::Bool)) => {
            schema["enum"] = json!(["true", "false"])
        }
        (Form::List(item), Form::Object(_) | Form::Singleton { .. }) => {
            schema["maxItems"] = 1.into();
            narrow_form(&mut schema["items"], item, hub);
        }
        (Form::List(item) | Form::Set(item), Form::List(hub) | Form::Set(hub)) => {
            narrow_form(&mut schema["items"], item, hub);
        }
        (Form::Map(entry), Form::Map(hub)) => {
            narrow_form(&mut schema["additionalProperties"], entry, hub)
        }
        _ => {
            if let Some(layout) = form.layout()
                && let Some(hub) = hub.layout()
            {
                narrow(schema, layout, hub);
            }
        }
    }
}

/// Whether a validation rule can name a field of this form. Free-form values are invisible to CEL.
pub(crate) fn is_typed(form: &Form) -> bool {
    match form {
        Form::Leaf(_) => is_scalar(form),
        Form::List(item) | Form::Set(item) | Form::Map(item) => is_typed(item),
        _ => true,
    }
}

/// A lower bound on the bytes that the schema of `layout` takes in this many `sections`. It is
/// cheap, so a huge kind is refused before its schema is built.
pub(crate) fn min_size(layout: &Layout, sections: usize) -> usize {
    let size = |member: &Member| {
        let sections = if member.input == Input::None || member.identifier {
            1
        } else {
            sections
        };
        let inside = member
            .form
            .layout()
            .map_or(0, |layout| min_size(layout, sections));
        sections * (member.name.len() + r#""":{"type":"array"}"#.len()) + inside
    };
    layout
        .members
        .iter()
        .filter(|member| member.is_observed())
        .map(size)
        .sum()
}

fn is_scalar(form: &Form) -> bool {
    matches!(form, Form::Leaf(ty) if scalar(ty).is_some())
}

fn scalar(ty: &Type) -> Option<&'static str> {
    match ty {
        Type::String => Some("string"),
        Type::Number => Some("number"),
        Type::Bool => Some("boolean"),
        _ => None,
    }
}

/// The provider's text without the sentences about Terraform, which would mislead someone who
/// writes a manifest.
fn description(member: &Member) -> String {
    let about_terraform = |sentence: &&str| sentence.to_ascii_lowercase().contains("terraform");
    let kept: String = member
        .description
        .split_inclusive(". ")
        .filter(|sentence| !about_terraform(sentence))
        .collect();
    let notice = if member.deprecated {
        "Deprecated. "
    } else {
        ""
    };
    format!("{notice}{}", kept.trim()).trim_end().to_owned()
}
