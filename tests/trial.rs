//! `Definition::test` finds each kind of fault in a provider, and says where it is.

use std::{
    collections::BTreeMap,
    fs,
    sync::{
        LazyLock, Mutex, MutexGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use serde::{Deserialize, Serialize};
use upjet::{
    CancellationToken, Definition, Error, Json, Native, NoConfig, Options, Result, Terraformed,
    json,
    testing::{ExampleReport, Report, Step, Suite, Verdict},
};
use upjet_testkit::{Cluster, object};

/// A resource whose name says which fault it has.
#[derive(Clone, Default, Deserialize, Serialize, Terraformed)]
#[upjet(group = "things", kind = "Thing")]
struct Thing {
    #[upjet(external_name)]
    name: String,
    size: Option<i64>,
    #[upjet(reference = Thing)]
    parent: Option<String>,
    #[upjet(computed)]
    reads: Option<i64>,
}

/// The backend: each resource, and how often one of that name was created.
#[derive(Default)]
struct Backend {
    things: BTreeMap<String, Thing>,
    creates: BTreeMap<String, usize>,
}

/// Since the last attempt to delete the thing `locked`.
static READS_OF_HOLDER: AtomicUsize = AtomicUsize::new(0);

fn backend() -> MutexGuard<'static, Backend> {
    static BACKEND: LazyLock<Mutex<Backend>> = LazyLock::new(Mutex::default);
    BACKEND.lock().unwrap()
}

impl Native for Thing {
    type Config = NoConfig;

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        if self.name == "refused" {
            return Err(Error::at(upjet::Path::attribute("size"), "too large").nothing_created());
        }
        self.reads = Some(0);
        *backend().creates.entry(self.name.clone()).or_default() += 1;
        backend().things.insert(self.name.clone(), self.clone());
        Ok(())
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        let mut backend = backend();
        let Some(thing) = backend.things.get_mut(&self.name) else {
            return Ok(None);
        };
        match &*self.name {
            "noisy" => thing.reads = thing.reads.map(|reads| reads + 1),
            "holder" => _ = READS_OF_HOLDER.fetch_add(1, Relaxed),
            "rounding" => thing.size = Some(10),
            "invisible" => return Ok(None),
            // It is found only by what its create returned.
            "unimportable" if self.reads.is_none() => return Ok(None),
            _ => {}
        }
        Ok(Some(thing.clone()))
    }

    async fn update(&mut self, prior: &Self, _: &NoConfig) -> Result<()> {
        self.reads = prior.reads;
        if self.name != "deaf" {
            backend().things.insert(self.name.clone(), self.clone());
        }
        Ok(())
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        match &*self.name {
            "protected" => return Err(Error::new("it is protected")),
            "locked" => {
                READS_OF_HOLDER.store(0, Relaxed);
                return Err(Error::new("it is locked"));
            }
            "undying" => {}
            name => drop(backend().things.remove(name)),
        }
        Ok(())
    }
}

