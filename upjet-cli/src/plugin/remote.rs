//! The provider registry protocol and the network mirror protocol.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::IgnoredAny};
use upjet::{Error, Result, terraform::mirror};

use super::{
    address::{Address, DEFAULT_HOST},
    server::{Server, failure, resolve},
    verify,
};
use crate::http::is_loopback;

/// Where one plugin can be had.
pub(super) struct Remote {
    pub(super) server: Server,
    /// The start of the URLs of the plugin's documents.
    folder: String,
    is_mirror: bool,
    /// Each version, with the platforms that it is known to have been built for.
    versions: BTreeMap<String, Vec<String>>,
}

/// One version of a plugin, for one platform.
pub(super) struct Release {
    pub(super) url: String,
    /// The package must have one of these.
    pub(super) hashes: BTreeSet<String>,
    /// What vouches for the package, if anything does.
    pub(super) warrant: Option<String>,
    /// The hashes for every platform that it vouches for.
    pub(super) all_hashes: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Services {
    #[serde(rename = "providers.v1")]
    providers: String,
}

#[derive(Deserialize)]
struct Versions {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    version: String,
    platforms: Option<Vec<Platform>>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    arch: String,
}

#[derive(Deserialize)]
struct Download {
    filename: String,
    download_url: String,
    shasum: String,
    shasums_url: String,
    shasums_signature_url: Option<String>,
    signing_keys: Option<SigningKeys>,
}

#[derive(Deserialize)]
struct SigningKeys {
    gpg_public_keys: Option<Vec<SigningKey>>,
}

#[derive(Deserialize)]
struct SigningKey {
    ascii_armor: String,
}

#[derive(Deserialize)]
struct MirrorIndex {
    versions: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct MirrorVersion {
    archives: BTreeMap<String, MirrorArchive>,
}

#[derive(Deserialize)]
struct MirrorArchive {
    url: String,
    hashes: Option<BTreeSet<String>>,
}

impl Remote {
    /// The plugin in the registry that its address names.
    pub(super) fn in_registry(address: &Address) -> Result<Self> {
        let is_local = address
            .host
            .as_ref()
            .is_some_and(|it| is_loopback(it.host()));
        let scheme = if is_local { "http" } else { "https" };
        let server = Server::new(&format!("{scheme}://{}", address.registry()))?;
        let url = format!("{}.well-known/terraform.json", server.base);
        let services: Option<Services> = server.json(&url)?;
        let services = services.ok_or_else(|| failure(&url, "the host is no registry"))?;
        let server = server.referred_to(&resolve(&url, &services.providers)?);

        let folder = format!("{}{}/{}", server.base, address.namespace, address.name);
        let found: Option<Versions> = server.json(&format!("{folder}/versions"))?;
        let found = found.ok_or_else(|| Error::new(format!("there is no provider {address}")))?;
        let versions = found.versions.into_iter().map(|it| {
            let platforms = it.platforms.into_iter().flatten();
            (
                it.version,
                platforms
                    .map(|it| format!("{}_{}", it.os, it.arch))
                    .collect(),
            )
        });
        Ok(Self {
            server,
            folder,
            is_mirror: false,
            versions: versions.collect(),
        })
    }

    /// The plugin in the network mirror at `url`, which Terraform or OpenTofu may have filled.
    pub(super) fn in_mirror(address: &Address, url: &str) -> Result<Self> {
        let server = Server::new(url)?;
        let mut hosts = vec![address.registry()];
        if address.host.is_none() {
            hosts.extend(
                mirror::DEFAULT_HOSTS
                    .iter()
                    .filter(|it| **it != DEFAULT_HOST),
            );
        }
        for host in hosts {
            let folder = format!(
                "{}{host}/{}/{}",
                server.base, address.namespace, address.name
            );
            if let Some(MirrorIndex { versions }) = server.json(&format!("{folder}/index.json"))? {
                return Ok(Self {
                    server,
                    folder,
                    is_mirror: true,
                    versions: versions.into_keys().map(|it| (it, Vec::new())).collect(),
                });
            }
        }
        Err(Error::new(format!("the mirror has no provider {address}")))
    }

    /// The versions that may have been built for `platform`.
    pub(super) fn versions<'a>(&'a self, platform: &'a str) -> impl Iterator<Item = &'a str> {
        let versions = self.versions.iter().filter(move |(version, platforms)| {
            mirror::is_version(version)
                && (platforms.is_empty() || platforms.iter().any(|it| it == platform))
        });
        versions.map(|(version, _)| version.as_str())
    }

    pub(super) fn release(&self, version: &str, platform: &str) -> Result<Release> {
        let found = if self.is_mirror {
            self.mirrored_release(version, platform)?
        } else {
            self.registered_release(version, platform)?
        };
        found.ok_or_else(|| Error::new(format!("there is no version {version} for {platform}")))
    }

    fn registered_release(&self, version: &str, platform: &str) -> Result<Option<Release>> {
        let url = format!(
            "{}/{version}/download/{}",
            self.folder,
            platform.replace('_', "/")
        );
        let Some(download) = self.server.json::<Download>(&url)? else {
            return Ok(None);
        };
        let fetch = |link: &str| {
            let url = resolve(&url, link)?;
            self.server
                .bytes(&url)?
                .ok_or_else(|| failure(&url, "it is not there"))
        };
        let checksums = fetch(&download.shasums_url)?;
        let keys = download.signing_keys.and_then(|it| it.gpg_public_keys);
        let keys: Vec<_> = keys
            .into_iter()
            .flatten()
            .map(|it| it.ascii_armor)
            .collect();
        let warrant = if keys.is_empty() {
            None
        } else {
            let link = download.shasums_signature_url;
            let link = link.ok_or_else(|| failure(&url, "it has keys, and no signature"))?;
            let signer = verify::signer(&checksums, &fetch(&link)?, &keys)?;
            Some(format!("signed by the key {signer}"))
        };
        let listed = verify::listed_archives(&checksums);
        let hash = verify::archive_hash(&download.shasum);
        // Otherwise a signature on one release would pass off that release as any other.
        let is_that_release = download
            .filename
            .ends_with(&format!("_{version}_{platform}.zip"));
        if listed.get(&download.filename) != Some(&hash) || !is_that_release {
            return Err(Error::new(format!(
                "the author's list of checksums does not have what the registry gives for {:?}",
                download.filename
            )));
        }
        Ok(Some(Release {
            url: resolve(&url, &download.download_url)?,
            hashes: [hash].into(),
            warrant,
            all_hashes: listed.into_values().collect(),
        }))
    }

    fn mirrored_release(&self, version: &str, platform: &str) -> Result<Option<Release>> {
        let url = format!("{}/{version}.json", self.folder);
        let found: Option<MirrorVersion> = self.server.json(&url)?;
        let archives = found.map(|it| it.archives).unwrap_or_default();
        let Some(archive) = archives.get(platform) else {
            return Ok(None);
        };
        let hashes = archive.hashes.clone().unwrap_or_default();
        let all_hashes = archives.values().flat_map(|it| it.hashes.iter().flatten());
        Ok(Some(Release {
            url: resolve(&url, &archive.url)?,
            warrant: (!hashes.is_empty()).then(|| "it has the mirror's checksum".into()),
            hashes,
            all_hashes: all_hashes.cloned().collect(),
        }))
    }
}
