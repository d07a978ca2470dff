//! Asks what the controller would do, with its own code and no write anywhere.

mod applied;
mod caveats;
mod import;
mod quoting;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use serde_json::{Value as Json, json};
use tokio::task::JoinSet;
use tokio_util::task::TaskTracker;
use upjet_core::{Error, Managed, Result, Scope};

pub use self::import::{ImportRequest, Imported};
use crate::{
    Options, Served,
    api::{Api, ApiError, ClusterApi, Collection, Request, Verb},
    configs::ConfigKind,
    engine::{Engine, Source, Table},
    pass::{Memory, Pass},
    store::TableId,
    watch::Watches,
};

const LIST_TIMEOUT: Duration = Duration::from_secs(120);

/// A read-only stand-in for the controller.
pub struct Previewer {
    served: Served,
    options: Options,
    client: kube::Client,
}

/// What the controller would do for one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Preview {
    /// The object, as `Kind.group namespace/name`.
    pub object: String,
    /// What would happen to its resource.
    pub action: Action,
    /// The fields that differ, or for a create those that are set.
    pub fields: Vec<FieldChange>,
    /// What else a person should know, such as why it fails.
    pub notes: Vec<String>,
}

/// What would happen to a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Nothing.
    #[default]
    Nothing,
    /// It would be created.
    Create,
    /// It would be updated in place.
    Update,
    /// It would be destroyed and created again.
    Replace,
    /// It would have to be replaced, which the controller would refuse.
    Refused,
    /// It would be deleted, as its object is being deleted.
    Delete,
    /// The reconcile would fail.
    Failed,
    /// Nothing yet, but the spec does not mean to us what it means to Go upjet.
    Review,
}

/// One field of a [`Preview`]. Values are text for people, with secrets masked.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldChange {
    /// The field's path in the manifest.
    pub path: String,
    /// The live value.
    pub from: String,
    /// The wanted value.
    pub to: String,
    /// Changing it replaces the resource.
    pub forces_replacement: bool,
}

/// The cluster, with the Secrets of the manifests laid over it and every write refused.
struct ReadOnly {
    cluster: ClusterApi,
    secrets: Vec<Json>,
}

impl Preview {
    fn add_caveats(&mut self, caveats: Vec<String>) {
        if self.action == Action::Nothing && !caveats.is_empty() {
            self.action = Action::Review;
        }
        self.notes.extend(caveats);
    }
}

impl Previewer {
    /// Looks at the cluster and the resources as a controller run with `options` would.
    pub fn new(served: Served, options: &Options, client: kube::Client) -> Self {
        Self {
            served,
            options: options.clone(),
            client,
        }
    }

    /// What applying `manifests` would do, for each managed resource among them, in order.
    ///
    /// Secrets and provider configs among them count as applied. Objects of other kinds are passed over.
    pub async fn plan(&self, manifests: &[Json]) -> Result<Vec<Preview>> {
        let manifests: Vec<Json> = manifests
            .iter()
            .map(|manifest| self.in_namespace(manifest))
            .collect();
        let engine = self.engine(self.served.clone(), &manifests);
        let mut managed = Vec::new();
        for manifest in &manifests {
            managed.extend(table_of(&engine, manifest)?.map(|table| (table, manifest)));
        }
        self.load(&engine, managed.iter().map(|(table, _)| table.id))
            .await?;
        lay_over_configs(&engine, &manifests)?;
        let mut objects = Vec::new();
        for (table, manifest) in managed {
            objects.push((table.id, lay_over(&engine, table, manifest).await?));
        }
        Ok(self.preview_all(&engine, objects).await)
    }

    /// What the controller would do for each object in the cluster, with the notes of [`review`](Self::review).
    ///
    /// Secrets and provider configs among `manifests` count as applied.
    pub async fn check(&self, manifests: &[Json]) -> Result<Vec<Preview>> {
        let manifests: Vec<Json> = manifests
            .iter()
            .map(|manifest| self.in_namespace(manifest))
            .collect();
        let engine = self.engine(self.served.clone(), &manifests);
        self.load(&engine, engine.tables.iter().map(|table| table.id))
            .await?;
        lay_over_configs(&engine, &manifests)?;
        let mut objects: Vec<_> = engine
            .store
            .lock()
            .entries()
            .map(|(_, it)| (it.table, it.object.clone()))
            .collect();
        objects.sort_by_cached_key(|(table, it)| {
            (
                *table,
                it.metadata.namespace.clone(),
                it.metadata.name.clone(),
            )
        });
        let mut previews = self.preview_all(&engine, objects.clone()).await;
        for (preview, (table, object)) in previews.iter_mut().zip(objects) {
            let spec = serde_json::from_str(object.spec_json())?;
            preview.add_caveats(caveats::of(
                &engine.table(table).kind,
                object.metadata.namespace.as_deref(),
                &spec,
            ));
        }
        Ok(previews)
    }

