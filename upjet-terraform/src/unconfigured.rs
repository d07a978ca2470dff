//! A session without a provider config, for tools that work offline.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::sync::CancellationToken;
use upjet_core::{Applied, Error, Instance, Plan, Result, Schema, Session, Value};

use crate::{
    call::{Call, Look},
    pool::Pool,
    session::PluginSession,
};

/// Its process ends when it is dropped.
pub(crate) struct Unconfigured {
    pool: Arc<Pool>,
    process: Mutex<Option<PluginSession>>,
}

impl Unconfigured {
    pub(crate) fn new(pool: Arc<Pool>) -> Self {
        Self {
            pool,
            process: Mutex::default(),
        }
    }

    /// Some plugins crash for want of a configuration. That is an uncertain error, and the next
    /// call gets a new process.
    async fn look(&self, schema: &Schema, look: Look<'_>) -> Result<Value> {
        let mut process = self.process.lock().await;
        let session = match process.take().filter(|it| it.connection.is_open()) {
            Some(running) => running,
            None => self.start().await.map_err(Error::uncertain)?,
        };
        let warnings = Default::default();
        let call = async {
            Ok(Call::new(&session, schema, None, &warnings)
                .look(look)
                .await)
        };
        let answer = self.pool.launcher.with_timeout("answer", call).await;
        let answer = answer.map_err(Error::uncertain)?;
        *process = Some(session);
        Ok(answer?.planned.state)
    }

    async fn start(&self) -> Result<PluginSession> {
        let (connection, profile) = self.pool.launcher.launch_unconfigured().await?;
        Ok(PluginSession {
            member: 0,
            connection: Arc::new(connection),
            profile,
            began: Instant::now(),
            deadline: Instant::now(),
            is_replaced: false.into(),
            has_worked: false.into(),
            _release: CancellationToken::new().drop_guard(),
        })
    }
}

#[async_trait]
impl Session for Unconfigured {
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        self.look(schema, Look::Validate(config)).await.map(drop)
    }

    async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &serde_json::Value,
    ) -> Result<Value> {
        self.look(schema, Look::Upgrade(version, state)).await
    }

    async fn read(&self, _: &Schema, _: &Instance) -> Result<Instance> {
        Err(needs_config())
    }

    async fn plan(&self, _: &Schema, _: &Instance, _: &Value, _: &Value) -> Result<Plan> {
        Err(needs_config())
    }

    async fn apply(&self, _: &Schema, _: &Value, _: &Instance, _: &Value) -> Applied {
        Err(needs_config()).into()
    }
}

fn needs_config() -> Error {
    Error::new("this call needs a provider config")
}
