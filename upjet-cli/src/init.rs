//! `upjet init`.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::Arc,
};

use heck::ToUpperCamelCase;
use serde::Serialize;
use upjet::{
    PluginSource, Provider, Result, Settings,
    model::{ProviderSchema, Schema, Selection, names},
    program, yaml,
};
use upjet_core::{Catalog, Hooks, Kind, Mode, Scope};

use crate::{
    config::Plugins,
    takeover::{self, Origin, Plugin},
};

const ADVICE: &str = "\
# Delete the types that you do not need: each one costs two CRDs and two watches.
# Give `externalName` to those that users name, such as {argument: name}.
";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The plugin's source address, such as hashicorp/aws
    #[arg(long)]
    source: String,
    /// The root of the API groups [default: the CRDs' own, or NAME.example.org]
    #[arg(long, value_name = "DOMAIN")]
    root_group: Option<String>,
    /// Serve the kinds of the Go upjet provider whose checkout is in this folder
    #[arg(long, value_name = "DIR", conflicts_with = "from_crds")]
    from_source: Option<PathBuf>,
    /// Serve the CRDs of a Go upjet provider in this folder, as they are installed
    #[arg(long, value_name = "DIR")]
    from_crds: Option<PathBuf>,
    /// With --from-crds, confirm references by the objects in this cluster
    #[arg(long, value_name = "FILE", requires = "from_crds")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    plugins: Plugins,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct File {
    format_version: u8,
    name: String,
    root_group: String,
    terraform: BTreeMap<&'static str, String>,
    resources: BTreeMap<String, Settings>,
    data_sources: BTreeMap<String, Settings>,
}

/// Gives each Terraform type a valid group and kind that no earlier type has.
struct Namer {
    /// The provider, without kinds.
    catalog: Catalog,
    /// The singular and plural names in use, each with its group.
    taken: BTreeSet<(String, String)>,
    /// Why each type that cannot be served was left out.
    left_out: Vec<String>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let options = arguments.plugins.options();
    let mirrored = |version: Option<String>| match version {
        Some(version) => PluginSource::pinned(&arguments.source, version),
        None => PluginSource::from(arguments.source.as_str()),
    };
    let mut version = arguments
        .from_source
        .as_deref()
        .and_then(takeover::pinned_version);
    let is_missing =
        |version: &mut String| mirrored(Some(version.clone())).locate(&options).is_err();
    if let Some(missing) = version.take_if(is_missing) {
        eprintln!(
            "warning: the Go provider is built on version {} of the plugin, which is not in --plugin-dir; \
             the newest there is used",
            missing.escape_debug()
        );
    }
    let plugin = mirrored(version.clone()).open(&options)?;
    let schemas = plugin.schema(&Selection::everything()).await;
    plugin.shutdown().await;
    let schemas = schemas?;
    let origin = match (
        &arguments.from_source,
        &arguments.from_crds,
        &arguments.kubeconfig,
    ) {
        (Some(folder), ..) => Origin::Source(folder),
        (_, Some(folder), None) => Origin::Crds(folder, None),
        (_, Some(folder), Some(path)) => {
            Origin::Crds(folder, Some(upjet_controller::connect(Some(path)).await?))
        }
        (None, None, _) => {
            let text = render(arguments.source, arguments.root_group, &schemas)?;
            return Ok(program::print(&text)?);
        }
    };
    let plugin = Plugin {
        source: arguments.source,
        version,
        schemas,
    };
    takeover::print(origin, &plugin, arguments.root_group).await
}

fn render(source: String, root_group: Option<String>, schemas: &ProviderSchema) -> Result<String> {
    let short = source.rsplit('/').next().unwrap_or_default().to_lowercase();
    let name = format!("provider-{short}");
    let root_group = root_group.unwrap_or(format!("{short}.example.org"));
    let catalog = Catalog::new(&name, &root_group, Vec::new())?;
    let mut namer = Namer {
        catalog,
        taken: BTreeSet::new(),
        left_out: Vec::new(),
    };
    let file = File {
        format_version: 1,
        name,
        root_group,
        terraform: [("source", source)].into(),
        resources: namer.name_all(Mode::Resource, &schemas.resources),
        data_sources: namer.name_all(Mode::DataSource, &schemas.data_sources),
    };
    let mut text = format!("{ADVICE}{}", yaml::to_string(&[file])?);
    for reason in &namer.left_out {
        let reason = reason.replace(|c: char| !c.is_ascii_graphic(), " ");
        text += &format!("# Left out: {reason}\n");
    }
    Ok(text)
}

impl Namer {
    fn name_all(
        &mut self,
        mode: Mode,
        schemas: &BTreeMap<String, Arc<Schema>>,
    ) -> BTreeMap<String, Settings> {
        let mut named = BTreeMap::new();
        for (type_name, schema) in schemas {
            match self.name(mode, schema) {
                Ok(settings) => {
                    named.insert(type_name.clone(), settings);
                }
                Err(reason) => self.left_out.push(reason.to_string()),
            }
        }
        named
    }

    fn name(&mut self, mode: Mode, schema: &Arc<Schema>) -> Result<Settings> {
        let (group, kind) = names::group_and_kind(schema.name());
        let claims = |kind: &str| {
            [kind.to_lowercase(), names::plural(kind)].map(|name| (group.clone(), name))
        };
        let is_free = |kind: &String| claims(kind).iter().all(|claim| !self.taken.contains(claim));
        let kind = candidates(mode, &group, kind)
            .find(is_free)
            .unwrap_or_default();
        let settings = Settings::new().group(&group).kind(&kind);
        let checked = Kind::new(mode, schema.clone(), settings.clone(), Hooks::default())?;
        for scope in Scope::ALL {
            upjet_crd::managed_crd(&self.catalog, &checked, scope)?;
        }
        self.taken.extend(claims(&kind));
        Ok(settings)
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
        names
            .iter()
            .map(|&name| {
                (
                    name.to_owned(),
                    Arc::new(Schema::new(name, 0, block.clone())),
                )
            })
            .collect()
    }

    #[test]
    fn colliding_and_invalid_names_get_others_or_a_comment() {
        let endless = format!("aws_iam_{}", "long".repeat(20));
        let mut provider = ProviderSchema::default();
        provider.resources = schemas(&["aws_iam_role", "aws_iam_roles", "aws_iam_2fa", &endless]);
        provider.data_sources = schemas(&["aws_iam_role", "aws_iam_user"]);
        let text = render("hashicorp/aws".into(), None, &provider).unwrap();

        let kinds: Vec<_> = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix("kind: "))
            .collect();
        assert_eq!(kinds, ["Iam2Fa", "Role", "IamRoles", "RoleData", "User"]);
        assert!(text.contains(&format!("# Left out: {endless}: ")), "{text}");
        drop(upjet::Definition::from_yaml(&text).unwrap());
    }
}
