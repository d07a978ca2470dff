//! Manifests for resources that exist already.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};
use upjet_core::{
    Error, Kind, Mode, Result, Scope, managed::annotation, names, settings::LateInit,
};
use upjet_state::stable_digest;

use super::{
    finder::{Finder, Found, about},
    overlay::{Overlay, parse_object},
    preview::{DryRun, Preview},
};
use crate::{
    keys::KindId,
    kinds::ScopedKind,
    options::Options,
    served::{Backend, Served},
};

/// Which resources of a type to import.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Which {
    /// Those with these import IDs, which the provider documents.
    Ids(Vec<String>),
    /// All that the provider lists when it is given these arguments.
    Listed(Json),
}

/// Which resources to import, and where their objects are to live.
#[derive(Clone, Debug)]
pub struct ImportRequest {
    /// The Terraform type.
    pub type_name: String,
    /// The resources.
    pub which: Which,
    /// The name of the only object; by default made from the external name.
    pub name: Option<String>,
    /// What goes in front of each name that is made.
    pub prefix: String,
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
) -> Result<Vec<Result<Imported>>> {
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
    let settings = upjet_core::Settings::clone(&kind.settings).late_init(LateInit::All);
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
    overlay.load_served(&[kind.id]).await?;

    let skeleton = skeleton(kind, request);
    let blank = DryRun::new(controller, kind, parse_object(&skeleton)?);
    let finder = Finder::connect(controller, &blank, &*provider).await?;
    let at_once = options.max_concurrent_reconciles.max(1);
    let found: Vec<_> = match &request.which {
        Which::Ids(ids) => {
            let found = stream::iter(ids.clone()).map(|id| finder.by_id(id));
            found.buffered(at_once).collect().await
        }
        Which::Listed(filter) => finder.listed(filter).await?,
    };

    let (mut resources, mut names) = (HashSet::new(), HashSet::new());
    let is_new =
        |found: &Result<Found>| found.as_ref().map_or(true, |it| resources.insert(it.key()));
    let mut draft = |found: Found| {
        let mut name = names::object_name(&format!("{} {}", request.prefix, found.external_name));
        if !names.insert(name.clone()) {
            name = format!("{name}-{}", &stable_digest([found.key()])[..8]);
        }
        let mut manifest = skeleton.clone();
        manifest["metadata"]["name"] = request.name.clone().unwrap_or(name).into();
        manifest["metadata"]["annotations"] =
            json!({annotation::EXTERNAL_NAME: found.external_name});
        manifest["spec"]["forProvider"] = kind.kind.layout.write_spec(&found.arguments);
        (found.external_name, manifest)
    };
    let drafts: Vec<_> = found
        .into_iter()
        .filter(is_new)
        .map(|it| it.map(&mut draft))
        .collect();
    let overlay = &overlay;
    let imported = stream::iter(drafts).map(|draft| async move {
        let (name, manifest) = draft?;
        complete(overlay, kind, manifest)
            .await
            .map_err(|error| about(&name, &error))
    });
    Ok(imported.buffered(at_once).collect().await)
}

/// Adds the arguments that late initialization would, and previews the result.
async fn complete(overlay: &Overlay, kind: &ScopedKind, mut manifest: Json) -> Result<Imported> {
    let controller = &overlay.controller;
    let mut observing = manifest.clone();
    observing["spec"]["managementPolicies"] = json!(["Observe", "LateInitialize"]);
    // States are cached by UID.
    observing["metadata"]["uid"] = manifest["metadata"]["name"].clone();
    let observing = DryRun::new(controller, kind, parse_object(&observing)?);
    manifest["spec"]["forProvider"] = observing.late_initialized().await?;

    let object = overlay.apply(kind, &manifest).await?;
    let preview = DryRun::new(controller, kind, object)
        .preview()
        .await
        .preview;
    Ok(Imported { manifest, preview })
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
