//! Manifests for resources that exist already.

use std::{collections::HashSet, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};
use upjet_core::{
    Desired, Error, Hooks, Kind, Listed, Mode, Naming, Provider, Result, Scope, Session, Value,
    managed::annotation, names, settings::LateInit,
};
use upjet_nofork::or_absent;
use upjet_state::stable_digest;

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
    reconcile::{client::Calls, inputs::InputReader},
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

    let skeleton = skeleton(kind, request);
    let blank = DryRun::new(controller, kind, parse_object(&skeleton)?);
    let finder = Finder::connect(controller, &blank, &*provider).await?;
    let at_once = options.max_concurrent_reconciles.max(1);
    let found: Vec<_> = match &request.which {
        Which::Ids(ids) => {
            let found = stream::iter(ids.clone()).map(|id| finder.by_id(id));
            found.buffered(at_once).collect().await
        }
        Which::Listed(filter) => {
            let listed = finder
                .bounded(finder.session.list(&kind.kind.schema, filter))
                .await?;
            listed.into_iter().map(|it| finder.of_listed(it)).collect()
        }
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

/// A resource's external name and its essential arguments.
struct Found {
    external_name: String,
    arguments: Value,
}

impl Found {
    /// What is the same when a resource is named twice.
    fn key(&self) -> String {
        json!([
            self.external_name,
            upjet_core::json::to_plain(&self.arguments)
        ])
        .to_string()
    }
}

/// Finds resources of one kind, through one provider config.
struct Finder<'a> {
    calls: Calls<'a>,
    desired: Desired,
    hooks: Hooks,
    session: Arc<dyn Session>,
}

impl<'a> Finder<'a> {
    /// `blank` gives the kind and the provider config.
    async fn connect(
        controller: &'a Controller,
        blank: &'a DryRun<'a>,
        provider: &dyn Provider,
    ) -> Result<Self> {
        let object = blank.object();
        let config = ConfigKey::of(object.get())
            .ok_or_else(|| Error::new("there is no such kind of provider config"))?;
        let reader = InputReader {
            cluster: &controller.cluster,
            subscriptions: blank.subscriptions(),
            assumed_passwords: &[],
        };
        let desired = Desired::new(object.get().clone(), reader.credentials(&config).await?);
        let calls = controller.reconciler.calls(object);
        let connecting = async {
            let hooks = object
                .kind()
                .kind
                .hooks
                .for_config(&desired.credentials)
                .await?;
            Ok((hooks, provider.configure(&desired.credentials).await?))
        };
        let connected = calls.bounded(Stage::Connect, &desired, connecting).await;
        let (hooks, session) = connected.map_err(error_of)?;
        Ok(Self {
            calls,
            desired,
            hooks,
            session,
        })
    }

    async fn bounded<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = self
            .calls
            .bounded(Stage::Observe, &self.desired, call)
            .await;
        answer.map_err(error_of)
    }

    async fn by_id(&self, id: String) -> Result<Found> {
        let kind = &self.calls.kind.kind;
        let read = async {
            let mut instance = or_absent(kind, self.session.import(&kind.schema, &id).await)?;
            if !instance.state.is_null() {
                instance = or_absent(kind, self.session.read(&kind.schema, &instance).await)?;
            }
            Ok(instance.state)
        };
        let state = self
            .bounded(read)
            .await
            .map_err(|error| about(&id, &error))?;
        if state.is_null() {
            let type_name = kind.type_name();
            return Err(Error::new(format!(
                "there is no {type_name} with the ID {id:?}"
            )));
        }
        let mut found = self.of_state(&state).map_err(|error| about(&id, &error))?;
        // In an ID such as `vpc-1@eu-west-1`, the rest says where the resource is. That belongs in
        // the spec.
        let mut rest = id.replacen(&found.external_name, "", 1);
        for (name, value) in self.locators(&state) {
            if rest.contains(value) {
                rest = rest.replacen(value, "", 1);
                found.arguments.insert(name, value);
            }
        }
        let is_plain = id.contains(&found.external_name) && !rest.contains(char::is_alphanumeric);
        if !is_plain && self.calls.kind.traits.naming != Naming::Chosen {
            found.external_name = id;
        }
        Ok(found)
    }

    fn of_listed(&self, listed: Listed) -> Result<Found> {
        let state = &listed.instance.state;
        let mut found = self
            .of_state(state)
            .map_err(|error| about(&listed.label, &error))?;
        // The filter may have named another place than the provider config does.
        for (name, value) in self.locators(state) {
            found.arguments.insert(name, value);
        }
        if found.external_name.is_empty() {
            found.external_name = listed.label;
        }
        Ok(found)
    }

    fn of_state(&self, state: &Value) -> Result<Found> {
        let kind = &self.calls.kind.kind;
        Ok(Found {
            external_name: upjet_nofork::external_name(kind, &self.hooks, &self.desired, state)?,
            arguments: essential_arguments(kind, &self.hooks, state),
        })
    }

    fn locators<'s>(&'s self, state: &'s Value) -> impl Iterator<Item = (&'s str, &'s str)> {
        let names = self.calls.kind.locator_fields.iter();
        let locators = names.filter_map(|name| Some((name.as_str(), state.get(name).as_str()?)));
        locators.filter(|(_, value)| !value.is_empty())
    }
}

fn about(name: &str, error: &Error) -> Error {
    Error::new(format!("cannot import {name:?}: {error}"))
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
