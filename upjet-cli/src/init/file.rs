//! Writes a new `provider.yaml`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use heck::ToUpperCamelCase;
use serde::Serialize;
use upjet::{
    ExternalName, Reference, Result, Settings,
    model::{ProviderSchema, Schema, names},
    yaml,
};
use upjet_core::{Catalog, Hooks, Kind, Mode, Scope};

use super::{naming::Naming, suggestions::Suggester};

const ADVICE: &str = "\
# Delete the types that you do not need: each one costs two CRDs and two watches.
# The settings in comments are guesses. Check one, and remove its `# ` to switch it on.
";

/// What the file is made from.
pub(super) struct Draft<'a> {
    pub source: &'a str,
    pub version: &'a str,
    pub root_group: Option<String>,
    pub schemas: &'a ProviderSchema,
    /// The names of the types to serve, in order.
    pub chosen: Vec<&'a str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Header<'a> {
    format_version: u8,
    name: &'a str,
    root_group: &'a str,
    terraform: BTreeMap<&'a str, &'a str>,
}

/// Gives each Terraform type a valid group and kind that no earlier type has.
struct Namer<'a> {
    /// The provider, without kinds.
    catalog: Catalog,
    naming: Naming<'a>,
    /// The singular and plural names in use, each with its group.
    taken: BTreeSet<(String, String)>,
    /// Why each type that cannot be served was left out.
    left_out: Vec<String>,
}

impl Draft<'_> {
    pub(super) fn render(&self) -> Result<String> {
        let short = self
            .source
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_lowercase();
        let name = format!("provider-{short}");
        let root_group = self
            .root_group
            .clone()
            .unwrap_or(format!("{short}.example.org"));
        let mut namer = Namer {
            catalog: Catalog::new(&name, &root_group, Vec::new())?,
            naming: Naming::new(&short, self.schemas),
            taken: BTreeSet::new(),
            left_out: Vec::new(),
        };
        let header = Header {
            format_version: 1,
            name: &name,
            root_group: &root_group,
            terraform: [("source", self.source), ("version", self.version)].into(),
        };
        let mut text = format!("{ADVICE}{}", yaml::to_string(&[header])?);
        let suggester = Suggester::new(self.schemas);
        for (section, mode, schemas) in [
            ("resources", Mode::Resource, &self.schemas.resources),
            ("dataSources", Mode::DataSource, &self.schemas.data_sources),
        ] {
            let kinds = namer.name_all(
                mode,
                self.chosen.iter().filter_map(|name| schemas.get(*name)),
            );
            if !kinds.is_empty() {
                text += &format!("{section}:\n");
            }
            for kind in kinds.values() {
                text += &entry(kind)?;
                if mode == Mode::Resource {
                    text += &comments(kind, &suggester, &kinds);
                }
            }
        }
        for reason in &namer.left_out {
            let reason = reason.replace(|c: char| !c.is_ascii_graphic(), " ");
            text += &format!("# Left out: {reason}\n");
        }
        Ok(text)
    }
}

fn entry(kind: &Kind) -> Result<String> {
    let text = yaml::to_string(&[BTreeMap::from([(kind.type_name(), &kind.settings)])])?;
    let mut lines: Vec<_> = text.lines().map(|line| format!("  {line}")).collect();
    if let Some(first) = lines.first_mut().filter(|_| kind.schema.block().deprecated) {
        first.push_str(" # deprecated");
    }
    Ok(lines.join("\n") + "\n")
}

/// The suggestions that `kind` can take, alone or together, with their targets among `served`.
fn comments(kind: &Kind, suggester: &Suggester, served: &BTreeMap<&str, Kind>) -> String {
    let mut settings = Settings::clone(&kind.settings);
    let mut accept = |edit: &dyn Fn(Settings) -> Settings| {
        let edited = edit(settings.clone());
        let is_valid = Kind::new(
            kind.mode,
            kind.schema.clone(),
            edited.clone(),
            Hooks::default(),
        )
        .is_ok();
        if is_valid {
            settings = edited;
        }
        is_valid
    };
    let mut text = String::new();
    if let Some(argument) = suggester.external_name(&kind.schema)
        && is_bare(argument)
        && accept(&|it| it.external_name(ExternalName::argument(argument)))
    {
        text += &format!("    # externalName: {{argument: {argument}}}\n");
    }
    let mut heading = "    # references:\n";
    for (field, target) in suggester.references(&kind.schema) {
        let (type_name, attribute) = (target.type_name, &*target.attribute);
        if served.contains_key(type_name)
            && [&field, type_name, attribute].into_iter().all(is_bare)
            && accept(&|it| it.reference(&field, Reference::to(type_name).attribute(attribute)))
        {
            text += std::mem::take(&mut heading);
            text += &format!("    #   {field}: {{type: {type_name}, attribute: {attribute}}}\n");
        }
    }
    text
}

