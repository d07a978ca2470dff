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
            && let Ok(hash) = verify::content_hash(&self.folder(&address, &lock.version))
            && lock.hashes.contains(&hash)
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

        let folder = self.folder(&address, version);
        let mut hashes = match Receipt::of(&folder).hashes() {
            Some(hashes) if lock.is_none() && !hashes.is_disjoint(&release.hashes) => hashes,
            _ => {
                eprintln!("downloading {address} {version} for {}", self.platform);
                self.place(self.fetch(&remote, &release)?, &folder, &release, lock)?
            }
        };
        eprintln!(
            "installed {address} {version} in {}: {warrant}",
            self.plugin_dir.display()
        );

        hashes.extend(lock.map_or(release.all_hashes, |lock| lock.hashes.clone()));
        Ok(PluginLock::new(self.source.into(), version.into(), hashes))
    }

    fn fetch(&self, remote: &Remote, release: &Release) -> Result<File> {
        let dir = self.plugin_dir;
        let archive = fs::create_dir_all(dir).and_then(|()| tempfile::tempfile_in(dir));
        let mut archive = archive
            .map_err(|error| Error::new(format!("cannot write to {}: {error}", dir.display())))?;
        remote.server.download(&release.url, &mut archive)?;
        Ok(archive)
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
        Receipt::of(folder).write(&hashes)?;
        Ok(hashes)
    }

    fn folder(&self, address: &Address, version: &str) -> PathBuf {
        self.plugin_dir
            .join(address.to_string())
            .join(version)
            .join(self.platform)
    }
}

/// A file beside an installed package with the hashes of what was downloaded. It lets a lock be
/// written later, without a second download.
struct Receipt<'a> {
    folder: &'a Path,
    path: PathBuf,
}

impl<'a> Receipt<'a> {
    fn of(folder: &'a Path) -> Self {
        let path = folder.with_extension("hashes");
        Self { folder, path }
    }

    /// `None` unless the package is still as it was installed.
    fn hashes(&self) -> Option<BTreeSet<String>> {
        let text = fs::read_to_string(&self.path).ok()?;
        let hashes: BTreeSet<_> = text.lines().map(String::from).collect();
        hashes
            .contains(&verify::content_hash(self.folder).ok()?)
            .then_some(hashes)
    }

    fn write(&self, hashes: &BTreeSet<String>) -> std::io::Result<()> {
        fs::write(
            &self.path,
            Vec::from_iter(hashes.iter().cloned()).join("\n"),
        )
    }
}

/// Fails unless the plugin that commands would take from `plugin_dir` is the one in `lock`.
pub(super) fn check_found(plugin_dir: &Path, lock: &PluginLock) -> Result<()> {
    let binary = mirror::find(plugin_dir, &lock.source, Some(&lock.version))?;
    let folder = binary.with_file_name("");
    if !lock.hashes.contains(&verify::content_hash(&folder)?) {
        return Err(Error::new(format!(
            "{} has none of the checksums in the lock; remove it, and run `upjet plugin install`",
            folder.display()
        )));
    }
    Ok(())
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
