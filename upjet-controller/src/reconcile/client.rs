//! Calls into an [`ExternalClient`]: bounded where that is safe, proof against panics, timed, and
//! with secrets taken out of errors.

use std::{any::Any, panic::AssertUnwindSafe, time::Duration};

use futures::FutureExt;
use tokio_util::sync::CancellationToken;
use upjet_core::{
    Desired, Error, ExternalClient, Kind, Mode, Observation, Origin, Outcome, Result, Stored,
    Value, Warning,
};
use upjet_nofork::redaction;

use super::{exit::EarlyExit, object::ObjectHandle, state_store::StateStore};
use crate::{
    admin::metrics::{Call, Metrics},
    kinds::ScopedKind,
    lifecycle::{
        binding,
        conditions::{Operation, Stage},
        history::History,
        search,
    },
    process::CONTAINED,
};

const READ_TIMEOUT: Duration = Duration::from_secs(180);
/// Long enough to see the result of an operation that a shutdown waited for.
const READ_TIMEOUT_AT_SHUTDOWN: Duration = Duration::from_secs(5);

/// One reconcile's client. Each call is told how the object and its stored state stand just then.
pub(crate) struct Client<'a> {
    inner: Box<dyn ExternalClient>,
    desired: Desired,
    calls: Calls<'a>,
    /// What its calls have warned of, redacted.
    warnings: Vec<Warning>,
}

/// What makes a call safe.
#[derive(Clone, Copy)]
pub(crate) struct Calls<'a> {
    pub kind: &'a ScopedKind,
    pub metrics: &'a Metrics,
    pub shutdown: &'a CancellationToken,
}

impl<'a> Client<'a> {
    pub(crate) async fn connect(
        calls: Calls<'a>,
        mut desired: Desired,
        object: &ObjectHandle<'_>,
        state: &StateStore<'_>,
    ) -> Result<Self, EarlyExit> {
        let name = binding::name_to_find(calls.kind.traits.naming, object.get(), state.binding());
        describe_object(&mut desired, name, object, state);
        let _timer = calls.metrics.time(&calls.kind.labels, Call::Connect);
        let connecting = calls.kind.connecter.connect(&desired);
        let inner = calls.bounded(Stage::Connect, &desired, connecting).await?;
        Ok(Self {
            inner,
            desired,
            calls,
            warnings: Vec::new(),
        })
    }

    pub(crate) fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings)
    }

    /// What the client was last told.
    pub(crate) fn desired(&self) -> &Desired {
        &self.desired
    }

    /// Sets whether observations are to come with late-initialized values.
    pub(crate) fn want_late_init(&mut self, wanted: bool) {
        self.desired.late_init = wanted;
    }

    /// Sets whether the credentials may lead to another place than the one that the object is bound
    /// in.
    pub(super) fn doubt_place(&mut self, is_in_doubt: bool) {
        self.desired.place_is_in_doubt = is_in_doubt;
    }

    /// Goes on as if the spec had these late-initialized values.
    pub(crate) fn assume_in_spec(&mut self, values: Vec<(upjet_core::Path, Value)>) {
        for (path, value) in values {
            self.desired.for_provider.put(&path, value);
        }
        self.desired.late_init = false;
    }

    /// Makes the calls that follow be about the resource with this external name. Returns the
    /// object's history as it bears on that resource.
    pub(super) fn aim(
        &mut self,
        name: Option<&str>,
        object: &ObjectHandle,
        state: &StateStore,
    ) -> History {
        describe_object(&mut self.desired, name, object, state)
    }

    /// `history` is what [`aim`](Self::aim) returned. A failure is tried once more if the client
    /// can make a fresh start.
    pub(super) async fn observe(&mut self, history: History) -> Result<Observation, EarlyExit> {
        let mut is_retry = false;
        loop {
            let seen = self.observe_once(history).await;
            let failure = match &seen {
                Ok(seen) => seen.error.as_ref(),
                Err(exit) => exit.error(),
            };
            if !failure.is_some_and(|failure| self.inner.renew(failure)) || is_retry {
                return seen;
            }
            is_retry = true;
        }
    }

    async fn observe_once(&mut self, history: History) -> Result<Observation, EarlyExit> {
        let calls = self.calls;
        let timer = calls.metrics.time(&calls.kind.labels, Call::Read);
        let observing = self.inner.observe(&self.desired);
        let mut seen = calls
            .bounded(Stage::Observe, &self.desired, observing)
            .await?;
        drop(timer);
        self.collect_warnings(&seen.state);
        let desired = &self.desired;
        let Some(error) = seen.error.take() else {
            return Ok(seen);
        };
        let error = redaction::of(&calls.kind.kind, desired, &seen.state).apply(&error);
        let name = desired.external_name.as_deref().unwrap_or_default();
        if seen.exists() {
            seen.error = Some(error);
        } else if !search::failed_read_is_absence(
            calls.kind.traits,
            history,
            desired.purpose,
            name,
            &error,
        ) {
            return Err(Stage::Observe.failed(error).into());
        }
        Ok(seen)
    }

    /// Follows an observation that found nothing.
    pub(super) async fn prepare_create(&mut self) -> Result<(), EarlyExit> {
        let mut is_retry = false;
        loop {
            let preparing = self.inner.prepare_create(&self.desired);
            let prepared = self
                .calls
                .bounded(Stage::Observe, &self.desired, preparing)
                .await;
            self.collect_warnings(&Value::Null);
            let failure = prepared.as_ref().err().and_then(EarlyExit::error);
            if !failure.is_some_and(|failure| self.inner.renew(failure)) || is_retry {
                return prepared;
            }
            is_retry = true;
        }
    }

    /// Takes the client's warnings, which may quote the secrets in `state`.
    fn collect_warnings(&mut self, state: &Value) {
        let warnings = self.inner.take_warnings();
        if warnings.is_empty() {
            return;
        }
        let redaction = redaction::of(&self.calls.kind.kind, &self.desired, state);
        for warning in warnings {
            let warning = redaction.warning(warning);
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
    }

    /// Runs an operation to its end, however long that takes. Never drop the future.
    pub(super) fn operate<'c>(
        &'c mut self,
        operation: Operation,
        object: &ObjectHandle<'_>,
        state: &StateStore<'_>,
    ) -> impl Future<Output = Outcome> + use<'c, 'a> {
        let name =
            binding::name_to_find(self.calls.kind.traits.naming, object.get(), state.binding());
        self.aim(name, object, state);
        async move {
            let (inner, desired, calls) = (&mut self.inner, &self.desired, self.calls);
            let _timer = calls
                .metrics
                .time(&calls.kind.labels, Call::Operation(operation));
            let call = async {
                match operation {
                    Operation::Create => inner.create(desired).await,
                    Operation::Update => inner.update(desired).await,
                    Operation::Delete => inner.delete(desired).await.map(|()| Outcome::done()),
                }
            };
            let mut outcome = contained(call)
                .await
                .unwrap_or_else(|error| Outcome::done().failed(error));
            outcome.error = outcome
                .error
                .map(|error| redact(&calls.kind.kind, desired, &error));
            self.collect_warnings(&outcome.state);
            outcome
        }
    }
}

