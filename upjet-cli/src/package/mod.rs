//! `upjet package`.

mod blob;
mod image;
mod login;
mod push;
mod tag;

use std::{
    env,
    fs::{self, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use upjet::{
    Definition, Error, Json, Options, Result, json, program, terraform::schema_file_of, yaml,
};

use self::{
    blob::{Archive, Layer, file_error},
    image::{Base, Image},
    push::Registry,
    tag::Tag,
};
use crate::{config::Plugins, plugin::Offer};

const CONTROLLER: &str = "provider/controller";
const CONFIG: &str = "provider/provider.yaml";
const PLUGINS: &str = "provider/plugins";
const LIMIT_MIB: u64 = 200;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The provider's definition [default: provider.yaml, or none with --package-yaml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(flatten)]
    plugins: Plugins,
    #[command(flatten)]
    offer: Offer,
    /// The Terraform provider's documentation, for the descriptions that its schema lacks
    #[arg(long, value_name = "DIR", conflicts_with = "package_yaml")]
    docs: Option<PathBuf>,
    /// The file to write, such as provider.xpkg
    #[arg(long, short, value_name = "FILE", required_unless_present = "push")]
    output: Option<PathBuf>,
    /// Push the package to this tag, such as registry.example.org/provider-aws:v0.1.0, with
    /// Docker's credentials
    #[arg(long, value_name = "TAG")]
    push: Option<Tag>,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// An image with a C library and CA certificates, as `docker save` or `crane pull` writes it
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// The controller: a build of upjet, or with --package-yaml a compiled provider
    /// [default: this program]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// What a compiled provider's --print-package printed. Without --config, all of --plugin-dir is
    /// packed
    #[arg(long, value_name = "FILE", requires = "binary")]
    package_yaml: Option<PathBuf>,
    /// The binaries' architecture, such as arm64 [default: that of --base, or of this program]
    #[arg(long, value_name = "NAME")]
    arch: Option<String>,
}

/// What differs between a `provider.yaml` and a compiled provider.
struct Content {
    package_yaml: String,
    arguments: Vec<String>,
    layers: Vec<Layer>,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    if let Some(output) = &arguments.output
        && !arguments.force
        && output.symlink_metadata().is_ok()
    {
        return Err(Error::new(format!(
            "{} exists; pass --force to replace it",
            output.display()
        )));
    }
    // Building takes a while, so a registry that refuses us is found out first.
    let registry = arguments.push.map(Registry::log_in).transpose()?;
    let base = match &arguments.base {
        Some(path) => Base::read(path)?,
        None => Base::default(),
    };
    let binary = match arguments.binary {
        Some(path) => path,
        None => env::current_exe()?,
    };
    let controller = controller_layer(&binary)?;
    let config = arguments.config.as_deref();
    let mut options = arguments.plugins.options();
    options.docs = arguments.docs;
    let default_config = Path::new("provider.yaml");
    if config.is_some() || arguments.package_yaml.is_none() {
        arguments
            .offer
            .for_definition(config.unwrap_or(default_config), &options)?;
    }
    let content = match &arguments.package_yaml {
        Some(path) => compiled_content(path, config, &options).await?,
        None => yaml_content(config.unwrap_or(default_config), &options).await?,
    };
    let image = Image {
        architecture: arguments
            .arch
            .or(base.architecture.clone())
            .unwrap_or_else(own_architecture),
        base,
        entrypoint: [format!("/{CONTROLLER}")]
            .into_iter()
            .chain(content.arguments)
            .collect(),
        runtime: [controller].into_iter().chain(content.layers).collect(),
        package: Layer::build(|archive| archive.text("package.yaml", &content.package_yaml))?,
    };
    if let Some(output) = &arguments.output {
        save(&image, output, arguments.force).map_err(|error| file_error(output, error))?;
    }
    if let Some(registry) = registry {
        program::print(&format!("{}\n", registry.push(&image)?))?;
    }
    if arguments.base.is_none() {
        eprintln!("warning: without --base the image has no C library and no CA certificates");
    }
    Ok(())
}

fn controller_layer(binary: &Path) -> io::Result<Layer> {
    Layer::build(|archive| {
        // Plugins put their sockets there.
        archive.directory("tmp", 0o1777)?;
        archive.directory("provider", 0o755)?;
        archive.program(CONTROLLER, binary)
    })
}

/// The content of a provider that a `provider.yaml` defines.
async fn yaml_content(config: &Path, options: &Options) -> Result<Content> {
    let provider = Definition::from_file(config)?.resolve(options).await?;
    provider.shutdown().await;
    Ok(Content {
        package_yaml: provider.package_yaml()?,
        arguments: vec!["run".into(), format!("--config=/{CONFIG}")],
        layers: plugin_and_settings(config, options).await?,
    })
}

/// The content of a compiled provider, given the file that its `--print-package` wrote.
async fn compiled_content(
    path: &Path,
    config: Option<&Path>,
    options: &Options,
) -> Result<Content> {
    let documents: Vec<Json> = yaml::read(path, LIMIT_MIB)?;
    if documents
        .first()
        .is_none_or(|first| first["kind"] != "Provider")
    {
        let problem = "it does not start with a Provider; --print-package prints what is needed";
        return Err(file_error(path, problem).into());
    }
    let mut arguments = Vec::new();
    let mut layers = Vec::new();
    if let Some(config) = config {
        arguments.push(format!("--config=/{CONFIG}"));
        layers.extend(plugin_and_settings(config, options).await?);
    } else if let Some(dir) = &options.plugin_dir {
        arguments.push(format!("--plugin-dir=/{PLUGINS}"));
        let plugins = Layer::build(|archive| add_tree(archive, Path::new(PLUGINS), dir))?;
        layers.push(plugins);
    }
    Ok(Content {
        package_yaml: yaml::to_string(&documents)?,
        arguments,
        layers,
    })
}

/// The plugin has a layer of its own, so that a change of settings does not push it again.
async fn plugin_and_settings(config: &Path, options: &Options) -> Result<Vec<Layer>> {
    let definition = Definition::from_file(config)?;
    let source = definition
        .plugin_source()
        .ok_or_else(|| Error::new("the provider has no plugin"))?;
    let plugin = source.locate(options)?;
    // A plugin for another architecture cannot be run here, and the package works without this.
    let schemas = source.open(options)?.schema_file().await;
    let schemas = schemas
        .inspect_err(|error| eprintln!("warning: the package holds no schemas: {error}"))
        .ok();
    let name = plugin.file_name().unwrap_or_default().to_string_lossy();
    let mut documents: Vec<Json> = yaml::read(config, LIMIT_MIB)?;
    for document in &mut documents {
        document["terraform"] = json!({"path": format!("plugins/{name}")});
    }
    let settings = yaml::to_string(&documents)?;
    Ok(vec![
        Layer::build(|archive| {
            archive.directory(PLUGINS, 0o755)?;
            let packed = Path::new(PLUGINS).join(&*name);
            if let Some(schemas) = &schemas {
                archive.file(schema_file_of(&packed), schemas)?;
            }
            archive.program(packed, &plugin)
        })?,
        Layer::build(|archive| archive.text(CONFIG, &settings))?,
    ])
}

/// Links are followed, because Terraform's plugin directories often hold them.
fn add_tree(archive: &mut Archive, path: &Path, source: &Path) -> io::Result<()> {
    let names = fs::read_dir(source)
        .and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(|error| file_error(source, error))?;
    names.sort();
    archive.directory(path, 0o755)?;
    for name in names {
        let entry = source.join(&name);
        if entry.is_dir() {
            add_tree(archive, &path.join(name), &entry)?;
        } else {
            archive.program(path.join(name), &entry)?;
        }
    }
    Ok(())
}

/// Writes to a temporary file and renames it, so that `output` appears whole or not at all.
fn save(image: &Image, output: &Path, force: bool) -> io::Result<()> {
    let dir = Path::new(".").join(output.with_file_name(""));
    let file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(dir)?;
    let mut writer = BufWriter::new(file);
    image.write(&mut writer)?;
    writer.flush()?;
    let (file, _) = writer.into_parts();
    if force {
        file.persist(output)?;
    } else {
        file.persist_noclobber(output)?;
    }
    Ok(())
}

/// This program's architecture by its Go name (`GOARCH`), which is the name that images use.
fn own_architecture() -> String {
    let platform = upjet::terraform::mirror::platform();
    platform.rsplit('_').next().unwrap_or_default().into()
}
