//! Lossless conversion. Two layouts of a kind pair their fields by Terraform name, and what does not fit is parked.

use serde_json::{Map, Value as Json};

use super::{
    Spoke,
    declare::Custom,
    parked::{self, Parked},
};
use crate::{
    Error, Kind, Managed, Result, Type,
    layout::{Form, Input, Layout, Member},
};

const SECTIONS: [(&str, &str); 3] = [
    ("spec", "forProvider"),
    ("spec", "initProvider"),
    ("status", "atProvider"),
];

impl Kind {
    /// Whether the API server has to call the provider to convert or admit objects of this kind.
    pub fn needs_webhook(&self) -> bool {
        let admission = &self.settings.admission;
        !self.spokes.is_empty() || admission.defaults() || admission.validates()
    }

    /// The manifest `object` in `version`. Converting the result back gives `object` again.
    pub fn convert(&self, mut object: Json, version: &str) -> Result<Json> {
        let api_version = object["apiVersion"]
            .as_str()
            .and_then(|text| text.split_once('/'));
        let (group, given) =
            api_version.ok_or_else(|| Error::new("apiVersion must be a group and a version"))?;
        let (group, mut up, mut down) = (
            group.to_owned(),
            self.path_to_hub(given)?,
            self.path_to_hub(version)?,
        );
        while !up.is_empty() && up.last() == down.last() {
            up.pop();
            down.pop();
        }
        for spoke in up.into_iter().map(|position| &self.spokes[position]) {
            object = hop(
                object,
                &group,
                Side::of(spoke),
                self.base_of(spoke),
                spoke.declared.to_base.as_ref(),
            )?;
        }
        for spoke in down
            .into_iter()
            .rev()
            .map(|position| &self.spokes[position])
        {
            object = hop(
                object,
                &group,
                self.base_of(spoke),
                Side::of(spoke),
                spoke.declared.from_base.as_ref(),
            )?;
        }
        Ok(object)
    }

    /// Fails if the settings refuse parked fields and a conversion has parked one from the spec of `object`.
    pub fn check_parked(&self, object: &Managed) -> Result<()> {
        let parked = parked::entries(
            object
                .annotation(parked::ANNOTATION)
                .filter(|_| self.settings.refuse_parked),
        );
        match parked
            .keys()
            .find(|path| path.starts_with("spec.") && !path.contains('@'))
        {
            Some(path) => Err(Error::new(format!(
                "{path} has no counterpart in {}; remove it",
                self.version
            ))),
            None => Ok(()),
        }
    }

    fn path_to_hub(&self, version: &str) -> Result<Vec<usize>> {
        let first = self.spokes.iter().position(|spoke| spoke.name == version);
        if first.is_none() && version != self.version {
            return Err(Error::new(format!(
                "{} has no version {version}",
                self.name
            )));
        }
        Ok(std::iter::successors(first, |&position| self.spokes[position].base).collect())
    }

    fn base_of(&self, spoke: &Spoke) -> Side<'_> {
        let hub = Side {
            version: &self.version,
            layout: &self.layout,
        };
        spoke
            .base
            .map_or(hub, |position| Side::of(&self.spokes[position]))
    }
}

#[derive(Clone, Copy)]
struct Side<'a> {
    version: &'a str,
    layout: &'a Layout,
}

impl<'a> Side<'a> {
    fn of(spoke: &'a Spoke) -> Self {
        Self {
            version: &spoke.name,
            layout: &spoke.layout,
        }
    }
}

