//! Changes a resource in place.

use upjet_core::{Change, Desired, Error, Kind, Outcome, Result, Value, layout::Input};

use super::NoForkClient;
use crate::{config::Wanted, naming};

impl NoForkClient {
    pub(super) async fn apply_update(&mut self, desired: &Desired) -> Result<Outcome> {
        let planned = match self.planned.take() {
            Some(planned) => planned,
            None => {
                let wanted = Wanted::new(&self.kind, &self.hooks, desired)?;
                self.planner()
                    .plan_update(wanted.config, &wanted.held)
                    .await?
            }
        };
        let prior = self.resource.state();
        let mut applied = self
            .session
            .apply(
                &self.kind.schema,
                prior,
                &planned.plan.planned,
                &planned.config,
            )
            .await;
        let state = &mut applied.instance.state;
        let error = applied.error.map(|error| {
            let without_old_secrets = self.redact(desired, &error, prior);
            self.redact(desired, &without_old_secrets, state)
        });
        if state.is_null() {
            let no_state = || Error::new("the provider returned no state for the updated resource");
            return Err(error.unwrap_or_else(no_state));
        }
        if error.is_some() {
            revert_arguments(&self.kind, state, prior, &planned.changes);
        }
        let new_name = naming::after_update(
            &self.kind,
            &self.hooks,
            desired,
            &self.resource.name,
            prior,
            state,
        );
        state.forget_unknowns();

        // A restore may still bring back secrets that a stand-in lacks.
        let layout = &self.kind.layout;
        let lacks_secrets = self.resource.is_stand_in
            && layout.has_secrets
            && layout.sensitive_values(state).is_empty();
        self.resource.instance = applied.instance;
        self.resource.incomplete &= error.is_some();
        if let Some(name) = &new_name {
            self.resource.name.clone_from(name);
        }
        let mut outcome = Outcome::done();
        if lacks_secrets {
            outcome.error = error;
        } else {
            outcome = self.outcome(desired, error.is_none(), error);
        }
        outcome.external_name = new_name;
        Ok(outcome)
    }
}

/// Puts the prior values of the changed arguments back in the `state` of a failed update.
///
/// SDKv2 returns what it was asked for even when it fails. For an argument that cannot be read
/// back, such as a password, the failure would then pass for a success.
fn revert_arguments(kind: &Kind, state: &mut Value, prior: &Value, changes: &[Change]) {
    for change in changes {
        let mut members = kind.layout.members_along(&change.path);
        if members.all(|member| member.input != Input::None)
            && let Some(field) = change.path.first()
        {
            state.put(std::slice::from_ref(field), prior.step(field).clone());
        }
    }
}
