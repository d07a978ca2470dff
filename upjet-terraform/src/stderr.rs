//! What may be told of a plugin's stderr. Once it has seen a configuration, any line can hold a secret.

use std::collections::VecDeque;

const TAIL_LINES: usize = 4;
const TAIL_LINE_CHARS: usize = 200;

/// The little that is kept of a process's stderr, to explain its end.
#[derive(Default)]
pub(crate) struct LastWords {
    sealed: bool,
    tail: VecDeque<String>,
    panic: Panic,
}

/// How far a Go panic has been read: its message comes first, then a goroutine's header, then the stack.
#[derive(Default)]
enum Panic {
    #[default]
    None,
    Message,
    Stack,
    In(String),
}

impl LastWords {
    /// Keeps no text from now on.
    pub(crate) fn seal(&mut self) {
        self.sealed = true;
        self.tail.clear();
    }

    pub(crate) fn hear(&mut self, line: &str) {
        match self.panic {
            Panic::None if line.starts_with("panic: ") || line.starts_with("fatal error: ") => {
                self.panic = Panic::Message;
            }
            Panic::Message if line.starts_with("goroutine ") => self.panic = Panic::Stack,
            Panic::Stack => {
                self.panic = function(line).map_or(Panic::Stack, |name| Panic::In(name.to_owned()))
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

/// The function that a line of a stack names, without its arguments, unless it is part of Go's runtime.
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
        let output = "[DEBUG] password=hunter22\npanic: bad value hunter22\nsecret.call(hunter22)\n\n\
            goroutine 7 [running]:\npanic({0x1, 0x2})\n\t/go/src/runtime/panic.go:783 +0x132\n\
            runtime.gopanic(0x1)\nexample.org/db.(*Client).Connect(0x0, {0xc0, 0x8})\n\t/src/client.go:9\nmain.main()";
        let mut words = LastWords::default();
        words.seal();
        output.lines().for_each(|line| words.hear(line));
        assert_eq!(
            words.explain("exit status: 2"),
            "panicked in example.org/db.(*Client).Connect (exit status: 2)"
        );
    }
}
