//! What a process is for.

use upjet_core::Digest;

use crate::stderr::CallKind;

/// At most one process serves each key at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    /// The digest of the credentials.
    pub(super) config: Digest,
    pub(super) role: Role,
}

/// Which of a configuration's calls a process takes. Usually there is only the shared one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    /// All that go nowhere else.
    Shared,
    /// Applies, after a panic. Other objects may panic too, and have not shown it yet.
    Applies,
    /// Applies whose resources must outlast the session.
    LastingLogin,
    /// The calls of suspects, one at a time.
    Alone(CallKind),
}

impl Role {
    pub(super) fn needs_lasting_login(self) -> bool {
        matches!(self, Self::LastingLogin | Self::Alone(CallKind::Apply))
    }

    pub(super) fn is_alone(self) -> bool {
        matches!(self, Self::Alone(_))
    }
}
