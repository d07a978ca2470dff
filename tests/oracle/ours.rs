//! Our side: the real reconciler and plugin, with a cluster in memory for each trial.

use std::collections::BTreeSet;

use futures::future::join_all;
use upjet::{
    Definition, InMemory, Json, Options, Resolved, Settings, json,
    model::{json::from_block, managed::annotation::EXTERNAL_NAME},
};
use upjet_core::{Kind, Scope};
use upjet_testkit::{condition, plugin_dir};

use crate::{
    Result, Verdict,
    backend::Backend,
    case::{Config, Trial},
};

const NAME: &str = "trial";
/// Under these, a difference stays in the `UpToDate` condition.
const NO_UPDATES: &[&str] = &["Observe", "Create", "Delete", "LateInitialize"];

pub(crate) struct Ours<'a> {
    provider: Resolved,
    backend: &'a Backend,
}

/// A cluster with one object.
struct Cluster<'a> {
    memory: InMemory,
    kind: &'a Kind,
    api_version: String,
}

impl<'a> Ours<'a> {
    pub(crate) async fn start(
        plugin: &str,
        backend: &'a Backend,
        trials: &[Trial],
    ) -> Result<Self> {
        let definition = Definition::new("provider-oracle", "oracle.example.org")
            .plugin(&*format!("hashicorp/{plugin}"));
        let add = |definition: Definition, trial: &Trial| {
            definition.resource_named(&trial.type_name, Settings::new())
        };
        let mut options = Options::default();
        options.plugin_dir = Some(plugin_dir(backend.group()).await?);
        Ok(Self {
            provider: trials
                .iter()
                .fold(definition, add)
                .resolve(&options)
                .await?,
            backend,
        })
    }

    pub(crate) async fn stop(&self) {
        self.provider.shutdown().await;
    }

    pub(crate) fn kind(&self, trial: &Trial) -> &Kind {
        let kinds = &self.provider.catalog().kinds;
        kinds
            .iter()
            .find(|kind| kind.type_name() == trial.type_name)
            .expect("every trial's type is served")
    }

    pub(crate) async fn verdicts(&self, trials: &[Trial]) -> Vec<Result<Verdict>> {
        join_all(trials.iter().map(|trial| self.verdict(trial))).await
    }

    async fn verdict(&self, trial: &Trial) -> Result<Verdict> {
        let trial = trial.prepare("ours", self.backend).await?;
        let cluster = self.cluster(&trial)?;
        let created = settled(
            cluster
                .apply(&trial.created, &trial.initial, NO_UPDATES, None)
                .await?,
            "the create",
        )?;
        if let Some(drifted) = trial.drifted.as_ref().filter(|_| self.backend.is_remote()) {
            let name = created["metadata"]["annotations"][EXTERNAL_NAME].as_str();
            settled(
                self.cluster(&trial)?
                    .apply(drifted, &[], &["Observe", "Update"], name)
                    .await?,
                "the drift",
            )?;
        }
        self.backend.overwrite(&trial)?;

        let compared = cluster
            .apply(&trial.wanted, &trial.initial, NO_UPDATES, None)
            .await?;
        let creates = cluster
            .memory
            .events()
            .iter()
            .filter(|event| event.starts_with("Created"))
            .count();
        if condition(&compared, "UpToDate")["status"] != "False" {
            settled(compared, "the comparison")?;
            return Ok(if creates > 1 {
                Verdict::Create
            } else {
                Verdict::Nothing
            });
        }
        let updated = cluster
            .apply(&trial.wanted, &trial.initial, &["*"], None)
            .await?;
        if let Some((causes, _)) = message(&updated, "Synced").split_once(" requires replacing it")
        {
            return Ok(Verdict::Replace(fields(causes)));
        }
        settled(updated, "the update")?;
        Ok(Verdict::Update(fields(message(&compared, "UpToDate"))))
    }

