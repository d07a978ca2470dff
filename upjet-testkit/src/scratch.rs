//! Temporary directories that go even when no destructor runs.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{Result, error::Context};

/// Blocks until our end of its input closes, which any kind of exit does. Dying servers may still
/// be writing then.
const JANITOR: &str = r#"read -r _; rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }"#;

/// A private directory, removed when it is dropped or the process ends.
pub(crate) fn dir(name: &str) -> Result<TempDir> {
    create(&root()?, name, 0o700)
}

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, contents).cannot(format_args!("write {}", path.display()))
}

fn create(parent: &Path, name: &str, mode: u32) -> Result<TempDir> {
    let action = format!("create a directory in {}", parent.display());
    let dir = TempDir::with_prefix_in(format!("{name}-"), parent).cannot(&action)?;
    fs::set_permissions(&dir, Permissions::from_mode(mode)).cannot(&action)?;
    Ok(dir)
}

fn root() -> Result<PathBuf> {
    static ROOT: Mutex<Option<(TempDir, Child)>> = Mutex::new(None);
    let mut root = ROOT.lock();
    if let Some((dir, _)) = &*root {
        return Ok(dir.path().to_owned());
    }
    // Other users may pass through, because PostgreSQL can run as one.
    let dir = create(&std::env::temp_dir(), "upjet-testkit", 0o711)?;
    let janitor = Command::new("/bin/sh")
        .args(["-c", JANITOR, "upjet-testkit-janitor"])
        .arg(dir.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(0)
        .spawn()
        .cannot("start /bin/sh")?;
    Ok(root.insert((dir, janitor)).0.path().to_owned())
}
