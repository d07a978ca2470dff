//! `upjet init`.

mod file;
mod naming;
mod suggestions;

use std::path::PathBuf;

use upjet::{
    Error, Options, PluginSource, Provider, Result,
    model::{ProviderSchema, Selection},
    program,
    terraform::mirror,
};
use wildmatch::WildMatch;

use crate::{
    config::Plugins,
    plugin::Offer,
    takeover::{self, Origin, Plugin},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The plugin's source address, such as hashicorp/aws
    #[arg(long)]
    source: String,
    /// Its version, or a constraint such as "~> 6.0" [default: the newest]
    #[arg(long)]
    version: Option<String>,
    /// Only the types that match, such as "aws_iam_*"; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["from_source", "from_crds"])]
    include: Vec<String>,
    /// Not the types that match; may be repeated
    #[arg(long, value_name = "PATTERN", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["from_source", "from_crds"])]
    exclude: Vec<String>,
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
    #[command(flatten)]
    offer: Offer,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let options = arguments.plugins.options();
    let source = &arguments.source;
    let wanted = arguments
        .version
        .clone()
        .or_else(|| version_of_go_provider(&arguments, &options));
    arguments
        .offer
        .for_source(source, wanted.as_deref(), &options)?;
    let plugin_dir = options.plugin_dir.clone().unwrap_or_default();
    let version = mirror::find_version(&plugin_dir, source, wanted.as_deref())?;

    let plugin = PluginSource::pinned(source, &version).open(&options)?;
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
            let draft = file::Draft {
                source,
                version: &version,
                root_group: arguments.root_group,
                chosen: chosen_types(&schemas, &arguments.include, &arguments.exclude)?,
                schemas: &schemas,
            };
            return Ok(program::print(&draft.render()?)?);
        }
    };
    let plugin = Plugin {
        source: arguments.source,
        version: Some(version),
        schemas,
    };
    takeover::print(origin, &plugin, arguments.root_group).await
}

/// The version that the Go provider is built on, if that can be had.
fn version_of_go_provider(arguments: &Arguments, options: &Options) -> Option<String> {
    let version = takeover::pinned_version(arguments.from_source.as_deref()?)?;
    let dir = options.plugin_dir.as_deref()?;
    let is_there = |version| mirror::find_version(dir, &arguments.source, version).is_ok();
    if arguments.offer.install || is_there(Some(&version)) || !is_there(None) {
        return Some(version);
    }
    eprintln!(
        "warning: the Go provider is built on version {} of the plugin, which is not in --plugin-dir; \
         the newest there is used",
        version.escape_debug()
    );
    None
}

/// The names of the resource types and data sources that the patterns leave.
fn chosen_types<'a>(
    schemas: &'a ProviderSchema,
    include: &[String],
    exclude: &[String],
) -> Result<Vec<&'a str>> {
    let names = || schemas.type_names.iter().map(String::as_str);
    let compile = |flag: &str, patterns: &[String]| -> Result<Vec<WildMatch>> {
        let compile_one = |text: &String| {
            let pattern = WildMatch::new(text.trim());
            if names().any(|name| pattern.matches(name)) {
                return Ok(pattern);
            }
            Err(Error::new(format!(
                "--{flag} {text:?} matches no type of the plugin; they have names such as {}",
                names().next().unwrap_or_default()
            )))
        };
        patterns.iter().map(compile_one).collect()
    };
    let (include, exclude) = (compile("include", include)?, compile("exclude", exclude)?);
    let any = |patterns: &[WildMatch], name| patterns.iter().any(|it| it.matches(name));
    let chosen =
        names().filter(|name| (include.is_empty() || any(&include, name)) && !any(&exclude, name));
    let chosen: Vec<_> = chosen.collect();
    if chosen.is_empty() {
        return Err(Error::new("no type of the plugin is left"));
    }
    Ok(chosen)
}
