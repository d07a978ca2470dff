//! The Secrets that go with one resource.

use std::collections::BTreeMap;

use base64::{Engine as _, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};
use upjet_core::{
    Error, Kind, Path, Result, Step, Value,
    layout::{Input, Member, Selects},
};
use upjet_state::{IMPORTED_SECRET_TYPE, SECRET_KEY};

use crate::{manifest::Placement, resource::Resource};

/// Stands in a configuration for the value of a write-only argument, which no state holds.
const UNKNOWN_SECRET: &str = "(write-only)";

/// Collects the Secrets that a manifest refers to.
pub(crate) struct Secrets<'a> {
    placement: &'a Placement,
    /// What their names start with.
    stem: String,
    /// A digest of the state's lineage. Another state can have the same address, and its Secrets
    /// must not overwrite these.
    origin: String,
    /// The keys of each Secret with secret arguments, by the end of its name.
    inputs: BTreeMap<String, BTreeMap<String, String>>,
}

impl<'a> Secrets<'a> {
    pub(crate) fn of(resource: &Resource, placement: &'a Placement, lineage: &str) -> Self {
        let type_name = upjet_core::names::object_name(resource.kind.type_name());
        Self {
            placement,
            stem: format!("{}.{type_name}", resource.name),
            origin: upjet_state::stable_digest([lineage])[..6].into(),
            inputs: BTreeMap::new(),
        }
    }

    /// The name of the Secret for this purpose.
    pub(crate) fn name(&self, purpose: &str) -> String {
        match purpose {
            "connection" => format!("{}.{purpose}", self.stem),
            _ => format!("{}.{purpose}-{}", self.stem, self.origin),
        }
    }

    /// How a spec names that Secret, or one `key` of it.
    pub(crate) fn pointer(&self, purpose: &str, key: Option<&str>) -> Json {
        let mut pointer = json!({"name": self.name(purpose)});
        if self.placement.namespace.is_none() {
            pointer["namespace"] = self.placement.secret_namespace().into();
        }
        if let Some(key) = key {
            pointer["key"] = key.into();
        }
        pointer
    }

    /// Takes the secret `value` at `path`, and returns the content of its `...SecretRef` field.
    pub(crate) fn add(
        &mut self,
        member: &Member,
        selects: Selects,
        path: &Path,
        value: &Value,
    ) -> Json {
        let key = key_of(path);
        if value.as_str() == Some(UNKNOWN_SECRET) {
            return self.pointer("write-only", Some(&key));
        }
        match selects {
            Selects::Keys => {
                let items = value.elements().iter().enumerate();
                items
                    .map(|(index, item)| {
                        self.put(
                            "inputs",
                            &format!("{key}.{index}"),
                            member.secret_text(item),
                        )
                    })
                    .collect()
            }
            Selects::Whole => {
                let purpose = format!("inputs-{}", self.inputs.len() + 1);
                self.inputs.entry(purpose.clone()).or_default();
                for (key, entry) in value.entries().into_iter().flatten() {
                    self.put(&purpose, key, member.secret_text(entry));
                }
                self.pointer(&purpose, None)
            }
            _ => self.put("inputs", &key, member.secret_text(value)),
        }
    }

    /// The manifests of the Secrets, with that of the `state`.
    pub(crate) fn manifests(self, state: &str) -> Vec<Json> {
        let secret = |purpose: &str, secret_type: &str, data: Json| {
            json!({
                "apiVersion": "v1",
                "kind": "Secret",
                "metadata": {"name": self.name(purpose), "namespace": self.placement.secret_namespace()},
                "type": secret_type,
                "data": data,
            })
        };
        let state = secret(
            "state",
            IMPORTED_SECRET_TYPE,
            json!({SECRET_KEY: STANDARD.encode(state)}),
        );
        let inputs = self.inputs.iter().map(|(purpose, keys)| {
            let data = keys.iter().map(|(key, text)| (key, STANDARD.encode(text)));
            secret(purpose, "Opaque", data.collect())
        });
        [state].into_iter().chain(inputs).collect()
    }

    fn put(&mut self, purpose: &str, key: &str, text: String) -> Json {
        self.inputs
            .entry(purpose.into())
            .or_default()
            .insert(key.into(), text);
        self.pointer(purpose, Some(key))
    }
}

/// Marks in `config` the write-only arguments that must have been set, and returns their names.
pub(crate) fn mark_write_only(kind: &Kind, config: &mut Value) -> Vec<String> {
    let mut names = Vec::new();
    for (name, field) in kind
        .schema
        .block()
        .fields
        .iter()
        .filter(|(_, it)| it.write_only)
    {
        let version = config.get(&format!("{name}_version")).to_text();
        if field.required || version.is_some_and(|version| version != "0") {
            config.insert(name, UNKNOWN_SECRET);
            names.push(name.clone());
        }
    }
    names
}

/// Fails if a Secret cannot hold one of the secret arguments in `config`.
pub(crate) fn check_storable(kind: &Kind, config: &Value) -> Result<()> {
    for (path, value) in kind.layout.sensitive_values(config) {
        let Some(member) = kind.layout.members_along(&path).last() else {
            continue;
        };
        let is_map = matches!(
            member.input,
            Input::Secret {
                selects: Selects::Whole,
                ..
            }
        );
        let mut keys = value.entries().into_iter().flatten().map(|(key, _)| key);
        let problem =
            if is_map && keys.any(|key| key.is_empty() || !key.chars().all(is_key_character)) {
                "has a key that no Secret can have"
            } else if member.form.layout().is_some_and(|inner| inner.has_secrets) {
                "has secret fields of its own, and a Secret cannot name another"
            } else {
                continue;
            };
        return Err(Error::new(format!(
            "its secret `{}` {problem}",
            path.field_name()
        )));
    }
    Ok(())
}

fn is_key_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.".contains(character)
}

fn key_of(path: &Path) -> String {
    let segment = |step: &Step| match step {
        Step::Attribute(name) => name.clone(),
        Step::Index(index) => index.to_string(),
        Step::Key(key) => upjet_state::stable_digest([key]),
    };
    Vec::from_iter(path.iter().map(segment)).join(".")
}
