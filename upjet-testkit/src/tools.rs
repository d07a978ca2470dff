//! Finding programs and plugins, and installing the missing ones from conda-forge.

use std::{
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Error, Result, error::Context, scratch};

/// A file that lists the installed packages. It is written last, so an install that was interrupted
/// or is out of date is made again.
const RECEIPT: &str = ".installed";

/// Programs and plugins that are installed together, the first time a test needs one of them.
///
/// They go to `$UPJET_TESTKIT_CACHE`, by default `upjet-testkit` in `$XDG_CACHE_HOME` or
/// `~/.cache`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Group {
    /// etcd, the Kubernetes servers, kubectl, and the random, local, tls, time and null plugins.
    Base,
    /// The aws plugin and `moto_server`.
    Aws,
    /// PostgreSQL and the postgresql plugin. For root, whose cache other users cannot enter, it
    /// goes to `/var/cache`.
    Postgres,
    /// OpenTofu (`tofu`), to compare results with.
    Oracle,
    /// The kubernetes plugin, which speaks protocol 6.
    V6,
    /// `prometheus`.
    Monitoring,
    /// `crane`, which reads and serves container images.
    Oci,
    /// Vault and the vault plugin.
    Vault,
}

impl Group {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn packages(self) -> &'static [&'static str] {
        match self {
            Self::Base => &[
                "kubernetes-server=1.34.3",
                "kubernetes-client=1.34.3",
                "etcd",
                "terraform-provider-random=3.9.0",
                "terraform-provider-local=2.9.0",
                "terraform-provider-tls=4.3.0",
                "terraform-provider-time=0.14.0",
                "terraform-provider-null=3.3.0",
            ],
            Self::Aws => &["terraform-provider-aws=6.46.0", "moto=5.1.22"],
            Self::Postgres => &["postgresql", "terraform-provider-postgresql=1.26.0"],
            Self::Oracle => &["opentofu=1.11.5"],
            Self::V6 => &["terraform-provider-kubernetes=3.1.0"],
            Self::Monitoring => &["prometheus"],
            Self::Oci => &["crane=0.21.6"],
            Self::Vault => &["vault=2.0.1", "terraform-provider-vault=5.9.0"],
        }
    }

    fn prefix(self) -> Result<PathBuf> {
        let mut cache = cache()?;
        // Under root PostgreSQL runs as another user, and conda's build works only where it was
        // installed.
        if self == Self::Postgres
            && rustix::process::geteuid().is_root()
            && cache.ancestors().any(is_private)
        {
            cache = "/var/cache/upjet-testkit".into();
        }
        Ok(cache.join(self.name()))
    }

    fn is_installed_in(self, prefix: &Path) -> bool {
        fs::read_to_string(prefix.join(RECEIPT))
            .is_ok_and(|receipt| receipt == self.packages().join(" "))
    }
}

/// The folder that everything is installed in.
pub(crate) fn cache() -> Result<PathBuf> {
    env_path("UPJET_TESTKIT_CACHE")
        .or_else(|| Some(env_path("XDG_CACHE_HOME")?.join("upjet-testkit")))
        .or_else(|| Some(env::home_dir()?.join(".cache/upjet-testkit")))
        .ok_or("set UPJET_TESTKIT_CACHE")
        .cannot("find a cache directory")
}

/// The path of one of `group`'s programs.
///
/// It is taken from `$KUBEBUILDER_ASSETS`, the group if that is already installed, or `PATH`, in
/// that order. Failing those, the group is installed.
pub async fn program(group: Group, name: &str) -> Result<PathBuf> {
    let prefix = group.prefix()?;
    let installed = group.is_installed_in(&prefix).then(|| prefix.join("bin"));
    let assets = env_path("KUBEBUILDER_ASSETS");
    let dirs = assets.into_iter().chain(installed).chain(path_dirs());
    if let Some(found) = find(name, dirs) {
        return Ok(found);
    }
    let dir = install(group).await?.join("bin");
    find(name, [dir.clone()]).ok_or_else(|| Error::NotInstalled {
        name: name.to_owned(),
        dir,
    })
}

