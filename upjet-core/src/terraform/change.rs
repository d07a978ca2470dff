//! One difference between what is and what is wanted.

use crate::{Path, Value};

/// A value that an update would change.
///
/// `Debug` prints both values, which can be secret, so log only the path.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Change {
    /// Where, in Terraform's names.
    pub path: Path,
    /// The observed value; null if there is none.
    pub from: Value,
    /// The wanted value; null if it is to go, unknown if the provider will choose it.
    pub to: Value,
}

impl Change {
    /// A change at `path`.
    pub fn new(path: Path, from: impl Into<Value>, to: impl Into<Value>) -> Self {
        Self {
            path,
            from: from.into(),
            to: to.into(),
        }
    }
}
