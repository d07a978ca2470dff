//! What the controller is allowed to do to a resource.

use super::Spec;
use crate::{Error, Result};

/// Something that a management policy allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// Read the resource.
    Observe = 1,
    /// Create it.
    Create = 2,
    /// Update it.
    Update = 4,
    /// Delete it.
    Delete = 8,
    /// Copy observed values into the spec.
    LateInitialize = 16,
}

/// A legal set of management policies, with the deletion policy folded in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policies(u8);

impl Policies {
    /// Everything is allowed.
    pub const ALL: Self = Self(31);
    /// The resource is only read.
    pub const OBSERVE: Self = Self(Action::Observe as u8);

    /// The policies of `spec`. `deletionPolicy: Orphan` always keeps the resource.
    pub fn of(spec: &Spec) -> Result<Self> {
        let policies = spec
            .management_policies
            .as_deref()
            .map_or(Ok(Self::ALL), Self::parse)?;
        Ok(if spec.deletion_policy.as_deref() == Some("Orphan") {
            policies.without(Action::Delete)
        } else {
            policies
        })
    }

    /// Whether `action` is allowed.
    pub fn allow(self, action: Action) -> bool {
        self.0 & action as u8 != 0
    }

    /// Whether nothing is allowed, which pauses the object.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// Whether the resource itself may be changed in any way.
    pub fn mutates(self) -> bool {
        [Action::Create, Action::Update, Action::Delete]
            .into_iter()
            .any(|action| self.allow(action))
    }

    fn without(self, action: Action) -> Self {
        Self(self.0 & !(action as u8))
    }

    fn parse(names: &[String]) -> Result<Self> {
        if !names.is_empty() && names.iter().all(|name| name == "*") {
            return Ok(Self::ALL);
        }
        let action = |name: &String| match name.as_str() {
            "Observe" => Some(Action::Observe),
            "Create" => Some(Action::Create),
            "Update" => Some(Action::Update),
            "Delete" => Some(Action::Delete),
            "LateInitialize" => Some(Action::LateInitialize),
            _ => None,
        };
        let set = names
            .iter()
            .try_fold(0, |bits, name| Some(bits | action(name)? as u8))
            .map(Self);
        set.filter(|set| set.is_legal()).ok_or_else(|| {
            Error::new(format!(
                "`spec.managementPolicies` is set to a value([{}]) which is not supported. Check docs for supported policies",
                names.join(" ")
            ))
        })
    }

    /// Crossplane allows every set with Observe, but for three that delete what they could not have created.
    fn is_legal(self) -> bool {
        let deletes_foreign = self.allow(Action::Delete)
            && !self.allow(Action::Create)
            && (self.allow(Action::Update) || self.allow(Action::LateInitialize));
        self.is_empty() || (self.allow(Action::Observe) && !deletes_foreign)
    }
}
