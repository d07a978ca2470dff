//! Builds Crossplane and the composition function from their Go module, once.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Error, Result, error::Context, scratch, tools};

const SOURCES: [(&str, &str); 3] = [
    ("go.mod", include_str!("../../crossplane/go.mod")),
    ("go.sum", include_str!("../../crossplane/go.sum")),
    (
        "function/main.go",
        include_str!("../../crossplane/function/main.go"),
    ),
];
const MODULE: &str = "github.com/crossplane/crossplane/v2";
/// Unoptimized code compiles much sooner.
const COMPILER_FLAGS: &str = "-gcflags=all=-N -l -dwarf=false";
/// The RBAC manager has no flag for its metrics, and would listen on port 8080 of every interface.
const LINKER_FLAGS: &str = "-ldflags=-s -w \
    -X github.com/crossplane/crossplane-runtime/v2/pkg/version.version=v2.4.0 \
    -X sigs.k8s.io/controller-runtime/pkg/metrics/server.DefaultBindAddress=0";

/// The folder that holds `bin/crossplane`, `bin/function` and `crds`.
pub(super) async fn programs() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    (SOURCES, LINKER_FLAGS).hash(&mut hasher);
    let dir = tools::cache()?.join(format!("crossplane-{:x}", hasher.finish()));
    let target = dir.clone();
    tokio::task::spawn_blocking(move || build_locked(&target))
        .await
        .cannot("finish building Crossplane")??;
    Ok(dir)
}

fn build_locked(dir: &Path) -> Result<()> {
    let _lock = tools::lock(&dir.with_file_name("crossplane.lock"))?;
    let receipt = dir.join(".built");
    if receipt.exists() {
        return Ok(());
    }
    tools::progress(&format!("building Crossplane in {}", dir.display()));
    for folder in ["function", "crds"] {
        fs::create_dir_all(dir.join(folder)).cannot(format_args!("create {}", dir.display()))?;
    }
    for (name, text) in SOURCES {
        scratch::write(&dir.join(name), text)?;
    }
    let flags = ["-buildvcs=false", COMPILER_FLAGS, LINKER_FLAGS];
    go(
        dir,
        &[
            &["build", "-o", "bin/"],
            &flags[..],
            &["tool", "./function"],
        ]
        .concat(),
    )?;

    let module = go(dir, &["list", "-m", "-f", "{{.Dir}}", MODULE])?;
    let crds = fs::read_dir(Path::new(module.trim()).join("cluster/crds"));
    for crd in crds.cannot("find Crossplane's CRDs")?.flatten() {
        // A copy would keep the module cache's read-only mode.
        let text = fs::read(crd.path()).cannot("read Crossplane's CRDs")?;
        scratch::write(&dir.join("crds").join(crd.file_name()), text)?;
    }
    scratch::write(&receipt, "")
}

fn go(dir: &Path, arguments: &[&str]) -> Result<String> {
    let mut command = Command::new("go");
    command
        .args(arguments)
        .current_dir(dir)
        .env("GOWORK", "off");
    let output = command.stderr(io::stderr()).output();
    let output = output.cannot("run go, which builds Crossplane and must be on PATH")?;
    if !output.status.success() {
        return Err(Error::Exited {
            program: format!("go {}", arguments[0]),
            status: output.status,
            output: "see above".into(),
        });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
