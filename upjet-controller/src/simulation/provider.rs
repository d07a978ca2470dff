//! A provider over the fake cloud. It fails as plugins do, and quotes secrets in its errors.

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Applied, Credentials, Error, Instance, Path, Plan, Provider, ProviderSchema, Result, Schema,
    Selection, Session, Value, json,
};

use super::{
    faults::{Call, Fault, Io, Side},
    invariants::Violation,
};

/// A create with this size panics.
pub(super) const CURSED_SIZE: &str = "cursed";

#[async_trait]
impl Provider for Io {
    async fn schema(&self, _: &Selection) -> Result<ProviderSchema> {
        Ok(ProviderSchema::default())
    }

    async fn configure(&self, _: &Arc<Credentials>) -> Result<Arc<dyn Session>> {
        self.pass(Call::Prepare, Side::Before, &Value::Null).await?;
        Ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Session for Io {
    async fn validate(&self, _: &Schema, config: &Value) -> Result<()> {
        self.pass(Call::Prepare, Side::Before, config).await
    }

    async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &serde_json::Value,
    ) -> Result<Value> {
        self.pass(Call::Prepare, Side::Before, &Value::Null).await?;
        self.world.state().cloud.upgrades.push(version);
        json::from_state(schema.ty(), state)
    }

    async fn read(&self, _: &Schema, current: &Instance) -> Result<Instance> {
        self.pass(Call::Read, Side::Before, &current.state).await?;
        let state = if self.world.model.is_logical() {
            current.state.clone()
        } else {
            self.refresh(&current.state)
        };
        self.world
            .state()
            .note(format_args!("replica {}: read {state:?}", self.replica));
        self.pass(Call::Read, Side::After, &current.state).await?;
        Ok(Instance::new(state))
    }

    async fn plan(
        &self,
        _: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan> {
        if config.is_null() {
            self.require_ownership();
        }
        self.pass(Call::Plan, Side::Before, proposed).await?;
        let mut planned = proposed.clone();
        if prior.state.is_null() {
            planned.insert("id", Value::Unknown);
        }
        Ok(Plan::new(
            Instance::new(planned),
            vec![Path::attribute("zone")],
        ))
    }

    async fn apply(&self, _: &Schema, prior: &Value, planned: &Instance, _: &Value) -> Applied {
        let (call, subject) = match (prior, &planned.state) {
            (Value::Null, planned) => (Call::Create, planned),
            (prior, Value::Null) => (Call::Destroy, prior),
            (_, planned) => (Call::Update, planned),
        };
        assert_ne!(
            subject.get("size").as_str(),
            Some(CURSED_SIZE),
            "the provider has a bug"
        );
        let state = match self.carry_out(call, prior, subject).await {
            Ok(state) => state,
            Err(error) => return Err(error).into(),
        };
        let newest = self.world.state().cloud.resources.len().wrapping_sub(1);
        match self.pass(call, Side::After, &state).await {
            Err(error) if error.is_uncertain() => Err(error).into(),
            answered => {
                if call == Call::Create {
                    self.world.state().cloud.resources[newest].told = Some(self.replica);
                }
                Applied::new(Instance::new(state), answered.err())
            }
        }
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        self.pass(Call::Read, Side::Before, &Value::Null).await?;
        if self.world.model.is_logical() {
            return Err(Error::new("this type cannot be imported"));
        }
        let mut stub = Value::object([("id", id.into())]);
        schema.block().complete(&mut stub);
        Ok(Instance::new(stub))
    }

    async fn read_data_source(&self, _: &Schema, _: &Value) -> Result<Value> {
        self.pass(Call::Read, Side::Before, &Value::Null).await?;
        let id = self
            .world
            .state()
            .cloud
            .visible()
            .next()
            .map(|found| found.state.get("id").clone());
        id.map(|id| Value::object([("id", id)]))
            .ok_or_else(|| Error::new("no match"))
    }
}

impl Io {
    pub(super) async fn pass(&self, call: Call, side: Side, subject: &Value) -> Result<()> {
        let refusal = self.world.state().cloud.refuses.clone();
        if let Some((refused_call, error)) = refusal
            && refused_call == call
        {
            self.world.state().cloud.refused += 1;
            return Err(error);
        }
        match self.step(call, side).await {
            None => Ok(()),
            Some(Fault::Error) => Err(Error::new(format!("the cloud refused {subject:?}"))),
            Some(_) => Err(Error::new("the plugin died").uncertain()),
        }
    }

    pub(super) fn require_ownership(&self) {
        let owns = self.is_owner();
        self.world.state().require(owns, Violation::NotTheOwner);
    }

    /// The cloud's view of `known`, whose secrets it cannot tell.
    fn refresh(&self, known: &Value) -> Value {
        let world = self.world.state();
        let found = world
            .cloud
            .visible()
            .find(|resource| resource.state.get("id") == known.get("id"));
        let mut state = found
            .map(|resource| resource.state.clone())
            .unwrap_or_default();
        for secret in ["password", "key"] {
            if state
                .entries()
                .is_some_and(|members| members.contains_key(secret))
            {
                state.insert(secret, known.get(secret).clone());
            }
        }
        state
    }

    async fn carry_out(&self, call: Call, prior: &Value, subject: &Value) -> Result<Value> {
        // A destroy began with its plan.
        if call != Call::Destroy {
            self.require_ownership();
        }
        self.pass(call, Side::Before, subject).await?;
        let time = self.world.state().cloud.apply_time;
        if !time.is_zero() {
            tokio::time::sleep(time).await;
        }
        let model = self.world.model;
        let mut world = self.world.state();
        world.note(format_args!(
            "replica {}: APPLY {call:?} {subject:?}",
            self.replica
        ));
        world.writes.push(call);
        world.cloud.late_apply |= world.owner.is_some_and(|owner| owner != self.replica);
        match call {
            Call::Create => {
                let created = world.cloud.create(model, subject.clone());
                world.check_uniqueness(model);
                created.ok_or_else(|| Error::new("it already exists"))
            }
            Call::Destroy => {
                world.check_destroy(subject.get("id"));
                if let Some(resource) = world.cloud.find(subject.get("id")) {
                    resource.alive = false;
                }
                Ok(Value::Null)
            }
            _ => {
                match world.cloud.find(subject.get("id")) {
                    Some(resource) => {
                        for name in ["size", "tier", "password"] {
                            if prior.get(name) != subject.get(name) {
                                resource.state.insert(name, subject.get(name).clone());
                            }
                        }
                    }
                    None if model.is_logical() => {}
                    None => return Err(Error::new("it does not exist")),
                }
                Ok(subject.clone())
            }
        }
    }
}
