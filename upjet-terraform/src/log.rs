//! A plugin's own log, passed on to ours without the secrets that we know.

use std::collections::{BTreeSet, HashSet, VecDeque};

use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde_json::Value as Json;
use tracing::{Level, level_filters::LevelFilter};
use upjet_core::{Credentials, Digest, Redactor, Value};

/// Beyond this many lines that wait for a call, the oldest are dropped.
const MAX_HELD_LINES: usize = 4096;

/// The log of one process.
///
/// A plugin logs a secret that it makes or reads before it returns it to us. So while a call that
/// may return one runs, lines are held back.
pub(crate) struct Log {
    level: LevelFilter,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    redactor: Redactor,
    known: HashSet<Digest>,
    /// The running calls that may return a secret, by number.
    running: BTreeSet<u64>,
    next_call: u64,
    held: VecDeque<Line>,
}

struct Line {
    /// Calls from this number on began after it was printed.
    next_call: u64,
    level: Level,
    text: String,
}

/// Holds back the lines that are printed while it lives.
pub(crate) struct Hold<'a> {
    log: &'a Log,
    call: u64,
}

impl Log {
    /// `None` if the log is off.
    pub(crate) fn new(level: LevelFilter, credentials: Option<&Credentials>) -> Option<Self> {
        if level == LevelFilter::OFF {
            return None;
        }
        let mut state = State::default();
        if let Some(credentials) = credentials {
            state.redactor.add_credentials(credentials);
        }
        Some(Self {
            level,
            state: Mutex::new(state),
        })
    }

    /// Hides every string and number in `secret` from now on.
    pub(crate) fn hide(&self, secret: &Value) {
        let Some(text) = secret.to_text() else {
            return secret.children().for_each(|child| self.hide(child));
        };
        let mut state = self.state.lock();
        if !matches!(secret, Value::Bool(_)) && state.known.insert(Digest::of(&text)) {
            state.redactor.add(&text);
            state.redactor.add(&BASE64_STANDARD.encode(&text));
        }
    }

    pub(crate) fn hold(&self) -> Hold<'_> {
        let mut state = self.state.lock();
        let call = state.next_call;
        state.next_call += 1;
        state.running.insert(call);
        Hold { log: self, call }
    }

    /// Takes one line of the plugin's stderr.
    pub(crate) fn record(&self, line: &str) {
        let Some((level, text)) = parse(line).filter(|(level, _)| *level <= self.level) else {
            return;
        };
        let mut state = self.state.lock();
        if state.held.len() == MAX_HELD_LINES {
            state.held.pop_front();
        }
        let next_call = state.next_call;
        state.held.push_back(Line {
            next_call,
            level,
            text,
        });
        emit(state.release());
    }
}

impl State {
    /// The lines that no running call can have put an unknown secret in, redacted.
    fn release(&mut self) -> Vec<(Level, String)> {
        let oldest = self.running.first().copied().unwrap_or(u64::MAX);
        let mut released = Vec::new();
        while let Some(line) = self.held.pop_front_if(|line| line.next_call <= oldest) {
            released.push((line.level, self.redactor.redact(&line.text)));
        }
        released
    }
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let mut state = self.log.state.lock();
        state.running.remove(&self.call);
        emit(state.release());
    }
}

/// The user asked for these lines, so they are logged at a level that is always shown.
fn emit(lines: Vec<(Level, String)>) {
    for (level, text) in lines {
        tracing::info!(target: "plugin", plugin_level = %level, "{}", text.escape_debug());
    }
}

/// The level and text of a JSON log line, or of a plain one such as `[WARN] text`.
///
/// A line with no level is part of a longer text, in which a secret would not be recognised.
fn parse(line: &str) -> Option<(Level, String)> {
    if !line.starts_with('{') {
        let (_, from_level) = line.split_once('[')?;
        let (level, text) = from_level.split_once(']')?;
        return Some((level.parse().ok()?, text.trim().to_owned()));
    }
    let fields: serde_json::Map<String, Json> = serde_json::from_str(line).ok()?;
    let level = fields.get("@level")?.as_str()?.parse().ok()?;
    let mut text = fields.get("@message")?.as_str()?.to_owned();
    for (name, value) in fields.iter().filter(|(name, _)| !name.starts_with('@')) {
        match value {
            Json::String(value) => text += &format!(" {name}={value}"),
            value => text += &format!(" {name}={value}"),
        }
    }
    Some((level, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_waits_for_the_secret_that_its_call_returns() {
        let log = Log::new(LevelFilter::DEBUG, None).unwrap();
        let first = log.hold();
        log.record(r#"{"@level":"debug","@message":"reply","@caller":"x","body":"a\u0026bcd"}"#);
        log.record("2026/01/01 [WARN] sent YSZiY2Q=");
        log.record("[TRACE] too fine");
        log.record("the rest of some text");
        let _later = log.hold();
        log.hide(&"a&bcd".into());

        let mut state = log.state.lock();
        assert_eq!(state.release(), []);
        state.running.remove(&first.call);
        let released = state.release();
        drop(state);
        let want = [
            (Level::DEBUG, "reply body=[redacted]".to_owned()),
            (Level::WARN, "sent [redacted]".to_owned()),
        ];
        assert_eq!(released, want);
    }
}