    /// For each managed resource among `manifests`, the fields that Go upjet takes in another sense than we do.
    ///
    /// Go drops some of them from the objects that it writes, so the cluster alone does not show them.
    pub fn review(&self, manifests: &[Json]) -> Vec<Preview> {
        let engine = self.engine(self.served.clone(), &[]);
        let review = |manifest: &Json| {
            let (group, _) = manifest["apiVersion"].as_str()?.split_once('/')?;
            let is_its = |it: &&Table| {
                it.collection.group == group && manifest["kind"] == it.collection.kind
            };
            let (table, manifest) = (
                engine.tables.iter().find(is_its)?,
                self.in_namespace(manifest),
            );
            let namespace = manifest["metadata"]["namespace"]
                .as_str()
                .filter(|_| table.scope == Scope::Namespaced);
            let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
            let place =
                namespace.map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"));
            let object = format!("{}.{group} {place} (manifest)", table.collection.kind);
            let mut preview = Preview {
                object,
                ..Preview::default()
            };
            preview.add_caveats(caveats::of(&table.kind, namespace, &manifest["spec"]));
            Some(preview)
        };
        manifests.iter().filter_map(review).collect()
    }

    async fn preview_all(
        &self,
        engine: &Engine,
        objects: Vec<(TableId, Arc<Managed>)>,
    ) -> Vec<Preview> {
        let previews = stream::iter(objects).map(|(table, object)| async move {
            let uid = object.metadata.uid.as_str().into();
            Pass::new(
                engine,
                engine.table(table),
                uid,
                object,
                &mut Memory::default(),
            )
            .preview()
            .await
        });
        previews
            .buffered(self.options.max_concurrent_reconciles.max(1))
            .collect()
            .await
    }

    fn engine(&self, served: Served, manifests: &[Json]) -> Arc<Engine> {
        let secrets = manifests
            .iter()
            .filter(|it| it["apiVersion"] == "v1" && it["kind"] == "Secret");
        let api = ReadOnly {
            cluster: ClusterApi(self.client.clone()),
            secrets: secrets.cloned().collect(),
        };
        let namespace = self
            .options
            .namespace
            .as_deref()
            .unwrap_or(self.client.default_namespace());
        Arc::new(Engine::new(
            served,
            self.options.clone(),
            namespace.to_owned(),
            Arc::new(api),
        ))
    }

    fn in_namespace(&self, manifest: &Json) -> Json {
        let mut manifest = manifest.clone();
        if manifest["metadata"].is_object() && manifest["metadata"]["namespace"].is_null() {
            manifest["metadata"]["namespace"] = self.client.default_namespace().into();
        }
        manifest
    }

    /// Lists the provider configs, and the objects of `tables` and of all that they can refer to or collide with.
    async fn load(
        &self,
        engine: &Arc<Engine>,
        tables: impl Iterator<Item = TableId>,
    ) -> Result<()> {
        let related = |table: TableId| {
            let targets = engine
                .table(table)
                .kind
                .settings
                .references
                .values()
                .filter_map(|it| engine.catalog.target(it));
            targets
                .map(move |target| table.sibling(target))
                .chain([table, TableId(table.0 ^ 1)])
        };
        let tables: BTreeSet<TableId> = tables.flat_map(related).collect();
        let configs = ConfigKind::ALL.map(|kind| engine.configs.collection(kind));
        let collections = tables
            .iter()
            .map(|table| &engine.table(*table).collection)
            .chain(configs);
        let (_, installed) =
            tokio::sync::watch::channel(Some(collections.map(Collection::crd_name).collect()));
        let watches = Watches {
            engine: engine.clone(),
            client: self.client.clone(),
            installed,
        };
        let (mut tasks, listing) = (JoinSet::new(), TaskTracker::new());
        for kind in ConfigKind::ALL {
            tasks.spawn(watches.clone().configs(kind, Some(listing.token())));
        }
        for table in tables {
            tasks.spawn(watches.clone().objects(table, Some(listing.token())));
        }
        listing.close();
        let listed = tokio::time::timeout(LIST_TIMEOUT, listing.wait()).await;
        tasks.shutdown().await;
        listed.map_err(|_| Error::new("cannot list the cluster's objects within 2 minutes"))
    }
}

