//! How the stored version of a CRD differs from the layout that a schema suggests.

use std::collections::{BTreeMap, BTreeSet};

use upjet::{
    Reference, Type,
    model::settings::{Appears, FieldSettings, Held},
};
use upjet_core::layout::{Form, Input, Layout, Member};

use super::{
    Describer, Targets,
    crd::Sections,
    node::{Fit, Holds, Link, Node},
    normalize,
    report::{Note, Topic},
};

/// How Go providers begin the name of a switch that has a secret generated.
const GENERATE: &str = "autoGenerate";

#[derive(Default)]
pub(super) struct Differences {
    pub fields: BTreeMap<String, FieldSettings>,
    pub references: BTreeMap<String, Reference>,
    pub crd_only: BTreeSet<String>,
    pub notes: Vec<Note>,
}

/// The field that a reference fills.
pub(super) struct Referrer<'a> {
    /// The short group and the kind that have it.
    pub kind: (&'a str, &'a str),
    /// The way to its object in `forProvider`, as manifests spell it.
    pub path: &'a [String],
    /// Its Terraform name.
    pub field: &'a str,
    pub node: &'a Node,
    pub ref_field: &'a str,
}

struct Walk<'a> {
    targets: &'a Targets<'a>,
    describer: &'a Describer<'a>,
    kind: (&'a str, &'a str),
    path: Vec<String>,
    found: Differences,
}

