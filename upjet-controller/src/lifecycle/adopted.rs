//! Late-initialized values, held against the other owners of a spec.
//!
//! To Crossplane, Argo CD and Flux a list of objects is one value. When they apply their manifest
//! again, whatever we added to its items goes. So an annotation remembers it, and it is laid over
//! the spec in memory. Writing it back would start a fight.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};
use upjet_core::{Error, Managed, Result, managed::annotation};

use super::record::Annotations;

/// A value outside a list is at risk only from a replace, and is not worth more room than this.
const MAX_LOOSE_BYTES: usize = 16 << 10;

/// All of an object's annotations share 256 KiB. Past this, a list is not kept whole.
const MAX_GIVEN_BYTES: usize = 32 << 10;

/// What late initialization added to `spec.forProvider`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Adopted {
    /// The way to the values, as the owner wrote it. Lists are whole, to know their items by.
    given: Json,
    /// The values, in the shape of the spec. A list item that gained none is null.
    added: Json,
}

/// What it means that a value is missing from the spec.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Missing {
    /// Someone removed it on purpose, unless it was in a list.
    Removed,
    /// It went with the list or the manifest that it was in.
    Overwritten,
}

impl Adopted {
    pub(crate) fn of(object: &Managed) -> Result<Self> {
        let Some(text) = object.annotation(annotation::ADOPTED) else {
            return Ok(Self::default());
        };
        serde_json::from_str(text).map_err(|error| {
            Error::new(format!(
                "the annotation {} is damaged ({error}); mend it, or remove it to give up its values",
                annotation::ADOPTED
            ))
        })
    }

    /// Puts the values that still hold in `spec`, and returns them. One that the spec now sets to
    /// something else, or whose item is gone, holds no longer.
    pub(crate) fn restore(&self, spec: &mut Json, missing: Missing) -> Self {
        let added = restore(spec, &self.given, &self.added, missing);
        Self::new(spec, added)
    }

    /// Lets `fill` add values to `spec`, and returns them with those that hold already.
    pub(crate) fn extend(&self, spec: &mut Json, fill: impl FnOnce(&mut Json)) -> Self {
        let earlier = self.restore(spec, Missing::Removed);
        let given = without(spec, &earlier.added);
        fill(spec);
        let mut added = additions(&given, spec);
        if let Json::Object(members) = &mut added {
            members.retain(|name, value| {
                given.get(name).is_some() || value.to_string().len() <= MAX_LOOSE_BYTES
            });
        }
        Self::new(spec, added)
    }

    /// Has the object remember these values, and no others.
    pub(crate) fn write_to(&self, annotations: &mut Annotations) {
        match serde_json::to_string(self) {
            Ok(text) if !self.is_empty() => annotations.set(annotation::ADOPTED, text),
            _ => annotations.remove(annotation::ADOPTED),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.added.as_object().is_none_or(Map::is_empty)
    }

    /// Whether an apply could take any of them out.
    pub(crate) fn has_any_in_a_list(&self) -> bool {
        fn has_list(given: &Json) -> bool {
            given.is_array() || members(given).any(|(_, member)| has_list(member))
        }
        has_list(&self.given)
    }

    fn new(filled: &Json, added: Json) -> Self {
        if added.is_null() {
            return Self::default();
        }
        let mut given = without(filled, &added);
        keep_way_to(&mut given, &added);
        if given.to_string().len() > MAX_GIVEN_BYTES {
            forget_other_items(&mut given, &added);
        }
        Self { given, added }
    }
}

fn members(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}

/// An object of the members that are not null, or null if none is left.
fn sparse_object(members: impl Iterator<Item = (String, Json)>) -> Json {
    let members: Map<_, _> = members.filter(|(_, value)| !value.is_null()).collect();
    if members.is_empty() {
        Json::Null
    } else {
        Json::Object(members)
    }
}

fn sparse_list(items: Vec<Json>) -> Json {
    if items.iter().all(Json::is_null) {
        Json::Null
    } else {
        Json::Array(items)
    }
}

/// What `filled` has and `given` lacks.
fn additions(given: &Json, filled: &Json) -> Json {
    match (given, filled) {
        (Json::Array(given), Json::Array(filled)) => {
            let items = given.iter().zip(filled);
            sparse_list(items.map(|(old, new)| additions(old, new)).collect())
        }
        _ => sparse_object(members(filled).map(|(name, value)| {
            let added = match given.get(name) {
                Some(given) => additions(given, value),
                None => value.clone(),
            };
            (name.clone(), added)
        })),
    }
}

/// `filled` as it was before it gained `added`.
fn without(filled: &Json, added: &Json) -> Json {
    match (filled, added) {
        (Json::Array(items), Json::Array(_)) => {
            let items = items.iter().enumerate();
            items.map(|(at, item)| without(item, &added[at])).collect()
        }
        (Json::Object(filled), Json::Object(_)) => filled
            .iter()
            .filter(|(name, value)| added.get(name) != Some(value))
            .map(|(name, value)| (name.clone(), without(value, &added[name])))
            .collect(),
        _ => filled.clone(),
    }
}

fn keep_way_to(given: &mut Json, added: &Json) {
    if let Json::Object(given) = given {
        given.retain(|name, member| {
            keep_way_to(member, &added[name]);
            added.get(name).is_some()
        });
    }
}

/// Puts null in place of the list items that gained nothing. They only help to tell the rest apart.
fn forget_other_items(given: &mut Json, added: &Json) {
    match given {
        Json::Object(members) => {
            for (name, member) in members {
                forget_other_items(member, &added[name]);
            }
        }
        Json::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                if added[at].is_null() {
                    *item = Json::Null;
                }
            }
        }
        _ => {}
    }
}

