//! Rules that run when an object is created or its spec changes.

use std::sync::Arc;

use serde_json::Value as Json;

use super::Code;
use crate::{Error, Result, Settings};

type Defaulting = dyn Fn(&mut Json) -> Result<()> + Send + Sync;
type Validating = dyn Fn(&Json, Option<&Json>) -> Result<()> + Send + Sync;

/// A kind's defaulting and validating rules.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admission {
    defaulting: Vec<Code<Defaulting>>,
    validating: Vec<Code<Validating>>,
}

impl Settings {
    /// Adds a rule that edits the manifest, in the stored version, when it is created or its spec
    /// changes.
    #[must_use]
    pub fn defaulting(
        mut self,
        rule: impl Fn(&mut Json) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.admission.defaulting.push(Code(Arc::new(rule)));
        self
    }

    /// Adds a rule that can refuse a new or changed spec. It gets the manifest and, for an update,
    /// the one before.
    #[must_use]
    pub fn validating(
        mut self,
        rule: impl Fn(&Json, Option<&Json>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.admission.validating.push(Code(Arc::new(rule)));
        self
    }
}

impl Admission {
    /// Whether there is a defaulting rule.
    pub fn defaults(&self) -> bool {
        !self.defaulting.is_empty()
    }

    /// Whether there is a validating rule.
    pub fn validates(&self) -> bool {
        !self.validating.is_empty()
    }

    /// Runs the defaulting rules in order.
    pub fn apply_defaults(&self, object: &mut Json) -> Result<()> {
        for rule in &self.defaulting {
            rule.0(object)?;
        }
        Ok(())
    }

    /// Runs all validating rules, and reports every refusal.
    pub fn validate(&self, object: &Json, old: Option<&Json>) -> Result<()> {
        self.validating
            .iter()
            .filter_map(|rule| rule.0(object, old).err())
            .reduce(Error::and)
            .map_or(Ok(()), Err)
    }
}
