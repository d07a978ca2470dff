//! Lossless conversion between API versions. Two layouts of a kind pair their fields by Terraform
//! name. What the target version cannot hold is *parked*: kept in an annotation.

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
        let group = group.to_owned();
        let mut up = self.path_to_hub(given)?;
        let mut down = self.path_to_hub(version)?;
        // Go up only as far as the nearest base that the two versions share.
        while !up.is_empty() && up.last() == down.last() {
            up.pop();
            down.pop();
        }
        for position in up {
            let spoke = &self.spokes[position];
            let custom = spoke.declared.to_base.as_ref();
            object = convert_step(
                object,
                &group,
                VersionLayout::of(spoke),
                self.base_of(spoke),
                custom,
            )?;
        }
        for position in down.into_iter().rev() {
            let spoke = &self.spokes[position];
            let custom = spoke.declared.from_base.as_ref();
            object = convert_step(
                object,
                &group,
                self.base_of(spoke),
                VersionLayout::of(spoke),
                custom,
            )?;
        }
        Ok(object)
    }

    /// Fails if the settings refuse parked fields and a conversion has parked one from the spec of
    /// `object`.
    pub fn check_parked(&self, object: &Managed) -> Result<()> {
        if !self.settings.refuse_parked {
            return Ok(());
        }
        let parked = parked::entries(object.annotation(parked::ANNOTATION));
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

    fn base_of(&self, spoke: &Spoke) -> VersionLayout<'_> {
        let hub = VersionLayout {
            version: &self.version,
            layout: &self.layout,
        };
        spoke
            .base
            .map_or(hub, |position| VersionLayout::of(&self.spokes[position]))
    }
}

#[derive(Clone, Copy)]
struct VersionLayout<'a> {
    version: &'a str,
    layout: &'a Layout,
}

impl<'a> VersionLayout<'a> {
    fn of(spoke: &'a Spoke) -> Self {
        Self {
            version: &spoke.name,
            layout: &spoke.layout,
        }
    }
}

/// Converts between a version and its base.
fn convert_step(
    mut object: Json,
    group: &str,
    from: VersionLayout,
    to: VersionLayout,
    custom: Option<&Custom>,
) -> Result<Json> {
    let custom = custom.map(|code| (code, object.clone()));
    let mut parked = Parked::read(&object);
    for (part, section) in SECTIONS {
        if let Some(fields) = object.get_mut(part).and_then(|part| part.get_mut(section)) {
            let at = Paths {
                from: format!("{part}.{section}"),
                to: format!("{part}.{section}"),
            };
            let mut converter = Converter {
                from: from.version,
                to: to.version,
                in_spec: part == "spec",
                parked: &mut parked,
            };
            *fields = converter.object(from.layout, to.layout, fields.take(), &at);
        }
    }
    // An entry that belongs in the target version and is still parked has lost its parent field.
    // Drop it, so that it does not reappear under a parent that is added later.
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
    if let Some((code, source)) = custom {
        code.0(&source, &mut object)?;
    }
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
struct Paths {
    from: String,
    to: String,
}

impl Paths {
    fn join(&self, from: &str, to: &str) -> Self {
        Self {
            from: format!("{}{from}", self.from),
            to: format!("{}{to}", self.to),
        }
    }
}

struct Converter<'a> {
    from: &'a str,
    to: &'a str,
    in_spec: bool,
    parked: &'a mut Parked,
}