fn manifest(root: &str, name: &str) -> Json {
    let mut thing = object(&format!("things.{root}/v1alpha1"), "Thing", "", name);
    thing["metadata"]["annotations"] =
        json!({"uptest.upbound.io/update-parameter": r#"{"size": 2}"#});
    thing["spec"] = json!({"forProvider": {"size": 1}});
    thing
}

/// Tests each of `manifests` as an example. A string is the text of its file.
async fn test(root: &str, manifests: &[Json]) -> Result<Report> {
    let dir = tempfile::tempdir()?;
    let mut config = object(&format!("{root}/v1beta1"), "ProviderConfig", "", "default");
    config["spec"] = json!({"credentials": {"source": "None"}});
    for (number, manifest) in manifests.iter().chain([&config]).enumerate() {
        let text = manifest
            .as_str()
            .map_or(manifest.to_string(), str::to_owned);
        fs::write(dir.path().join(format!("{number:02}.yaml")), text)?;
    }
    let mut suite = Suite::new([dir.path()]);
    suite.patience = Duration::from_secs(1);
    let mut options = Options::default();
    options.kubeconfig = Some(Cluster::shared().await?.kubeconfig().into());
    let definition = Definition::new("provider-things", root)
        .native::<Thing>()
        .each_resource(|_, it| it.creation_grace(Duration::from_secs(1)));
    definition
        .test(&suite, &options, CancellationToken::new())
        .await
}

fn only_failure(example: &ExampleReport) -> (Step, String) {
    let failures: Vec<_> = example.failures().collect();
    let [(step, failure)] = failures[..] else {
        panic!("{example:#?}");
    };
    (step, failure.to_string())
}

#[tokio::test]
async fn each_fault_is_found_in_its_step_with_its_field_and_its_remedy() -> Result<()> {
    let root = "faults.example.org";
    let faults = [
        (
            "refused",
            Step::Create,
            "field: spec.forProvider.size\n",
            "correct the example",
        ),
        (
            "rounding",
            Step::Create,
            "field: spec.forProvider.size\n",
            "`ignoreChanges: [size]`",
        ),
        (
            "noisy",
            Step::Silence,
            "field: status.atProvider.reads\n",
            "`fields.reads.appears: spec`",
        ),
        (
            "unimportable",
            Step::Import,
            "crossplane.io/external-name",
            "`externalName.template`",
        ),
        (
            "deaf",
            Step::Edit,
            "field: spec.forProvider.size\n",
            "`ignoreChanges: [size]`",
        ),
        (
            "undying",
            Step::Delete,
            "a read still finds it",
            "upjet.rs/outlives-deletion",
        ),
    ];
    let mut manifests = Vec::from(faults.map(|(name, ..)| manifest(root, name)));
    manifests.push(manifest(root, "sound"));
    let report = test(root, &manifests).await?;

    for ((name, step, field, advice), example) in faults.into_iter().zip(&report.examples) {
        let (failed, text) = only_failure(example);
        assert_eq!(failed, step, "{text}");
        assert!(text.contains(field) && text.contains(advice), "{text}");
        let is_left = name == "undying";
        assert_eq!(backend().things.contains_key(name), is_left, "{name}");
        assert_eq!(example.leftovers.len(), usize::from(is_left), "{name}");
        assert!(
            backend().creates.get(name) <= Some(&1),
            "{name} was created twice"
        );
        assert!(!example.objects[0].is_proven, "{name}");
    }
    let sound = &report.examples[faults.len()];
    assert!(
        sound.verdict == Verdict::Passed && sound.objects[0].is_proven,
        "{report}"
    );
    assert!(!report.succeeded());
    Ok(())
}

#[tokio::test]
async fn only_what_the_test_made_is_touched_and_what_stays_is_listed() -> Result<()> {
    let (root, cluster) = ("strangers.example.org", Cluster::shared().await?);
    for name in ["taken", "watched"] {
        let thing = Thing {
            name: name.into(),
            size: Some(7),
            parent: None,
            reads: Some(0),
        };
        backend().things.insert(name.into(), thing);
    }
    let [taken, mut watched, mut orphan, protected] =
        ["taken", "watched", "orphan", "protected"].map(|name| manifest(root, name));
    watched["metadata"]["annotations"] = json!({});
    watched["spec"]["managementPolicies"] = json!(["Observe", "Delete"]);
    orphan["spec"]["deletionPolicy"] = "Orphan".into();
    let report = test(root, &[taken, watched, orphan, protected.clone()]).await?;

    assert!(
        only_failure(&report.examples[0])
            .1
            .contains("its resource exists already")
    );
    let verdicts = Vec::from_iter(report.examples.iter().map(|it| it.verdict));
    assert_eq!(verdicts[1..3], [Verdict::Passed; 2], "{report}");
    let size = |name| backend().things.get(name).and_then(|it| it.size);
    assert_eq!(
        ["taken", "watched", "orphan"].map(size),
        [Some(7), Some(7), None]
    );

    // The object keeps its binding and its provider config, so that its deletion can be finished.
    let leftovers = report.examples[3].leftovers.join("\n");
    assert!(
        leftovers.contains("thing \"protected\"") && leftovers.contains("ProviderConfig"),
        "{leftovers}"
    );
    let left = cluster.get(&protected).await?;
    assert!(left["metadata"]["annotations"]["upjet.rs/state"].is_string());
    cluster
        .get(&object(
            &format!("{root}/v1beta1"),
            "ProviderConfig",
            "",
            "default",
        ))
        .await?;

    let report = test(root, std::slice::from_ref(&protected)).await?;
    assert_eq!(only_failure(&report.examples[0]).0, Step::Load);
    assert_eq!(cluster.get(&protected).await?, left);
    Ok(())
}

#[tokio::test]
async fn an_ignored_edit_fails_and_a_resource_that_no_read_finds_is_listed() -> Result<()> {
    let root = "hidden.example.org";
    let mut ignored = manifest(root, "ignored");
    ignored["metadata"]["annotations"]["upjet.rs/ignore-changes"] = "size".into();
    ignored["spec"]["forProvider"] = json!({});
    let report = test(root, &[ignored, manifest(root, "invisible")]).await?;

    let (step, text) = only_failure(&report.examples[0]);
    assert!(
        step == Step::Edit && text.contains("field: status.atProvider.size"),
        "{text}"
    );
    let (step, text) = only_failure(&report.examples[1]);
    assert!(
        step == Step::Create && text.contains("`creationGrace`"),
        "{text}"
    );
    assert!(
        report.examples[1].leftovers[0].contains("thing \"invisible\""),
        "{report}"
    );
    assert_eq!(backend().creates["invisible"], 1);
    Ok(())
}

#[tokio::test]
async fn examples_with_one_name_take_turns() -> Result<()> {
    let root = "turns.example.org";
    let mut renamed = manifest(root, "other");
    renamed["metadata"]["annotations"]["crossplane.io/external-name"] = "shared".into();
    let report = test(
        root,
        &[manifest(root, "shared"), manifest(root, "shared"), renamed],
    )
    .await?;
    assert!(report.succeeded(), "{report}");
    assert_eq!(backend().creates["shared"], 3);
    Ok(())
}

#[tokio::test]
async fn a_deletion_that_an_example_exempts_from_proof_passes_with_a_note() -> Result<()> {
    let root = "exempt.example.org";
    let mut exempt = manifest(root, "exempt");
    exempt["metadata"]["annotations"]["upjet.rs/outlives-deletion"] = "true".into();
    let report = test(root, &[exempt]).await?;
    assert!(report.succeeded(), "{report}");
    let mut notes = report.examples[0].steps.iter().flat_map(|it| &it.notes);
    assert!(
        notes.any(|it| it.contains("not shown to be gone")),
        "{report}"
    );
    Ok(())
}

#[tokio::test]
async fn a_kind_that_another_crd_has_taken_is_reported_with_that_cause() -> Result<()> {
    let (root, cluster) = ("taken.example.org", Cluster::shared().await?);
    let name = format!("others.things.{root}");
    let mut rival = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &name,
    );
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    rival["spec"] = json!({
        "group": format!("things.{root}"),
        "scope": "Cluster",
        "names": {"plural": "others", "kind": "Thing"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let rival = cluster.apply_value(&rival).await?;
    let has_name = |it: &Json| it["status"]["acceptedNames"]["kind"] == "Thing";
    cluster.wait_until(&rival, "its name", has_name).await?;

    let report = test(root, &[manifest(root, "homeless")]).await?;
    let (step, text) = only_failure(&report.examples[0]);
    assert!(
        step == Step::Load && text.contains("another CRD has taken"),
        "{text}"
    );
    Ok(())
}

#[tokio::test]
async fn what_a_stuck_deletion_holds_up_is_listed_without_another_wait() -> Result<()> {
    let root = "stuck.example.org";
    let [mut locked, holder] = ["locked", "holder"].map(|name| manifest(root, name));
    locked["spec"]["forProvider"]["parentRef"] = json!({"name": "holder"});
    let both = Json::String(format!("{locked}\n---\n{holder}"));
    let report = test(root, &[both]).await?;

    let leftovers = report.examples[0].leftovers.join("\n");
    assert!(leftovers.contains("thing \"holder\""), "{report}");
    assert!(
        report.to_string().contains("deletion waits for"),
        "{report}"
    );
    assert!(READS_OF_HOLDER.load(Relaxed) <= 1);
    Ok(())
}
