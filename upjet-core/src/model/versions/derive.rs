//! The layout of each version, from its base's and the declared differences.

use std::collections::BTreeMap;

use super::Version;
use crate::{
    Block, Field, Mode, Settings, Type,
    layout::{self, Form, Input, Layout, Member},
    names::is_label,
};

/// The API server refuses a longer one.
const MAX_WARNING_BYTES: usize = 256;

/// A version that is served but not stored.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spoke {
    /// Its name.
    pub name: String,
    /// Its fields.
    pub layout: Layout,
    /// What the author said about it.
    pub declared: Version,
    /// The position of its base among the spokes; `None` for the hub.
    pub(super) base: Option<usize>,
}

/// Every declared version, each after its base.
pub(crate) fn spokes(
    hub: &str,
    layout: &Layout,
    declared: &BTreeMap<String, Version>,
) -> Result<Vec<Spoke>, String> {
    let mut spokes: Vec<Spoke> = Vec::new();
    let mut waiting: Vec<_> = declared.iter().collect();
    while let Some((stranded, _)) = waiting.first() {
        let ready = waiting
            .iter()
            .enumerate()
            .find_map(|(index, (_, version))| match &version.based_on {
                Some(base) if base != hub => {
                    let position = spokes.iter().position(|spoke| spoke.name == *base)?;
                    Some((index, Some(position)))
                }
                _ => Some((index, None)),
            });
        let Some((index, base)) = ready else {
            return Err(format!(
                "versions.{stranded}: `basedOn` gives it no path to the stored version {hub}"
            ));
        };
        let (name, version) = waiting.remove(index);
        let base_layout = base.map_or(layout, |base| &spokes[base].layout);
        let in_version = |problem: String| format!("versions.{name}: {problem}");
        check(name, hub, version).map_err(in_version)?;
        let layout = derive(layout, base_layout.clone(), version).map_err(in_version)?;
        spokes.push(Spoke {
            name: name.clone(),
            layout,
            declared: version.clone(),
            base,
        });
    }
    Ok(spokes)
}

fn check(name: &str, hub: &str, version: &Version) -> Result<(), String> {
    let warning = version.deprecated.as_deref();
    if name == hub {
        Err("this is the stored version, which the others are described against".into())
    } else if !is_label(name) {
        Err("this is not a valid Kubernetes version".into())
    } else if warning.is_some_and(|it| {
        !(1..=MAX_WARNING_BYTES).contains(&it.len()) || it.contains(char::is_control)
    }) {
        Err(format!(
            "deprecated: the warning must be one line of 1 to {MAX_WARNING_BYTES} bytes"
        ))
    } else {
        Ok(())
    }
}

fn derive(hub: &Layout, mut layout: Layout, version: &Version) -> Result<Layout, String> {
    for (field, ty) in &version.extra {
        if hub.member(field).is_some() {
            return Err(format!("extra: the stored version has `{field}`"));
        }
        edit(&mut layout, "extra", field, |parent, name| {
            add(parent, name, ty)
        })?;
    }
    for (field, new_name) in &version.renamed {
        edit(&mut layout, "renamed", field, |parent, name| {
            rename(member(parent, name)?, new_name)
        })?;
    }
    for (field, ty) in &version.types {
        edit(&mut layout, "types", field, |parent, name| {
            retype(member(parent, name)?, ty)
        })?;
    }
    for field in &version.lists {
        edit(&mut layout, "lists", field, |parent, name| {
            object_to_list(member(parent, name)?)
        })?;
    }
    for field in &version.objects {
        edit(&mut layout, "objects", field, |parent, name| {
            list_to_object(member(parent, name)?)
        })?;
    }
    // Names are checked before fields are removed. A removed field is parked under its name, so no
    // other field may take that name.
    check_distinct(&layout)?;
    for field in version.lacks.iter().rev() {
        edit(&mut layout, "lacks", field, |parent, name| {
            member(parent, name)?;
            parent
                .members
                .retain(|member| member.terraform_name != name);
            Ok(())
        })?;
    }
    Ok(layout)
}

