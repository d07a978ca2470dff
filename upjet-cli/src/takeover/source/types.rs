//! The Go types of one API package, as the CRDs that are generated from them.

use std::{cell::Cell, collections::HashMap};

use upjet::Json;

use super::syntax::{Code, GoFile};
use crate::takeover::node::{Holds, Link, Node, Stated};

const REFERENCE: &str = "crossplane:generate:reference:";
/// These bound the work on types that contain themselves.
const MAX_DEPTH: usize = 48;
const MAX_FIELDS: usize = 1_000_000;

/// The structs and constants of one package.
pub(super) struct Package<'a> {
    folder: &'a str,
    structs: HashMap<&'a str, Struct<'a>>,
    constants: HashMap<&'a str, String>,
    /// The Terraform type of each kind that has one.
    terraform_types: HashMap<&'a str, String>,
    fields_left: Cell<usize>,
}

struct Struct<'a> {
    markers: Vec<&'a str>,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    /// Its name in Go, which for an embedded struct is that of its type.
    name: &'a str,
    is_embedded: bool,
    r#type: &'a str,
    tag: &'a str,
    markers: Vec<&'a str>,
}

/// One kind in one API version.
pub(super) struct Root {
    pub kind: String,
    pub terraform_type: Option<String>,
    pub markers: Vec<String>,
    pub schema: Node,
}

impl<'a> Package<'a> {
    pub(super) fn new(folder: &'a str, files: impl Iterator<Item = &'a GoFile>) -> Self {
        let mut package = Self {
            folder,
            structs: HashMap::new(),
            constants: HashMap::new(),
            terraform_types: HashMap::new(),
            fields_left: Cell::new(MAX_FIELDS),
        };
        for file in files {
            package
                .structs
                .extend(file.declarations("type_spec").filter_map(read_struct));
            package
                .constants
                .extend(file.declarations("const_spec").filter_map(|it| {
                    Some((
                        it.text_of("name"),
                        it.field("value")?.children().first()?.string()?,
                    ))
                }));
            let methods = file.declarations("method_declaration");
            package
                .terraform_types
                .extend(methods.filter_map(terraform_type));
        }
        package
    }

    /// Its API group and version, if it is an API package.
    pub(super) fn group_version(&self) -> Option<(String, String)> {
        let constant =
            |names: [&str; 2]| names.iter().find_map(|it| self.constants.get(it)).cloned();
        constant(["CRDGroup", "Group"]).zip(constant(["CRDVersion", "Version"]))
    }

    pub(super) fn roots(&self) -> Vec<Root> {
        let is_root = |it: &Struct| it.field("Spec").is_some() && it.field("ObjectMeta").is_some();
        let mut roots = Vec::new();
        for (kind, root) in self.structs.iter().filter(|(_, it)| is_root(it)) {
            roots.push(Root {
                kind: (*kind).into(),
                terraform_type: self.terraform_types.get(kind).cloned(),
                markers: root.markers.iter().map(|&marker| marker.into()).collect(),
                schema: self.node(kind, 0),
            });
        }
        roots
    }

    /// The dotted name in manifests of the field that Go reaches by `names` from the struct `start`.
    pub(super) fn manifest_path(&self, start: &str, names: &[&str]) -> Option<String> {
        let (mut current, mut path) = (start, Vec::new());
        for name in names {
            let owner = self.structs.get(current)?;
            let field = owner.field(name).or_else(|| {
                let mut embedded = owner.fields.iter().filter(|it| it.is_embedded);
                embedded.find_map(|outer| {
                    let field = self.structs.get(outer.name)?.field(name)?;
                    path.extend(outer.tagged("json"));
                    Some(field)
                })
            })?;
            path.extend(field.tagged("json"));
            current = field.r#type.trim_start_matches('*');
        }
        Some(path.join("."))
    }

