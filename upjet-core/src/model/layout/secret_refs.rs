//! The `...SecretRef` fields of a spec, and the values that they take from Secrets.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value as Json;

use super::{Form, Member, Selects};
use crate::{Error, Result, SecretData, Type};

/// A Secret, or one key of it, as a spec names it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct SecretRef {
    /// The Secret's namespace, which only cluster-scoped objects give.
    pub namespace: String,
    /// The Secret's name.
    pub name: String,
    /// The key; empty for a whole Secret.
    pub key: String,
}

impl SecretRef {
    /// The Secret's name for messages.
    pub fn describe(&self) -> String {
        match self.namespace.as_str() {
            "" => format!("Secret {}", self.name),
            namespace => format!("Secret {namespace}/{}", self.name),
        }
    }

    /// The references in a `...SecretRef` field, which holds one or a list of them. Those with an
    /// empty name are skipped, because Go upjet writes them where the user gave none.
    pub(super) fn all_in(field: &Json) -> Result<Vec<Self>> {
        let items = match field {
            Json::Array(items) => items.as_slice(),
            single => std::slice::from_ref(single),
        };
        let mut refs = Vec::new();
        for item in items {
            if let Some(named) = Option::<Self>::deserialize(item)?
                && !named.name.is_empty()
            {
                refs.push(named);
            }
        }
        Ok(refs)
    }
}

/// The Secrets that a spec names, by the namespace and name it gives.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Secrets {
    /// Those that exist.
    pub found: BTreeMap<(String, String), Arc<SecretData>>,
    /// Whether a missing Secret or key leaves its field unset instead of being an error. A deletion
    /// sets this, because it must not depend on them.
    pub optional: bool,
}

impl Secrets {
    /// What the `...SecretRef` field of `member` selects, as the JSON that a plain field would
    /// hold.
    pub(super) fn content(&self, member: &Member, selects: Selects, field: &Json) -> Result<Json> {
        let refs = SecretRef::all_in(field)?;
        let content = match (selects, refs.first()) {
            (Selects::Keys, _) => refs
                .iter()
                .map(|key| self.text(key).map(Json::from))
                .collect(),
            (_, None) => Ok(Json::Null),
            (Selects::Whole, Some(secret)) => self.entries(secret),
            (Selects::Key, Some(key)) if member.form == Form::Leaf(Type::String) => {
                self.text(key).map(Json::from)
            }
            (Selects::Key, Some(key)) => self.json(key),
        };
        match content {
            Err(_) if self.optional => Ok(Json::Null),
            content => content,
        }
    }

    fn secret(&self, named: &SecretRef) -> Result<&SecretData> {
        let key = (named.namespace.clone(), named.name.clone());
        match self.found.get(&key) {
            Some(data) => Ok(data),
            None => Err(Error::new(format!("{} does not exist", named.describe()))),
        }
    }

    fn entries(&self, named: &SecretRef) -> Result<Json> {
        self.secret(named)?
            .expose_all()
            .map(|(key, bytes)| Ok((key, Json::from(utf8(named, bytes)?))))
            .collect()
    }

    fn text(&self, named: &SecretRef) -> Result<&str> {
        let Some(bytes) = self.secret(named)?.expose(&named.key) else {
            let problem = format!("{} has no key {:?}", named.describe(), named.key);
            return Err(Error::new(problem));
        };
        utf8(named, bytes)
    }

    fn json(&self, named: &SecretRef) -> Result<Json> {
        serde_json::from_str(self.text(named)?)
            .map_err(|_| Error::new(format!("{} must hold JSON", named.describe())))
    }
}

fn utf8<'a>(named: &SecretRef, bytes: &'a [u8]) -> Result<&'a str> {
    std::str::from_utf8(bytes).map_err(|_| {
        Error::new(format!(
            "{} holds bytes that are not UTF-8",
            named.describe()
        ))
    })
}
