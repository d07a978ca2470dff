//! A [`Native`] type as a provider with one resource type.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;
use serde::Deserialize;
use upjet_core::{
    Applied, Credentials, DefinitionError, Instance, Plan, ProviderSchema, Schema, Selection,
    Session, Shape, json,
};

use super::{Native, decode::decode, plan};
use crate::{Block, Error, Field, Json, Provider, Result, Type, Value};

const ID: &str = "id";

pub(crate) struct Adapter<T> {
    shape: Arc<Named>,
    resource: PhantomData<fn() -> T>,
}

/// A schema with an `id`, and the field that holds the external name.
struct Named {
    schema: Arc<Schema>,
    name: String,
}

struct Configured<T: Native> {
    shape: Arc<Named>,
    config: T::Config,
}

impl<T: Native> Adapter<T> {
    pub(crate) fn new(mut block: Block) -> Result<Self, DefinitionError> {
        let fail = |problem: &str| Err(DefinitionError::new(T::TYPE, problem));
        let settings = T::settings();
        let naming = &settings.external_name;
        let name = naming
            .argument
            .as_deref()
            .or(naming.attribute.as_deref())
            .unwrap_or(ID);
        let is_text = |name: &str| {
            block
                .fields
                .get(name)
                .map(|field| field.shape == Shape::Value(Type::String))
        };
        if is_text(ID) == Some(false) || is_text(name) == Some(false) {
            return fail("`id` and the external name must be strings");
        }
        if is_text(name).is_none() && naming.naming() == upjet_core::Naming::Assigned {
            return fail(
                "nothing names it; add a computed `id`, or mark a field `#[upjet(external_name)]`",
            );
        }
        block
            .fields
            .entry(ID.into())
            .or_insert_with(|| Field::computed(Type::String));
        let shape = Named {
            schema: Arc::new(Schema::new(T::TYPE, 0, block)),
            name: name.into(),
        };
        Ok(Self {
            shape: Arc::new(shape),
            resource: PhantomData,
        })
    }

    pub(crate) fn schema(&self) -> Arc<Schema> {
        self.shape.schema.clone()
    }
}

#[async_trait]
impl<T: Native> Provider for Adapter<T> {
    async fn schema(&self, _wanted: &Selection) -> Result<ProviderSchema> {
        let mut schemas = ProviderSchema::default();
        schemas.resources.insert(T::TYPE.into(), self.schema());
        schemas.type_names.push(T::TYPE.into());
        Ok(schemas)
    }

    async fn configure(&self, credentials: &Arc<Credentials>) -> Result<Arc<dyn Session>> {
        let config = T::Config::deserialize(credentials.expose());
        let config = config
            .map_err(|error| Error::new(format!("the provider config is not valid: {error}")))?;
        Ok(Arc::new(Configured::<T> {
            shape: self.shape.clone(),
            config,
        }))
    }
}

impl Named {
    /// The state of a serialized resource. An `id` that the struct lacks is the one in `before`, or else its name.
    fn state(&self, resource: serde_json::Result<Json>, before: &Value) -> Result<Value> {
        let mut state = json::from_plain(self.schema.ty(), &resource?)?;
        self.schema.block().complete(&mut state);
        if state.get(ID).is_null() {
            let known = [before.get(ID), state.get(&self.name)]
                .into_iter()
                .find_map(Value::as_str);
            state.insert(ID, known.map_or(Value::Null, Value::from));
        }
        Ok(state)
    }

    /// Whether a create got far enough to assign the resource its name.
    fn was_assigned(&self, planned: &Value, state: &Value) -> bool {
        !planned.get(&self.name).is_known()
            && state
                .get(&self.name)
                .as_str()
                .is_some_and(|name| !name.is_empty())
    }
}

impl<T: Native> Configured<T> {
    fn instance(&self, resource: &T, before: &Value) -> Result<Instance> {
        self.shape
            .state(serde_json::to_value(resource), before)
            .map(Instance::new)
    }

    async fn create(&self, planned: &Value) -> Result<Applied> {
        let mut resource: T = decode(planned)?;
        let result = resource.create(&self.config).await;
        let instance = self
            .instance(&resource, planned)
            .map_err(Error::uncertain)?;
        let assigned = self.shape.was_assigned(planned, &instance.state);
        match result {
            Err(error) if !assigned => Err(error),
            Ok(())
                if !assigned
                    && !planned.get(&self.shape.name).is_known()
                    && T::settings().external_name.naming() == upjet_core::Naming::Assigned =>
            {
                Err(Error::new(format!(
                    "create succeeded without setting `{}`",
                    self.shape.name
                ))
                .uncertain())
            }
            result => Ok(Applied::new(instance, result.err())),
        }
    }

    async fn update(&self, prior: &Value, planned: &Value) -> Result<Instance> {
        let mut resource: T = decode(planned)?;
        resource.update(&decode(prior)?, &self.config).await?;
        self.instance(&resource, planned)
    }

    async fn delete(&self, prior: &Value) -> Result<Instance> {
        decode::<T>(prior)?
            .delete(&self.config)
            .await
            .map(|()| Instance::default())
    }
}

#[async_trait]
impl<T: Native> Session for Configured<T> {
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        plan::check_required(schema.block(), config)?;
        decode::<T>(config)?.validate()
    }

    async fn upgrade_state(&self, schema: &Schema, _version: i64, state: &Json) -> Result<Value> {
        let mut state = json::from_state(schema.ty(), state)?;
        schema.block().complete(&mut state);
        Ok(state)
    }

    async fn read(&self, _schema: &Schema, current: &Instance) -> Result<Instance> {
        let mut state = current.state.clone();
        if state.is_null() {
            return Ok(Instance::default());
        }
        if state.get(&self.shape.name).is_null() {
            state.insert(&self.shape.name, state.get(ID).clone());
        }
        match decode::<T>(&state)?.read(&self.config).await? {
            Some(resource) => self.instance(&resource, &state),
            None => Ok(Instance::default()),
        }
    }

    async fn plan(
        &self,
        schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan> {
        if config.is_null() {
            return Ok(Plan::default());
        }
        // Going through the struct spells the plan as states are spelled: an unset Vec, for one, is an empty list.
        let planned = self.instance(&decode(proposed)?, proposed)?.state;
        Ok(plan::plan(schema.block(), &prior.state, planned, config))
    }

    async fn apply(
        &self,
        _schema: &Schema,
        prior: &Value,
        planned: &Instance,
        _config: &Value,
    ) -> Applied {
        let result = match (prior, &planned.state) {
            (Value::Null, planned) => {
                return self
                    .create(planned)
                    .await
                    .unwrap_or_else(|error| Err(error).into());
            }
            (prior, Value::Null) => self.delete(prior).await,
            (prior, planned) => self.update(prior, planned).await,
        };
        result.map_or_else(
            |error| Applied::new(Instance::new(prior.clone()), Some(error)),
            |done| Ok(done).into(),
        )
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        let mut state = Value::object([(ID, id.into()), (self.shape.name.as_str(), id.into())]);
        schema.block().complete(&mut state);
        Ok(Instance::new(state))
    }
}
