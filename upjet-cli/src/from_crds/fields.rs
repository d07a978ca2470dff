//! How the stored version of a CRD differs from the layout that a schema suggests.

use std::collections::{BTreeMap, BTreeSet};

use upjet::{
    Reference,
    model::{
        layout::{Form, Input, Layout, Member},
        settings::{Appears, FieldSettings, Held},
    },
};

use super::{
    node::{Fit, Holds, Node},
    read::Sections,
    references::{self, Targets},
};

#[derive(Default)]
pub(super) struct Differences {
    pub fields: BTreeMap<String, FieldSettings>,
    pub references: BTreeMap<String, Reference>,
    pub crd_only: BTreeSet<String>,
    pub notes: Vec<String>,
}

struct Walk<'a> {
    targets: &'a Targets<'a>,
    group: &'a str,
    found: Differences,
}

pub(super) fn compare(
    layout: &Layout,
    crd: Sections,
    targets: &Targets,
    group: &str,
) -> Differences {
    let mut walk = Walk {
        targets,
        group,
        found: Differences::default(),
    };
    walk.object(layout, crd, "");
    walk.found
}

impl Walk<'_> {
    fn object(&mut self, layout: &Layout, crd: Sections, prefix: &str) {
        let mut mapped = BTreeSet::new();
        for member in &layout.members {
            mapped.extend(self.member(member, crd, &format!("{prefix}{}", member.terraform_name)));
        }
        for (name, node) in crd
            .spec
            .into_iter()
            .flat_map(Node::entries)
            .filter(|(name, _)| !mapped.contains(name))
        {
            self.unmapped(&format!("{prefix}{name}"), name, node);
        }
    }

    /// Returns the fields of the CRD's spec that stand for `member`.
    fn member<'n>(&mut self, member: &Member, crd: Sections<'n>, dotted: &str) -> Vec<&'n str> {
        let is_argument = member.input != Input::None;
        let mut own = FieldSettings::default();
        let mapped = match crd
            .spec
            .and_then(|spec| spec.secret_field(&member.name))
            .filter(|_| is_argument)
        {
            Some(field) => {
                own.secret_field = (field != member.spec_name()).then(|| field.into());
                vec![field]
            }
            None => self.plain(member, crd, dotted, &mut own),
        };
        if own != FieldSettings::default() {
            self.found.fields.insert(dotted.into(), own);
        }
        mapped
    }

    fn plain<'n>(
        &mut self,
        member: &Member,
        crd: Sections<'n>,
        dotted: &str,
        own: &mut FieldSettings,
    ) -> Vec<&'n str> {
        let usable = crd.find(&member.name).filter(|_| !member.sensitive);
        let usable = usable.and_then(|(name, node)| Some((name, shape(&member.form, node)?)));
        let mut inside = usable.map_or(
            Sections {
                spec: None,
                init: None,
                status: None,
            },
            |(name, _)| crd.inside(name),
        );
        inside.spec = inside.spec.filter(|_| member.input != Input::None);
        let left_spec = crd.spec.is_some() && member.input != Input::None && inside.spec.is_none();
        let left_status = crd.status.is_some() && member.is_observed() && inside.status.is_none();
        own.appears = match (left_spec, left_status) {
            (false, false) => None,
            _ if inside.spec.is_some() => Some(Appears::Spec),
            _ if inside.status.is_some() => Some(Appears::Status),
            _ => Some(Appears::Nowhere),
        };
        if left_spec && member.required {
            self.found.notes.push(format!(
                "the plugin requires `{dotted}`, which the CRD does not have"
            ));
        }
        let Some((name, shape)) = usable else {
            return Vec::new();
        };
        (own.name, own.shape) = ((name != member.name).then(|| name.into()), shape);
        if let Some(layout) = member
            .form
            .layout()
            .filter(|_| crd.find(name).is_some_and(|it| it.1.holds == Holds::Object))
        {
            self.object(layout, inside, &format!("{dotted}."));
        }
        let (Some(spec), Some(node)) = (crd.spec, inside.spec) else {
            return Vec::new();
        };
        own.identifier = crd.init.is_some() && inside.init.is_none();
        own.required = node.required && !member.required;
        [name]
            .into_iter()
            .chain(
                self.reference(member, spec, name, dotted)
                    .into_iter()
                    .flatten(),
            )
            .collect()
    }

    /// Returns the names of the reference and the selector that fill the field `name` of `spec`.
    fn reference<'n>(
        &mut self,
        member: &Member,
        spec: &'n Node,
        name: &str,
        dotted: &str,
    ) -> Option<[&'n str; 2]> {
        let find = |is_selector: bool| {
            let mut links = spec
                .entries()
                .filter_map(|(field, node)| Some((field, node.link.as_deref()?)));
            links.find(|(_, link)| {
                link.is_selector == is_selector && link.fills.eq_ignore_ascii_case(name)
            })
        };
        let ((ref_field, link), (selector_field, _), node) =
            (find(false)?, find(true)?, spec.get(name)?);
        if matches!(node.holds, Holds::Object | Holds::Map) {
            return None;
        }
        let (mut reference, note) =
            references::infer(self.targets, self.group, link, &member.terraform_name, node);
        let unless_usual =
            |field: &str, suffix| (field != format!("{name}{suffix}")).then(|| field.to_owned());
        reference.ref_field = unless_usual(ref_field, if node.array { "Refs" } else { "Ref" });
        reference.selector_field = unless_usual(selector_field, "Selector");
        self.found
            .notes
            .extend(note.map(|note| format!("references.{dotted}: {note}")));
        self.found.references.insert(dotted.into(), reference);
        Some([ref_field, selector_field])
    }

    fn unmapped(&mut self, dotted: &str, name: &str, node: &Node) {
        let generates = name.starts_with("autoGenerate") && node.holds == Holds::Bool;
        // A default that no argument stands behind is a key for merging lists, which Go upjet never sends either.
        if generates || node.has_default {
            self.found.crd_only.insert(dotted.into());
        }
        self.found.notes.push(match (generates, node.has_default) {
            (true, _) => format!("`{dotted}` has no effect: no value is generated, so the Secret must hold one"),
            (_, true) => format!("`{dotted}` has a default and is no argument of the plugin, so it has no effect"),
            _ => format!("`{dotted}` fits no argument of this plugin version; an object that sets it gets an error"),
        });
    }
}

/// The setting that gives `form` the shape of `node`, or `None` if there is none.
fn shape(form: &Form, node: &Node) -> Option<Option<Held>> {
    match node.fit(form) {
        Fit::Same => Some(None),
        Fit::AsObject => Some(Some(Held::Object)),
        Fit::AsList if matches!(form, Form::Singleton { .. }) => Some(Some(Held::List)),
        _ => None,
    }
}
