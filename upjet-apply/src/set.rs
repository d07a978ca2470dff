//! Named sets of objects, and the ConfigMap that remembers each.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, api::PostParams};

use crate::{
    Error,
    error::code,
    id::is_dns_label,
    inventory::{self, Inventory},
    request::FIELD_MANAGER,
};

/// The annotation on each member that names the set that applied it last.
pub(crate) const ANNOTATION: &str = "upjet.rs/set";
const KEY: &str = "inventory.json";

/// A named group of objects, remembered from one apply to the next so that those that leave it can
/// be pruned.
///
/// A set belongs to the applier's namespace, where the ConfigMap `upjet-set-<name>` lists its
/// members.
#[derive(Clone, Debug)]
pub struct Set {
    name: String,
    pub(crate) prune: bool,
}

impl Set {
    /// A set that records its members and prunes nothing. The name must be a DNS label.
    pub fn new(name: impl Into<String>) -> Result<Self, Error> {
        let name = name.into();
        if is_dns_label(&name) {
            Ok(Self { name, prune: false })
        } else {
            Err(Error::InvalidName { what: "set", name })
        }
    }

    /// Whether to delete the members that the input no longer holds. That happens only when every
    /// object in the input is done.
    #[must_use]
    pub fn prune(mut self, prune: bool) -> Self {
        self.prune = prune;
        self
    }

    fn config_map(&self) -> String {
        format!("upjet-set-{}", self.name)
    }
}

/// A set's inventory, and the copy of it that this run last read or wrote.
pub(crate) struct InventoryStore {
    api: Api<ConfigMap>,
    name: String,
    stored: ConfigMap,
    pub namespace: String,
    /// The value of [`ANNOTATION`].
    pub owner: String,
    pub members: Inventory,
}

impl InventoryStore {
    pub(crate) async fn load(client: &Client, namespace: &str, set: &Set) -> Result<Self, Error> {
        let mut store = Self {
            api: Api::namespaced(client.clone(), namespace),
            name: set.config_map(),
            stored: ConfigMap::default(),
            namespace: namespace.into(),
            owner: format!("{namespace}/{}", set.name),
            members: Inventory::new(),
        };
        if let Some(stored) = store.fetch().await? {
            let decoded = text(&stored)
                .ok_or_else(|| format!("it has no {KEY}"))
                .and_then(inventory::decode);
            let config_map = format!("{namespace}/{}", store.name);
            store.members = decoded.map_err(|problem| Error::Inventory {
                config_map,
                problem,
            })?;
            store.stored = stored;
        }
        Ok(store)
    }

    pub(crate) fn exists(&self) -> bool {
        self.stored.metadata.resource_version.is_some()
    }

    /// Writes the members if they have changed, unless another run wrote first.
    pub(crate) async fn save(&mut self) -> Result<(), Error> {
        let encoded = inventory::encode(&self.members);
        if text(&self.stored) == Some(&encoded) {
            return Ok(());
        }
        let mut map = self.stored.clone();
        map.metadata.name = Some(self.name.clone());
        map.data.get_or_insert_default().insert(KEY.into(), encoded);
        let params = PostParams {
            field_manager: Some(FIELD_MANAGER.into()),
            ..PostParams::default()
        };
        let written = if self.exists() {
            self.api.replace(&self.name, &params, &map).await
        } else {
            self.api.create(&params, &map).await
        };
        self.stored = written.map_err(|error| match code(&error) {
            Some(409) => self.changed(),
            _ => Error::cluster(format!("record the set {}", self.owner), &error),
        })?;
        Ok(())
    }

    /// Fails if another run has changed the set, as it may have during a long wait.
    pub(crate) async fn confirm(&mut self) -> Result<(), Error> {
        let now = self.fetch().await?.unwrap_or_default();
        if text(&now) != text(&self.stored) {
            return Err(self.changed());
        }
        self.stored = now;
        Ok(())
    }

    async fn fetch(&self) -> Result<Option<ConfigMap>, Error> {
        let found = self.api.get_opt(&self.name).await;
        found.map_err(|error| Error::cluster(format!("read the set {}", self.owner), &error))
    }

    fn changed(&self) -> Error {
        Error::SetChanged {
            set: self.owner.clone(),
        }
    }
}

fn text(map: &ConfigMap) -> Option<&str> {
    map.data.as_ref()?.get(KEY).map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_format_1_is_found_where_it_was_put() {
        let name = Set::new("app").unwrap().config_map();
        assert_eq!(
            [&name, KEY, ANNOTATION],
            ["upjet-set-app", "inventory.json", "upjet.rs/set"]
        );
    }
}
