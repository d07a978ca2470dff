//! `upjet plugin install`, against servers on loopback. GnuPG made the fixtures' keys and signatures.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use upjet::terraform::mirror::platform;
use upjet_testkit::{Group, plugin};
use zip::write::SimpleFileOptions;

use crate::{
    support::{PETS, Project},
    web::{Web, zipped},
};

const PLATFORMS: [&str; 2] = ["amd64", "arm64"];
const BINARY: &str = "terraform-provider-demo";

/// A registry, whose files are on a second server as GitHub's releases are.
struct Registry {
    api: Web,
    files: Web,
    project: Project,
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!(
        "{}/tests/fixtures/registry/{name}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn keys(name: &str) -> Value {
    json!({"gpg_public_keys": [{"ascii_armor": String::from_utf8(fixture(name)).unwrap()}]})
}

fn definition(source: &str, version: &str) -> String {
    PETS.replace(
        "hashicorp/random",
        &format!("{source}\n  version: '{version}'"),
    )
}

impl Registry {
    async fn start(constraint: &str) -> Self {
        let api = Web::start();
        api.put(
            "/.well-known/terraform.json",
            r#"{"providers.v1": "/v1/providers/"}"#,
        );
        let project =
            Project::new(definition(&format!("{}/acme/demo", api.host), constraint)).await;
        let registry = Self {
            api,
            files: Web::start(),
            project,
        };
        registry.publish(&["1.0.0"], |_| {});
        registry
    }

    /// `edit` gets the description of each download.
    fn publish(&self, versions: &[&str], edit: impl Fn(&mut Value)) {
        let folder = "/v1/providers/acme/demo";
        let platforms = PLATFORMS.map(|arch| json!({"os": "linux", "arch": arch}));
        let mut listed: Vec<_> = versions
            .iter()
            .map(|it| json!({"version": it, "platforms": platforms}))
            .collect();
        listed.push(json!({"version": "1.9.0", "platforms": [{"os": "plan9", "arch": "mips"}]}));
        listed.push(json!({"version": "1.9.1/../../x"}));
        self.api.put(
            &format!("{folder}/versions"),
            json!({"versions": listed}).to_string(),
        );
        let host = |name: &str| {
            self.files.put(&format!("/{name}"), fixture(name));
            format!("{}/{name}", self.files.url())
        };
        for (version, arch) in versions
            .iter()
            .flat_map(|it| PLATFORMS.map(|arch| (it, arch)))
        {
            let name = format!("{BINARY}_{version}_linux_{arch}.zip");
            let sums = format!("{version}_SHA256SUMS");
            let listing = String::from_utf8(fixture(&sums)).unwrap();
            let mut download = json!({
                "filename": name,
                "download_url": host(&name),
                "shasum": listing.lines().find(|it| it.ends_with(&name)).unwrap()[..64],
                "shasums_url": host(&sums),
                "shasums_signature_url": host(&format!("{sums}.sig")),
                "signing_keys": keys("key.asc"),
            });
            edit(&mut download);
            self.api.put(
                &format!("{folder}/{version}/download/linux/{arch}"),
                download.to_string(),
            );
        }
    }
}

/// The command, with an empty plugin directory and no logins.
fn command(project: &Project, arguments: &[&str]) -> Command {
    let mut command = project.command(arguments);
    command
        .env("UPJET_PLUGIN_DIR", "plugins")
        .env("HOME", project.dir());
    command
        .env_remove("XDG_CONFIG_HOME")
        .env_remove("UPJET_PLUGIN_MIRROR");
    command
}

fn install(project: &Project, flags: &[&str]) -> Command {
    command(
        project,
        &[&["plugin", "install", "--config", "provider.yaml"], flags].concat(),
    )
}

#[track_caller]
fn assert_ends(command: &mut Command, code: i32, words: &str) {
    let output = command.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(code) && stderr.contains(words),
        "{words}: {stderr}"
    );
}

/// The files of the project besides its definition.
fn files(project: &Project) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(project.dir())
        .sort_by_file_name()
        .into_iter()
        .flatten();
    let files = entries.filter(|it| !it.file_type().is_dir() && it.file_name() != "provider.yaml");
    files.map(walkdir::DirEntry::into_path).collect()
}

fn binaries(project: &Project) -> Vec<String> {
    let binaries = files(project)
        .into_iter()
        .filter(|it| it.to_string_lossy().contains(BINARY));
    binaries
        .map(|path| fs::read_to_string(path).unwrap())
        .collect()
}

