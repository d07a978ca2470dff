//! What is safe to report of a plugin's stderr.
//!
//! Once a plugin has been sent a configuration, any line that it prints can hold a secret.

use std::collections::VecDeque;

const TAIL_LINES: usize = 4;
const TAIL_LINE_CHARS: usize = 200;
const MAX_FRAMES: usize = 32;
/// Panics whose message Go's runtime words, without any value of the program's.
const SAFE_MESSAGES: [&str; 4] = [
    "fatal error: concurrent map",
    "panic: assignment to entry in nil map",
    "panic: interface conversion: ",
    "panic: runtime error: ",
];
/// The plugin's handlers of the calls that change nothing.
const LOOKING_HANDLERS: [&str; 5] = [
    ".ImportResourceState",
    ".PlanResourceChange",
    ".ReadDataSource",
    ".ReadResource",
    ".UpgradeResourceState",
];

/// The little that is kept of a process's stderr, to explain its end.
#[derive(Default)]
pub(crate) struct StderrSummary {
    sealed: bool,
    tail: VecDeque<String>,
    reading: Reading,
    panic: Option<Panic>,
}

/// A Go panic, without anything that could be a secret.
#[derive(Clone, Debug, Default)]
pub(crate) struct Panic {
    pub(crate) message: Option<String>,
    /// Innermost first: each function, and where it was in its source.
    pub(crate) frames: Vec<(String, String)>,
    /// The kind of call that it happened in, if its stack shows that.
    pub(crate) during: Option<CallKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallKind {
    /// Any call that changes nothing.
    Look,
    Apply,
}

/// Which part of a panic comes next. Go prints the message, a goroutine header and the stack, in
/// which each function's line is followed by that of its source.
#[derive(Clone, Copy, Default)]
enum Reading {
    #[default]
    Start,
    Header,
    Function,
    Source,
    Done,
}

impl StderrSummary {
    /// Keeps no text from now on.
    pub(crate) fn seal(&mut self) {
        self.sealed = true;
        self.tail.clear();
    }

    pub(crate) fn record(&mut self, line: &str) {
        self.reading = self.read_panic(line);
        if !self.sealed && !line.trim().is_empty() {
            if self.tail.len() == TAIL_LINES {
                self.tail.pop_front();
            }
            self.tail
                .push_back(line.trim().chars().take(TAIL_LINE_CHARS).collect());
        }
    }

    pub(crate) fn panic(&self) -> Option<&Panic> {
        self.panic.as_ref()
    }

    /// One line on how the process ended, given its exit `status`.
    pub(crate) fn explain(&self, status: &str) -> String {
        match self.panic.as_ref().map(|panic| panic.frames.first()) {
            Some(Some((function, _))) => format!("panicked in {function} ({status})"),
            Some(None) => format!("panicked ({status})"),
            None if self.tail.is_empty() => format!("ended ({status})"),
            None => format!(
                "ended ({status}) after printing {:?}",
                Vec::from(self.tail.clone()).join(" ")
            ),
        }
    }

    fn read_panic(&mut self, line: &str) -> Reading {
        let Some(panic) = &mut self.panic else {
            if !line.starts_with("panic: ") && !line.starts_with("fatal error: ") {
                return Reading::Start;
            }
            let is_safe = SAFE_MESSAGES.iter().any(|safe| line.starts_with(safe));
            self.panic = Some(Panic {
                message: is_safe.then(|| line.trim().to_owned()),
                ..Panic::default()
            });
            return Reading::Header;
        };
        match self.reading {
            Reading::Header if line.starts_with("goroutine ") => Reading::Function,
            Reading::Function if line.starts_with("goroutine ") => Reading::Done,
            Reading::Function => match function(line) {
                Some(name) => panic.add_frame(name),
                None => Reading::Function,
            },
            Reading::Source => {
                let source = line.strip_prefix('\t').and_then(|it| it.split(' ').next());
                if let Some((source, (_, known))) = source.zip(panic.frames.last_mut()) {
                    source.trim_end().clone_into(known);
                }
                Reading::Function
            }
            unchanged => unchanged,
        }
    }
}

impl Panic {
    /// The frames on one line.
    pub(crate) fn trace(&self) -> String {
        let frames = self.frames.iter();
        let frames: Vec<_> = frames.map(|(name, at)| format!("{name} ({at})")).collect();
        frames.join(" < ")
    }

    fn add_frame(&mut self, name: &str) -> Reading {
        if name.ends_with(".ApplyResourceChange") {
            self.during = Some(CallKind::Apply);
        } else if LOOKING_HANDLERS.iter().any(|it| name.ends_with(it)) {
            self.during = Some(CallKind::Look);
        }
        if self.frames.len() == MAX_FRAMES {
            return Reading::Function;
        }
        self.frames.push((name.to_owned(), String::new()));
        Reading::Source
    }
}

/// The name of the function on a line of a stack trace, unless it is part of Go's runtime.
fn function(line: &str) -> Option<&str> {
    let (name, _arguments) = line.trim_end().strip_suffix(')')?.rsplit_once('(')?;
    let is_symbol = name.contains('.')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-./*()[]%".contains(c));
    (is_symbol && !name.starts_with("runtime.") && !name.starts_with("internal/")).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_told_by_its_frames_and_no_value() {
        let output = "[DEBUG] password=hunter22\npanic: bad value hunter22\n\
            secret.call(hunter22)\n\ngoroutine 7 [running]:\npanic({0x1, 0x2})\n\
            \t/go/src/runtime/panic.go:783 +0x132\nruntime.gopanic(0x1)\n\
            example.org/db.(*Client).Connect(0x0, {0xc0, 0x8})\n\t/src/client.go:9 +0x1d\n\
            sdk.(*Server).ReadResource(0x1)\n\t/src/server.go:4\n\n\
            goroutine 8 [select]:\nsdk.(*Server).ApplyResourceChange(0x1)";
        let mut summary = StderrSummary::default();
        summary.seal();
        for line in output.lines() {
            summary.record(line);
        }
        assert_eq!(
            summary.explain("exit status: 2"),
            "panicked in example.org/db.(*Client).Connect (exit status: 2)"
        );
        let panic = summary.panic().unwrap();
        assert_eq!(
            panic.trace(),
            "example.org/db.(*Client).Connect (/src/client.go:9) < \
             sdk.(*Server).ReadResource (/src/server.go:4)"
        );
        assert_eq!(
            (&panic.message, panic.during),
            (&None, Some(CallKind::Look))
        );
    }
}