    fn node(&self, r#type: &str, depth: usize) -> Node {
        let r#type = r#type.trim_start_matches('*');
        let holding = |holds| Node {
            holds,
            ..Node::default()
        };
        match r#type {
            _ if depth > MAX_DEPTH => Node::default(),
            "string" => holding(Holds::String),
            "bool" => holding(Holds::Bool),
            "float64" | "int" | "int32" | "int64" => holding(Holds::Number),
            _ if r#type.starts_with("map[") => holding(Holds::Map),
            _ if r#type.starts_with("[]") => Node {
                array: true,
                ..self.node(&r#type[2..], depth + 1)
            },
            _ => match self.structs.get(r#type) {
                Some(inner) => Node {
                    fields: self.fields(inner, depth + 1),
                    ..holding(Holds::Object)
                },
                None if r#type.ends_with("Reference") || r#type.ends_with("Selector") => {
                    holding(Holds::Object)
                }
                None => Node::default(),
            },
        }
    }

    fn fields(&self, owner: &Struct, depth: usize) -> Box<[(Box<str>, Node)]> {
        let mut links = self.links(owner);
        let mut fields = Vec::new();
        for field in &owner.fields {
            let Some(left) = self.fields_left.get().checked_sub(1) else {
                break;
            };
            self.fields_left.set(left);
            let Some(name) = field.tagged("json") else {
                continue;
            };
            let is_marked = |marker| field.markers.contains(&marker);
            let is_optional = field.tag.contains("omitempty")
                || is_marked("kubebuilder:validation:Optional")
                || is_marked("optional");
            let node = Node {
                terraform_name: field.tagged("tf").map(Into::into),
                link: links.remove(field.name).map(Box::new),
                required: is_marked("kubebuilder:validation:Required") || !is_optional,
                default: field.default_value().map(Box::new),
                ..self.node(field.r#type, depth)
            };
            fields.push((name.into(), node));
        }
        fields.into()
    }

    /// The references and selectors of a struct, by their names in Go.
    fn links(&self, owner: &Struct) -> HashMap<String, Link> {
        let mut links = HashMap::new();
        for field in &owner.fields {
            let setting = |name| field.marker(&format!("{REFERENCE}{name}="));
            let (Some(target), Some(fills)) = (setting("type"), field.tagged("json")) else {
                continue;
            };
            let (package, kind) = target.rsplit_once('.').unwrap_or(("", target));
            let ending = if field.r#type.contains("[]") {
                "Refs"
            } else {
                "Ref"
            };
            for (is_selector, own_name, ending) in [
                (false, setting("refFieldName"), ending),
                (true, setting("selectorFieldName"), "Selector"),
            ] {
                let name = own_name.map_or_else(|| format!("{}{ending}", field.name), Into::into);
                let link = Link {
                    is_selector,
                    kind: kind.into(),
                    // Upjet keeps each kind in `apis/.../GROUP/VERSION`.
                    group: package.rsplit('/').nth(1).map(Into::into),
                    fills: fills.into(),
                    stated: Some(Stated {
                        package: self.folder.into(),
                        extractor: setting("extractor").map(Into::into),
                    }),
                };
                links.insert(name, link);
            }
        }
        links
    }
}

impl<'a> Struct<'a> {
    fn field(&self, name: &str) -> Option<&Field<'a>> {
        self.fields.iter().find(|field| field.name == name)
    }
}

impl<'a> Field<'a> {
    /// The name that its tag gives it under `key`, such as `json`.
    fn tagged(&self, key: &str) -> Option<&'a str> {
        let mut pairs = self.tag.split_whitespace();
        let value = pairs.find_map(|pair| pair.strip_prefix(key)?.strip_prefix(":\""))?;
        value
            .split([',', '"'])
            .next()
            .filter(|name| !matches!(*name, "" | "-"))
    }

    fn default_value(&self) -> Option<Json> {
        let text = self.marker("kubebuilder:default")?;
        let text = text.trim_start_matches([':', '=']);
        // The quotes around a string may be left out.
        Some(serde_json::from_str(text).unwrap_or_else(|_| text.into()))
    }

    fn marker(&self, start: &str) -> Option<&'a str> {
        self.markers
            .iter()
            .find_map(|marker| marker.strip_prefix(start))
    }
}

fn read_struct(spec: Code<'_>) -> Option<(&str, Struct<'_>)> {
    let body = spec.field("type").filter(|it| it.kind() == "struct_type")?;
    let fields = body
        .children()
        .first()?
        .children()
        .into_iter()
        .map(|field| {
            let r#type = field.text_of("type");
            let name = field.field("name").map(Code::text);
            Field {
                name: name.or(r#type.rsplit('.').next()).unwrap_or_default(),
                is_embedded: name.is_none(),
                r#type,
                tag: field.text_of("tag").trim_matches('`'),
                markers: field.markers(),
            }
        });
    let described = Struct {
        markers: spec.markers(),
        fields: fields.collect(),
    };
    Some((spec.text_of("name"), described))
}

/// The kind and the type, if `method` is `GetTerraformResourceType`.
fn terraform_type(method: Code<'_>) -> Option<(&str, String)> {
    if method.text_of("name") != "GetTerraformResourceType" {
        return None;
    }
    let receiver = method
        .field("receiver")?
        .children()
        .first()?
        .text_of("type");
    let mut code = method.field("body")?;
    while code.string().is_none() {
        code = *code.children().first()?;
    }
    Some((receiver.trim_start_matches('*'), code.string()?))
}
