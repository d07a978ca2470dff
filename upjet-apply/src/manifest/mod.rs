//! Reads Kubernetes manifests from YAML or JSON.
//!
//! Values mean what they mean to kubectl: an unquoted `yes` is a boolean, and `0644` is octal.
//! Reading stops at the first problem, and no error quotes a value.

mod document;
mod object;

use std::{collections::HashMap, fmt, fs::File, io, path::Path};

pub use object::Manifest;
use upjet_yaml::{LoadError, Problem, Tally};

use crate::ObjectId;

/// The most text that one call reads, over all its files.
const MAX_BYTES: usize = 64 << 20;
const STDIN: &str = "-";

/// A place in the input.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Origin {
    /// The file's path, or `standard input`.
    pub file: String,
    /// The YAML document, counted from 1, empty ones included.
    pub document: usize,
    /// The line of the file, counted from 1.
    pub line: usize,
}

impl Origin {
    fn malformed(self, problem: impl Into<String>) -> Error {
        Error::Malformed {
            origin: self,
            problem: problem.into(),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, document {}, line {}",
            self.file, self.document, self.line
        )
    }
}

/// Why the input was refused.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A file or directory cannot be read.
    #[error("cannot read {file}")]
    #[non_exhaustive]
    Unreadable {
        /// Its path.
        file: String,
        /// The cause.
        source: io::Error,
    },
    /// The input is larger than 64 MiB.
    #[error("{file}: the input is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    #[non_exhaustive]
    TooLarge {
        /// The file that passed the limit.
        file: String,
    },
    /// A document is not valid YAML or not a Kubernetes object, exceeds a limit or repeats another.
    #[error("{origin}: {problem}")]
    #[non_exhaustive]
    Malformed {
        /// Where the problem is.
        origin: Origin,
        /// What it is.
        problem: String,
    },
}

impl Error {
    fn in_file(file: &str, problem: Problem) -> Self {
        let origin = Origin {
            file: file.into(),
            document: problem.document,
            line: problem.line,
        };
        origin.malformed(problem.cause)
    }
}

/// Reads files, directories and, for `-`, standard input, in the order given.
///
/// A directory gives the `.yaml`, `.yml` and `.json` files at any depth, by name, except hidden
/// ones. Empty documents are skipped, and a `List` gives its items. An object that appears twice is
/// an error.
pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Manifest>, Error> {
    let mut reader = Reader::default();
    for path in paths {
        if path.as_ref() == Path::new(STDIN) {
            reader.load("standard input", Ok(io::stdin()))?;
            continue;
        }
        let files =
            upjet_yaml::files(path.as_ref()).map_err(|(file, source)| Error::Unreadable {
                file: file.display().to_string(),
                source,
            })?;
        for file in files {
            reader.load(&file.display().to_string(), File::open(&file))?;
        }
    }
    reader.finish()
}

/// As [`read`], for text in memory. Errors call it `name`.
pub fn parse(name: &str, text: &str) -> Result<Vec<Manifest>, Error> {
    let mut reader = Reader::default();
    reader.add(name, text)?;
    reader.finish()
}

#[derive(Default)]
struct Reader {
    bytes: usize,
    tally: Tally,
    manifests: Vec<Manifest>,
}

impl Reader {
    fn add(&mut self, file: &str, text: &str) -> Result<(), Error> {
        self.bytes += text.len();
        if self.bytes > MAX_BYTES {
            return Err(Error::TooLarge { file: file.into() });
        }
        let text = upjet_yaml::separate_json(text);
        let documents = self
            .tally
            .documents(&text)
            .map_err(|problem| Error::in_file(file, problem))?;
        let parse = || {
            for document in &documents {
                document::collect(file, document, &mut self.manifests)?;
            }
            Ok(())
        };
        upjet_yaml::with_stack(parse).map_err(|source| Error::Unreadable {
            file: file.into(),
            source,
        })?
    }

    fn load(&mut self, file: &str, source: io::Result<impl io::Read>) -> Result<(), Error> {
        let loaded = source
            .map_err(LoadError::Io)
            .and_then(|source| upjet_yaml::load(source, MAX_BYTES - self.bytes));
        match loaded {
            Ok(text) => self.add(file, &text),
            Err(LoadError::Io(source)) => Err(Error::Unreadable {
                file: file.into(),
                source,
            }),
            Err(LoadError::TooLarge) => Err(Error::TooLarge { file: file.into() }),
            Err(LoadError::NotUtf8(problem)) => Err(Error::in_file(file, problem)),
        }
    }

    fn finish(self) -> Result<Vec<Manifest>, Error> {
        refuse_duplicates(
            self.manifests
                .iter()
                .map(|manifest| (manifest.id(), manifest.origin())),
        )?;
        Ok(self.manifests)
    }
}

pub(crate) fn refuse_duplicates<'a>(
    objects: impl Iterator<Item = (&'a ObjectId, &'a Origin)>,
) -> Result<(), Error> {
    let mut seen = HashMap::new();
    for (id, origin) in objects {
        if let Some(first) = seen.insert(id, origin) {
            return Err(origin
                .clone()
                .malformed(format!("{id} is already defined in {first}")));
        }
    }
    Ok(())
}
