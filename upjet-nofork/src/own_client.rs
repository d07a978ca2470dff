//! Applies a kind's settings and hooks around a client that the author wrote.

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Applied, Change, Connecter, Credentials, Desired, Error, ExternalClient, Hooks, Instance, Kind,
    Lookup, Naming, Observation, Origin, Outcome, Path, Pattern, Plan, Result, Schema, Session,
    Value, settings::LateInit,
};

use crate::{config::Wanted, describe::describe, naming};

/// Wraps an author's connecter. Its clients get the configuration that a Terraform provider would
/// get, and what they observe passes through the same settings and hooks.
pub struct OwnConnecter {
    kind: Arc<Kind>,
    inner: Arc<dyn Connecter>,
}

struct OwnClient {
    kind: Arc<Kind>,
    hooks: Hooks,
    inner: Box<dyn ExternalClient>,
    /// The name that the `lookup` hook found, until the object has it.
    found_name: Option<String>,
    /// The arguments for an update of the resource as it was last observed.
    update_config: Option<Value>,
}

/// What the author's client is asked for.
struct Request {
    /// Its `for_provider` is the whole configuration.
    desired: Desired,
    /// The fields that apply at creation only.
    held: Vec<Pattern>,
}

impl OwnConnecter {
    /// Serves `kind` through the clients of `inner`.
    pub fn new(kind: Arc<Kind>, inner: Arc<dyn Connecter>) -> Self {
        Self { kind, inner }
    }
}

#[async_trait]
impl Connecter for OwnConnecter {
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>> {
        let hooks = self.kind.hooks.for_config(&desired.credentials).await?;
        let request = Request::new(&self.kind, &hooks, desired.clone())?;
        Ok(Box::new(OwnClient {
            kind: self.kind.clone(),
            hooks,
            inner: self.inner.connect(&request.desired).await?,
            found_name: None,
            update_config: None,
        }))
    }

    fn forget(&self, uid: &str) {
        self.inner.forget(uid);
    }

    fn retire(&self, credentials: &Credentials) {
        self.kind.hooks.retire(credentials);
        self.inner.retire(credentials);
    }
}

#[async_trait]
impl ExternalClient for OwnClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        self.update_config = None;
        let mut request = self.request(desired)?;
        if desired.origin == Origin::Interrupted && request.desired.external_name.is_none() {
            let config = request.desired.for_provider;
            let lookup = Lookup::new(desired.object.clone(), config, Arc::new(NoPlugin));
            self.found_name = self.hooks.lookup(lookup).await?;
            request = self.request(desired)?;
        }
        let mut seen = self.inner.observe(&request.desired).await?;
        if !seen.exists() {
            return Ok(seen);
        }
        if seen.incomplete {
            // The fields that apply only at creation have yet to apply.
            request.held.clear();
        }
        self.name(&request.desired, &mut seen)?;
        self.late_init(&request, &mut seen);
        self.update_config = Some(self.compare(&request, &mut seen)?);
        let state = std::mem::take(&mut seen.state);
        describe(&self.kind, &self.hooks, desired, state, seen)
    }

    async fn prepare_create(&mut self, desired: &Desired) -> Result<()> {
        let request = self.request(desired)?;
        self.inner.prepare_create(&request.desired).await
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        let request = self.request(desired).map_err(Error::nothing_created)?;
        let mut outcome = self.inner.create(&request.desired).await?;
        if self.kind.settings.external_name.naming() != Naming::Assigned {
            outcome.external_name = outcome.external_name.or(request.desired.external_name);
        }
        Ok(outcome)
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        let mut desired = self.request(desired)?.desired;
        if let Some(config) = self.update_config.take() {
            desired.for_provider = config;
        }
        self.inner.update(&desired).await
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        let request = self.request(desired)?;
        self.inner.delete(&request.desired).await
    }

    fn renew(&mut self, failure: &Error) -> bool {
        self.inner.renew(failure)
    }

    fn take_warnings(&mut self) -> Vec<upjet_core::Warning> {
        self.inner.take_warnings()
    }
}

impl Request {
    fn new(kind: &Kind, hooks: &Hooks, mut desired: Desired) -> Result<Self> {
        let Wanted { config, held } = Wanted::new(kind, hooks, &desired)?;
        let name = desired.external_name.as_deref();
        desired.id = naming::id(kind, hooks, &desired, name, &config)?;
        if desired.external_name.is_none() {
            // Only a template of the arguments gives an ID without a name, and that is the name.
            desired.external_name.clone_from(&desired.id);
        }
        desired.for_provider = config;
        Ok(Self { desired, held })
    }
}

