//! From manifests to values. Errors carry Terraform paths, like a provider's own.

use serde_json::Value as Json;

use super::{Form, Input, Layout, Member, SecretRef, Secrets};
use crate::{Error, Map, Result, Step, Value, json};

#[derive(Clone, Copy)]
enum Source<'a> {
    Spec(&'a Secrets),
    Status,
}

impl Layout {
    /// Reads `forProvider` or `initProvider`. Objects hold only the fields that are set.
    ///
    /// A field that the layout lacks is an error, because dropping it would silently ignore what
    /// the user asked for.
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
        if !self.has_secrets {
            return found;
        }
        for member in &self.members {
            let given = &spec[member.spec_name()];
            if let Input::Secret { .. } = member.input {
                found.extend(SecretRef::all_in(given).unwrap_or_default());
            } else if let Some(layout) = member.form.layout() {
                for object in member.form.objects_in(given) {
                    found.extend(layout.secret_refs(object));
                }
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
            let member = self
                .members
                .iter()
                .find(|member| member.spec_name() == name);
            let member = match (member, source) {
                (Some(member), Source::Status) => member,
                (None, Source::Status) => continue,
                (Some(member), Source::Spec(_)) if member.input != Input::None => member,
                _ if self.has_link_field(name) || self.crd_only.contains(name) => continue,
                _ => {
                    return Err(Error::new(format!(
                        "this version of the provider has no argument `{name}`"
                    )));
                }
            };
            let value = member
                .read(json, source)
                .map_err(|error| error.under(Step::Attribute(member.terraform_name.clone())))?;
            if !value.is_null() {
                members.insert(member.terraform_name.clone(), value);
            }
        }
        self.fold_aliases(&mut members)?;
        Ok(Value::Object(members))
    }

    /// Moves the value of each alias to the field that it stands for. Collections are joined.
    fn fold_aliases(&self, members: &mut Map) -> Result<()> {
        for alias in &self.members {
            let Some(original) = &alias.alias_of else {
                continue;
            };
            let Some(value) = members.remove(&alias.terraform_name) else {
                continue;
            };
            let both = |earlier: &Value| [earlier.elements(), value.elements()].concat();
            let joined = match members.get(original) {
                None => value,
                Some(earlier @ Value::Set(_)) => Value::set(both(earlier)),
                Some(earlier @ Value::List(_)) => Value::List(both(earlier)),
                Some(earlier) if *earlier == value || value.as_str() == Some("") => continue,
                Some(earlier) if earlier.as_str() == Some("") => value,
                Some(_) => {
                    let problem = format!("set either this or {}, not both", alias.name);
                    return Err(Error::new(problem).under(Step::Attribute(original.clone())));
                }
            };
            members.insert(original.clone(), joined);
        }
        Ok(())
    }

    /// Whether `name` is the `...Ref` or `...Selector` field of a reference.
    fn has_link_field(&self, name: &str) -> bool {
        self.members.iter().any(|member| match &member.input {
            Input::Reference(link) => link.ref_field == name || link.selector_field == name,
            _ => false,
        })
    }
}

impl Member {
    fn read(&self, json: &Json, source: Source) -> Result<Value> {
        match (source, &self.input) {
            (Source::Status, _) => Ok(self.form.read(json, source).unwrap_or_default()),
            (Source::Spec(secrets), Input::Secret { selects, .. }) => {
                let content = secrets.content(self, *selects, json)?;
                self.form.read(&content, source)
            }
            (Source::Spec(_), _) => self.form.read(json, source),
        }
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
