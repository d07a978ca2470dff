//! From manifests to values. Errors carry Terraform paths, like a provider's own.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value as Json;

use super::{Form, Input, Layout, Member, Selects};
use crate::{Error, Map, Result, SecretData, Step, Type, Value, json};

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

/// The Secrets that a spec names, by the namespace and name it gives.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Secrets {
    /// Those that exist.
    pub found: BTreeMap<(String, String), Arc<SecretData>>,
    /// Leave a field unset if its Secret or key is missing, as a deletion must not depend on them.
    pub optional: bool,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Spec(&'a Secrets),
    Status,
}

impl Layout {
    /// Reads `forProvider` or `initProvider`. Objects hold only the fields that are set.
    ///
    /// A field that the layout lacks is an error, for dropping it would silently ignore what the user asked.
    pub fn read_spec(&self, spec: &Json, secrets: &Secrets) -> Result<Value> {
        self.read(spec, Source::Spec(secrets))
    }

    /// Reads `atProvider`, skipping whatever no longer fits.
    pub fn read_status(&self, status: &Json) -> Value {
        self.read(status, Source::Status).unwrap_or_default()
    }

    /// Every Secret that `forProvider` or `initProvider` names.
    pub fn secret_refs(&self, spec: &Json) -> Vec<SecretRef> {
        let mut found = Vec::new();
        for member in self.members.iter().filter(|_| self.has_secrets) {
            let given = &spec[member.spec_name()];
            match (&member.input, member.form.layout()) {
                (Input::Secret { .. }, _) => {
                    found.extend(secret_refs_in(given).unwrap_or_default())
                }
                (_, Some(layout)) => {
                    member
                        .form
                        .objects_in(given)
                        .into_iter()
                        .for_each(|object| found.extend(layout.secret_refs(object)));
                }
                _ => {}
            }
        }
        found
    }

    fn read(&self, json: &Json, source: Source) -> Result<Value> {
        let given = match json {
            Json::Null => return Ok(Value::Null),
            Json::Object(given) => given,
            _ => return Err(Error::new("expected an object")),
        };
        let mut members = Map::new();
        for (name, json) in given {
            let (member, value) = match (
                self.members
                    .iter()
                    .find(|member| member.spec_name() == name),
                source,
            ) {
                (Some(member), Source::Status) => {
                    (member, member.form.read(json, source).or(Ok(Value::Null)))
                }
                (
                    Some(
                        member @ Member {
                            input: Input::Secret { selects, .. },
                            ..
                        },
                    ),
                    Source::Spec(secrets),
                ) => (member, secrets.read(member, *selects, json)),
                (Some(member), _) if member.input != Input::None => {
                    (member, member.form.read(json, source))
                }
                (None, Source::Status) => continue,
                _ if self.has_link_field(name) || self.crd_only.contains(name) => continue,
                _ => {
                    return Err(Error::new(format!(
                        "this version of the provider has no argument `{name}`"
                    )));
                }
            };
            let value = value
                .map_err(|error| error.under(Step::Attribute(member.terraform_name.clone())))?;
            if !value.is_null() {
                members.insert(member.terraform_name.clone(), value);
            }
        }
        Ok(Value::Object(members))
    }

    fn has_link_field(&self, name: &str) -> bool {
        self.members.iter().any(
            |member| matches!(&member.input, Input::Reference(link) if link.ref_field == name || link.selector_field == name),
        )
    }
}

