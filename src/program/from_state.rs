//! `import --from-state`, which needs neither a cluster nor credentials.

use std::{
    fs::File,
    io::{self, Write},
    path::Path,
};

use kube::config::Kubeconfig;
use upjet_tfstate::{Conversion, Placement, StateFile};
use upjet_yaml::LoadError;

use super::print;
use crate::{Definition, Error, Options, Result, yaml};

const LIMIT_MIB: usize = 256;

/// Prints the manifests of the resources in the state at `path`. If a resource of a served type
/// cannot move, the others are printed before the error.
pub(super) async fn run(
    path: &Path,
    definition: Definition,
    options: &Options,
    placement: &Placement,
    removed_blocks: Option<&Path>,
) -> Result<()> {
    let name = if path == Path::new("-") {
        Path::new("standard input")
    } else {
        path
    };
    let in_file = |error: Error| Error::new(format!("{}: {error}", name.display()));
    let text = load(path).map_err(in_file)?;
    let state = StateFile::parse(&text).map_err(in_file)?;

    let provider = definition.resolve(options).await?;
    let plugin = provider.unconfigured().await?;
    let conversion =
        Conversion::new(&state, provider.catalog(), plugin.as_deref(), placement).await;
    drop(plugin);
    provider.shutdown().await;

    for left_out in &conversion.left_out {
        tell(&format!(
            "left out: {}: {}",
            left_out.address, left_out.cause
        ));
    }
    if conversion.count() == 0 {
        return Err(in_file(Error::new(
            "it holds no resource that can be imported",
        )));
    }
    let blocks = conversion.removed_blocks();
    if let Some(path) = removed_blocks {
        write_new(path, &blocks)
            .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
    }
    for manifests in conversion.manifests() {
        print(&format!("---\n{}", yaml::to_string(&manifests)?))?;
    }
    for warning in &conversion.warnings {
        tell(&format!("warning: {warning}"));
    }
    tell(
        "warning: the output holds secrets, as the state does; keep its Secrets out of version control",
    );
    tell(
        "note: a state has no `lifecycle` rules; list what `ignore_changes` did in the annotation \
         upjet.rs/ignore-changes, or the controller will undo those changes",
    );
    let advice = format!(
        "Resources imported: {}. Once their objects are ready, make Terraform let go: replace \
         their `resource` blocks with",
        conversion.count()
    );
    match removed_blocks {
        Some(path) => tell(&format!("{advice} those in {}, and apply.", path.display())),
        None => drop(write!(
            io::stderr(),
            "{advice} these, and apply.\n\n{blocks}"
        )),
    }
    match conversion.left_out.iter().filter(|it| it.is_served).count() {
        0 => Ok(()),
        count => Err(Error::new(format!(
            "blocks of served types that were left out: {count}"
        ))),
    }
}

/// The namespace for the Secrets of cluster-scoped objects.
pub(super) fn namespace(options: &Options) -> Result<String> {
    if let Some(namespace) = &options.namespace {
        return Ok(namespace.clone());
    }
    let kubeconfig = match &options.kubeconfig {
        Some(path) => Kubeconfig::read_from(path).map_err(|_| {
            Error::new(format!(
                "{} is no kubeconfig that can be read",
                path.display()
            ))
        })?,
        None => Kubeconfig::read().unwrap_or_default(),
    };
    let mut contexts = kubeconfig.contexts.into_iter();
    let current = contexts.find(|it| Some(&it.name) == kubeconfig.current_context.as_ref());
    Ok(current
        .and_then(|it| it.context?.namespace)
        .unwrap_or("default".into()))
}

fn load(path: &Path) -> Result<String> {
    let limit = LIMIT_MIB << 20;
    let text = if path == Path::new("-") {
        upjet_yaml::load(io::stdin(), limit)
    } else {
        upjet_yaml::load(File::open(path)?, limit)
    };
    text.map_err(|error| match error {
        LoadError::Io(error) => error.into(),
        LoadError::TooLarge => Error::new(format!("it is larger than {LIMIT_MIB} MiB")),
        LoadError::NotUtf8(problem) => {
            Error::new(format!("line {}: {}", problem.line, problem.cause))
        }
    })
}

/// A file with other content is someone's configuration, and is not overwritten.
fn write_new(path: &Path, text: &str) -> io::Result<()> {
    if std::fs::read(path).is_ok_and(|existing| existing == text.as_bytes()) {
        return Ok(());
    }
    File::create_new(path)?.write_all(text.as_bytes())
}

/// Writes one line to stderr. An address in it may have any character.
fn tell(line: &str) {
    let _nowhere_to_report = writeln!(io::stderr(), "{}", line.replace(char::is_control, " "));
}