/// A Terraform filesystem mirror that holds `group`'s plugins: `$UPJET_TESTKIT_PLUGIN_DIR`, or else
/// the group's own.
pub async fn plugin_dir(group: Group) -> Result<PathBuf> {
    match env_path("UPJET_TESTKIT_PLUGIN_DIR") {
        Some(dir) => Ok(dir),
        None => Ok(install(group).await?.join("plugins")),
    }
}

/// The binary of one of `group`'s plugins, by its short name, such as `random`.
pub async fn plugin(group: Group, name: &str) -> Result<PathBuf> {
    let dir = plugin_dir(group).await?;
    let name = format!("terraform-provider-{name}");
    let entries = |dir: PathBuf| {
        fs::read_dir(dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path())
    };
    // A mirror is laid out as host/namespace/type/version/platform/binary.
    let mut paths = vec![dir.clone()];
    for _ in 0..6 {
        paths = paths.into_iter().flat_map(entries).collect();
    }
    paths
        .into_iter()
        .filter(|path| {
            path.file_name()
                .and_then(|file| file.to_str()?.split('_').next())
                == Some(&name)
        })
        .max()
        .ok_or(Error::NotInstalled { name, dir })
}

/// Installs `group` unless that is already done, and returns its conda prefix.
pub async fn install(group: Group) -> Result<PathBuf> {
    let prefix = group.prefix()?;
    if !group.is_installed_in(&prefix) {
        let target = prefix.clone();
        tokio::task::spawn_blocking(move || install_locked(group, &target))
            .await
            .cannot("finish installing")??;
    }
    Ok(prefix)
}

fn install_locked(group: Group, prefix: &Path) -> Result<()> {
    // One lock for all groups, because installers contend for their package cache.
    let lock = lock(&prefix.with_file_name("install.lock"))?;
    if group.is_installed_in(prefix) {
        return Ok(());
    }
    let packages = group.packages().join(" ");
    let Some(installer) = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(|name| find(name, path_dirs()))
    else {
        return Err(Error::NoInstaller { packages });
    };
    progress(&format!("installing {packages} into {}", prefix.display()));
    if prefix.exists() {
        fs::remove_dir_all(prefix).cannot(format_args!("remove {}", prefix.display()))?;
    }
    let mut command = Command::new(&installer);
    command.args([
        "create",
        "--yes",
        "--override-channels",
        "--channel",
        "conda-forge",
        "--prefix",
    ]);
    command
        .arg(prefix)
        .args(group.packages())
        .stdout(io::stderr());
    // The installer shares the lock through its input, so an orphaned one still keeps the next run
    // out.
    command.stdin(lock.try_clone().cannot("share the install lock")?);
    let status = command
        .status()
        .cannot(format_args!("run {}", installer.display()))?;
    if !status.success() {
        return Err(Error::Install {
            command: format!("{command:?}"),
            status,
        });
    }
    scratch::write(&prefix.join(RECEIPT), packages)
}

pub(crate) fn lock(path: &Path) -> Result<File> {
    let action = format!(
        "lock {} (UPJET_TESTKIT_CACHE chooses another directory)",
        path.display()
    );
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir).cannot(&action)?;
    }
    let file = File::options()
        .read(true)
        .append(true)
        .create(true)
        .open(path)
        .cannot(&action)?;
    if file.try_lock().is_err() {
        progress(&format!(
            "waiting for the install that holds {}",
            path.display()
        ));
        file.lock().cannot(&action)?;
    }
    Ok(file)
}

/// Unlike `eprintln!`, this is not captured by the test harness, so a long install does not look
/// like a hang.
pub(crate) fn progress(message: &str) {
    let _ = writeln!(io::stderr(), "upjet-testkit: {message}");
}

fn find(name: &str, dirs: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let runnable = |file: fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
    dirs.into_iter()
        .map(|dir| dir.join(name))
        .find(|path| path.metadata().is_ok_and(runnable))
}

fn is_private(dir: &Path) -> bool {
    dir.metadata()
        .is_ok_and(|dir| dir.permissions().mode() & 0o001 == 0)
}

fn path_dirs() -> Vec<PathBuf> {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect()
}

/// An empty variable counts as unset.
fn env_path(name: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(name)?).ok()
}
