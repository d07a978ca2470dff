//! Everything that one provider serves.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    ConfigRules, DefinitionError, Kind, Mode, layout::Input, names::is_dns_name,
    settings::Reference,
};

/// Where a kind's objects live. Every kind is served in both scopes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    /// Outside any namespace, under the root group.
    Cluster,
    /// In a namespace, under the root group with `m` after its first label.
    Namespaced,
}

impl Scope {
    /// Both scopes.
    pub const ALL: [Scope; 2] = [Self::Cluster, Self::Namespaced];
}

/// A provider's name, API groups, kinds and provider config.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Catalog {
    /// The provider's name, such as `provider-aws`.
    pub name: String,
    /// The root of its cluster-scoped groups, such as `aws.example.org`.
    pub root_group: String,
    /// Its kinds, ordered by mode and Terraform type.
    pub kinds: Vec<Arc<Kind>>,
    /// What its provider configs hold, and who may write them.
    pub config: ConfigRules,
}

impl Catalog {
    /// Checks that names are valid and distinct, and that every reference has a target.
    pub fn new(
        name: &str,
        root_group: &str,
        mut kinds: Vec<Arc<Kind>>,
    ) -> Result<Self, DefinitionError> {
        if !is_dns_name(name) {
            return Err(DefinitionError::new(
                "name",
                format!("`{name}` must be lower-case letters, digits and dashes"),
            ));
        }
        if !is_dns_name(root_group) || !root_group.contains('.') {
            let problem = format!("`{root_group}` must be a domain name, such as aws.example.org");
            return Err(DefinitionError::new("rootGroup", problem));
        }
        kinds.sort_by(|left, right| {
            (left.mode, left.type_name()).cmp(&(right.mode, right.type_name()))
        });
        let catalog = Self {
            name: name.into(),
            root_group: root_group.into(),
            kinds,
            config: ConfigRules::default(),
        };
        catalog.check_collisions()?;
        let mut attributes = BTreeMap::new();
        for (kind, scope) in catalog.scoped_kinds() {
            catalog.check_references(kind, scope, &mut attributes)?;
        }
        Ok(catalog)
    }

    /// Each kind as it is served in each scope.
    pub fn scoped_kinds(&self) -> impl Iterator<Item = (&Arc<Kind>, Scope)> {
        self.kinds
            .iter()
            .flat_map(|kind| Scope::ALL.map(|scope| (kind.in_scope(scope), scope)))
    }

    /// The first label of the root group, which is the provider's `kubectl get` category.
    pub fn short_name(&self) -> &str {
        self.root_group.split('.').next().unwrap_or_default()
    }

    /// The group of the provider configs that objects of this scope use.
    pub fn root(&self, scope: Scope) -> String {
        match scope {
            Scope::Cluster => self.root_group.clone(),
            Scope::Namespaced => self.root_group.replacen('.', ".m.", 1),
        }
    }

    /// The full API group of `kind` in `scope`.
    pub fn group(&self, kind: &Kind, scope: Scope) -> String {
        format!("{}.{}", kind.group, self.root(scope))
    }

    /// The position in [`kinds`](Self::kinds) of this Terraform type.
    pub fn position(&self, mode: Mode, type_name: &str) -> Option<usize> {
        self.kinds
            .binary_search_by(|kind| (kind.mode, kind.type_name()).cmp(&(mode, type_name)))
            .ok()
    }

    /// The position in [`kinds`](Self::kinds) of a reference's target.
    pub fn target(&self, reference: &Reference) -> Option<usize> {
        match (&reference.resource, &reference.data_source) {
            (Some(type_name), None) => self.position(Mode::Resource, type_name),
            (None, Some(type_name)) => self.position(Mode::DataSource, type_name),
            _ => None,
        }
    }

    fn check_collisions(&self) -> Result<(), DefinitionError> {
        let mut taken = BTreeMap::new();
        for (position, kind) in self.kinds.iter().enumerate() {
            for name in [kind.name.to_lowercase(), kind.plural.clone()] {
                let first = *taken.entry((&kind.group, name.clone())).or_insert(position);
                if first != position {
                    let other = self.kinds[first].type_name();
                    let problem = format!(
                        "{name}.{} is taken by {other}; set `group`, `kind` or `plural`",
                        kind.group
                    );
                    return Err(DefinitionError::new(kind.type_name(), problem));
                }
            }
        }
        Ok(())
    }

    /// `attributes` remembers which ones each target has, as a look at a layout is costly.
    fn check_references<'a>(
        &self,
        kind: &'a Kind,
        scope: Scope,
        attributes: &mut BTreeMap<(usize, Scope, &'a str), bool>,
    ) -> Result<(), DefinitionError> {
        for (field, reference) in &kind.settings.references {
            if reference.unserved.is_some() && self.target(reference).is_none() {
                continue;
            }
            let fail = |problem: &str| {
                DefinitionError::new(kind.type_name(), format!("references.{field}: {problem}"))
            };
            let Some(position) = self.target(reference) else {
                return Err(fail(
                    "set either `type` or `dataSource`, to one that is served",
                ));
            };
            let target = self.kinds[position].in_scope(scope);
            let has = |attribute| {
                let layout = target.layout.glance();
                let member = layout.member(attribute);
                member.is_some_and(|member| member.is_observed() || member.input == Input::Plain)
            };
            if let Some(attribute) = &reference.attribute
                && !*(attributes.entry((position, scope, attribute)))
                    .or_insert_with(|| has(attribute))
            {
                return Err(fail(&format!(
                    "the status of {} has no `{attribute}`",
                    target.type_name()
                )));
            }
        }
        Ok(())
    }
}
