//! Telling a hung plugin from a slow one.

use std::{pin::pin, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{connection::Connection, procfs};

/// Silence is counted in beats, not by the clock, so that a pause of our own is not held against the plugin.
const BEATS: u32 = 6;
/// How many times longer a plugin may stay silent while it is working.
const WORKING_ALLOWANCE: u32 = 20;

/// The beats since a health check went unanswered.
#[derive(Default)]
struct Silence {
    beats: u32,
    /// How many of the latest passed without a sign of work.
    still: u32,
}

impl Silence {
    /// Counts a beat, and tells whether the plugin is now to be given up.
    fn is_fatal_after(&mut self, working: bool, applying: bool) -> bool {
        self.beats = self.beats.saturating_add(1);
        self.still = if working { 0 } else { self.still + 1 };
        self.still >= BEATS || (!applying && self.beats >= BEATS * WORKING_ALLOWANCE)
    }
}

/// Returns once the plugin has neither answered nor run for `limit`.
pub(crate) async fn hung(connection: &Connection, limit: Duration) {
    let beat = (limit / BEATS).max(Duration::from_millis(10));
    loop {
        sleep(beat).await;
        let mut answer = pin!(connection.ping());
        let (mut silence, mut ticks) = (Silence::default(), None);
        while timeout(beat, &mut answer).await.is_err() {
            // We cannot see into a process that is not ours, so it counts as working.
            let working = connection.pid().is_none_or(|pid| {
                let before = std::mem::replace(&mut ticks, procfs::cpu_ticks(pid));
                ticks != before || procfs::is_runnable(pid)
            });
            if silence.is_fatal_after(working, connection.is_applying()) {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plugin_that_does_nothing_is_given_up_early() {
        for (why, works_every, applying, want) in [
            ("it is suspended or deadlocked", u32::MAX, true, Some(BEATS)),
            (
                "it gets a core now and then, and its Apply may yet finish",
                BEATS,
                true,
                None,
            ),
            (
                "it spins, and nothing is lost by killing it",
                1,
                false,
                Some(BEATS * WORKING_ALLOWANCE),
            ),
        ] {
            let mut silence = Silence::default();
            let fatal =
                (1..10_000).find(|beat| silence.is_fatal_after(beat % works_every == 0, applying));
            assert_eq!(fatal, want, "{why}");
        }
    }
}