/// Lays `added` over `current`, which was `given` when it gained them. Returns what still holds.
fn restore(current: &mut Json, given: &Json, added: &Json, missing: Missing) -> Json {
    match (current, given) {
        (Json::Array(items), Json::Array(given)) => {
            let origins = origins(items, given);
            let restored = items.iter_mut().zip(origins).map(|(item, origin)| {
                origin.map_or(Json::Null, |at| {
                    restore(item, &given[at], &added[at], Missing::Overwritten)
                })
            });
            sparse_list(restored.collect())
        }
        (Json::Object(current), _) => sparse_object(members(added).map(|(name, value)| {
            let held = match (current.get_mut(name), given.get(name)) {
                (Some(member), Some(given)) => restore(member, given, value, missing),
                (Some(member), None) if member == value => value.clone(),
                // The owner's empty block went from `given` together with all that it gained.
                (Some(member), None) if is_hollow(member) && contains(value, member) => {
                    member.clone_from(value);
                    value.clone()
                }
                (None, None) if missing == Missing::Overwritten => {
                    current.insert(name.clone(), value.clone());
                    value.clone()
                }
                _ => Json::Null,
            };
            (name.clone(), held)
        })),
        _ => Json::Null,
    }
}

/// For each of `items`, the position of the one in `given` that it is a later version of.
fn origins(items: &[Json], given: &[Json]) -> Vec<Option<usize>> {
    let shared = |item: &Json, old: &Json| {
        let kept = members(old).filter(|(name, value)| contains(&item[name], value));
        kept.count()
    };
    let is_intact = |at: usize, from: usize| contains(&items[at], &given[from]);
    let is_edited = |at: usize, from: usize| {
        2 * shared(&items[at], &given[from]) >= members(&given[from]).count()
    };

    type Origins = [Option<usize>];
    let mut origins = vec![None; items.len()];
    let mut unclaimed: Vec<usize> = (0..given.len())
        .filter(|&at| !given[at].is_null())
        .collect();
    let mut claim = |choose: &dyn Fn(usize, &Origins) -> Option<usize>| {
        unclaimed.retain(|&from| match choose(from, &origins) {
            Some(at) => origins[at].replace(from).is_some(),
            None => true,
        });
    };
    let is_free = |at: usize, origins: &Origins| origins.get(at) == Some(&None);
    let best = |from: usize, origins: &Origins, fits: &dyn Fn(usize, usize) -> bool| {
        let free = (0..items.len()).filter(|&at| is_free(at, origins) && fits(at, from));
        free.max_by_key(|&at| {
            let extra = members(&items[at]).count();
            let nearness = std::cmp::Reverse((extra, at.abs_diff(from)));
            (shared(&items[at], &given[from]), nearness)
        })
    };
    let has_same_length = items.len() == given.len();
    claim(&|from, _| (items.get(from) == Some(&given[from])).then_some(from));
    claim(&|from, origins| {
        (has_same_length && is_free(from, origins) && is_intact(from, from)).then_some(from)
    });
    claim(&|from, origins| best(from, origins, &is_intact));
    claim(&|from, origins| best(from, origins, &is_edited));
    // To a provider, another item in the same place is an edit.
    claim(&|from, origins| (has_same_length && is_free(from, origins)).then_some(from));
    origins
}

/// Whether `json` is a block, or a list of them, in which nothing is set.
fn is_hollow(json: &Json) -> bool {
    match json {
        Json::Object(members) => members.values().all(is_hollow),
        Json::Array(items) => items.iter().all(is_hollow),
        _ => false,
    }
}