fn table_of<'a>(engine: &'a Engine, manifest: &Json) -> Result<Option<&'a Table>> {
    let (group, version) = manifest["apiVersion"]
        .as_str()
        .and_then(|it| it.split_once('/'))
        .unwrap_or_default();
    let table = engine
        .tables
        .iter()
        .find(|it| it.collection.group == group && manifest["kind"] == it.collection.kind);
    let in_our_groups = Scope::ALL
        .iter()
        .any(|scope| group.ends_with(&format!(".{}", engine.catalog.root(*scope))));
    match table {
        Some(Table { collection, .. }) if collection.version != version => {
            Err(Error::new(format!(
                "{} can be planned only as {}",
                collection.kind,
                collection.api_version()
            )))
        }
        None if in_our_groups => Err(Error::new(format!(
            "the provider serves no {} in {group}",
            manifest["kind"]
        ))),
        table => Ok(table),
    }
}

fn lay_over_configs(engine: &Engine, manifests: &[Json]) -> Result<()> {
    for (kind, manifest) in ConfigKind::ALL
        .into_iter()
        .flat_map(|kind| manifests.iter().map(move |it| (kind, it)))
    {
        let collection = engine.configs.collection(kind);
        if manifest["kind"] == collection.kind && manifest["apiVersion"] == collection.api_version()
        {
            let namespace = manifest["metadata"]
                .get("namespace")
                .filter(|_| kind == ConfigKind::Tenant);
            let metadata = json!({"name": manifest["metadata"]["name"], "namespace": namespace});
            engine.config_seen(
                kind,
                serde_json::from_value(json!({"metadata": metadata, "spec": manifest["spec"]}))?,
            );
        }
    }
    Ok(())
}

/// Puts in the store the object as it would be once `manifest` is applied.
async fn lay_over(engine: &Engine, table: &Table, manifest: &Json) -> Result<Arc<Managed>> {
    let name = manifest["metadata"]["name"].as_str().unwrap_or_default();
    let namespace = manifest["metadata"]["namespace"]
        .as_str()
        .filter(|_| table.scope == Scope::Namespaced);
    quoting::check(&table.kind.layout, &manifest["spec"])
        .map_err(|error| Error::new(format!("{} {name}: {error}", table.collection.kind)))?;
    let live = match engine
        .api
        .call(table.collection.request(Verb::Get, namespace, name))
        .await
    {
        Err(error) if error.is_not_found() => {
            let uid = format!(
                "new {} {}/{name}",
                table.id.0,
                namespace.unwrap_or_default()
            );
            json!({"metadata": {"name": name, "namespace": namespace, "uid": uid, "creationTimestamp": engine.now()}})
        }
        live => live.map_err(|error| {
            Error::new(format!(
                "cannot get {} {name}: {error}",
                table.collection.kind
            ))
        })?,
    };
    let object = serde_json::from_str(&applied::after_apply(live, manifest).to_string());
    let object = Arc::<Managed>::new(
        object.map_err(|error| Error::new(format!("{} {name}: {error}", table.collection.kind)))?,
    );
    engine.remember(table.id, object.clone(), Source::List);
    Ok(object)
}

#[async_trait]
impl Api for ReadOnly {
    async fn send(&self, request: Request<'_>) -> Result<String, ApiError> {
        if !matches!(request.verb, Verb::Get) {
            return Err(ApiError::status(403, "a preview writes nothing"));
        }
        let is_wanted = |secret: &&Json| {
            request.collection.kind == "Secret"
                && secret["metadata"]["name"] == request.name
                && secret["metadata"]["namespace"].as_str() == request.namespace
        };
        match self.secrets.iter().find(is_wanted) {
            Some(secret) => Ok(crate::secrets::fold_string_data(secret.clone()).to_string()),
            None => self.cluster.send(request).await,
        }
    }
}