/// Whether `name` is that very text in YAML, without quotes.
fn is_bare(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_lowercase())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
        && !["null", "true", "false"].contains(&name)
}

impl<'a> Namer<'a> {
    fn name_all(
        &mut self,
        mode: Mode,
        schemas: impl Iterator<Item = &'a Arc<Schema>>,
    ) -> BTreeMap<&'a str, Kind> {
        let mut named = BTreeMap::new();
        for schema in schemas {
            match self.name(mode, schema) {
                Ok(kind) => drop(named.insert(schema.name(), kind)),
                Err(reason) => self.left_out.push(reason.to_string()),
            }
        }
        named
    }

    fn name(&mut self, mode: Mode, schema: &'a Arc<Schema>) -> Result<Kind> {
        let (group, kind) = self.naming.group_and_kind(schema.name());
        let claims = |kind: &str| {
            [kind.to_lowercase(), names::plural(kind)].map(|name| (group.clone(), name))
        };
        let is_free = |kind: &String| claims(kind).iter().all(|claim| !self.taken.contains(claim));
        let kind = candidates(mode, &group, kind)
            .find(is_free)
            .unwrap_or_default();
        let mut settings = Settings::new().group(&group).kind(&kind);
        // The API server takes `namespaces/NAME` in a URL for a namespace, and serves no such kind.
        if names::plural(&kind) == "namespaces" {
            settings = settings.plural(&format!("{}namespaces", self.naming.default_group));
        }
        let checked = Kind::new(mode, schema.clone(), settings, Hooks::default())?;
        for scope in Scope::ALL {
            upjet_crd::managed_crd(&self.catalog, &checked, scope)?;
        }
        self.taken.extend(claims(&kind));
        Ok(checked)
    }
}

/// The names that one type's kind could take, best first.
fn candidates(mode: Mode, group: &str, kind: String) -> impl Iterator<Item = String> {
    let qualified = format!("{}{kind}", group.to_upper_camel_case());
    let base = if kind.starts_with(char::is_alphabetic) {
        kind
    } else {
        qualified.clone()
    };
    let second = if mode == Mode::DataSource {
        format!("{base}Data")
    } else {
        qualified
    };
    [base, second.clone()]
        .into_iter()
        .chain((2..).map(move |number| format!("{second}{number}")))
}

#[cfg(test)]
mod tests {
    use upjet::{Block, Field, Type};

    use super::*;

    fn schemas(names: &[&str]) -> BTreeMap<String, Arc<Schema>> {
        let block = Block::new().field("name", Field::required(Type::String));
        let schema = |&name: &&str| {
            (
                name.to_owned(),
                Arc::new(Schema::new(name, 0, block.clone())),
            )
        };
        names.iter().map(schema).collect()
    }

    #[test]
    fn no_plural_is_namespaces() {
        let mut provider = ProviderSchema::default();
        provider.resources = schemas(&["consul_namespace"]);
        let draft = Draft {
            source: "hashicorp/consul",
            version: "1.0.0",
            root_group: None,
            schemas: &provider,
            chosen: ["consul_namespace"].into(),
        };
        let text = draft.render().unwrap();
        assert!(
            text.contains("kind: Namespace\n    plural: consulnamespaces"),
            "{text}"
        );
    }

    #[test]
    fn colliding_and_invalid_names_get_others_or_a_comment() {
        let endless = format!("aws_iam_{}", "long".repeat(20));
        let resources = ["aws_iam_2fa", &endless, "aws_iam_role", "aws_iam_roles"];
        let mut provider = ProviderSchema::default();
        provider.resources = schemas(&resources);
        provider.data_sources = schemas(&["aws_iam_role", "aws_iam_user"]);
        let draft = Draft {
            source: "hashicorp/aws",
            version: "1.0.0",
            root_group: None,
            schemas: &provider,
            chosen: resources.into_iter().chain(["aws_iam_user"]).collect(),
        };
        let text = draft.render().unwrap();

        let kinds: Vec<_> = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("kind: "))
            .collect();
        assert_eq!(kinds, ["Iam2Fa", "Role", "IamRoles", "RoleData", "User"]);
        assert!(text.contains(&format!("# Left out: {endless}: ")), "{text}");
        drop(upjet::Definition::from_yaml(&text).unwrap());
    }
}
