//! Which objects a replica may work on, given what every replica has published. This is pure.
//!
//! A replica's Lease carries its claim: the objects that it may touch. It works on an object only
//! while its own published claim covers it and no other does. Each publishes before it reads, so of
//! two that claim one object, at least one sees the other.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// Keeps a claim well within the size of an annotation.
const MAX_BUSY: usize = 10_000;
const FORMAT_VERSION: u64 = 1;

/// The replicas that divide the objects, by the names of their Leases.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Ring(BTreeSet<String>);

/// The objects that a replica may be working on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    /// Those that this ring gives it. A replica that is leaving is not in its own ring.
    pub ring: Ring,
    /// Fingerprints of those that have moved away while their reconcile still runs.
    busy: BTreeSet<u32>,
    /// We cannot read it, so it may cover any object.
    #[serde(skip)]
    opaque: bool,
}

#[derive(Serialize, Deserialize)]
struct Versioned {
    version: u64,
    #[serde(flatten)]
    claim: Claim,
}

/// The objects on which a replica may start work.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Share {
    replica: String,
    /// Each must give it the object. There are several only while replicas come or go.
    rings: BTreeSet<Ring>,
    others: Vec<(String, Claim)>,
}

impl Ring {
    /// The replicas that want work: `replica` unless it is leaving, and those of `others` that are
    /// not.
    pub(super) fn of(replica: &str, leaving: bool, others: &[(String, Claim)]) -> Self {
        let staying = others
            .iter()
            .filter(|(name, claim)| claim.ring.0.contains(name))
            .map(|(name, _)| name.as_str());
        Self(
            staying
                .chain((!leaving).then_some(replica))
                .map(str::to_owned)
                .collect(),
        )
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Rendezvous hashing: an object moves only to a replica that joins, or from one that leaves.
    fn gives(&self, replica: &str, object: u64) -> bool {
        self.0
            .iter()
            .max_by_key(|name| hash(object, name))
            .is_some_and(|name| name == replica)
    }
}

impl Claim {
    /// The claim of a replica that starts work by `ring` alone, and is still reconciling `running`.
    pub(super) fn new<'a>(
        replica: &str,
        ring: Ring,
        running: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let moved = running
            .into_iter()
            .map(key)
            .filter(|object| !ring.gives(replica, *object));
        Self {
            busy: moved.map(|object| object as u32).take(MAX_BUSY).collect(),
            ring,
            opaque: false,
        }
    }

    /// The claim that a Lease's annotation holds.
    pub(super) fn parse(text: &str) -> Self {
        match serde_json::from_str(text) {
            Ok(Versioned {
                version: FORMAT_VERSION,
                claim,
            }) => claim,
            _ => Self {
                opaque: true,
                ..Self::default()
            },
        }
    }

    pub(super) fn to_json(&self) -> String {
        serde_json::to_string(&Versioned {
            version: FORMAT_VERSION,
            claim: self.clone(),
        })
        .expect("it is plain JSON")
    }

    fn covers(&self, replica: &str, object: u64) -> bool {
        self.opaque || self.busy.contains(&(object as u32)) || self.ring.gives(replica, object)
    }
}

impl Share {
    /// A leader's.
    pub(super) fn everything() -> Self {
        Self {
            replica: String::new(),
            rings: BTreeSet::new(),
            others: Vec::new(),
        }
    }

    /// The share of a replica whose claim was `published` when it read those of the `others`.
    pub(super) fn new(replica: &str, published: &Claim, others: Vec<(String, Claim)>) -> Self {
        Self {
            replica: replica.into(),
            rings: [published.ring.clone()].into(),
            others,
        }
    }

    /// Without the objects that `ring` gives to others.
    pub(super) fn within(mut self, ring: &Ring) -> Self {
        self.rings.insert(ring.clone());
        self
    }

    pub(super) fn holds(&self, uid: &str) -> bool {
        let object = key(uid);
        self.rings
            .iter()
            .all(|ring| ring.gives(&self.replica, object))
            && !self
                .others
                .iter()
                .any(|(name, claim)| claim.covers(name, object))
    }
}

fn key(uid: &str) -> u64 {
    hash(0, uid)
}

