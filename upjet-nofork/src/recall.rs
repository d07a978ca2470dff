//! Finds the state to read a resource with. In order of trust: the cache, the stored state, the object's status,
//! the provider's importer, and the configuration.

use std::sync::Arc;

use upjet_core::{
    Desired, Error, Instance, Kind, Lookup, Origin, Purpose, Result, Stored, Template, Value, json,
};
use upjet_state::{Cached, Record};

use super::{NoForkClient, config::Wanted, identity, incarnation, naming, takeover};

pub(super) struct Recalled {
    /// Its state is null if there is no resource to look for.
    pub instance: Instance,
    pub cached: Option<Arc<Cached>>,
    /// False if the stored state is lost and this only stands in for it. It must then not take its place, for a
    /// restore may yet bring it back.
    pub whole: bool,
}

impl NoForkClient {
    pub(super) async fn recall(&mut self, desired: &Desired, wanted: &Wanted) -> Result<Recalled> {
        let lost = self.load_record(desired);
        let is_current = |cached: &Arc<Cached>| {
            cached.incarnation == incarnation(desired)
                && (self.name.is_empty() || *cached.external_name == self.name)
        };
        if let Some(cached) = self
            .shared
            .cache
            .get(&desired.object.metadata.uid)
            .filter(is_current)
        {
            self.name = cached.external_name.to_string();
            return Ok(Recalled {
                instance: cached.instance(self.schema())?,
                cached: Some(cached),
                whole: true,
            });
        }
        let instance = Box::pin(self.rebuild(desired, wanted, lost.as_deref())).await?;
        Ok(Recalled {
            instance,
            cached: None,
            whole: lost.is_none(),
        })
    }

    async fn rebuild(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
        lost: Option<&str>,
    ) -> Result<Instance> {
        let deleting = desired.purpose == Purpose::Delete;
        let version = self.schema().version();
        if let Some(newer) = self
            .record
            .as_ref()
            .map(|record| record.schema_version)
            .filter(|stored| *stored > version)
        {
            if !deleting {
                return Err(Error::new(format!(
                    "a later Terraform provider stored this state (schema version {newer}, not {version}); go back to it"
                )));
            }
            self.record = None;
        }
        if let Some((record, state)) = self
            .record
            .as_ref()
            .and_then(|record| Some((record, record.state.as_ref()?)))
        {
            match self.load_state(record.schema_version, state).await {
                Err(error) if deleting && !error.is_uncertain() => {}
                state => return Ok(record.instance(state?)),
            }
        }
        let kind = self.shared.kind.clone();
        if kind.logical || kind.settings.persist_state {
            let existed = desired.origin == Origin::Created
                || (desired.origin == Origin::Untried && self.has_been_ready(desired));
            let pointed_elsewhere =
                matches!(desired.stored, Stored::Found(_)) && self.record.is_none();
            let missing = (existed && kind.logical && !pointed_elsewhere)
                .then_some("the object has no stored state");
            match lost.or(missing) {
                Some(_) if deleting && kind.logical => return Ok(Instance::default()),
                Some(why) if !deleting => return Err(state_is_lost(why)),
                _ => {}
            }
        }
        if kind.logical {
            // Any state would read as present, so only an import that the user asks for is tried.
            let named = desired.object.external_name().filter(|_| {
                matches!(desired.origin, Origin::Untried | Origin::Created) && !deleting
            });
            return match named
                .filter(|_| kind.settings.external_name.naming() != upjet_core::Naming::Chosen)
            {
                Some(id) => self.session.import(self.schema(), id).await,
                None => Ok(Instance::default()),
            };
        }
        self.rebuild_by_id(desired, wanted).await
    }

    async fn rebuild_by_id(&mut self, desired: &Desired, wanted: &Wanted) -> Result<Instance> {
        if let Some(instance) = self.rebuild_from_status(desired, wanted).await {
            return Ok(instance);
        }
        let kind = self.shared.kind.clone();
        if self.name.is_empty() && desired.origin == Origin::Interrupted {
            self.name = self.lookup(desired, wanted).await?.unwrap_or_default();
        }
        let name = Some(self.name.as_str()).filter(|name| !name.is_empty());
        let id = match &self.record {
            Some(record) => Some(record.id().to_owned()),
            None if self.identity(desired).skips_search(&kind, desired) => None,
            None => naming::id(&kind, desired, name, &wanted.config)?,
        };
        let Some(id) = id else {
            return Ok(Instance::default());
        };
        // What we applied ourselves is better known from the configuration: an importer misses what cannot be read.
        let applied = self.record.as_ref().filter(|record| {
            !record.incomplete && record.applied.as_ref() == Some(&super::asked_for(&kind, desired))
        });
        if applied.is_none() {
            match self.session.import(self.schema(), &id).await {
                Ok(mut stub) if !stub.state.is_null() => {
                    takeover::assume_secrets(&kind, desired, &wanted.config, &mut stub.state);
                    return Ok(located(&kind, stub, wanted));
                }
                Err(error) if error.is_uncertain() => return Err(error),
                // There is no importer, or it wants another form of ID, or it has looked and found nothing.
                _ => {}
            }
        }
        let mut state = wanted.config.clone();
        for (path, _) in kind.layout.sensitive_values(&wanted.config) {
            state.put(&path, Value::Null);
        }
        takeover::assume_secrets(&kind, desired, &wanted.config, &mut state);
        if let Some((attribute, name)) = kind.settings.external_name.attribute.as_ref().zip(name) {
            state.insert(attribute, name);
        }
        state.insert("id", id);
        kind.schema.block().complete(&mut state);
        Ok(self
            .record
            .as_ref()
            .map_or_else(Record::default, Clone::clone)
            .instance(state))
    }

