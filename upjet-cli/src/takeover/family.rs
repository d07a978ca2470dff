//! Sorts CRDs into the kinds of one provider.

use std::collections::BTreeMap;

use super::{
    Note,
    crd::{Crd, CrdVersion},
    report::Topic,
};

/// The CRDs of one kind.
pub(super) struct Family<'a> {
    /// The API group, without the root.
    pub group: &'a str,
    /// The cluster-scoped CRD, or the only one.
    pub first: Member<'a>,
    /// The namespaced CRD, if there are two.
    pub second: Option<Member<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Member<'a> {
    pub crd: &'a Crd,
    pub hub: &'a CrdVersion,
}

impl<'a> Family<'a> {
    pub(super) fn kind(&self) -> &'a str {
        &self.first.crd.names.kind
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member<'a>> {
        [self.first].into_iter().chain(self.second)
    }
}

/// The most common root group of the managed resources. One that begins with the plugin's name is
/// preferred.
pub(super) fn root_group(crds: &[Crd], plugin: &str) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for (_, root) in crds
        .iter()
        .filter(|crd| crd.hub().is_some())
        .filter_map(split_group)
    {
        *counts.entry(root).or_default() += 1;
    }
    let best = counts
        .into_iter()
        .max_by_key(|(root, count)| (root.split('.').next() == Some(plugin), *count));
    best.map(|(root, _)| root)
}

/// The kinds under `root`. Every other CRD but the provider's configs gets a line in `left_out`.
pub(super) fn gather<'a>(crds: &'a [Crd], root: &str, left_out: &mut Vec<Note>) -> Vec<Family<'a>> {
    let mut kinds = BTreeMap::<_, [Option<Member>; 2]>::new();
    let namespaced_root = root.replacen('.', ".m.", 1);
    for crd in crds {
        // Provider configs are in the root groups themselves.
        if crd.group == root || crd.group == namespaced_root {
            continue;
        }
        let mut leave_out = |problem: &str| {
            left_out.push(Note::new(
                Topic::LeftOut,
                format!("{}: {problem}", crd.name()),
            ))
        };
        let Some((group, _)) = split_group(crd).filter(|(_, own)| own == root) else {
            leave_out(&format!("it is not in a group of {root}"));
            continue;
        };
        let Some(hub) = crd.hub() else {
            leave_out("it is not the CRD of a managed resource");
            continue;
        };
        let [cluster, namespaced] = kinds.entry((group, &crd.names.kind)).or_default();
        let slot = if is_namespaced(crd) {
            namespaced
        } else {
            cluster
        };
        if slot.is_some() {
            leave_out("it is given more than once, and only the first is used");
        } else {
            *slot = Some(Member { crd, hub });
        }
    }
    let family = |((group, _), [cluster, namespaced]): (_, [Option<Member<'a>>; 2])| {
        Some(Family {
            group,
            first: cluster.or(namespaced)?,
            second: cluster.and(namespaced),
        })
    };
    kinds.into_iter().filter_map(family).collect()
}

fn is_namespaced(crd: &Crd) -> bool {
    crd.scope == "Namespaced"
}

/// `iam.aws.m.example.org` is `iam` under `aws.example.org`.
fn split_group(crd: &Crd) -> Option<(&str, String)> {
    let (group, root) = crd.group.split_once('.')?;
    if !is_namespaced(crd) {
        return Some((group, root.into()));
    }
    let (first, rest) = root.split_once('.')?;
    Some((group, format!("{first}.{}", rest.strip_prefix("m.")?)))
}
