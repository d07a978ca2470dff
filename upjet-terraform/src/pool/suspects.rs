//! The objects that were calling a process when it crashed. This is pure.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use upjet_core::{Digest, Error};

use crate::stderr::{CallKind, Panic};

const FIRST_BACKOFF: Duration = Duration::from_secs(2);
/// Below the controller's own longest backoff, so that in the end every retry is a real one.
const LONGEST_BACKOFF: Duration = Duration::from_secs(50);
/// A suspect that has not been heard of for this long has been deleted or paused.
const FORGET_AFTER: Duration = Duration::from_hours(24);

/// How one reconcile's calls went.
#[derive(Clone, Copy, Default)]
pub(crate) struct Conduct {
    /// The plugin answered one of its looks.
    pub(crate) was_answered: bool,
    /// One of its looks was charged with a crash.
    pub(crate) look_has_crashed: bool,
    /// The plugin answered its last Apply.
    pub(crate) has_applied: bool,
    /// It ended in a failure.
    pub(crate) has_failed: bool,
    /// It ended in a failure that a fresh session did not, or was not allowed to, cure.
    pub(crate) failed_in_backend: bool,
}

/// An object's looks and its Applies are suspected and cleared apart.
#[derive(Default)]
pub(super) struct Suspects(HashMap<(Digest, CallKind), Suspect>);

struct Suspect {
    charged: Instant,
    /// Set once it has crashed a process alone.
    guilt: Option<Guilt>,
}

struct Guilt {
    /// The version of the object. An edit is tried at once.
    version: Digest,
    backoff: Duration,
    error: Error,
}

/// Whether a call may have caused the crash that it was running in.
///
/// An Apply that runs alone makes others wait long, so it takes a panic to suspect one.
pub(super) fn may_have_caused(call: CallKind, panic: Option<&Panic>) -> bool {
    match panic {
        Some(panic) => panic.during.is_none_or(|during| during == call),
        None => call == CallKind::Look,
    }
}

impl Suspects {
    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether such a call of the object is suspect. While a culprit backs off, it gets its error
    /// again.
    pub(super) fn check(
        &self,
        call: (Digest, CallKind),
        version: Digest,
        now: Instant,
    ) -> Result<bool, Error> {
        let Some(suspect) = self.0.get(&call) else {
            return Ok(false);
        };
        match &suspect.guilt {
            Some(guilt) if guilt.version == version && now < suspect.charged + guilt.backoff => {
                Err(guilt.error.clone())
            }
            _ => Ok(true),
        }
    }

    /// `error_alone` is the call's error, if it had the process to itself.
    pub(super) fn charge(
        &mut self,
        call: (Digest, CallKind),
        version: Digest,
        error_alone: Option<&Error>,
        now: Instant,
    ) {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, it| now < it.charged + FORGET_AFTER);
        }
        let earlier = self.0.get(&call).and_then(|it| it.guilt.as_ref());
        let backoff = earlier.map_or(FIRST_BACKOFF, |it| (it.backoff * 2).min(LONGEST_BACKOFF));
        let guilt = error_alone.map(|error| Guilt {
            version,
            backoff,
            error: error.clone(),
        });
        self.0.insert(
            call,
            Suspect {
                charged: now,
                guilt,
            },
        );
    }

    /// Clears the calls that the object's reconcile has shown to do no harm.
    pub(super) fn conclude(&mut self, object: Digest, conduct: Conduct) {
        // A crash that failed nothing was in a probe, which is soon given up.
        if conduct.was_answered && !(conduct.look_has_crashed && conduct.has_failed) {
            self.0.remove(&(object, CallKind::Look));
        }
        if conduct.has_applied {
            self.0.remove(&(object, CallKind::Apply));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: Conduct = Conduct {
        was_answered: true,
        look_has_crashed: false,
        has_applied: false,
        has_failed: false,
        failed_in_backend: false,
    };

    #[test]
    fn a_culprit_backs_off_until_it_is_edited_and_is_cleared_by_a_clean_reconcile() {
        let mut suspects = Suspects::default();
        let [object, version, edited] = [1, 2, 3].map(Digest::of);
        let look = (object, CallKind::Look);
        let mut now = Instant::now();
        suspects.charge(look, version, None, now);
        assert_eq!(suspects.check(look, version, now), Ok(true));
        let crashed = Conduct {
            look_has_crashed: true,
            has_failed: true,
            ..CLEAN
        };
        for seconds in [2, 4, 8, 16, 32, 50, 50] {
            suspects.charge(look, version, Some(&Error::new("panicked")), now);
            suspects.conclude(object, crashed);
            assert_eq!(suspects.check(look, edited, now), Ok(true));
            now += Duration::from_secs(seconds);
            let just_before = now - Duration::from_millis(1);
            assert!(suspects.check(look, version, just_before).is_err());
            assert_eq!(suspects.check(look, version, now), Ok(true));
        }
        suspects.conclude(object, Conduct::default());
        assert_eq!(suspects.len(), 1, "no call was made");
        suspects.conclude(object, CLEAN);
        assert_eq!(suspects.check(look, version, now), Ok(false));
    }

    #[test]
    fn only_an_apply_clears_an_apply() {
        let mut suspects = Suspects::default();
        let object = Digest::of(1);
        suspects.charge((object, CallKind::Apply), object, None, Instant::now());
        suspects.conclude(object, CLEAN);
        assert_eq!(suspects.len(), 1);
        suspects.conclude(
            object,
            Conduct {
                has_applied: true,
                ..CLEAN
            },
        );
        assert_eq!(suspects.len(), 0);
    }

    #[test]
    fn the_stack_of_a_panic_clears_calls_of_the_other_kind() {
        use CallKind::{Apply, Look};
        let panic = |during| Panic {
            during,
            ..Panic::default()
        };
        for (panic, want) in [
            (None, [true, false]),
            (Some(panic(None)), [true, true]),
            (Some(panic(Some(Look))), [true, false]),
            (Some(panic(Some(Apply))), [false, true]),
        ] {
            let charged = [Look, Apply].map(|call| may_have_caused(call, panic.as_ref()));
            assert_eq!(charged, want, "{panic:?}");
        }
    }
}