    /// The state that the status shows, if that is of this resource.
    async fn rebuild_from_status(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
    ) -> Option<Instance> {
        let kind = self.shared.kind.clone();
        let mut state = kind
            .layout
            .read_status(&desired.object.status().at_provider);
        let id = state.get("id").to_text()?;
        let name = naming::of(&kind, desired, &state).ok()?;
        let uncertain = kind.settings.external_name.uncertain;
        let is_ours = match &self.record {
            Some(record) => record.id() == id,
            // The status is of the resource before, once another create has begun.
            None => {
                matches!(desired.origin, Origin::Untried | Origin::Created)
                    && (self.name.is_empty()
                        || self.name == name
                        || (uncertain && identity::goes_by(&state, &self.name)))
            }
        };
        is_ours.then_some(())?;
        // An installed CRD may keep the name out of the status.
        if let Some(argument) = kind
            .settings
            .external_name
            .argument
            .as_ref()
            .filter(|it| state.get(it).is_null())
        {
            state.insert(argument, wanted.config.get(argument).clone());
        }
        takeover::drop_absent_blocks(&mut state, &wanted.config);
        takeover::assume_secrets(&kind, desired, &wanted.config, &mut state);
        kind.schema.block().complete(&mut state);
        let record = self.record.clone().unwrap_or_default();
        if self.record.is_some() && record.schema_version < kind.schema.version() {
            // The status has the new shape already, so an upgrade that fails on it was not needed.
            state = self
                .load_state(record.schema_version, &json::to_state(&state))
                .await
                .unwrap_or(state);
        }
        Some(record.instance(state))
    }

    async fn load_state(&self, version: i64, stored: &serde_json::Value) -> Result<Value> {
        let schema = self.schema();
        // SDKv2's upgrade rounds large numbers, so it is called only when needed.
        let mut state = match json::from_state(schema.ty(), stored) {
            Ok(state) if version == schema.version() => state,
            _ => self.session.upgrade_state(schema, version, stored).await?,
        };
        schema.block().complete(&mut state);
        if state.is_null() {
            Err(state_is_lost("it is empty"))
        } else {
            Ok(state)
        }
    }

    fn has_been_ready(&self, desired: &Desired) -> bool {
        desired.purpose != Purpose::Report
            && desired.object.status().at_provider.get("id").is_some()
    }

    /// The external name of what an interrupted create made, if there is proof.
    async fn lookup(&self, desired: &Desired, wanted: &Wanted) -> Result<Option<String>> {
        let kind = self.kind();
        let found = (kind.hooks.lookup)(Lookup::new(
            desired.object.clone(),
            wanted.config.clone(),
            self.session.clone(),
        ))
        .await?;
        let Some((query, schema)) = kind
            .settings
            .lookup
            .as_ref()
            .zip(self.shared.lookup_schema.as_ref())
            .filter(|_| found.is_none())
        else {
            return Ok(found);
        };
        let variables = naming::Variables {
            desired,
            name: None,
            values: &wanted.config,
        };
        let arguments =
            Template::render_json(query.arguments.clone().into_iter().collect(), &|name| {
                variables.get(name)
            })?;
        let mut config = json::from_block(schema.block(), &arguments)?;
        schema.block().complete(&mut config);
        match self.session.read_data_source(schema, &config).await {
            Ok(result) => Ok(match result.get(&query.attribute) {
                found if found.elements().len() == 1 => found.elements()[0].to_text(),
                found => found.to_text(),
            }),
            Err(error) => {
                // Many data sources report no match as an error. Either way there is no proof.
                let error = self.redact(desired, &error, &Value::Null);
                tracing::warn!(%error, "the lookup found nothing");
                Ok(None)
            }
        }
    }
}

/// An importer knows only the ID, and fills in defaults for the rest of what locates a resource, such as its region.
fn located(kind: &Kind, mut stub: Instance, wanted: &Wanted) -> Instance {
    for member in kind
        .layout
        .members
        .iter()
        .filter(|member| member.identifier)
    {
        let (name, given) = (
            &member.terraform_name,
            wanted.config.get(&member.terraform_name),
        );
        let optional = kind
            .schema
            .block()
            .fields
            .get(name)
            .is_some_and(|field| field.optional);
        if optional && !given.is_null() && stub.state.get(name) != given {
            stub.state.insert(name, given.clone());
            stub.identity = None;
        }
    }
    stub
}

fn state_is_lost(why: &str) -> Error {
    Error::new(format!(
        "the stored state is lost ({why}), and this resource cannot be rebuilt without it. \
         Restore it from a backup, or delete this object and create it again to get a new resource"
    ))
}
