//! Schemas that are stored beside a plugin.

use std::{fs, path::Path};

use upjet_core::{Provider, ProviderSchema, Result, Selection};
use upjet_terraform::{Plugin, PluginOptions, schema_file_of};

use crate::support::{binary, script};

fn open(binary: &Path) -> Plugin {
    Plugin::new(binary.into(), PluginOptions::default())
}

async fn schemas(binary: &Path) -> Result<ProviderSchema> {
    open(binary).schema(&Selection::everything()).await
}

#[tokio::test]
async fn stored_schemas_spare_a_start_unless_they_do_not_fit() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let (real, log) = (binary("random").await?, dir.path().join("starts"));
    let body = format!("echo >> '{}'; exec '{}'", log.display(), real.display());
    let counted = script(&dir.path().join("terraform-provider-random"), &body)?;
    let starts = || fs::read(&log).map_or(0, |lines| lines.len());

    let asked = schemas(&counted).await?;
    let content = open(&counted).schema_file().await?;
    assert_eq!(content, open(&counted).schema_file().await?);
    let of_another = open(&real).schema_file().await?;
    for (why, file, starts_needed) in [
        ("it fits", &content[..], 0),
        ("it is another binary's", &of_another, 1),
        ("it is cut short", &content[..content.len() / 2], 1),
        ("it is empty", &[], 1),
    ] {
        fs::write(schema_file_of(&counted), file)?;
        let before = starts();
        let got = schemas(&counted).await?;
        assert_eq!(starts() - before, starts_needed, "{why}");
        assert_eq!(got.resources, asked.resources, "{why}");
    }
    Ok(())
}
