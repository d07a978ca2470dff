//! A manifest for a resource that exists already.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{
    Desired, Error, Kind, Managed, Mode, Result, Scope, Value, managed::annotation,
    settings::LateInit,
};

use super::{Preview, Previewer, lay_over};
use crate::{
    Backend,
    configs::{ConfigKey, resolve},
    engine::{Engine, Table},
    nofork,
    pass::{Memory, Pass},
    redaction,
};

/// Which resource to import, and where its object is to live.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ImportRequest {
    /// The Terraform type.
    pub type_name: String,
    /// The import ID that the provider documents.
    pub id: String,
    /// The object's name; by default made from the external name.
    pub name: Option<String>,
    /// The object's namespace; by default it is cluster-scoped.
    pub namespace: Option<String>,
    /// The provider config's name; `default` by default.
    pub provider_config: Option<String>,
    /// The provider config's kind, for a namespaced object; `ClusterProviderConfig` by default.
    pub provider_config_kind: Option<String>,
}

/// The result of an import.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Imported {
    /// The manifest. It holds no secret.
    pub manifest: Json,
    /// What applying it would do, which is nothing unless an argument cannot be read back or is secret.
    pub preview: Preview,
}

impl Previewer {
    /// Reads a resource through the provider's own importer, and writes a manifest that describes it.
    pub async fn import(&self, request: &ImportRequest) -> Result<Imported> {
        let mut served = self.served.clone();
        let position = served.catalog.position(Mode::Resource, &request.type_name);
        let position = position.ok_or_else(|| {
            Error::new(format!(
                "the provider serves no resource type {}",
                request.type_name
            ))
        })?;
        // People expect to see what is set, not only what would otherwise change.
        let kind = &served.catalog.kinds[position];
        let kind = Kind::new(
            kind.mode,
            kind.schema.clone(),
            kind.settings.clone().late_init(LateInit::All),
            kind.hooks,
        )?;
        served.catalog.kinds[position] = Arc::new(kind);
        let engine = self.engine(served, &[]);
        let table = &engine.tables[position * 2 + usize::from(request.namespace.is_some())];
        self.load(&engine, [table.id].into_iter()).await?;

        let mut manifest = skeleton(table, request);
        let (external_name, state) = self
            .read_by_id(&engine, table, &manifest, &request.id)
            .await?;
        manifest["metadata"]["name"] = request
            .name
            .clone()
            .unwrap_or_else(|| object_name(&external_name))
            .into();
        manifest["metadata"]["annotations"] = json!({annotation::EXTERNAL_NAME: external_name});
        manifest["spec"]["forProvider"] = table
            .kind
            .layout
            .write_spec(&essential_arguments(&table.kind, &state));

        let mut observing = manifest.clone();
        observing["spec"]["managementPolicies"] = json!(["Observe", "LateInitialize"]);
        let (object, mut memory) = (stand_in(&observing)?, Memory::default());
        let pass = Pass::new(
            &engine,
            table,
            object.metadata.uid.as_str().into(),
            object,
            &mut memory,
        );
        manifest["spec"]["forProvider"] = pass.late_initialized().await?;

        let object = lay_over(&engine, table, &manifest).await?;
        let preview = self
            .preview_all(&engine, vec![(table.id, object)])
            .await
            .pop()
            .unwrap_or_default();
        Ok(Imported { manifest, preview })
    }

    /// The external name and the state of the resource with this import ID.
    async fn read_by_id(
        &self,
        engine: &Engine,
        table: &Table,
        manifest: &Json,
        id: &str,
    ) -> Result<(String, Value)> {
        let (kind, object) = (&table.kind, stand_in(manifest)?);
        let Backend::Terraform(provider) = &self.served.backends[table.id.kind()] else {
            return Err(Error::new(format!("{} has no importer", kind.type_name())));
        };
        let config = ConfigKey::of(&object)
            .ok_or_else(|| Error::new("there is no such kind of provider config"))?;
        let desired = Desired::new(
            object,
            resolve::credentials(engine, &config, &mut |_| {}).await?,
        );
        let read = async {
            let session = provider.configure(&desired.credentials).await?;
            let stub = session.import(&kind.schema, id).await?;
            Ok(if stub.state.is_null() {
                stub
            } else {
                session.read(&kind.schema, &stub).await?
            }
            .state)
        };
        let state = read
            .await
            .map_err(|error| redaction::of(kind, &desired, &Value::Null).apply(&error))?;
        if state.is_null() {
            return Err(Error::new(format!(
                "there is no {} with the ID {id:?}",
                kind.type_name()
            )));
        }
        let seeded = kind.settings.external_name.naming() == upjet_core::Naming::Chosen;
        Ok((
            if seeded {
                nofork::external_name(kind, &desired, &state)?
            } else {
                id.to_owned()
            },
            state,
        ))
    }
}

fn skeleton(table: &Table, request: &ImportRequest) -> Json {
    let mut manifest = json!({"apiVersion": table.collection.api_version(), "kind": table.collection.kind, "metadata": {}});
    manifest["spec"]["providerConfigRef"]["name"] = request
        .provider_config
        .as_deref()
        .unwrap_or("default")
        .into();
    if table.scope == Scope::Namespaced {
        manifest["metadata"]["namespace"] = json!(request.namespace);
        manifest["spec"]["providerConfigRef"]["kind"] = request
            .provider_config_kind
            .as_deref()
            .unwrap_or("ClusterProviderConfig")
            .into();
    }
    manifest
}

fn stand_in(manifest: &Json) -> Result<Arc<Managed>> {
    Ok(serde_json::from_str(&manifest.to_string())?)
}

/// The arguments without which the provider cannot even be asked about the others, zero values included.
fn essential_arguments(kind: &Kind, state: &Value) -> Value {
    let (copied, essential) = (
        upjet_diff::arguments(kind, state),
        kind.layout
            .members
            .iter()
            .filter(|it| it.required || it.identifier),
    );
    let value = |name: &str| {
        Some(copied.get(name))
            .filter(|it| !it.is_null())
            .unwrap_or(state.get(name))
            .clone()
    };
    Value::object(essential.map(|member| (&member.terraform_name, value(&member.terraform_name))))
}

/// `external_name` as far as Kubernetes allows it as a name.
fn object_name(external_name: &str) -> String {
    let lower = external_name.to_ascii_lowercase();
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let name = words.join("-");
    if name.is_empty() {
        "imported".into()
    } else {
        name[..name.len().min(63)].trim_end_matches('-').into()
    }
}
