//! A [`Native`] type as a provider with one resource type.

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Applied, Credentials, DefinitionError, Instance, Naming, Plan, ProviderSchema, Schema,
    Selection, Session, Shape, json,
};

use super::{Native, decode::decode, plan};
use crate::{Block, Error, Field, Json, PerConfig, Provider, Result, Type, Value};

const ID: &str = "id";

pub(crate) struct Adapter<T: Native> {
    model: Arc<Model>,
    configs: PerConfig<T::Config>,
}

/// How a native type appears to the controller.
struct Model {
    /// The struct's fields, and an `id` if it has none.
    schema: Arc<Schema>,
    /// The field that holds the external name.
    name_field: String,
    naming: Naming,
}

/// The session of one provider config.
struct Configured<T: Native> {
    model: Arc<Model>,
    config: Arc<T::Config>,
}

impl<T: Native> Adapter<T> {
    pub(crate) fn new(
        mut block: Block,
        configs: PerConfig<T::Config>,
    ) -> Result<Self, DefinitionError> {
        let fail = |problem: &str| Err(DefinitionError::new(T::TYPE, problem));
        let external_name = T::settings().external_name;
        let naming = external_name.naming();
        let name_field = external_name.argument.or(external_name.attribute);
        let name_field = name_field.unwrap_or_else(|| ID.into());
        for name in [ID, &name_field] {
            if let Some(field) = block.fields.get(name)
                && field.shape != Shape::Value(Type::String)
            {
                return fail("`id` and the external name must be strings");
            }
        }
        if naming == Naming::Assigned && !block.fields.contains_key(&name_field) {
            return fail(
                "nothing names it; add a computed `id`, or mark a field `#[upjet(external_name)]`",
            );
        }
        block
            .fields
            .entry(ID.into())
            .or_insert_with(|| Field::computed(Type::String));
        let model = Arc::new(Model {
            schema: Arc::new(Schema::new(T::TYPE, T::STATE_VERSION.into(), block)),
            name_field,
            naming,
        });
        Ok(Self { model, configs })
    }

    pub(crate) fn schema(&self) -> Arc<Schema> {
        self.model.schema.clone()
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
        Ok(Arc::new(Configured::<T> {
            model: self.model.clone(),
            config: self.configs.get(credentials).await?,
        }))
    }

    fn retire(&self, credentials: &Credentials) {
        self.configs.retire(credentials);
    }
}

impl Model {
    /// The state of a serialized resource. If the struct has no `id`, the state keeps the one in
    /// `before`, or else takes the resource's name.
    fn state(&self, resource: &Json, before: &Value) -> Result<Value> {
        let mut state = json::from_plain(self.schema.ty(), resource)?;
        self.schema.block().complete(&mut state);
        if state.get(ID).is_null() {
            let known = before.get(ID).as_str();
            let known = known.or(state.get(&self.name_field).as_str());
            state.insert(ID, known.map_or(Value::Null, Value::from));
        }
        Ok(state)
    }
}

impl<T: Native> Configured<T> {
    fn instance(&self, resource: &T, before: &Value) -> Result<Instance> {
        let state = self.model.state(&serde_json::to_value(resource)?, before)?;
        Ok(Instance::new(state))
    }

    /// To the controller, an error without a state means that nothing was made unless it is marked
    /// uncertain. An author's error means the opposite, so this marks it.
    async fn create(&self, planned: &Value) -> Result<Applied> {
        let mut resource: T = decode(planned)?;
        let result = resource.create(&self.config).await;
        let instance = self
            .instance(&resource, planned)
            .map_err(Error::uncertain)?;

        let name_field = &self.model.name_field;
        let needed_name = !planned.get(name_field).is_known();
        let name = instance.state.get(name_field).as_str();
        let got_name = needed_name && name.is_some_and(|name| !name.is_empty());
        match result {
            // If this is an error, the create failed half way and an update will finish it.
            result if got_name => Ok(Applied::new(instance, result.err())),
            Err(error) if error.is_nothing_created() => Err(error),
            Err(error) => Err(error.uncertain()),
            Ok(()) if needed_name && self.model.naming == Naming::Assigned => {
                let problem = format!("create succeeded without setting `{name_field}`");
                Err(Error::new(problem).uncertain())
            }
            Ok(()) => Ok(Applied::new(instance, None)),
        }
    }

    async fn update(&self, prior: &Value, planned: &Value) -> Result<Instance> {
        let mut resource: T = decode(planned)?;
        resource.update(&decode(prior)?, &self.config).await?;
        self.instance(&resource, planned)
    }

    async fn delete(&self, prior: &Value) -> Result<Instance> {
        decode::<T>(prior)?.delete(&self.config).await?;
        Ok(Instance::default())
    }
}

#[async_trait]
impl<T: Native> Session for Configured<T> {
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        plan::check_required(schema.block(), config)?;
        decode::<T>(config)?.validate()
    }

    async fn upgrade_state(&self, schema: &Schema, version: i64, stored: &Json) -> Result<Value> {
        let mut stored = stored.clone();
        for from in u32::try_from(version)?..T::STATE_VERSION {
            T::migrate(from, &mut stored).map_err(|error| {
                error.map_messages(|it| format!("cannot migrate the state of version {from}: {it}"))
            })?;
        }
        let mut state = json::from_state(schema.ty(), &stored)?;
        schema.block().complete(&mut state);
        Ok(state)
    }

    fn upgrades_partial_state(&self) -> bool {
        true
    }

    async fn read(&self, _schema: &Schema, current: &Instance) -> Result<Instance> {
        let mut state = current.state.clone();
        if state.is_null() {
            return Ok(Instance::default());
        }
        if state.get(&self.model.name_field).is_null() {
            state.insert(&self.model.name_field, state.get(ID).clone());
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
        // States come from the struct, where an unset Vec is an empty list. The plan goes through
        // the struct too, so that this is no difference.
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
        let planned = &planned.state;
        let result = if prior.is_null() {
            self.create(planned).await
        } else if planned.is_null() {
            self.delete(prior).await.map(succeeded)
        } else {
            self.update(prior, planned).await.map(succeeded)
        };
        result.unwrap_or_else(|error| Applied::new(Instance::new(prior.clone()), Some(error)))
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        let mut state =
            Value::object([(ID, id.into()), (self.model.name_field.as_str(), id.into())]);
        schema.block().complete(&mut state);
        Ok(Instance::new(state))
    }
}

fn succeeded(instance: Instance) -> Applied {
    Applied::new(instance, None)
}
