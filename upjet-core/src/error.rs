//! What providers, hooks and clients report.

use std::{fmt, time::Duration};

use crate::{Path, Step};

/// The result of a call to a provider, a hook or a client.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One problem, and the field it concerns.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What went wrong.
    pub message: String,
    /// The field at fault; empty if there is none.
    pub path: Path,
}

/// Why a call failed. The text ends up in the object's `Synced` condition, with known secrets
/// removed.
///
/// Any standard error converts with `?`, and for that reason this type is not one itself.
///
/// ```
/// # use upjet_core::{Error, Path, Result};
/// fn port(text: &str) -> Result<u16> {
///     match text.parse()? {
///         0 => Err(Error::at(Path::attribute("port"), "it cannot be 0")),
///         port => Ok(port),
///     }
/// }
/// assert_eq!(port("0").unwrap_err().to_string(), "port: it cannot be 0");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    diagnostics: Vec<Diagnostic>,
    effect: Effect,
    retry: Retry,
    may_be_stale: bool,
}

/// Something that a provider advises against or wants known, and that fails nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Warning {
    /// What it says, and about which field.
    pub diagnostic: Diagnostic,
    /// It is about the provider config, and not about the resource.
    pub is_about_config: bool,
}

impl Warning {
    /// A warning about the resource's field at `path`.
    pub fn at(path: Path, message: impl fmt::Display) -> Self {
        Self {
            diagnostic: Diagnostic {
                message: message.to_string(),
                path,
            },
            is_about_config: false,
        }
    }

    /// A warning about the provider config.
    pub fn about_config(message: impl fmt::Display) -> Self {
        Self {
            is_about_config: true,
            ..Self::at(Path::default(), message)
        }
    }
}

/// What is known of the failed call's effect. When two errors are joined, the later variant wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Effect {
    NothingCreated,
    Unstated,
    Uncertain,
}

/// When the controller tries again after an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Retry {
    /// After a wait that doubles with each failure, from a second up to a minute.
    Backoff,
    /// After this long.
    After(Duration),
    /// Only when the object changes, or something that it depends on.
    Never,
}

impl Error {
    /// An error with this message.
    pub fn new(message: impl fmt::Display) -> Self {
        Self::at(Path::default(), message)
    }

    /// An error about the field at `path`.
    pub fn at(path: Path, message: impl fmt::Display) -> Self {
        Self {
            diagnostics: vec![Diagnostic {
                message: message.to_string(),
                path,
            }],
            effect: Effect::Unstated,
            retry: Retry::Backoff,
            may_be_stale: false,
        }
    }

    /// Says that the failed create made nothing, so that it may be tried again.
    ///
    /// Without this, an error from a create might be a timeout after which the resource exists.
    /// The controller then creates again only if it can prove that there is none.
    #[must_use]
    pub fn nothing_created(mut self) -> Self {
        self.effect = Effect::NothingCreated;
        self
    }

    /// Whether the error is marked [`nothing_created`](Self::nothing_created).
    pub fn is_nothing_created(&self) -> bool {
        self.effect == Effect::NothingCreated
    }

    /// Says that no answer came, as when a connection is lost, so the call may have taken effect.
    ///
    /// Such an error says nothing about the resource or its arguments.
    #[must_use]
    pub fn uncertain(mut self) -> Self {
        self.effect = Effect::Uncertain;
        self
    }

    /// Whether the error is marked [`uncertain`](Self::uncertain).
    pub fn is_uncertain(&self) -> bool {
        self.effect == Effect::Uncertain
    }

    /// Says that the same call would fail again. The object is left alone until it changes, or a
    /// Secret, provider config or other object that it uses does, or the provider restarts.
    #[must_use]
    pub fn do_not_retry(mut self) -> Self {
        self.retry = Retry::Never;
        self
    }

    /// Says when to try again, as a backend's `Retry-After` does. A change of the object is still
    /// acted on at once. The wait is at least a second and at most a day.
    #[must_use]
    pub fn retry_after(mut self, wait: Duration) -> Self {
        self.retry = Retry::After(wait);
        self
    }

    /// When to try again.
    pub fn retry(&self) -> Retry {
        self.retry
    }

    /// Says that the cause may be the session itself, such as a login that has expired, so that a
    /// [renewed](crate::Session::renew) one may succeed.
    #[must_use]
    pub fn of_stale_session(mut self) -> Self {
        self.may_be_stale = true;
        self
    }

    /// Whether the error is marked [`of_stale_session`](Self::of_stale_session).
    pub fn may_be_of_stale_session(&self) -> bool {
        self.may_be_stale
    }

    /// Both errors as one. It claims no more about the effect than either, and waits the longer.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.diagnostics.extend(other.diagnostics);
        self.effect = self.effect.max(other.effect);
        self.retry = self.retry.max(other.retry);
        self.may_be_stale |= other.may_be_stale;
        self
    }

    /// The same error with each message rewritten, say to add context or to remove secrets.
    #[must_use]
    pub fn map_messages(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.message = rewrite(&diagnostic.message);
        }
        self
    }

    /// The problems, in order.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The error as seen from one step further up.
    #[must_use]
    pub fn under(mut self, step: Step) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.path = std::mem::take(&mut diagnostic.path).under(step.clone());
        }
        self
    }

    /// The text of the error, with each path spelled by `name`.
    pub fn render(&self, name: impl Fn(&Path) -> String) -> String {
        let line = |Diagnostic { message, path }: &Diagnostic| match path.is_empty() {
            true => message.clone(),
            false => format!("{}: {message}", name(path)),
        };
        self.diagnostics
            .iter()
            .map(line)
            .collect::<Vec<_>>()
            .join("; ")
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| cause.source()) {
            let cause = cause.to_string();
            // Some libraries already put the cause in their own text.
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        Self::new(text)
    }
}

impl From<Error> for Box<dyn std::error::Error + Send + Sync> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl From<Error> for Box<dyn std::error::Error> {
    fn from(error: Error) -> Self {
        error.to_string().into()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(Path::to_string))
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
