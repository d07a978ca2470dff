//! What an author says about a version.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::Code;
use crate::{Result, Settings, Type};

pub(super) type Custom = Code<dyn Fn(&Json, &mut Json) -> Result<()> + Send + Sync>;

/// How an API version differs from its base. Fields go by their dotted Terraform names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct Version {
    /// The version that this one is described against and converted through; by default the stored
    /// one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub based_on: Option<String>,
    /// The warning that the API server gives whoever uses this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<String>,
    /// Fields that have another name in this version's manifests.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub renamed: BTreeMap<String, String>,
    /// Objects that this version holds as a list of one.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lists: BTreeSet<String>,
    /// Lists that this version holds as their only item.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub objects: BTreeSet<String>,
    /// Numbers and booleans that this version holds as strings, or the reverse.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub types: BTreeMap<String, Type>,
    /// Fields that this version does not have.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub lacks: BTreeSet<String>,
    /// Fields that only this version has. The provider never sees them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub extra: BTreeMap<String, Type>,
    #[serde(skip)]
    pub(super) to_base: Option<Custom>,
    #[serde(skip)]
    pub(super) from_base: Option<Custom>,
}

impl Settings {
    /// Serves the kind in this version too.
    #[must_use]
    pub fn also_serve(mut self, name: &str, version: Version) -> Self {
        self.versions.insert(name.into(), version);
        self
    }
}

impl Version {
    /// A version with the same fields as the stored one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Describes this version against `base` instead of the stored one.
    #[must_use]
    pub fn based_on(self, base: &str) -> Self {
        Self {
            based_on: Some(base.into()),
            ..self
        }
    }

    /// Gives whoever uses this version a warning.
    #[must_use]
    pub fn deprecated(self, warning: &str) -> Self {
        Self {
            deprecated: Some(warning.into()),
            ..self
        }
    }

    /// Calls `field` by this name in manifests.
    #[must_use]
    pub fn renamed(mut self, field: &str, name: &str) -> Self {
        self.renamed.insert(field.into(), name.into());
        self
    }

    /// Holds the object `field` as a list of one.
    #[must_use]
    pub fn list(mut self, field: &str) -> Self {
        self.lists.insert(field.into());
        self
    }

    /// Holds `field` as another scalar type. One of the two must be a string.
    #[must_use]
    pub fn typed(mut self, field: &str, ty: Type) -> Self {
        self.types.insert(field.into(), ty);
        self
    }

    /// Leaves `field` out.
    #[must_use]
    pub fn lacks(mut self, field: &str) -> Self {
        self.lacks.insert(field.into());
        self
    }

    /// Adds a field that the base does not have.
    #[must_use]
    pub fn extra(mut self, field: &str, ty: Type) -> Self {
        self.extra.insert(field.into(), ty);
        self
    }

    /// Finishes each conversion with code, which gets the manifest as it was and edits the
    /// converted one.
    ///
    /// The API server also converts partial objects, so any field may be absent.
    #[must_use]
    pub fn convert_with(
        self,
        to_base: impl Fn(&Json, &mut Json) -> Result<()> + Send + Sync + 'static,
        from_base: impl Fn(&Json, &mut Json) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            to_base: Some(Code(Arc::new(to_base))),
            from_base: Some(Code(Arc::new(from_base))),
            ..self
        }
    }
}
