//! Sorts CRDs into the kinds of one provider.

use std::collections::BTreeMap;

use super::read::{Crd, CrdVersion};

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

/// The root group of most managed resources, among those that begin with the plugin's name if there are any.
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
pub(super) fn gather<'a>(
    crds: &'a [Crd],
    root: &str,
    left_out: &mut Vec<String>,
) -> Vec<Family<'a>> {
    let mut kinds = BTreeMap::<_, [Option<Member>; 2]>::new();
    for crd in crds
        .iter()
        .filter(|crd| crd.group != root && crd.group != root.replacen('.', ".m.", 1))
    {
        let problem = match (split_group(crd).filter(|(_, own)| own == root), crd.hub()) {
            (None, _) => format!("it is not in a group of {root}"),
            (_, None) => "it is not the CRD of a managed resource".into(),
            (Some((group, _)), Some(hub)) => {
                match &mut kinds.entry((group, &crd.names.kind)).or_default()
                    [usize::from(is_namespaced(crd))]
                {
                    Some(_) => "it is given more than once, and only the first is used".into(),
                    free => {
                        *free = Some(Member { crd, hub });
                        continue;
                    }
                }
            }
        };
        left_out.push(format!("{}: {problem}", crd.name()));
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
