//! `upjet package`.

mod blob;
mod image;

use std::{
    env,
    fs::{self, Permissions},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use upjet::{Definition, Error, Json, Result, json, yaml};

use self::{
    blob::{Archive, Layer, about},
    image::{Base, Image},
};
use crate::config::Config;

const CONTROLLER: &str = "provider/controller";
const CONFIG: &str = "provider/provider.yaml";
const PLUGINS: &str = "provider/plugins";
const LIMIT_MIB: u64 = 200;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    config: Config,
    /// The file to write, such as provider.xpkg
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Replace that file if it exists
    #[arg(long)]
    force: bool,
    /// An image with a C library and CA certificates, as `docker save` or `crane pull` writes it
    #[arg(long, value_name = "FILE")]
    base: Option<PathBuf>,
    /// The controller [default: this program]
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// What a compiled provider's --print-package printed, in place of --config; all of --plugin-dir is then packed
    #[arg(long, value_name = "FILE", requires = "binary", conflicts_with = "config")]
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
    let output = &arguments.output;
    if !arguments.force && output.symlink_metadata().is_ok() {
        return Err(Error::new(format!("{} exists; pass --force to replace it", output.display())));
    }
    let base = arguments.base.as_deref().map(Base::read).transpose()?.unwrap_or_default();
    let controller = controller(&arguments.binary.clone().map_or_else(env::current_exe, Ok)?)?;
    let content = match &arguments.package_yaml {
        Some(path) => compiled(path, arguments.config.plugins.options().plugin_dir.as_deref())?,
        None => declared(&arguments.config).await?,
    };
    let image = Image {
        architecture: arguments.arch.or(base.architecture.clone()).unwrap_or_else(own_architecture),
        base,
        entrypoint: [format!("/{CONTROLLER}")].into_iter().chain(content.arguments).collect(),
        runtime: [controller].into_iter().chain(content.layers).collect(),
        package: Layer::build(|archive| archive.text("package.yaml", &content.package_yaml))?,
    };
    save(&image, output, arguments.force).map_err(|error| about(output, error))?;
    if arguments.base.is_none() {
        eprintln!("warning: without --base the image has no C library and no CA certificates");
    }
    Ok(())
}

fn controller(binary: &Path) -> io::Result<Layer> {
    Layer::build(|archive| {
        // Plugins put their sockets there.
        archive.directory("tmp", 0o1777)?;
        archive.directory("provider", 0o755)?;
        archive.program(CONTROLLER, binary)
    })
}

/// The plugin has a layer of its own, so that a change of settings does not push it again.
async fn declared(config: &Config) -> Result<Content> {
    let (definition, options) = (Definition::from_file(&config.config)?, config.plugins.options());
    let plugin =
        definition.plugin_source().ok_or_else(|| Error::new("the provider has no plugin"))?.locate(&options)?;
    let provider = definition.resolve(&options).await?;
    provider.shutdown().await;
    let package_yaml = provider.package_yaml()?;

    let name = plugin.file_name().unwrap_or_default().to_string_lossy();
    let mut documents: Vec<Json> = yaml::read(&config.config, LIMIT_MIB)?;
    documents.iter_mut().for_each(|document| document["terraform"] = json!({"path": format!("plugins/{name}")}));
    let settings = yaml::to_string(&documents)?;
    Ok(Content {
        package_yaml,
        arguments: vec!["run".into(), format!("--config=/{CONFIG}")],
        layers: vec![
            Layer::build(|archive| {
                archive.directory(PLUGINS, 0o755)?;
                archive.program(format!("{PLUGINS}/{name}"), &plugin)
            })?,
            Layer::build(|archive| archive.text(CONFIG, &settings))?,
        ],
    })
}

fn compiled(path: &Path, plugin_dir: Option<&Path>) -> Result<Content> {
    let documents: Vec<Json> = yaml::read(path, LIMIT_MIB)?;
    if documents.first().is_none_or(|first| first["kind"] != "Provider") {
        return Err(about(path, "it does not start with a Provider; --print-package prints what is needed").into());
    }
    let plugins =
        plugin_dir.map(|dir| Layer::build(|archive| add_tree(archive, Path::new(PLUGINS), dir))).transpose()?;
    Ok(Content {
        package_yaml: yaml::to_string(&documents)?,
        arguments: plugins.iter().map(|_| format!("--plugin-dir=/{PLUGINS}")).collect(),
        layers: plugins.into_iter().collect(),
    })
}

/// Links are followed, because Terraform's plugin directories often hold them.
fn add_tree(archive: &mut Archive, path: &Path, source: &Path) -> io::Result<()> {
    let names = fs::read_dir(source).and_then(|entries| entries.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(|error| about(source, error))?;
    names.sort();
    archive.directory(path, 0o755)?;
    names.into_iter().try_for_each(|name| match source.join(&name) {
        inner if inner.is_dir() => add_tree(archive, &path.join(name), &inner),
        file => archive.program(path.join(name), &file),
    })
}

/// The file appears whole or not at all.
fn save(image: &Image, output: &Path, force: bool) -> io::Result<()> {
    let dir = Path::new(".").join(output.with_file_name(""));
    let mut writer =
        BufWriter::new(tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(dir)?);
    image.write(&mut writer)?;
    writer.flush()?;
    let (file, _) = writer.into_parts();
    if force { file.persist(output) } else { file.persist_noclobber(output) }?;
    Ok(())
}

/// As Go spells it, which is how images do.
fn own_architecture() -> String {
    match env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
    .into()
}
