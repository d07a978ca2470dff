//! What `generate examples` and `generate docs` have in common.

use std::{fs, path::PathBuf};

use upjet::{Error, Result, program};
use upjet_core::Kind;

use crate::config::Config;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub(super) config: Config,
    /// Describe the namespaced kinds, with objects in this namespace [default: the cluster-scoped]
    #[arg(long, value_name = "NAMESPACE")]
    pub(super) into: Option<String>,
    /// Write one file for each kind into this folder [default: print all]
    #[arg(long, value_name = "DIR")]
    pub(super) out: Option<PathBuf>,
    /// Replace files there that have other content
    #[arg(long, requires = "out")]
    force: bool,
}

impl Arguments {
    /// Writes each text to its path below `--out`, or else prints them all.
    pub(super) fn deliver(&self, files: &[(String, String)], separator: &str) -> Result<()> {
        let Some(dir) = &self.out else {
            let texts: Vec<_> = files.iter().map(|(_, text)| text.as_str()).collect();
            return Ok(program::print(&texts.join(separator))?);
        };
        let mut paths = files.iter().map(|(name, text)| (dir.join(name), text));
        if !self.force
            && let Some((edited, _)) =
                paths.find(|(path, text)| fs::read(path).is_ok_and(|it| it != text.as_bytes()))
        {
            let problem = format!(
                "{} has other content; pass --force to replace it",
                edited.display()
            );
            return Err(Error::new(problem));
        }
        for (name, text) in files {
            let path = dir.join(name);
            let written =
                fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(&path, text));
            written
                .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(())
    }
}

/// Such as `iam/role.yaml`.
pub(super) fn path_of(kind: &Kind, extension: &str) -> String {
    format!("{}/{}.{extension}", kind.group, kind.name.to_lowercase())
}
