//! Finds the parts of a spec that Go upjet takes in another sense than we do. This is pure.

use serde_json::{Value as Json, json};
use upjet_core::{
    Kind,
    layout::{Form, Layout},
};
use upjet_nofork::expression;

struct Search<'a> {
    kind: &'a Kind,
    namespace: Option<&'a str>,
    found: Vec<String>,
}

/// One line for each such field of `spec`. `namespace` is the object's, if its kind is namespaced.
pub(super) fn of(kind: &Kind, namespace: Option<&str>, spec: &Json) -> Vec<String> {
    let mut search = Search {
        kind,
        namespace,
        found: Vec::new(),
    };
    search.object(
        Some(&kind.layout),
        &spec["forProvider"],
        &spec["initProvider"],
        "spec.forProvider",
    );
    search.object(
        Some(&kind.layout),
        &spec["initProvider"],
        &Json::Null,
        "spec.initProvider",
    );
    search.found
}

impl Search<'_> {
    /// `initial` is what `initProvider` has in the same place. Another API version may have fields
    /// that `layout` lacks.
    fn object(&mut self, layout: Option<&Layout>, object: &Json, initial: &Json, path: &str) {
        for (name, json) in object.as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            let member =
                layout.and_then(|layout| layout.members.iter().find(|member| member.name == *name));
            if member.is_none()
                && ["Ref", "Refs", "Selector"]
                    .iter()
                    .any(|ending| name.ends_with(ending))
            {
                self.references(json, &path);
            } else {
                self.value(
                    member.map(|member| &member.form),
                    json,
                    &initial[name],
                    &path,
                );
            }
        }
    }

    fn value(&mut self, form: Option<&Form>, json: &Json, initial: &Json, path: &str) {
        let is_zero = |json: &Json| [json!(false), json!(0), json!("")].contains(json);
        if is_zero(json) && !initial.is_null() && !is_zero(initial) {
            self.note(
                path,
                "Go upjet uses initProvider's value in place of this zero value; this one would be \
                 enforced",
            );
        }
        match (json, form) {
            (Json::Array(items), _) if items.is_empty() => self.empty(path),
            (Json::Object(entries), Some(Form::Map(_))) if entries.is_empty() => self.empty(path),
            (Json::Array(items), _) => {
                let form = if let Some(Form::List(item) | Form::Set(item)) = form {
                    Some(&**item)
                } else {
                    form
                };
                for (index, item) in items.iter().enumerate() {
                    let initial = if item.is_object() {
                        &initial[index]
                    } else {
                        &Json::Null
                    };
                    self.value(form, item, initial, &format!("{path}[{index}]"));
                }
            }
            (Json::Object(entries), Some(Form::Map(form))) => {
                for (key, entry) in entries {
                    self.value(
                        Some(form),
                        entry,
                        &initial[key],
                        &format!("{path}[{key:?}]"),
                    );
                }
            }
            (Json::String(text), _) => self.string(text, path),
            // Free-form JSON reaches the provider as it is.
            (_, Some(Form::Leaf(_))) => {}
            _ => self.object(form.and_then(Form::layout), json, initial, path),
        }
    }

    fn empty(&mut self, path: &str) {
        self.note(
            path,
            "Go upjet takes an empty collection as unset; in an object that it never managed, it asks for no items",
        );
    }

    fn string(&mut self, text: &str, path: &str) {
        match (
            expression::evaluate(text),
            self.kind.settings.evaluate_expressions,
        ) {
            (Ok(None), _) | (Ok(Some(_)), true) => {}
            (_, false) => self.note(
                path,
                "Go upjet evaluates this expression; without evaluateExpressions it is text",
            ),
            (Err(error), true) => self.note(path, &error.to_string()),
        }
    }

    fn references(&mut self, json: &Json, path: &str) {
        let pointers = json
            .as_array()
            .map_or(std::slice::from_ref(json), Vec::as_slice);
        let mut named = pointers
            .iter()
            .filter_map(|pointer| pointer["namespace"].as_str());
        if let Some(other) =
            named.find(|named| !named.is_empty() && self.namespace.is_some_and(|own| own != *named))
        {
            self.note(
                path,
                &format!(
                    "Go upjet looks in the namespace {other}; here a reference cannot leave its own"
                ),
            );
        }
    }

    fn note(&mut self, path: &str, text: &str) {
        self.found.push(format!("{path}: {text}"));
    }
}
