//! The inferred provider as YAML, with what the user should check as comments.

use std::collections::{BTreeMap, BTreeSet};

use upjet::{Result, json, yaml};

use super::Inferred;

const ADVICE: &str = "\
# A CRD does not tell the form of a resource's ID, so every externalName is marked uncertain: a resource that has
# existed and is not found is not created again. Remove the mark where the ID is the name, or give a template.
";

impl Inferred {
    pub(super) fn to_yaml(&self, source: &str) -> Result<String> {
        let name = self.name(&super::plugin_name(source));
        let header = json!({"formatVersion": 1, "name": name, "rootGroup": self.root, "terraform": {"source": source}});
        let mut text = format!("{ADVICE}{}resources:\n", yaml::to_string(&[header])?);
        for (type_name, kind) in &self.kinds {
            text.extend(
                kind.notes
                    .iter()
                    .map(|note| format!("  # Check: {}\n", one_line(note))),
            );
            let entry = yaml::to_string(&[BTreeMap::from([(type_name, &kind.settings)])])?;
            text.extend(entry.lines().map(|line| format!("  {line}\n")));
        }
        text.extend(
            self.left_out
                .iter()
                .map(|reason| format!("# Left out: {}\n", one_line(reason))),
        );
        Ok(text)
    }

    /// One package of a family is named for its group, as Go's is, so that it shares no Lease with the others.
    fn name(&self, plugin: &str) -> String {
        let groups: BTreeSet<_> = self
            .kinds
            .values()
            .filter_map(|kind| kind.settings.group.as_deref())
            .collect();
        match groups
            .first()
            .filter(|group| groups.len() == 1 && **group != plugin)
        {
            Some(group) => format!("provider-{plugin}-{group}"),
            None => format!("provider-{plugin}"),
        }
    }

    /// The comments again, each with the CRD that it is about.
    pub(super) fn report(&self) -> String {
        let notes = self.kinds.values().flat_map(|kind| {
            kind.notes
                .iter()
                .map(|note| format!("{}: {note}", kind.crd))
        });
        let checks: Vec<_> = notes
            .map(|note| format!("check: {}\n", one_line(&note)))
            .collect();
        let left_out = self
            .left_out
            .iter()
            .map(|reason| format!("left out: {}\n", one_line(reason)));
        let (kinds, to_check, missing) = (self.kinds.len(), checks.len(), self.left_out.len());
        let kinds = if kinds == 1 {
            "1 kind,".to_owned()
        } else {
            format!("{kinds} kinds, all")
        };
        let total = format!(
            "{kinds} with an uncertain form of ID; {to_check} to check; {missing} left out\n"
        );
        checks.into_iter().chain(left_out).chain([total]).collect()
    }
}

/// Names come from the CRDs, and must not end a comment or steer a terminal.
fn one_line(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_graphic(), " ")
}
