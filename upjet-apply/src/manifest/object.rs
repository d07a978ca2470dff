//! One Kubernetes object as its author wrote it.

use std::fmt;

use serde_json::Value;

use super::{Error, Origin};
use crate::{ObjectId, id::is_dns_label};

/// An object with a valid `apiVersion`, `kind` and name. Its `Debug` form leaves out the content.
#[derive(Clone)]
pub struct Manifest {
    id: ObjectId,
    version: String,
    object: Value,
    origin: Origin,
}

impl Manifest {
    pub(super) fn new(object: Value, origin: Origin) -> Result<Self, Error> {
        match identify(&object) {
            Ok((id, version)) => Ok(Self {
                id,
                version,
                object,
                origin,
            }),
            Err(problem) => Err(origin.malformed(problem)),
        }
    }

    /// Its identity as written, with no default namespace filled in.
    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    /// Its `apiVersion` without the group.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The whole object.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// Where it starts in the input.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manifest")
            .field("id", &self.id)
            .field("origin", &self.origin)
            .finish_non_exhaustive()
    }
}

fn identify(object: &Value) -> Result<(ObjectId, String), String> {
    if !object.is_object() {
        return Err("expected an object with apiVersion, kind and metadata".into());
    }
    if object["items"].is_array() && object["metadata"]["name"].is_null() {
        return Err("it has items and no name, but its kind is not `List`".into());
    }
    let required = |path| text(object, path)?.ok_or_else(|| format!("{path} is missing"));
    let api_version = required("apiVersion")?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let id = ObjectId {
        group: group.into(),
        kind: required("kind")?.into(),
        namespace: text(object, "metadata.namespace")?.map(Into::into),
        name: required("metadata.name")?.into(),
    };
    let checked = if is_dns_label(version) {
        id.check()
    } else {
        Err("apiVersion")
    };
    checked.map_err(|field| {
        format!("{field} is not valid: it is too long, or has a character that it may not have")
    })?;
    check_string_map(object, "metadata.labels")?;
    check_string_map(object, "metadata.annotations")?;
    if id.is_secret() {
        check_string_map(object, "data")?;
        check_string_map(object, "stringData")?;
    }
    Ok((id, version.into()))
}

fn field<'a>(object: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(object, |value, key| &value[key])
}

fn text<'a>(object: &'a Value, path: &str) -> Result<Option<&'a str>, String> {
    match field(object, path) {
        Value::Null => Ok(None),
        Value::String(text) if text.is_empty() => Ok(None),
        Value::String(text) => Ok(Some(text)),
        _ => Err(format!("{path} must be text; quote it")),
    }
}

fn check_string_map(object: &Value, path: &str) -> Result<(), String> {
    match field(object, path) {
        Value::Null => Ok(()),
        Value::Object(map) => match map
            .iter()
            .find(|(_, value)| !value.is_string() && !value.is_null())
        {
            Some((key, _)) => Err(format!("{path}[{key:?}] must be text; quote it")),
            None => Ok(()),
        },
        _ => Err(format!("{path} must be a mapping")),
    }
}