#[tokio::test]
async fn a_lock_keeps_the_version_and_the_bytes_until_an_upgrade() {
    let registry = Registry::start("~> 1.0").await;
    let project = &registry.project;
    let first = format!("1.0.0 {}", platform());
    assert_ends(
        &mut install(project, &[]),
        0,
        "signed by the key 17FEFCA7D0E3F406",
    );
    assert_eq!(binaries(project), [&*first]);

    registry.publish(&["1.0.0", "1.1.0"], |_| {});
    registry.api.take_requests();
    assert_ends(&mut install(project, &[]), 0, "installed already");
    assert_eq!(registry.api.take_requests(), [""; 0]);

    fs::write(&files(project)[0], "damaged").unwrap();
    assert_ends(&mut install(project, &[]), 0, "the lock's checksum");
    assert_eq!(binaries(project), [&*first]);

    // The lock that one platform wrote holds on the others.
    for arch in PLATFORMS {
        let flags = [
            "--plugin-dir=others",
            "--platform",
            &format!("linux_{arch}"),
        ];
        assert_ends(&mut install(project, &flags), 0, "the lock's checksum");
    }
    fs::remove_dir_all(project.dir().join("others")).unwrap();

    assert_ends(
        &mut install(project, &["--upgrade"]),
        0,
        "wrote provider.lock",
    );
    assert_eq!(binaries(project), [first, format!("1.1.0 {}", platform())]);
}

#[tokio::test]
async fn a_wrong_checksum_or_signature_installs_nothing() {
    let registry = Registry::start(">= 1").await;
    let refused = |flags: &[&str], cause| {
        assert_ends(&mut install(&registry.project, flags), 1, cause);
        assert_eq!(files(&registry.project), [] as [PathBuf; 0], "{cause}");
    };
    // The flag excuses a missing signature, and never a wrong one.
    let lenient = ["--allow-unsigned"];
    for (field, value, cause) in [
        ("signing_keys", keys("stranger.asc"), "no valid key"),
        ("signing_keys", keys("revoked.asc"), "no valid key"),
        (
            "shasum",
            json!("0".repeat(64)),
            "list of checksums does not have",
        ),
        ("shasums_signature_url", Value::Null, "no signature"),
        (
            "download_url",
            json!("http://plugins.invalid/a.zip"),
            "without HTTPS",
        ),
    ] {
        registry.publish(&["1.0.0"], |download| download[field] = value.clone());
        refused(&lenient, cause);
    }
    let archive = format!("/{BINARY}_1.0.0_{}.zip", platform());
    for (path, content, cause) in [
        (
            &*archive,
            zipped(&[(BINARY, b"other")], |_| {}),
            "does not have the checksum",
        ),
        (
            "/1.0.0_SHA256SUMS",
            fixture("1.1.0_SHA256SUMS"),
            "no valid key",
        ),
        (
            "/1.0.0_SHA256SUMS.sig",
            b"<html>".into(),
            "signature of the checksums is damaged",
        ),
    ] {
        registry.publish(&["1.0.0"], |_| {});
        registry.files.put(path, content);
        refused(&lenient, cause);
    }
    registry.publish(&["1.0.0"], |it| {
        it["signing_keys"] = json!({"gpg_public_keys": null})
    });
    refused(&[], "pass --allow-unsigned");
    assert_ends(
        &mut install(&registry.project, &lenient),
        0,
        "nothing vouches for it",
    );
}

#[tokio::test]
async fn a_token_goes_to_its_registry_and_nowhere_else() {
    let Registry {
        api,
        files,
        project,
    } = &Registry::start("1.0.0").await;
    api.require("marker");
    let variable = format!("TF_TOKEN_{}", api.host.replace(['.', ':'], "_"));
    assert_ends(&mut install(project, &[]), 1, &format!("set {variable}"));
    assert_ends(
        install(project, &[]).env(&variable, "old"),
        1,
        "does not accept the token",
    );
    assert_ends(
        install(project, &[]).env(&variable, "marker"),
        0,
        "signed by",
    );

    let logins = json!({"credentials": {&api.host: {"token": "marker"}}});
    project.write(".terraform.d/credentials.tfrc.json", logins.to_string());
    assert_ends(&mut install(project, &["--upgrade"]), 0, "signed by");
    let requests = files.take_requests();
    assert!(!requests.is_empty() && !requests.concat().contains("marker"));
}

#[tokio::test]
async fn an_archive_stays_in_its_folder_and_within_its_size() {
    let web = Web::start();
    let project = Project::new(definition("example.org/acme/demo", "1.0.0")).await;
    let outside = project.dir().join("outside").display().to_string();
    let with = |name: &str| zipped(&[(BINARY, b"x"), (name, b"x")], |_| {});
    let link = zipped(&[], |it| {
        it.add_symlink("lib", "..", SimpleFileOptions::default())
            .unwrap()
    });
    let names: Vec<_> = (0..1001).map(|number| number.to_string()).collect();
    let many: Vec<_> = names.iter().map(|name| (name.as_str(), &b""[..])).collect();
    // The unpacked size stands in the entry's header and again in the central directory.
    let claiming = |size: u32| {
        let mut archive = zipped(&[(BINARY, b"xx")], |_| {});
        let directory = archive
            .windows(4)
            .position(|it| it == b"PK\x01\x02")
            .unwrap();
        for at in [22, directory + 24] {
            archive[at..at + 4].copy_from_slice(&size.to_le_bytes());
        }
        archive
    };
    for (archive, cause) in [
        (with("../../../outside"), "may lead out of its folder"),
        (with(&outside), "may lead out of its folder"),
        (link, "may lead out of its folder"),
        (zipped(&many, |_| {}), "more than 1000 entries"),
        (claiming(3 << 30), "more than 2 GiB"),
        (claiming(1), "is not installed"),
        (
            zipped(&[("README", b"x")], |_| {}),
            "holds no terraform-provider-",
        ),
        (b"<html>".into(), "is not installed"),
    ] {
        web.mirror("example.org/acme/demo", "1.0.0", archive);
        assert_ends(&mut install(&project, &["--mirror", &web.url()]), 1, cause);
        assert_eq!(files(&project), [] as [PathBuf; 0], "{cause}");
    }
}

