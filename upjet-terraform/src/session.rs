//! Calls about resources, to one configured process.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::DropGuard;
use upjet_core::{
    Applied, Error, Identity, Instance, Listed, Plan, Result, Schema, Value, Warning, json, msgpack,
};

use crate::{
    connection::Connection,
    diagnostics, mirror,
    schema::Profile,
    wire::{self, DynamicValue, IdentityData, Method},
};

pub(crate) const CAPABILITIES: Option<wire::ClientCapabilities> = Some(wire::ClientCapabilities {
    write_only_attributes_allowed: true,
});

/// The most resources that one list may find.
const MAX_LISTED: usize = 10_000;

/// The right to call one process, shared by all its callers.
pub(crate) struct PluginSession {
    /// Its member of the pool.
    pub(crate) member: u64,
    pub(crate) connection: Arc<Connection>,
    pub(crate) profile: Arc<Profile>,
    pub(crate) began: Instant,
    /// When it is due to be replaced.
    pub(crate) deadline: Instant,
    /// Even those who hold it should make their next call elsewhere.
    pub(crate) is_replaced: AtomicBool,
    /// A Read, Plan or Apply has succeeded in it.
    pub(crate) has_worked: AtomicBool,
    /// Lets the process end when the last holder is done.
    pub(crate) _release: DropGuard,
}

/// A session, and where to put the warnings that it gives one caller.
#[derive(Clone, Copy)]
pub(crate) struct Calls<'a> {
    pub(crate) session: &'a PluginSession,
    pub(crate) warnings: &'a Mutex<Vec<Warning>>,
}

impl PluginSession {
    /// Whether one who holds it may make another call without asking the pool.
    pub(crate) fn is_current(&self) -> bool {
        !self.is_replaced.load(Ordering::Relaxed)
            && self.connection.is_open()
            && Instant::now() < self.deadline
    }
}

