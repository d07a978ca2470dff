//! What a new CRD would break for the users of an earlier one.

use std::fmt;

use serde_json::Value as Json;

/// Keywords that may be dropped, but refuse objects that used to pass when they appear or change.
const LIMITS: [&str; 4] = [
    "pattern",
    "format",
    "maxItems",
    "x-kubernetes-list-map-keys",
];

/// A change that breaks existing manifests or stored objects.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Incompatibility {
    /// The name of the CRD.
    pub crd: String,
    /// The version and field, as in `v1beta1 spec.forProvider.name`; empty if it concerns the whole
    /// CRD.
    pub place: String,
    /// What changed.
    pub change: String,
}

impl fmt::Display for Incompatibility {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.place.as_str() {
            "" => write!(f, "{}: {}", self.crd, self.change),
            place => write!(f, "{} {place}: {}", self.crd, self.change),
        }
    }
}

/// How the CRD `new` breaks what `old` allowed. `None` stands for a CRD that is no longer there.
pub fn incompatibilities(old: &Json, new: Option<&Json>) -> Vec<Incompatibility> {
    let mut report = Report {
        crd: text(&old["metadata"]["name"]),
        found: Vec::new(),
    };
    match new {
        Some(new) => report.crd(old, new),
        None => report.add("", "the kind is no longer served".into()),
    }
    report.found
}

struct Report<'a> {
    crd: &'a str,
    found: Vec<Incompatibility>,
}

impl Report<'_> {
    fn add(&mut self, place: &str, change: String) {
        let place = place.replacen(" .", " ", 1).trim_end().into();
        self.found.push(Incompatibility {
            crd: self.crd.into(),
            place,
            change,
        });
    }

    fn crd(&mut self, old: &Json, new: &Json) {
        for (what, pointer) in [("kind", "/spec/names/kind"), ("scope", "/spec/scope")] {
            let [before, after] = [old, new].map(|crd| crd.pointer(pointer).map_or("", text));
            if before != after {
                self.add("", format!("the {what} changes from {before} to {after}"));
            }
        }
        for before in items(&old["spec"]["versions"]) {
            let name = text(&before["name"]);
            let stored = before["storage"] == true
                || items(&old["status"]["storedVersions"]).contains(&before["name"]);
            match items(&new["spec"]["versions"])
                .iter()
                .find(|version| version["name"] == name)
            {
                Some(after) => {
                    self.schema(
                        &format!("{name} "),
                        &before["schema"]["openAPIV3Schema"],
                        &after["schema"]["openAPIV3Schema"],
                    );
                }
                None if stored => self.add(
                    name,
                    "the version is removed, and objects may be stored in it".into(),
                ),
                None if before["served"] == true => self.add(name, "the version is removed".into()),
                None => {}
            }
        }
    }

    fn schema(&mut self, place: &str, old: &Json, new: &Json) {
        let before = type_of(old);
        let after = type_of(new);
        if after == "anything" {
            return;
        }
        if before != after && (before, after) != ("integer", "number") {
            return self.add(place, format!("the type changes from {before} to {after}"));
        }
        self.constraints(place, old, new);
        for (name, field) in old["properties"].as_object().into_iter().flatten() {
            let place = format!("{place}.{name}");
            match new["properties"].get(name) {
                Some(successor) => self.schema(&place, field, successor),
                None if keeps_unknown_fields(new) => {}
                None => self.add(&place, "the field is removed".into()),
            }
        }
        for inner in ["items", "additionalProperties"]
            .into_iter()
            .filter(|inner| old[inner].is_object())
        {
            match new.get(inner) {
                Some(successor) => self.schema(&format!("{place}[*]"), &old[inner], successor),
                None if keeps_unknown_fields(new) => {}
                None => self.add(place, "it no longer takes any key".into()),
            }
        }
    }

    fn constraints(&mut self, place: &str, old: &Json, new: &Json) {
        let added = |keyword| {
            items(&new[keyword])
                .iter()
                .filter(move |item| !items(&old[keyword]).contains(item))
        };
        for name in added("required") {
            self.add(
                &format!("{place}.{}", text(name)),
                "the field becomes required".into(),
            );
        }
        for rule in added("x-kubernetes-validations") {
            let old_rules = items(&old["x-kubernetes-validations"]);
            if !old_rules.iter().any(|known| known["rule"] == rule["rule"]) {
                let message = text(rule.get("message").unwrap_or(&rule["rule"]));
                self.add(place, format!("a new rule applies: {message}"));
            }
        }
        let allowed = items(&new["enum"]);
        if !allowed.is_empty()
            && old
                .get("enum")
                .is_none_or(|was| items(was).iter().any(|it| !allowed.contains(it)))
        {
            self.add(place, format!("only {} is allowed", new["enum"]));
        }
        for keyword in LIMITS {
            if !new[keyword].is_null() && new[keyword] != old[keyword] {
                self.add(place, format!("{keyword} becomes {}", new[keyword]));
            }
        }
        if new["x-kubernetes-list-type"] == "set" && old["x-kubernetes-list-type"] != "set" {
            self.add(
                place,
                "the list becomes a set, which refuses duplicates".into(),
            );
        }
        let keys = "x-kubernetes-list-map-keys";
        if !new[keys].is_null() && new[keys] != old[keys] {
            self.add(place, format!("items must differ in {}", new[keys]));
        }
        if keeps_unknown_fields(old) && !keeps_unknown_fields(new) {
            self.add(place, "it no longer takes any field".into());
        }
        // No manifest sets the status.
        if old["default"] != new["default"] && !place.ends_with(" .status") {
            self.add(
                place,
                format!(
                    "the default changes from {} to {}",
                    old["default"], new["default"]
                ),
            );
        }
    }
}

fn type_of(schema: &Json) -> &str {
    schema["type"].as_str().unwrap_or("anything")
}

fn keeps_unknown_fields(schema: &Json) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
}

fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}
