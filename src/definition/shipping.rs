//! Packaging a provider, and moving its objects to a new storage version.

use kube::Client;

use super::Resolved;
use crate::{Json, SetupError, program, yaml};

impl Resolved {
    /// The `package.yaml` of this provider's Crossplane package.
    pub fn package_yaml(&self) -> Result<String, SetupError> {
        to_stream(upjet_crd::package_objects(self.catalog()))
    }

    /// The rules of the ClusterRole that Crossplane gives this provider's package, for testing it
    /// under them.
    pub fn crossplane_rules(&self) -> Vec<Json> {
        upjet_crd::crossplane_rules(self.catalog())
    }

    /// Rewrites what is stored in an older version, and prints a line for each installed kind that
    /// has several.
    ///
    /// The provider must be running, because its webhook does the converting.
    pub async fn migrate(&self, client: Client) -> Result<(), SetupError> {
        let catalog = self.catalog();
        for (kind, scope) in catalog.scoped_kinds() {
            if kind.spokes.is_empty() {
                continue;
            }
            let name = format!("{}.{}", kind.plural, catalog.group(kind, scope));
            let outcome = match upjet_webhook::migrate(&client, &name, &kind.version).await? {
                None => "not installed".into(),
                Some(done) if done.retired.is_empty() => {
                    format!("already stored in {}", kind.version)
                }
                Some(done) => {
                    format!(
                        "rewrote {} in {}, retired {}",
                        done.objects,
                        kind.version,
                        done.retired.join(", ")
                    )
                }
            };
            program::print(&format!("{name}: {outcome}\n"))?;
        }
        Ok(())
    }
}

/// `objects` as a YAML stream. Each is dropped once it is text, which saves much memory for a
/// provider with thousands of kinds.
pub(super) fn to_stream(
    objects: impl Iterator<Item = Result<Json, upjet_crd::CrdError>>,
) -> Result<String, SetupError> {
    objects
        .map(|object| Ok(format!("---\n{}", yaml::to_string(&[object?])?)))
        .collect()
}
