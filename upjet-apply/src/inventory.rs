//! The stored list of a set's objects. Every later release must read what this one writes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ObjectId;

const VERSION: u64 = 1;

/// Each member and its UID. A member is listed before it is applied, so it may not have one yet.
pub(crate) type Inventory = BTreeMap<ObjectId, Option<String>>;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u64,
    objects: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    #[serde(flatten)]
    id: ObjectId,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
}

pub(crate) fn encode(inventory: &Inventory) -> String {
    let objects = inventory
        .iter()
        .map(|(id, uid)| Member {
            id: id.clone(),
            uid: uid.clone(),
        })
        .collect();
    serde_json::to_string(&Stored {
        version: VERSION,
        objects,
    })
    .expect("it holds only strings")
}

pub(crate) fn decode(text: &str) -> Result<Inventory, String> {
    let damaged = |error| format!("it is damaged: {error}");
    let Header { version } = serde_json::from_str(text).map_err(damaged)?;
    if version != VERSION {
        return Err(format!(
            "it has format {version}, and this release reads format {VERSION}; upgrade upjet"
        ));
    }
    let stored: Stored = serde_json::from_str(text).map_err(damaged)?;
    let mut inventory = Inventory::new();
    for Member { id, uid } in stored.objects {
        if let Err(field) = id.check() {
            return Err(format!("it is damaged: a member has an invalid {field}"));
        }
        inventory.insert(id, uid);
    }
    Ok(inventory)
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMAT_1: &str = include_str!("../tests/fixtures/inventory-v1.json");

    #[test]
    fn reads_and_writes_format_1() {
        let inventory = decode(FORMAT_1).unwrap();
        let members: Vec<_> = inventory
            .iter()
            .map(|(id, uid)| (id.to_string(), uid.as_deref()))
            .collect();
        let want = [
            (
                "Namespace team-a".to_owned(),
                Some("0b6f6d0e-6f0c-4c59-9a55-3f1d8f5a7c11"),
            ),
            ("Role.iam.aws.m.example.org team-a/reader".to_owned(), None),
        ];
        assert_eq!(members, want);
        assert_eq!(encode(&inventory), FORMAT_1.trim_end());
    }

    #[test]
    fn refuses_what_it_cannot_trust() {
        for (text, want) in [
            (r#"{"version":2,"members":{}}"#, "format 2"),
            (r#"{"version":1}"#, "damaged"),
            (
                r#"{"version":1,"objects":[
                    {"group":"","kind":"Secret","namespace":"a/b","name":"c"}
                ]}"#,
                "namespace",
            ),
            ("", "damaged"),
        ] {
            let problem = decode(text).unwrap_err();
            assert!(problem.contains(want), "{problem}");
        }
    }
}