/// Whether `json` is `part`, but for more members in its objects.
fn contains(json: &Json, part: &Json) -> bool {
    match (json, part) {
        (Json::Object(_), Json::Object(part)) => {
            part.iter().all(|(name, part)| contains(&json[name], part))
        }
        (Json::Array(items), Json::Array(parts)) => {
            let mut pairs = items.iter().zip(parts);
            items.len() == parts.len() && pairs.all(|(item, part)| contains(item, part))
        }
        _ => json == part,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Two rules that gained a `note`, and a `size` beside the list.
    fn adopted() -> Adopted {
        let mut spec =
            json!({"name": "a", "rule": [{"port": 1, "to": "x"}, {"port": 2, "to": "y"}]});
        Adopted::default().extend(&mut spec, |spec| {
            spec["size"] = 5.into();
            spec["rule"][0]["note"] = "one".into();
            spec["rule"][1]["note"] = "two".into();
        })
    }

    #[test]
    fn values_follow_their_items() {
        let rule = |port: u8, to: &str| json!({"port": port, "to": to});
        for (why, rules, notes) in [
            (
                "applied again",
                json!([rule(1, "x"), rule(2, "y")]),
                "one two",
            ),
            ("reordered", json!([rule(2, "y"), rule(1, "x")]), "two one"),
            ("one removed", json!([rule(2, "y")]), "two"),
            (
                "a similar one inserted",
                json!([rule(3, "x"), rule(1, "x"), rule(2, "y")]),
                "- one two",
            ),
            ("edited and moved up", json!([rule(2, "z")]), "two"),
            (
                "edited in place",
                json!([rule(1, "x"), rule(9, "z")]),
                "one two",
            ),
            ("all others", json!([rule(9, "z")]), "-"),
            (
                "the owner sets one",
                json!([{"port": 1, "to": "x", "note": "mine"}, rule(2, "y")]),
                "mine two",
            ),
        ] {
            let mut spec = json!({"rule": rules});
            let held = adopted().restore(&mut spec, Missing::Removed);
            let found = spec["rule"].as_array().unwrap().iter();
            let found: Vec<_> = found.map(|it| it["note"].as_str().unwrap_or("-")).collect();
            assert_eq!(found.join(" "), notes, "{why}");

            let mut again = json!({"rule": rules});
            let next = held.restore(&mut again, Missing::Removed);
            assert_eq!((next, again), (held, spec), "{why}: it must come to rest");
        }
    }

    #[test]
    fn a_value_that_the_owner_has_set_is_theirs_to_remove() {
        let mut spec = json!({"rule": [{"port": 1, "to": "x", "note": "mine"}]});
        let held = adopted().restore(&mut spec, Missing::Removed);
        assert_eq!(held, Adopted::default());
    }

    #[test]
    fn outside_a_list_only_a_replace_is_undone() {
        for (missing, size) in [
            (Missing::Removed, json!(null)),
            (Missing::Overwritten, json!(5)),
        ] {
            let mut spec = json!({"name": "a"});
            adopted().restore(&mut spec, missing);
            assert_eq!(spec["size"], size);
        }
    }

    #[test]
    fn lists_in_lists_are_followed_too() {
        let given = json!({"a": {"b": [{"c": [{"k": 1}, {"k": 2}]}]}});
        let mut spec = given.clone();
        let adopted = Adopted::default().extend(&mut spec, |spec| {
            spec["a"]["b"][0]["c"][1]["block"] = json!({"on": true});
        });
        assert_eq!(adopted.restore(&mut spec, Missing::Removed), adopted);
        let mut reordered = json!({"a": {"b": [{"c": [{"k": 2}, {"k": 1}]}]}});
        adopted.restore(&mut reordered, Missing::Removed);
        assert_eq!(
            reordered["a"]["b"][0]["c"],
            json!([{"k": 2, "block": {"on": true}}, {"k": 1}])
        );
    }

    #[test]
    fn an_empty_block_gets_its_values_back() {
        for given in [
            json!({"r": [{"k": 1, "b": {}}]}),
            json!({"r": [{"b": {}}]}),
            json!({"r": [{}]}),
        ] {
            let mut filled = given.clone();
            let adopted =
                Adopted::default().extend(&mut filled, |it| it["r"][0]["b"]["on"] = true.into());
            let mut applied = given.clone();
            assert_eq!(adopted.restore(&mut applied, Missing::Removed), adopted);
            assert_eq!(applied, filled, "{given}");
        }
    }

    #[test]
    fn of_a_large_list_only_the_items_with_values_are_kept() {
        let rules: Vec<_> = (0..2000)
            .map(|at| json!({"port": at, "text": "x".repeat(200)}))
            .collect();
        let given = json!({"rule": rules});
        let adopted =
            Adopted::default().extend(&mut given.clone(), |it| it["rule"][7]["note"] = 1.into());
        assert!(serde_json::to_string(&adopted).unwrap().len() < MAX_GIVEN_BYTES);
        let mut shorter = json!({"rule": rules[1..]});
        adopted.restore(&mut shorter, Missing::Removed);
        assert_eq!(shorter["rule"][6]["note"], 1);
    }

    #[test]
    fn reads_and_writes_the_first_form() {
        let stored = include_str!("../../tests/fixtures/adopted-v1.json");
        assert_eq!(serde_json::from_str::<Adopted>(stored).unwrap(), adopted());
        assert_eq!(serde_json::to_string(&adopted()).unwrap(), stored.trim());
    }
}
