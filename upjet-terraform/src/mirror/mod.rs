//! Terraform's filesystem mirror, in which plugins are kept.
//!
//! A plugin is at `host/namespace/type/version/platform/binary`, or zipped at
//! `host/namespace/type/terraform-provider-type_version_platform.zip`.

mod archive;
mod versions;

use std::{
    env::consts,
    fs, io,
    path::{Path, PathBuf},
};

pub use self::{
    archive::unpack,
    versions::{Constraint, ConstraintError, is_version},
};

/// Where a source without a host is looked for first, in this order.
pub const DEFAULT_HOSTS: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

/// Why [`find`] found no binary.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum FindError {
    #[error(
        "{given:?} is not a provider source; \
         write namespace/type or host/namespace/type, such as hashicorp/aws"
    )]
    #[non_exhaustive]
    Source { given: String },
    #[error("cannot read the plugin directory {}", dir.display())]
    #[non_exhaustive]
    Unreadable { dir: PathBuf, source: io::Error },
    #[error(
        "there is no provider {wanted} in {}, which holds {}",
        dir.display(), list(present)
    )]
    #[non_exhaustive]
    NoProvider {
        wanted: String,
        dir: PathBuf,
        present: Vec<String>,
    },
    #[error(
        "{wanted} is in {} under several hosts; choose one of {}",
        dir.display(), list(present)
    )]
    #[non_exhaustive]
    Ambiguous {
        wanted: String,
        dir: PathBuf,
        present: Vec<String>,
    },
    #[error("there is no version {wanted} in {}, which holds {}", dir.display(), list(present))]
    #[non_exhaustive]
    NoVersion {
        wanted: String,
        dir: PathBuf,
        present: Vec<String>,
    },
    #[error(
        "there is no binary for {} in {}, which holds {}",
        platform(), dir.display(), list(present)
    )]
    #[non_exhaustive]
    NoBinary { dir: PathBuf, present: Vec<String> },
    #[error("cannot unpack {}", archive.display())]
    #[non_exhaustive]
    Unpack { archive: PathBuf, source: io::Error },
}

/// One version of a provider, for one platform.
struct Package {
    version: String,
    platform: String,
    /// Its folder or its zip file.
    path: PathBuf,
}

/// The binary of `source`, such as `hashicorp/aws`, in the filesystem mirror `plugin_dir`.
///
/// It is the newest release for this platform that `version`, a [`Constraint`], allows, or else the
/// newest such pre-release. A zipped one is unpacked into the temporary directory.
pub fn find(plugin_dir: &Path, source: &str, version: Option<&str>) -> Result<PathBuf, FindError> {
    let Package { path, .. } = choose(plugin_dir, source, version)?;
    let dir = if path.is_dir() {
        path.clone()
    } else {
        let archive = path.clone();
        archive::unpacked(&path).map_err(|source| FindError::Unpack { archive, source })?
    };
    binary_in(&dir).ok_or_else(|| FindError::NoBinary {
        present: names(&dir),
        dir: path,
    })
}

/// The version of the binary that [`find`] gives.
pub fn find_version(
    plugin_dir: &Path,
    source: &str,
    version: Option<&str>,
) -> Result<String, FindError> {
    choose(plugin_dir, source, version).map(|package| package.version)
}

fn choose(mirror: &Path, source: &str, wanted: Option<&str>) -> Result<Package, FindError> {
    let dirs = provider_dirs(mirror, source)?;
    let constraint = wanted.and_then(|text| text.parse::<Constraint>().ok());
    // The folder of a local build can have any name.
    let is_named = |package: &Package| wanted.is_none_or(|wanted| package.version == wanted);
    let is_wanted = |package: &Package| {
        is_named(package)
            || constraint
                .as_ref()
                .is_some_and(|it| it.allows(&package.version))
    };
    let runs_here = |package: &Package| {
        package.platform == platform()
            && (package.path.is_file() || binary_in(&package.path).is_some())
    };
    for dir in &dirs {
        let usable = packages(dir)
            .into_iter()
            .filter(is_wanted)
            .filter(runs_here);
        if let Some(package) = usable.max_by_key(is_named) {
            return Ok(package);
        }
    }
    let dir = dirs.into_iter().next().unwrap_or_default();
    let packages = packages(&dir);
    let mut present: Vec<_> = packages.iter().map(|it| it.version.clone()).collect();
    present.dedup();
    Err(match wanted {
        Some(wanted) if !packages.iter().any(is_wanted) => FindError::NoVersion {
            wanted: wanted.to_owned(),
            dir,
            present,
        },
        Some(_) => {
            let others = packages.into_iter().filter(is_wanted);
            let present = others.map(|package| package.platform).collect();
            FindError::NoBinary { dir, present }
        }
        None => FindError::NoBinary { dir, present },
    })
}

