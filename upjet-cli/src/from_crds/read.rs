//! The CRDs in a folder.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use serde::Deserialize;
use upjet::{Error, Result, SetupError, yaml};

use super::node::Node;

/// One file can hold all the CRDs of a cluster.
pub(crate) const FILE_LIMIT_MIB: u64 = 500;

/// The `spec` of a CRD.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Crd {
    pub group: String,
    pub names: Names,
    pub scope: String,
    pub versions: Vec<CrdVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Names {
    pub kind: String,
    pub plural: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CrdVersion {
    pub name: String,
    pub storage: bool,
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    schema: Validation,
}

#[derive(Default, Deserialize)]
struct Validation {
    #[serde(default, rename = "openAPIV3Schema")]
    root: Node,
}

/// One object's schema in `spec.forProvider`, `spec.initProvider` and `status.atProvider`.
#[derive(Clone, Copy, Default)]
pub(super) struct Sections<'a> {
    pub spec: Option<&'a Node>,
    pub init: Option<&'a Node>,
    pub status: Option<&'a Node>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    kind: String,
    spec: Option<Crd>,
    items: Vec<Document>,
}

impl Crd {
    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.names.plural, self.group)
    }

    /// The stored version, if this is the CRD of a managed resource.
    pub(super) fn hub(&self) -> Option<&CrdVersion> {
        self.versions
            .iter()
            .find(|version| version.storage && version.sections().spec.is_some())
    }
}

impl CrdVersion {
    pub(super) fn sections(&self) -> Sections<'_> {
        let at = |part, section| self.schema.root.get(part)?.get(section);
        Sections {
            spec: at("spec", "forProvider"),
            init: at("spec", "initProvider"),
            status: at("status", "atProvider"),
        }
    }
}

impl<'a> Sections<'a> {
    pub(super) fn inside(self, name: &str) -> Self {
        let inside = |section: Option<&'a Node>| section?.get(name);
        Self {
            spec: inside(self.spec),
            init: inside(self.init),
            status: inside(self.status),
        }
    }

    /// A field as the spec has it, or else as the status does.
    pub(super) fn find(self, name: &str) -> Option<(&'a str, &'a Node)> {
        [self.spec, self.status]
            .into_iter()
            .flatten()
            .find_map(|section| section.find(name))
    }
}

/// Every CRD at or below `path`, and why any file could not be read.
pub(super) fn folder(path: &Path) -> Result<(Vec<Crd>, Vec<String>)> {
    let mut crds = Vec::new();
    let mut problems = Vec::new();
    for documents in read_all(&yaml::files(path)?)? {
        match documents {
            Ok(documents) => {
                for document in documents {
                    document.collect(&mut crds);
                }
            }
            Err(error) => problems.push(Error::from(error).to_string()),
        }
    }
    Ok((crds, problems))
}

impl Document {
    fn collect(self, crds: &mut Vec<Crd>) {
        // The items of a typed list may leave out their kind.
        let is_crd = matches!(self.kind.as_str(), "CustomResourceDefinition" | "");
        if let Some(spec) = self.spec
            && is_crd
            && !spec.group.is_empty()
        {
            crds.push(spec);
        }
        for item in self.items {
            item.collect(crds);
        }
    }
}

/// Reads on every core, and gives the results in the order of `files`.
fn read_all(files: &[PathBuf]) -> Result<Vec<Result<Vec<Document>, SetupError>>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(file) = files.get(at) else {
                return results;
            };
            results.push((at, yaml::read(file, FILE_LIMIT_MIB)));
        }
    };
    let mut read = thread::scope(|scope| -> Result<Vec<_>> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work);
        let workers: Vec<_> = (0..cores).map(spawn).collect::<Result<_, _>>()?;
        Ok(workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("reading does not panic"))
            .collect())
    })?;
    read.sort_by_key(|(at, _)| *at);
    Ok(read.into_iter().map(|(_, documents)| documents).collect())
}
