//! What is needed of a CRD, whether it was read or made from Go types.

use serde::Deserialize;
use upjet_core::layout::Member;

use super::node::Node;

/// The `spec` of a CRD.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Crd {
    pub group: String,
    pub names: Names,
    pub scope: String,
    pub versions: Vec<CrdVersion>,
    /// Only the provider's source tells it.
    #[serde(skip)]
    pub terraform_type: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Names {
    pub kind: String,
    pub plural: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CrdVersion {
    pub name: String,
    pub storage: bool,
    pub deprecated: bool,
    pub deprecation_warning: Option<String>,
    schema: Validation,
}

#[derive(Default, Deserialize)]
struct Validation {
    #[serde(default, rename = "openAPIV3Schema")]
    root: Node,
}

/// One object's schema in `spec.forProvider`, `spec.initProvider` and `status.atProvider`.
#[derive(Clone, Copy, Default)]
pub(super) struct Sections<'a> {
    pub spec: Option<&'a Node>,
    pub init: Option<&'a Node>,
    pub status: Option<&'a Node>,
}

impl Crd {
    pub(super) fn name(&self) -> String {
        format!("{}.{}", self.names.plural, self.group)
    }

    /// The stored version, if this is the CRD of a managed resource.
    pub(super) fn hub(&self) -> Option<&CrdVersion> {
        self.versions
            .iter()
            .find(|version| version.storage && version.sections().spec.is_some())
    }
}

impl CrdVersion {
    pub(super) fn new(name: &str, root: Node) -> Self {
        Self {
            name: name.into(),
            schema: Validation { root },
            ..Self::default()
        }
    }

    pub(super) fn spec(&self) -> Option<&Node> {
        self.schema.root.get("spec")
    }

    pub(super) fn sections(&self) -> Sections<'_> {
        let at = |part, section| self.schema.root.get(part)?.get(section);
        Sections {
            spec: at("spec", "forProvider"),
            init: at("spec", "initProvider"),
            status: at("status", "atProvider"),
        }
    }
}

impl<'a> Sections<'a> {
    pub(super) fn inside(self, name: &str) -> Self {
        let inside = |section: Option<&'a Node>| section?.get(name);
        Self {
            spec: inside(self.spec),
            init: inside(self.init),
            status: inside(self.status),
        }
    }

    /// The field that stands for `member`.
    pub(super) fn find_member(self, member: &Member) -> Option<(&'a str, &'a Node)> {
        let mut sections = [self.spec, self.status].into_iter().flatten();
        let stated = sections.find_map(|section| section.find_argument(&member.terraform_name));
        let by_name = || {
            self.find(&member.name)
                .filter(|(_, node)| node.terraform_name.is_none())
        };
        stated.or_else(by_name)
    }

    /// A field as the spec has it, or else as the status does.
    pub(super) fn find(self, name: &str) -> Option<(&'a str, &'a Node)> {
        [self.spec, self.status]
            .into_iter()
            .flatten()
            .find_map(|section| section.find(name))
    }
}
