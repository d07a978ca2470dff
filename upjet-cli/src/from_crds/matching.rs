//! Which Terraform type a kind stands for, judged by its fields and its name.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use upjet::model::Schema;

use super::family::Family;

/// Below this share of common fields, a type is no candidate.
const LEAST_LIKENESS: f64 = 0.5;
/// Below this share, or this lead over the next type, the user is asked to check.
const SURE_LIKENESS: f64 = 0.75;
const SURE_LEAD: f64 = 0.05;
/// What an equal name is worth, when equal fields are worth 1.
const NAME_WEIGHT: f64 = 0.5;

/// A plugin's resource types, by the names of their fields.
pub(super) struct Index<'a> {
    types: Vec<Candidate<'a>>,
    having: HashMap<String, Vec<usize>>,
}

struct Candidate<'a> {
    schema: &'a Arc<Schema>,
    /// Its name, without the provider's prefix or underscores.
    name: String,
    fields: usize,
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
            having: HashMap::new(),
        };
        for (type_name, schema) in resources {
            let fields = schema
                .block()
                .fields
                .keys()
                .filter(|name| !matches!(name.as_str(), "id" | "timeouts"));
            for field in fields.clone() {
                index
                    .having
                    .entry(squash(field))
                    .or_default()
                    .push(index.types.len());
            }
            let name = squash(
                type_name
                    .split_once('_')
                    .map_or(type_name, |(_, rest)| rest),
            );
            index.types.push(Candidate {
                schema,
                name,
                fields: fields.count(),
            });
        }
        index
    }

    pub(super) fn best(&self, family: &Family) -> Option<Match<'a>> {
        let (fields, group, kind) = (
            field_names(family),
            squash(family.group),
            squash(family.kind()),
        );
        let mut shared = vec![0; self.types.len()];
        for &position in fields
            .iter()
            .filter_map(|field| self.having.get(field))
            .flatten()
        {
            shared[position] += 1;
        }
        let judge = |(candidate, shared): (&'_ Candidate<'a>, usize)| {
            // A CRD lacks the argument that the external name fills, and any that are newer than itself.
            let all =
                fields.len() as f64 + 0.5 * candidate.fields.saturating_sub(shared + 1) as f64;
            let likeness = if all > 0.0 { shared as f64 / all } else { 1.0 };
            (likeness >= LEAST_LIKENESS).then(|| {
                let score = likeness + NAME_WEIGHT * name_likeness(&candidate.name, &group, &kind);
                (
                    score,
                    likeness >= SURE_LIKENESS,
                    candidate.name.ends_with(&kind),
                    candidate.schema,
                )
            })
        };
        let mut ranked: Vec<_> = self.types.iter().zip(shared).filter_map(judge).collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        let &(score, fields_agree, names_agree, schema) = ranked.first()?;
        let doubt = match ranked.get(1) {
            Some((second, .., rival)) if score - second < SURE_LEAD => {
                Some(format!("{} fits as well", rival.name()))
            }
            _ if !fields_agree => Some("many of their fields differ".into()),
            _ if !names_agree => Some("their names differ".into()),
            _ => None,
        };
        Some(Match {
            schema,
            score,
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
        .map(|(name, _)| squash(name.strip_suffix("SecretRef").unwrap_or(name)))
        .collect()
}

/// From 0 to 1. Providers regroup their types freely, but seldom change how a name ends.
fn name_likeness(type_name: &str, group: &str, kind: &str) -> f64 {
    match type_name.strip_suffix(kind) {
        Some(rest) if rest == group => 1.0,
        Some("") => 0.85,
        Some(rest) => 0.4 + 0.5 * common_pairs(rest, group),
        None => 0.6 * common_pairs(type_name, &format!("{group}{kind}")),
    }
}

/// The share of adjacent letters that two names have in common.
fn common_pairs(left: &str, right: &str) -> f64 {
    let (left, right) = (left.as_bytes().windows(2), right.as_bytes().windows(2));
    let common = left
        .clone()
        .filter(|pair| right.clone().any(|other| other == *pair))
        .count();
    (2.0 * common as f64 / (left.len() + right.len()).max(1) as f64).min(1.0)
}

fn squash(name: &str) -> String {
    name.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|c| c.to_ascii_lowercase())
        .collect()
}
