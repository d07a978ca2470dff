//! An author's code at fixed points of a reconcile.

use std::{marker::PhantomData, sync::Arc};

use async_trait::async_trait;

use crate::{
    Change, ConnectionDetails, Credentials, Lookup, Managed, Path, Result, Terraformed, Value,
    versions::Code,
};

/// The hooks of [`Terraformed`], on a value that can hold state such as flags or a client.
///
/// Every method has a default that changes nothing. Values are in Terraform's names. A method that
/// fails or panics fails the object it was called for, and no other. The methods that are not
/// async must not block.
///
/// A kind can have several, which run in the order in which they were added. Where a method gives
/// an answer, the first answer counts.
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// The ID of the resource with this external name, when the settings cannot express it.
    fn id(&self, _external_name: &str, _config: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// The external name of the resource with this state, when the settings cannot express it.
    fn external_name(&self, _state: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// Edits the configuration before the provider sees it.
    fn inject_config(&self, _config: &mut Value, _object: &Managed) -> Result<()> {
        Ok(())
    }

    /// Drops the changes that should not cause an update. An update made for another reason still
    /// sends them.
    fn custom_diff(
        &self,
        _changes: &mut Vec<Change>,
        _prior: &Value,
        _config: &Value,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether this observed value may be copied into the spec.
    fn late_init(&self, _path: &Path, _observed: &Value) -> bool {
        true
    }

    /// Adds the fields declared with [`Settings::observation`](crate::Settings::observation) to
    /// the copy of the state that becomes the status.
    fn observe(&self, _state: &mut Value) -> Result<()> {
        Ok(())
    }

    /// More keys for the connection Secret.
    fn connection_details(&self, _state: &Value) -> Result<ConnectionDetails> {
        Ok(ConnectionDetails::new())
    }

    /// The external name of what an interrupted create made. Answer only with proof that it is
    /// this object's.
    async fn lookup(&self, _interrupted: Lookup) -> Result<Option<String>> {
        Ok(None)
    }

    /// The hook that takes this one's place for objects that use `credentials`, if there is one.
    ///
    /// It is asked at every reconcile. `PerConfig` implements this and [`retire`](Self::retire),
    /// to build a hook once for each provider config.
    async fn for_config(&self, _credentials: &Arc<Credentials>) -> Result<Option<Arc<dyn Hook>>> {
        Ok(None)
    }

    /// Drops what was built for `credentials`, which were rotated or deleted.
    fn retire(&self, _credentials: &Credentials) {}
}

/// All hooks of one kind. Each method runs the [`Hook`] method of the same name on every one.
///
/// Call [`for_config`](Self::for_config) first, or those that depend on the provider config do
/// nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hooks(Vec<Code<dyn Hook>>);

impl Hooks {
    /// The hooks that `T` implements.
    pub fn of<T: Terraformed>() -> Self {
        Self::from(OfType::<T>(PhantomData))
    }

    /// Adds `later` after these.
    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// The hooks as they apply to an object that uses `credentials`.
    pub async fn for_config(&self, credentials: &Arc<Credentials>) -> Result<Self> {
        let mut configured = self.clone();
        for Code(hook) in &mut configured.0 {
            if let Some(replacement) = hook.for_config(credentials).await? {
                *hook = replacement;
            }
        }
        Ok(configured)
    }

    /// Tells each hook that `credentials` are no longer in use.
    pub fn retire(&self, credentials: &Credentials) {
        for hook in self.iter() {
            hook.retire(credentials);
        }
    }

    /// The first ID that a hook gives.
    pub fn id(&self, external_name: &str, config: &Value) -> Result<Option<String>> {
        self.first_answer(|hook| hook.id(external_name, config))
    }

    /// The first external name that a hook gives.
    pub fn external_name(&self, state: &Value) -> Result<Option<String>> {
        self.first_answer(|hook| hook.external_name(state))
    }

    /// Lets each hook edit `config`.
    pub fn inject_config(&self, config: &mut Value, object: &Managed) -> Result<()> {
        for hook in self.iter() {
            hook.inject_config(config, object)?;
        }
        Ok(())
    }

    /// Lets each hook drop `changes`.
    pub fn custom_diff(
        &self,
        changes: &mut Vec<Change>,
        prior: &Value,
        config: &Value,
    ) -> Result<()> {
        for hook in self.iter() {
            hook.custom_diff(changes, prior, config)?;
        }
        Ok(())
    }

    /// Whether every hook allows this observed value in the spec.
    pub fn late_init(&self, path: &Path, observed: &Value) -> bool {
        self.iter().all(|hook| hook.late_init(path, observed))
    }

    /// Lets each hook add to the state that becomes the status.
    pub fn observe(&self, state: &mut Value) -> Result<()> {
        for hook in self.iter() {
            hook.observe(state)?;
        }
        Ok(())
    }

    /// The keys of all hooks. If several give a key, the first value counts.
    pub fn connection_details(&self, state: &Value) -> Result<ConnectionDetails> {
        let mut details = ConnectionDetails::new();
        for hook in self.iter() {
            for (key, value) in hook.connection_details(state)?.expose_all() {
                if details.expose(key).is_none() {
                    details.insert(key, value);
                }
            }
        }
        Ok(details)
    }

    /// The first external name that a hook finds.
    pub async fn lookup(&self, interrupted: Lookup) -> Result<Option<String>> {
        for Code(hook) in &self.0 {
            if let Some(name) = hook.lookup(interrupted.clone()).await? {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    fn first_answer(
        &self,
        ask: impl Fn(&dyn Hook) -> Result<Option<String>>,
    ) -> Result<Option<String>> {
        for hook in self.iter() {
            if let Some(answer) = ask(hook)? {
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    fn iter(&self) -> impl Iterator<Item = &dyn Hook> {
        self.0.iter().map(|Code(hook)| &**hook)
    }
}

impl<H: Hook> From<H> for Hooks {
    fn from(hook: H) -> Self {
        Self(vec![Code(Arc::new(hook))])
    }
}

/// The associated functions of `T` as a [`Hook`].
struct OfType<T>(PhantomData<T>);

#[async_trait]
impl<T: Terraformed> Hook for OfType<T> {
    fn id(&self, external_name: &str, config: &Value) -> Result<Option<String>> {
        T::id(external_name, config)
    }

    fn external_name(&self, state: &Value) -> Result<Option<String>> {
        T::external_name(state)
    }

    fn inject_config(&self, config: &mut Value, object: &Managed) -> Result<()> {
        T::inject_config(config, object)
    }

    fn custom_diff(&self, changes: &mut Vec<Change>, prior: &Value, config: &Value) -> Result<()> {
        T::custom_diff(changes, prior, config)
    }

    fn late_init(&self, path: &Path, observed: &Value) -> bool {
        T::late_init(path, observed)
    }

    fn observe(&self, state: &mut Value) -> Result<()> {
        T::observe(state)
    }

    fn connection_details(&self, state: &Value) -> Result<ConnectionDetails> {
        T::connection_details(state)
    }

    async fn lookup(&self, interrupted: Lookup) -> Result<Option<String>> {
        T::lookup(interrupted).await
    }
}
