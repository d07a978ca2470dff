//! The life cycle of a managed resource, as pure decisions: facts in, the next step out.

use std::time::Duration;

use upjet_core::{
    Managed, Origin,
    managed::{Action, Policies, annotation},
};

/// What to do with an object before looking at its resource.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// It is being deleted and is no longer ours to hold.
    Ignore,
    Pause,
    /// Let it go without calling the provider.
    Release,
    Proceed,
}

/// What a reconcile knows after an observation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Facts {
    pub policies: Policies,
    pub deleting: bool,
    pub origin: Origin,
    /// Not finding the resource proves that an interrupted create left nothing.
    pub absence_is_proof: bool,
    /// A create made a resource moments ago, which has not shown up yet.
    pub just_created: bool,
    pub seen: Seen,
    /// Another object manages the resource.
    pub taken: bool,
    /// The finalizer and the provider config's usage are in place.
    pub claimed: bool,
    /// The observation holds something that must be stored.
    pub unrecorded: bool,
    /// The object allows replacement.
    pub replaceable: bool,
    /// The loop guard holds updates back.
    pub held_back: bool,
    pub done: Done,
}

/// What an observation found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Seen {
    Absent,
    /// It exists, but could not be compared.
    Unjudged,
    InSync,
    Drifted,
    /// Only a replacement can remove the difference; `requested` if the user's own edit caused it.
    Immutable {
        requested: bool,
    },
}

/// What this reconcile has already done. It does each at most once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Done {
    pub created: bool,
    pub updated: bool,
    pub destroyed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    /// Add the finalizer and the usage.
    Claim,
    /// Store the external name, the state and late-initialized values.
    Record,
    Create,
    Update,
    /// Destroy the resource so that it is created again.
    Replace,
    Delete,
    /// Remove the finalizer.
    Release,
    Finish(Verdict),
}

/// How a reconcile ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    InSync,
    Unjudged,
    /// The resource differs, and the policies forbid an update.
    UpdateForbidden,
    /// The resource still differs after its update.
    StillDiffers,
    ReplacementRefused(Refusal),
    /// The resource does not exist, and the policies forbid creating it.
    Missing,
    /// A new resource is not visible yet.
    AwaitingExistence,
    /// A deleted resource is still visible.
    AwaitingAbsence,
    /// A create may or may not have left a resource, and only a person can tell.
    CreateUnconfirmed,
    Taken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NotAllowed,
    Policies,
    NotRequested,
}

/// `policies` is `None` when they are illegal, which still lets the user pause the object.
pub(crate) fn admit(
    object: &Managed,
    policies: Option<Policies>,
    ever_observed: bool,
) -> Admission {
    let may_exist = object.external_name().is_some()
        || ever_observed
        || matches!(object.origin(), Origin::Interrupted | Origin::Created);
    match policies {
        _ if object.is_deleting() && object.metadata.finalizer_index.is_none() => Admission::Ignore,
        _ if object.is_marked(annotation::PAUSED) || policies.is_some_and(Policies::is_empty) => {
            Admission::Pause
        }
        Some(policies)
            if object.is_deleting() && !(policies.allow(Action::Delete) && may_exist) =>
        {
            Admission::Release
        }
        _ => Admission::Proceed,
    }
}

/// When the last create ended, if it made a resource. One that fails half way makes one too, and gets an identity.
pub(crate) fn made_at(object: &Managed, has_identity: bool) -> Option<jiff::Timestamp> {
    match object.origin() {
        Origin::Created => object.time(annotation::CREATE_SUCCEEDED),
        Origin::Failed if has_identity => object.time(annotation::CREATE_FAILED),
        _ => None,
    }
}

pub(crate) fn next_step(facts: Facts) -> Step {
    match facts.seen {
        Seen::Absent => when_absent(facts),
        _ if facts.deleting && facts.taken => Step::Release,
        _ if facts.deleting && facts.done.destroyed => Step::Finish(Verdict::AwaitingAbsence),
        // Once the resource is gone, nothing would show what became of the interrupted create.
        _ if facts.deleting && facts.origin == Origin::Interrupted => Step::Record,
        _ if facts.deleting => Step::Delete,
        _ if facts.taken => Step::Finish(Verdict::Taken),
        _ if !facts.claimed => Step::Claim,
        _ if facts.unrecorded => Step::Record,
        Seen::InSync => Step::Finish(Verdict::InSync),
        Seen::Unjudged => Step::Finish(Verdict::Unjudged),
        _ if !facts.policies.allow(Action::Update) => Step::Finish(Verdict::UpdateForbidden),
        Seen::Drifted if facts.done.updated || facts.held_back => {
            Step::Finish(Verdict::StillDiffers)
        }
        Seen::Drifted => Step::Update,
        Seen::Immutable { requested } => when_immutable(facts, requested),
    }
}

