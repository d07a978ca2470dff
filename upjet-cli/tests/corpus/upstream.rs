//! The upstream checkout, and what `upjet init` makes of it. Both are loaded once.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value as Json;
use tokio::sync::OnceCell;
use upjet::{Definition, Options, yaml};
use upjet_core::Catalog;
use upjet_testkit::{Group, plugin_dir};

use crate::Result;

const VARIABLE: &str = "UPJET_UPSTREAM_AWS";

pub(crate) struct Upstream {
    pub path: PathBuf,
    pub crds: Vec<Json>,
    /// The `provider.yaml`.
    pub definition: String,
    pub catalog: Catalog,
}

/// Fails if there is no checkout.
pub(crate) async fn get() -> Result<&'static Upstream> {
    static LOADED: OnceCell<Upstream> = OnceCell::const_new();
    let Some(path) = std::env::var_os(VARIABLE).filter(|path| !path.is_empty()) else {
        return Err(format!("set {VARIABLE} to a checkout of provider-upjet-aws").into());
    };
    LOADED.get_or_try_init(|| load(path.into())).await
}

async fn load(path: PathBuf) -> Result<Upstream> {
    let folder = path.join("package/crds");
    let definition = if path.join("apis").exists() {
        init("--from-source", &path).await?
    } else {
        confirmed(&init("--from-crds", &folder).await?)
    };
    let options = options().await?;
    let resolved = provider(&definition, &options)?.resolve(&options).await?;
    resolved.shutdown().await;
    let crds = files(&folder)?
        .iter()
        .map(|file| Ok(yaml::read(file, 64)?))
        .collect::<Result<Vec<Vec<Json>>>>()?
        .concat();
    Ok(Upstream {
        path,
        crds,
        definition,
        catalog: resolved.catalog().clone(),
    })
}

/// `definition` after a user has confirmed every guess in it.
fn confirmed(definition: &str) -> String {
    let uncommented = definition.replace("\n#  ", "\n  ");
    uncommented.replace("unconfirmed: true", "unconfirmed: false")
}

/// The example provider for the kinds of `definition`.
pub(crate) fn provider(definition: &str, options: &Options) -> Result<Definition> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, definition)?;
    Ok(provider_aws::from_file(file.path(), options)?)
}

/// What `upjet init` prints with `flag`, which names `folder`.
pub(crate) async fn init(flag: &str, folder: &Path) -> Result<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
    command
        .args(["init", "--source", "hashicorp/aws", "--plugin-dir"])
        .arg(plugin_dir(Group::Aws).await?);
    let output = command.arg(flag).arg(folder).output()?;
    let report = String::from_utf8(output.stderr)?;
    assert!(output.status.success(), "{report}");
    Ok(String::from_utf8(output.stdout)?)
}

pub(crate) async fn options() -> Result<Options> {
    let mut options = Options::default();
    options.plugin_dir = Some(plugin_dir(Group::Aws).await?);
    Ok(options)
}

/// The YAML files below `folder`, in order.
pub(crate) fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = walkdir::WalkDir::new(folder)
        .sort_by_file_name()
        .into_iter();
    let paths = entries
        .map(|entry| Ok(entry?.into_path()))
        .collect::<Result<Vec<_>>>()?;
    Ok(paths
        .into_iter()
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "yaml")
        })
        .collect())
}

/// The manifests in an example, with the placeholders of upstream's test tool filled in.
pub(crate) fn example(file: &Path) -> Result<Vec<Json>> {
    let fill = |manifest: &Json| {
        let text = manifest
            .to_string()
            .replace("${Rand.RFC1123Subdomain}", "random");
        let text = text
            .replace("${aws_account_id}", "123456789012")
            .replace("${data.aws_account_id}", "123456789012")
            .replace("${data.aws_peer_account_id}", "210987654321")
            .replace("${data.aws_region}", "us-east-1");
        Ok(serde_json::from_str(
            &text.replace("${resource.arn}", "arn:aws:s3:::stand-in"),
        )?)
    };
    yaml::read(file, 4)?.iter().map(fill).collect()
}

/// The group and version of a manifest.
pub(crate) fn api_version(manifest: &Json) -> (&str, &str) {
    manifest["apiVersion"]
        .as_str()
        .and_then(|text| text.split_once('/'))
        .unwrap_or_default()
}

pub(crate) fn defines(crd: &Json, manifest: &Json) -> bool {
    crd["spec"]["group"] == api_version(manifest).0
        && crd["spec"]["names"]["kind"] == manifest["kind"]
}

pub(crate) fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}