impl Form {
    fn objects_in<'a>(&self, json: &'a Json) -> Vec<&'a Json> {
        match (self, json) {
            (Self::List(item) | Self::Set(item), Json::Array(items)) => {
                items.iter().flat_map(|it| item.objects_in(it)).collect()
            }
            (Self::Map(entry), Json::Object(entries)) => entries
                .values()
                .flat_map(|it| entry.objects_in(it))
                .collect(),
            (Self::Object(_) | Self::Singleton { .. }, Json::Object(_)) => vec![json],
            _ => Vec::new(),
        }
    }

    fn read(&self, json: &Json, source: Source) -> Result<Value> {
        let items = |form: &Form, items: &[Json]| -> Result<Vec<Value>> {
            let item = |(index, item)| {
                form.read(item, source)
                    .map_err(|error| error.under(Step::Index(index)))
            };
            items.iter().enumerate().map(item).collect()
        };
        match (self, json) {
            (_, Json::Null) => Ok(Value::Null),
            (Self::Leaf(ty), _) => json::from_plain(ty, json),
            (Self::List(form), Json::Array(given)) => items(form, given).map(Value::List),
            (Self::Set(form), Json::Array(given)) => items(form, given).map(Value::set),
            (Self::List(_) | Self::Set(_), _) => Err(Error::new("expected a list")),
            (Self::Map(form), Json::Object(given)) => {
                let entry = |(key, entry): (&String, _)| {
                    let value = form
                        .read(entry, source)
                        .map_err(|error| error.under(Step::Key(key.clone())))?;
                    Ok((json::normalize(key), value))
                };
                given
                    .iter()
                    .map(entry)
                    .collect::<Result<_>>()
                    .map(Value::Map)
            }
            (Self::Map(_), _) => Err(Error::new("expected a map")),
            (Self::Object(layout), _) => layout.read(json, source),
            (Self::Singleton { set, layout }, _) => {
                let item = layout
                    .read(json, source)
                    .map_err(|error| error.under(Step::Index(0)))?;
                Ok(if *set {
                    Value::set([item])
                } else {
                    Value::List(vec![item])
                })
            }
        }
    }
}

impl Secrets {
    fn read(&self, member: &Member, selects: Selects, given: &Json) -> Result<Value> {
        let refs = secret_refs_in(given)?;
        let content = match (selects, refs.first()) {
            (Selects::Keys, _) => refs
                .iter()
                .map(|it| self.text(it).map(Json::from))
                .collect(),
            (_, None) => return Ok(Value::Null),
            (Selects::Whole, Some(whole)) => self.secret(whole).and_then(|data| {
                data.expose_all()
                    .map(|(key, bytes)| Ok((key, Json::from(utf8(whole, bytes)?))))
                    .collect()
            }),
            (Selects::Key, Some(key)) if member.form == Form::Leaf(Type::String) => {
                self.text(key).map(Json::from)
            }
            (Selects::Key, Some(key)) => self.text(key).and_then(|text| {
                serde_json::from_str(text)
                    .map_err(|_| Error::new(format!("{} must hold JSON", key.describe())))
            }),
        };
        match content {
            Err(_) if self.optional => Ok(Value::Null),
            content => member.form.read(&content?, Source::Spec(self)),
        }
    }

    fn secret(&self, named: &SecretRef) -> Result<&SecretData> {
        let data = self
            .found
            .get(&(named.namespace.clone(), named.name.clone()));
        data.map(Arc::as_ref)
            .ok_or_else(|| Error::new(format!("{} does not exist", named.describe())))
    }

    fn text(&self, named: &SecretRef) -> Result<&str> {
        let bytes = self.secret(named)?.expose(&named.key);
        utf8(
            named,
            bytes.ok_or_else(|| {
                Error::new(format!("{} has no key {:?}", named.describe(), named.key))
            })?,
        )
    }
}

impl SecretRef {
    /// The Secret's name for messages.
    #[doc(hidden)]
    pub fn describe(&self) -> String {
        match self.namespace.as_str() {
            "" => format!("Secret {}", self.name),
            namespace => format!("Secret {namespace}/{}", self.name),
        }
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

/// Go upjet writes references with empty names where the user gave none.
fn secret_refs_in(given: &Json) -> Result<Vec<SecretRef>> {
    let items = given
        .as_array()
        .map_or(std::slice::from_ref(given), Vec::as_slice);
    let refs: Vec<Option<SecretRef>> = items
        .iter()
        .map(Deserialize::deserialize)
        .collect::<Result<_, _>>()?;
    Ok(refs
        .into_iter()
        .flatten()
        .filter(|named| !named.name.is_empty())
        .collect())
}
