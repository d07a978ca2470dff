//! Puts one plugin in a filesystem mirror, whole and verified or not at all.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Seek,
    path::{Path, PathBuf},
};

use upjet::{
    Error, PluginLock, Result,
    terraform::mirror::{self, Constraint},
};

use super::{
    Download,
    address::Address,
    remote::{Release, Remote},
    verify,
};

pub(super) struct Installer<'a> {
    /// As `provider.yaml` gives it.
    pub(super) source: &'a str,
    pub(super) plugin_dir: &'a Path,
    pub(super) platform: &'a str,
    pub(super) download: &'a Download,
}

impl Installer<'_> {
    /// Installs the version in `lock`, or else the newest that `version` allows. Returns the lock
    /// to keep.
    pub(super) fn install(
        &self,
        version: Option<&str>,
        lock: Option<&PluginLock>,
    ) -> Result<PluginLock> {
        self.try_install(version, lock).map_err(|error| {
            Error::new(format!(
                "{} is not installed: {error}",
                self.source.escape_debug()
            ))
        })
    }

    fn try_install(&self, wanted: Option<&str>, lock: Option<&PluginLock>) -> Result<PluginLock> {
        let address: Address = self.source.parse()?;
        let constraint: Constraint = wanted.map(str::parse).transpose()?.unwrap_or_default();
        if let Some(lock) = lock
            && verify::content_hash(&self.folder(&address, &lock.version))
                .is_ok_and(|hash| lock.hashes.contains(&hash))
        {
            eprintln!("{address} {} is installed already", lock.version);
            return Ok(lock.clone());
        }
        let remote = match &self.download.mirror {
            Some(url) => Remote::in_mirror(&address, url)?,
            None => Remote::in_registry(&address)?,
        };
        let version = match lock {
            Some(lock) => &lock.version,
            None => constraint
                .newest(remote.versions(self.platform))
                .ok_or_else(|| {
                    let newest = Constraint::default().newest(remote.versions(self.platform));
                    Error::new(match wanted.zip(newest) {
                        Some((wanted, newest)) => {
                            format!("no version fits {wanted}; the newest is {newest}")
                        }
                        None => format!("there is no version for {}", self.platform),
                    })
                })?,
        };
        let release = remote.release(version, self.platform)?;
        let warrant = match (&release.warrant, lock) {
            (_, Some(_)) => "it has the lock's checksum",
            (Some(warrant), None) => warrant,
            (None, None) if self.download.allow_unsigned => "nothing vouches for it",
            (None, None) => {
                return Err(Error::new(
                    "the registry has no key for it, or the mirror no checksum; \
                     pass --allow-unsigned to trust it anyway",
                ));
            }
        };

        eprintln!("downloading {address} {version} for {}", self.platform);
        let cannot_write = |error| {
            Error::new(format!(
                "cannot write to {}: {error}",
                self.plugin_dir.display()
            ))
        };
        fs::create_dir_all(self.plugin_dir).map_err(cannot_write)?;
        let mut archive = tempfile::tempfile_in(self.plugin_dir).map_err(cannot_write)?;
        remote.server.download(&release.url, &mut archive)?;
        let mut hashes = self.place(archive, &self.folder(&address, version), &release, lock)?;
        eprintln!(
            "installed {address} {version} in {}: {warrant}",
            self.plugin_dir.display()
        );

        hashes.extend(lock.map_or(release.all_hashes, |lock| lock.hashes.clone()));
        Ok(PluginLock::new(self.source.into(), version.into(), hashes))
    }

    /// Unpacks `archive` as `folder` if it is what `release` and `lock` say. Returns its hashes.
    fn place(
        &self,
        mut archive: File,
        folder: &Path,
        release: &Release,
        lock: Option<&PluginLock>,
    ) -> Result<BTreeSet<String>> {
        archive.rewind()?;
        let mut hashes = BTreeSet::from([verify::archive_hash(&verify::sha256(&mut archive)?)]);
        // Where the archive's own hash decides, a wrong one is not even opened.
        if release.hashes.iter().all(|it| it.starts_with("zh:")) {
            check_published(&hashes, release)?;
        }
        let staging = tempfile::tempdir_in(self.plugin_dir)?;
        let (new, old) = (staging.path().join("new"), staging.path().join("old"));
        fs::create_dir(&new)?;
        mirror::unpack(archive, &new)?;
        hashes.insert(verify::content_hash(&new)?);
        check_published(&hashes, release)?;
        check_locked(&hashes, lock)?;
        if mirror::binary_in(&new).is_none() {
            return Err(Error::new(
                "the archive holds no terraform-provider- program",
            ));
        }
        fs::create_dir_all(folder.with_file_name(""))?;
        if folder.symlink_metadata().is_ok() {
            fs::rename(folder, old)?;
        }
        fs::rename(new, folder)?;
        Ok(hashes)
    }

    fn folder(&self, address: &Address, version: &str) -> PathBuf {
        self.plugin_dir
            .join(address.to_string())
            .join(version)
            .join(self.platform)
    }
}

fn check_published(hashes: &BTreeSet<String>, release: &Release) -> Result<()> {
    if !release.hashes.is_empty() && release.hashes.is_disjoint(hashes) {
        return Err(Error::new(
            "the download does not have the checksum that was published for it",
        ));
    }
    Ok(())
}

fn check_locked(hashes: &BTreeSet<String>, lock: Option<&PluginLock>) -> Result<()> {
    if lock.is_some_and(|lock| lock.hashes.is_disjoint(hashes)) {
        return Err(Error::new(
            "the download has none of the checksums in the lock, so the release has changed since; \
             if that is expected, pass --upgrade",
        ));
    }
    Ok(())
}
