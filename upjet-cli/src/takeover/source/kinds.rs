//! The kinds of a checkout, from its `apis` folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use upjet::{Result, model::names};

use super::{
    packages::{Module, file_name, go_files},
    syntax::GoFile,
    types::{Package, Root},
};
use crate::takeover::{
    crd::{Crd, CrdVersion, Names},
    crds,
    parallel::map_on_all_cores,
};

/// What one folder of `apis` holds.
#[derive(Default)]
struct Folder {
    group: String,
    version: String,
    roots: Vec<Root>,
    problems: Vec<String>,
}

/// The CRDs that the provider's types stand for. A file that cannot be read is added to `problems`.
pub(super) fn read(root: &Path, module: &Module, problems: &mut Vec<String>) -> Result<Vec<Crd>> {
    let folders: Vec<_> = go_files(root, "apis").into_iter().collect();
    let mut crds = BTreeMap::<_, Crd>::new();
    for folder in map_on_all_cores(&folders, |(name, paths)| read_folder(name, paths, module))? {
        problems.extend(folder.problems);
        for kind in folder.roots {
            let crd = crds
                .entry((folder.group.clone(), kind.kind.clone()))
                .or_default();
            crd.group.clone_from(&folder.group);
            add_version(crd, &folder.version, kind);
        }
    }
    let mut crds: Vec<_> = crds.into_values().collect();
    for crd in &mut crds {
        if let [only] = &mut crd.versions[..] {
            only.storage = true;
        }
    }
    correct_plurals(&root.join("package/crds"), &mut crds)?;
    Ok(crds)
}

fn read_folder(name: &str, paths: &[PathBuf], module: &Module) -> Folder {
    let mut folder = Folder::default();
    let mut files = Vec::new();
    let endings = ["_types.go", "_terraformed.go", "_groupversion_info.go"];
    for path in paths {
        let name = file_name(path);
        if name.starts_with("zz_") && endings.iter().any(|ending| name.ends_with(ending)) {
            files.extend(GoFile::read(path).map_err(|problem| folder.problems.push(problem)));
        }
    }
    let package = Package::new(name, files.iter().chain(module.files_in(name)));
    if let Some((group, version)) = package.group_version() {
        (folder.group, folder.version) = (group, version);
        folder.roots = package.roots();
    }
    folder
}

fn add_version(crd: &mut Crd, version: &str, kind: Root) {
    let marker = |start: &str| {
        let mut markers = kind.markers.iter();
        markers.find_map(|marker| marker.strip_prefix("kubebuilder:")?.strip_prefix(start))
    };
    let resource = |key: &str| {
        let mut settings = marker("resource:")?.split(',');
        settings.find_map(|setting| setting.strip_prefix(key))
    };
    let deprecation = marker("deprecatedversion");
    let warning = deprecation.and_then(|rest| rest.strip_prefix(":warning="));
    crd.scope = resource("scope=").unwrap_or("Namespaced").into();
    crd.names = Names {
        plural: resource("path=").map_or_else(|| names::plural(&kind.kind), Into::into),
        kind: kind.kind,
    };
    crd.terraform_type = kind.terraform_type.or(crd.terraform_type.take());
    let mut added = CrdVersion::new(version, kind.schema);
    added.storage = marker("storageversion").is_some();
    added.deprecated = deprecation.is_some();
    added.deprecation_warning = warning.map(|text| text.trim_matches('"').into());
    crd.versions.push(added);
}

/// The generator's English is not quite ours, so the CRDs that the checkout ships have the last
/// word. Only those whose file has a name that we do not expect are read.
fn correct_plurals(folder: &Path, crds: &mut [Crd]) -> Result<()> {
    let file_of = |crd: &Crd| format!("{}_{}.yaml", crd.group, crd.names.plural);
    let expected: BTreeSet<_> = crds.iter().map(file_of).collect();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let path = entry.path();
        let name = file_name(&path);
        if expected.contains(name) || !name.ends_with(".yaml") || name.contains("usages") {
            continue;
        }
        for shipped in crds::read(&path)?.0 {
            let is_it =
                |crd: &&mut Crd| crd.group == shipped.group && crd.names.kind == shipped.names.kind;
            if let Some(crd) = crds.iter_mut().find(is_it) {
                crd.names.plural = shipped.names.plural;
            }
        }
    }
    Ok(())
}
