//! The inferred provider as YAML, with what the user should check as comments.

use std::collections::{BTreeMap, BTreeSet};

use upjet::{Result, json, yaml};

use super::Inferred;

const ADVICE: &str = "\
# A CRD does not tell the form of a resource's ID, so every externalName is marked uncertain: \
a resource that has
# existed and is not found is not created again. \
Remove the mark where the ID is the name, or give a template.
";

impl Inferred {
    pub(super) fn to_yaml(&self, source: &str) -> Result<String> {
        let name = self.name(&super::plugin_name(source));
        let header = json!({
            "formatVersion": 1,
            "name": name,
            "rootGroup": self.root,
            "terraform": {"source": source},
        });
        let mut text = format!("{ADVICE}{}resources:\n", yaml::to_string(&[header])?);
        for (type_name, kind) in &self.kinds {
            for note in &kind.notes {
                text += &format!("  # Check: {}\n", one_line(note));
            }
            let entry = yaml::to_string(&[BTreeMap::from([(type_name, &kind.settings)])])?;
            for line in entry.lines() {
                text += &format!("  {line}\n");
            }
        }
        for reason in &self.left_out {
            text += &format!("# Left out: {}\n", one_line(reason));
        }
        Ok(text)
    }

    /// The provider's name.
    ///
    /// When all kinds are in one group, the name includes the group, as in a Go provider family.
    /// That keeps the packages of a family from sharing a Lease.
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

    /// The text for stderr: each comment of the YAML with the CRD that it is about, and totals.
    pub(super) fn report(&self) -> String {
        let mut text = String::new();
        let mut to_check = 0;
        for kind in self.kinds.values() {
            for note in &kind.notes {
                text += &format!("check: {}: {}\n", one_line(&kind.crd), one_line(note));
                to_check += 1;
            }
        }
        for reason in &self.left_out {
            text += &format!("left out: {}\n", one_line(reason));
        }
        let kinds = match self.kinds.len() {
            1 => "1 kind,".to_owned(),
            count => format!("{count} kinds, all"),
        };
        let left_out = self.left_out.len();
        text += &format!(
            "{kinds} with an uncertain form of ID; {to_check} to check; {left_out} left out\n"
        );
        text
    }
}

/// Blanks all but printable ASCII, so that a name from a CRD cannot end a YAML comment or send
/// escape codes to a terminal.
fn one_line(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_graphic(), " ")
}