/// What a provider's folder holds, oldest first, and of one version the unpacked form last.
fn packages(dir: &Path) -> Vec<Package> {
    let mut packages = Vec::new();
    for name in names(dir) {
        let path = dir.join(&name);
        if let Some((version, platform)) = parse_archive_name(&name) {
            packages.push(Package {
                version: version.into(),
                platform: platform.into(),
                path,
            });
        } else {
            let platforms = names(&path).into_iter().filter(|it| path.join(it).is_dir());
            packages.extend(platforms.map(|platform| Package {
                version: name.clone(),
                path: path.join(&platform),
                platform,
            }));
        }
    }
    packages.sort_by_cached_key(|it| (versions::rank(&it.version), it.path.is_dir()));
    packages
}

/// The version and the platform in a name such as `terraform-provider-aws_6.46.0_linux_amd64.zip`.
fn parse_archive_name(name: &str) -> Option<(&str, &str)> {
    let stem = name
        .strip_prefix("terraform-provider-")?
        .strip_suffix(".zip")?;
    stem.split_once('_')?.1.split_once('_')
}

/// Whether the full `address` of a provider is `source`, which may leave out the host.
pub(crate) fn is_source(address: &str, source: &str) -> bool {
    let without_host = address.split_once('/').map_or(address, |(_, rest)| rest);
    address.eq_ignore_ascii_case(source) || without_host.eq_ignore_ascii_case(source)
}

/// The folders to look in, in order. There is at least one.
fn provider_dirs(mirror: &Path, source: &str) -> Result<Vec<PathBuf>, FindError> {
    if !matches!(source.split('/').count(), 2 | 3) || source.split('/').any(str::is_empty) {
        return Err(FindError::Source {
            given: source.to_owned(),
        });
    }
    fs::read_dir(mirror).map_err(|source| FindError::Unreadable {
        dir: mirror.to_owned(),
        source,
    })?;
    let children = |parent: String| {
        names(&mirror.join(&parent))
            .into_iter()
            .map(move |name| format!("{parent}/{name}"))
    };
    let present: Vec<_> = names(mirror)
        .into_iter()
        .flat_map(children)
        .flat_map(children)
        .collect();
    let matching: Vec<_> = present
        .iter()
        .filter(|address| is_source(address, source))
        .cloned()
        .collect();
    let on_host = |host: &&str| {
        matching
            .iter()
            .find(|address| address.split('/').next() == Some(host))
    };
    let wanted = source.to_owned();
    let dir = mirror.to_owned();
    let on_default_hosts = DEFAULT_HOSTS.iter().filter_map(on_host);
    let dirs: Vec<_> = on_default_hosts.map(|it| mirror.join(it)).collect();
    match matching.as_slice() {
        _ if !dirs.is_empty() => Ok(dirs),
        [address] => Ok(vec![mirror.join(address)]),
        [] => Err(FindError::NoProvider {
            wanted,
            dir,
            present,
        }),
        _ => Err(FindError::Ambiguous {
            wanted,
            dir,
            present: matching.clone(),
        }),
    }
}

/// The plugin's binary in the unpacked package `dir`.
pub fn binary_in(dir: &Path) -> Option<PathBuf> {
    // A signature or checksum beside the binary has a longer name, which sorts after it.
    let binaries = names(dir)
        .into_iter()
        .filter(|name| name.starts_with("terraform-provider-"));
    binaries
        .map(|name| dir.join(name))
        .find(|path| path.is_file())
}

/// The sorted entries of `dir`. A file, or a directory that we may not read, has none.
fn names(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// This platform as Go names it, such as `linux_amd64`.
pub fn platform() -> String {
    let architecture = match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("{}_{architecture}", consts::OS)
}

/// `names` in a sentence, cut short if there are many.
pub(crate) fn list(names: &[String]) -> String {
    const SHOWN: usize = 20;
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}
