//! What providers, hooks and clients report.

use std::fmt;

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

/// Why a call failed. The text ends up in the object's `Synced` condition, with known secrets removed.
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
    uncertain: bool,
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
            uncertain: false,
        }
    }

    /// Marks that the call may have taken effect, as when a connection is lost before the reply.
    ///
    /// A create that ends so is never simply repeated.
    #[must_use]
    pub fn uncertain(mut self) -> Self {
        self.uncertain = true;
        self
    }

    /// Whether the call may have taken effect.
    pub fn is_uncertain(&self) -> bool {
        self.uncertain
    }

    /// Both errors as one.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.diagnostics.extend(other.diagnostics);
        self.uncertain |= other.uncertain;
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
    #[doc(hidden)]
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