#[tokio::test]
async fn a_release_that_has_changed_since_the_lock_is_refused() {
    let web = Web::start();
    let project = Project::new(definition("acme/demo", "1.0.0")).await;
    let mirror = ["--mirror", &web.url()];
    let publish = |content: &[u8]| {
        web.mirror(
            "registry.terraform.io/acme/demo",
            "1.0.0",
            zipped(&[(BINARY, content)], |_| {}),
        );
    };
    publish(b"first");
    assert_ends(&mut install(&project, &mirror), 0, "the mirror's checksum");
    fs::remove_dir_all(project.dir().join("plugins")).unwrap();
    publish(b"second");
    assert_ends(
        &mut install(&project, &mirror),
        1,
        "none of the checksums in the lock",
    );
    assert_eq!(binaries(&project), [""; 0]);

    project.write("provider.yaml", definition("acme/demo", "> 1.0.0"));
    assert_ends(
        &mut install(&project, &mirror),
        1,
        "no version fits > 1.0.0; the newest is 1.0.0",
    );
}

#[tokio::test]
async fn init_and_package_offer_a_download_and_run_does_not() {
    let binary = fs::read(plugin(Group::Base, "random").await.unwrap()).unwrap();
    let web = Web::start();
    let archive = zipped(&[("terraform-provider-random", &binary)], |_| {});
    web.mirror("registry.opentofu.org/hashicorp/random", "3.9.0", archive);
    let project = Project::new(PETS).await;
    let upjet = |arguments: &[&str]| {
        let mut command = command(&project, arguments);
        command.env("UPJET_PLUGIN_MIRROR", web.url());
        command
    };
    let init = ["init", "--source=hashicorp/random"];
    let package = ["package", "--binary=/bin/true", "--output=out.xpkg"];
    assert_ends(&mut upjet(&init), 1, "pass --install");
    assert_ends(&mut upjet(&package), 1, "pass --install");
    assert_ends(
        &mut upjet(&["run"]),
        1,
        "`upjet plugin install` downloads it",
    );
    assert_eq!(web.take_requests(), [""; 0]);

    let first = "--plugin-dir=first";
    assert_ends(upjet(&init).args(["--install", first]), 0, "installed");
    assert_ends(
        &mut upjet(&["plugin", "install", first]),
        0,
        "wrote provider.lock",
    );
    assert_eq!(
        web.take_requests().concat().matches("plugin.zip").count(),
        1
    );
    assert_ends(upjet(&package).arg("--install"), 0, "the lock's checksum");

    // This host is looked at first.
    let other = format!(
        "plugins/registry.terraform.io/hashicorp/random/3.9.0/{}",
        platform()
    );
    project.write(&format!("{other}/terraform-provider-random"), "another");
    let refusal = format!("{other}/ has none of the checksums in the lock");
    assert_ends(upjet(&package).arg("--force"), 1, &refusal);
    assert_ends(&mut upjet(&["plugin", "install"]), 1, &refusal);
}

#[tokio::test]
async fn a_zipped_mirror_is_read_at_the_version_in_the_lock() {
    let binary = fs::read(plugin(Group::Base, "random").await.unwrap()).unwrap();
    let project = Project::new(definition("hashicorp/random", "~> 3.0")).await;
    for (version, content) in [("3.0.0", &binary[..]), ("3.1.0", b"no plugin")] {
        let name = format!("terraform-provider-random_{version}_{}.zip", platform());
        let archive = zipped(&[("terraform-provider-random", content)], |_| {});
        project.write(
            &format!("plugins/registry.opentofu.org/hashicorp/random/{name}"),
            archive,
        );
    }
    let mut crds = command(&project, &["generate", "crds"]);
    crds.env("TMPDIR", project.dir());
    assert_ends(&mut crds, 1, "cannot start the plugin");
    project.write(
        "provider.lock",
        include_str!("../fixtures/provider-v1.lock"),
    );
    assert_ends(&mut crds, 0, "");
    project.write("provider.lock", "");
    assert_ends(&mut crds, 1, "provider.lock: it must hold one version");
}
