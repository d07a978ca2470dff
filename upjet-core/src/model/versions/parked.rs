//! The annotation that keeps what a version cannot hold.
//!
//! A field that the version lacks is kept under its manifest path, as Go upjet keeps it. A value
//! that it can hold only roughly is kept under `path@version`, where the version is the one it came
//! from.

use serde_json::{Map, Value as Json};

/// The annotation in which a conversion keeps what the other version cannot hold.
pub const ANNOTATION: &str = "internal.upjet.crossplane.io/field-conversions";

pub(super) struct Parked {
    original: Map<String, Json>,
    entries: Map<String, Json>,
}

impl Parked {
    pub(super) fn read(object: &Json) -> Self {
        let original = entries(object["metadata"]["annotations"][ANNOTATION].as_str());
        Self {
            entries: original.clone(),
            original,
        }
    }

    pub(super) fn put(&mut self, key: String, value: Json) {
        self.entries.insert(key, value);
    }

    pub(super) fn take(&mut self, key: &str) -> Option<Json> {
        self.entries.remove(key)
    }

    pub(super) fn discard(&mut self, stale: impl Fn(&str) -> bool) {
        self.entries.retain(|key, _| !stale(key));
    }

    pub(super) fn write(self, object: &mut Map<String, Json>) {
        if self.entries == self.original {
            return;
        }
        let metadata = child(object, "metadata");
        let annotations = child(metadata, "annotations");
        if self.entries.is_empty() {
            annotations.remove(ANNOTATION);
        } else {
            annotations.insert(
                ANNOTATION.into(),
                Json::Object(self.entries).to_string().into(),
            );
        }
        if annotations.is_empty() {
            metadata.remove("annotations");
        }
    }
}

/// A mangled annotation counts as empty, because one object that does not convert fails every list
/// of its kind.
pub(super) fn entries(annotation: Option<&str>) -> Map<String, Json> {
    annotation
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// A map key as a step of a path. It has no bracket inside, so that [`names`] can skip it.
pub(super) fn key_step(key: &str) -> String {
    format!(
        "[{}]",
        key.replace('%', "%25")
            .replace('[', "%5B")
            .replace(']', "%5D")
    )
}

/// The field names along `path`, without its indices and keys.
pub(super) fn names(path: &str) -> impl Iterator<Item = &str> {
    path.split(['[', ']'])
        .step_by(2)
        .flat_map(|part| part.split('.'))
        .filter(|name| !name.is_empty())
}

fn child<'a>(parent: &'a mut Map<String, Json>, name: &str) -> &'a mut Map<String, Json> {
    let slot = parent.entry(name).or_insert(Json::Null);
    if !slot.is_object() {
        *slot = Map::new().into();
    }
    slot.as_object_mut()
        .expect("it has just been made an object")
}
