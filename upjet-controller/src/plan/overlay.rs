//! The cluster as it would be once some manifests were applied. Nothing is written to it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use kube::core::ApiResource;
use serde_json::{Value as Json, json};
use upjet_core::{Error, Managed, Result, Scope, managed::Pairs};

use super::{applied, quoting};
use crate::{
    cluster::{
        api::{Api, ApiError, ClusterApi, Request, Verb},
        indexes::{ConfigIndex, Index, ObjectIndex},
        objects::Source,
        provider_configs::ConfigKind,
        secrets::fold_string_data,
        watch,
    },
    controller::{Controller, Environment},
    keys::KindId,
    kinds::{ScopedKind, crd_name},
    options::Options,
    served::Served,
};

const LISTS_AT_ONCE: usize = 16;

/// A controller that is never run, whose caches are filled by one list and then by manifests.
pub(super) struct Overlay {
    pub controller: Controller,
    client: kube::Client,
}

/// The API server, with the Secrets of the manifests laid over it.
struct ReadOnlyApi {
    cluster: ClusterApi,
    /// By namespace and name.
    secrets: HashMap<(String, String), Json>,
}

impl Overlay {
    /// The Secrets among `manifests` count as applied from the start.
    pub(super) fn new(
        served: Served,
        options: &Options,
        client: &kube::Client,
        manifests: &[Json],
    ) -> Self {
        let is_secret =
            |manifest: &&Json| manifest["apiVersion"] == "v1" && manifest["kind"] == "Secret";
        let keyed = |secret: &Json| {
            let text = |name: &str| secret["metadata"][name].as_str().unwrap_or_default().into();
            ((text("namespace"), text("name")), secret.clone())
        };
        let secrets = manifests.iter().filter(is_secret).map(keyed).collect();
        let api = Arc::new(ReadOnlyApi {
            cluster: ClusterApi(client.clone()),
            secrets,
        });
        let namespace = options
            .namespace
            .as_deref()
            .unwrap_or(client.default_namespace());
        let controller = Controller::new(served, options.clone(), Environment::new(api, namespace));
        // One preview is one moment, so each Secret is read once.
        controller.cluster.secrets.set_watching(true);
        Self {
            controller,
            client: client.clone(),
        }
    }

    /// Lists the provider configs, and the objects of `kinds` and of all that those can refer to or
    /// collide with. Returns the kinds that the cluster does not serve.
    pub(super) async fn load(
        &self,
        kinds: impl IntoIterator<Item = KindId>,
    ) -> Result<BTreeSet<KindId>> {
        let cluster = &self.controller.cluster;
        for kind in ConfigKind::ALL {
            self.list(
                cluster.configs.resource(kind),
                ConfigIndex(&cluster.configs, kind),
            )
            .await?;
        }
        let wanted: BTreeSet<KindId> = kinds
            .into_iter()
            .flat_map(|kind| self.related(kind))
            .collect();
        let lists = stream::iter(wanted).map(|kind| async move {
            let index = ObjectIndex::new(&cluster.objects, &self.controller.scheduler, kind);
            (
                kind,
                self.list(&self.controller.kinds.get(kind).resource, index)
                    .await,
            )
        });
        let mut lists = lists.buffered(LISTS_AT_ONCE);
        let mut not_served = BTreeSet::new();
        while let Some((kind, is_served)) = lists.next().await {
            if !is_served? {
                not_served.insert(kind);
            }
        }
        Ok(not_served)
    }

    /// As [`load`](Self::load), but the cluster must serve each of `kinds`.
    pub(super) async fn load_served(&self, kinds: &[KindId]) -> Result<()> {
        let not_served = self.load(kinds.iter().copied()).await?;
        match kinds.iter().find(|kind| not_served.contains(kind)) {
            Some(kind) => Err(Error::new(format!(
                "the cluster does not serve {}; install the provider's CRDs first",
                crd_name(&self.controller.kinds.get(*kind).resource)
            ))),
            None => Ok(()),
        }
    }

    /// The kind of `manifest`, if it is a managed resource of this provider in any API version.
    pub(super) fn kind_of(&self, manifest: &Json) -> Option<&ScopedKind> {
        let (group, _) = manifest["apiVersion"].as_str()?.split_once('/')?;
        let is_its = |kind: &&ScopedKind| {
            kind.resource.group == group && manifest["kind"] == kind.resource.kind
        };
        self.controller.kinds.iter().find(is_its)
    }

    /// As [`kind_of`](Self::kind_of), but a manifest that is meant for this provider and cannot be
    /// planned is an error.
    pub(super) fn plannable_kind_of(&self, manifest: &Json) -> Result<Option<&ScopedKind>> {
        let api_version = manifest["apiVersion"].as_str().unwrap_or_default();
        let (group, _) = api_version.split_once('/').unwrap_or_default();
        let catalog = self.controller.kinds.catalog();
        let is_our_group = Scope::ALL
            .iter()
            .any(|scope| group.ends_with(&format!(".{}", catalog.root(*scope))));
        match self.kind_of(manifest) {
            Some(ScopedKind { resource, .. }) if resource.api_version != api_version => {
                Err(Error::new(format!(
                    "{} can be planned only as {}",
                    resource.kind, resource.api_version
                )))
            }
            None if is_our_group => Err(Error::new(format!(
                "the provider serves no {} in {group}",
                manifest["kind"]
            ))),
            kind => Ok(kind),
        }
    }

