//! Manifests matched to the cluster's kinds and put in order, before anything is written.

use std::collections::HashMap;

use crate::{
    Error, Manifest, ObjectId,
    kinds::{Discovery, Kind},
    manifest, order,
};

/// An object to apply or await.
pub(crate) struct Target<'a> {
    pub id: ObjectId,
    pub kind: Kind,
    /// Whether a CRD in the same input defines the kind. The server may not know such a kind yet.
    pub defined_here: bool,
    pub manifest: &'a Manifest,
}

impl Target<'_> {
    pub(crate) fn prerequisites(&self) -> impl Iterator<Item = ObjectId> {
        self.kind.prerequisites(&self.id)
    }
}

/// An object to delete. `kind` is `None` if the cluster no longer serves its kind.
pub(crate) struct Deletion {
    pub id: ObjectId,
    pub kind: Option<Kind>,
}

pub(crate) async fn to_apply<'a>(
    mut discovery: Discovery<'_>,
    manifests: &'a [Manifest],
    namespace: &str,
) -> Result<Vec<Target<'a>>, Error> {
    let crds = crds_by_kind(manifests);
    let mut targets = Vec::with_capacity(manifests.len());
    for manifest in manifests {
        let defined = crds
            .get(&manifest.id().group_kind())
            .and_then(|crd| Kind::defined_by(crd, manifest));
        let defined_here = defined.is_some();
        let kind = match defined {
            Some(kind) => kind,
            None => discovery
                .in_version(manifest.id(), manifest.version())
                .await?
                .ok_or_else(|| unknown_kind(manifest))?,
        };
        targets.push(Target {
            id: resolve_id(manifest, &kind, namespace),
            kind,
            defined_here,
            manifest,
        });
    }
    manifest::refuse_duplicates(
        targets
            .iter()
            .map(|target| (&target.id, target.manifest.origin())),
    )?;
    targets.sort_by(|a, b| order::for_apply(&a.id, &b.id));
    Ok(targets)
}

pub(crate) async fn to_delete(
    mut discovery: Discovery<'_>,
    manifests: &[Manifest],
    namespace: &str,
) -> Result<Vec<Deletion>, Error> {
    let mut deletions = Vec::with_capacity(manifests.len());
    for manifest in manifests {
        let kind = discovery.in_any_version(manifest.id()).await?;
        let id = match &kind {
            Some(kind) => resolve_id(manifest, kind, namespace),
            None => manifest.id().clone(),
        };
        deletions.push(Deletion { id, kind });
    }
    manifest::refuse_duplicates(
        deletions
            .iter()
            .zip(manifests)
            .map(|(one, manifest)| (&one.id, manifest.origin())),
    )?;
    deletions.sort_by(|a, b| order::for_removal(&a.id, &b.id));
    Ok(deletions)
}

fn crds_by_kind(manifests: &[Manifest]) -> HashMap<(&str, &str), &Manifest> {
    let mut crds = HashMap::new();
    for crd in manifests.iter().filter(|manifest| manifest.id().is_crd()) {
        let spec = &crd.object()["spec"];
        if let Some(group) = spec["group"].as_str()
            && let Some(kind) = spec["names"]["kind"].as_str()
        {
            crds.insert((group, kind), crd);
        }
    }
    crds
}

/// The object's identity, with the default namespace filled in, or none if its kind has none.
fn resolve_id(manifest: &Manifest, kind: &Kind, default_namespace: &str) -> ObjectId {
    let mut id = manifest.id().clone();
    if !kind.namespaced {
        id.namespace = None;
    } else if id.namespace.is_none() {
        id.namespace = Some(default_namespace.into());
    }
    id
}

fn unknown_kind(manifest: &Manifest) -> Error {
    Error::UnknownKind {
        origin: manifest.origin().clone(),
        api_version: manifest.object()["apiVersion"]
            .as_str()
            .unwrap_or_default()
            .into(),
        kind: manifest.id().kind.clone(),
    }
}
