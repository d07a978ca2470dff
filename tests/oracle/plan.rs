//! Reads a verdict out of OpenTofu's JSON, without the diff engine.

use std::collections::BTreeSet;

use serde_json::Value as Json;
use upjet::{Path, model::Step};
use upjet_core::layout::{Form, Layout};

use crate::{Result, Verdict};

pub(crate) fn verdict(layout: &Layout, change: &Json) -> Result<Verdict> {
    let actions: Vec<String> = serde_json::from_value(change["actions"].clone())?;
    Ok(match actions.join(" ").as_str() {
        "no-op" => Verdict::Nothing,
        "create" => Verdict::Create,
        "update" => {
            let mut found = Found::default();
            found.object(
                layout,
                &Path::default(),
                ["before", "after", "after_unknown"].map(|name| &change[name]),
            );
            Verdict::Update(if found.known.is_empty() {
                found.unknown
            } else {
                found.known
            })
        }
        "delete create" => {
            let paths: Vec<Vec<Json>> = serde_json::from_value(change["replace_paths"].clone())?;
            let step = |step: &Json| match step.as_u64() {
                Some(index) => Step::Index(index as usize),
                None => Step::Attribute(step.as_str().unwrap_or_default().into()),
            };
            let spell = |steps: &Vec<Json>| {
                layout
                    .manifest_path(&steps.iter().map(step).collect())
                    .to_string()
            };
            Verdict::Replace(paths.iter().map(spell).collect())
        }
        other => return Err(format!("OpenTofu plans to {other}").into()),
    })
}

/// One place: before, after, and which parts of after are unknown.
type Place<'a> = [&'a Json; 3];

#[derive(Default)]
struct Found {
    known: BTreeSet<String>,
    unknown: BTreeSet<String>,
}

impl Found {
    fn object(&mut self, layout: &Layout, path: &Path, place: Place) {
        for member in &layout.members {
            let path = path.join(Step::Attribute(member.spec_name().into()));
            self.value(
                &member.form,
                &path,
                place.map(|it| &it[&member.terraform_name]),
            );
        }
    }

    /// A set is one field, and so is an object that comes or goes.
    fn value(&mut self, form: &Form, path: &Path, place @ [before, after, unknown]: Place) {
        let keys: BTreeSet<_> = place
            .iter()
            .filter_map(|it| it.as_object())
            .flat_map(|it| it.keys())
            .collect();
        let length = place
            .iter()
            .filter_map(|it| it.as_array())
            .map(Vec::len)
            .max()
            .unwrap_or(0);
        match form {
            _ if *unknown == true => _ = self.unknown.insert(path.to_string()),
            _ if before == after && !unknown.to_string().contains(":true") => {}
            Form::Object(layout) if before.is_object() && after.is_object() => {
                self.object(layout, path, place)
            }
            Form::Singleton { layout, .. } if before[0].is_object() && after[0].is_object() => {
                self.object(layout, path, place.map(|it| &it[0]));
            }
            Form::Map(entry) if !keys.is_empty() => {
                for key in keys {
                    self.value(
                        entry,
                        &path.join(Step::Key(key.clone())),
                        place.map(|it| &it[key]),
                    );
                }
            }
            Form::List(item) if length > 0 => {
                for index in 0..length {
                    self.value(
                        item,
                        &path.join(Step::Index(index)),
                        place.map(|it| &it[index]),
                    );
                }
            }
            _ => _ = self.known.insert(path.to_string()),
        }
    }
}
