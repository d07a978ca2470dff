//! Which of a provider's warnings are news.

use upjet_core::Digest;

use super::cause;

/// A provider that words its warning anew each time gets no more events than this for one object.
const MAX_WARNINGS: usize = 16;

/// The provider's warnings that one object has had an event for.
#[derive(Default)]
pub(crate) struct Warned(Box<[Known]>);

#[derive(Clone, Copy)]
struct Known {
    /// Most warnings come back word for word at each poll, and finding their cause is costly.
    text: Digest,
    cause: Digest,
}

impl Warned {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Notes `message`, and returns whether it is due an event.
    pub(crate) fn is_first(&mut self, message: &str) -> bool {
        let text = Digest::of(message);
        if self.0.len() >= MAX_WARNINGS || self.0.iter().any(|known| known.text == text) {
            return false;
        }
        let cause = cause::of(message, None);
        let is_first = self.0.iter().all(|known| known.cause != cause);
        if is_first {
            self.0 = [&self.0[..], &[Known { text, cause }]].concat().into();
        }
        is_first
    }
}
