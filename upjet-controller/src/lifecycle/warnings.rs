//! Which of a provider's warnings are news.

use upjet_core::Digest;

use super::cause;

/// A provider that words its warning anew each time gets no more events than this for one object.
const MAX_WARNINGS: usize = 16;

/// The provider's warnings that one object has had an event for.
#[derive(Default)]
pub(crate) struct Warned(Box<[Digest]>);

impl Warned {
    /// Notes `message`, and returns whether it is due an event.
    pub(crate) fn is_first(&mut self, message: &str) -> bool {
        let digest = cause::of(message, None);
        let is_first = !self.0.contains(&digest) && self.0.len() < MAX_WARNINGS;
        if is_first {
            self.0 = [&self.0[..], &[digest]].concat().into();
        }
        is_first
    }
}
