//! Sends the calls of one reconcile to the plugin process of their partition.

use std::sync::Arc;

use tokio::sync::OnceCell;
use upjet::{
    Error, Json, Provider, Result, Value, async_trait,
    model::{Applied, Caller, Instance, Plan, Schema, Session, Warning},
};

use super::{AwsPlugin, account::Account};
use crate::partition::Partition;

// An ID is built before any call is made, so a read fills in these parts of it.
const ACCOUNT_PLACEHOLDER: &str = "<account>";
const PARTITION_PLACEHOLDER: &str = "<partition>";
pub(crate) const REGION_PLACEHOLDER: &str = "<region>";

/// A session that stays in the partition of its provider config, or else of its first call.
pub(crate) struct AwsSession {
    plugin: AwsPlugin,
    account: Arc<Account>,
    caller: Option<Caller>,
    opened: OnceCell<Opened>,
}

struct Opened {
    partition: Partition,
    session: Arc<dyn Session>,
}

impl AwsSession {
    pub(super) async fn new(
        plugin: AwsPlugin,
        account: Arc<Account>,
        caller: Option<Caller>,
    ) -> Result<Self> {
        let session = Self {
            plugin,
            account,
            caller,
            opened: OnceCell::new(),
        };
        if let Some(partition) = session.account.known_partition {
            session.open(partition).await?;
        }
        Ok(session)
    }

    /// Reads one of the data sources that [`AwsPlugin`] keeps the schemas of.
    pub(crate) async fn query(&self, data_source: &str, mut arguments: Value) -> Result<Value> {
        let schema = self.plugin.data_source(data_source)?;
        schema.block().complete(&mut arguments);
        self.read_data_source(schema, &arguments).await
    }

    async fn open(&self, partition: Partition) -> Result<&Opened> {
        let open = || async {
            let plugin = &self.plugin.plugin;
            let login = self.account.login(partition);
            let session = match self.caller.clone() {
                Some(caller) => plugin.configure_for(&login, caller).await?,
                None => plugin.configure(&login).await?,
            };
            Ok(Opened { partition, session })
        };
        self.opened.get_or_try_init(open).await
    }

    async fn open_for(&self, schema: &Schema, region: Option<&str>) -> Result<&Opened> {
        let partition = match region {
            Some(region) => Partition::of_region(region),
            None if schema.block().fields.contains_key("region") => self.account.last_partition(),
            None => Partition::STANDARD,
        };
        // A failure to log in must not pass for the plugin's answer about a resource.
        self.open(partition).await.map_err(Error::uncertain)
    }

    /// The plugin's session for a call about `values`, which are a configuration or a state.
    async fn session_for(&self, schema: &Schema, values: &Value) -> Result<&dyn Session> {
        let opened = self.open_for(schema, values.get("region").as_str()).await?;
        Ok(&*opened.session)
    }

    fn session(&self) -> Option<&dyn Session> {
        self.opened.get().map(|opened| &*opened.session)
    }

    async fn fill_in(&self, id: &str, partition: Partition) -> Result<String> {
        let account = self.account.id.get_or_try_init(|| self.account_id());
        let account = account.await.map_err(|error| {
            let context =
                Error::new("cannot get the account's ID, which is part of the resource's");
            context.and(error).uncertain()
        })?;
        Ok(id
            .replace(ACCOUNT_PLACEHOLDER, account)
            .replace(PARTITION_PLACEHOLDER, partition.id)
            .replace(REGION_PLACEHOLDER, partition.home_region))
    }

    async fn account_id(&self) -> Result<String> {
        let no_arguments = Value::Object(Default::default());
        let identity = self.query("aws_caller_identity", no_arguments).await?;
        let id = identity.get("account_id").to_text();
        id.ok_or_else(|| Error::new("STS named no account"))
    }
}

#[async_trait]
impl Session for AwsSession {
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        let session = self.session_for(schema, config).await?;
        session.validate(schema, config).await
    }

    async fn upgrade_state(&self, schema: &Schema, version: i64, state: &Json) -> Result<Value> {
        let opened = self.open_for(schema, state["region"].as_str()).await?;
        opened.session.upgrade_state(schema, version, state).await
    }

    async fn read(&self, schema: &Schema, current: &Instance) -> Result<Instance> {
        let region = current.state.get("region").as_str();
        let Opened { partition, session } = self.open_for(schema, region).await?;
        let id = current.state.get("id").as_str().unwrap_or_default();
        if !id.contains(ACCOUNT_PLACEHOLDER) {
            return session.read(schema, current).await;
        }
        let mut filled = current.clone();
        filled
            .state
            .insert("id", self.fill_in(id, *partition).await?);
        session.read(schema, &filled).await
    }

    async fn plan(
        &self,
        schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan> {
        let session = self.session_for(schema, config).await?;
        session.plan(schema, prior, proposed, config).await
    }

    async fn apply(
        &self,
        schema: &Schema,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Applied {
        match self.session() {
            Some(session) => session.apply(schema, prior, planned, config).await,
            None => Err(Error::new("nothing was planned")).into(),
        }
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        // Several importers take a name where the ID is an ARN, and would find nothing. Refusing
        // has the resource read by its ID, as Go does.
        if id.contains(ACCOUNT_PLACEHOLDER) {
            return Err(Error::new("this ID is for a read, and not for an import"));
        }
        let opened = self.open_for(schema, None).await?;
        opened.session.import(schema, id).await
    }

    async fn read_data_source(&self, schema: &Schema, config: &Value) -> Result<Value> {
        let session = self.session_for(schema, config).await?;
        session.read_data_source(schema, config).await
    }

    fn renew(&self, failure: &Error) -> bool {
        self.session().is_some_and(|it| it.renew(failure))
    }

    fn doubt_absence(&self) -> bool {
        self.session().is_some_and(Session::doubt_absence)
    }

    fn why_short_lived(&self, schema: &Schema, state: &Value) -> Option<String> {
        self.session()?.why_short_lived(schema, state)
    }

    fn take_warnings(&self) -> Vec<Warning> {
        self.session().map_or_else(Vec::new, Session::take_warnings)
    }
}
