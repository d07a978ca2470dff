//! What is safe to report of a plugin's stderr.
//!
//! Once a plugin has been sent a configuration, any line that it prints can hold a secret.

use std::collections::VecDeque;

const TAIL_LINES: usize = 4;
const TAIL_LINE_CHARS: usize = 200;

/// The little that is kept of a process's stderr, to explain its end.
#[derive(Default)]
pub(crate) struct StderrSummary {
    sealed: bool,
    tail: VecDeque<String>,
    panic: Panic,
}

/// How much of a Go panic has been read. Go prints the message, a goroutine header and the stack.
#[derive(Default)]
enum Panic {
    #[default]
    None,
    Message,
    Stack,
    In(String),
}

impl StderrSummary {
    /// Keeps no text from now on.
    pub(crate) fn seal(&mut self) {
        self.sealed = true;
        self.tail.clear();
    }

    pub(crate) fn record(&mut self, line: &str) {
        match self.panic {
            Panic::None if line.starts_with("panic: ") || line.starts_with("fatal error: ") => {
                self.panic = Panic::Message;
            }
            Panic::Message if line.starts_with("goroutine ") => self.panic = Panic::Stack,
            Panic::Stack => {
                if let Some(name) = function(line) {
                    self.panic = Panic::In(name.to_owned());
                }
            }
            _ => {}
        }
        if !self.sealed && !line.trim().is_empty() {
            if self.tail.len() == TAIL_LINES {
                self.tail.pop_front();
            }
            self.tail
                .push_back(line.trim().chars().take(TAIL_LINE_CHARS).collect());
        }
    }

    /// One line on how the process ended, given its exit `status`.
    pub(crate) fn explain(&self, status: &str) -> String {
        match &self.panic {
            Panic::In(function) => format!("panicked in {function} ({status})"),
            Panic::Message | Panic::Stack => format!("panicked ({status})"),
            Panic::None if self.tail.is_empty() => format!("ended ({status})"),
            Panic::None => format!(
                "ended ({status}) after printing {:?}",
                Vec::from(self.tail.clone()).join(" ")
            ),
        }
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
    fn a_panic_is_told_by_its_function_alone() {
        let output = "[DEBUG] password=hunter22\npanic: bad value hunter22\n\
            secret.call(hunter22)\n\ngoroutine 7 [running]:\npanic({0x1, 0x2})\n\
            \t/go/src/runtime/panic.go:783 +0x132\nruntime.gopanic(0x1)\n\
            example.org/db.(*Client).Connect(0x0, {0xc0, 0x8})\n\t/src/client.go:9\nmain.main()";
        let mut summary = StderrSummary::default();
        summary.seal();
        for line in output.lines() {
            summary.record(line);
        }
        assert_eq!(
            summary.explain("exit status: 2"),
            "panicked in example.org/db.(*Client).Connect (exit status: 2)"
        );
    }
}
