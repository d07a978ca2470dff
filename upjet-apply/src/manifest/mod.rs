//! Reads Kubernetes manifests from YAML or JSON.
//!
//! Values mean what they mean to kubectl: an unquoted `yes` is a boolean, and `0644` is octal. Reading stops at the
//! first problem, and no error quotes a value.

mod document;
mod object;
mod outline;
mod source;

use std::{collections::HashMap, fmt, io, path::Path, thread};

pub use object::Manifest;

use crate::ObjectId;

/// The most text that one call reads, over all its files.
pub const MAX_BYTES: usize = 64 << 20;
/// The deepest nesting of mappings and lists, with aliases expanded.
pub const MAX_DEPTH: usize = 100;
/// The most that aliases may add in one call. Each copied value counts as its length plus 16 bytes.
pub const MAX_ALIAS_BYTES: usize = 16 << 20;

/// At [`MAX_DEPTH`], an unoptimised build of the YAML library overflows a thread's default stack.
const PARSER_STACK_BYTES: usize = 16 << 20;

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
        Error::Malformed { origin: self, problem: problem.into() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, document {}, line {}", self.file, self.document, self.line)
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
    /// The input passes [`MAX_BYTES`].
    #[error("{file}: the input is larger than the limit of {} MiB", MAX_BYTES >> 20)]
    #[non_exhaustive]
    TooLarge {
        /// The file that passed the limit.
        file: String,
    },
    /// A document is not valid YAML, is not a Kubernetes object, passes a limit or repeats another.
    #[error("{origin}: {problem}")]
    #[non_exhaustive]
    Malformed {
        /// Where the problem is.
        origin: Origin,
        /// What it is.
        problem: String,
    },
}

/// Reads files, directories and, for `-`, standard input, in the order given.
///
/// A directory gives the `.yaml`, `.yml` and `.json` files at any depth, by name, except hidden ones. Empty documents
/// are passed over, and a `List` gives its items. An object that appears twice is an error.
pub fn read(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<Vec<Manifest>, Error> {
    let mut reader = Reader::default();
    for path in paths {
        for file in source::files(path.as_ref())? {
            let (name, text) = source::load(&file, MAX_BYTES - reader.bytes)?;
            reader.add(&name, &text)?;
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
    alias_bytes: usize,
    manifests: Vec<Manifest>,
}

impl Reader {
    fn add(&mut self, file: &str, text: &str) -> Result<(), Error> {
        self.bytes += text.len();
        if self.bytes > MAX_BYTES {
            return Err(Error::TooLarge { file: file.into() });
        }
        let Self { alias_bytes, manifests, .. } = self;
        let parse = || outline::each_document(file, text, alias_bytes, |document| document.collect(manifests));
        thread::scope(|scope| {
            let parser = thread::Builder::new().stack_size(PARSER_STACK_BYTES).spawn_scoped(scope, parse);
            let parser = parser.map_err(|source| Error::Unreadable { file: file.into(), source })?;
            parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    fn finish(self) -> Result<Vec<Manifest>, Error> {
        refuse_duplicates(self.manifests.iter().map(|manifest| (manifest.id(), manifest.origin())))?;
        Ok(self.manifests)
    }
}

pub(crate) fn refuse_duplicates<'a>(objects: impl Iterator<Item = (&'a ObjectId, &'a Origin)>) -> Result<(), Error> {
    let mut seen = HashMap::new();
    for (id, origin) in objects {
        if let Some(first) = seen.insert(id, origin) {
            return Err(origin.clone().malformed(format!("{id} is already defined in {first}")));
        }
    }
    Ok(())
}
