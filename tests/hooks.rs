//! An author's hooks shape what the controller makes of a real plugin's resource.

#![cfg(feature = "plugin")]

use std::{fs, path::PathBuf};

use tempfile::TempDir;
use upjet::{
    Change, Definition, Error, InMemory, Json, LateInit, Lookup, Managed, Path, PluginSource,
    Settings, Terraformed, Type, Value, json,
};
use upjet_testkit::{Group, condition, plugin};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

struct File;

impl Terraformed for File {
    const TYPE: &'static str = "local_file";

    fn settings() -> Settings {
        Settings::new()
            .late_init(LateInit::All)
            .observation("line_count", Type::Number)
    }

    fn inject_config(config: &mut Value, object: &Managed) -> upjet::Result<()> {
        let content = config
            .get("content")
            .as_str()
            .ok_or_else(|| Error::new("there is nothing to sign"))?;
        let signed = format!("# {}\n{content}", object.metadata.name);
        config.insert("content", signed);
        Ok(())
    }

    fn custom_diff(
        changes: &mut Vec<Change>,
        _prior: &Value,
        _config: &Value,
    ) -> upjet::Result<()> {
        let texts = |change: &Change| change.from.to_text().zip(change.to.to_text());
        changes.retain(|change| {
            !texts(change).is_some_and(|(from, to)| from.eq_ignore_ascii_case(&to))
        });
        Ok(())
    }

    fn late_init(path: &Path, _observed: &Value) -> bool {
        *path != Path::attribute("directory_permission")
    }

    fn observe(state: &mut Value) -> upjet::Result<()> {
        let lines = state
            .get("content")
            .as_str()
            .unwrap_or_default()
            .lines()
            .count();
        state.insert("line_count", lines as i64);
        Ok(())
    }

    async fn lookup(interrupted: Lookup) -> upjet::Result<Option<String>> {
        let file = interrupted
            .config
            .get("filename")
            .as_str()
            .unwrap_or_default();
        Ok(fs::read_to_string(format!("{file}.id")).ok())
    }
}

struct Files {
    cluster: InMemory,
    dir: TempDir,
}

impl Files {
    async fn start() -> Result<Self> {
        let source = PluginSource::path(plugin(Group::Base, "local").await?);
        let definition = Definition::new("provider-files", "files.example.org")
            .plugin(source)
            .resource::<File>();
        Ok(Self {
            cluster: definition.in_memory().await?,
            dir: TempDir::new()?,
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Applies a file and returns it once it is reconciled.
    async fn apply(&self, name: &str, content: Option<&str>) -> Result<Json> {
        self.cluster.apply(json!({
            "apiVersion": "local.files.example.org/v1alpha1",
            "kind": "File",
            "metadata": {"name": name},
            "spec": {"forProvider": {"filename": self.path(name), "content": content}},
        }))?;
        self.cluster.settle().await;
        Ok(self.cluster.get("File", name).ok_or("the object is gone")?)
    }
}

#[tokio::test]
async fn injected_configuration_reaches_the_resource_but_not_the_spec() -> Result {
    let files = Files::start().await?;
    let file = files.apply("note", Some("hello")).await?;
    assert_eq!(fs::read_to_string(files.path("note"))?, "# note\nhello");
    assert_eq!(file["spec"]["forProvider"]["content"], "hello");
    assert_eq!(condition(&file, "UpToDate")["status"], "True");
    Ok(())
}

#[tokio::test]
async fn a_hook_that_fails_fails_its_own_object_only() -> Result {
    let files = Files::start().await?;
    let empty = files.apply("empty", None).await?;
    let other = files.apply("other", Some("hello")).await?;
    assert_eq!(
        condition(&empty, "Synced")["message"],
        "observe failed: there is nothing to sign"
    );
    assert_eq!(condition(&other, "Synced")["status"], "True");
    Ok(())
}

#[tokio::test]
async fn a_change_that_the_custom_diff_drops_neither_updates_nor_replaces() -> Result {
    let files = Files::start().await?;
    files.apply("note", Some("hello")).await?;
    let shouted = files.apply("note", Some("HELLO")).await?;
    assert_eq!(
        condition(&shouted, "UpToDate")["status"],
        "True",
        "{shouted}"
    );
    let changed = files.apply("note", Some("goodbye")).await?;
    assert_eq!(
        condition(&changed, "UpToDate")["reason"],
        "UpdateRestricted",
        "{changed}"
    );
    assert_eq!(fs::read_to_string(files.path("note"))?, "# note\nhello");
    Ok(())
}

#[tokio::test]
async fn an_extra_observation_is_in_the_status() -> Result {
    let file = Files::start()
        .await?
        .apply("note", Some("one\ntwo"))
        .await?;
    assert_eq!(file["status"]["atProvider"]["lineCount"], 3);
    Ok(())
}

#[tokio::test]
async fn the_late_init_filter_keeps_a_value_out_of_the_spec() -> Result {
    let file = Files::start().await?.apply("note", Some("hello")).await?;
    let spec = &file["spec"]["forProvider"];
    let observed = &file["status"]["atProvider"];
    assert_eq!(
        (
            &observed["filePermission"],
            &observed["directoryPermission"]
        ),
        (&json!("0777"), &json!("0777"))
    );
    assert_eq!(
        (&spec["filePermission"], spec.get("directoryPermission")),
        (&json!("0777"), None)
    );
    Ok(())
}

#[tokio::test]
async fn an_interrupted_create_is_adopted_once_the_lookup_finds_its_resource() -> Result {
    let before = Files::start().await?;
    let after = Files::start().await?;
    let made = before.apply("note", Some("hello")).await?;
    let annotations = json!({"crossplane.io/external-create-pending": "2024-01-01T00:00:00Z"});
    let metadata = json!({"name": "note", "annotations": annotations});
    let mut interrupted = json!({
        "apiVersion": made["apiVersion"],
        "kind": "File",
        "metadata": metadata,
        "spec": made["spec"],
    });
    // This type has no importer and reads nothing back, so its state is only what the spec says.
    interrupted["spec"]["forProvider"]["directoryPermission"] = "0777".into();
    after.cluster.apply(interrupted)?;
    let reconciled = async || {
        after.cluster.settle().await;
        after.cluster.get("File", "note").unwrap_or_default()
    };
    let stopped = condition(&reconciled().await, "Synced")["message"].to_string();
    assert!(
        stopped.contains("cannot determine creation result"),
        "{stopped}"
    );

    let id = made["status"]["atProvider"]["id"].as_str().ok_or("no ID")?;
    fs::write(before.path("note.id"), id)?;
    let adopted = reconciled().await;
    assert_eq!(
        adopted["metadata"]["annotations"]["crossplane.io/external-name"], id,
        "{adopted}"
    );
    assert_eq!(condition(&adopted, "Ready")["status"], "True", "{adopted}");
    assert!(
        after
            .cluster
            .events()
            .iter()
            .all(|event| !event.starts_with("CreatedExternalResource"))
    );
    Ok(())
}
