//! How a Terraform schema appears in manifests, and the conversions that follow from it.
//!
//! CRDs are generated from the same [`Layout`] that reads specs and writes statuses, so the two
//! cannot disagree.

mod align;
mod build;
mod pattern;
mod read;
mod secret_refs;
mod sensitive;
mod write;

pub(crate) use build::check_distinct;
pub use pattern::{Pattern, PatternStep};
pub use secret_refs::{SecretRef, Secrets};

use crate::{Path, Step, Type, settings::Reference};

/// The fields of one object in a manifest.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Layout {
    /// The fields, ordered by Terraform name.
    pub members: Vec<Member>,
    /// Whether a field at any depth is sensitive.
    pub has_secrets: bool,
    /// Whether a field at any depth is a reference.
    pub has_references: bool,
    /// Fields that the CRD has and the schema lacks. A spec may set them, and they are ignored.
    pub crd_only: Vec<String>,
}

/// One field in a manifest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Member {
    /// Its Terraform name.
    pub terraform_name: String,
    /// Its name in manifests.
    pub name: String,
    /// What it holds.
    pub form: Form,
    /// How a spec sets it.
    pub input: Input,
    /// The provider requires it and the author gives it no default.
    pub required: bool,
    /// It is part of the resource's ID, so it is absent from `initProvider` and needed even to
    /// observe.
    pub identifier: bool,
    /// For a list of objects, the Terraform names of the fields that tell its items apart.
    pub merge_keys: Vec<String>,
    /// The Terraform name of the field beside it that takes its value.
    pub alias_of: Option<String>,
    /// The switch beside it that has its secret generated.
    pub generate_when: Option<String>,
    /// It is a secret, and absent from the status.
    pub sensitive: bool,
    /// The author keeps it out of the status.
    pub unobserved: bool,
    /// The provider advises against it.
    pub deprecated: bool,
    /// Changing it is known to replace the resource.
    pub replaces: bool,
    /// What it is for.
    pub description: String,
}

/// How a spec sets a field.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Input {
    /// It does not.
    None,
    /// Under the field's name.
    Plain,
    /// From a Secret.
    Secret {
        /// The name of the `...SecretRef` field.
        field: String,
        /// What that field holds.
        selects: Selects,
    },
    /// Under the field's name, or from another managed resource.
    Reference(Box<Link>),
}

/// What a `...SecretRef` field holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Selects {
    /// One key of a Secret. Its content is JSON, unless the field is a string.
    Key,
    /// A list of keys, one for each item.
    Keys,
    /// A whole Secret, one key for each map entry.
    Whole,
}

/// The fields through which one refers to another managed resource.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Link {
    /// The name of the `...Ref` field, or of the `...Refs` list.
    pub ref_field: String,
    /// The name of the `...Selector` field.
    pub selector_field: String,
    /// The field is a list, with one item for each target.
    pub many: bool,
    /// The target.
    pub target: Reference,
}

/// What a field holds in a manifest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Form {
    /// A string, number or boolean; or free-form JSON for a dynamic value or a tuple.
    Leaf(Type),
    /// An array.
    List(Box<Form>),
    /// An array whose order means nothing.
    Set(Box<Form>),
    /// An object with any keys.
    Map(Box<Form>),
    /// An object with fixed fields.
    Object(Layout),
    /// An object that Terraform holds as a list or set of at most one item.
    Singleton {
        /// Terraform holds it as a set.
        set: bool,
        /// Its fields.
        layout: Layout,
    },
}

impl Layout {
    /// The field with this Terraform name.
    pub fn get(&self, terraform_name: &str) -> Option<&Member> {
        let position = self
            .members
            .binary_search_by(|member| member.terraform_name.as_str().cmp(terraform_name));
        position.ok().map(|position| &self.members[position])
    }

    /// The field with this dotted Terraform name, such as `rule.port`.
    pub fn member(&self, dotted: &str) -> Option<&Member> {
        match dotted.split_once('.') {
            None => self.get(dotted),
            Some((first, rest)) => self.get(first)?.form.layout()?.member(rest),
        }
    }

    /// The fields that `path` passes through, outermost first.
    pub fn members_along<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Member> {
        let mut layout = Some(self);
        let names = path.iter().filter_map(|step| match step {
            Step::Attribute(name) => Some(name),
            _ => None,
        });
        names.map_while(move |name| {
            let member = layout?.get(name)?;
            layout = member.form.layout();
            Some(member)
        })
    }

    /// `path` as manifests spell it.
    pub fn manifest_path(&self, path: &Path) -> Path {
        self.locate(path).0
    }

    /// `path` as manifests spell it, and the form of what is there.
    fn locate(&self, path: &Path) -> (Path, Option<Place<'_>>) {
        let mut spelled = Path::default();
        let mut place = Some(Place::Object(self));
        for step in path.iter() {
            place = match (place, step) {
                (
                    Some(
                        Place::Object(layout)
                        | Place::Form(Form::Object(layout) | Form::Singleton { layout, .. }),
                    ),
                    Step::Attribute(name),
                ) => {
                    let member = layout.get(name);
                    let name = member.map_or(name.as_str(), Member::spec_name);
                    spelled.push(Step::Attribute(name.to_owned()));
                    member.map(|member| Place::Form(&member.form))
                }
                // A manifest shows a singleton as an object, so its index is left out.
                (Some(Place::Form(Form::Singleton { layout, .. })), _) => {
                    Some(Place::Object(layout))
                }
                (Some(Place::Form(Form::List(item) | Form::Set(item) | Form::Map(item))), _) => {
                    spelled.push(step.clone());
                    Some(Place::Form(item))
                }
                _ => {
                    spelled.push(step.clone());
                    None
                }
            };
        }
        (spelled, place)
    }
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Object(&'a Layout),
    Form(&'a Form),
}

impl Member {
    /// Whether it appears in `status.atProvider`.
    pub fn is_observed(&self) -> bool {
        !self.sensitive && !self.unobserved
    }

    /// The name under which a spec sets it.
    pub fn spec_name(&self) -> &str {
        match &self.input {
            Input::Secret { field, .. } => field,
            _ => &self.name,
        }
    }

    /// Every name that it takes up in a spec.
    pub(crate) fn manifest_names(&self) -> Vec<&str> {
        match &self.input {
            Input::Reference(link) => vec![&self.name, &link.ref_field, &link.selector_field],
            _ => vec![self.spec_name()],
        }
    }
}

impl Form {
    /// The fields of the objects inside, however they are held.
    pub fn layout(&self) -> Option<&Layout> {
        match self {
            Self::Leaf(_) => None,
            Self::List(item) | Self::Set(item) | Self::Map(item) => item.layout(),
            Self::Object(layout) | Self::Singleton { layout, .. } => Some(layout),
        }
    }
}
