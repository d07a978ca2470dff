//! Resolves `...Ref`, `...Refs` and `...Selector` fields, and saves the result in the spec.

use serde_json::json;
use upjet_core::{Error, managed::Spec};

use super::{Halt, Pass, Stage};
use crate::{
    references::{Resolution, Resolver},
    store::{Store, Uid},
};

const MANAGER: &str = "managed.crossplane.io/api-simple-reference-resolver";
/// A cycle longer than this is reported as a plain wait.
const MAX_CYCLE: usize = 32;

impl Pass<'_> {
    pub(super) async fn resolve_references(&mut self, spec: &mut Spec) -> Result<(), Halt> {
        let Resolution {
            changed, errors, ..
        } = self.resolve_in_store(spec);
        if changed {
            let mut patch = json!({"spec": {"forProvider": spec.for_provider}});
            if !spec.init_provider.is_null() {
                patch["spec"]["initProvider"] = spec.init_provider.clone();
            }
            self.patch_as(MANAGER, patch)
                .await
                .map_err(Halt::from_write)?;
        }
        match errors.is_empty() {
            true => Ok(()),
            false => Err(Stage::Resolve.failed()(Error::new(format!(
                "cannot resolve references: {}",
                errors.join("; ")
            )))),
        }
    }

    pub(super) fn resolve_in_store(&mut self, spec: &mut Spec) -> Resolution {
        let engine = self.engine;
        // Subscribing under the store's lock means that no change of a target slips in between.
        let mut store = engine.store.lock();
        let mut resolution =
            Resolver::new(&engine.catalog, &store, self.table.id, &self.object).resolve(spec);
        resolution
            .topics
            .iter()
            .for_each(|topic| self.depend_on(*topic));
        if let Some(entry) = store.get_mut(&self.uid) {
            entry.awaits = resolution.awaits.clone();
        }
        resolution.errors.extend(
            resolution
                .awaits
                .as_ref()
                .and_then(|_| cycle(&store, &self.uid)),
        );
        resolution
    }
}

/// The objects that wait for each other in a ring through `start`, if there are any.
fn cycle(store: &Store, start: &Uid) -> Option<String> {
    let chain = std::iter::successors(store.get(start), |entry| store.get(entry.awaits.as_ref()?))
        .take(MAX_CYCLE);
    let mut names = Vec::new();
    for entry in chain {
        names.push(entry.object.metadata.name.as_str());
        if entry.awaits.as_ref() == Some(start) {
            return Some(format!(
                "the references form a cycle: {} -> {}",
                names.join(" -> "),
                names[0]
            ));
        }
    }
    None
}
