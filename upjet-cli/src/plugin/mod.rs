//! `upjet plugin`, and the offer of other commands to install a plugin that is missing.

mod address;
mod install;
mod remote;
mod server;
mod verify;

use std::{
    fs,
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use upjet::{
    Definition, Error, Options, PluginLock, PluginSource, Result, terraform::mirror, yaml,
};

use self::install::Installer;

const LOCK_HEADER: &str = "# `upjet plugin install` writes this file. Commit it, and later installs get the same bytes.\n";

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Download and verify the plugin that a provider.yaml names
    Install(Install),
}

#[derive(clap::Args)]
pub(crate) struct Install {
    /// The provider's definition. The lock is kept beside it
    #[arg(long, value_name = "FILE", default_value = "provider.yaml")]
    config: PathBuf,
    /// Where to put the plugin, laid out as a filesystem mirror
    #[arg(long, env = "UPJET_PLUGIN_DIR", value_name = "DIR")]
    plugin_dir: PathBuf,
    /// Take the newest version that the definition allows, whatever the lock says
    #[arg(long)]
    upgrade: bool,
    /// The platform to install for, such as linux_arm64
    #[arg(long, value_name = "OS_ARCH", default_value_t = mirror::platform())]
    #[arg(value_parser = parse_platform)]
    platform: String,
    #[command(flatten)]
    download: Download,
}

// A doc comment here would become the command's description.
#[derive(clap::Args)]
struct Download {
    /// Download from this network mirror, in place of the plugin's registry
    #[arg(long, env = "UPJET_PLUGIN_MIRROR", value_name = "URL")]
    mirror: Option<String>,
    /// Accept a plugin for which the registry has no key, or the mirror no checksum
    #[arg(long)]
    allow_unsigned: bool,
}

#[derive(clap::Args)]
pub(crate) struct Offer {
    /// Download the plugin if --plugin-dir lacks it [default: ask, on a terminal]
    #[arg(long)]
    pub(crate) install: bool,
    #[command(flatten)]
    download: Download,
}

pub(crate) fn run(Command::Install(arguments): Command) -> Result<()> {
    let Install {
        config,
        plugin_dir,
        platform,
        download,
        upgrade,
    } = &arguments;
    install_for(config, plugin_dir, platform, download, *upgrade)
}

impl Offer {
    /// Sees to it that the plugin of the definition at `config` is there, if the user agrees, and
    /// that it is the one in the lock.
    pub(crate) fn for_definition(&self, config: &Path, options: &Options) -> Result<()> {
        let definition = Definition::from_file(config)?;
        let Some(PluginSource::Mirror {
            source, version, ..
        }) = definition.plugin_source()
        else {
            return Ok(());
        };
        if let Some(dir) = self.accepted(source, version.as_deref(), options)? {
            return install_for(config, dir, &mirror::platform(), &self.download, false);
        }
        let lock = PluginLock::read(&PluginLock::path_beside(config))?;
        match (lock, &options.plugin_dir) {
            (Some(lock), Some(dir)) if lock.applies_to(source, version.as_deref()) => {
                install::check_found(dir, &lock)
            }
            _ => Ok(()),
        }
    }

    /// The same for a plugin that no definition names yet, and that therefore gets no lock.
    pub(crate) fn for_source(
        &self,
        source: &str,
        version: Option<&str>,
        options: &Options,
    ) -> Result<()> {
        if let Some(plugin_dir) = self.accepted(source, version, options)? {
            let installer = Installer {
                source,
                plugin_dir,
                platform: &mirror::platform(),
                download: &self.download,
            };
            installer.install(version, None)?;
        }
        Ok(())
    }

    /// The folder to install in; `None` if the plugin is there already.
    fn accepted<'o>(
        &self,
        source: &str,
        version: Option<&str>,
        options: &'o Options,
    ) -> Result<Option<&'o Path>> {
        let Some(dir) = options.plugin_dir.as_deref() else {
            return Err(Error::new(format!(
                "pass --plugin-dir, the directory that holds the plugin {source}; \
                 with --install it is downloaded there"
            )));
        };
        match mirror::find_version(dir, source, version) {
            Ok(_) => Ok(None),
            Err(
                error @ (mirror::FindError::Source { .. } | mirror::FindError::Ambiguous { .. }),
            ) => Err(error.into()),
            Err(_) if self.install || agrees(source, dir)? => Ok(Some(dir)),
            Err(error) => Err(Error::new(format!(
                "{}; pass --install to download it",
                Error::from(error)
            ))),
        }
    }
}

fn agrees(source: &str, dir: &Path) -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(false);
    }
    eprint!("{} lacks {source}. Download it? [y/N] ", dir.display());
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(answer.trim_start().starts_with(['y', 'Y']))
}

fn install_for(
    config: &Path,
    plugin_dir: &Path,
    platform: &str,
    download: &Download,
    upgrade: bool,
) -> Result<()> {
    let definition = Definition::from_file_without_lock(config)?;
    let Some(PluginSource::Mirror {
        source, version, ..
    }) = definition.plugin_source()
    else {
        return Err(Error::new(format!(
            "{}: `terraform` has a `path` or `attach`, so there is nothing to install",
            config.display()
        )));
    };
    let path = PluginLock::path_beside(config);
    let former = if upgrade {
        None
    } else {
        PluginLock::read(&path)?
    };
    let former = former.filter(|lock| lock.applies_to(source, version.as_deref()));
    let installer = Installer {
        source,
        plugin_dir,
        platform,
        download,
    };
    let lock = installer.install(version.as_deref(), former.as_ref())?;
    // A copy under another host can stand in its way.
    if platform == mirror::platform() {
        install::check_found(plugin_dir, &lock)?;
    }
    if former.as_ref() != Some(&lock) {
        let text = format!("{LOCK_HEADER}{}", yaml::to_string(&[lock])?);
        fs::write(&path, text)
            .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
        eprintln!("wrote {}", path.display());
    }
    Ok(())
}

fn parse_platform(text: &str) -> Result<String, &'static str> {
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    match text.split_once('_') {
        Some((os, arch)) if is_word(os) && is_word(arch) => Ok(text.into()),
        _ => Err("write it as linux_amd64"),
    }
}
