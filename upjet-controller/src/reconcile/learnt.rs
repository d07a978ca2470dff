//! Puts what we have learnt in the spec, once, and holds it when another owner takes it out.

use serde_json::{Value as Json, json};
use upjet_core::{
    Error, Managed, Origin, Path, Value,
    managed::{Spec, annotation},
};

use super::{
    exit::EarlyExit,
    object::{ObjectHandle, annotations_patch},
};
use crate::{
    cluster::{api::MANAGER, objects::Objects},
    lifecycle::{
        adopted::{Adopted, Missing},
        conditions::{Event, Failure, Stage},
        record::{self, Annotations},
        references::HeldReferences,
    },
    scheduler::Subscriptions,
};

/// The field manager of resolved references, as in Go providers.
const REFERENCE_MANAGER: &str = "managed.crossplane.io/api-simple-reference-resolver";

/// Whether [`complete`] can have anything to do.
pub(super) fn concerns(object: &ObjectHandle) -> bool {
    object.kind().kind.layout.has_references
        || object.get().annotation(annotation::ADOPTED).is_some()
}

/// Fills in the references and the adopted values of `spec`, and stores what is new.
pub(super) async fn complete(
    object: &mut ObjectHandle<'_>,
    spec: &mut Spec,
    objects: &Objects,
    subscriptions: &Subscriptions<'_>,
    notices: &mut Vec<Event>,
) -> Result<(), EarlyExit> {
    let kind = object.kind();
    let adopted = Adopted::of(object.get());
    // Nothing here may block a deletion, which needs these values only to see no edit in them.
    if object.get().is_deleting() {
        if !HeldReferences::of(object.get()).is_empty() {
            objects.resolve_references(kind.id, object.get(), spec, subscriptions);
        }
        let adopted = adopted.unwrap_or_default();
        adopted.restore(&mut spec.for_provider, Missing::Removed);
        return Ok(());
    }
    let adopted = adopted.map_err(|error| Stage::Initialize.failed(error))?;

    // References come first, as a field with a value would not be resolved.
    if kind.kind.layout.has_references {
        let resolution = objects.resolve_references(kind.id, object.get(), spec, subscriptions);
        let mut annotations = Annotations::default();
        resolution.held.write_to(&mut annotations);
        if resolution.changed {
            let patch = spec_patch(&annotations, spec);
            object.patch(REFERENCE_MANAGER, patch).await?;
        } else if !annotations.are_on(object.get()) {
            object.annotate(&annotations).await?;
        }
        let overridden = resolution.overridden.into_iter();
        notices.extend(overridden.map(|message| Event::warning("ReferenceOverridden", message)));
        if !resolution.errors.is_empty() {
            let errors = resolution.errors.join("; ");
            let error = Error::new(format!("cannot resolve references: {errors}"));
            return Err(Stage::Resolve.failed(error).into());
        }
    }
    let still_held = adopted.restore(&mut spec.for_provider, Missing::Removed);
    if still_held != adopted {
        let mut annotations = Annotations::default();
        still_held.write_to(&mut annotations);
        object.annotate(&annotations).await?;
    }
    Ok(())
}

/// Gives an object back what it lost when a manifest took the place of `former`.
pub(super) async fn undo_replace(
    object: &mut ObjectHandle<'_>,
    former: &Managed,
    spec: &mut Spec,
) -> Result<(), EarlyExit> {
    let mut annotations = record::after_replace(former, object.get());
    let adopted = Adopted::of(former).unwrap_or_default();
    if adopted.is_empty() {
        return Ok(object.annotate(&annotations).await?);
    }
    let held = adopted.restore(&mut spec.for_provider, Missing::Overwritten);
    held.write_to(&mut annotations);
    Ok(object
        .patch(MANAGER, spec_patch(&annotations, spec))
        .await?)
}

/// The patch that writes `annotations`, and puts `late_values` in the spec.
pub(super) fn late_init_patch(
    object: &ObjectHandle,
    mut annotations: Annotations,
    late_values: &[(Path, Value)],
) -> Result<Json, Failure> {
    let failed = |error| Stage::Initialize.failed(error);
    let layout = &object.kind().kind.layout;
    let mut spec = object.get().spec().map_err(failed)?;
    let earlier = Adopted::of(object.get()).map_err(failed)?;
    let adopted = earlier.extend(&mut spec.for_provider, |for_provider| {
        for (path, value) in late_values {
            layout.put_in_spec(for_provider, path, value);
        }
    });
    // A resource that we made has the values that its manifest alone leads to.
    if object.get().origin() != Origin::Created || adopted.has_any_in_a_list() {
        adopted.write_to(&mut annotations);
    }
    let mut patch = annotations_patch(&annotations);
    patch["spec"] = json!({"forProvider": spec.for_provider});
    Ok(patch)
}

fn spec_patch(annotations: &Annotations, spec: &Spec) -> Json {
    let mut patch = annotations_patch(annotations);
    patch["spec"] = json!({"forProvider": spec.for_provider});
    if !spec.init_provider.is_null() {
        patch["spec"]["initProvider"] = spec.init_provider.clone();
    }
    patch
}