    fn cluster(&self, trial: &Trial) -> Result<Cluster<'_>> {
        let (memory, kind, catalog) = (
            InMemory::new(self.provider.served()),
            self.kind(trial),
            self.provider.catalog(),
        );
        let secret_ref = store(
            &memory,
            "credentials",
            &self.backend.provider_block().to_string(),
        )?;
        memory.apply(json!({
            "apiVersion": format!("{}/v1beta1", catalog.root_group),
            "kind": "ProviderConfig",
            "metadata": {"name": "default"},
            "spec": {"credentials": {"source": "Secret", "secretRef": secret_ref}},
        }))?;
        Ok(Cluster {
            memory,
            kind,
            api_version: format!("{}/{}", catalog.group(kind, Scope::Cluster), kind.version),
        })
    }
}

impl Cluster<'_> {
    /// Applies the object, with the `initial` arguments in `initProvider`, and returns it once it
    /// is reconciled.
    async fn apply(
        &self,
        config: &Config,
        initial: &[String],
        policies: &[&str],
        name: Option<&str>,
    ) -> Result<Json> {
        let (init, rest) = config
            .clone()
            .into_iter()
            .partition(|(name, _)| initial.contains(name));
        let mut manifest = json!({
            "apiVersion": self.api_version,
            "kind": self.kind.name,
            "metadata": {"name": NAME},
            "spec": {"forProvider": self.spec(rest)?, "initProvider": self.spec(init)?, "managementPolicies": policies},
        });
        if let Some(name) = name {
            manifest["metadata"]["annotations"] = json!({EXTERNAL_NAME: name});
        }
        let object = self.settle(manifest.clone()).await?;
        // An object that adopts must vouch for the arguments that no read shows, and is told how.
        let advice = condition(&object, "Synced")["message"].as_str();
        let advice = advice.filter(|it| name.is_some() && it.contains("which no read shows"));
        let Some((_, fields)) = advice.and_then(|it| it.rsplit_once('=')) else {
            return Ok(object);
        };
        manifest["metadata"]["annotations"]["upjet.rs/ignore-changes"] = fields.into();
        self.settle(manifest).await
    }

    async fn settle(&self, manifest: Json) -> Result<Json> {
        self.memory.apply(manifest)?;
        self.memory.settle().await;
        let object = self.memory.get(&self.kind.name, NAME);
        Ok(object.ok_or("the object is gone")?)
    }

    /// `config` as a manifest has it. Sensitive arguments go to Secrets.
    fn spec(&self, config: Config) -> Result<Json> {
        let (layout, config) = (
            &self.kind.layout,
            from_block(self.kind.schema.block(), &config.into())?,
        );
        let mut spec = layout.write_spec(&config);
        for member in layout.members.iter().filter(|member| member.sensitive) {
            if let Some(text) = config.get(&member.terraform_name).as_str() {
                spec[member.spec_name()] = store(&self.memory, &member.name.to_lowercase(), text)?;
            }
        }
        Ok(spec)
    }
}

/// Writes a Secret and returns a reference to its key.
fn store(memory: &InMemory, name: &str, text: &str) -> Result<Json> {
    let metadata = json!({"namespace": "default", "name": name});
    memory.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"text": text}}))?;
    Ok(json!({"namespace": "default", "name": name, "key": "text"}))
}

fn settled(object: Json, what: &str) -> Result<Json> {
    match ["Synced", "UpToDate"]
        .iter()
        .all(|name| condition(&object, name)["status"] == "True")
    {
        true => Ok(object),
        false => Err(format!("{what} did not settle: {}", object["status"]["conditions"]).into()),
    }
}

fn message<'a>(object: &'a Json, name: &str) -> &'a str {
    condition(object, name)["message"]
        .as_str()
        .unwrap_or_default()
}

/// The fields that a message names.
fn fields(message: &str) -> BTreeSet<String> {
    let named = message.split(' ').filter_map(|word| {
        word.strip_prefix("spec.forProvider.")
            .or(word.strip_prefix("status.atProvider."))
    });
    named
        .map(|field| field.trim_end_matches([':', ',']).to_owned())
        .collect()
}
