//! The `providerConfig` of a `provider.yaml`: where each argument of the provider block comes from.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::{Block, Error, Field, Result, Shape};

/// The credential sources of every provider.
pub const STANDARD_SOURCES: [&str; 5] = [
    "None",
    "Secret",
    "InjectedIdentity",
    "Environment",
    "Filesystem",
];
/// The fields that every provider config can have. The last is Go's, and changes neither identity
/// nor target.
const PLAIN_FIELDS: [&str; 3] = ["configuration", "credentials", "reconciliationPolicy"];

/// How the spec of a provider config maps to the provider block.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ConfigMapping {
    /// By the dotted name of the argument.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub arguments: BTreeMap<String, ArgumentSource>,
    /// A field that names the key of a Secret, as a short form of `credentials`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub credentials_secret_field: Option<String>,
    /// What an installed CRD fills in, by the name of the field. Nobody can remove such a value, so
    /// it is no error if it has no effect.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub crd_defaults: BTreeMap<String, Json>,
    /// The schema of the provider block, once the plugin has told it.
    #[serde(skip)]
    pub schema: Block,
}

/// Where one argument comes from: one of these places, or else its `default`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct ArgumentSource {
    /// A field of the spec, by its dotted name in manifests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// A field of the spec that names the key of a Secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_field: Option<String>,
    /// A file of the provider's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<PathBuf>,
    /// A variable of the provider's pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub env: Option<String>,
    /// All that the credential source holds, which is then not read as a provider block.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub credentials: bool,
    /// The value if the place has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub default: Option<Json>,
    /// The only `spec.credentials.source` that this applies to. It may be one of the author's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub when_source: Option<String>,
}

impl ConfigMapping {
    /// Takes the plugin's `schema` of the provider block, and checks the mapping against it.
    pub fn bind(&mut self, schema: &Block) -> Result<(), String> {
        self.schema = schema.clone();
        for (name, source) in &self.arguments {
            let places = [
                source.field.is_some(),
                source.secret_field.is_some(),
                source.file.is_some(),
                source.env.is_some(),
                source.credentials,
            ];
            let count = places.into_iter().filter(|is_set| *is_set).count();
            let is_taken =
                |field: &str| field.split('.').any(str::is_empty) || PLAIN_FIELDS.contains(&field);
            let problem = if self.argument(name).is_none() {
                "the plugin's provider block has no such argument"
            } else if count > 1 || (count == 0 && source.default.is_none()) {
                "set one of field, secretField, file, env and credentials, or a default"
            } else if source.spec_field().is_some_and(is_taken) {
                "its field needs another name"
            } else {
                continue;
            };
            return Err(format!("arguments.{name}: {problem}"));
        }
        Ok(())
    }

    /// The argument of the provider block with this dotted name.
    pub fn argument(&self, dotted: &str) -> Option<&Field> {
        let mut names = dotted.split('.');
        let first = self.schema.fields.get(names.next()?);
        names.fold(first, |field, name| {
            field?.shape.nested()?.block.fields.get(name)
        })
    }

    /// The credential sources that the author adds.
    pub fn own_sources(&self) -> impl Iterator<Item = &str> {
        let sources = self.arguments.values();
        let sources = sources.filter_map(|source| source.when_source.as_deref());
        sources.filter(|source| !STANDARD_SOURCES.contains(source))
    }

