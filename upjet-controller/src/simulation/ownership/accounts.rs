//! A cloud with several accounts and regions, in which some resources are other people's.

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{
    Applied, Block, Catalog, Credentials, Error, Field, Hooks, Instance, Kind, Mode, Path, Plan,
    Provider, ProviderSchema, Result, Schema, Selection, Session, Settings, Type, Value, json,
    settings::ExternalName,
};

use crate::simulation::{
    cloud::SECRET,
    faults::{Call, Io, Side},
    invariants::Violation,
    kinds::KIND,
};

pub(super) const OUR_ACCOUNT: &str = "ours";
pub(super) const OTHER_ACCOUNT: &str = "theirs";
/// The provider config's region, which no object asks for.
pub(super) const DEFAULT_REGION: &str = "home";

/// The sort of resource that a story is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    /// Regional, with an ID that the cloud chooses.
    Network,
    /// Regional, with a name that cannot be taken twice.
    Table,
    /// It has a name and nothing that the server makes up. A create overwrites its namesake.
    Policy,
    /// Logical. An import makes the ID its secret.
    Password,
}

#[derive(Default)]
pub(in crate::simulation) struct Accounts {
    pub(super) resources: Vec<Resource>,
    /// The user has asked for the resource to go, and nothing is in the way.
    pub(super) may_destroy: bool,
}

pub(super) struct Resource {
    pub account: String,
    pub state: Value,
    pub alive: bool,
    /// No object made it, and none may change it.
    pub is_strangers: bool,
}

/// The provider, as one process sees it through one set of keys.
#[derive(Clone)]
pub(super) struct Login {
    pub io: Io,
    pub sort: Sort,
    pub account: String,
}

impl Sort {
    pub(super) const ALL: [Self; 4] = [Self::Network, Self::Table, Self::Policy, Self::Password];

    pub(super) fn is_regional(self) -> bool {
        matches!(self, Self::Network | Self::Table)
    }

    pub(super) fn has_name(self) -> bool {
        matches!(self, Self::Table | Self::Policy)
    }

    /// `size` can be updated. A change of any other argument forces a replacement.
    pub(super) fn catalog(self) -> Catalog {
        let mut block = Block::new()
            .field("id", Field::computed(Type::String))
            .field("size", Field::required(Type::String))
            .field("zone", Field::required(Type::String));
        if self.is_regional() {
            block = block
                .field("region", Field::optional(Type::String))
                .field("arn", Field::computed(Type::String));
        }
        if self.has_name() {
            block = block.field("name", Field::required(Type::String));
        }
        let mut settings = Settings::new().group("cloud").kind(KIND);
        if self == Self::Table {
            settings = settings.external_name(ExternalName::argument("name"));
        }
        if self == Self::Password {
            block = block.field("key", Field::computed(Type::String).sensitive());
            settings = settings.logical(true);
        }
        let schema = Arc::new(Schema::new("cloud_thing", 0, block));
        let kind = Kind::new(Mode::Resource, schema, settings, Hooks::default());
        let kinds = vec![Arc::new(kind.expect("a valid kind"))];
        Catalog::new("provider-test", "test.example.org", kinds).expect("a valid catalog")
    }
}

impl Accounts {
    /// The resources that objects have made and that still exist.
    pub(super) fn made(&self) -> impl Iterator<Item = &Resource> {
        self.resources
            .iter()
            .filter(|resource| resource.alive && !resource.is_strangers)
    }

    /// Makes a resource, or overwrites the one of that name. Returns its state.
    pub(super) fn put(
        &mut self,
        sort: Sort,
        account: &str,
        mut state: Value,
        is_strangers: bool,
    ) -> Value {
        let serial = self.resources.len();
        let id = state
            .get("name")
            .to_text()
            .unwrap_or(format!("id-{serial:08}"));
        if sort.is_regional() {
            state.insert("arn", format!("arn:{account}:{}:{id}", region(&state)));
        }
        if sort == Sort::Password {
            state.insert("key", format!("{SECRET}-key-{serial}"));
        }
        state.insert("id", id);
        match self.find(account, &state) {
            Some(namesake) => namesake.state = state.clone(),
            None => self.resources.push(Resource {
                account: account.into(),
                state: state.clone(),
                alive: true,
                is_strangers,
            }),
        }
        state
    }

    fn find(&mut self, account: &str, known: &Value) -> Option<&mut Resource> {
        let id = known.get("id").as_str().or(known.get("name").as_str());
        self.resources.iter_mut().find(|resource| {
            resource.alive
                && resource.account == account
                && resource.state.get("id").as_str() == id
                && region(&resource.state) == region(known)
        })
    }
}

fn region(state: &Value) -> &str {
    state.get("region").as_str().unwrap_or(DEFAULT_REGION)
}

