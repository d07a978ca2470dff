//! Which Terraform type a kind stands for, judged by its fields and its name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use upjet::model::Schema;

use crate::takeover::{family::Family, normalize};

/// Below this share of common fields, a type is no candidate.
const LEAST_LIKENESS: f64 = 0.5;
/// Below this share, or this lead over the next type, the type is a guess.
const SURE_LIKENESS: f64 = 0.75;
const SURE_LEAD: f64 = 0.05;
/// What an equal name is worth, when equal fields are worth 1.
const NAME_WEIGHT: f64 = 0.5;

/// A plugin's resource types, by the names of their fields.
pub(super) struct Index<'a> {
    types: Vec<Candidate<'a>>,
    /// For each normalized field name, the positions in `types` of the types that have it.
    by_field: HashMap<String, Vec<usize>>,
}

struct Candidate<'a> {
    schema: &'a Arc<Schema>,
    /// Its name, without the provider's prefix or underscores.
    name: String,
    field_count: usize,
}

/// How well one type fits a kind.
struct Rating<'a> {
    schema: &'a Arc<Schema>,
    score: f64,
    /// The share of fields in common.
    likeness: f64,
    /// Its name ends with the kind.
    names_agree: bool,
    /// Its name is the group and the kind.
    is_namesake: bool,
}

impl<'a> Candidate<'a> {
    /// Rates this type against a kind that has `field_count` fields, `shared` of them in common.
    /// Returns `None` if too few are in common.
    fn rate(
        &self,
        group: &str,
        kind: &str,
        field_count: usize,
        shared: usize,
    ) -> Option<Rating<'a>> {
        // Fields that only the type has count half, because they may be newer than the CRD. One
        // does not count at all, because a CRD lacks the argument that the external name fills.
        let only_in_type = self.field_count.saturating_sub(shared + 1);
        let total = field_count as f64 + 0.5 * only_in_type as f64;
        let likeness = if total > 0.0 {
            shared as f64 / total
        } else {
            1.0
        };
        if likeness < LEAST_LIKENESS {
            return None;
        }
        Some(Rating {
            schema: self.schema,
            score: likeness + NAME_WEIGHT * name_likeness(&self.name, group, kind),
            likeness,
            names_agree: self.name.ends_with(kind),
            is_namesake: self.name.strip_suffix(kind) == Some(group),
        })
    }
}

pub(super) struct Match<'a> {
    pub schema: &'a Arc<Schema>,
    pub score: f64,
    /// Why it may be wrong.
    pub doubt: Option<String>,
}

impl<'a> Index<'a> {
    pub(super) fn new(resources: &'a BTreeMap<String, Arc<Schema>>) -> Self {
        let mut index = Self {
            types: Vec::new(),
            by_field: HashMap::new(),
        };
        for (type_name, schema) in resources {
            let fields = schema
                .block()
                .fields
                .keys()
                .filter(|name| !matches!(name.as_str(), "id" | "timeouts"));
            for field in fields.clone() {
                index
                    .by_field
                    .entry(normalize(field))
                    .or_default()
                    .push(index.types.len());
            }
            let name = normalize(
                type_name
                    .split_once('_')
                    .map_or(type_name, |(_, rest)| rest),
            );
            index.types.push(Candidate {
                schema,
                name,
                field_count: fields.count(),
            });
        }
        index
    }

    pub(super) fn best(&self, family: &Family) -> Option<Match<'a>> {
        let fields = field_names(family);
        let group = normalize(family.group);
        let kind = normalize(family.kind());
        let mut shared = vec![0; self.types.len()];
        for &position in fields
            .iter()
            .filter_map(|field| self.by_field.get(field))
            .flatten()
        {
            shared[position] += 1;
        }
        let mut ranked = Vec::new();
        for (candidate, shared) in self.types.iter().zip(shared) {
            ranked.extend(candidate.rate(&group, &kind, fields.len(), shared));
        }
        ranked.sort_by(|left, right| right.score.total_cmp(&left.score));
        let best = ranked.first()?;
        let is_rival = |other: &&Rating| {
            let is_twin = other.names_agree && other.likeness >= best.likeness;
            best.score - other.score < SURE_LEAD || (is_twin && !best.is_namesake)
        };
        let doubt = if let Some(rival) = ranked[1..].iter().find(is_rival) {
            Some(format!("{} fits as well", rival.schema.name()))
        } else if best.likeness < SURE_LIKENESS {
            Some("many of their fields differ".into())
        } else if !best.names_agree {
            Some("their names differ".into())
        } else {
            None
        };
        Some(Match {
            schema: best.schema,
            score: best.score,
            doubt,
        })
    }
}

/// The top-level fields that stand for one of Terraform's.
fn field_names(family: &Family) -> BTreeSet<String> {
    let sections = family.first.hub.sections();
    let fields = [sections.spec, sections.status]
        .into_iter()
        .flatten()
        .flat_map(|section| section.entries());
    let plain = fields.filter(|(name, node)| node.link.is_none() && *name != "id");
    plain
        .map(|(name, _)| normalize(name.strip_suffix("SecretRef").unwrap_or(name)))
        .collect()
}

/// How much a type's name resembles a group and kind, from 0 to 1.
///
/// The end of the name counts most, because providers often regroup types but seldom rename them.
fn name_likeness(type_name: &str, group: &str, kind: &str) -> f64 {
    match type_name.strip_suffix(kind) {
        Some(rest) if rest == group => 1.0,
        Some("") => 0.9,
        Some(rest) => 0.7 + 0.25 * common_pairs(rest, group),
        None => 0.6 * common_pairs(type_name, &format!("{group}{kind}")),
    }
}

/// The share of adjacent letters that two names have in common.
fn common_pairs(left: &str, right: &str) -> f64 {
    let left = left.as_bytes().windows(2);
    let right = right.as_bytes().windows(2);
    let common = left
        .clone()
        .filter(|pair| right.clone().any(|other| other == *pair))
        .count();
    (2.0 * common as f64 / (left.len() + right.len()).max(1) as f64).min(1.0)
}
