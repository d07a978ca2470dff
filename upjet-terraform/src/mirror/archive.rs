//! A plugin's zip file.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, BufReader, Read, Seek},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Component, Path, PathBuf},
};

use sha2::{Digest as _, Sha256};
use zip::ZipArchive;

const MAX_ENTRIES: usize = 1000;
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

/// Unpacks `archive` into the empty folder `into`.
///
/// It is refused if it holds a link, a path that leads elsewhere, over 1,000 entries or over 2 GiB.
/// After an error the folder may hold a part of it.
pub fn unpack(archive: impl Read + Seek, into: &Path) -> io::Result<()> {
    let refuse = |problem: String| Err(io::Error::other(format!("the archive {problem}")));
    let mut archive = ZipArchive::new(BufReader::new(archive))?;
    if archive.len() > MAX_ENTRIES {
        return refuse(format!("has more than {MAX_ENTRIES} entries"));
    }
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let name = String::from_utf8_lossy(entry.name_raw()).into_owned();
        let is_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if entry.is_symlink() || !Path::new(&name).components().all(is_inside) {
            return refuse(format!("has {name:?}, which may lead out of its folder"));
        }
        if entry.is_dir() {
            continue;
        }
        let size = entry.size();
        let Some(rest) = room.checked_sub(size) else {
            return refuse(format!(
                "unpacks to more than {} GiB",
                MAX_UNPACKED_BYTES >> 30
            ));
        };
        room = rest;
        let path = into.join(&name);
        fs::create_dir_all(path.parent().unwrap_or(into))?;
        // An archive that was made on Windows has no modes.
        let is_program = name.starts_with("terraform-provider-")
            || entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
        let mode = if is_program { 0o755 } else { 0o644 };
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?;
        if io::copy(&mut (&mut entry).take(size + 1), &mut file)? > size {
            return refuse(format!("understates the size of {name:?}"));
        }
    }
    Ok(())
}

/// The folder that holds the content of `archive`. A mirror may be read-only, so that is in the
/// temporary directory, where later runs find it again.
pub(super) fn unpacked(archive: &Path) -> io::Result<PathBuf> {
    let mut file = File::open(archive)?;
    let mut digest = Sha256::new();
    io::copy(&mut file, &mut digest)?;
    let cache = private_cache()?;
    let folder = cache.join(format!("{:x}", digest.finalize()));
    if super::binary_in(&folder).is_none() {
        let staging = tempfile::tempdir_in(cache)?;
        unpack(file, staging.path())?;
        // Another process may have been faster, which is as good.
        if let Err(error) = fs::rename(staging.path(), &folder)
            && super::binary_in(&folder).is_none()
        {
            return Err(error);
        }
    }
    Ok(folder)
}

/// What is in this folder is run, so nobody else may be able to write there.
fn private_cache() -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let cache = env::temp_dir().join(format!("upjet-plugins-{user}"));
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&cache)?;
    let found = cache.symlink_metadata()?;
    if found.uid() != user || found.mode() & 0o077 != 0 {
        let problem = format!(
            "others can reach {}; remove it, or set TMPDIR",
            cache.display()
        );
        return Err(io::Error::other(problem));
    }
    Ok(cache)
}
