//! How a resource is looked for, and what a search is worth when its ID is a guess.

use upjet_core::{Error, Naming, Origin, Purpose, Search};

use super::history::{Checkpointed, Finalizer, History, IdForm, KindTraits, StateSource};

/// How providers and clouds say that an ID is malformed. A diagnostic has no code, so its words are
/// all there is to go by.
const MALFORMED_ID: [&str; 15] = [
    "arn: invalid",
    "be in the form",
    "be of the form",
    "expected format",
    "expected id ",
    "id.malformed",
    "invalid arn",
    "invalid format",
    "invalid id ",
    "invalidarn",
    "invalidinput",
    "invalidparameter",
    "validationerror",
    "validationexception",
    "wrong format",
];

/// How far the ID that a resource is looked for by can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Identity {
    /// The ID is right, so the provider's answer holds.
    Certain,
    /// The ID is a guess, and nothing says that there is a resource to find.
    GuessedNew,
    /// The ID is a guess, and there has been a resource.
    GuessedExisting,
}

pub(crate) fn identity(kind: KindTraits, history: History) -> Identity {
    if kind.id_form == IdForm::Known
        || matches!(
            history.checkpoint,
            Checkpointed::Yes | Checkpointed::Imported
        )
    {
        return Identity::Certain;
    }
    let has_name = history.is_named || kind.naming == Naming::Chosen;
    let has_existed = match history.origin {
        _ if history.was_observed => true,
        Origin::Created => true,
        Origin::Interrupted => has_name,
        // Go adds its finalizer just before it creates the resource, or because it has found one.
        Origin::Untried if history.finalizer == Finalizer::Updated => has_name,
        // Nobody can know an assigned name unless there was a resource.
        _ => history.is_named && kind.naming != Naming::Chosen,
    };
    if has_existed && !history.allows_create {
        Identity::GuessedExisting
    } else {
        Identity::GuessedNew
    }
}

/// How a client with no state at hand is to look for the resource. `lost` says why the stored state
/// is lost, if it is.
pub(crate) fn search(
    kind: KindTraits,
    history: History,
    purpose: Purpose,
    lost: Option<&str>,
) -> Search {
    match (kind.state, lost) {
        (StateSource::Logical { .. }, _) if purpose == Purpose::Delete => Search::Skip,
        (StateSource::Logical { .. } | StateSource::Stored, Some(why))
            if purpose != Purpose::Delete =>
        {
            Search::StateLost(why.into())
        }
        (StateSource::Logical { .. }, _) => search_logical(kind, history, purpose),
        _ if kind.id_form == IdForm::Unrelated && is_first_search(kind, history, purpose) => {
            Search::ByStatus
        }
        _ => Search::ById,
    }
}

/// Any state of a logical resource reads as present, so none may be made up from the spec. Only an
/// import that the user asks for is tried, and not where it would make a secret of the name.
fn search_logical(kind: KindTraits, history: History, purpose: Purpose) -> Search {
    let has_existed = match history.origin {
        Origin::Created => true,
        Origin::Untried => history.was_observed && purpose != Purpose::Report,
        _ => return Search::Skip,
    };
    if has_existed && history.checkpoint != Checkpointed::ForAnotherName {
        Search::StateLost("the object has no stored state".into())
    } else if history.is_named
        && kind.naming != Naming::Chosen
        && kind.state == (StateSource::Logical { has_secrets: false })
    {
        Search::Import
    } else {
        Search::Skip
    }
}

/// Whether this failure to read means that there is no resource. It does only if the provider
/// rejects a guessed ID, made from `name`, for a resource that has never existed.
pub(crate) fn failed_read_is_absence(
    kind: KindTraits,
    history: History,
    purpose: Purpose,
    name: &str,
    error: &Error,
) -> bool {
    is_first_search(kind, history, purpose) && is_malformed_id_error(error, name)
}

/// Whether a guessed ID is only being tried before a first create.
fn is_first_search(kind: KindTraits, history: History, purpose: Purpose) -> bool {
    identity(kind, history) == Identity::GuessedNew && purpose != Purpose::Report
}

/// Whether `error` says only that the ID is malformed. Any other failure may hide a resource.
pub(super) fn is_malformed_id_error(error: &Error, name: &str) -> bool {
    let name = name.to_lowercase();
    let says_so = |message: &str| {
        let message = message.to_lowercase();
        // Errors quote the name, so words that are in the name do not count.
        MALFORMED_ID
            .iter()
            .any(|words| message.contains(words) && !name.contains(words))
    };
    !error.is_uncertain()
        && error
            .diagnostics()
            .iter()
            .all(|diagnostic| says_so(&diagnostic.message))
}
