//! What to do with an object before its resource is looked at.

use upjet_core::{
    Origin, Purpose,
    managed::{Action, Policies},
};

use super::history::{Finalizer, History};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Precheck {
    /// It is being deleted, and our finalizer is gone already.
    Ignore,
    Pause,
    /// Remove the finalizer without calling the provider, and leave the stored state.
    Orphan,
    /// Remove the finalizer and the stored state. There has never been a resource.
    Release,
    Proceed,
}

/// What the user wants to become of the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Keep,
    Delete,
}

impl Intent {
    pub(crate) fn of(object: &upjet_core::Managed) -> Self {
        if object.is_deleting() {
            Self::Delete
        } else {
            Self::Keep
        }
    }

    /// What a client's observation will be used for.
    pub(crate) fn purpose(self, policies: Policies) -> Purpose {
        match self {
            Self::Delete => Purpose::Delete,
            Self::Keep if policies.allow(Action::Create) || policies.allow(Action::Update) => {
                Purpose::Manage
            }
            Self::Keep => Purpose::Report,
        }
    }
}

/// `policies` is `None` when they are illegal, which still lets the user pause the object.
pub(crate) fn precheck(
    intent: Intent,
    paused: bool,
    policies: Option<Policies>,
    history: History,
) -> Precheck {
    if intent == Intent::Delete && history.finalizer == Finalizer::Absent {
        return Precheck::Ignore;
    }
    if paused || policies.is_some_and(Policies::is_empty) {
        return Precheck::Pause;
    }
    let may_exist = history.is_named
        || history.was_observed
        || matches!(history.origin, Origin::Interrupted | Origin::Created);
    match (intent, policies) {
        (Intent::Delete, Some(policies)) if !policies.allow(Action::Delete) => Precheck::Orphan,
        (Intent::Delete, Some(_)) if !may_exist => Precheck::Release,
        _ => Precheck::Proceed,
    }
}
