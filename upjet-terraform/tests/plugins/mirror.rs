//! Finding binaries.

use std::fs;

use tempfile::TempDir;
use upjet_core::Result;
use upjet_terraform::find;
use upjet_testkit::{Group, plugin_dir};

/// A mirror with a binary for each `host/namespace/type/version`, and a newest version for another
/// platform only.
async fn mirror(packages: &[&str]) -> Result<TempDir> {
    let real = find(&plugin_dir(Group::Base).await?, "hashicorp/random", None)?;
    let platform = real.parent().unwrap().file_name().unwrap();
    let mirror = tempfile::tempdir()?;
    for package in packages {
        let dir = mirror.path().join(package).join(platform);
        fs::create_dir_all(&dir)?;
        fs::create_dir_all(dir.join("../../99.0.0/plan9_mips"))?;
        fs::write(dir.join("LICENSE"), "")?;
        fs::write(dir.join("terraform-provider-x"), package)?;
    }
    Ok(mirror)
}

const PACKAGES: &[&str] = &[
    "registry.terraform.io/acme/db/1.9.0",
    "registry.terraform.io/acme/db/1.10.0",
    "registry.terraform.io/acme/db/2.0.0-rc.1",
    "example.org/acme/db/3.0.0",
    "example.org/acme/new/0.1.0-rc.2",
    "example.org/acme/new/0.1.0-rc.10",
    "example.org/acme/twice/1.0.0",
    "example.com/acme/twice/1.0.0",
];

#[tokio::test]
async fn the_newest_release_or_the_named_version_is_found() -> Result<()> {
    let mirror = mirror(PACKAGES).await?;
    for (source, version, want) in [
        ("acme/db", None, "registry.terraform.io/acme/db/1.10.0"),
        (
            "Acme/DB",
            Some("v1.9.0"),
            "registry.terraform.io/acme/db/1.9.0",
        ),
        (
            "acme/db",
            Some("2.0.0-rc.1"),
            "registry.terraform.io/acme/db/2.0.0-rc.1",
        ),
        ("example.org/acme/db", None, "example.org/acme/db/3.0.0"),
        ("acme/new", None, "example.org/acme/new/0.1.0-rc.10"),
    ] {
        assert_eq!(
            fs::read_to_string(find(mirror.path(), source, version)?)?,
            want
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_miss_lists_what_is_there() -> Result<()> {
    let mirror = mirror(PACKAGES).await?;
    for (source, version, want) in [
        ("db", None, "write namespace/type"),
        (
            "acme/dv",
            None,
            "holds example.com/acme/twice, example.org/acme/db",
        ),
        ("../..", None, "there is no provider"),
        (
            "acme/twice",
            None,
            "choose one of example.com/acme/twice, example.org/acme/twice",
        ),
        ("acme/db", Some("1.8.0"), "1.9.0, 1.10.0, 99.0.0"),
        ("acme/db", Some("99.0.0"), "holds plan9_mips"),
    ] {
        let error = find(mirror.path(), source, version)
            .unwrap_err()
            .to_string();
        assert!(error.contains(want), "{error}");
    }
    let error = find(&mirror.path().join("absent"), "acme/db", None)
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("cannot read the plugin directory") && error.ends_with("absent"),
        "{error}"
    );
    Ok(())
}
