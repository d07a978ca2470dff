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
    write_only_attributes_allowed: true,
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
            client_capabilities: CAPABILITIES,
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
        let reply: wire::UpgradeResponse = self.connection.call(Method::UPGRADE, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        unpack(schema, reply.upgraded_state)
    }

    async fn read(&self, schema: &Schema, current: &Instance) -> Result<Instance> {
        let request = wire::ReadRequest {
            type_name: schema.name().into(),
            current_state: pack(schema, &current.state)?,
            private: current.private.clone(),
            client_capabilities: CAPABILITIES,
            current_identity: self.identity(schema, current),
        };
        let reply: wire::ReadResponse = self.connection.call(Method::READ, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        self.instance(schema, reply.new_state, reply.private, reply.new_identity)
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
            prior_state: pack(schema, &prior.state)?,
            proposed_new_state: pack(schema, proposed)?,
            config: pack(schema, config)?,
            prior_private: prior.private.clone(),
            client_capabilities: CAPABILITIES,
            prior_identity: self.identity(schema, prior),
        };
        let reply: wire::PlanResponse = self.connection.call(Method::PLAN, request).await?;
        check(schema.ty(), reply.diagnostics)?;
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
                prior_state: pack(schema, prior)?,
                planned_state: pack(schema, &planned.state)?,
                config: pack(schema, config)?,
                planned_private: planned.private.clone(),
                planned_identity: self.identity(schema, planned),
            };
            self.connection.apply(request).await
        };
        match reply.await {
            Ok(reply) => self.applied(schema, reply),
            Err(error) => Err(error).into(),
        }
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        let request = wire::ImportRequest {
            type_name: schema.name().into(),
            id: id.into(),
            client_capabilities: CAPABILITIES,
        };
        let reply: wire::ImportResponse = self.connection.call(Method::IMPORT, request).await?;
        check(schema.ty(), reply.diagnostics)?;
        // An importer may add related resources of other types.
        let imported = reply
            .imported_resources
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
        let reply: wire::DataResponse = self.connection.call(Method::READ_DATA, request()?).await?;
        check(schema.ty(), reply.diagnostics)?;
        unpack(schema, reply.state)
    }
}

impl PluginSession {
    /// The identity to send. One from another version of the identity schema is left out, and the
    /// next Read returns a fresh one.
    fn identity(&self, schema: &Schema, instance: &Instance) -> Option<IdentityData> {
        let identity = instance.identity.as_ref()?;
        if identity.version != self.profile.identity_version(schema) {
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
        instance.identity =
            packed.map(|packed| Identity::new(self.profile.identity_version(schema), packed));
        Ok(instance)
    }

    fn applied(&self, schema: &Schema, reply: wire::ApplyResponse) -> Applied {
        let error = check(schema.ty(), reply.diagnostics).err();
        let instance = match reply.new_state {
            None if error.is_some() => Ok(Instance::default()),
            state => self.instance(schema, state, reply.private, reply.new_identity),
        };
        match instance {
            // After a Stop, a null state does not prove that nothing was created: the cloud may
            // have carried out a request that the plugin stopped waiting for.
            Ok(instance) if instance.state.is_null() && self.connection.was_interrupted() => {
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
