//! A manifest for a resource that exists already.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{
    Desired, Error, Hooks, Kind, Mode, Naming, Provider, Result, Scope, Value, managed::annotation,
    settings::LateInit,
};

use super::{
    overlay::{Overlay, parse_object},
    preview::{DryRun, Preview, error_of},
};
use crate::{
    cluster::provider_configs::ConfigKey,
    controller::Controller,
    keys::KindId,
    kinds::ScopedKind,
    lifecycle::conditions::Stage,
    options::Options,
    reconcile::inputs::InputReader,
    served::{Backend, Served},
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
    /// What applying it would do, which is nothing unless an argument cannot be read back or is
    /// secret.
    pub preview: Preview,
}

pub(super) async fn import(
    mut served: Served,
    options: &Options,
    client: &kube::Client,
    request: &ImportRequest,
) -> Result<Imported> {
    let type_name = &request.type_name;
    let Some(position) = served.catalog.position(Mode::Resource, type_name) else {
        return Err(Error::new(format!(
            "the provider serves no resource type {type_name}"
        )));
    };
    let Backend::Terraform(provider) = served.backends[position].clone() else {
        return Err(Error::new(format!("{type_name} has no importer")));
    };
    let kind = &served.catalog.kinds[position];
    if kind.logical && kind.layout.has_secrets {
        return Err(Error::new(format!(
            "{type_name} cannot be imported: its import ID is its secret, which an external name \
             must never be"
        )));
    }
    // People expect to see all that is set, and not only what would otherwise change.
    let settings = kind.settings.clone().late_init(LateInit::All);
    served.catalog.kinds[position] = Arc::new(Kind::new(
        kind.mode,
        kind.schema.clone(),
        settings,
        kind.hooks.clone(),
    )?);

    let overlay = Overlay::new(served, options, client, &[]);
    let controller = &overlay.controller;
    let scope = if request.namespace.is_some() {
        Scope::Namespaced
    } else {
        Scope::Cluster
    };
    let kind = controller.kinds.get(KindId::new(position, scope));
    overlay.load([kind.id]).await?;

    let mut manifest = skeleton(kind, request);
    let blank = DryRun::new(controller, kind, parse_object(&manifest)?);
    let (external_name, arguments) =
        read_by_id(controller, &blank, &*provider, &request.id).await?;
    manifest["metadata"]["name"] = request
        .name
        .clone()
        .unwrap_or_else(|| object_name(&external_name))
        .into();
    manifest["metadata"]["annotations"] = json!({annotation::EXTERNAL_NAME: external_name});
    manifest["spec"]["forProvider"] = kind.kind.layout.write_spec(&arguments);

    let mut observing = manifest.clone();
    observing["spec"]["managementPolicies"] = json!(["Observe", "LateInitialize"]);
    let observing = DryRun::new(controller, kind, parse_object(&observing)?);
    manifest["spec"]["forProvider"] = observing.late_initialized().await?;

    let object = overlay.apply(kind, &manifest).await?;
    let preview = DryRun::new(controller, kind, object).preview().await;
    Ok(Imported { manifest, preview })
}

/// The external name and the essential arguments of the resource with this import ID. `blank` gives
/// its kind and its provider config.
async fn read_by_id(
    controller: &Controller,
    blank: &DryRun<'_>,
    provider: &dyn Provider,
    id: &str,
) -> Result<(String, Value)> {
    let object = blank.object();
    let kind = &object.kind().kind;
    let config = ConfigKey::of(object.get())
        .ok_or_else(|| Error::new("there is no such kind of provider config"))?;
    let reader = InputReader {
        cluster: &controller.cluster,
        subscriptions: blank.subscriptions(),
        assumed_passwords: &[],
    };
    let desired = Desired::new(object.get().clone(), reader.credentials(&config).await?);
    let read = async {
        let hooks = kind.hooks.for_config(&desired.credentials).await?;
        let session = provider.configure(&desired.credentials).await?;
        let mut instance = session.import(&kind.schema, id).await?;
        if !instance.state.is_null() {
            instance = session.read(&kind.schema, &instance).await?;
        }
        if instance.state.is_null() {
            return Err(Error::new(format!(
                "there is no {} with the ID {id:?}",
                kind.type_name()
            )));
        }
        let state = &instance.state;
        let plain_name = upjet_nofork::external_name(kind, &hooks, &desired, state)?;
        let mut arguments = essential_arguments(kind, &hooks, state);
        // In an ID such as `vpc-1@eu-west-1`, the rest says where the resource is. That belongs in
        // the spec.
        let mut rest = id.replacen(&plain_name, "", 1);
        for name in object.kind().locator_fields.iter() {
            if let Some(value) = state
                .get(name)
                .as_str()
                .filter(|value| !value.is_empty() && rest.contains(value))
            {
                rest = rest.replacen(value, "", 1);
                arguments.insert(name, value);
            }
        }
        let is_plain = id.contains(&plain_name) && !rest.contains(char::is_alphanumeric);
        let name = if is_plain || object.kind().traits.naming == Naming::Chosen {
            plain_name
        } else {
            id.to_owned()
        };
        Ok((name, arguments))
    };
    let calls = controller.reconciler.calls(object);
    calls
        .bounded(Stage::Observe, &desired, read)
        .await
        .map_err(error_of)
}

/// A manifest with nothing but its kind, its namespace and its provider config.
fn skeleton(kind: &ScopedKind, request: &ImportRequest) -> Json {
    let mut manifest = json!({
        "apiVersion": kind.resource.api_version,
        "kind": kind.resource.kind,
        "metadata": {},
        "spec": {"providerConfigRef": {"name": request.provider_config.as_deref().unwrap_or("default")}},
    });
    if let Some(namespace) = &request.namespace {
        let config_kind = request
            .provider_config_kind
            .as_deref()
            .unwrap_or("ClusterProviderConfig");
        manifest["metadata"]["namespace"] = namespace.as_str().into();
        manifest["spec"]["providerConfigRef"]["kind"] = config_kind.into();
    }
    manifest
}

/// The arguments without which the provider cannot even be asked about the others, zero values
/// included.
fn essential_arguments(kind: &Kind, hooks: &Hooks, state: &Value) -> Value {
    let arguments = upjet_diff::arguments(kind, hooks, state);
    let value = |name: &str| match arguments.get(name) {
        Value::Null => state.get(name).clone(),
        argument => argument.clone(),
    };
    let essential = kind
        .layout
        .members
        .iter()
        .filter(|member| member.required || member.identifier);
    Value::object(essential.map(|member| (&member.terraform_name, value(&member.terraform_name))))
}

/// `external_name`, as far as Kubernetes allows it as an object's name.
fn object_name(external_name: &str) -> String {
    let lower = external_name.to_ascii_lowercase();
    let words: Vec<_> = lower
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut name = words.join("-");
    name.truncate(63);
    match name.trim_end_matches('-') {
        "" => "imported".into(),
        name => name.into(),
    }
}
