//! The inferred provider as YAML, with what the user should check as comments.

use std::collections::{BTreeMap, BTreeSet};

use upjet::{Result, json, yaml};

use super::{Inferred, InferredKind, Plugin, report::one_line};

const UNCERTAIN: &str = "\
# Where an externalName is marked uncertain, a resource that has existed and is not found is not \
created again.
# Remove the mark where the ID is the name, or give a template.
";

impl Inferred {
    pub(super) fn to_yaml(&self, plugin: &Plugin) -> Result<String> {
        let mut header = json!({
            "formatVersion": 1,
            "name": self.name(),
            "rootGroup": self.root,
            "terraform": {"source": plugin.source},
        });
        if let Some(version) = &plugin.version {
            header["terraform"]["version"] = version.as_str().into();
        }
        let mapping = json!(self.config);
        if mapping != json!({}) {
            header["providerConfig"] = mapping;
        }
        let is_uncertain = self
            .kinds
            .values()
            .any(|kind| kind.settings.external_name.uncertain);
        let advice = if is_uncertain { UNCERTAIN } else { "" };
        let mut text = format!("{advice}{}resources:\n", yaml::to_string(&[header])?);
        for (kinds, indent) in [(&self.kinds, "  "), (&self.doubtful, "#  ")] {
            for (type_name, kind) in kinds {
                text += &entry(type_name, kind, indent)?;
            }
        }
        for note in &self.left_out {
            text += &format!("# Left out: {}\n", one_line(&note.text));
        }
        Ok(text)
    }

    /// The provider's name. Like a Go provider's, it comes from the root group.
    ///
    /// When all kinds are in one group, the name includes the group, as in a Go provider family.
    /// That keeps the packages of a family from sharing a Lease.
    fn name(&self) -> String {
        let family = self.root.split('.').next().unwrap_or_default();
        let groups: BTreeSet<_> = self
            .kinds
            .values()
            .filter_map(|kind| kind.settings.group.as_deref())
            .collect();
        match groups
            .first()
            .filter(|group| groups.len() == 1 && **group != family)
        {
            Some(group) => format!("provider-{family}-{group}"),
            None => format!("provider-{family}"),
        }
    }
}

/// A kind's notes and settings, with `indent` before each line.
fn entry(type_name: &str, kind: &InferredKind, indent: &str) -> Result<String> {
    let mut text = String::new();
    for note in &kind.notes {
        text += &format!("{indent}# Check: {}\n", one_line(&note.text));
    }
    for line in yaml::to_string(&[BTreeMap::from([(type_name, &kind.settings)])])?.lines() {
        text += &format!("{indent}{line}\n");
    }
    Ok(text)
}
