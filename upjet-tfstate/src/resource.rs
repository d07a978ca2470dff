//! One instance in a state file, read by its provider's schema.

use std::sync::Arc;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};
use upjet_core::{
    Credentials, Desired, Error, Instance, Kind, Path, Redactor, Result, Session, Step, Value,
    json, layout::Input,
};
use upjet_state::{Envelope, Record};

use crate::file::{self, Block, PathStep};

/// What a Secret can hold.
const MAX_SECRET_BYTES: usize = 1 << 20;

/// A resource that can move.
pub(crate) struct Resource<'a> {
    pub block: &'a Block<'a>,
    pub source: &'a file::Instance<'a>,
    pub kind: &'a Kind,
    pub instance: Instance,
    /// The name of its object.
    pub name: String,
    pub external_name: String,
    /// What its spec is to say, secrets included.
    pub config: Value,
    /// The attributes in the state that the plugin does not know.
    pub unknown: Vec<String>,
}

impl<'a> Resource<'a> {
    /// `plugin` upgrades a state of an earlier schema version. An error says why it cannot move.
    pub(crate) async fn read(
        block: &'a Block<'a>,
        source: &'a file::Instance<'a>,
        kind: &'a Kind,
        name: String,
        plugin: Option<&dyn Session>,
    ) -> Result<Self> {
        if source.deposed.is_some() || source.status.as_deref() == Some("tainted") {
            return Err(Error::new(
                "Terraform has yet to replace it; apply there first",
            ));
        }
        let attributes = source.attributes.ok_or_else(|| {
            Error::new("its attributes are in the form of Terraform 0.11; refresh the state first")
        })?;
        let attributes: Json = serde_json::from_str(attributes.get()).map_err(|_| {
            Error::new("its attributes are nested too deeply, or hold too large a number")
        })?;
        let mut instance =
            Instance::new(state(kind, source.schema_version, &attributes, plugin).await?);
        let private = STANDARD.decode(source.private.as_deref().unwrap_or_default());
        instance.private = private.map_err(|_| Error::new("its `private` is not Base64"))?;

        let object = json!({"metadata": {"name": name}}).to_string();
        let credentials = Arc::new(Credentials::new(Json::Null));
        let desired = Desired::new(serde_json::from_str(&object)?, credentials);
        let is_unknown = |(name, value): &(&String, &Json)| {
            source.schema_version == kind.schema.version()
                && !kind.schema.block().fields.contains_key(*name)
                && !value.is_null()
        };
        let unknown = attributes
            .as_object()
            .into_iter()
            .flatten()
            .filter(is_unknown);
        let resource = Self {
            external_name: upjet_nofork::external_name(
                kind,
                &kind.hooks,
                &desired,
                &instance.state,
            )?,
            config: upjet_diff::restate(kind, &instance.state),
            unknown: unknown.map(|(name, _)| name.clone()).collect(),
            block,
            source,
            kind,
            instance,
            name,
        };
        if resource.redact(&resource.external_name) != resource.external_name {
            return Err(Error::new(
                "its ID holds one of its secrets, which an external name would show",
            ));
        }
        if resource.stored_state(String::new()).len() > MAX_SECRET_BYTES {
            return Err(Error::new(
                "its state is larger than the 1 MiB that a Secret can hold",
            ));
        }
        Ok(resource)
    }

    pub(crate) fn address(&self) -> String {
        self.block.address_of(self.source)
    }

    /// Fails if Terraform hides a value that a manifest or a status would show, as when a sensitive
    /// variable went into a plain argument. The fields in `revealed` may be shown.
    pub(crate) fn check_hidden_values(&self, revealed: &[String]) -> Result<()> {
        for steps in self.source.sensitive_attributes.iter().flatten() {
            let path = path_of(steps);
            let members: Vec<_> = self.kind.layout.members_along(&path).collect();
            let is_shown = members
                .last()
                .is_some_and(|it| it.input != Input::None || it.is_observed())
                && !members.iter().any(|member| member.sensitive);
            let value = self.instance.state.at(&path);
            let is_blank = value
                .to_text()
                .map_or(value.children().next().is_none(), |it| it.is_empty());
            let names: Vec<_> = members
                .iter()
                .map(|it| it.terraform_name.as_str())
                .collect();
            let (type_name, field) = (self.kind.type_name(), names.join("."));
            if is_shown && !is_blank && !revealed.contains(&format!("{type_name}.{field}")) {
                return Err(Error::new(format!(
                    "Terraform keeps its `{field}` secret, which a manifest would show; list what is \
                     secret there under `sensitive` in provider.yaml, and if anything else is left, \
                     pass --reveal {type_name}.{field}"
                )));
            }
        }
        Ok(())
    }

    /// `text` without its secrets.
    pub(crate) fn redact(&self, text: &str) -> String {
        let mut redactor = Redactor::default();
        for (_, secret) in self.kind.layout.sensitive_values(&self.instance.state) {
            redactor.add_value(secret);
        }
        redactor.redact(text)
    }

    /// What the controller starts from, in the Secret of this name.
    pub(crate) fn stored_state(&self, secret_name: String) -> String {
        let version = self.kind.schema.version();
        let mut record = Record::new(&self.external_name, version, &self.instance);
        record.state = Some(json::to_state(&self.instance.state));
        record.imported = true;
        record.imported_from = Some(secret_name);
        Envelope::imported(&record).to_json()
    }
}

async fn state(
    kind: &Kind,
    version: i64,
    attributes: &Json,
    plugin: Option<&dyn Session>,
) -> Result<Value> {
    let schema = &kind.schema;
    if version > schema.version() {
        return Err(Error::new(format!(
            "a later version of the provider wrote it (schema version {version}, not {}); use that \
             version",
            schema.version()
        )));
    }
    // SDKv2's upgrade rounds large numbers, so it is called only when needed.
    let state = match (json::from_state(schema.ty(), attributes), plugin) {
        (Ok(state), _) if version == schema.version() => Some(state),
        (_, Some(plugin)) => plugin.upgrade_state(schema, version, attributes).await.ok(),
        (_, None) => None,
    };
    // The plugin's own message may quote a secret.
    let mut state = state.filter(|it| matches!(it, Value::Object(_))).ok_or_else(|| {
        Error::new("its state does not fit this version of the provider; refresh it with that version first")
    })?;
    schema.block().complete(&mut state);
    Ok(state)
}

fn path_of(steps: &[PathStep]) -> Path {
    let step = |step: &PathStep| match (&step.value, &step.value["value"]) {
        (Json::String(name), _) => Some(Step::Attribute(name.clone())),
        (_, Json::String(key)) => Some(Step::Key(key.clone())),
        (_, index) => Some(Step::Index(index.as_u64()?.try_into().ok()?)),
    };
    steps.iter().map_while(step).collect()
}
