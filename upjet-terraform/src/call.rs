//! One call in one session, whose secrets are kept out of its warnings and the plugin's log.

use parking_lot::Mutex;
use upjet_core::{
    Applied, Caller, Instance, Listed, Plan, Redactor, Result, Schema, Value, Warning,
};

use crate::{
    log::{Hold, Log},
    process::Process,
    sensitive::SensitiveFields,
    session::{Calls, PluginSession},
};

/// A call that changes nothing.
#[derive(Clone, Copy)]
pub(crate) enum Look<'a> {
    Validate(&'a Value),
    Upgrade(i64, &'a serde_json::Value),
    Read(&'a Instance),
    Plan {
        prior: &'a Instance,
        proposed: &'a Value,
        config: &'a Value,
    },
    Import(&'a str),
    ReadData(&'a Value),
}

pub(crate) struct Call<'a> {
    session: &'a PluginSession,
    schema: &'a Schema,
    fields: SensitiveFields<'a>,
    warnings: Mutex<Vec<Warning>>,
    /// Where the warnings go once they are redacted.
    told: &'a Mutex<Vec<Warning>>,
}

impl<'a> Look<'a> {
    pub(crate) fn plans_destroy(self) -> bool {
        matches!(self, Self::Plan { config, .. } if config.is_null())
    }

    /// The states and configurations that it sends.
    fn inputs(self) -> [&'a Value; 2] {
        const NONE: &Value = &Value::Null;
        match self {
            Self::Validate(config) | Self::ReadData(config) => [config, NONE],
            Self::Read(current) => [&current.state, NONE],
            Self::Plan { prior, config, .. } => [&prior.state, config],
            Self::Upgrade(..) | Self::Import(_) => [NONE; 2],
        }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(
        session: &'a PluginSession,
        schema: &'a Schema,
        caller: Option<&'a Caller>,
        told: &'a Mutex<Vec<Warning>>,
    ) -> Self {
        Self {
            session,
            schema,
            fields: SensitiveFields::new(schema, caller),
            warnings: Mutex::default(),
            told,
        }
    }

    /// Whatever a look returns fits in a plan.
    pub(crate) async fn look(self, look: Look<'_>) -> Result<Plan> {
        let (calls, schema) = (self.calls(), self.schema);
        let of_instance = |instance| Plan::new(instance, Vec::new());
        let of_state = |state| of_instance(Instance::new(state));
        let _hold = self.begin(look.inputs());
        let answer = match look {
            Look::Validate(config) => calls
                .validate(schema, config)
                .await
                .map(|()| Plan::default()),
            Look::Upgrade(version, state) => calls
                .upgrade_state(schema, version, state)
                .await
                .map(of_state),
            Look::Read(current) => calls.read(schema, current).await.map(of_instance),
            Look::Plan {
                prior,
                proposed,
                config,
            } => calls.plan(schema, prior, proposed, config).await,
            Look::Import(id) => calls.import(schema, id).await.map(of_instance),
            Look::ReadData(config) => calls.read_data_source(schema, config).await.map(of_state),
        };
        let output = answer.as_ref().map_or(&Value::Null, |it| &it.planned.state);
        self.end(look.inputs(), output);
        answer
    }

    pub(crate) async fn apply(self, prior: &Value, planned: &Instance, config: &Value) -> Applied {
        let _hold = self.begin([prior, config]);
        let applied = self
            .calls()
            .apply(self.schema, prior, planned, config)
            .await;
        self.end([prior, config], &applied.instance.state);
        applied
    }

    pub(crate) async fn list(self, filter: &serde_json::Value) -> Result<Vec<Listed>> {
        let _hold = self.begin([&Value::Null; 2]);
        let found = self.calls().list(self.schema, filter).await;
        // A warning cannot be matched with the resource whose secrets it may quote.
        self.warnings.lock().clear();
        for listed in found.iter().flatten() {
            self.end([&Value::Null; 2], &listed.instance.state);
        }
        found
    }

    fn begin(&self, inputs: [&Value; 2]) -> Option<Hold<'a>> {
        let log = self.log()?;
        for secret in inputs.into_iter().flat_map(|it| self.fields.values(it)) {
            log.hide(secret);
        }
        self.fields.exist().then(|| log.hold())
    }

    fn end(&self, [first, second]: [&Value; 2], output: &Value) {
        if let Some(log) = self.log() {
            self.fields
                .values(output)
                .into_iter()
                .for_each(|it| log.hide(it));
        }
        let warnings = std::mem::take(&mut *self.warnings.lock());
        if warnings.is_empty() {
            return;
        }
        let mut redactor = Redactor::default();
        for secret in [first, second, output]
            .into_iter()
            .flat_map(|it| self.fields.values(it))
        {
            redactor.add_value(secret);
        }
        for mut warning in warnings {
            warning.diagnostic.message = redactor.redact(&warning.diagnostic.message);
            self.told.lock().push(warning);
        }
    }

    fn calls(&self) -> Calls<'_> {
        Calls {
            session: self.session,
            warnings: &self.warnings,
        }
    }

    fn log(&self) -> Option<&'a Log> {
        self.session.connection.process().and_then(Process::log)
    }
}
