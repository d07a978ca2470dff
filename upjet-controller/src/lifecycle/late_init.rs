//! When observed values are copied into the spec. It happens once for each resource.
//!
//! The late-initialized annotation says that it has happened. A resource that we create seldom
//! has values to copy, so its annotation goes in the write that stores the create's result, which
//! saves a write. The status then tells whether late initialization is still to come: the object
//! stays `Creating` until it has run.

use upjet_core::{
    Kind, Managed, Origin,
    managed::{Action, Policies, Status, annotation},
    settings::LateInit,
};

use super::conditions::{ConditionType, Reason};

/// Whether this process has stored late-initialized values since the object's last create.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum LateInitRun {
    #[default]
    NotSeen,
    Stored,
}

/// Whether a reconcile that begins now is to late-initialize.
pub(crate) fn is_due(
    kind: &Kind,
    object: &Managed,
    status: &Status,
    policies: Policies,
    run: LateInitRun,
) -> bool {
    if object.is_deleting() || !policies.allow(Action::LateInitialize) {
        return false;
    }
    if object.annotation(annotation::LATE_INITIALIZED).is_none() {
        return true;
    }
    let was_never_observed = !ConditionType::Ready.holds(status) && status.at_provider.is_null();
    let is_creating = was_never_observed || Reason::Creating.is_in(status);
    run == LateInitRun::NotSeen
        && is_creating
        && is_marked_by_create(kind, policies)
        && made_its_resource(object)
}

/// Whether the result of a create carries the annotation, ahead of late initialization itself.
pub(crate) fn is_marked_by_create(kind: &Kind, policies: Policies) -> bool {
    policies.allow(Action::LateInitialize) && kind.settings.late_init == LateInit::Needed
}

/// Whether this very object created the resource. One that was restored from a backup has no status
/// either, but is younger than its resource.
fn made_its_resource(object: &Managed) -> bool {
    let created = object.time(annotation::CREATE_SUCCEEDED);
    object.origin() == Origin::Created
        && created.is_some_and(|created| object.metadata.created.as_second() <= created.as_second())
}
