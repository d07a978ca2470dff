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

bitflags::bitflags! {
    /// A set of actions. It is private, so that nobody can build a set that Crossplane refuses.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    struct Actions: u8 {
        const OBSERVE = Action::Observe as u8;
        const CREATE = Action::Create as u8;
        const UPDATE = Action::Update as u8;
        const DELETE = Action::Delete as u8;
        const LATE_INITIALIZE = Action::LateInitialize as u8;
    }
}

/// A legal set of management policies, with the deletion policy folded in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policies(Actions);

impl Policies {
    /// Everything is allowed.
    pub const ALL: Self = Self(Actions::all());
    /// The resource is only read.
    pub const OBSERVE: Self = Self(Actions::OBSERVE);

    /// The policies of `spec`. `deletionPolicy: Orphan` always keeps the resource.
    pub fn of(spec: &Spec) -> Result<Self> {
        let mut policies = match &spec.management_policies {
            Some(names) => Self::parse(names).ok_or_else(|| unsupported(names))?,
            None => Self::ALL,
        };
        if spec.deletion_policy.as_deref() == Some("Orphan") {
            policies.0.remove(Actions::DELETE);
        }
        Ok(policies)
    }

    /// Whether `action` is allowed.
    pub fn allow(self, action: Action) -> bool {
        self.0.contains(Actions::from_bits_retain(action as u8))
    }

    /// Whether nothing is allowed, which pauses the object.
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    /// Whether the resource itself may be changed in any way.
    pub fn mutates(self) -> bool {
        self.0
            .intersects(Actions::CREATE | Actions::UPDATE | Actions::DELETE)
    }

    /// `None` if a name is unknown or the set is not legal.
    fn parse(names: &[String]) -> Option<Self> {
        if !names.is_empty() && names.iter().all(|name| name == "*") {
            return Some(Self::ALL);
        }
        let mut actions = Actions::empty();
        for name in names {
            actions |= match name.as_str() {
                "Observe" => Actions::OBSERVE,
                "Create" => Actions::CREATE,
                "Update" => Actions::UPDATE,
                "Delete" => Actions::DELETE,
                "LateInitialize" => Actions::LATE_INITIALIZE,
                _ => return None,
            };
        }
        let policies = Self(actions);
        policies.is_legal().then_some(policies)
    }

    /// Crossplane allows the empty set and every set with Observe, except those that combine Delete
    /// with Update or LateInitialize and lack Create.
    fn is_legal(self) -> bool {
        let deletes_foreign = self.allow(Action::Delete)
            && !self.allow(Action::Create)
            && (self.allow(Action::Update) || self.allow(Action::LateInitialize));
        self.is_empty() || (self.allow(Action::Observe) && !deletes_foreign)
    }
}

fn unsupported(names: &[String]) -> Error {
    Error::new(format!(
        "`spec.managementPolicies` is set to a value([{}]) which is not supported. \
         Check docs for supported policies",
        names.join(" ")
    ))
}
