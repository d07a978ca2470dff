//! The differences that must not cause an update, because AWS would refuse or undo it.

use std::{cmp::Ordering, collections::BTreeMap};

use serde::Deserialize;
use upjet::{Change, Hook, Result, Value, model::Step};

use super::{pattern::text_at, policy};

/// An entry of `data/ignored-changes.yaml`: a rule for each top-level field.
#[derive(Clone, Deserialize)]
pub(super) struct IgnoredChanges(BTreeMap<String, Rule>);

/// When a change to a field is dropped.
#[derive(Clone, Deserialize)]
#[serde(
    tag = "rule",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
enum Rule {
    /// The wanted version is no later than the observed one.
    NoUpgrade,
    /// The items pair up, with equal members `by`, and equal members `if_set` where the wanted
    /// item has them.
    SameItems {
        by: Vec<String>,
        #[serde(default)]
        if_set: Vec<String>,
    },
    /// The policies mean the same, their versions aside.
    SamePolicy,
    /// An action names its target group in the other of the two ways.
    SameTargetGroup,
    /// The wanted text is the ARN of what the observed text names.
    SameAsArn,
    /// The wanted block lacks a member that the observed block has.
    Lacks { member: String },
}

impl Hook for IgnoredChanges {
    fn custom_diff(&self, changes: &mut Vec<Change>, prior: &Value, config: &Value) -> Result<()> {
        for (field, rule) in &self.0 {
            changes.retain(|change| match &change.path[..] {
                [Step::Attribute(name), inside @ ..] if name == field => {
                    !rule.drops(inside, prior.get(field), config.get(field))
                }
                _ => true,
            });
        }
        Ok(())
    }
}

impl Rule {
    /// Whether to drop the change at the path `inside` a field that has these values.
    fn drops(&self, inside: &[Step], observed: &Value, wanted: &Value) -> bool {
        let texts = text(observed).zip(text(wanted));
        match self {
            Self::NoUpgrade => texts.is_some_and(|(from, to)| !is_upgrade(from, to)),
            Self::SameItems { by, if_set } => {
                pair_up(observed.elements(), wanted.elements(), by, if_set)
            }
            Self::SamePolicy => texts.is_some_and(|(from, to)| policy::mean_the_same(from, to)),
            Self::SameTargetGroup => match inside {
                [action @ Step::Index(_), Step::Attribute(member), ..] => {
                    restates_target_group(member, observed.step(action), wanted.step(action))
                }
                _ => false,
            },
            Self::SameAsArn => texts.is_some_and(|(from, to)| to.split('/').nth(1) == Some(from)),
            Self::Lacks { member } => {
                text_at(observed, member).is_some() && text_at(wanted, member).is_none()
            }
        }
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// Compares only as many parts as `to` has, so `15` is no upgrade from `15.4`. Words have no order,
/// and come before numbers.
fn is_upgrade(from: &str, to: &str) -> bool {
    let mut from = from.split('.');
    for part in to.split('.') {
        let Some(current) = from.next() else {
            return true;
        };
        match part.parse::<u64>().ok().cmp(&current.parse().ok()) {
            Ordering::Equal => {}
            order => return order.is_gt(),
        }
    }
    false
}

/// Whether each wanted item has an observed one of its own, and none is left over.
fn pair_up(observed: &[Value], wanted: &[Value], by: &[String], if_set: &[String]) -> bool {
    let set_in = |item: &Value| -> Vec<&String> {
        let is_set = |member: &&String| text(item.get(member)).is_some();
        if_set.iter().filter(is_set).collect()
    };
    // An item that sets more goes first, or a vaguer one could take its only match.
    let mut wanted: Vec<_> = wanted.iter().collect();
    wanted.sort_by_key(|item| std::cmp::Reverse(set_in(item).len()));
    let mut unpaired: Vec<_> = observed.iter().collect();
    for item in wanted {
        let members: Vec<_> = by.iter().chain(set_in(item)).collect();
        let matches = |other: &&Value| members.iter().all(|it| item.get(it) == other.get(it));
        let Some(position) = unpaired.iter().position(matches) else {
            return false;
        };
        unpaired.swap_remove(position);
    }
    unpaired.is_empty()
}

/// Whether `member` differs between two actions only because one of them leaves it out.
fn restates_target_group(member: &str, observed: &Value, wanted: &Value) -> bool {
    let has = |action: &Value| {
        text(action.get(member)).is_some() || !action.get(member).elements().is_empty()
    };
    let target = sole_target_group(observed);
    matches!(member, "forward" | "target_group_arn")
        && has(observed) != has(wanted)
        && target.is_some()
        && target == sole_target_group(wanted)
        // A `forward` that the spec adds may bring stickiness, which has yet to be applied.
        && !(member == "forward" && has(wanted))
}

fn sole_target_group(action: &Value) -> Option<&str> {
    let forward = action.get("forward").elements().first();
    match forward.map(|forward| forward.get("target_group").elements()) {
        None | Some([]) => text(action.get("target_group_arn")),
        Some([only]) => text(only.get("arn")),
        Some(_) => None,
    }
}
