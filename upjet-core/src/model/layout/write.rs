//! From values to manifests. Sensitive fields are never written.

use serde_json::Value as Json;

use super::{Form, Input, Layout, Member, Place};
use crate::{Path, Step, Value, json};

type Includes = fn(&Member) -> bool;

type Indirect<'a> = dyn FnMut(&Member, &Path, &Value) -> Option<(String, Json)> + 'a;

const IN_STATUS: Includes = Member::is_observed;
const IN_SPEC: Includes = |member| matches!(member.input, Input::Plain | Input::Reference(_));

impl Layout {
    /// `state` as `status.atProvider`.
    pub fn write_status(&self, state: &Value) -> Json {
        self.write(state, IN_STATUS)
    }

    /// `config` as `spec.forProvider`.
    pub fn write_spec(&self, config: &Value) -> Json {
        self.write(config, IN_SPEC)
    }

    /// `config` as `spec.forProvider`, where `indirect` is asked about each secret and each
    /// reference that is set. It may return a field, by name, to stand in that one's place.
    pub fn write_spec_with(&self, config: &Value, indirect: &mut Indirect) -> Json {
        let mut spec = self.write_spec(config);
        self.redirect(config, &mut spec, &mut Path::default(), indirect);
        spec
    }

    /// Sets the field at `path` in `spec.forProvider`. Returns false, changing nothing, if a spec
    /// cannot hold it.
    pub fn put_in_spec(&self, spec: &mut Json, path: &Path, value: &Value) -> bool {
        let (spelled, Some(place)) = self.locate(path) else {
            return false;
        };
        if !self.members_along(path).all(IN_SPEC) {
            return false;
        }
        put(spec, &spelled, place.write(value, IN_SPEC))
    }

    /// The value at `path` for people to read, with secrets masked.
    pub fn show(&self, path: &Path, value: &Value) -> String {
        match value {
            Value::Unknown => "(known after apply)".into(),
            Value::Null => "(unset)".into(),
            _ if self.members_along(path).any(|member| member.sensitive) => "(sensitive)".into(),
            _ => match self.locate(path) {
                (_, Some(place)) => place.write(value, IN_STATUS).to_string(),
                (_, None) => json::to_plain(value).to_string(),
            },
        }
    }

    fn write(&self, value: &Value, includes: Includes) -> Json {
        let members = self
            .members
            .iter()
            .filter(|member| includes(member))
            .filter_map(|member| {
                let json = member
                    .form
                    .write(value.get(&member.terraform_name), includes);
                (!json.is_null()).then(|| (member.name.clone(), json))
            });
        Json::Object(members.collect())
    }

    fn redirect(&self, config: &Value, spec: &mut Json, path: &mut Path, indirect: &mut Indirect) {
        let Some(fields) = spec.as_object_mut() else {
            return;
        };
        for member in &self.members {
            let value = config.get(&member.terraform_name);
            if value.is_null() {
                continue;
            }
            path.push(Step::Attribute(member.terraform_name.clone()));
            if let Input::Secret { .. } | Input::Reference(_) = member.input {
                if let Some((name, field)) = indirect(member, path, value) {
                    fields.remove(&member.name);
                    fields.insert(name, field);
                }
            } else if let Some(written) = fields.get_mut(&member.name) {
                member.form.redirect(value, written, path, indirect);
            }
            path.pop();
        }
    }
}

impl Member {
    /// What the key of a Secret must hold for this field, or an item of it, to get `value`.
    pub fn secret_text(&self, value: &Value) -> String {
        let as_json = || self.form.write(value, IN_SPEC).to_string();
        match value {
            Value::Dynamic(_) => as_json(),
            _ => value.to_text().unwrap_or_else(as_json),
        }
    }
}

impl Place<'_> {
    fn write(self, value: &Value, includes: Includes) -> Json {
        match self {
            Self::Object(layout) => layout.write(value, includes),
            Self::Form(form) => form.write(value, includes),
        }
    }
}

impl Form {
    fn redirect(&self, value: &Value, json: &mut Json, path: &mut Path, indirect: &mut Indirect) {
        let mut below = |step: Step, form: &Self, value: &Value, json: &mut Json| {
            path.push(step);
            form.redirect(value, json, path, indirect);
            path.pop();
        };
        match (self, json) {
            (Self::List(form) | Self::Set(form), Json::Array(written)) => {
                let items = value.elements().iter().filter(|item| !item.is_null());
                for (index, (item, json)) in items.zip(written).enumerate() {
                    below(Step::Index(index), form, item, json);
                }
            }
            (Self::Map(form), Json::Object(written)) => {
                for (key, json) in written {
                    below(Step::Key(key.clone()), form, value.get(key), json);
                }
            }
            (Self::Object(layout) | Self::Singleton { layout, .. }, json) => {
                layout.redirect(
                    value.elements().first().unwrap_or(value),
                    json,
                    path,
                    indirect,
                );
            }
            _ => {}
        }
    }

    /// The API server refuses nulls in lists and drops those in maps, so none is written.
    fn write(&self, value: &Value, includes: Includes) -> Json {
        match (self, value) {
            (_, Value::Null | Value::Unknown) => Json::Null,
            // Kubernetes holds no number but a 64-bit integer or float.
            (_, Value::Number(number)) => number
                .as_i64()
                .map_or_else(|| number.to_f64().into(), Json::from),
            (Self::Leaf(_), _) => json::to_plain(value),
            (Self::List(item) | Self::Set(item), _) => value
                .elements()
                .iter()
                .map(|it| item.write(it, includes))
                .filter(|json| !json.is_null())
                .collect(),
            (Self::Map(entry), _) => {
                let entries = value
                    .entries()
                    .into_iter()
                    .flatten()
                    .map(|(key, it)| (key, entry.write(it, includes)));
                entries.filter(|(_, json)| !json.is_null()).collect()
            }
            (Self::Object(layout), _) => layout.write(value, includes),
            (Self::Singleton { layout, .. }, _) => value
                .elements()
                .first()
                .map_or(Json::Null, |it| layout.write(it, includes)),
        }
    }
}

/// Sets `path` in `json`, creating the objects on the way. Returns false, changing nothing, if the
/// path does not fit.
fn put(json: &mut Json, path: &[Step], value: Json) -> bool {
    match path {
        [] => *json = value,
        [Step::Index(index), rest @ ..] => {
            return json
                .get_mut(index)
                .is_some_and(|item| put(item, rest, value));
        }
        [Step::Attribute(name) | Step::Key(name), rest @ ..] => {
            if let Some(member) = json.get_mut(name) {
                return put(member, rest, value);
            }
            let mut member = Json::Null;
            if !json.is_object() && !json.is_null() {
                return false;
            }
            let fits = put(&mut member, rest, value);
            if !fits {
                return false;
            }
            json[name] = member;
        }
    }
    true
}
