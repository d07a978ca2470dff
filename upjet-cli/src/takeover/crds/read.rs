//! The CRDs in a folder.

use std::path::Path;

use serde::Deserialize;
use upjet::{Error, Result, yaml};

use crate::takeover::{crd::Crd, parallel::map_on_all_cores};

/// One file can hold all the CRDs of a cluster.
pub(crate) const FILE_LIMIT_MIB: u64 = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    kind: String,
    spec: Option<Crd>,
    items: Vec<Document>,
}

/// Every CRD at or below `path`, and why any file could not be read.
pub(in crate::takeover) fn read(path: &Path) -> Result<(Vec<Crd>, Vec<String>)> {
    let mut crds = Vec::new();
    let mut problems = Vec::new();
    let read = |file: &_| yaml::read::<Document>(file, FILE_LIMIT_MIB);
    for documents in map_on_all_cores(&yaml::files(path)?, |file| read(file.as_path()))? {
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