    /// Lets the provider configs among `manifests` count as applied.
    pub(super) fn apply_configs(&self, manifests: &[Json]) -> Result<()> {
        let configs = &self.controller.cluster.configs;
        for kind in ConfigKind::ALL {
            let resource = configs.resource(kind);
            let is_its = |manifest: &&Json| {
                manifest["kind"] == resource.kind && manifest["apiVersion"] == resource.api_version
            };
            for manifest in manifests.iter().filter(is_its) {
                let mut config = json!({"metadata": {"name": manifest["metadata"]["name"]}, "spec": manifest["spec"]});
                if kind == ConfigKind::Tenant {
                    config["metadata"]["namespace"] = manifest["metadata"]["namespace"].clone();
                }
                configs.put(kind, serde_json::from_value(config)?);
            }
        }
        Ok(())
    }

    /// Lets a managed resource's `manifest` count as applied, and returns the object that results.
    pub(super) async fn apply(&self, kind: &ScopedKind, manifest: &Json) -> Result<Arc<Managed>> {
        let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
        let namespace = namespace_of(kind, manifest);
        let subject = format!("{} {name}", kind.resource.kind);
        quoting::check(&kind.kind.layout, &manifest["spec"])
            .map_err(|error| Error::new(format!("{subject}: {error}")))?;

        let cluster = &self.controller.cluster;
        let live = match cluster
            .api
            .call(Request::new(Verb::Get, &kind.resource, namespace, name))
            .await
        {
            Ok(live) => live,
            Err(error) if error.is_not_found() => json!({"metadata": {
                "name": name,
                "namespace": namespace,
                "uid": format!("new {} {}/{name}", crd_name(&kind.resource), namespace.unwrap_or_default()),
                "creationTimestamp": self.controller.clock.now(),
            }}),
            Err(error) => return Err(Error::new(format!("cannot get {subject}: {error}"))),
        };
        let object = parse_object(&applied::after_apply(live, manifest));
        let object = object.map_err(|error| Error::new(format!("{subject}: {error}")))?;
        cluster.objects.put(kind.id, &object, Source::List);
        Ok(object)
    }

    /// Lets `object` count as ready, with this `atProvider`, for those that refer to it.
    pub(super) fn assume_ready(
        &self,
        kind: KindId,
        object: &Managed,
        at_provider: Json,
    ) -> Result<()> {
        let metadata = &object.metadata;
        let map = |pairs: &Pairs| pairs.iter().collect::<Json>();
        let holds = |name| json!({"type": name, "status": "True"});
        let ready = json!({
            "metadata": {
                "name": metadata.name,
                "namespace": metadata.namespace,
                "uid": metadata.uid,
                "generation": metadata.generation,
                "creationTimestamp": metadata.created,
                "labels": map(&metadata.labels),
                "annotations": map(&metadata.annotations),
                "ownerReferences": Vec::from_iter(
                    metadata.controller.iter().map(|uid| json!({"uid": uid, "controller": true}))
                ),
            },
            "spec": serde_json::from_str::<Json>(object.spec_json())?,
            "status": {
                "atProvider": at_provider,
                "observedGeneration": metadata.generation,
                "conditions": [holds("Ready"), holds("Synced")],
            },
        });
        self.controller
            .cluster
            .objects
            .put(kind, &*parse_object(&ready)?, Source::List);
        Ok(())
    }

    /// `kind` in both scopes, and the kinds that it can refer to.
    fn related(&self, kind: KindId) -> impl Iterator<Item = KindId> {
        let kinds = &self.controller.kinds;
        let references = kinds.get(kind).kind.settings.references.values();
        references
            .filter_map(|reference| kinds.catalog().target(reference))
            .map(move |position| KindId::new(position, kind.scope))
            .chain(Scope::ALL.map(|scope| KindId::new(kind.position(), scope)))
    }

    async fn list(&self, resource: &ApiResource, index: impl Index) -> Result<bool> {
        watch::list_if_served(&self.client, resource, index).await
    }
}

#[async_trait]
impl Api for ReadOnlyApi {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        if !matches!(request.verb, Verb::Get) {
            return Err(ApiError::NotSent("a preview writes nothing".into()));
        }
        let is_secret = request.resource.group.is_empty() && request.resource.kind == "Secret";
        let key = (
            request.namespace.unwrap_or_default().into(),
            request.name.into(),
        );
        match self.secrets.get(&key).filter(|_| is_secret) {
            Some(secret) => Ok(fold_string_data(secret.clone()).to_string()),
            None => self.cluster.send(request).await,
        }
    }
}

/// The namespace of `manifest`, if its kind is namespaced.
pub(super) fn namespace_of<'m>(kind: &ScopedKind, manifest: &'m Json) -> Option<&'m str> {
    match kind.id.scope {
        Scope::Cluster => None,
        Scope::Namespaced => manifest["metadata"]["namespace"].as_str(),
    }
}

pub(super) fn parse_object(json: &Json) -> Result<Arc<Managed>> {
    // An object keeps its spec and status as text, so it can be read only from text.
    Ok(serde_json::from_str(&json.to_string())?)
}
