//! No resource is let go in silence. These are the warnings that name it.

use upjet_core::{Kind, Managed, Naming};
use upjet_state::Binding;

use super::{
    binding::{name_to_find, unused_allow_create},
    conditions::Event,
    create::Absence,
    facts::{Facts, Found},
    messages::{Subject, describe_binding},
    ownership::Foreign,
};

/// For an object that is about to go while a resource may still exist.
pub(crate) fn on_release(subject: Subject, facts: Facts) -> Option<Event> {
    let is_waived = subject.desired.allows_create && !facts.done.deleted;
    let was_never_bound = subject.binding.is_none_or(|binding| binding.name.is_none());
    let message = match facts.found {
        Found::Foreign(Foreign::Conflict) => {
            format!(
                "Another object manages {}, so it is not deleted",
                subject.found()
            )
        }
        Found::Foreign(_) if was_never_bound => {
            format!(
                "This object was never bound to {}, so it is not deleted",
                subject.found()
            )
        }
        Found::Nothing(Absence::Proven) if !is_waived || subject.binding.is_none() => return None,
        _ => format!(
            "Letting go of {}, which was not found and may still exist",
            subject.resource()
        ),
    };
    Some(let_go(message))
}

/// For a create in place of a resource that was not found.
pub(crate) fn on_create(kind: &Kind, object: &Managed, former: Option<&Binding>) -> Option<Event> {
    let naming = kind.settings.external_name.naming();
    if let Some(former) = former.filter(|former| former.name.is_some())
        && unused_allow_create(object, Some(former)).is_some()
    {
        let former = describe_binding(kind, former);
        return Some(let_go(format!(
            "Letting go of {former}, which was not found and may still exist; creating a new one"
        )));
    }
    let missing = name_to_find(naming, object, former).filter(|_| naming != Naming::Chosen)?;
    let message = if kind.logical && kind.layout.has_secrets {
        // The user may have meant the name to be the secret.
        "This kind is not imported from its external name; creating a new one".to_owned()
    } else {
        format!("The external resource {missing} does not exist; creating a new one")
    };
    Some(Event::warning("ExternalResourceMissing", message))
}

/// For an object whose binding has changed from `former` to `new`.
pub(crate) fn on_rebinding(kind: &Kind, former: &Binding, new: &Binding) -> Option<Event> {
    let has_moved =
        former.name != new.name || (former.place.is_some() && former.place != new.place);
    (former.name.is_some() && has_moved).then(|| {
        let former = describe_binding(kind, former);
        let_go(format!(
            "Letting go of {former}: this object now manages another resource"
        ))
    })
}

fn let_go(message: String) -> Event {
    Event::warning("ExternalResourceLetGo", message)
}
