//! The settings that add hooks to a kind.

use super::Settings;
use crate::{Hook, Hooks, Managed, Result, Value};

impl Settings {
    /// Adds a hook. It runs before those of the kind's [`Terraformed`](crate::Terraformed) type.
    #[must_use]
    pub fn hook(mut self, hook: impl Hook) -> Self {
        self.hooks.append(Hooks::from(hook));
        self
    }

    /// Adds a hook that has only [`Hook::inject_config`].
    #[must_use]
    pub fn injecting(
        self,
        edit: impl Fn(&mut Value, &Managed) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.hook(Injector(edit))
    }
}

struct Injector<F>(F);

impl<F: Fn(&mut Value, &Managed) -> Result<()> + Send + Sync + 'static> Hook for Injector<F> {
    fn inject_config(&self, config: &mut Value, object: &Managed) -> Result<()> {
        self.0(config, object)
    }
}