    /// The arguments of a config with this credential source.
    pub fn arguments_for<'a>(
        &'a self,
        source: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a ArgumentSource)> {
        let applies = move |argument: &ArgumentSource| match &argument.when_source {
            Some(only) => only == source,
            None => !argument.credentials || STANDARD_SOURCES.contains(&source),
        };
        let arguments = self.arguments.iter();
        arguments
            .map(|(name, argument)| (name.as_str(), argument))
            .filter(move |(_, argument)| applies(argument))
    }

    /// What `spec` says about its credentials, with a source of the author's own left as it is.
    pub fn credentials_of(&self, spec: &Json) -> Json {
        let short_form = self.credentials_secret_field.as_deref();
        match short_form.map(|field| &spec[field]) {
            Some(secret) if spec["credentials"].is_null() && !secret.is_null() => {
                json!({"source": "Secret", "secretRef": secret})
            }
            _ => spec["credentials"].clone(),
        }
    }

    /// Fails if `spec` sets a field that nothing would read. Ignoring one, such as an address or a
    /// role to assume, would put resources in another place.
    pub fn check_fields(&self, spec: &Json, source: &str) -> Result<()> {
        let used = self
            .arguments_for(source)
            .filter_map(|(_, it)| it.spec_field());
        let short_form = self.credentials_secret_field.as_deref();
        let short_form = short_form.filter(|_| spec["credentials"].is_null());
        let plain = [
            "configuration",
            "reconciliationPolicy",
            "credentials.source",
            "credentials.secretRef",
            "credentials.env",
            "credentials.fs",
        ];
        let defaulted = self.crd_defaults.iter();
        let defaulted = defaulted.filter(|(field, default)| spec[field] == **default);
        let defaulted = defaulted.map(|(field, _)| field.as_str());
        let used = used.chain(short_form).chain(plain).chain(defaulted);
        let used: Vec<_> = used.collect();
        match first_unused(spec, "", &used) {
            None => Ok(()),
            Some(name) => Err(Error::new(format!(
                "spec.{name} would have no effect with the source {source}; remove it, or map it \
                 under `providerConfig` in provider.yaml"
            ))),
        }
    }

    /// Sets the argument `dotted` in `block`. Text from a Secret, a file or a variable is read as
    /// JSON if the argument is a collection.
    pub fn put(&self, block: &mut Json, dotted: &str, value: Json) -> Result<()> {
        let is_text = self.argument(dotted).is_some_and(|argument| {
            use crate::Type::{Bool, Number, String};
            matches!(argument.shape, Shape::Value(String | Number | Bool))
        });
        let value = match value {
            Json::String(text) if !is_text => serde_json::from_str(&text)
                .map_err(|_| Error::new(format!("the value of `{dotted}` must be JSON")))?,
            value => value,
        };
        let mut place = block;
        for name in dotted.split('.') {
            // A block may be written as a list of one.
            if place.get(0).is_some() {
                place = &mut place[0];
            }
            if !place.is_object() {
                *place = json!({});
            }
            place = &mut place[name];
        }
        *place = value;
        Ok(())
    }
}

impl ArgumentSource {
    /// The field of the spec that it reads, if it reads one.
    pub fn spec_field(&self) -> Option<&str> {
        self.field.as_deref().or(self.secret_field.as_deref())
    }

    /// What `spec` has in that field. Go writes an unset text or object back as an empty one.
    pub fn value_in<'a>(&self, spec: &'a Json) -> Option<&'a Json> {
        let names = self.spec_field()?.split('.');
        let value = names.fold(spec, |json, name| &json[name]);
        (value.is_boolean() || value.is_number() || !is_blank(value)).then_some(value)
    }

    /// Whether it reads something of the pod's, which is not for a tenant.
    pub fn reads_the_pod(&self) -> bool {
        self.file.is_some() || self.env.is_some()
    }
}

fn first_unused(json: &Json, prefix: &str, used: &[&str]) -> Option<String> {
    json.as_object()?.iter().find_map(|(name, value)| {
        let dotted = format!("{prefix}{name}");
        let inside = format!("{dotted}.");
        if used.contains(&dotted.as_str()) || is_blank(value) {
            None
        } else if used.iter().any(|field| field.starts_with(&inside)) {
            first_unused(value, &inside, used)
        } else {
            Some(dotted)
        }
    })
}

fn is_blank(json: &Json) -> bool {
    match json {
        Json::Object(members) => members.values().all(is_blank),
        Json::Array(items) => items.is_empty(),
        _ => json.is_null() || *json == "" || *json == false || *json == 0,
    }
}
