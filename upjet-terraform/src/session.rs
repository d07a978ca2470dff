//! Calls about resources, to a configured plugin.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_util::sync::DropGuard;
use upjet_core::{
    Applied, Error, Identity, Instance, Plan, Result, Schema, Session, Value, json, msgpack,
};

use crate::{
    connection::Connection,
    diagnostics::{self, check},
    schema::Profile,
    wire::{self, DynamicValue, IdentityData, Method},
};

pub(crate) const CAPABILITIES: Option<wire::ClientCapabilities> = Some(wire::ClientCapabilities {
    write_only_attributes: true,
});

/// The right to call one process, shared by all its callers.
pub(crate) struct PluginSession {
    pub(crate) connection: Arc<Connection>,
    pub(crate) profile: Arc<Profile>,
    /// Lets the process end when the last holder is done.
    pub(crate) _release: DropGuard,
}

#[async_trait]
impl Session for PluginSession {
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        let request = wire::ValidateRequest {
            type_name: schema.name().into(),
            config: pack(schema, config)?,
            capabilities: CAPABILITIES,
        };
        let reply: wire::Diagnostics = self.connection.call(Method::VALIDATE, request).await?;
        check(schema.ty(), reply.diagnostics)
    }

    async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &serde_json::Value,
    ) -> Result<Value> {
        // Some plugins accept a state from their future, and silently drop what they do not know.
        if version > schema.version() {
            return Err(Error::new(format!(
                "the state has schema version {version}, but this provider knows only {}; use a newer provider",
                schema.version()
            )));
        }
        let state = Some(wire::RawState {
            json: serde_json::to_vec(state)?,
        });
        let request = wire::UpgradeRequest {
            type_name: schema.name().into(),
            version,
            state,
        };
        let reply: wire::StateReply = self.connection.call(Method::UPGRADE, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        unpack(schema, reply.state)
    }

    async fn read(&self, schema: &Schema, current: &Instance) -> Result<Instance> {
        let request = wire::ReadRequest {
            type_name: schema.name().into(),
            state: pack(schema, &current.state)?,
            private: current.private.clone(),
            capabilities: CAPABILITIES,
            identity: self.identity(schema, current),
        };
        let reply: wire::ReadReply = self.connection.call(Method::READ, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        self.instance(schema, reply.state, reply.private, reply.identity)
    }

    async fn plan(
        &self,
        schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan> {
        if config.is_null() && !self.profile.capabilities.plan_destroy {
            let mut planned = Instance::default();
            planned.private.clone_from(&prior.private);
            planned.identity.clone_from(&prior.identity);
            return Ok(Plan::new(planned, Vec::new()));
        }
        let request = wire::PlanRequest {
            type_name: schema.name().into(),
            prior: pack(schema, &prior.state)?,
            proposed: pack(schema, proposed)?,
            config: pack(schema, config)?,
            private: prior.private.clone(),
            capabilities: CAPABILITIES,
            identity: self.identity(schema, prior),
        };
        let reply: wire::PlanReply = self.connection.call(Method::PLAN, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        let paths = reply
            .requires_replace
            .into_iter()
            .map(|path| diagnostics::path(schema.ty(), path));
        Ok(Plan::new(
            self.instance(schema, reply.state, reply.private, reply.identity)?,
            paths.collect(),
        ))
    }

    async fn apply(
        &self,
        schema: &Schema,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Applied {
        let reply = async {
            let request = wire::ApplyRequest {
                type_name: schema.name().into(),
                prior: pack(schema, prior)?,
                planned: pack(schema, &planned.state)?,
                config: pack(schema, config)?,
                private: planned.private.clone(),
                identity: self.identity(schema, planned),
            };
            self.connection.apply(request).await
        };
        reply.await.map_or_else(
            |error| Err(error).into(),
            |reply| self.applied(schema, reply),
        )
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        let request = wire::ImportRequest {
            type_name: schema.name().into(),
            id: id.into(),
            capabilities: CAPABILITIES,
        };
        let reply: wire::ImportReply = self.connection.call(Method::IMPORT, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        // An importer may add related resources of other types.
        let imported = reply
            .resources
            .into_iter()
            .find(|resource| resource.type_name == schema.name());
        let imported = imported
            .ok_or_else(|| Error::new(format!("the import returned no {}", schema.name())))?;
        self.instance(schema, imported.state, imported.private, imported.identity)
    }

    async fn read_data_source(&self, schema: &Schema, config: &Value) -> Result<Value> {
        let request = || {
            pack(schema, config).map(|config| wire::DataRequest {
                type_name: schema.name().into(),
                config,
            })
        };
        let reply: wire::Diagnostics = self
            .connection
            .call(Method::VALIDATE_DATA, request()?)
            .await?;
        check(schema.ty(), reply.diagnostics)?;
        let reply: wire::StateReply = self.connection.call(Method::READ_DATA, request()?).await?;
        check(schema.ty(), reply.diagnostics)?;
        unpack(schema, reply.state)
    }
}

impl PluginSession {
    /// The identity to send. One of another version is left out, and the next Read returns a fresh one.
    fn identity(&self, schema: &Schema, instance: &Instance) -> Option<IdentityData> {
        let identity = instance.identity.as_ref()?;
        let data = || {
            Some(DynamicValue {
                msgpack: identity.packed.clone(),
                json: Vec::new(),
            })
        };
        (identity.version == self.profile.identity_version(schema))
            .then(|| IdentityData { data: data() })
    }

    fn instance(
        &self,
        schema: &Schema,
        state: Option<DynamicValue>,
        private: Vec<u8>,
        identity: Option<IdentityData>,
    ) -> Result<Instance> {
        const NULL: u8 = 0xc0;
        let packed = identity
            .and_then(|identity| identity.data)
            .map(|data| data.msgpack);
        let packed = packed.filter(|packed| !matches!(packed[..], [] | [NULL]));
        let mut instance = Instance::new(unpack(schema, state)?);
        instance.private = private;
        instance.identity =
            packed.map(|packed| Identity::new(self.profile.identity_version(schema), packed));
        Ok(instance)
    }

    fn applied(&self, schema: &Schema, reply: wire::ApplyReply) -> Applied {
        let error = check(schema.ty(), reply.diagnostics).err();
        let instance = match reply.state {
            None if error.is_some() => Ok(Instance::default()),
            state => self.instance(schema, state, reply.private, reply.identity),
        };
        match instance {
            // The cloud may have carried out a request whose answer the plugin stopped waiting for.
            Ok(instance) if instance.state.is_null() && self.connection.was_interrupted() => {
                Applied::new(instance, error.map(Error::uncertain))
            }
            Ok(instance) => Applied::new(instance, error),
            // Something may have been created, and its ID is in the state that we cannot read.
            Err(unreadable) => {
                Err(error.into_iter().fold(unreadable.uncertain(), Error::and)).into()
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

/// A missing state is an error, for a null one would say that the resource is gone.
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
