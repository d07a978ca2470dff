//! `upjet generate crds --compare`.

use std::{collections::BTreeMap, path::Path};

use upjet::{Error, Json, Result, program, yaml};
use upjet_core::Catalog;
use upjet_crd::{each_crd, incompatibilities};

use crate::takeover::FILE_LIMIT_MIB;

/// Prints each change that breaks what the CRDs at `earlier` allowed, and fails if there is one.
pub(super) fn run(catalog: &Catalog, earlier: &Path) -> Result<()> {
    let mut old_crds = read(earlier)?;
    let mut changes = Vec::new();
    for new in each_crd(catalog) {
        let new = new?;
        if let Some(old) = old_crds.remove(name(&new)) {
            changes.extend(incompatibilities(&old, Some(&new)));
        }
    }
    for removed in old_crds.values() {
        changes.extend(incompatibilities(removed, None));
    }
    let text: String = changes.iter().map(|change| format!("{change}\n")).collect();
    program::print(&text)?;
    match changes.len() {
        0 => Ok(()),
        count => Err(Error::new(format!(
            "changes that are incompatible with {}: {count}",
            earlier.display()
        ))),
    }
}

/// The CRDs in a file, or in the files below a directory, by name.
fn read(path: &Path) -> Result<BTreeMap<String, Json>> {
    let mut crds = BTreeMap::new();
    for file in yaml::files(path)? {
        let documents = yaml::read::<Json>(&file, FILE_LIMIT_MIB)?;
        for crd in documents.into_iter().flat_map(objects).filter(is_crd) {
            crds.insert(name(&crd).into(), crd);
        }
    }
    if crds.is_empty() {
        Err(Error::new(format!("{} holds no CRD", path.display())))
    } else {
        Ok(crds)
    }
}

/// The items of a `List`, which is what `kubectl get -o yaml` prints, or else the document itself.
fn objects(mut document: Json) -> Vec<Json> {
    match document.get_mut("items") {
        Some(Json::Array(items)) => std::mem::take(items),
        _ => vec![document],
    }
}

fn is_crd(object: &Json) -> bool {
    match object.get("kind") {
        Some(kind) => kind == "CustomResourceDefinition",
        // The items of a typed list may leave out their kind.
        None => object["spec"]["names"].is_object(),
    }
}

fn name(crd: &Json) -> &str {
    crd["metadata"]["name"].as_str().unwrap_or_default()
}
