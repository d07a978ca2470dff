//! The pieces of an OpenAPI schema. They move their children, which `json!` would copy at every
//! level.

use serde_json::{Map, Value as Json, json};

pub(crate) fn typed(name: &str) -> Json {
    json!({"type": name})
}

pub(crate) fn string(description: &str) -> Json {
    typed("string").described(description)
}

pub(crate) fn int64(description: &str) -> Json {
    typed("integer")
        .with("format", "int64")
        .described(description)
}

pub(crate) fn one_of(values: &[&str]) -> Json {
    typed("string").with("enum", values)
}

pub(crate) fn array(items: Json) -> Json {
    typed("array").with("items", items)
}

pub(crate) fn map(values: Json) -> Json {
    typed("object").with("additionalProperties", values)
}

pub(crate) fn object<'a>(properties: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    let properties: Map<_, _> = properties
        .into_iter()
        .map(|(name, schema)| (name.to_owned(), schema))
        .collect();
    if properties.is_empty() {
        typed("object")
    } else {
        typed("object").with("properties", properties)
    }
}

/// An object that needs all of its properties.
pub(crate) fn record<'a>(properties: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    let properties: Vec<_> = properties.into_iter().collect();
    let names: Vec<_> = properties.iter().map(|(name, _)| *name).collect();
    object(properties).requiring(names)
}

/// The schema of a whole Kubernetes object.
pub(crate) fn root<'a>(properties: impl IntoIterator<Item = (&'a str, Json)>) -> Json {
    let header = [
        (
            "apiVersion",
            string("The group and version of this object."),
        ),
        ("kind", string("The kind of this object.")),
        ("metadata", typed("object")),
    ];
    object(header.into_iter().chain(properties))
}

pub(crate) trait Build: Sized {
    fn with(self, key: &str, value: impl Into<Json>) -> Self;

    fn described(self, description: &str) -> Self {
        if description.is_empty() {
            self
        } else {
            self.with("description", description)
        }
    }

    fn requiring<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let mut names: Vec<_> = names.into_iter().collect();
        names.sort_unstable();
        if names.is_empty() {
            self
        } else {
            self.with("required", names)
        }
    }
}

impl Build for Json {
    fn with(mut self, key: &str, value: impl Into<Json>) -> Self {
        self[key] = value.into();
        self
    }
}

/// Removes the descriptions of `schema` and all inside it, but no property that is called
/// `description`.
pub(crate) fn strip_descriptions(schema: &mut Json) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    keywords.remove("description");
    for (keyword, inner) in keywords {
        match (keyword.as_str(), inner) {
            ("properties", Json::Object(properties)) => {
                for property in properties.values_mut() {
                    strip_descriptions(property);
                }
            }
            ("items" | "additionalProperties", inner) => strip_descriptions(inner),
            _ => {}
        }
    }
}
