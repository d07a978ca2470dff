//! Gathers what an object asks for: references, credentials, Secrets and stored state.

use std::sync::Arc;

use upjet_core::{
    Credentials, Desired, Error, Origin, Purpose, Value,
    layout::{Pattern, Secrets},
    managed::{Action, Policies, Spec, annotation},
};

use super::{Halt, Pass, Stage, Work};
use crate::{
    configs::{ConfigKey, resolve},
    events::Event,
    secrets,
};

impl Pass<'_> {
    pub(super) async fn prepare(
        &mut self,
        mut spec: Spec,
        policies: Policies,
    ) -> Result<Work, Halt> {
        let (object, kind) = (self.object.clone(), &self.table.kind);
        let deleting = object.is_deleting();
        if !deleting {
            kind.check_parked(&object)
                .map_err(Stage::Connect.failed())?;
        }
        if kind.layout.has_references && !deleting {
            Box::pin(self.resolve_references(&mut spec)).await?;
        }
        let config = ConfigKey::new(
            object.metadata.namespace.as_deref(),
            &spec.provider_config_ref,
        )
        .ok_or_else(|| {
            Stage::Connect.failed()(Error::new(
                "spec.providerConfigRef.kind must be ProviderConfig or ClusterProviderConfig",
            ))
        })?;
        let credentials = self
            .credentials(&config)
            .await
            .map_err(Stage::Connect.failed())?;
        let secrets = self.input_secrets(&spec).await?;
        let read = |json| match kind.layout.read_spec(json, &secrets) {
            // The state is enough to delete by.
            Err(_) if deleting => Ok(Value::Null),
            read => read.map_err(Stage::Connect.failed()),
        };

        let mut desired = Desired::new(self.object.clone(), credentials);
        desired.for_provider = read(&spec.for_provider)?;
        desired.init_provider = read(&spec.init_provider)?;
        if desired.for_provider.is_null() {
            desired.for_provider = Value::Object(Default::default());
        }
        desired.ignored = self.ignored();
        desired.purpose = match () {
            () if deleting => Purpose::Delete,
            () if policies.allow(Action::Create) || policies.allow(Action::Update) => {
                Purpose::Manage
            }
            () => Purpose::Report,
        };
        desired.late_init = !deleting
            && policies.allow(Action::LateInitialize)
            && object.annotation(annotation::LATE_INITIALIZED).is_none();
        desired.stored = self.load_stored().await?;
        self.catch_up(&mut desired);
        let client = self.connect(&desired).await?;
        Ok(Work {
            spec,
            policies,
            config,
            desired,
            client,
        })
    }

    /// Brings `desired` up to date with our own writes to the object.
    pub(super) fn catch_up(&self, desired: &mut Desired) {
        let object = &self.object;
        let seed = (self.table.kind.settings.external_name.naming() == upjet_core::Naming::Chosen)
            .then_some(object.metadata.name.as_str());
        desired.external_name = object.external_name().or(seed).map(str::to_owned);
        desired.origin = if self.table.kind.mode == upjet_core::Mode::Resource {
            object.origin()
        } else {
            Origin::Untried
        };
        desired.object = object.clone();
    }

    async fn credentials(&mut self, config: &ConfigKey) -> upjet_core::Result<Arc<Credentials>> {
        let engine = self.engine;
        match resolve::credentials(engine, config, &mut |topic| self.depend_on(topic)).await {
            Ok(credentials) => Ok(self.memory.last_credentials.insert(credentials).clone()),
            Err(error) => self
                .memory
                .last_credentials
                .clone()
                .filter(|_| self.object.is_deleting())
                .ok_or(error),
        }
    }

    async fn input_secrets(&mut self, spec: &Spec) -> Result<Secrets, Halt> {
        let (layout, object) = (&self.table.kind.layout, self.object.clone());
        let mut secrets = Secrets::default();
        secrets.optional = object.is_deleting();
        for named in [&spec.for_provider, &spec.init_provider]
            .into_iter()
            .flat_map(|json| layout.secret_refs(json))
        {
            let namespace = object
                .metadata
                .namespace
                .as_deref()
                .unwrap_or(&named.namespace);
            self.depend_on(secrets::topic(namespace, &named.name));
            match self.engine.secrets.get(namespace, &named.name).await {
                Ok(found) => secrets.found.extend(
                    found.map(|secret| ((named.namespace, named.name), secret.data.clone())),
                ),
                Err(_) if secrets.optional => {}
                Err(error) => {
                    return Err(Stage::Connect.failed()(Error::new(format!(
                        "cannot get {}: {error}",
                        named.describe()
                    ))));
                }
            }
        }
        Ok(secrets)
    }

    fn ignored(&mut self) -> Vec<Pattern> {
        let kind = &self.table.kind;
        let mut ignored: Vec<_> = kind
            .settings
            .ignore_changes
            .iter()
            .filter_map(|it| kind.layout.terraform_pattern(it).ok())
            .collect();
        for pattern in self
            .object
            .annotation(annotation::IGNORE_CHANGES)
            .map(|text| kind.layout.patterns(text))
            .unwrap_or_default()
        {
            match pattern {
                Ok(pattern) => ignored.push(pattern),
                Err(error) => {
                    self.notices.push(Event::warning(
                        "InvalidIgnoreChanges",
                        format!("{}: {error}", annotation::IGNORE_CHANGES),
                    ));
                }
            }
        }
        ignored
    }
}
