//! Finding a binary in a Terraform filesystem mirror.
//!
//! The layout is `host/namespace/type/version/platform/binary`.

use std::{
    env::consts,
    fs, io,
    path::{Path, PathBuf},
};

/// Where a source without a host is looked for first, in this order.
const DEFAULT_HOSTS: [&str; 2] = ["registry.terraform.io", "registry.opentofu.org"];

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
        "there is no provider {wanted} in {}, which holds {}; \
         the layout is host/namespace/type/version/platform/binary",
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
        "there is no unpacked binary for {} in {}, which holds {}",
        platform(), dir.display(), list(present)
    )]
    #[non_exhaustive]
    NoBinary { dir: PathBuf, present: Vec<String> },
}

/// The binary of `source`, such as `hashicorp/aws`, in the filesystem mirror `plugin_dir`.
///
/// Without a `version` it is the newest release built for this platform, or else the newest
/// pre-release.
pub fn find(plugin_dir: &Path, source: &str, version: Option<&str>) -> Result<PathBuf, FindError> {
    let dir = provider_dir(plugin_dir, source)?;
    let mut versions = names(&dir);
    versions.sort_by_cached_key(|version| rank(version));
    let is_wanted =
        |name: &&String| version.is_none_or(|wanted| without_v(name) == without_v(wanted));
    let candidates: Vec<_> = versions
        .iter()
        .filter(is_wanted)
        .map(|name| dir.join(name))
        .collect();
    if let Some(binary) = candidates
        .iter()
        .rev()
        .find_map(|version| binary_in(version))
    {
        return Ok(binary);
    }
    Err(match (version, candidates.last()) {
        (Some(wanted), None) => FindError::NoVersion {
            wanted: wanted.to_owned(),
            dir,
            present: versions,
        },
        (Some(_), Some(dir)) => FindError::NoBinary {
            present: names(dir),
            dir: dir.clone(),
        },
        (None, _) => FindError::NoBinary {
            dir,
            present: versions,
        },
    })
}

/// Whether the full `address` of a provider is `source`, which may leave out the host.
pub(crate) fn is_source(address: &str, source: &str) -> bool {
    let without_host = address.split_once('/').map_or(address, |(_, rest)| rest);
    address.eq_ignore_ascii_case(source) || without_host.eq_ignore_ascii_case(source)
}

fn provider_dir(mirror: &Path, source: &str) -> Result<PathBuf, FindError> {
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
    match (DEFAULT_HOSTS.iter().find_map(on_host), matching.as_slice()) {
        (Some(address), _) | (None, [address]) => Ok(mirror.join(address)),
        (None, []) => Err(FindError::NoProvider {
            wanted,
            dir,
            present,
        }),
        (None, _) => Err(FindError::Ambiguous {
            wanted,
            dir,
            present: matching.clone(),
        }),
    }
}

fn binary_in(version_dir: &Path) -> Option<PathBuf> {
    let dir = version_dir.join(platform());
    // A signature or checksum beside the binary has a longer name, which sorts after it.
    let binaries = names(&dir)
        .into_iter()
        .filter(|name| name.starts_with("terraform-provider-"));
    binaries
        .map(|name| dir.join(name))
        .find(|path| path.is_file())
}

/// Orders releases above pre-releases, and each by their numbers.
fn rank(version: &str) -> (bool, Vec<Result<u64, String>>) {
    let version = version
        .split_once('+')
        .map_or(version, |(version, _build)| version);
    let parts = without_v(version)
        .split(['.', '-'])
        .map(|part| part.parse().map_err(|_| part.to_owned()));
    let parts: Vec<_> = parts.collect();
    let is_release = !version.contains('-') && parts.iter().all(Result::is_ok);
    (is_release, parts)
}

fn without_v(version: &str) -> &str {
    version.trim_start_matches('v')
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

/// This platform, as Go names it.
fn platform() -> String {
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