/// Calls `change` with the object that holds the `dotted` field, and the field's own name.
fn edit(
    layout: &mut Layout,
    key: &str,
    dotted: &str,
    change: impl FnOnce(&mut Layout, &str) -> Result<(), String>,
) -> Result<(), String> {
    let mut names = dotted.split('.');
    let name = names.next_back().unwrap_or_default();
    let parent = names.try_fold(layout, |layout, name| {
        let member = member(layout, name)?;
        match fields_of(&mut member.form) {
            Some(fields) if !member.sensitive => Ok(fields),
            _ => Err(format!("`{name}` shows no fields")),
        }
    });
    parent
        .and_then(|parent| change(parent, name))
        .map_err(|problem| format!("{key}.{dotted}: {problem}"))
}

fn member<'a>(layout: &'a mut Layout, name: &str) -> Result<&'a mut Member, String> {
    let found = layout
        .members
        .iter_mut()
        .find(|member| member.terraform_name == name);
    found.ok_or_else(|| format!("there is no field `{name}`"))
}

fn fields_of(form: &mut Form) -> Option<&mut Layout> {
    match form {
        Form::Leaf(_) => None,
        Form::List(item) | Form::Set(item) | Form::Map(item) => fields_of(item),
        Form::Object(layout) | Form::Singleton { layout, .. } => Some(layout),
    }
}

fn add(parent: &mut Layout, name: &str, ty: &Type) -> Result<(), String> {
    let block = Block::new().field(name, Field::optional(ty.clone()));
    parent
        .members
        .extend(Layout::new(&block, &Settings::new(), Mode::DataSource)?.members);
    parent
        .members
        .sort_by(|left, right| left.terraform_name.cmp(&right.terraform_name));
    Ok(())
}

/// Renames `member`, and with it its `...Ref`, `...Selector` and `...SecretRef` fields.
fn rename(member: &mut Member, name: &str) -> Result<(), String> {
    if !name.starts_with(|c: char| c.is_ascii_alphabetic())
        || !name.chars().all(|c| c.is_ascii_alphanumeric())
    {
        return Err(format!(
            "`{name}` must be letters and digits, in camel case"
        ));
    }
    let companions = match &mut member.input {
        Input::Secret { field, .. } => vec![field],
        Input::Reference(link) => vec![&mut link.ref_field, &mut link.selector_field],
        _ => Vec::new(),
    };
    for companion in companions {
        if let Some(suffix) = companion.strip_prefix(&member.name) {
            *companion = format!("{name}{suffix}");
        }
    }
    member.name = name.into();
    Ok(())
}

fn retype(member: &mut Member, ty: &Type) -> Result<(), String> {
    match (&member.form, ty) {
        (Form::Leaf(Type::String), Type::Number | Type::Bool)
        | (Form::Leaf(Type::Number | Type::Bool), Type::String)
            if !member.sensitive =>
        {
            member.form = Form::Leaf(ty.clone());
            Ok(())
        }
        _ => Err("only a plain string can become a number or bool, or the reverse".into()),
    }
}

fn object_to_list(member: &mut Member) -> Result<(), String> {
    match &member.form {
        Form::Object(layout) | Form::Singleton { layout, .. } if !member.sensitive => {
            member.form = Form::List(Box::new(Form::Object(layout.clone())));
            Ok(())
        }
        _ => Err("only an object can become a list".into()),
    }
}

fn list_to_object(member: &mut Member) -> Result<(), String> {
    match (&member.form, member.form.layout()) {
        (Form::List(_) | Form::Set(_), Some(layout)) if !member.sensitive => {
            member.form = Form::Object(layout.clone());
            Ok(())
        }
        _ => Err("only a list of objects can become an object".into()),
    }
}

fn check_distinct(layout: &Layout) -> Result<(), String> {
    layout::check_distinct(&layout.members, "")?;
    for member in &layout.members {
        if let Some(inner) = member.form.layout() {
            check_distinct(inner)?;
        }
    }
    Ok(())
}
