//! Gathers what an object asks for: its policies, its provider config and its secret inputs.

use std::sync::Arc;

use serde_json::Value as Json;
use upjet_core::{
    Credentials, Desired, Error, Kind, Managed, Map, Mode, Result, Value,
    layout::{self, Pattern},
    managed::{Action, Policies, Spec, annotation},
};

use super::object::ObjectHandle;
use crate::{
    cluster::{
        Cluster,
        provider_configs::{ConfigKey, CredentialsResolver},
    },
    lifecycle::{
        binding,
        conditions::{Event, Failure, Stage},
        history::{Checkpointed, History},
        precheck::{Intent, Precheck, precheck},
    },
    options::Options,
    scheduler::Subscriptions,
};

/// An object's spec, and what is to be done with the object before its resource is looked at.
pub(crate) struct Prechecked {
    pub spec: Spec,
    /// An error if they are illegal.
    pub policies: Result<Policies>,
    pub precheck: Precheck,
}

/// What an object asks for, with everything resolved.
pub(crate) struct Inputs {
    pub config: ConfigKey,
    pub desired: Desired,
    /// What is wrong with the object's annotations, but does not stop it.
    pub warnings: Vec<Event>,
}

/// Reads the inputs of one object, which comes to depend on all that is read.
pub(crate) struct InputReader<'a> {
    pub cluster: &'a Cluster,
    pub subscriptions: &'a Subscriptions<'a>,
    /// The keys of Secrets that get a value which is stored nowhere.
    pub assumed_passwords: &'a [layout::SecretRef],
}

impl Prechecked {
    pub(crate) fn new(handle: &ObjectHandle, options: &Options) -> Result<Self, Failure> {
        let object = handle.get();
        let mut spec = object
            .spec()
            .map_err(|error| Stage::Initialize.failed(error))?;
        let mut policies = options.policies_of(&mut spec);
        if handle.kind().kind.mode == Mode::DataSource
            && let Ok(policies) = &mut policies
            && !policies.is_empty()
        {
            *policies = Policies::OBSERVE;
        }
        // The checkpoint plays no part here, and the binding only in a deletion.
        let binding = if object.is_deleting() {
            binding::stored(object)
        } else {
            None
        };
        let history = History::of(object, handle.status(), Checkpointed::No, binding.as_ref());
        let paused = object.is_marked(annotation::PAUSED);
        let precheck = precheck(
            Intent::of(object),
            paused,
            policies.as_ref().ok().copied(),
            history,
        );
        Ok(Self {
            spec,
            policies,
            precheck,
        })
    }
}

impl InputReader<'_> {
    /// The references in `spec` must be resolved. `last_credentials` is kept up to date, and stands
    /// in during a deletion if the provider config or its Secret is gone.
    pub(crate) async fn read(
        &self,
        handle: &ObjectHandle<'_>,
        spec: &Spec,
        policies: Policies,
        last_credentials: &mut Option<Arc<Credentials>>,
    ) -> Result<Inputs> {
        let object = handle.get();
        let kind = &handle.kind().kind;
        let Some(config) = ConfigKey::new(handle.namespace(), &spec.provider_config_ref) else {
            return Err(Error::new(
                "spec.providerConfigRef.kind must be ProviderConfig or ClusterProviderConfig",
            ));
        };
        let credentials = match (self.credentials(&config).await, &last_credentials) {
            (Ok(credentials), _) => credentials,
            (Err(_), Some(last)) if object.is_deleting() => last.clone(),
            (Err(error), _) => return Err(error),
        };
        *last_credentials = Some(credentials.clone());

        let secrets = self.input_secrets(kind, object, spec).await?;
        let read = |section: &Json| match kind.layout.read_spec(section, &secrets) {
            // The state is enough to delete by.
            Err(_) if object.is_deleting() => Ok(Value::Null),
            read => read,
        };
        let mut desired = Desired::new(object.clone(), credentials);
        desired.for_provider = read(&spec.for_provider)?;
        let mut warnings = Vec::new();
        desired.init_provider = read(&aligned_init_provider(kind, spec, &mut warnings))?;
        if desired.for_provider.is_null() {
            desired.for_provider = Value::Object(Map::new());
        }
        desired.purpose = Intent::of(object).purpose(policies);
        desired.may_update = policies.allow(Action::Update);
        desired.locator_fields = Arc::clone(&handle.kind().locator_fields);
        desired.ignored = ignored_fields(kind, object, &mut warnings);
        Ok(Inputs {
            config,
            desired,
            warnings,
        })
    }

    pub(crate) async fn credentials(&self, key: &ConfigKey) -> Result<Arc<Credentials>> {
        let resolver = CredentialsResolver {
            configs: &self.cluster.configs,
            secrets: &self.cluster.secrets,
            subscriptions: self.subscriptions,
            key,
        };
        resolver.resolve().await
    }

    async fn input_secrets(
        &self,
        kind: &Kind,
        object: &Managed,
        spec: &Spec,
    ) -> Result<layout::Secrets> {
        let mut secrets = layout::Secrets::default();
        secrets.optional = object.is_deleting();
        for section in [&spec.for_provider, &spec.init_provider] {
            for named in kind.layout.secret_refs(section) {
                let namespace = object
                    .metadata
                    .namespace
                    .as_deref()
                    .unwrap_or(&named.namespace);
                match self
                    .cluster
                    .secrets
                    .get(self.subscriptions, namespace, &named.name)
                    .await
                {
                    Ok(Some(secret)) => secrets
                        .found
                        .extend([((named.namespace, named.name), secret.data.clone())]),
                    Err(error) if !secrets.optional => {
                        return Err(Error::new(format!(
                            "cannot get {}: {error}",
                            named.describe()
                        )));
                    }
                    Ok(None) | Err(_) => {}
                }
            }
        }
        for named in self.assumed_passwords {
            let place = (named.namespace.clone(), named.name.clone());
            let data = secrets.found.entry(place).or_default();
            Arc::make_mut(data).insert(&named.key, super::passwords::password()?);
        }
        Ok(secrets)
    }
}

fn aligned_init_provider(kind: &Kind, spec: &Spec, warnings: &mut Vec<Event>) -> Json {
    let mut aligned = spec.init_provider.clone();
    if !aligned.is_null() {
        for path in kind.layout.align_sets(&spec.for_provider, &mut aligned) {
            let message = format!(
                "spec.initProvider.{path} has no effect, as forProvider has no item with its name \
                 or in its position"
            );
            warnings.push(Event::warning("InitProviderUnused", message));
        }
    }
    aligned
}

/// The fields that the author's settings or the object's annotation leave to others.
fn ignored_fields(kind: &Kind, object: &Managed, warnings: &mut Vec<Event>) -> Vec<Pattern> {
    let settings = kind.settings.ignore_changes.iter();
    let mut ignored: Vec<_> = settings
        .filter_map(|field| kind.layout.terraform_pattern(field).ok())
        .collect();
    let Some(annotated) = object.annotation(annotation::IGNORE_CHANGES) else {
        return ignored;
    };
    for pattern in kind.layout.patterns(annotated) {
        match pattern {
            Ok(pattern) => ignored.push(pattern),
            Err(error) => {
                let message = format!("{}: {error}", annotation::IGNORE_CHANGES);
                warnings.push(Event::warning("InvalidIgnoreChanges", message));
            }
        }
    }
    ignored
}
