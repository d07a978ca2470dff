//! `upjet generate crds --compare`.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use upjet::{
    Error, Json, Result,
    crd::{each_crd, incompatibilities},
    model::Catalog,
    program, yaml,
};

const LIMIT_MIB: u64 = 200;

/// Prints each change that breaks what the CRDs at `earlier` allowed, and fails if there is one.
pub(super) fn run(catalog: &Catalog, earlier: &Path) -> Result<()> {
    let mut old = read(earlier)?;
    let mut found = Vec::new();
    for new in each_crd(catalog) {
        let new = new?;
        found.extend(old.remove(name(&new)).iter().flat_map(|old| incompatibilities(old, Some(&new))));
    }
    found.extend(old.values().flat_map(|old| incompatibilities(old, None)));
    program::print(&found.iter().map(|change| format!("{change}\n")).collect::<String>())?;
    match found.len() {
        0 => Ok(()),
        count => Err(Error::new(format!("changes that are incompatible with {}: {count}", earlier.display()))),
    }
}

/// The CRDs in a file, or in the YAML files of a directory, by name. `kubectl get -o yaml` wraps them in a List.
fn read(path: &Path) -> Result<BTreeMap<String, Json>> {
    let mut crds = BTreeMap::new();
    for file in files(path).map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))? {
        let objects = yaml::read::<Json>(&file, LIMIT_MIB)?.into_iter().flat_map(|mut document| {
            match document.get_mut("items") {
                Some(Json::Array(items)) => std::mem::take(items),
                _ => vec![document],
            }
        });
        crds.extend(objects.filter(|it| it["kind"] == "CustomResourceDefinition").map(|crd| (name(&crd).into(), crd)));
    }
    if crds.is_empty() { Err(Error::new(format!("{} holds no CRD", path.display()))) } else { Ok(crds) }
}

fn files(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|ending| ending == "yaml" || ending == "yml"));
    files.sort();
    Ok(files)
}

fn name(crd: &Json) -> &str {
    crd["metadata"]["name"].as_str().unwrap_or_default()
}