/// Converts between a version and its base.
fn hop(
    mut object: Json,
    group: &str,
    from: Side,
    to: Side,
    custom: Option<&Custom>,
) -> Result<Json> {
    let custom = custom.map(|code| (code, object.clone()));
    let mut parked = Parked::read(&object);
    for (part, section) in SECTIONS {
        if let Some(fields) = object.get_mut(part).and_then(|part| part.get_mut(section)) {
            let at = At {
                from: format!("{part}.{section}"),
                to: format!("{part}.{section}"),
            };
            let mut walk = Walk {
                from: from.version,
                to: to.version,
                in_spec: part == "spec",
                parked: &mut parked,
            };
            *fields = walk.object(from.layout, to.layout, fields.take(), &at);
        }
    }
    // What belongs in this version and found no place has lost its parent, and must not attach itself to a new one.
    let own = format!("@{}", to.version);
    parked.discard(|key| {
        key.ends_with(&own) || is_gained(from.layout, to.layout, parked::names(key).skip(2))
    });
    let Json::Object(members) = &mut object else {
        return Err(Error::new("expected an object"));
    };
    members.insert(
        "apiVersion".into(),
        format!("{group}/{}", to.version).into(),
    );
    parked.write(members);
    custom.map_or(Ok(()), |(code, source)| code.0(&source, &mut object))?;
    Ok(object)
}

/// Whether `names` lead to a field that `to` has and `from` lacks.
fn is_gained<'a>(from: &Layout, to: &Layout, mut names: impl Iterator<Item = &'a str>) -> bool {
    let Some(name) = names.next() else {
        return false;
    };
    let Some(new) = to
        .members
        .iter()
        .find(|member| member.manifest_names().contains(&name))
    else {
        return false;
    };
    match from.get(&new.terraform_name) {
        None => true,
        Some(old) => old
            .form
            .layout()
            .zip(new.form.layout())
            .is_some_and(|(from, to)| is_gained(from, to, names)),
    }
}

/// One place in a manifest, as each of the two versions spells it.
struct At {
    from: String,
    to: String,
}

impl At {
    fn then(&self, from: &str, to: &str) -> Self {
        Self {
            from: format!("{}{from}", self.from),
            to: format!("{}{to}", self.to),
        }
    }
}

struct Walk<'a> {
    from: &'a str,
    to: &'a str,
    in_spec: bool,
    parked: &'a mut Parked,
}