/// FNV-1a, then SplitMix64's finalizer. Replicas of different releases must agree on it, so it can
/// never change.
fn hash(seed: u64, text: &str) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = text.bytes().fold(seed ^ 0xcbf2_9ce4_8422_2325, step);
    let hash = (hash ^ (hash >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let hash = (hash ^ (hash >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    hash ^ (hash >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One replica for each letter.
    fn ring(names: &str) -> Ring {
        Ring(names.chars().map(String::from).collect())
    }

    fn uids() -> impl Iterator<Item = String> {
        (0..3000).map(|number| format!("uid-{number}"))
    }

    fn owner(names: &str, uid: &str) -> char {
        names
            .chars()
            .find(|name| ring(names).gives(&name.to_string(), key(uid)))
            .unwrap()
    }

    #[test]
    fn shares_are_even_and_only_a_newcomers_objects_move() {
        for name in "abc".chars() {
            let count = uids().filter(|uid| owner("abc", uid) == name).count();
            assert!((900..1100).contains(&count), "{name} has {count} of 3000");
        }
        assert!(uids().all(|uid| ['d', owner("abc", &uid)].contains(&owner("abcd", &uid))));
    }

    #[test]
    fn the_hash_is_the_same_in_every_release() {
        assert_eq!(hash(key("uid"), "replica"), 0x51db_97c4_c767_4cd2);
    }

    #[test]
    fn a_claim_that_cannot_be_read_keeps_others_from_every_object() {
        for (why, text, holds) in [
            (
                "it claims nothing",
                r#"{"version":1,"ring":[],"busy":[],"new":1}"#,
                true,
            ),
            (
                "a later release wrote it",
                r#"{"version":2,"ring":[],"busy":[]}"#,
                false,
            ),
            ("it is damaged", r#"{"version":1,"ring":"#, false),
        ] {
            let share = Share::new(
                "b",
                &Claim::new("b", ring("b"), None),
                vec![("a".into(), Claim::parse(text))],
            );
            assert_eq!(share.holds("uid"), holds, "{why}");
        }
    }

    #[test]
    fn an_object_moves_only_once_its_owner_has_let_go() {
        let uid = uids().find(|uid| owner("ab", uid) == 'b').unwrap();
        for (why, published, wanted, (ring_of_a, running), holds) in [
            ("both agree", "ab", "ab", ("ab", None), true),
            (
                "b's claim is not published yet",
                "",
                "ab",
                ("ab", None),
                false,
            ),
            ("a has not noticed b", "ab", "ab", ("a", None), false),
            (
                "a is still working on it",
                "ab",
                "ab",
                ("ab", Some(&*uid)),
                false,
            ),
            (
                "a is leaving, and still working on it",
                "b",
                "b",
                ("b", Some(&*uid)),
                false,
            ),
            (
                "a is leaving, and working on something else",
                "b",
                "b",
                ("b", Some("other")),
                true,
            ),
            ("b is leaving", "ab", "a", ("ab", None), false),
        ] {
            let others = vec![("a".into(), Claim::new("a", ring(ring_of_a), running))];
            let share = Share::new("b", &Claim::new("b", ring(published), None), others)
                .within(&ring(wanted));
            assert_eq!(share.holds(&uid), holds, "{why}");
        }
    }

    #[test]
    fn replicas_that_disagree_on_who_is_there_never_share_an_object() {
        let views = ["", "a", "b", "ab", "ac", "bc", "abc"];
        for (of_a, of_b) in views
            .into_iter()
            .flat_map(|of_a| views.map(|of_b| (of_a, of_b)))
        {
            let a = Claim::new("a", ring(of_a), None);
            let b = Claim::new("b", ring(of_b), None);
            // Only the later of the two is sure to have seen the other.
            let earlier = Share::new("a", &a, Vec::new());
            let later = Share::new("b", &b, vec![("a".into(), a)]);
            assert!(
                !uids()
                    .take(100)
                    .any(|uid| earlier.holds(&uid) && later.holds(&uid)),
                "{of_a} and {of_b}"
            );
        }
    }

    #[test]
    fn a_leaving_replica_is_given_nothing() {
        let others = [("a", "ab"), ("b", "a")]
            .map(|(name, view)| (name.into(), Claim::new(name, ring(view), None)));
        assert_eq!(
            (Ring::of("c", false, &others), Ring::of("c", true, &others)),
            (ring("ac"), ring("a"))
        );
    }
}
