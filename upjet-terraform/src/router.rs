//! Sends the calls of one reconcile to the right processes.
//!
//! Most go to the one process of their provider config. That changes when it grows old, when a call
//! fails in it, and when the object is suspected of crashing it.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use parking_lot::Mutex;
use upjet_core::{
    Applied, Caller, Credentials, Error, Instance, Listed, Plan, Result, Schema, Session, Value,
    Warning,
};

use crate::{
    call::{Call, Look},
    pool::{Conduct, Pool, Role, Symptom},
    session::PluginSession,
    stderr::CallKind,
    vault,
};

/// How often a call that changes nothing is made, if other calls keep crashing its process.
const MAX_ATTEMPTS: usize = 3;

pub(crate) struct Router {
    pool: Arc<Pool>,
    credentials: Arc<Credentials>,
    caller: Option<Caller>,
    /// What every look returns, because the object is a culprit that backs off.
    refusal: Option<Error>,
    warnings: Mutex<Vec<Warning>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The config's shared session, kept so that a crowded pool does not take it between calls.
    held: Option<Arc<PluginSession>>,
    /// The shared session in which a call last failed.
    failed_in: Option<Weak<PluginSession>>,
    has_renewed: bool,
    has_told_of_config: bool,
    is_suspect: bool,
    conduct: Conduct,
}

impl Router {
    /// Waits until the config has a process. A caller of `None` is never suspected of a crash.
    pub(crate) async fn open(
        pool: &Arc<Pool>,
        credentials: &Arc<Credentials>,
        caller: Option<Caller>,
    ) -> Result<Arc<Self>> {
        let standing = caller
            .as_ref()
            .map_or(Ok(false), |it| pool.is_suspect(it, CallKind::Look));
        let is_suspect = standing != Ok(false);
        let router = Self {
            pool: pool.clone(),
            credentials: credentials.clone(),
            caller,
            refusal: standing.err(),
            warnings: Mutex::default(),
            state: Mutex::new(State {
                is_suspect,
                ..State::default()
            }),
        };
        if !is_suspect {
            router.shared_session().await?;
        }
        Ok(Arc::new(router))
    }

    async fn shared_session(&self) -> Result<Arc<PluginSession>> {
        {
            let mut state = self.state.lock();
            state.held.take_if(|held| !held.is_current());
            if let Some(held) = &state.held {
                return Ok(held.clone());
            }
        }
        let session = self.session(Role::Shared).await?;
        self.state.lock().held = Some(session.clone());
        Ok(session)
    }

    /// Gives up the shared session first, whose place the new one may need.
    async fn session(&self, role: Role) -> Result<Arc<PluginSession>> {
        self.state.lock().held = None;
        self.pool.session(&self.credentials, role).await
    }

    /// Makes the call, and makes it again if its process crashes while it is not alone there.
    async fn look(&self, schema: &Schema, look: Look<'_>) -> Result<Plan> {
        if let Some(error) = &self.refusal {
            return Err(error.clone());
        }
        let mut attempts = 0;
        loop {
            attempts += 1;
            let is_alone = self.state.lock().is_suspect;
            let mut _turn = None;
            // Without a process there is no answer, which says nothing about the resource.
            let session = if is_alone {
                let turn = self.pool.turn_alone(&self.credentials, CallKind::Look);
                _turn = Some(turn.await.map_err(Error::uncertain)?);
                self.session(Role::Alone(CallKind::Look)).await
            } else {
                self.shared_session().await
            };
            let session = session.map_err(Error::uncertain)?;
            let error = match self.call(&session, schema).look(look).await {
                Err(error) => error,
                answer => {
                    self.state.lock().conduct.was_answered = true;
                    return answer;
                }
            };
            if !error.is_uncertain() || !session.connection.has_crashed() {
                let mut state = self.state.lock();
                state.conduct.was_answered |= !error.is_uncertain();
                state.failed_in = (!is_alone).then(|| Arc::downgrade(&session));
                return Err(error);
            }
            self.charge(&session, CallKind::Look, is_alone, &error);
            if is_alone || self.caller.is_none() || attempts == MAX_ATTEMPTS {
                // A destroy is planned within its operation, where `renew` hears of no failure.
                self.state.lock().conduct.has_failed |= look.plans_destroy();
                return Err(error);
            }
        }
    }