impl Converter<'_> {
    fn object(&mut self, from: &Layout, to: &Layout, json: Json, at: &Paths) -> Json {
        let Json::Object(mut given) = json else {
            return json;
        };
        let mut converted = Map::new();
        for old in &from.members {
            match to.get(&old.terraform_name) {
                Some(new) => self.member(old, new, &mut given, &mut converted, at),
                None => {
                    for name in self.names(old) {
                        if let Some(value) = given.remove(name) {
                            self.parked.put(format!("{}.{name}", at.from), value);
                        }
                    }
                }
            }
        }
        for new in &to.members {
            if from.get(&new.terraform_name).is_some() {
                continue;
            }
            for name in self.names(new) {
                if let Some(value) = self.parked.take(&format!("{}.{name}", at.to)) {
                    converted.insert(name.to_owned(), value);
                }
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
        at: &Paths,
    ) {
        // An installed CRD can have a field in its spec that the stored version has only in its
        // status.
        if self.in_spec && old.input == Input::None {
            if let Some(value) = self.parked.take(&format!("{}.{}", at.to, new.name)) {
                out.insert(new.name.clone(), value);
            }
            if let Some(value) = given.remove(&old.name) {
                self.parked.put(format!("{}.{}", at.from, old.name), value);
            }
        }
        for (old_name, new_name) in self.names(old).into_iter().zip(self.names(new)) {
            let mut value = given.remove(old_name);
            // The member's other names hold references, which are alike in every version.
            if old_name == old.name {
                let at = at.join(&format!(".{old_name}"), &format!(".{new_name}"));
                value = self.value(&old.form, &new.form, value, &at);
            }
            if let Some(value) = value {
                out.insert(new_name.to_owned(), value);
            }
        }
    }

    /// The names that `member` takes up in the section that is being converted.
    fn names<'m>(&self, member: &'m Member) -> Vec<&'m str> {
        if self.in_spec && member.input != Input::None {
            member.manifest_names()
        } else if !self.in_spec && member.is_observed() {
            vec![&member.name]
        } else {
            Vec::new()
        }
    }

    fn value(&mut self, from: &Form, to: &Form, given: Option<Json>, at: &Paths) -> Option<Json> {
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
                self.value(item, to, items.into_iter().next(), &at.join("[0]", ""))
            }
            (
                Form::List(from) | Form::Set(from),
                Form::List(to) | Form::Set(to),
                Some(Json::Array(items)),
            ) => {
                let item = |(index, item)| {
                    let step = format!("[{index}]");
                    self.value(from, to, Some(item), &at.join(&step, &step))
                };
                Some(items.into_iter().enumerate().filter_map(item).collect())
            }
            (Form::Map(from), Form::Map(to), Some(Json::Object(entries))) => {
                let entry = |(key, entry): (String, _)| {
                    let step = parked::key_step(&key);
                    let value = self.value(from, to, Some(entry), &at.join(&step, &step))?;
                    Some((key, value))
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

    /// Turns an object into a list. Items after the first come back from the parked original.
    fn wrap(&mut self, from: &Form, item: &Form, given: Option<Json>, at: &Paths) -> Option<Json> {
        let original = self.take_original(at);
        let original = original.as_ref().and_then(Json::as_array);
        let Some(first) = self.value(from, item, given, &at.join("", "[0]")) else {
            let was_empty = original.is_some_and(Vec::is_empty);
            return was_empty.then(|| Json::Array(Vec::new()));
        };
        let mut items = vec![first];
        if let Some(original) = original {
            items.extend(original.iter().skip(1).cloned());
        }
        Some(Json::Array(items))
    }

    /// Converts a scalar to another type, parking the original if that loses something. A parked
    /// original is restored only if nobody has changed the value that it was converted to.
    fn scalar(&mut self, from: &Type, to: &Type, given: Option<Json>, at: &Paths) -> Option<Json> {
        if let Some(original) = self.take_original(at)
            && cast(&original, from) == given
        {
            return Some(original);
        }
        let given = given?;
        let converted = cast(&given, to);
        let round_trip = converted.as_ref().and_then(|value| cast(value, from));
        if round_trip.as_ref() != Some(&given) {
            self.park_original(at, given);
        }
        converted
    }

    fn park_original(&mut self, at: &Paths, original: Json) {
        self.parked
            .put(format!("{}@{}", at.from, self.from), original);
    }

    fn take_original(&mut self, at: &Paths) -> Option<Json> {
        self.parked.take(&format!("{}@{}", at.to, self.to))
    }
}

fn cast(value: &Json, ty: &Type) -> Option<Json> {
    match (value, ty) {
        (Json::Number(_) | Json::Bool(_), Type::String) => Some(value.to_string().into()),
        (Json::String(text), Type::Bool) => text.parse::<bool>().ok().map(Json::from),
        (Json::String(text), Type::Number) => {
            if let Ok(int) = text.parse::<i64>() {
                return Some(int.into());
            }
            let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
            // The API server gives a whole number back as an integer.
            match float.to_string().parse::<i64>() {
                Ok(int) => Some(int.into()),
                Err(_) => Some(float.into()),
            }
        }
        _ => None,
    }
}
