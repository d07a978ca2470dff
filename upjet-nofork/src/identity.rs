//! The rules for a kind whose IDs may not be what its settings make of external names. This is pure.

use upjet_core::{Desired, Error, Kind, Origin, Purpose, Result, Value, managed::annotation};

/// How providers and clouds say that an ID is malformed. A diagnostic has no code, so its words are all there is.
const WRONG_FORM: [&str; 15] = [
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

/// What a search for an object's resource is worth.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Identity {
    /// The ID is right, so the provider's answer holds.
    Certain,
    /// The ID is a guess, and nothing says that there is a resource to find.
    New,
    /// The ID is a guess, and there has been a resource.
    Doubtful,
}

impl Identity {
    /// `recorded` says that we have stored the resource's ID ourselves.
    pub(super) fn of(kind: &Kind, desired: &Desired, recorded: bool) -> Self {
        let (strategy, object) = (&kind.settings.external_name, &desired.object);
        if recorded || !strategy.uncertain {
            return Self::Certain;
        }
        // Go adds its finalizer just before it creates the resource, or else because it has found one.
        let held_by_go =
            object.metadata.finalizer_index.is_some() && !object.metadata.finalizer_applied;
        let has_existed = match desired.origin {
            Origin::Created => true,
            Origin::Interrupted => desired.external_name.is_some(),
            Origin::Untried if held_by_go => desired.external_name.is_some(),
            _ => desired.external_name.is_some() && strategy.naming() != upjet_core::Naming::Chosen,
        } || object.status().at_provider["id"]
            .as_str()
            .is_some_and(|id| !id.is_empty());
        if has_existed && !object.is_marked(annotation::ALLOW_CREATE) {
            Self::Doubtful
        } else {
            Self::New
        }
    }

    /// Whether to spare the provider an ID that is known to be wrong, which it may retry for minutes.
    pub(super) fn skips_search(self, kind: &Kind, desired: &Desired) -> bool {
        let strategy = &kind.settings.external_name;
        self == Self::New
            && desired.purpose != Purpose::Report
            && strategy.assigned_id
            && strategy.template.is_none()
    }

    /// Whether this failure to read means only that the provider wants another form of ID.
    pub(super) fn excuses(self, desired: &Desired, error: &Error) -> bool {
        self == Self::New
            && desired.purpose != Purpose::Report
            && rejects_the_id(error, desired.external_name.as_deref().unwrap_or_default())
    }

    /// Fails if creating the resource that was not found could make a second one.
    pub(super) fn permit_create(self) -> Result<()> {
        match self {
            Self::Doubtful => Err(Error::new(format!(
                "the resource has existed and was not found, but its identity is uncertain, so it is not created \
                 again. If it exists, correct the external name or this kind's `externalName`; if it is gone, \
                 annotate this object with {}: \"true\"",
                annotation::ALLOW_CREATE
            ))),
            _ => Ok(()),
        }
    }
}

/// Whether `error` says only that the ID made from `name` is malformed. Any other failure may hide a resource.
fn rejects_the_id(error: &Error, name: &str) -> bool {
    let name = name.to_lowercase();
    // Errors quote the name, which must not speak for the provider.
    let says_so = |text: String| {
        WRONG_FORM
            .iter()
            .any(|words| text.contains(words) && !name.contains(words))
    };
    !error.is_uncertain()
        && error
            .diagnostics()
            .iter()
            .all(|it| says_so(it.message.to_lowercase()))
}

/// Whether the resource with this `state` can be the one that another controller calls `name`: the name is a whole
/// part of its ID, or its ID is a whole part of the name.
pub(super) fn goes_by(state: &Value, name: &str) -> bool {
    let is_part = |whole: &str, part: &str| {
        let separates = |c: char| !c.is_alphanumeric() && !"-.".contains(c);
        whole.match_indices(part).any(|(start, _)| {
            let (before, after) = (&whole[..start], &whole[start + part.len()..]);
            before.chars().next_back().is_none_or(separates)
                && after.chars().next().is_none_or(separates)
        })
    };
    state
        .get("id")
        .as_str()
        .is_some_and(|id| !id.is_empty() && (is_part(id, name) || is_part(name, id)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_malformed_id_passes_for_absence() {
        let malformed = || Error::new("unexpected format for ID (app), expected ROLE:POLICY");
        let denied = || {
            Error::new(
                "reading Role (app): StatusCode: 403, api error AccessDenied: not authorized",
            )
        };
        for (error, name, expected) in [
            (malformed(), "app", true),
            (
                Error::new("StatusCode: 400, InvalidParameter: Invalid parameter: TopicArn"),
                "app",
                true,
            ),
            (denied(), "app", false),
            (
                Error::new(
                    "exceeded maximum number of attempts, api error Throttling: Rate exceeded",
                ),
                "app",
                false,
            ),
            (
                Error::new("timeout while waiting for state to become 'success'"),
                "app",
                false,
            ),
            (
                Error::new("api error InvalidClientTokenId: the security token is invalid"),
                "app",
                false,
            ),
            (Error::new("Unexpected Identity Change"), "app", false),
            (
                Error::new("reading Role (InvalidInput): AccessDenied"),
                "InvalidInput",
                false,
            ),
            (malformed().and(denied()), "app", false),
            (malformed().uncertain(), "app", false),
        ] {
            assert_eq!(rejects_the_id(&error, name), expected, "{error}");
        }
    }

    #[test]
    fn a_name_must_be_a_whole_part_of_the_id() {
        for (id, name, expected) in [
            ("arn:aws:iam::1:policy/reader", "reader", true),
            ("role:inline", "inline", true),
            ("arn:aws:iam::1:policy/reader-2", "reader", false),
            ("vpc-12", "vpc-1", false),
        ] {
            assert_eq!(
                goes_by(&Value::object([("id", id.into())]), name),
                expected,
                "{id} {name}"
            );
        }
    }
}