fn when_absent(facts: Facts) -> Step {
    match () {
        () if facts.origin == Origin::Interrupted && !facts.absence_is_proof => {
            Step::Finish(Verdict::CreateUnconfirmed)
        }
        () if facts.done.created || (facts.just_created && !facts.done.destroyed) => {
            Step::Finish(Verdict::AwaitingExistence)
        }
        () if facts.deleting => Step::Release,
        () if !facts.policies.allow(Action::Create) => Step::Finish(Verdict::Missing),
        () if !facts.claimed => Step::Claim,
        () => Step::Create,
    }
}

fn when_immutable(facts: Facts, requested: bool) -> Step {
    let refuse = |refusal| Step::Finish(Verdict::ReplacementRefused(refusal));
    match () {
        () if !facts.replaceable => refuse(Refusal::NotAllowed),
        () if !(facts.policies.allow(Action::Delete) && facts.policies.allow(Action::Create)) => {
            refuse(Refusal::Policies)
        }
        () if !requested || facts.done.created => refuse(Refusal::NotRequested),
        () if facts.done.destroyed => Step::Finish(Verdict::AwaitingAbsence),
        () => Step::Replace,
    }
}

/// The wait after this many failures in a row: doubling from a second up to a minute, and never past the poll.
pub(crate) fn backoff(failures: u32, poll: Duration) -> Duration {
    Duration::from_secs(1 << failures.saturating_sub(1).min(6))
        .min(Duration::from_secs(60))
        .min(poll)
}

/// `poll`, moved by up to 5% either way; `chance` is between 0 and 1.
pub(crate) fn jittered(poll: Duration, chance: f64) -> Duration {
    poll.mul_f64(0.95 + chance / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTLED: Facts = Facts {
        policies: Policies::ALL,
        deleting: false,
        origin: Origin::Created,
        absence_is_proof: false,
        just_created: false,
        seen: Seen::InSync,
        taken: false,
        claimed: true,
        unrecorded: false,
        replaceable: false,
        held_back: false,
        done: Done {
            created: false,
            updated: false,
            destroyed: false,
        },
    };

    #[test]
    fn never_risks_a_duplicate_a_leak_or_an_unwanted_change() {
        use {Step::*, Verdict::*};
        let absent = Facts {
            seen: Seen::Absent,
            ..SETTLED
        };
        let interrupted = Facts {
            origin: Origin::Interrupted,
            ..absent
        };
        let drifted = Facts {
            seen: Seen::Drifted,
            ..SETTLED
        };
        let immutable = Facts {
            seen: Seen::Immutable { requested: true },
            replaceable: true,
            ..SETTLED
        };
        for (why, facts, step) in [
            ("a vanished resource is made again", absent, Create),
            (
                "the finalizer comes before the resource",
                Facts {
                    claimed: false,
                    ..absent
                },
                Claim,
            ),
            (
                "it may already exist",
                interrupted,
                Finish(CreateUnconfirmed),
            ),
            (
                "deleting the object would leak it",
                Facts {
                    deleting: true,
                    ..interrupted
                },
                Finish(CreateUnconfirmed),
            ),
            (
                "it was found at last",
                Facts {
                    deleting: true,
                    seen: Seen::InSync,
                    ..interrupted
                },
                Record,
            ),
            (
                "its name would have found it",
                Facts {
                    absence_is_proof: true,
                    ..interrupted
                },
                Create,
            ),
            (
                "clouds show new things late",
                Facts {
                    just_created: true,
                    ..absent
                },
                Finish(AwaitingExistence),
            ),
            (
                "observing creates nothing",
                Facts {
                    policies: Policies::OBSERVE,
                    ..absent
                },
                Finish(Missing),
            ),
            (
                "observing changes nothing",
                Facts {
                    policies: Policies::OBSERVE,
                    ..drifted
                },
                Finish(UpdateForbidden),
            ),
            (
                "late-init comes before the first update",
                Facts {
                    unrecorded: true,
                    ..drifted
                },
                Record,
            ),
            (
                "it is another object's",
                Facts {
                    taken: true,
                    ..drifted
                },
                Finish(Taken),
            ),
            (
                "it is another object's to delete",
                Facts {
                    taken: true,
                    deleting: true,
                    ..SETTLED
                },
                Release,
            ),
            ("the user asked for it", immutable, Replace),
            (
                "no opt-in",
                Facts {
                    replaceable: false,
                    ..immutable
                },
                Finish(ReplacementRefused(Refusal::NotAllowed)),
            ),
            (
                "drift never replaces",
                Facts {
                    seen: Seen::Immutable { requested: false },
                    ..immutable
                },
                Finish(ReplacementRefused(Refusal::NotRequested)),
            ),
        ] {
            assert_eq!(next_step(facts), step, "{why}");
        }
    }

    #[test]
    fn retries_double_up_to_a_minute_or_the_poll() {
        let waits = |poll| {
            [1, 2, 3, 7, 900].map(|failures| backoff(failures, Duration::from_secs(poll)).as_secs())
        };
        assert_eq!((waits(600), waits(3)), ([1, 2, 4, 60, 60], [1, 2, 3, 3, 3]));
    }
}
