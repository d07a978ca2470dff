//! Telling a hung plugin from a slow one.

use std::{pin::pin, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{connection::Connection, procfs};

/// How many beats the hang timeout is divided into. Counting beats, not elapsed time, means that a
/// pause of this process does not make the plugin look hung.
const BEATS: u32 = 6;
/// How many times longer a plugin may stay silent while it is working.
const WORKING_ALLOWANCE: u32 = 20;

/// The beats since a health check went unanswered.
#[derive(Default)]
struct Silence {
    beats: u32,
    /// How many beats in a row the process has used no CPU.
    idle_beats: u32,
}

impl Silence {
    fn count_beat(&mut self, working: bool) {
        self.beats = self.beats.saturating_add(1);
        self.idle_beats = if working { 0 } else { self.idle_beats + 1 };
    }

    /// A plugin that works on an Apply never counts as hung, because killing it would lose state.
    fn is_hung(&self, applying: bool) -> bool {
        self.idle_beats >= BEATS || (!applying && self.beats >= BEATS * WORKING_ALLOWANCE)
    }
}

/// Returns once the plugin has neither answered nor run for `limit`.
pub(crate) async fn hung(connection: &Connection, limit: Duration) {
    let beat = (limit / BEATS).max(Duration::from_millis(10));
    loop {
        sleep(beat).await;
        let mut answer = pin!(connection.ping());
        let mut silence = Silence::default();
        let mut last_ticks = None;
        while timeout(beat, &mut answer).await.is_err() {
            // We cannot see into a process that is not ours, so it counts as working.
            let mut working = true;
            if let Some(pid) = connection.pid() {
                let ticks = procfs::cpu_ticks(pid);
                working = ticks != last_ticks || procfs::is_runnable(pid);
                last_ticks = ticks;
            }
            silence.count_beat(working);
            if silence.is_hung(connection.is_applying()) {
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
            let mut fatal = None;
            for beat in 1..10_000 {
                silence.count_beat(beat % works_every == 0);
                if silence.is_hung(applying) {
                    fatal = Some(beat);
                    break;
                }
            }
            assert_eq!(fatal, want, "{why}");
        }
    }
}