impl Walk<'_> {
    fn object(&mut self, from: &Layout, to: &Layout, json: Json, at: &At) -> Json {
        let Json::Object(mut given) = json else {
            return json;
        };
        let mut converted = Map::new();
        for old in &from.members {
            match to.get(&old.terraform_name) {
                Some(new) => self.member(old, new, &mut given, &mut converted, at),
                None => {
                    for (name, value) in self
                        .names(old)
                        .into_iter()
                        .filter_map(|name| given.remove_entry(name))
                    {
                        self.parked.put(format!("{}.{name}", at.from), value);
                    }
                }
            }
        }
        for new in to
            .members
            .iter()
            .filter(|new| from.get(&new.terraform_name).is_none())
        {
            for name in self.names(new) {
                converted.extend(
                    self.parked
                        .take(&format!("{}.{name}", at.to))
                        .map(|value| (name.to_owned(), value)),
                );
            }
        }
        // Fields that neither version knows are the API server's to prune.
        given.extend(converted);
        given.into()
    }

    fn member(
        &mut self,
        old: &Member,
        new: &Member,
        given: &mut Map<String, Json>,
        out: &mut Map<String, Json>,
        at: &At,
    ) {
        // An installed CRD can have a field in its spec that the stored version has only in its status.
        if self.in_spec && old.input == Input::None {
            out.extend(
                self.parked
                    .take(&format!("{}.{}", at.to, new.name))
                    .map(|value| (new.name.clone(), value)),
            );
            if let Some(value) = given.remove(&old.name) {
                self.parked.put(format!("{}.{}", at.from, old.name), value);
            }
        }
        for (old_name, new_name) in self.names(old).into_iter().zip(self.names(new)) {
            let mut value = given.remove(old_name);
            // The member's other names hold references, which are alike in every version.
            if old_name == old.name {
                value = self.value(
                    &old.form,
                    &new.form,
                    value,
                    &at.then(&format!(".{old_name}"), &format!(".{new_name}")),
                );
            }
            out.extend(value.map(|value| (new_name.to_owned(), value)));
        }
    }

    fn names<'m>(&self, member: &'m Member) -> Vec<&'m str> {
        match self.in_spec {
            true if member.input != Input::None => member.manifest_names(),
            false if member.is_observed() => vec![&member.name],
            _ => Vec::new(),
        }
    }

    fn value(&mut self, from: &Form, to: &Form, given: Option<Json>, at: &At) -> Option<Json> {
        match (from, to, given) {
            (Form::Leaf(from), Form::Leaf(to), given) if from != to => {
                self.scalar(from, to, given, at)
            }
            (
                Form::Object(_) | Form::Singleton { .. },
                Form::List(item) | Form::Set(item),
                given,
            ) => self.wrap(from, item, given, at),
            (
                Form::List(item) | Form::Set(item),
                Form::Object(_) | Form::Singleton { .. },
                Some(Json::Array(items)),
            ) => {
                if items.len() != 1 {
                    self.park_original(at, items.clone().into());
                }
                self.value(item, to, items.into_iter().next(), &at.then("[0]", ""))
            }
            (
                Form::List(from) | Form::Set(from),
                Form::List(to) | Form::Set(to),
                Some(Json::Array(items)),
            ) => {
                let item = |(index, item)| {
                    let step = format!("[{index}]");
                    self.value(from, to, Some(item), &at.then(&step, &step))
                };
                Some(items.into_iter().enumerate().filter_map(item).collect())
            }
            (Form::Map(from), Form::Map(to), Some(Json::Object(entries))) => {
                let entry = |(key, entry): (String, _)| {
                    let step = parked::key_step(&key);
                    Some((
                        key,
                        self.value(from, to, Some(entry), &at.then(&step, &step))?,
                    ))
                };
                Some(entries.into_iter().filter_map(entry).collect())
            }
            (
                Form::Object(from) | Form::Singleton { layout: from, .. },
                Form::Object(to) | Form::Singleton { layout: to, .. },
                given,
            ) => given.map(|given| self.object(from, to, given, at)),
            (.., given) => given,
        }
    }

    fn wrap(&mut self, from: &Form, item: &Form, given: Option<Json>, at: &At) -> Option<Json> {
        let original = self.take_original(at);
        let original = original.as_ref().and_then(Json::as_array);
        match self.value(from, item, given, &at.then("", "[0]")) {
            Some(first) => Some(
                [first]
                    .into_iter()
                    .chain(original.into_iter().flatten().skip(1).cloned())
                    .collect(),
            ),
            None => original
                .filter(|items| items.is_empty())
                .map(|_| Json::Array(Vec::new())),
        }
    }

    /// The original comes back only if nobody has changed what it was converted to.
    fn scalar(&mut self, from: &Type, to: &Type, given: Option<Json>, at: &At) -> Option<Json> {
        if let Some(original) = self
            .take_original(at)
            .filter(|original| cast(original, from) == given)
        {
            return Some(original);
        }
        let given = given?;
        let converted = cast(&given, to);
        if converted
            .as_ref()
            .and_then(|converted| cast(converted, from))
            .as_ref()
            != Some(&given)
        {
            self.park_original(at, given);
        }
        converted
    }

    fn park_original(&mut self, at: &At, original: Json) {
        self.parked
            .put(format!("{}@{}", at.from, self.from), original);
    }

    fn take_original(&mut self, at: &At) -> Option<Json> {
        self.parked.take(&format!("{}@{}", at.to, self.to))
    }
}

fn cast(value: &Json, ty: &Type) -> Option<Json> {
    match (value, ty) {
        (Json::Number(_) | Json::Bool(_), Type::String) => Some(value.to_string().into()),
        (Json::String(text), Type::Bool) => text.parse::<bool>().ok().map(Json::from),
        (Json::String(text), Type::Number) => {
            text.parse::<i64>().ok().map(Json::from).or_else(|| {
                let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
                // The API server gives a whole number back as an integer.
                Some(
                    float
                        .to_string()
                        .parse::<i64>()
                        .map_or(float.into(), Json::from),
                )
            })
        }
        _ => None,
    }
}
