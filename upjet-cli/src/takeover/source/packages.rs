//! The hand-written packages of a Go module.

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    path::{Path, PathBuf},
};

use super::syntax::{Code, GoFile};

pub(super) struct Module {
    /// Its import path.
    path: String,
    /// The files of each package, by its folder within the module.
    files: BTreeMap<String, Vec<GoFile>>,
}

/// The top-level names of each package.
pub(super) struct Names<'a> {
    pub module: &'a Module,
    declared: HashMap<(&'a str, &'a str), Code<'a>>,
}

impl Module {
    /// Reads every file that upjet did not generate. One that cannot be read is added to `problems`.
    pub(super) fn read(root: &Path, problems: &mut Vec<String>) -> Self {
        let manifest = fs::read_to_string(root.join("go.mod")).unwrap_or_default();
        let mut words = manifest
            .split_whitespace()
            .skip_while(|word| !word.ends_with("module"));
        let mut module = Self {
            path: words.nth(1).unwrap_or_default().trim_matches('"').into(),
            files: BTreeMap::new(),
        };
        for (folder, paths) in go_files(root, "") {
            let is_generated = |path: &&PathBuf| file_name(path).starts_with("zz_");
            for path in paths.iter().filter(|path| !is_generated(path)) {
                match GoFile::read(path) {
                    Ok(file) => module.files.entry(folder.clone()).or_default().push(file),
                    Err(problem) => problems.push(problem),
                }
            }
        }
        module
    }

    /// The folder of the package with this import path, if it is one of the module's.
    pub(super) fn folder_of<'i>(&self, import: &'i str) -> Option<&'i str> {
        import.strip_prefix(&self.path)?.strip_prefix('/')
    }

    /// Each file in or below the folder `top`, with its own folder.
    pub(super) fn files_below<'a>(
        &'a self,
        top: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a GoFile)> {
        let packages = self
            .files
            .iter()
            .filter(move |(folder, _)| Path::new(folder).starts_with(top));
        packages.flat_map(|(folder, files)| files.iter().map(move |file| (folder.as_str(), file)))
    }

    pub(super) fn files_in(&self, folder: &str) -> &[GoFile] {
        self.files.get(folder).map_or(&[], Vec::as_slice)
    }
}

impl<'a> Names<'a> {
    pub(super) fn of(module: &'a Module) -> Self {
        let mut declared = HashMap::new();
        for (folder, file) in module.files_below("") {
            for kind in ["const_spec", "var_spec", "function_declaration"] {
                let named = file
                    .declarations(kind)
                    .map(|it| ((folder, it.text_of("name")), it));
                declared.extend(named);
            }
        }
        Self { module, declared }
    }

    /// The declaration, and the folder as the module holds it.
    pub(super) fn find(&self, folder: &str, name: &str) -> Option<(&'a str, Code<'a>)> {
        let (folder, _) = self.module.files.get_key_value(folder)?;
        let declared: &HashMap<(&str, &str), Code<'a>> = &self.declared;
        Some((folder, *declared.get(&(folder.as_str(), name))?))
    }
}

/// The Go files in and below the folder `top` of `root`, without tests, by their folder.
pub(super) fn go_files(root: &Path, top: &str) -> BTreeMap<String, Vec<PathBuf>> {
    let mut folders = BTreeMap::<String, Vec<PathBuf>>::new();
    // Go itself passes over these.
    let is_of_module = |entry: &walkdir::DirEntry| {
        let name = file_name(entry.path());
        let is_apart = name.starts_with(['.', '_']) || matches!(name, "vendor" | "testdata");
        entry.depth() == 0 || !(is_apart || entry.path().join("go.mod").exists())
    };
    let entries = walkdir::WalkDir::new(root.join(top))
        .sort_by_file_name()
        .into_iter();
    for entry in entries.filter_entry(is_of_module).flatten() {
        let name = file_name(entry.path());
        let folder = entry
            .path()
            .parent()
            .and_then(|it| it.strip_prefix(root).ok());
        if let Some(folder) = folder
            && name.ends_with(".go")
            && !name.ends_with("_test.go")
            && entry.path().is_file()
        {
            let folder = folder.to_string_lossy().into_owned();
            folders.entry(folder).or_default().push(entry.into_path());
        }
    }
    folders
}

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}
