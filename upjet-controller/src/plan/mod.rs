//! Asks what the controller would do, with its own code and no write anywhere.

mod applied;
mod caveats;
mod finder;
mod import;
mod overlay;
mod preview;
mod quoting;
mod unserved;

use std::{collections::BTreeSet, sync::Arc};

use futures::{StreamExt, stream};
use serde_json::Value as Json;
use upjet_core::{Error, Managed, Result, Scope};

pub use self::{
    import::{ImportRequest, Imported, Which},
    preview::{Action, FieldChange, Preview},
};
use self::{overlay::Overlay, preview::DryRun};
use crate::{
    keys::KindId,
    kinds::{Kinds, crd_name},
    lifecycle::messages::qualified_name,
    options::Options,
    served::Served,
};

/// A read-only stand-in for the controller.
pub struct Previewer {
    served: Served,
    options: Options,
    client: kube::Client,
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
    /// Secrets and provider configs among them count as applied. Objects of other kinds are passed
    /// over.
    pub async fn plan(&self, manifests: &[Json]) -> Result<Vec<Preview>> {
        let manifests = self.with_namespaces(manifests);
        let overlay = self.overlay(&manifests);
        let mut managed = Vec::new();
        for manifest in &manifests {
            if let Some(kind) = overlay.plannable_kind_of(manifest)? {
                managed.push((kind, manifest));
            }
        }
        let kinds: Vec<_> = managed.iter().map(|(kind, _)| kind.id).collect();
        overlay.load_served(&kinds).await?;
        overlay.apply_configs(&manifests)?;
        let mut objects = Vec::new();
        for (kind, manifest) in managed {
            objects.push((kind.id, overlay.apply(kind, manifest).await?));
        }
        Ok(self.preview_all(&overlay, &objects).await)
    }

    /// What the controller would do for each object in the cluster, with the notes of
    /// [`review`](Self::review). A kind that the cluster does not serve gets a preview of its own.
    ///
    /// Secrets and provider configs among `manifests` count as applied.
    pub async fn check(&self, manifests: &[Json]) -> Result<Vec<Preview>> {
        let manifests = self.with_namespaces(manifests);
        let overlay = self.overlay(&manifests);
        let kinds = &overlay.controller.kinds;
        let not_served = overlay.load(kinds.iter().map(|kind| kind.id)).await?;
        let unchecked = unchecked_kinds(kinds, &not_served)?;
        overlay.apply_configs(&manifests)?;

        let mut objects = overlay.controller.cluster.objects.all();
        objects.sort_by_cached_key(|(kind, object)| {
            (
                *kind,
                object.metadata.namespace.clone(),
                object.metadata.name.clone(),
            )
        });
        let mut previews = self.preview_all(&overlay, &objects).await;
        for (preview, (kind, object)) in previews.iter_mut().zip(objects) {
            let spec = serde_json::from_str(object.spec_json())?;
            preview.add_caveats(caveats::of(
                &kinds.get(kind).kind,
                object.metadata.namespace.as_deref(),
                &spec,
            ));
        }
        previews.extend(unchecked);
        previews.extend(unserved::previews(&self.client, kinds).await?);
        Ok(previews)
    }

    /// For each managed resource among `manifests`, the fields that Go upjet takes in another sense
    /// than we do.
    ///
    /// Go drops some of them from the objects that it writes, so the cluster alone does not show
    /// them.
    pub fn review(&self, manifests: &[Json]) -> Vec<Preview> {
        let overlay = self.overlay(&[]);
        let mut previews = Vec::new();
        for manifest in self.with_namespaces(manifests) {
            let Some(kind) = overlay.kind_of(&manifest) else {
                continue;
            };
            let namespace = overlay::namespace_of(kind, &manifest);
            let name = qualified_name(
                namespace,
                manifest["metadata"]["name"].as_str().unwrap_or_default(),
            );
            let object = format!(
                "{}.{} {name} (manifest)",
                kind.resource.kind, kind.resource.group
            );
            let mut preview = Preview {
                object,
                ..Preview::default()
            };
            preview.add_caveats(caveats::of(&kind.kind, namespace, &manifest["spec"]));
            previews.push(preview);
        }
        previews
    }

