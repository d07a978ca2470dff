//! Makes a resource.

use upjet_core::{Desired, Error, Instance, Naming, Outcome, Result, Value};

use super::NoForkClient;
use crate::{config::Wanted, naming, planner::Planned, probe::Probe, resource::Resource};

impl NoForkClient {
    /// Plans the create that comes next, so that a spec which the provider refuses begins none.
    pub(super) async fn keep_plan_of_create(&mut self, desired: &Desired) -> Result<()> {
        let planned = self.plan_create(desired).await?;
        // Knowing this now spares the new resource's binding a second write.
        if !self.kind.logical && self.facts.take_first_create() {
            let mut imagined = Instance::new(planned.plan.planned.state.clone());
            imagined.state.forget_unknowns();
            if self.kind.schema.block().fields.contains_key("id")
                && imagined.state.get("id").is_null()
            {
                imagined.state.insert("id", "not-created-yet");
            }
            self.warnings.extend(self.session.take_warnings());
            let probe = Probe {
                instance: &imagined,
                ..self.probe(desired)
            };
            Box::pin(probe.learn_forcing_arguments(&planned.config)).await;
            self.drop_warnings_of_probes();
        }
        self.planned = Some(planned);
        Ok(())
    }

    pub(super) async fn apply_create(&mut self, desired: &Desired) -> Result<Outcome> {
        let planned = match self.planned.take() {
            Some(planned) => planned,
            None => self
                .plan_create(desired)
                .await
                .map_err(Error::nothing_created)?,
        };
        let mut applied = self
            .session
            .apply(
                &self.kind.schema,
                &Value::Null,
                &planned.plan.planned,
                &planned.config,
            )
            .await;
        let state = &mut applied.instance.state;
        let error = applied
            .error
            .map(|error| self.redact(desired, &error, state));
        if state.is_null() {
            return Err(match error {
                Some(error) if error.is_uncertain() => error,
                // Terraform's contract: a provider returns the state of whatever it made.
                Some(error) => error.nothing_created(),
                None => {
                    Error::new("the provider returned no state for the new resource").uncertain()
                }
            });
        }

        // From here on nothing may fail, or the resource's ID would be lost.
        state.forget_unknowns();
        let name = match (
            self.kind.settings.external_name.naming(),
            &desired.external_name,
        ) {
            (Naming::Chosen, Some(name)) => name.clone(),
            _ => naming::of_new_resource(&self.kind, &self.hooks, desired, state),
        };
        self.resource = Resource {
            instance: applied.instance,
            name: name.clone(),
            incomplete: error.is_some(),
            ..Resource::default()
        };
        // Even a create that failed half way has applied the fields that force replacement.
        let mut outcome = self.outcome(desired, true, error);
        outcome.external_name = Some(name);
        Ok(outcome)
    }

    async fn plan_create(&self, desired: &Desired) -> Result<Planned> {
        self.planner()
            .plan_create(&Wanted::new(&self.kind, &self.hooks, desired)?)
            .await
    }
}