/// `kind` is the short group and the kind of the CRD.
pub(super) fn compare(
    layout: &Layout,
    crd: Sections,
    kind: (&str, &str),
    targets: &Targets,
    describer: &Describer,
) -> Differences {
    let mut walk = Walk {
        targets,
        describer,
        kind,
        path: Vec::new(),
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
            match generated_by(layout, crd, name, node).filter(|_| prefix.is_empty()) {
                Some(secret) => {
                    let settings = self.found.fields.entry(secret.into()).or_default();
                    settings.generate_when = Some(name.into());
                }
                None => self.unmapped(&format!("{prefix}{name}"), name, node),
            }
        }
    }

    /// Returns the fields of the CRD's spec that stand for `member`.
    fn member<'n>(&mut self, member: &Member, crd: Sections<'n>, dotted: &str) -> Vec<&'n str> {
        let is_argument = member.input != Input::None;
        let mut own = FieldSettings::default();
        own.alias_of.clone_from(&member.alias_of);
        let secret_field = crd.spec.and_then(|spec| spec.secret_field(&member.name));
        let mapped = match secret_field {
            Some(field) if is_argument => {
                if field != member.spec_name() {
                    own.secret_field = Some(field.into());
                }
                vec![field]
            }
            _ => self.plain(member, crd, dotted, &mut own),
        };
        if own != FieldSettings::default() {
            self.found.fields.insert(dotted.into(), own);
        }
        mapped
    }

    /// As [`Self::member`], for a member that is not read from a Secret. Its settings go to `own`.
    fn plain<'n>(
        &mut self,
        member: &Member,
        crd: Sections<'n>,
        dotted: &str,
        own: &mut FieldSettings,
    ) -> Vec<&'n str> {
        let is_argument = member.input != Input::None;
        let usable = match crd.find_member(member) {
            Some((name, node)) if !member.sensitive => {
                shape(&member.form, node).map(|shape| (name, shape))
            }
            _ => None,
        };
        let mut inside = match usable {
            Some((name, _)) => crd.inside(name),
            None => Sections::default(),
        };
        if !is_argument {
            inside.spec = None;
        }
        let missing_from_spec = crd.spec.is_some() && is_argument && inside.spec.is_none();
        let missing_from_status =
            crd.status.is_some() && member.is_observed() && inside.status.is_none();
        if missing_from_spec || missing_from_status {
            own.appears = Some(match (inside.spec, inside.status) {
                (Some(_), _) => Appears::Spec,
                (None, Some(_)) => Appears::Status,
                (None, None) => Appears::Nowhere,
            });
        }
        if missing_from_spec && member.required {
            let text = format!("the plugin requires `{dotted}`, which the CRD does not have");
            self.note(Topic::Field, text);
        }
        let Some((name, shape)) = usable else {
            return Vec::new();
        };
        if name != member.name {
            own.name = Some(name.into());
        }
        own.shape = shape;
        let is_object = crd
            .find(name)
            .is_some_and(|(_, node)| node.holds == Holds::Object);
        if is_object && let Some(layout) = member.form.layout() {
            self.path.push(name.into());
            self.object(layout, inside, &format!("{dotted}."));
            self.path.pop();
        }
        let (Some(spec), Some(node)) = (crd.spec, inside.spec) else {
            return Vec::new();
        };
        own.identifier = crd.init.is_some() && inside.init.is_none();
        own.required = node.required && !member.required;
        let mut mapped = vec![name];
        if let Some(fields) = self.reference(member, spec, name, dotted) {
            mapped.extend(fields);
        }
        mapped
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
        let (ref_field, link) = find(false)?;
        let (selector_field, _) = find(true)?;
        let node = spec.get(name)?;
        if matches!(node.holds, Holds::Object | Holds::Map) {
            return None;
        }
        let from = Referrer {
            kind: self.kind,
            path: &self.path.clone(),
            field: &member.terraform_name,
            node,
            ref_field,
        };
        let mut reference = self.target_of(link, &from, dotted);
        let unless_usual =
            |field: &str, suffix| (field != format!("{name}{suffix}")).then(|| field.to_owned());
        reference.ref_field = unless_usual(ref_field, if node.array { "Refs" } else { "Ref" });
        reference.selector_field = unless_usual(selector_field, "Selector");
        self.found.references.insert(dotted.into(), reference);
        Some([ref_field, selector_field])
    }

    fn target_of(&mut self, link: &Link, from: &Referrer, dotted: &str) -> Reference {
        let group = link.group.as_deref().unwrap_or(self.kind.0);
        let kind = link.kind.as_str();
        let target = self.targets.get(&(group, kind));
        let mut reference = Reference::default();
        if target.is_none_or(|target| target.is_doubtful) {
            let text = format!("references.{dotted}: {kind}.{group} is not served");
            self.note(Topic::UnservedTarget, text);
            reference.unserved = Some(format!("{kind}.{group}"));
        }
        let Some(target) = target else {
            return reference;
        };
        reference.resource = Some(target.schema.name().into());
        reference.unconfirmed = !(self.describer)(&mut reference, link, target, from);
        if reference.unconfirmed {
            let attribute = reference.attribute.as_deref().unwrap_or("external name");
            let text = format!("references.{dotted}: taking the {attribute} of {kind} is a guess");
            self.note(Topic::DoubtfulReference, text);
        }
        reference
    }

    fn note(&mut self, topic: Topic, text: String) {
        self.found.notes.push(Note::new(topic, text));
    }

    fn unmapped(&mut self, dotted: &str, name: &str, node: &Node) {
        let generates = name.starts_with(GENERATE) && node.holds == Holds::Bool;
        // A field with a default but no Terraform argument is a key for merging lists. Go upjet
        // does not send it to the plugin either.
        if generates || node.default.is_some() {
            self.found.crd_only.insert(dotted.into());
        }
        let problem = if generates {
            "has no effect, unless it is made the `generateWhen` of its secret"
        } else if node.default.is_some() {
            "has a default and is no argument of the plugin, so it has no effect"
        } else {
            "fits no argument of this plugin version; an object that sets it gets an error"
        };
        self.note(Topic::Field, format!("`{dotted}` {problem}"));
    }
}

/// The secret argument that the field `name` has generated, such as `master_password` for
/// `autoGeneratePassword`, if only one fits.
fn generated_by<'l>(layout: &'l Layout, crd: Sections, name: &str, node: &Node) -> Option<&'l str> {
    let ending = normalize(name.strip_prefix(GENERATE)?);
    let mut secrets = layout.members.iter().filter(|member| {
        let is_in_crd = crd.spec.and_then(|spec| spec.secret_field(&member.name));
        matches!(member.input, Input::Secret { .. })
            && member.form == Form::Leaf(Type::String)
            && is_in_crd.is_some()
            && normalize(&member.name).ends_with(&ending)
    });
    let secret = secrets.next().filter(|_| node.holds == Holds::Bool)?;
    secrets.next().is_none().then_some(&secret.terraform_name)
}

/// The `shape` setting that makes `form` match `node`: `Some(None)` if they match without one, and
/// `None` if no setting can make them match.
fn shape(form: &Form, node: &Node) -> Option<Option<Held>> {
    match node.fit(form) {
        Fit::Same => Some(None),
        Fit::AsObject => Some(Some(Held::Object)),
        Fit::AsList if matches!(form, Form::Singleton { .. }) => Some(Some(Held::List)),
        _ => None,
    }
}