    /// Reads resources through the provider's own importer or list, and writes a manifest for each.
    /// One that fails does not stop the others.
    pub async fn import(&self, request: &ImportRequest) -> Result<Vec<Result<Imported>>> {
        import::import(self.served.clone(), &self.options, &self.client, request).await
    }

    /// An object that only adopts its resource would be ready at once, so those that refer to it get
    /// another turn.
    async fn preview_all(
        &self,
        overlay: &Overlay,
        objects: &[(KindId, Arc<Managed>)],
    ) -> Vec<Preview> {
        let controller = &overlay.controller;
        let mut previews = vec![Preview::default(); objects.len()];
        let mut pending: Vec<_> = objects.iter().cloned().enumerate().collect();
        loop {
            let turns = stream::iter(pending).map(|(index, (kind, object))| async move {
                let run = DryRun::new(controller, controller.kinds.get(kind), object.clone());
                (index, (kind, object), run.preview().await)
            });
            let limit = self.options.max_concurrent_reconciles.max(1);
            let findings: Vec<_> = turns.buffered(limit).collect().await;
            let mut has_news = false;
            pending = Vec::new();
            for (index, (kind, object), finding) in findings {
                previews[index] = finding.preview;
                if let Some(at_provider) = finding.at_provider {
                    has_news |= overlay.assume_ready(kind, &object, at_provider).is_ok();
                } else if finding.is_waiting {
                    pending.push((index, (kind, object)));
                }
            }
            if !has_news {
                return previews;
            }
        }
    }

    fn overlay(&self, manifests: &[Json]) -> Overlay {
        Overlay::new(self.served.clone(), &self.options, &self.client, manifests)
    }

    /// `manifests`, with the kubeconfig's namespace in those that name none.
    fn with_namespaces(&self, manifests: &[Json]) -> Vec<Json> {
        let mut manifests = manifests.to_vec();
        for manifest in &mut manifests {
            if manifest["metadata"].is_object() && manifest["metadata"]["namespace"].is_null() {
                manifest["metadata"]["namespace"] = self.client.default_namespace().into();
            }
        }
        manifests
    }
}

/// A preview for each kind that the cluster serves in neither scope. A wrong group or version looks
/// just so, and must not pass for a cluster with nothing to change.
fn unchecked_kinds(kinds: &Kinds, not_served: &BTreeSet<KindId>) -> Result<Vec<Preview>> {
    let mut previews = Vec::new();
    for position in 0..kinds.catalog().kinds.len() {
        let missing: Vec<_> = (Scope::ALL
            .into_iter()
            .map(|scope| KindId::new(position, scope)))
        .filter(|kind| not_served.contains(kind))
        .map(|kind| &kinds.get(kind).resource)
        .collect();
        match missing[..] {
            [cluster_scoped, namespaced] => previews.push(Preview {
                object: format!("{}.{}", cluster_scoped.kind, cluster_scoped.group),
                action: Action::Review,
                fields: Vec::new(),
                notes: vec![format!(
                    "not checked: the cluster serves this kind neither in {} nor in {}",
                    cluster_scoped.api_version, namespaced.api_version
                )],
            }),
            [resource] => tracing::warn!(
                "not checked: the cluster does not serve {} in {}",
                crd_name(resource),
                resource.version
            ),
            _ => {}
        }
    }
    match previews.first() {
        Some(first) if previews.len() == kinds.catalog().kinds.len() => Err(Error::new(format!(
            "the cluster serves none of this provider's kinds, such as {}; compare `rootGroup`, \
             and each kind's `group` and `version`, with the installed CRDs",
            first.object
        ))),
        _ => Ok(previews),
    }
}