    /// An error says that the Apply was not sent.
    async fn apply_somewhere(
        &self,
        schema: &Schema,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Result<Applied> {
        let interrupts = self.pool.interrupts();
        let is_alone = match &self.caller {
            // The error of the crash is uncertain, and this refusal is not.
            Some(caller) => self
                .pool
                .is_suspect(caller, CallKind::Apply)
                .map_err(Error::new)?,
            None => false,
        };
        let role = if is_alone {
            Role::Alone(CallKind::Apply)
        } else {
            self.pool.role_of_apply(&self.credentials, schema)
        };
        let mut _turn = None;
        if is_alone {
            _turn = Some(
                self.pool
                    .turn_alone(&self.credentials, CallKind::Apply)
                    .await?,
            );
        }
        let applying = loop {
            let own = match role {
                Role::Shared => self.shared_session().await?,
                role => self.session(role).await?,
            };
            if let Some(applying) = self.pool.begin_apply(own, schema.name()).await {
                break applying;
            }
            self.state.lock().held = None;
        };
        // The interrupt has passed it by, and nobody would wait for its result.
        if self.pool.interrupts() != interrupts {
            return Err(Error::new(
                "not begun, because the provider is shutting down",
            ));
        }
        let session = applying.session().clone();
        // A long Apply elsewhere must not keep the shared process from ending.
        self.state
            .lock()
            .held
            .take_if(|held| held.member != session.member);
        let applied = self
            .call(&session, schema)
            .apply(prior, planned, config)
            .await;
        drop(applying);

        let error = applied.error.as_ref();
        self.state.lock().conduct.has_failed |= error.is_some();
        if let Some(error) =
            error.filter(|it| it.is_uncertain() && session.connection.has_crashed())
        {
            self.charge(&session, CallKind::Apply, is_alone, error);
            return Ok(applied);
        }
        self.state.lock().conduct.has_applied = true;
        if error.is_some_and(Error::may_be_of_stale_session) {
            self.pool
                .renew(&session, self.caller.as_ref(), Symptom::Error);
            self.state.lock().conduct.failed_in_backend = true;
        }
        Ok(applied)
    }

    /// Answers for a crash of `session` during a call of ours.
    fn charge(&self, session: &PluginSession, call: CallKind, was_alone: bool, error: &Error) {
        let Some(caller) = &self.caller else { return };
        let is_charged = self
            .pool
            .charge(session, caller, call, was_alone.then_some(error));
        let mut state = self.state.lock();
        match call {
            CallKind::Look => {
                state.is_suspect |= is_charged;
                state.conduct.look_has_crashed |= is_charged;
            }
            CallKind::Apply => state.conduct.has_applied = false,
        }
    }

    fn call<'a>(&'a self, session: &'a PluginSession, schema: &'a Schema) -> Call<'a> {
        Call::new(session, schema, self.caller.as_ref(), &self.warnings)
    }
}

#[async_trait]
impl Session for Router {
    async fn validate(&self, schema: &Schema, config: &Value) -> Result<()> {
        self.look(schema, Look::Validate(config)).await.map(drop)
    }

    async fn upgrade_state(
        &self,
        schema: &Schema,
        version: i64,
        state: &serde_json::Value,
    ) -> Result<Value> {
        let answer = self.look(schema, Look::Upgrade(version, state)).await?;
        Ok(answer.planned.state)
    }

    async fn read(&self, schema: &Schema, current: &Instance) -> Result<Instance> {
        Ok(self.look(schema, Look::Read(current)).await?.planned)
    }

    async fn plan(
        &self,
        schema: &Schema,
        prior: &Instance,
        proposed: &Value,
        config: &Value,
    ) -> Result<Plan> {
        let plan = Look::Plan {
            prior,
            proposed,
            config,
        };
        self.look(schema, plan).await
    }

    async fn apply(
        &self,
        schema: &Schema,
        prior: &Value,
        planned: &Instance,
        config: &Value,
    ) -> Applied {
        let applied = self.apply_somewhere(schema, prior, planned, config).await;
        applied.unwrap_or_else(|unsent| Err(unsent).into())
    }

    async fn import(&self, schema: &Schema, id: &str) -> Result<Instance> {
        Ok(self.look(schema, Look::Import(id)).await?.planned)
    }

    async fn list(&self, schema: &Schema, filter: &serde_json::Value) -> Result<Vec<Listed>> {
        let session = self.shared_session().await?;
        self.call(&session, schema).list(filter).await
    }

    async fn read_data_source(&self, schema: &Schema, config: &Value) -> Result<Value> {
        Ok(self
            .look(schema, Look::ReadData(config))
            .await?
            .planned
            .state)
    }

    fn renew(&self, failure: &Error) -> bool {
        let mut state = self.state.lock();
        let may_help = failure.may_be_of_stale_session() && !state.has_renewed;
        let is_renewed = match state.failed_in.take().filter(|_| may_help) {
            Some(session) => session.upgrade().is_none_or(|session| {
                self.pool
                    .renew(&session, self.caller.as_ref(), Symptom::Error)
            }),
            None => false,
        };
        state.has_renewed |= is_renewed;
        state.conduct.has_failed |= !is_renewed;
        state.conduct.failed_in_backend |= !is_renewed && failure.may_be_of_stale_session();
        is_renewed
    }

    fn doubt_absence(&self) -> bool {
        let held = self.state.lock().held.clone();
        held.is_some_and(|session| {
            self.pool
                .renew(&session, self.caller.as_ref(), Symptom::Absence)
        })
    }

    fn why_short_lived(&self, schema: &Schema, state: &Value) -> Option<String> {
        vault::why_short_lived(self.credentials.expose(), schema, state)
    }

    fn take_warnings(&self) -> Vec<Warning> {
        let mut warnings = std::mem::take(&mut *self.warnings.lock());
        if !std::mem::replace(&mut self.state.lock().has_told_of_config, true) {
            warnings.extend(self.pool.warnings(&self.credentials));
        }
        warnings
    }
}

impl Drop for Router {
    fn drop(&mut self) {
        if let Some(caller) = &self.caller {
            self.pool.conclude(caller, self.state.get_mut().conduct);
        }
    }
}
