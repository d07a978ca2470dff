//! What is known before a resource is looked at: its kind's traits and its object's history.

use upjet_core::{
    Kind, Managed, Naming, Origin,
    managed::{Status, annotation},
};
use upjet_state::Binding;

use super::binding;

/// The properties of a kind that its life cycle depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KindTraits {
    pub naming: Naming,
    pub id_form: IdForm,
    pub state: StateSource,
}

/// How well the kind's settings turn an external name into the ID that the provider wants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IdForm {
    Known,
    /// The settings may be wrong, so not finding a resource proves little.
    Guessed,
    /// The ID is known not to follow from the name.
    Unrelated,
}

/// Where a resource's state can be had from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum StateSource {
    /// A Read rebuilds it from the ID.
    Read,
    /// The resource exists outside, but a Read cannot rebuild its state.
    Stored,
    /// The resource exists only in its stored state, as a random password does.
    Logical { has_secrets: bool },
}

impl StateSource {
    pub(crate) fn is_logical(self) -> bool {
        matches!(self, Self::Logical { .. })
    }
}

/// What an object's metadata, status and stored state say about its resource's past.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct History {
    pub origin: Origin,
    /// The object is bound to a name, or has the external-name annotation.
    pub is_named: bool,
    /// The status shows the ID of a resource.
    pub was_observed: bool,
    pub checkpoint: Checkpointed,
    pub finalizer: Finalizer,
    /// The object has the state annotation, which only this library writes.
    pub has_state_annotation: bool,
    pub has_pending_annotation: bool,
    /// The user has set the allow-create annotation to a value that has not been used.
    pub allows_create: bool,
}

/// Whether a checkpoint is stored for the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Checkpointed {
    No,
    Yes,
    /// It is from a Terraform state file, and the resource has not been seen yet.
    Imported,
    /// It is of a resource with another external name than the object has now.
    ForAnotherName,
    Lost,
}

/// Who put the finalizer on the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finalizer {
    Absent,
    /// We did, by server-side apply.
    Applied,
    /// Go upjet did, by an update, or it came back with a restore.
    Updated,
}

impl KindTraits {
    pub(crate) fn of(kind: &Kind) -> Self {
        let name = &kind.settings.external_name;
        let id_form = if !name.uncertain {
            IdForm::Known
        } else if name.assigned_id && name.template.is_none() {
            IdForm::Unrelated
        } else {
            IdForm::Guessed
        };
        let state = if kind.logical {
            StateSource::Logical {
                has_secrets: kind.layout.has_secrets,
            }
        } else if kind.settings.persist_state {
            StateSource::Stored
        } else {
            StateSource::Read
        };
        Self {
            naming: name.naming(),
            id_form,
            state,
        }
    }
}

impl History {
    pub(crate) fn of(
        object: &Managed,
        status: &Status,
        checkpoint: Checkpointed,
        binding: Option<&Binding>,
    ) -> Self {
        Self {
            origin: object.origin(),
            is_named: binding::name_to_find(Naming::Assigned, object, binding).is_some(),
            was_observed: status.at_provider.get("id").is_some_and(|id| id != ""),
            checkpoint,
            finalizer: Finalizer::of(object),
            has_state_annotation: object.annotation(annotation::STATE).is_some(),
            has_pending_annotation: object.annotation(annotation::CREATE_PENDING).is_some(),
            allows_create: binding::unused_allow_create(object, binding).is_some(),
        }
    }

    /// Whether anyone has made or managed a resource for the object.
    pub(crate) fn has_had_resource(self) -> bool {
        self.was_observed
            || self.checkpoint != Checkpointed::No
            || matches!(self.origin, Origin::Created | Origin::Interrupted)
    }

    /// Whether Go upjet has managed the resource, and we have not yet.
    pub(crate) fn is_from_go(self) -> bool {
        let observed_by_go = self.finalizer == Finalizer::Updated && self.was_observed;
        !self.has_state_annotation && (self.origin == Origin::Created || observed_by_go)
    }
}

impl Finalizer {
    pub(crate) fn of(object: &Managed) -> Self {
        match object.metadata.finalizer_index {
            None => Self::Absent,
            Some(_) if object.metadata.finalizer_applied => Self::Applied,
            Some(_) => Self::Updated,
        }
    }
}
