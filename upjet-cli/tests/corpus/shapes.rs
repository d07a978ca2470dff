//! Our generated CRDs against upstream's, field by field.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use crate::{
    Result,
    upstream::{self, items},
};

/// Each field's schema, by its path. The items of an array are at `path.[]`.
type Fields<'a> = BTreeMap<String, &'a Json>;

fn flatten<'a>(schema: &'a Json, path: String, fields: &mut Fields<'a>) {
    let properties = schema["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, it)| (name.as_str(), it));
    let inner = [
        ("[]", &schema["items"]),
        ("{}", &schema["additionalProperties"]),
    ];
    for (name, child) in properties
        .chain(inner)
        .filter(|(_, child)| child.is_object())
    {
        flatten(child, format!("{path}.{name}"), fields);
    }
    fields.insert(path, schema);
}

fn fields(version: &Json) -> Fields<'_> {
    let mut fields = Fields::new();
    for part in ["spec", "status"] {
        flatten(
            &version["schema"]["openAPIV3Schema"]["properties"][part],
            part.into(),
            &mut fields,
        );
    }
    fields
}

fn columns(version: &Json) -> BTreeSet<String> {
    items(&version["additionalPrinterColumns"])
        .iter()
        .map(Json::to_string)
        .collect()
}

fn required(schema: &Json) -> BTreeSet<&str> {
    items(&schema["required"])
        .iter()
        .filter_map(Json::as_str)
        .collect()
}

const UNEXPLAINED: &str = "UNEXPLAINED";

/// Why the field at `path` differs; `None` if it does not. `notes` is what `init` said about the
/// kind.
fn difference(
    path: &str,
    ours: Option<&Json>,
    theirs: Option<&Json>,
    notes: &str,
) -> Option<&'static str> {
    let is_noted = path.split('.').any(|name| {
        [format!("`{name}`"), format!(".{name}`")]
            .iter()
            .any(|it| notes.contains(it))
    });
    let differs = |key: &str| {
        ours.zip(theirs)
            .is_some_and(|(ours, theirs)| ours[key] != theirs[key])
    };
    Some(match (ours, theirs) {
        (None, Some(_)) if path.starts_with("status.atProvider.") => {
            "a status field that this plugin version lacks"
        }
        _ if is_noted && (ours.is_none() || theirs.is_none() || differs("type")) => {
            "a field that init reports as unmapped"
        }
        _ if path.starts_with("spec.initProvider")
            && path.contains("SecretRef.[]")
            && (theirs.is_none() || differs("type")) =>
        {
            "upstream's initProvider has strings where a list of Secret keys belongs"
        }
        (None, _) | (_, None) => UNEXPLAINED,
        _ if differs("type") => UNEXPLAINED,
        (Some(ours), Some(theirs)) if required(ours) != required(theirs) => match path {
            _ if path.starts_with("spec.initProvider") => {
                "upstream requires a field inside initProvider"
            }
            _ if path.starts_with("spec.forProvider") => {
                "upstream's schema requires a field that the plugin checks"
            }
            _ => UNEXPLAINED,
        },
        _ if differs("x-kubernetes-list-type") || differs("x-kubernetes-map-type") => {
            "another merge marker"
        }
        _ if differs("default") || differs("enum") => UNEXPLAINED,
        _ => return None,
    })
}

/// Every CRD of ours has this one addition, by which GitOps tools tell a new object from a ready one.
fn take_out_status_default(crd: &mut Json) {
    for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
        let status = &mut version["schema"]["openAPIV3Schema"]["properties"]["status"];
        assert_eq!(status["default"].take(), json!({"observedGeneration": 0}));
    }
}

/// The comments above the settings of a type.
fn notes_on(definition: &str, type_name: &str) -> String {
    let above = definition.split(&format!("\n  {type_name}:")).next();
    let lines = above.unwrap_or_default().lines().rev();
    lines.take_while(|line| line.contains("# Check:")).collect()
}

#[tokio::test]
#[ignore = "needs a checkout of provider-upjet-aws in UPJET_UPSTREAM_AWS"]
async fn generated_crds_differ_from_upstreams_only_for_known_reasons() -> Result {
    let upstream = upstream::get().await?;
    let mut compared = 0;
    let mut causes = BTreeMap::<_, Vec<String>>::new();
    for (kind, scope) in upstream.catalog.scoped_kinds() {
        let mut ours = upjet_crd::managed_crd(&upstream.catalog, kind, scope)?;
        take_out_status_default(&mut ours);
        let name = &ours["metadata"]["name"];
        let theirs = upstream
            .crds
            .iter()
            .find(|crd| crd["metadata"]["name"] == *name)
            .ok_or(format!("no {name}"))?;
        let notes = notes_on(&upstream.definition, kind.type_name());
        for key in ["group", "scope", "names"] {
            assert_eq!(ours["spec"][key], theirs["spec"][key], "{name}");
        }
        let ours = items(&ours["spec"]["versions"]);
        let theirs = items(&theirs["spec"]["versions"]);
        assert_eq!(ours.len(), theirs.len(), "{name}");
        for theirs in theirs {
            let ours = ours
                .iter()
                .find(|ours| ours["name"] == theirs["name"])
                .ok_or(format!("{name}: a version"))?;
            for key in ["storage", "deprecated", "deprecationWarning"] {
                assert_eq!(ours[key], theirs[key], "{name}");
            }
            if ours["additionalPrinterColumns"] != theirs["additionalPrinterColumns"] {
                causes
                    .entry("printer columns in another order")
                    .or_default()
                    .push(name.to_string());
                assert_eq!(columns(ours), columns(theirs), "{name}");
            }
            let version = &theirs["name"];
            let ours = fields(ours);
            let theirs = fields(theirs);
            for path in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                compared += 1;
                if let Some(cause) = difference(
                    path,
                    ours.get(path).copied(),
                    theirs.get(path).copied(),
                    &notes,
                ) {
                    causes
                        .entry(cause)
                        .or_default()
                        .push(format!("{name} {version} {path}"));
                }
            }
        }
    }
    let differing: usize = causes.values().map(Vec::len).sum();
    println!("{differing} of {compared} fields differ");
    for (cause, fields) in &causes {
        println!("{:5} {cause}, such as {}", fields.len(), fields[0]);
    }
    assert_eq!(causes.get(UNEXPLAINED), None);
    assert!(differing * 100 < compared, "{causes:#?}");
    Ok(())
}
