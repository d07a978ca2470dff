//! Finds text that YAML took for a number or a boolean. This is pure.
//!
//! The API server refuses such a manifest. A plan would convert it, and show the mode `0644` as
//! `"420"`.

use serde_json::Value as Json;
use upjet_core::{
    Error, Result, Step, Type,
    layout::{Form, Layout},
};

pub(super) fn check(layout: &Layout, spec: &Json) -> Result<()> {
    ["forProvider", "initProvider"]
        .into_iter()
        .try_for_each(|section| {
            let checked = object(layout, &spec[section]);
            checked.map_err(|error| {
                error
                    .under(Step::Attribute(section.into()))
                    .under(Step::Attribute("spec".into()))
            })
        })
}

fn object(layout: &Layout, json: &Json) -> Result<()> {
    layout.members.iter().try_for_each(|member| {
        value(&member.form, &json[&member.name])
            .map_err(|error| error.under(Step::Attribute(member.name.clone())))
    })
}

fn value(form: &Form, json: &Json) -> Result<()> {
    let inside = |form, json, step| value(form, json).map_err(|error| error.under(step));
    match (form, json) {
        (Form::Leaf(Type::String), Json::Number(_) | Json::Bool(_)) => {
            Err(Error::new("it must be text; quote it"))
        }
        (Form::List(form) | Form::Set(form), Json::Array(items)) => items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| inside(form, item, Step::Index(index))),
        (Form::Map(form), Json::Object(entries)) => entries
            .iter()
            .try_for_each(|(key, entry)| inside(form, entry, Step::Key(key.clone()))),
        (Form::Object(layout) | Form::Singleton { layout, .. }, Json::Object(_)) => {
            object(layout, json)
        }
        _ => Ok(()),
    }
}
