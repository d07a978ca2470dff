//! The structs of one kind, from its layout.

use std::collections::BTreeMap;

use heck::{ToSnakeCase, ToUpperCamelCase};
use upjet::Type;
use upjet_core::layout::{Form, Input, Layout, Member, Selects};

use super::source::{Names, doc_comment};

/// Names that a kind's module already uses.
const RESERVED: &[&str] = &[
    "BTreeMap",
    "Deserialize",
    "Json",
    "NamespacedObservation",
    "NamespacedParameters",
    "Observation",
    "Option",
    "Parameters",
    "Serialize",
    "String",
    "Vec",
];

/// The spec's fields or the status's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Side {
    Parameters,
    Observation,
}

pub(super) struct Structs {
    names: Names,
    /// The struct already declared for each name and body. Large schemas repeat the same block.
    known: BTreeMap<(String, String), String>,
    code: String,
}

/// A field as manifests name it, and its Rust type without the `Option`.
struct Field<'a> {
    name: &'a str,
    ty: String,
    description: &'a str,
}

impl Field<'_> {
    /// The declaration of the field under the Rust name `ident`.
    fn render(&self, ident: &str) -> String {
        let rename = if ident == self.name {
            String::new()
        } else {
            format!("rename = {:?}, ", self.name)
        };
        let mut code = doc_comment(self.description, 8);
        code += &format!("        #[serde({rename}skip_serializing_if = \"Option::is_none\")]\n");
        code += &format!("        pub {ident}: Option<{}>,\n", self.ty);
        code
    }
}

impl Structs {
    pub(super) fn new() -> Self {
        Self {
            names: Names::reserving(RESERVED),
            known: BTreeMap::new(),
            code: String::new(),
        }
    }

    pub(super) fn claim(&mut self, name: &str) -> String {
        self.names.claim(name)
    }

    /// Declares `Parameters` or `Observation`, ahead of the structs that it contains.
    ///
    /// Returns the name of the struct for namespaced objects, which is a second struct only when
    /// their fields differ.
    pub(super) fn add_root(&mut self, cluster: &Layout, namespaced: &Layout, side: Side) -> String {
        let at = self.code.len();
        let mut name = format!("{side:?}");
        let body = self.body(cluster, side);
        self.code.insert_str(at, &declare(&name, &body));
        let at = self.code.len();
        let namespaced_body = self.body(namespaced, side);
        if namespaced_body != body {
            name.insert_str(0, "Namespaced");
            self.code.insert_str(at, &declare(&name, &namespaced_body));
        }
        name
    }

    pub(super) fn finish(self) -> String {
        self.code
    }

    fn body(&mut self, layout: &Layout, side: Side) -> String {
        let mut idents = Names::reserving(&[]);
        let mut body = String::new();
        for member in &layout.members {
            for field in self.fields(member, side) {
                let ident = idents.claim(&field.name.to_snake_case());
                body += &field.render(&ident);
            }
        }
        body
    }

    fn fields<'a>(&mut self, member: &'a Member, side: Side) -> Vec<Field<'a>> {
        let refs = |many: bool| if many { "Vec<api::Ref>" } else { "api::Ref" }.to_owned();
        let description = member.description.as_str();
        let mut own = || Field {
            name: &member.name,
            ty: self.rust_type(&member.form, &member.name, side),
            description,
        };
        match (side, &member.input) {
            (Side::Observation, _) if member.is_observed() => vec![own()],
            (Side::Parameters, Input::Plain) => vec![own()],
            (Side::Parameters, Input::Secret { field, selects }) => {
                vec![Field {
                    name: field,
                    ty: refs(*selects == Selects::Keys),
                    description,
                }]
            }
            (Side::Parameters, Input::Reference(link)) => vec![
                own(),
                Field {
                    name: &link.ref_field,
                    ty: refs(link.many),
                    description: "",
                },
                Field {
                    name: &link.selector_field,
                    ty: "api::Selector".into(),
                    description: "",
                },
            ],
            _ => Vec::new(),
        }
    }

    fn rust_type(&mut self, form: &Form, field: &str, side: Side) -> String {
        match form {
            Form::Leaf(Type::String) => "String".into(),
            Form::Leaf(Type::Number) => "api::Number".into(),
            Form::Leaf(Type::Bool) => "bool".into(),
            Form::List(item) | Form::Set(item) => {
                format!("Vec<{}>", self.rust_type(item, field, side))
            }
            Form::Map(entry) => format!("BTreeMap<String, {}>", self.rust_type(entry, field, side)),
            Form::Object(layout) | Form::Singleton { layout, .. } => {
                self.nested(layout, field, side)
            }
            _ => "Json".into(),
        }
    }

    /// The struct for a block. Spec and status share it when it has the same fields in both.
    fn nested(&mut self, layout: &Layout, field: &str, side: Side) -> String {
        let key = (field.to_upper_camel_case(), self.body(layout, side));
        if let Some(name) = self.known.get(&key) {
            return name.clone();
        }
        let suffix = if side == Side::Observation {
            "Observation"
        } else {
            ""
        };
        let name = self.names.claim(&format!("{}{suffix}", key.0));
        self.code += &declare(&name, &key.1);
        self.known.insert(key, name.clone());
        name
    }
}

fn declare(name: &str, body: &str) -> String {
    let body = if body.is_empty() {
        String::new()
    } else {
        format!("\n{body}    ")
    };
    format!(
        "
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(crate = \"upjet::serde\")]
    pub struct {name} {{{body}}}
"
    )
}
