//! Edits of the configuration that need more context than a type's hook has.

use std::sync::Arc;

use super::Settings;
use crate::{Managed, Result, Value, versions::Code};

type Injector = dyn Fn(&mut Value, &Managed) -> Result<()> + Send + Sync;

/// The closures that edit a kind's configuration before the provider sees it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Injectors(Vec<Code<Injector>>);

impl Settings {
    /// As [`Terraformed::inject_config`](crate::Terraformed::inject_config), for a kind that has no
    /// Rust type.
    #[must_use]
    pub fn injecting(
        mut self,
        edit: impl Fn(&mut Value, &Managed) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.injectors.0.push(Code(Arc::new(edit)));
        self
    }
}

impl Injectors {
    /// Runs them in order.
    pub fn apply(&self, config: &mut Value, object: &Managed) -> Result<()> {
        self.0.iter().try_for_each(|edit| edit.0(config, object))
    }
}