// These are the calls of [`upjet_core::Session`], which says what they mean.
impl Calls<'_> {
    pub(crate) async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        let request = wire::ValidateRequest {
            type_name: schema.name().into(),
            config: pack(schema, config)?,
            client_capabilities: CAPABILITIES,
        };
        let reply: wire::Diagnostics = self
            .session
            .connection
            .call(Method::VALIDATE, request)
            .await?;
        self.check(schema, reply.diagnostics)
    }

    pub(crate) async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &serde_json::Value,
    ) -> Result<Value> {
        // Given a state of a newer version, some plugins silently drop what they do not know.
        if version > schema.version() {
            return Err(Error::new(format!(
                "the state has schema version {version}, but this provider knows only {}; \
                 use a newer provider",
                schema.version()
            )));
        }
        let raw_state = Some(wire::RawState {
            json: serde_json::to_vec(state)?,
        });
        let request = wire::UpgradeRequest {
            type_name: schema.name().into(),
            version,
            raw_state,
        };
        let reply: wire::UpgradeResponse = self
            .session
            .connection
            .call(Method::UPGRADE, request)
            .await?;
        self.check(schema, reply.diagnostics)?;
        unpack(schema, reply.upgraded_state)
    }

    pub(crate) async fn read(&self, schema: &Schema, current: &Instance) -> Result<Instance> {
        let request = wire::ReadRequest {
            type_name: schema.name().into(),
            current_state: pack(schema, &current.state)?,
            private: current.private.clone(),
            client_capabilities: CAPABILITIES,
            current_identity: self.identity(schema, current),
        };
        let reply: wire::ReadResponse = self.session.connection.call(Method::READ, request).await?;
        self.check_work(schema, reply.diagnostics)?;
        self.instance(schema, reply.new_state, reply.private, reply.new_identity)
    }

    pub(crate) async fn plan(
        &self,
        schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan> {
        if config.is_null() && !self.session.profile.capabilities.plan_destroy {
            let mut planned = Instance::default();
            planned.private.clone_from(&prior.private);
            planned.identity.clone_from(&prior.identity);
            return Ok(Plan::new(planned, Vec::new()));
        }
        let request = wire::PlanRequest {
            type_name: schema.name().into(),
            prior_state: pack(schema, &prior.state)?,
            proposed_new_state: pack(schema, proposed)?,
            config: pack(schema, config)?,
            prior_private: prior.private.clone(),
            client_capabilities: CAPABILITIES,
            prior_identity: self.identity(schema, prior),
        };
        let reply: wire::PlanResponse = self.session.connection.call(Method::PLAN, request).await?;
        self.check_work(schema, reply.diagnostics)?;
        let paths = reply
            .requires_replace
            .into_iter()
            .map(|path| diagnostics::path(schema.ty(), path));
        let planned = self.instance(
            schema,
            reply.planned_state,
            reply.planned_private,
            reply.planned_identity,
        )?;
        Ok(Plan::new(planned, paths.collect()))
    }

    pub(crate) async fn apply(
        &self,
        schema: &Schema,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Applied {
        let reply = async {
            let request = wire::ApplyRequest {
                type_name: schema.name().into(),
                prior_state: pack(schema, prior)?,
                planned_state: pack(schema, &planned.state)?,
                config: pack(schema, config)?,
                planned_private: planned.private.clone(),
                planned_identity: self.identity(schema, planned),
            };
            self.session.connection.apply(request).await
        };
        match reply.await {
            Ok(reply) => self.applied(schema, reply),
            Err(error) => Err(error).into(),
        }
    }

    pub(crate) async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        let request = wire::ImportRequest {
            type_name: schema.name().into(),
            id: id.into(),
            client_capabilities: CAPABILITIES,
        };
        let reply: wire::ImportResponse = self
            .session
            .connection
            .call(Method::IMPORT, request)
            .await?;
        self.check_work(schema, reply.diagnostics)?;
        // An importer may add related resources of other types.
        let imported = reply
            .imported_resources
            .into_iter()
            .find(|resource| resource.type_name == schema.name());
        let imported = imported
            .ok_or_else(|| Error::new(format!("the import returned no {}", schema.name())))?;
        self.instance(schema, imported.state, imported.private, imported.identity)
    }

    pub(crate) async fn list(
        &self,
        schema: &Schema,
        filter: &serde_json::Value,
    ) -> Result<Vec<Listed>> {
        let PluginSession {
            connection,
            profile,
            ..
        } = self.session;
        let type_name = schema.name();
        let Some(filter_schema) = profile.list_filters.get(type_name) else {
            return Err(Error::new(format!(
                "the plugin cannot list {type_name}; give the IDs"
            )));
        };
        let block = filter_schema.block();
        let in_filter = |error: Error| {
            let names: Vec<_> = block.fields.keys().cloned().collect();
            Error::new(format!(
                "filter: {error} (it takes {})",
                mirror::list(&names)
            ))
        };
        let mut config = json::from_block(block, filter).map_err(in_filter)?;
        block.complete(&mut config);
        let request = wire::DataRequest {
            type_name: type_name.into(),
            config: pack(filter_schema, &config)?,
        };
        let reply: wire::Diagnostics = connection.call(Method::VALIDATE_LIST, request).await?;
        self.check(filter_schema, reply.diagnostics)
            .map_err(in_filter)?;

        let request = wire::ListRequest {
            type_name: type_name.into(),
            config: pack(filter_schema, &config)?,
            include_resource_object: true,
            limit: MAX_LISTED as i64 + 1,
        };
        let events: Vec<wire::ListEvent> = connection
            .stream(Method::LIST, request, MAX_LISTED + 1)
            .await?;
        if events.len() > MAX_LISTED {
            let problem = format!("there are more than {MAX_LISTED} of {type_name}; give a filter");
            return Err(Error::new(problem));
        }
        let mut found = Vec::new();
        for event in events {
            self.check_work(schema, event.diagnostic)?;
            // An event may hold nothing but a warning.
            if event.resource_object.is_some() {
                let mut listed = Listed::default();
                listed.label = event.display_name;
                listed.instance =
                    self.instance(schema, event.resource_object, Vec::new(), event.identity)?;
                found.push(listed);
            }
        }
        Ok(found)
    }

    pub(crate) async fn read_data_source(&self, schema: &Schema, config: &Value) -> Result<Value> {
        let request = || {
            pack(schema, config).map(|config| wire::DataRequest {
                type_name: schema.name().into(),
                config,
            })
        };
        let reply: wire::Diagnostics = self
            .session
            .connection
            .call(Method::VALIDATE_DATA, request()?)
            .await?;
        self.check(schema, reply.diagnostics)?;
        let reply: wire::DataResponse = self
            .session
            .connection
            .call(Method::READ_DATA, request()?)
            .await?;
        self.check_work(schema, reply.diagnostics)?;
        unpack(schema, reply.state)
    }

    /// Keeps the warnings among `diagnostics`, and fails with the others.
    fn check(&self, schema: &Schema, diagnostics: Vec<wire::Diagnostic>) -> Result<()> {
        let warnings = diagnostics::warnings(schema.ty(), &diagnostics);
        self.warnings.lock().extend(warnings);
        diagnostics::check(schema.ty(), diagnostics)
    }

    /// Like [`check`](Self::check), for a call that may need the backend.
    fn check_work(&self, schema: &Schema, diagnostics: Vec<wire::Diagnostic>) -> Result<()> {
        match self.check(schema, diagnostics) {
            Ok(()) => {
                self.session.has_worked.store(true, Ordering::Relaxed);
                Ok(())
            }
            Err(error) if diagnostics::is_throttling(&error) => Err(error),
            Err(error) => Err(error.of_stale_session()),
        }
    }

    /// The identity to send. One from another version of the identity schema is left out, and the
    /// next Read returns a fresh one.
    fn identity(&self, schema: &Schema, instance: &Instance) -> Option<IdentityData> {
        let identity = instance.identity.as_ref()?;
        if identity.version != self.session.profile.identity_version(schema) {
            return None;
        }
        let data = DynamicValue {
            msgpack: identity.packed.clone(),
            json: Vec::new(),
        };
        Some(IdentityData {
            identity_data: Some(data),
        })
    }

    fn instance(
        &self,
        schema: &Schema,
        state: Option<DynamicValue>,
        private: Vec<u8>,
        identity: Option<IdentityData>,
    ) -> Result<Instance> {
        const MSGPACK_NIL: u8 = 0xc0;
        let packed = identity
            .and_then(|identity| identity.identity_data)
            .map(|data| data.msgpack);
        let packed = packed.filter(|packed| !matches!(packed[..], [] | [MSGPACK_NIL]));
        let mut instance = Instance::new(unpack(schema, state)?);
        instance.private = private;
        instance.identity = packed
            .map(|packed| Identity::new(self.session.profile.identity_version(schema), packed));
        Ok(instance)
    }

    fn applied(&self, schema: &Schema, reply: wire::ApplyResponse) -> Applied {
        let error = self.check_work(schema, reply.diagnostics).err();
        let instance = match reply.new_state {
            None if error.is_some() => Ok(Instance::default()),
            state => self.instance(schema, state, reply.private, reply.new_identity),
        };
        match instance {
            // After a Stop, a null state does not prove that nothing was created: the cloud may
            // have carried out a request that the plugin stopped waiting for.
            Ok(instance)
                if instance.state.is_null() && self.session.connection.was_interrupted() =>
            {
                Applied::new(instance, error.map(Error::uncertain))
            }
            Ok(instance) => Applied::new(instance, error),
            // Something may have been created, and its ID is in the state that we cannot read.
            Err(unreadable) => {
                let mut failure = unreadable.uncertain();
                if let Some(error) = error {
                    failure = failure.and(error);
                }
                Err(failure).into()
            }
        }
    }
}

pub(crate) fn pack(schema: &Schema, value: &Value) -> Result<Option<DynamicValue>> {
    Ok(Some(DynamicValue {
        msgpack: msgpack::encode(schema.ty(), value)?,
        json: Vec::new(),
    }))
}

/// A missing state is an error, because reading it as null would say that the resource is gone.
fn unpack(schema: &Schema, state: Option<DynamicValue>) -> Result<Value> {
    let decode = || match state {
        Some(state) if !state.msgpack.is_empty() => msgpack::decode(schema.ty(), &state.msgpack),
        Some(state) if !state.json.is_empty() => {
            json::from_state(schema.ty(), &serde_json::from_slice(&state.json)?)
        }
        _ => Err(Error::new("it is missing")),
    };
    decode().map_err(|error| {
        Error::new(format!(
            "cannot read the state that the plugin returned: {error}"
        ))
    })
}
