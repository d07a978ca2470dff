//! Finds where the API server serves a kind.

use std::collections::HashMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResource};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};

use crate::{Error, Manifest, ObjectId, error::code, status::Reports};

/// One version of a kind.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
    pub reports: Reports,
}

impl Kind {
    fn new(id: &ObjectId, version: &str, plural: &str, namespaced: bool, reports: Reports) -> Self {
        let resource = ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(&id.group, version, &id.kind),
            plural,
        );
        Self {
            resource,
            namespaced,
            reports,
        }
    }

    /// The kind of `manifest`, if `crd` serves it.
    pub(crate) fn defined_by(crd: &Manifest, manifest: &Manifest) -> Option<Self> {
        let spec = &crd.object()["spec"];
        let id = manifest.id();
        let version = manifest.version();
        if spec["group"] != *id.group || spec["names"]["kind"] != *id.kind {
            return None;
        }
        let mut versions = spec["versions"].as_array()?.iter();
        let served = versions.find(|one| one["name"] == version && one["served"] == true)?;
        let plural = spec["names"]["plural"].as_str()?;
        if *crd.id() != ObjectId::of_crd(plural, &id.group) {
            return None;
        }
        let categories = spec["names"]["categories"].as_array().into_iter().flatten();
        let has_status = served["subresources"]["status"].is_object();
        Some(Self::new(
            id,
            version,
            plural,
            spec["scope"] == "Namespaced",
            Reports::of(id, has_status, categories.filter_map(|it| it.as_str())),
        ))
    }

    /// The Namespace and the CRD that an object cannot exist without.
    pub(crate) fn prerequisites(&self, id: &ObjectId) -> impl Iterator<Item = ObjectId> {
        let crd = ObjectId::of_crd(&self.resource.plural, &id.group);
        id.namespace
            .as_deref()
            .map(ObjectId::of_namespace)
            .into_iter()
            .chain([crd])
    }

    pub(crate) fn api(&self, client: &Client, id: &ObjectId) -> Api<DynamicObject> {
        match &id.namespace {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &self.resource),
            None => Api::all_with(client.clone(), &self.resource),
        }
    }
}

/// API discovery that asks only about the groups in use, once each. Its cost does not depend on how
/// many kinds the cluster has.
pub(crate) struct Discovery<'a> {
    client: &'a Client,
    groups: Option<Vec<APIGroup>>,
    resources: HashMap<String, Vec<APIResource>>,
}

impl<'a> Discovery<'a> {
    pub(crate) fn new(client: &'a Client) -> Self {
        Self {
            client,
            groups: None,
            resources: HashMap::new(),
        }
    }

    pub(crate) async fn in_version(
        &mut self,
        id: &ObjectId,
        version: &str,
    ) -> Result<Option<Kind>, Error> {
        let api_version = if id.group.is_empty() {
            version.to_owned()
        } else {
            format!("{}/{version}", id.group)
        };
        if !self.resources.contains_key(&api_version) {
            let listed = match &*id.group {
                "" => self.client.list_core_api_resources(version).await,
                _ => self.client.list_api_group_resources(&api_version).await,
            };
            let resources = match listed {
                Ok(list) => list.resources,
                Err(error) if code(&error) == Some(404) => Vec::new(),
                Err(error) => {
                    return Err(Error::cluster(
                        format!("list the kinds of {api_version}"),
                        &error,
                    ));
                }
            };
            self.resources.insert(api_version.clone(), resources);
        }
        let mut resources = self.resources[&api_version].iter();
        let is_it = |one: &&APIResource| one.kind == id.kind && !one.name.contains('/');
        let Some(found) = resources.clone().find(is_it) else {
            return Ok(None);
        };
        let has_status = resources.any(|one| one.name.strip_suffix("/status") == Some(&found.name));
        let categories = found.categories.iter().flatten().map(String::as_str);
        let reports = Reports::of(id, has_status, categories);
        let kind = Kind::new(id, version, &found.name, found.namespaced, reports);
        Ok(Some(kind))
    }

    /// The kind in any served version. Deletion uses this, because a 404 from a version that is no
    /// longer served would look like an object that is gone.
    pub(crate) async fn in_any_version(&mut self, id: &ObjectId) -> Result<Option<Kind>, Error> {
        for version in self.versions(&id.group).await? {
            if let Some(kind) = self.in_version(id, &version).await? {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    async fn versions(&mut self, group: &str) -> Result<Vec<String>, Error> {
        if group.is_empty() {
            return Ok(vec!["v1".into()]);
        }
        if self.groups.is_none() {
            let listed = self.client.list_api_groups().await;
            let listed = listed.map_err(|error| Error::cluster("list the API groups", &error))?;
            self.groups = Some(listed.groups);
        }
        let named = self.groups.iter().flatten().filter(|one| one.name == group);
        Ok(named
            .flat_map(|one| &one.versions)
            .map(|one| one.version.clone())
            .collect())
    }
}
