//! How each other version of a CRD differs from the stored one.

use std::collections::{BTreeMap, BTreeSet};

use heck::ToSnakeCase;
use upjet::{Type, Version, model::names};
use upjet_core::layout::{Input, Layout, Member};

use super::{
    crd::{Crd, Sections},
    node::{Fit, Holds, Node},
    report::{Note, Topic},
};

/// Versions that are no longer served count too, because objects may still be stored in them.
pub(super) fn compare(crd: &Crd, hub: &Layout, notes: &mut Vec<Note>) -> BTreeMap<String, Version> {
    let mut versions = BTreeMap::new();
    for other in crd.versions.iter().filter(|version| !version.storage) {
        let mut walk = Walk::default();
        walk.object(hub, other.sections(), "");
        if other.deprecated {
            let warning = other.deprecation_warning.clone();
            let warning = warning.unwrap_or_else(|| format!("{} is deprecated", other.name));
            walk.version.deprecated = Some(warning);
        }
        for field in &walk.unconverted {
            let text = format!(
                "`{field}` of {} has no counterpart; an object that sets it gets an error",
                other.name
            );
            notes.push(Note::new(Topic::Field, text));
        }
        versions.insert(other.name.clone(), walk.version);
    }
    versions
}

#[derive(Default)]
struct Walk {
    version: Version,
    /// Spec fields that do not convert.
    unconverted: Vec<String>,
}

impl Walk {
    fn object(&mut self, hub: &Layout, crd: Sections, prefix: &str) {
        let mut mapped: BTreeSet<&str> = hub.crd_only.iter().map(String::as_str).collect();
        for member in hub
            .members
            .iter()
            .filter(|member| member.input != Input::None || member.is_observed())
        {
            if self.member(member, crd, &format!("{prefix}{}", member.terraform_name)) {
                mapped.extend(spec_names(member, crd));
            }
        }
        for (name, node) in crd
            .spec
            .into_iter()
            .flat_map(Node::entries)
            .filter(|(name, _)| !mapped.contains(name))
        {
            self.unconverted.push(format!("{prefix}{name}"));
            let snake = name.to_snake_case();
            if hub.get(&snake).is_none() && hub.members.iter().all(|member| member.name != name) {
                let dotted = format!("{prefix}{snake}");
                if names::field(&snake) != name {
                    self.version.renamed.insert(dotted.clone(), name.into());
                }
                self.version
                    .extra
                    .insert(dotted, node.scalar().unwrap_or(Type::Dynamic));
            }
        }
    }

    /// Returns whether the version has `member` in a form that converts.
    fn member(&mut self, member: &Member, crd: Sections, dotted: &str) -> bool {
        let found = crd.find(member.spec_name());
        let Some((name, node)) = found else {
            self.version.lacks.insert(dotted.into());
            return false;
        };
        if member.sensitive {
            return true;
        }
        match node.fit(&member.form) {
            Fit::Same => {}
            Fit::AsList => {
                self.version.lists.insert(dotted.into());
            }
            Fit::AsObject => {
                self.version.objects.insert(dotted.into());
            }
            Fit::Retyped(ty) => {
                self.version.types.insert(dotted.into(), ty);
            }
            Fit::Not => return false,
        }
        if name != member.name {
            self.version.renamed.insert(dotted.into(), name.into());
        }
        if node.holds == Holds::Object
            && let Some(layout) = member.form.layout()
        {
            self.object(layout, crd.inside(name), &format!("{dotted}."));
        }
        true
    }
}

/// The names that `member` takes up in the version's spec.
fn spec_names<'a>(member: &Member, crd: Sections<'a>) -> Vec<&'a str> {
    let ours = match &member.input {
        Input::None => Vec::new(),
        Input::Reference(link) => vec![member.name.as_str(), &link.ref_field, &link.selector_field],
        _ => vec![member.spec_name()],
    };
    ours.into_iter()
        .filter_map(|name| Some(crd.spec?.find(name)?.0))
        .collect()
}
