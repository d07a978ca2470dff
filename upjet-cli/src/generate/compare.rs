//! `upjet generate crds --compare`.

use std::{collections::BTreeMap, path::Path};

use upjet::{
    Error, Json, Result,
    crd::{each_crd, incompatibilities},
    model::Catalog,
    program, yaml,
};

use crate::from_crds::FILE_LIMIT_MIB;

/// Prints each change that breaks what the CRDs at `earlier` allowed, and fails if there is one.
pub(super) fn run(catalog: &Catalog, earlier: &Path) -> Result<()> {
    let mut old = read(earlier)?;
    let mut found = Vec::new();
    for new in each_crd(catalog) {
        let new = new?;
        found.extend(
            old.remove(name(&new))
                .iter()
                .flat_map(|old| incompatibilities(old, Some(&new))),
        );
    }
    found.extend(old.values().flat_map(|old| incompatibilities(old, None)));
    program::print(
        &found
            .iter()
            .map(|change| format!("{change}\n"))
            .collect::<String>(),
    )?;
    match found.len() {
        0 => Ok(()),
        count => Err(Error::new(format!(
            "changes that are incompatible with {}: {count}",
            earlier.display()
        ))),
    }
}

/// The CRDs in a file, or in the files below a directory, by name. `kubectl get -o yaml` wraps them in a List.
fn read(path: &Path) -> Result<BTreeMap<String, Json>> {
    let mut crds = BTreeMap::new();
    for file in yaml::files(path)? {
        let objects = yaml::read::<Json>(&file, FILE_LIMIT_MIB)?
            .into_iter()
            .flat_map(|mut document| match document.get_mut("items") {
                Some(Json::Array(items)) => std::mem::take(items),
                _ => vec![document],
            });
        crds.extend(objects.filter(is_crd).map(|crd| (name(&crd).into(), crd)));
    }
    if crds.is_empty() {
        Err(Error::new(format!("{} holds no CRD", path.display())))
    } else {
        Ok(crds)
    }
}

/// The items of a typed list may leave out their kind.
fn is_crd(object: &Json) -> bool {
    object
        .get("kind")
        .map_or(object["spec"]["names"].is_object(), |kind| {
            kind == "CustomResourceDefinition"
        })
}

fn name(crd: &Json) -> &str {
    crd["metadata"]["name"].as_str().unwrap_or_default()
}
