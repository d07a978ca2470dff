//! The identity of an object.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Names one object, whatever API version it is read in.
///
/// It displays as `Role.iam.aws.m.example.org team-a/reader`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ObjectId {
    /// The API group, which is empty for core kinds.
    pub group: String,
    /// The kind.
    pub kind: String,
    /// The namespace, if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// The name.
    pub name: String,
}

impl ObjectId {
    pub(crate) fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub(crate) fn is_namespace(&self) -> bool {
        self.group_kind() == ("", "Namespace")
    }

    pub(crate) fn is_crd(&self) -> bool {
        self.group_kind() == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.group_kind() == ("", "Secret")
    }

    pub(crate) fn of_namespace(name: &str) -> Self {
        Self {
            group: String::new(),
            kind: "Namespace".into(),
            namespace: None,
            name: name.into(),
        }
    }

    pub(crate) fn of_crd(plural: &str, group: &str) -> Self {
        let name = format!("{plural}.{group}");
        Self {
            group: "apiextensions.k8s.io".into(),
            kind: "CustomResourceDefinition".into(),
            namespace: None,
            name,
        }
    }

    /// Checks that every part is safe in a URL path and on a terminal. The error is the manifest
    /// field at fault.
    pub(crate) fn check(&self) -> Result<(), &'static str> {
        let odd_name = matches!(&*self.name, "" | "." | "..")
            || self
                .name
                .contains(|c: char| c.is_control() || c == '/' || c == '%');
        if !self.group.is_empty() && !self.group.split('.').all(is_dns_label) {
            Err("apiVersion")
        } else if !is_dns_label(&self.kind.to_ascii_lowercase()) {
            Err("kind")
        } else if !self.namespace.as_deref().is_none_or(is_dns_label) {
            Err("metadata.namespace")
        } else if odd_name {
            Err("metadata.name")
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.kind)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " {namespace}/{}", self.name),
            None => write!(f, " {}", self.name),
        }
    }
}

pub(crate) fn is_dns_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !text.starts_with('-')
        && !text.ends_with('-')
}
