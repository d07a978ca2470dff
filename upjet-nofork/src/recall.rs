//! Rebuilds the state to read a resource with, when the cache has none. In order of trust, it
//! comes from the stored state, the object's status, the provider's importer or the configuration.

use std::sync::Arc;

use serde_json::json;
use upjet_core::{
    Desired, Error, Hooks, Instance, Kind, Lookup, Naming, Origin, Purpose, Result, Schema, Search,
    Session, Template, Value, json,
};
use upjet_state::Record;

use crate::{
    naming,
    probe::put_locators,
    redaction,
    resource::{Resource, Source, spec_fingerprints},
    status,
};

/// All that a state is rebuilt from.
pub(crate) struct Recall<'a> {
    pub kind: &'a Kind,
    pub hooks: &'a Hooks,
    pub session: &'a Arc<dyn Session>,
    pub lookup_schema: Option<&'a Schema>,
    pub desired: &'a Desired,
    pub config: &'a Value,
}

impl Recall<'_> {
    /// The instance to read `resource` with; its state is null if there is none to look for. A
    /// name that a lookup finds is put in `resource`.
    pub(crate) async fn rebuild(&self, resource: &mut Resource) -> Result<Instance> {
        if let Some(instance) = self.stored_instance(resource).await? {
            return Ok(instance);
        }
        if let Some(record) = &resource.record
            && self.desired.search == Search::ById
            && self.session.upgrades_partial_state()
            && record.schema_version < self.kind.schema.version()
        {
            return self.upgraded_partial_instance(record).await;
        }
        match &self.desired.search {
            Search::Skip => Ok(Instance::default()),
            Search::StateLost(why) => Err(state_is_lost(why)),
            Search::Import => self.session.import(&self.kind.schema, &resource.name).await,
            Search::ByStatus => Ok(self.instance_in_status(resource).await.unwrap_or_default()),
            _ => match self.instance_in_status(resource).await {
                Some(instance) => Ok(instance),
                None => self.instance_by_id(resource).await,
            },
        }
    }

    /// The state in the record, if it has one. One that cannot be used never blocks a deletion.
    async fn stored_instance(&self, resource: &mut Resource) -> Result<Option<Instance>> {
        let Some(record) = &resource.record else {
            return Ok(None);
        };
        let deleting = self.desired.purpose == Purpose::Delete;
        let stored_version = record.schema_version;
        let version = self.kind.schema.version();
        if stored_version > version {
            if deleting {
                resource.record = None;
                return Ok(None);
            }
            return Err(Error::new(format!(
                "a later Terraform provider stored this state (schema version {stored_version}, \
                 not {version}); go back to it"
            )));
        }
        let Some(state) = &record.state else {
            return Ok(None);
        };
        match self.upgraded(stored_version, state).await {
            Ok(state) => Ok(Some(record.instance(state))),
            Err(error) if deleting && !error.is_uncertain() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The upgraded state of a resource of which only the record and perhaps the status are left.
    async fn upgraded_partial_instance(&self, record: &Record) -> Result<Instance> {
        let status = self.desired.object.status().at_provider;
        let has_status = status["id"] == record.id();
        let mut partial = if has_status {
            status::earlier_state(self.kind, &status)
        } else {
            json!({"id": record.id()})
        };
        let strategy = &self.kind.settings.external_name;
        if let Some(field) = strategy.argument.as_ref().or(strategy.attribute.as_ref())
            && partial[field].is_null()
        {
            partial[field] = record.name.as_str().into();
        }
        let mut state = self.upgraded(record.schema_version, &partial).await?;

        // If we applied this very spec, it tells the arguments that a Read may not return.
        let spec = spec_fingerprints(self.kind, self.desired);
        if !has_status && !record.incomplete && record.applied.as_ref() == Some(&spec) {
            let applied = self.state_from_config(record.id().into(), None);
            for (name, value) in applied.entries().into_iter().flatten() {
                if state.get(name).is_null() {
                    state.insert(name, value.clone());
                }
            }
        }
        Ok(record.instance(state))
    }

    /// The state that the object's status shows, if that is of this resource.
    async fn instance_in_status(&self, resource: &Resource) -> Option<Instance> {
        let kind = self.kind;
        let mut state = status::state_of(kind, self.hooks, self.desired, resource)?;
        // An installed CRD may keep the name out of the status.
        if let Some(argument) = &kind.settings.external_name.argument
            && state.get(argument).is_null()
        {
            state.insert(argument, self.config.get(argument).clone());
        }
        status::drop_absent_blocks(&mut state, self.config);
        self.add_applied_secrets(&mut state);
        kind.schema.block().complete(&mut state);
        let Some(record) = &resource.record else {
            return Some(Instance::new(state));
        };
        if record.schema_version < kind.schema.version() {
            // The status has the new shape already, so an upgrade that fails on it was not needed.
            let upgraded = self
                .upgraded(record.schema_version, &json::to_state(&state))
                .await;
            state = upgraded.unwrap_or(state);
        }
        Some(record.instance(state))
    }

    async fn instance_by_id(&self, resource: &mut Resource) -> Result<Instance> {
        if resource.name.is_empty() && self.desired.origin == Origin::Interrupted {
            resource.name = self.lookup().await?.unwrap_or_default();
        }
        let name = Some(resource.name.as_str()).filter(|name| !name.is_empty());
        if let (None, Some(name)) = (&resource.record, name)
            && self.desired.origin != Origin::Created
            && naming::id_has_outputs(self.kind)
        {
            let imported = self.imported(name).await?;
            resource.source = Source::Importer;
            return Ok(imported.unwrap_or_default());
        }
        let id = match &resource.record {
            Some(record) => Some(record.id().to_owned()),
            None => naming::id(self.kind, self.hooks, self.desired, name, self.config)?,
        };
        let Some(id) = id else {
            return Ok(Instance::default());
        };

        // An importer misses the arguments that cannot be read back. If we applied this very
        // spec, the configuration is the better source.
        let spec = spec_fingerprints(self.kind, self.desired);
        let spec_is_applied = !resource.incomplete && resource.applied() == Some(&spec);
        if !spec_is_applied && let Some(imported) = self.imported(&id).await? {
            resource.source = Source::Importer;
            return Ok(imported);
        }
        let mut state = self.state_from_config(id, name);
        let may_exist = resource.record.is_some()
            || self.kind.settings.external_name.naming() == Naming::Assigned;
        if may_exist && self.desired.purpose == Purpose::Manage {
            self.normalize(&mut state).await?;
        }
        if let Some(record) = &resource.record {
            return Ok(record.instance(state));
        }
        if self.desired.origin != Origin::Interrupted {
            resource.source = Source::Spec;
        }
        Ok(Instance::new(state))
    }

    /// `None` if there is no importer, or it wants another form of ID, or it found nothing.
    async fn imported(&self, id: &str) -> Result<Option<Instance>> {
        match self.session.import(&self.kind.schema, id).await {
            Ok(mut stub) if !stub.state.is_null() => {
                self.add_applied_secrets(&mut stub.state);
                put_locators(self.kind, self.desired, self.config, &mut stub);
                Ok(Some(stub))
            }
            Err(error) if error.is_uncertain() => Err(error),
            _ => Ok(None),
        }
    }

    fn state_from_config(&self, id: String, name: Option<&str>) -> Value {
        let mut state = self.config.clone();
        for (path, _) in self.kind.layout.sensitive_values(self.config) {
            state.put(&path, Value::Null);
        }
        self.add_applied_secrets(&mut state);
        if let Some(attribute) = &self.kind.settings.external_name.attribute
            && let Some(name) = name
        {
            state.insert(attribute, name);
        }
        for (name, value) in &self.desired.bound_locators {
            if self.desired.locator_fields.contains(name) {
                state.insert(name, value.as_str());
            }
        }
        state.insert("id", id);
        self.kind.schema.block().complete(&mut state);
        state
    }

    /// Writes the arguments in `state` as the provider stores them, which a plan shows. A Read may
    /// leave `www.example.org.` as it is, and the next plan would then want the dot removed.
    async fn normalize(&self, state: &mut Value) -> Result<()> {
        let (schema, mut config) = (&self.kind.schema, self.config.clone());
        schema.block().complete(&mut config);
        // A plugin may crash when it plans what it would not accept.
        let planning = async {
            self.session.validate(schema, &config).await?;
            let proposed = upjet_diff::proposed_state(schema.block(), &Value::Null, &config);
            let nothing = Instance::default();
            self.session
                .plan(schema, &nothing, &proposed, &config)
                .await
        };
        let planned = match planning.await {
            Ok(plan) => plan.planned.state,
            Err(error) if error.is_uncertain() => return Err(error),
            Err(_) => return Ok(()),
        };
        for (name, given) in self.config.entries().into_iter().flatten() {
            let stored = planned.get(name);
            if given.as_str().is_some() && stored.as_str().is_some() && state.get(name) == given {
                state.insert(name, stored.clone());
            }
        }
        Ok(())
    }

    /// Copies the secret arguments into `state` if they count as applied, so that taking a
    /// resource over does not write them again.
    fn add_applied_secrets(&self, state: &mut Value) {
        if self.desired.secrets_are_applied {
            for (path, secret) in self.kind.layout.sensitive_values(self.config) {
                state.put(&path, secret.clone());
            }
        }
    }

    /// A state that was stored under the schema `version`, in today's schema.
    async fn upgraded(&self, version: i64, stored: &serde_json::Value) -> Result<Value> {
        let schema = &self.kind.schema;
        // SDKv2's upgrade rounds large numbers, so it is called only when needed.
        let mut state = match json::from_state(schema.ty(), stored) {
            Ok(state) if version == schema.version() => state,
            _ => self.session.upgrade_state(schema, version, stored).await?,
        };
        schema.block().complete(&mut state);
        if state.is_null() {
            return Err(state_is_lost("it is empty"));
        }
        Ok(state)
    }

    /// The external name of what an interrupted create made, by the kind's hook or its query.
    async fn lookup(&self) -> Result<Option<String>> {
        let object = self.desired.object.clone();
        let lookup = Lookup::new(object, self.config.clone(), self.session.clone());
        if let Some(name) = self.hooks.lookup(lookup).await? {
            return Ok(Some(name));
        }
        let Some((query, schema)) = self.kind.settings.lookup.as_ref().zip(self.lookup_schema)
        else {
            return Ok(None);
        };
        let variables = naming::Variables {
            desired: self.desired,
            name: None,
            values: self.config,
        };
        let templates = query.arguments.clone().into_iter().collect();
        let arguments = Template::render_json(templates, &|name| variables.get(name))?;
        let mut config = json::from_block(schema.block(), &arguments)?;
        schema.block().complete(&mut config);
        match self.session.read_data_source(schema, &config).await {
            Ok(result) => {
                let found = result.get(&query.attribute);
                Ok(match found.elements() {
                    [only] => only.to_text(),
                    _ => found.to_text(),
                })
            }
            Err(error) => {
                // Many data sources report no match as an error. Either way there is no proof.
                let error = redaction::of(self.kind, self.desired, &Value::Null).apply(&error);
                tracing::warn!(%error, "the lookup found nothing");
                Ok(None)
            }
        }
    }
}

fn state_is_lost(why: &str) -> Error {
    Error::new(format!(
        "the stored state is lost ({why}), and this resource cannot be rebuilt without it. \
         Restore it from a backup, or delete this object and create it again to get a new resource"
    ))
}
