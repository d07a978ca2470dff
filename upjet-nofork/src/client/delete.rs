//! Destroys a resource.

use upjet_core::{Desired, Instance, Result, Value};

use super::NoForkClient;
use crate::{config::Wanted, unread};

impl NoForkClient {
    pub(super) async fn find_deletion_edits(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
    ) -> Result<()> {
        let edits = unread::deletion_edits(&self.probe(desired), &self.planner(), wanted).await;
        self.deletion_edits = match edits {
            // Without an answer, we might skip a final snapshot that the user has just asked for.
            Err(error) if error.is_uncertain() => return Err(error),
            // A spec that does not plan never blocks a deletion.
            edits => edits.ok().map(Box::new),
        };
        Ok(())
    }

    pub(super) async fn apply_delete(&mut self, desired: &Desired) -> Result<()> {
        let destroyed = self.destroy_as_edited(desired).await;
        destroyed.map_err(|error| self.redact(desired, &error, self.resource.state()))?;
        // Some resources still read as present, and a logical one always does. Caching a null
        // state makes the next observation take the destroy as proof.
        self.resource.instance = Instance::default();
        self.cache_state(desired, None)
    }

    /// Destroys the resource, with the edits of its spec that bear on that.
    async fn destroy_as_edited(&mut self, desired: &Desired) -> Result<()> {
        let edits = self.deletion_edits.take().unwrap_or_default();
        let prior = self.resource.state().clone();
        unread::apply(&self.kind, &mut self.resource, edits.local);
        match (self.destroy().await, edits.update) {
            (Err(refusal), Some(planned)) if desired.may_update && !refusal.is_uncertain() => {
                let applied = self
                    .session
                    .apply(
                        &self.kind.schema,
                        &prior,
                        &planned.plan.planned,
                        &planned.config,
                    )
                    .await;
                if let Some(error) = applied.error {
                    return Err(refusal.and(error));
                }
                if applied.instance.state.get("id") != prior.get("id") {
                    return Err(refusal);
                }
                self.resource.instance = applied.instance;
                self.resource.instance.state.forget_unknowns();
                self.destroy().await
            }
            (destroyed, _) => destroyed,
        }
    }

    async fn destroy(&self) -> Result<()> {
        let schema = &self.kind.schema;
        let prior = &self.resource.instance;
        let plan = self
            .session
            .plan(schema, prior, &Value::Null, &Value::Null)
            .await?;
        let applied = self
            .session
            .apply(schema, &prior.state, &plan.planned, &Value::Null)
            .await;
        applied.error.map_or(Ok(()), Err)
    }
}
