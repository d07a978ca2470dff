//! The groups and kinds that a person would give a plugin's types.

use std::collections::{BTreeMap, BTreeSet};

use upjet::model::{ProviderSchema, names};

/// Types that start with the name of a service get a group if there are this many.
const SMALLEST_SERVICE: usize = 3;
/// Those that start with the name of one of them, as `vpc_endpoint` does, if there are this many.
const SMALLEST_FAMILY: usize = 6;

/// Knows all of a plugin's types, so that a name does not depend on which are chosen.
pub(super) struct Naming<'a> {
    /// The group of the types that have no other.
    pub(super) default_group: &'a str,
    /// The words of all types, without the provider and a version, by their first word.
    families: BTreeMap<&'a str, BTreeSet<Vec<&'a str>>>,
    /// Of the types that differ only in a version, the one that goes without it.
    preferred: BTreeMap<Vec<&'a str>, &'a str>,
}

impl<'a> Naming<'a> {
    pub(super) fn new(default_group: &'a str, schemas: &'a ProviderSchema) -> Self {
        let mut families = BTreeMap::<_, BTreeSet<_>>::new();
        let of_resources: BTreeSet<_> = schemas.resources.keys().map(|it| split(it).0[0]).collect();
        let mut twins = BTreeMap::<_, Vec<_>>::new();
        for (name, schema) in schemas.resources.iter().chain(&schemas.data_sources) {
            let (words, version) = split(name);
            let is_resource = schemas.resources.contains_key(name);
            // A data source such as `nat_gateways` must not change what `nat_gateway` is called.
            if is_resource || !of_resources.contains(words[0]) {
                families.entry(words[0]).or_default().insert(words.clone());
            }
            let rank = (
                is_resource,
                !schema.block().deprecated,
                version.is_none(),
                version,
            );
            twins.entry(words).or_default().push((rank, name.as_str()));
        }
        let best =
            |(words, twins): (_, Vec<(_, &'a str)>)| Some((words, twins.into_iter().max()?.1));
        Self {
            default_group,
            families,
            preferred: twins.into_iter().filter_map(best).collect(),
        }
    }

    pub(super) fn group_and_kind(&self, type_name: &'a str) -> (String, String) {
        let (words, version) = split(type_name);
        let (group, skipped) = self.group_of(&words);
        let (_, kind) = names::group_and_kind(&format!("x_x_{}", words[skipped..].join("_")));
        let suffix = match version {
            _ if self.preferred.get(&words) == Some(&type_name) => String::new(),
            Some(version) => format!("V{version}"),
            None => "Legacy".into(),
        };
        (group, kind + &suffix)
    }

    /// The group, and how many of the words it takes from the kind.
    fn group_of(&self, words: &[&'a str]) -> (String, usize) {
        let family = &self.families[words[0]];
        // A name can have two words, as `api_gateway` does. In `pki_secret` the second is a noun
        // that other families have too.
        let is_one_name = |second: &&str| {
            let has_it_as_noun = |other: &&BTreeSet<Vec<&str>>| {
                shared_second(other) == Some(*second) && other.iter().all(|words| words.len() > 2)
            };
            self.families.values().filter(has_it_as_noun).count() < SMALLEST_SERVICE
        };
        let second = shared_second(family).filter(is_one_name);
        let length = if second.is_some() && second.as_ref() == words.get(1) {
            2
        } else {
            1
        };
        let lead = &words[..length];
        let is_noun = family.contains(lead) || lead == words;
        match family.len() {
            SMALLEST_FAMILY.. if is_noun => (lead.concat().to_lowercase(), 0),
            SMALLEST_SERVICE.. if !is_noun => (lead.concat().to_lowercase(), length),
            _ => (self.default_group.into(), 0),
        }
    }
}

fn shared_second<'a>(family: &BTreeSet<Vec<&'a str>>) -> Option<&'a str> {
    let second = family.first()?.get(1)?;
    family
        .iter()
        .all(|words| words.get(1) == Some(second))
        .then_some(second)
}

/// The words of a type after the provider's, of which there is at least one, and apart from them a
/// last one such as `v1`.
fn split(type_name: &str) -> (Vec<&str>, Option<u32>) {
    let rest = type_name
        .split_once('_')
        .map_or(type_name, |(_, rest)| rest);
    let mut words: Vec<_> = rest.split('_').collect();
    let version = match words[..] {
        [_, .., last] => last
            .strip_prefix('v')
            .and_then(|number| number.parse().ok()),
        _ => None,
    };
    if version.is_some() {
        words.pop();
    }
    (words, version)
}
