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
    /// Whether a CRD in the same input defines the kind, so that the server may not know it yet.
    pub defined_here: bool,
    pub manifest: &'a Manifest,
}

impl Target<'_> {
    pub(crate) fn foundations(&self) -> impl Iterator<Item = ObjectId> {
        self.kind.foundations(&self.id)
    }
}

/// An object to remove. It has no kind if the cluster no longer serves that.
pub(crate) struct Doomed {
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
                .ok_or_else(|| unknown(manifest))?,
        };
        targets.push(Target {
            id: place(manifest, &kind, namespace),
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
) -> Result<Vec<Doomed>, Error> {
    let mut doomed = Vec::with_capacity(manifests.len());
    for manifest in manifests {
        let kind = discovery.in_any_version(manifest.id()).await?;
        let id = kind.as_ref().map_or_else(
            || manifest.id().clone(),
            |kind| place(manifest, kind, namespace),
        );
        doomed.push(Doomed { id, kind });
    }
    manifest::refuse_duplicates(
        doomed
            .iter()
            .zip(manifests)
            .map(|(one, manifest)| (&one.id, manifest.origin())),
    )?;
    doomed.sort_by(|a, b| order::for_removal(&a.id, &b.id));
    Ok(doomed)
}

fn crds_by_kind(manifests: &[Manifest]) -> HashMap<(&str, &str), &Manifest> {
    let crds = manifests.iter().filter(|manifest| manifest.id().is_crd());
    crds.filter_map(|crd| {
        let spec = &crd.object()["spec"];
        Some((
            (spec["group"].as_str()?, spec["names"]["kind"].as_str()?),
            crd,
        ))
    })
    .collect()
}

fn place(manifest: &Manifest, kind: &Kind, default_namespace: &str) -> ObjectId {
    let id = manifest.id().clone();
    ObjectId {
        namespace: kind
            .namespaced
            .then(|| id.namespace.unwrap_or_else(|| default_namespace.into())),
        ..id
    }
}

fn unknown(manifest: &Manifest) -> Error {
    Error::UnknownKind {
        origin: manifest.origin().clone(),
        api_version: manifest.object()["apiVersion"]
            .as_str()
            .unwrap_or_default()
            .into(),
        kind: manifest.id().kind.clone(),
    }
}
