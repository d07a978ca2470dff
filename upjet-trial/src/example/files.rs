//! Reads the files of a suite.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use upjet_apply::manifest;
use upjet_core::{Error, Result};
use upjet_yaml::LoadError;

use super::{
    directions,
    object::{Kinds, Object},
    placeholders::{Data, Prepared},
};
use crate::{Failure, Suite};

const MAX_MIB: usize = 4;

/// One file, which is an example if it has a managed resource.
pub(super) struct File {
    pub path: PathBuf,
    /// It was given as an example, and not only for what examples refer to.
    pub is_tested: bool,
    pub objects: Result<Vec<Arc<Object>>, Failure>,
    /// What a person would have to do first. It is known even if the objects are refused.
    pub manual_work: Option<String>,
}

/// Each file of `suite`, once. Only a path that does not lead to files is an error.
pub(super) fn read(suite: &Suite, kinds: &Kinds, data: &Data) -> Result<Vec<File>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();
    for (paths, is_tested) in [(&suite.examples, true), (&suite.with, false)] {
        for path in paths {
            let found = upjet_yaml::files(path).map_err(|(path, error)| {
                Error::new(format!("cannot read {}: {error}", path.display()))
            })?;
            for path in found {
                if seen.insert(fs::canonicalize(&path).unwrap_or_else(|_| path.clone())) {
                    let mut manual_work = None;
                    let objects = objects_in(&path, kinds, data, &mut manual_work);
                    files.push(File {
                        path,
                        is_tested,
                        objects,
                        manual_work,
                    });
                }
            }
        }
    }
    Ok(files)
}

fn objects_in(
    path: &Path,
    kinds: &Kinds,
    data: &Data,
    manual_work: &mut Option<String>,
) -> Result<Vec<Arc<Object>>, Failure> {
    let refuse = |problem: String| Failure::new(problem, "correct the file");
    let text = fs::File::open(path)
        .map_err(LoadError::Io)
        .and_then(|file| upjet_yaml::load(file, MAX_MIB << 20))
        .map_err(|error| match error {
            LoadError::Io(error) => refuse(format!("cannot read it: {error}")),
            LoadError::TooLarge => refuse(format!("it is larger than {MAX_MIB} MiB")),
            LoadError::NotUtf8(it) => refuse(format!("line {}: {}", it.line, it.cause)),
        })?;
    let prepared = Prepared::new(&text, data);
    let manifests = manifest::parse(&path.display().to_string(), &prepared.text);
    let mut objects = Vec::new();
    let manifests = manifests.map_err(|error| refuse(Error::from(error).to_string()))?;
    *manual_work = manifests
        .iter()
        .find_map(|it| directions::manual_work(it.object()));
    for manifest in manifests {
        let mut manifest = manifest.object().clone();
        prepared.fill(&mut manifest)?;
        objects.extend(kinds.object(manifest, path)?.map(Arc::new));
    }
    Ok(objects)
}
