//! Finds the resources to import, by their IDs or through the provider's list.

use std::sync::Arc;

use serde_json::{Value as Json, json};
use upjet_core::{Desired, Error, Hooks, Kind, Listed, Naming, Provider, Result, Session, Value};
use upjet_nofork::or_absent;

use super::preview::{DryRun, error_of};
use crate::{
    cluster::provider_configs::ConfigKey,
    controller::Controller,
    lifecycle::conditions::Stage,
    reconcile::{client::Calls, inputs::InputReader},
};

/// A resource's external name and its essential arguments.
pub(super) struct Found {
    pub(super) external_name: String,
    pub(super) arguments: Value,
}

impl Found {
    /// What is the same when a resource is named twice.
    pub(super) fn key(&self) -> String {
        json!([
            self.external_name,
            upjet_core::json::to_plain(&self.arguments)
        ])
        .to_string()
    }
}

/// Finds resources of one kind, through one provider config.
pub(super) struct Finder<'a> {
    calls: Calls<'a>,
    desired: Desired,
    hooks: Hooks,
    session: Arc<dyn Session>,
}

impl<'a> Finder<'a> {
    /// `blank` gives the kind and the provider config.
    pub(super) async fn connect(
        controller: &'a Controller,
        blank: &'a DryRun<'a>,
        provider: &dyn Provider,
    ) -> Result<Self> {
        let object = blank.object();
        let config = ConfigKey::of(object.get())
            .ok_or_else(|| Error::new("there is no such kind of provider config"))?;
        let reader = InputReader {
            cluster: &controller.cluster,
            subscriptions: blank.subscriptions(),
            assumed_passwords: &[],
        };
        let desired = Desired::new(object.get().clone(), reader.credentials(&config).await?);
        let calls = controller.reconciler.calls(object);
        let connecting = async {
            let hooks = object
                .kind()
                .kind
                .hooks
                .for_config(&desired.credentials)
                .await?;
            Ok((hooks, provider.configure(&desired.credentials).await?))
        };
        let connected = calls.bounded(Stage::Connect, &desired, connecting).await;
        let (hooks, session) = connected.map_err(error_of)?;
        Ok(Self {
            calls,
            desired,
            hooks,
            session,
        })
    }

    async fn bounded<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = self
            .calls
            .bounded(Stage::Observe, &self.desired, call)
            .await;
        answer.map_err(error_of)
    }

    pub(super) async fn by_id(&self, id: String) -> Result<Found> {
        let kind = &self.calls.kind.kind;
        let read = async {
            let mut instance = or_absent(kind, self.session.import(&kind.schema, &id).await)?;
            if !instance.state.is_null() {
                instance = or_absent(kind, self.session.read(&kind.schema, &instance).await)?;
            }
            Ok(instance.state)
        };
        let state = self
            .bounded(read)
            .await
            .map_err(|error| about(&id, &error))?;
        if state.is_null() {
            let type_name = kind.type_name();
            return Err(Error::new(format!(
                "there is no {type_name} with the ID {id:?}"
            )));
        }
        let mut found = self.of_state(&state).map_err(|error| about(&id, &error))?;
        // In an ID such as `vpc-1@eu-west-1`, the rest says where the resource is. That belongs in
        // the spec.
        let mut rest = id.replacen(&found.external_name, "", 1);
        for (name, value) in self.locators(&state) {
            if rest.contains(value) {
                rest = rest.replacen(value, "", 1);
                found.arguments.insert(name, value);
            }
        }
        let is_plain = id.contains(&found.external_name) && !rest.contains(char::is_alphanumeric);
        if !is_plain && self.calls.kind.traits.naming != Naming::Chosen {
            found.external_name = id;
        }
        Ok(found)
    }

    /// Each resource that the provider lists when it is given `filter`.
    pub(super) async fn listed(&self, filter: &Json) -> Result<Vec<Result<Found>>> {
        let listing = self.session.list(&self.calls.kind.kind.schema, filter);
        let listed = self.bounded(listing).await?;
        Ok(listed.into_iter().map(|it| self.of_listed(it)).collect())
    }

    fn of_listed(&self, listed: Listed) -> Result<Found> {
        let state = &listed.instance.state;
        let mut found = self
            .of_state(state)
            .map_err(|error| about(&listed.label, &error))?;
        // The filter may have named another place than the provider config does.
        for (name, value) in self.locators(state) {
            found.arguments.insert(name, value);
        }
        if found.external_name.is_empty() {
            found.external_name = listed.label;
        }
        Ok(found)
    }

    fn of_state(&self, state: &Value) -> Result<Found> {
        let kind = &self.calls.kind.kind;
        Ok(Found {
            external_name: upjet_nofork::external_name(kind, &self.hooks, &self.desired, state)?,
            arguments: essential_arguments(kind, &self.hooks, state),
        })
    }

    fn locators<'s>(&'s self, state: &'s Value) -> impl Iterator<Item = (&'s str, &'s str)> {
        let names = self.calls.kind.locator_fields.iter();
        let locators = names.filter_map(|name| Some((name.as_str(), state.get(name).as_str()?)));
        locators.filter(|(_, value)| !value.is_empty())
    }
}

pub(super) fn about(name: &str, error: &Error) -> Error {
    Error::new(format!("cannot import {name:?}: {error}"))
}

/// The arguments without which the provider cannot even be asked about the others, zero values
/// included.
fn essential_arguments(kind: &Kind, hooks: &Hooks, state: &Value) -> Value {
    let arguments = upjet_diff::arguments(kind, hooks, state);
    let value = |name: &str| match arguments.get(name) {
        Value::Null => state.get(name).clone(),
        argument => argument.clone(),
    };
    let essential = kind
        .layout
        .members
        .iter()
        .filter(|member| member.required || member.identifier);
    Value::object(essential.map(|member| (&member.terraform_name, value(&member.terraform_name))))
}