impl OwnClient {
    fn request(&self, desired: &Desired) -> Result<Request> {
        let mut desired = desired.clone();
        if desired.external_name.is_none() {
            desired.external_name.clone_from(&self.found_name);
        }
        Request::new(&self.kind, &self.hooks, desired)
    }

    /// Gives `seen` its external name if the client has not, and puts that in the field for it.
    fn name(&self, desired: &Desired, seen: &mut Observation) -> Result<()> {
        let strategy = &self.kind.settings.external_name;
        let field = strategy.argument.as_ref().or(strategy.attribute.as_ref());
        let mut name = seen.external_name.take().or(desired.external_name.clone());
        if name.is_none() {
            name = self.hooks.external_name(&seen.state)?;
        }
        if let Some(field) = field {
            match (&name, seen.state.get(field).to_text()) {
                (Some(name), None) => seen.state.insert(field, name.as_str()),
                (None, observed) => name = observed,
                (Some(_), Some(_)) => {}
            }
        }
        seen.external_name = name;
        Ok(())
    }

    /// Settles which observed values are copied into the spec.
    fn late_init(&self, request: &Request, seen: &mut Observation) {
        if let Some(offered) = &mut seen.late_init {
            offered.retain(|(path, value)| {
                let is_held = request.held.iter().any(|held| held.covers(path));
                !is_held && self.hooks.late_init(path, value)
            });
        } else if request.desired.late_init && self.kind.settings.late_init == LateInit::All {
            let values = upjet_diff::late_init_candidates(
                &self.kind,
                &self.hooks,
                &request.desired.for_provider,
                &seen.state,
                &request.held,
                &[],
            );
            let is_copied =
                |changed: &Path| values.iter().any(|(path, _)| changed.starts_with(path));
            seen.changes.retain(|change| !is_copied(&change.path));
            seen.late_init = Some(values);
        }
    }

    /// Drops the client's changes that are no reason to update. Returns the arguments for an
    /// update, in which the fields that apply only at creation have their observed values.
    fn compare(&self, request: &Request, seen: &mut Observation) -> Result<Value> {
        let block = self.kind.schema.block();
        let asked = &request.desired.for_provider;
        let mut config = asked.clone();
        upjet_diff::hold(block, &mut config, &seen.state, &request.held);
        upjet_diff::keep_equal_json(&mut config, &seen.state, &self.kind.settings.json_fields);

        let reported: Vec<Path> = seen.changes.iter().map(|it| it.path.clone()).collect();
        // A client may compare a whole map, of which only some keys are held.
        seen.changes.retain_mut(|change| {
            let enforced = config.at(&change.path);
            if enforced == asked.at(&change.path) {
                return true;
            }
            change.to = enforced.clone();
            change.from != change.to
        });
        upjet_diff::filter(block, &mut seen.changes, &config, &request.held);
        self.hooks
            .custom_diff(&mut seen.changes, &seen.state, &config)?;

        if let Some(replacement) = &mut seen.replacement
            && !replacement.paths.is_empty()
        {
            let remaining = |path: &Path| {
                let mut changes = seen.changes.iter();
                changes.any(|change: &Change| overlap(&change.path, path))
            };
            replacement.paths.retain(|path| {
                let was_dropped = reported.iter().any(|it| overlap(it, path)) && !remaining(path);
                !was_dropped && !request.held.iter().any(|held| held.covers(path))
            });
            if replacement.paths.is_empty() {
                seen.replacement = None;
            }
        }
        Ok(config)
    }
}

/// Whether one path is the other or lies inside it.
fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

/// The session of a [`Lookup`] for a kind that has no Terraform provider. Every call fails.
struct NoPlugin;

fn no_plugin<T>() -> Result<T> {
    Err(Error::new(
        "a kind with its own client has no Terraform provider to ask",
    ))
}

#[async_trait]
impl Session for NoPlugin {
    async fn validate(&self, _: &Schema, _: &Value) -> Result<()> {
        no_plugin()
    }

    async fn upgrade_state(&self, _: &Schema, _: i64, _: &serde_json::Value) -> Result<Value> {
        no_plugin()
    }

    async fn read(&self, _: &Schema, _: &Instance) -> Result<Instance> {
        no_plugin()
    }

    async fn plan(&self, _: &Schema, _: &Instance, _: &Value, _: &Value) -> Result<Plan> {
        no_plugin()
    }

    async fn apply(&self, _: &Schema, _: &Value, _: &Instance, _: &Value) -> Applied {
        no_plugin::<Instance>().into()
    }
}