#[async_trait]
impl Provider for Login {
    async fn schema(&self, _: &Selection) -> Result<ProviderSchema> {
        Ok(ProviderSchema::default())
    }

    async fn configure(&self, credentials: &Arc<Credentials>) -> Result<Arc<dyn Session>> {
        let key = credentials.expose()["access_key"].as_str();
        let (account, _) = key.and_then(|key| key.split_once('/')).expect("ACCOUNT/N");
        Ok(Arc::new(Self {
            account: account.into(),
            ..self.clone()
        }))
    }
}

#[async_trait]
impl Session for Login {
    async fn validate(&self, _: &Schema, _: &Value) -> Result<()> {
        Ok(())
    }

    async fn upgrade_state(
        &self,
        schema: &Schema,
        _: i64,
        state: &serde_json::Value,
    ) -> Result<Value> {
        json::from_state(schema.ty(), state)
    }

    async fn read(&self, _: &Schema, current: &Instance) -> Result<Instance> {
        self.io.pass(Call::Read, Side::Before, &Value::Null).await?;
        if self.sort == Sort::Password {
            return Ok(current.clone());
        }
        let state = {
            let mut world = self.io.world.state();
            let found = world.accounts.find(&self.account, &current.state);
            let state = found
                .map(|resource| resource.state.clone())
                .unwrap_or_default();
            world.note(format_args!("read in {}: {state:?}", self.account));
            state
        };
        self.io.pass(Call::Read, Side::After, &Value::Null).await?;
        Ok(Instance::new(state))
    }

    async fn plan(
        &self,
        _: &Schema,
        prior: &Instance,
        proposed: &Value,
        _: &Value,
    ) -> Result<Plan> {
        let mut planned = proposed.clone();
        if prior.state.is_null() {
            planned.insert("id", Value::Unknown);
        }
        let forcing = ["name", "region", "zone"]
            .into_iter()
            .filter(|name| !prior.state.is_null() && prior.state.get(name) != proposed.get(name));
        Ok(Plan::new(
            Instance::new(planned),
            forcing.map(Path::attribute).collect(),
        ))
    }

    async fn apply(&self, _: &Schema, prior: &Value, planned: &Instance, _: &Value) -> Applied {
        let applied = match (prior, &planned.state) {
            (Value::Null, planned) => self.create(planned),
            (prior, Value::Null) => self.change(Call::Destroy, prior).await,
            (_, planned) => self.change(Call::Update, planned).await,
        };
        applied.map(Instance::new).into()
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        let mut stub = Value::object([("id", id.into())]);
        if self.sort == Sort::Password {
            stub.insert("key", id);
        }
        schema.block().complete(&mut stub);
        Ok(Instance::new(stub))
    }

    async fn read_data_source(&self, _: &Schema, _: &Value) -> Result<Value> {
        Err(Error::new("there is none"))
    }
}

impl Login {
    fn create(&self, planned: &Value) -> Result<Value> {
        let mut world = self.io.world.state();
        world.writes.push(Call::Create);
        world.note(format_args!(
            "APPLY Create in {}: {planned:?}",
            self.account
        ));
        let namesake = world.accounts.find(&self.account, planned);
        let hits_strangers = namesake.map(|namesake| namesake.is_strangers);
        if self.sort == Sort::Table && hits_strangers.is_some() {
            return Err(Error::new("it already exists"));
        }
        world.require(hits_strangers != Some(true), Violation::HarmedAnothers);
        let state = world
            .accounts
            .put(self.sort, &self.account, planned.clone(), false);
        let count = world.accounts.made().count();
        world.require(count == 1, Violation::TwoResources);
        Ok(state)
    }

    async fn change(&self, call: Call, subject: &Value) -> Result<Value> {
        self.io.pass(call, Side::Before, &Value::Null).await?;
        let mut world = self.io.world.state();
        world.writes.push(call);
        world.note(format_args!(
            "APPLY {call:?} in {}: {subject:?}",
            self.account
        ));
        let is_allowed = match call {
            Call::Destroy => world.accounts.may_destroy,
            _ => subject.get("size").as_str() != Some(super::story::TWIN),
        };
        // A logical resource is in no account.
        let account = if self.sort == Sort::Password {
            OUR_ACCOUNT
        } else {
            &self.account
        };
        let Some(resource) = world.accounts.find(account, subject) else {
            return Err(Error::new("it does not exist"));
        };
        resource.state.insert("size", subject.get("size").clone());
        resource.alive = call == Call::Update;
        let is_strangers = resource.is_strangers;
        world.require(is_allowed && !is_strangers, Violation::HarmedAnothers);
        Ok(if call == Call::Update {
            subject.clone()
        } else {
            Value::Null
        })
    }
}
