//! `upjet new`.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use upjet::{Error, Json, Result, program};
use upjet_core::Catalog;

const FILES: [(&str, &str); 7] = [
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("../templates/Cargo.toml.in")),
    ("README.md", include_str!("../templates/README.md.in")),
    ("example.yaml", include_str!("../templates/example.yaml.in")),
    ("src/lib.rs", include_str!("../templates/lib.rs.in")),
    ("src/main.rs", include_str!("../templates/main.rs.in")),
    (
        "tests/life_cycle.rs",
        include_str!("../templates/life_cycle.rs.in"),
    ),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The directory to create, such as provider-notes; its name becomes the provider's
    dir: PathBuf,
    /// The root of the API groups [default: NAME.example.org]
    #[arg(long, value_name = "DOMAIN")]
    root_group: Option<String>,
    /// Depend on this checkout of upjet [default: the one that this program was built from]
    #[arg(long, value_name = "DIR")]
    upjet_path: Option<PathBuf>,
    /// Depend on upjet from this Git repository
    #[arg(long, value_name = "URL", conflicts_with = "upjet_path")]
    upjet_git: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let dir = &arguments.dir;
    if holds_files(dir) {
        return Err(Error::new(format!(
            "{} is not empty; choose a new directory",
            dir.display()
        )));
    }
    let variables = variables(arguments)?;
    for (name, template) in FILES {
        let path = dir.join(name);
        write_new(&path, &fill(template, &variables))
            .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
    }
    let message = format!(
        "Created {}. Run `cargo test` there to try it on a real API server.\n",
        dir.display()
    );
    Ok(program::print(&message)?)
}

/// Whether `dir` exists and holds anything but a `.git` entry.
fn holds_files(dir: &Path) -> bool {
    let Ok(mut entries) = dir.read_dir() else {
        return false;
    };
    !entries.all(|entry| entry.is_ok_and(|entry| entry.file_name() == ".git"))
}

fn variables(arguments: &Arguments) -> Result<Vec<(&'static str, String)>> {
    let name = std::path::absolute(&arguments.dir)?
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if !name.starts_with(|c: char| c.is_ascii_lowercase()) || !name.chars().all(allowed) {
        let rule = "must start with a letter, and hold only lower-case letters, digits and dashes";
        return Err(Error::new(format!(
            "the directory's name, `{name}`, {rule}"
        )));
    }
    let short = name.strip_prefix("provider-").unwrap_or(&name);
    let root_group = arguments
        .root_group
        .clone()
        .unwrap_or(format!("{short}.example.org"));
    // The prefix also keeps the crate's name clear of keywords and of its own dependencies.
    let name = Catalog::new(&format!("provider-{short}"), &root_group, Vec::new())?.name;
    let (upjet, testkit) = dependencies(arguments)?;
    let library = name.replace('-', "_");
    Ok(vec![
        ("name", name),
        ("library", library),
        ("root_group", root_group),
        ("upjet", upjet),
        ("testkit", testkit),
    ])
}

/// Where Cargo finds upjet and its test kit.
fn dependencies(arguments: &Arguments) -> Result<(String, String)> {
    // A JSON string is also a TOML string.
    let entry = |key: &str, value: &str| format!("{key} = {}", Json::from(value));
    if let Some(url) = &arguments.upjet_git {
        return Ok((entry("git", url), entry("git", url)));
    }
    let root = arguments
        .upjet_path
        .clone()
        .unwrap_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join(".."));
    let checkout = root
        .canonicalize()
        .ok()
        .filter(|root| root.join("upjet-testkit").is_dir());
    match checkout.as_deref().and_then(Path::to_str) {
        Some(root) => Ok((
            entry("path", root),
            entry("path", &format!("{root}/upjet-testkit")),
        )),
        None => Err(Error::new(format!(
            "{} is not a checkout of upjet; pass --upjet-path or --upjet-git",
            root.display()
        ))),
    }
}

/// Replaces each `@name@` with its value. A value is not searched for further names.
fn fill(template: &str, variables: &[(&str, String)]) -> String {
    let value = |part| {
        variables
            .iter()
            .find(|(name, _)| *name == part)
            .map_or(part, |(_, value)| value.as_str())
    };
    template.split('@').map(value).collect()
}

fn write_new(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    fs::File::create_new(path)?.write_all(text.as_bytes())
}
