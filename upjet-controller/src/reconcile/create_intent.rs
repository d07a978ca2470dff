//! The create-pending annotation, which is written before every create.

use jiff::Timestamp;
use upjet_core::{Origin, managed::annotation};
use upjet_state::{Binding, Envelope};

use super::{exit::WriteError, object::ObjectHandle, state_store};
use crate::{
    lifecycle::record::{self, Annotations},
    scheduler::Replica,
};

/// Proof that the API server has stored the create-pending annotation.
pub(super) struct CreateRecorded {
    pub envelope: Envelope,
    pub began: Timestamp,
}

/// Announces a create, which is to be bound as `binding` says, and adds the finalizer. A stale object
/// makes this fail, so it never causes a second one.
///
/// `unsent` is set for as long as the annotation may be stored without the create being sent.
pub(super) async fn record(
    object: &mut ObjectHandle<'_>,
    chosen_name: Option<&str>,
    binding: Binding,
    began: Timestamp,
    unsent: &mut Option<Box<Envelope>>,
    replica: &Replica,
) -> Result<CreateRecorded, WriteError> {
    // An earlier attempt may have been stored even if it was answered with a conflict, so all
    // attempts share one token.
    let mut envelope = Envelope::clone(unsent.get_or_insert_with(|| Box::new(Envelope::reserve())));
    envelope.binding = Some(binding);
    object
        .annotate_with_finalizer(&record::before_create(chosen_name, &envelope, began))
        .await?;
    if !replica.owns(object.uid()) {
        withdraw_unsent(object, unsent).await?;
        return Err(WriteError::Stale);
    }
    *unsent = None;
    Ok(CreateRecorded { envelope, began })
}

/// Marks the pending create as failed, if it is one that we announced and never sent.
pub(super) async fn withdraw_unsent(
    object: &mut ObjectHandle<'_>,
    unsent: &mut Option<Box<Envelope>>,
) -> Result<(), WriteError> {
    let Some(ours) = unsent else { return Ok(()) };
    let is_ours =
        state_store::envelope(object.get()).is_some_and(|current| current.token() == ours.token());
    if is_ours
        && object.get().origin() == Origin::Interrupted
        && let Some(began) = object.get().annotation(annotation::CREATE_PENDING)
    {
        let mut annotations = Annotations::default();
        annotations.set(annotation::CREATE_FAILED, began);
        object.annotate(&annotations).await?;
        *unsent = None;
    }
    Ok(())
}
