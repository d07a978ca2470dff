//! The parts of an OpenAPI schema that inference needs.
//!
//! The rest is dropped while reading, because a provider's CRDs run to millions of lines.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, de::IgnoredAny};
use upjet::{Json, Type};
use upjet_core::layout::Form;

/// One field of a CRD. An array is described by its items.
#[derive(Default, Deserialize)]
#[serde(from = "OpenApi")]
pub(super) struct Node {
    pub holds: Holds,
    pub array: bool,
    pub fields: Box<[(Box<str>, Node)]>,
    /// Only the provider's source tells it.
    pub terraform_name: Option<Box<str>>,
    pub link: Option<Box<Link>>,
    pub required: bool,
    /// What the API server fills in.
    pub default: Option<Box<Json>>,
    pub arn: Mention,
}

/// Where a field's description speaks of an ARN.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Mention {
    #[default]
    Nowhere,
    FirstSentence,
    Later,
}

impl Mention {
    fn of_arn(description: &str) -> Self {
        let mut sentences = description.split(". ");
        match sentences.position(|sentence| sentence.contains("ARN")) {
            None => Self::Nowhere,
            Some(0) => Self::FirstSentence,
            Some(_) => Self::Later,
        }
    }
}

/// The type of a field, or of its items if it is an array.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Holds {
    String,
    Number,
    Bool,
    Object,
    Map,
    #[default]
    Anything,
}

/// What the description of a reference or selector says.
pub(super) struct Link {
    pub is_selector: bool,
    pub kind: String,
    /// `None` for the CRD's own group.
    pub group: Option<String>,
    /// The field that it fills.
    pub fills: String,
    pub stated: Option<Stated>,
}

/// What the provider's source adds to a [`Link`].
pub(super) struct Stated {
    /// The folder of the Go package that has the link.
    pub package: String,
    /// The call that makes its extractor; `None` for the external name.
    pub extractor: Option<String>,
}

/// How a CRD's field relates to the form that we would give it.
#[derive(PartialEq)]
pub(super) enum Fit {
    Same,
    AsObject,
    AsList,
    Retyped(Type),
    Not,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OpenApi {
    r#type: String,
    description: String,
    properties: BTreeMap<String, Node>,
    items: Option<Box<Node>>,
    additional_properties: Option<IgnoredAny>,
    default: Option<Box<Json>>,
    required: BTreeSet<String>,
}

impl From<OpenApi> for Node {
    fn from(schema: OpenApi) -> Self {
        let holds = match schema.r#type.as_str() {
            "string" => Holds::String,
            "number" | "integer" => Holds::Number,
            "boolean" => Holds::Bool,
            "object" if schema.additional_properties.is_some() => Holds::Map,
            "object" => Holds::Object,
            _ => Holds::Anything,
        };
        let field = |(name, node): (String, Node)| {
            let required = schema.required.contains(&name);
            (name.into(), Node { required, ..node })
        };
        let array = schema.items.is_some();
        let link = Link::parse(&schema.description).map(Box::new);
        let (holds, fields) = match schema.items {
            Some(item) => (item.holds, item.fields),
            None => (holds, schema.properties.into_iter().map(field).collect()),
        };
        Self {
            holds,
            array,
            fields: if link.is_some() {
                Box::default()
            } else {
                fields
            },
            terraform_name: None,
            link,
            required: false,
            default: schema.default,
            arn: Mention::of_arn(&schema.description),
        }
    }
}

impl Node {
    /// The field with this name, and the CRD's spelling of it. Case is ignored, because
    /// generators disagree on the case of acronyms.
    pub(super) fn find(&self, name: &str) -> Option<(&str, &Node)> {
        let exact = self.entries().find(|(own, _)| *own == name);
        exact.or_else(|| {
            self.entries()
                .find(|(own, _)| own.eq_ignore_ascii_case(name))
        })
    }

    /// The field that the source says is this argument of Terraform's.
    pub(super) fn find_argument(&self, name: &str) -> Option<(&str, &Node)> {
        self.entries()
            .find(|(_, node)| node.terraform_name.as_deref() == Some(name))
    }

    pub(super) fn get(&self, name: &str) -> Option<&Node> {
        self.find(name).map(|(_, node)| node)
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, &Node)> {
        self.fields.iter().map(|(name, node)| (&**name, node))
    }

    /// The name of the field that takes `name` from a Secret.
    ///
    /// A reference to a managed resource of kind `Secret` is spelled alike, and is skipped.
    pub(super) fn secret_field(&self, name: &str) -> Option<&str> {
        self.find(&format!("{name}SecretRef"))
            .filter(|(_, node)| node.link.is_none())
            .map(|(name, _)| name)
    }

    pub(super) fn scalar(&self) -> Option<Type> {
        match (self.array, self.holds) {
            (false, Holds::String) => Some(Type::String),
            (false, Holds::Number) => Some(Type::Number),
            (false, Holds::Bool) => Some(Type::Bool),
            _ => None,
        }
    }

    pub(super) fn fit(&self, form: &Form) -> Fit {
        let is_object = self.holds == Holds::Object;
        match (form, self.scalar()) {
            _ if self.holds == Holds::Anything && !self.array => Fit::Same,
            (Form::Leaf(ours), Some(theirs)) if *ours == theirs => Fit::Same,
            (Form::Leaf(Type::Dynamic | Type::Tuple(_)), _) => Fit::Same,
            (Form::Leaf(ours), Some(theirs)) if *ours == Type::String || theirs == Type::String => {
                Fit::Retyped(theirs)
            }
            (Form::List(_) | Form::Set(_), _)
                if self.array && (is_object || form.layout().is_none()) =>
            {
                Fit::Same
            }
            (Form::List(item) | Form::Set(item), _)
                if is_object && matches!(**item, Form::Object(_)) =>
            {
                Fit::AsObject
            }
            (Form::Map(_), None) if !self.array => Fit::Same,
            (Form::Object(_) | Form::Singleton { .. }, _) if is_object && self.array => Fit::AsList,
            (Form::Object(_) | Form::Singleton { .. }, _) if is_object => Fit::Same,
            _ => Fit::Not,
        }
    }
}

impl Link {
    /// Reads sentences such as "References to Subnet in ec2 to populate subnetIds."
    fn parse(description: &str) -> Option<Self> {
        let opening = description.split_whitespace().next()?;
        let is_selector = opening == "Selector";
        if !is_selector && !matches!(opening, "Reference" | "References") {
            return None;
        }
        let words: Vec<_> = description.split_whitespace().collect();
        let (kind, group, fills) = match words[..] {
            [.., kind, "in", group, "to", "populate", fills] => (kind, Some(group), fills),
            [.., kind, "to", "populate", fills] => (kind, None, fills),
            _ => return None,
        };
        Some(Self {
            is_selector,
            kind: kind.into(),
            group: group.map(Into::into),
            fills: fills.replace('.', ""),
            stated: None,
        })
    }
}