impl Calls<'_> {
    /// Runs a call that changes nothing, and so may be abandoned.
    pub(crate) async fn bounded<T>(
        self,
        stage: Stage,
        desired: &Desired,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T, EarlyExit> {
        let kind = &self.kind.kind;
        let limit = kind.settings.timeouts.read.unwrap_or(READ_TIMEOUT);
        let shut_down = async {
            self.shutdown.cancelled().await;
            tokio::time::sleep(READ_TIMEOUT_AT_SHUTDOWN).await;
        };
        let result = tokio::select! {
            biased;
            result = contained(call) => result,
            () = tokio::time::sleep(limit) => {
                Err(Error::new(format!("no answer within {}", humantime::format_duration(limit))))
            }
            () = shut_down => return Err(EarlyExit::Superseded),
        };
        result.map_err(|error| stage.failed(redact(kind, desired, &error)).into())
    }
}

/// Fills in the parts of `desired` that depend on the resource's name, or that our own writes to
/// the object can change.
fn describe_object(
    desired: &mut Desired,
    name: Option<&str>,
    object: &ObjectHandle,
    state: &StateStore,
) -> History {
    let kind = object.kind();
    let (stored, checkpointed) = state.stored_for(name);
    let history = state.history(object, checkpointed);
    let lost = match &stored {
        Stored::Lost(why) => Some(why.as_str()),
        _ => None,
    };
    let binding = state
        .binding()
        .filter(|binding| binding.name.as_deref() == name);
    desired.search = search::search(kind.traits, history, desired.purpose, lost);
    desired.stored = stored;
    desired.object = object.get().clone();
    desired.external_name = name.map(str::to_owned);
    desired.origin = if kind.kind.mode == Mode::Resource {
        history.origin
    } else {
        Origin::Untried
    };
    desired.secrets_are_applied = history.is_from_go();
    desired.allows_create = history.allows_create;
    desired.bound_locators = binding
        .map(|binding| binding.locators.clone())
        .unwrap_or_default();
    desired.removals_are_edits = binding::removals_are_edits(object.get(), binding);
    history
}

fn redact(kind: &Kind, desired: &Desired, error: &Error) -> Error {
    redaction::of(kind, desired, &Value::Null).apply(error)
}

/// Runs `call` to its end. A panic becomes an error, after which nobody knows what the call did.
async fn contained<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    let call = CONTAINED.scope((), call);
    AssertUnwindSafe(call)
        .catch_unwind()
        .await
        .unwrap_or_else(|panic| Err(recovered(&*panic)))
}

fn recovered(panic: &(dyn Any + Send)) -> Error {
    let formatted = panic.downcast_ref::<String>().map(String::as_str);
    let message = formatted
        .or(panic.downcast_ref::<&str>().copied())
        .unwrap_or("no message");
    Error::new(format!("recovered from panic: {message}")).uncertain()
}
