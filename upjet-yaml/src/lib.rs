//! What every reader of YAML in upjet does before it builds a value: find the files, decode them,
//! and enforce the limits.
//!
//! It serves upjet's other crates, and its API can change in any release. No message quotes the
//! input.

mod outline;
mod source;

use std::{io, thread};

pub use outline::{Document, Tally};
pub use source::{LoadError, files, load, separate_json};

/// The deepest nesting of mappings and lists, with aliases expanded.
pub const MAX_DEPTH: usize = 100;
/// The most that anchors and aliases may copy. Each value counts as its length plus 16 bytes.
pub const MAX_ALIAS_BYTES: usize = 16 << 20;
/// The most documents and items of a `List`, together.
pub const MAX_OBJECTS: usize = 100_000;
/// The most keys, scalars, mappings and lists in one of those.
pub const MAX_VALUES: usize = 1_000_000;

/// At [`MAX_DEPTH`], an unoptimised build of the YAML library overflows a thread's default stack.
const STACK_BYTES: usize = 64 << 20;

/// Why a text is refused.
#[derive(Debug)]
pub struct Problem {
    /// The YAML document, counted from 1, empty ones included.
    pub document: usize,
    /// The line of the file, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

/// The YAML library's options for text that has passed [`Tally::documents`]. The library's own
/// limits are off, because that pass has enforced this crate's.
pub fn options() -> serde_saphyr::Options {
    let mut options = serde_saphyr::Options::default();
    options.budget = None;
    options.alias_limits.max_total_replayed_events = usize::MAX;
    options.with_snippet = false;
    options.emit_comments = false;
    options
}

/// Runs `parse` on a thread with room for [`MAX_DEPTH`] levels.
pub fn with_stack<T: Send>(parse: impl FnOnce() -> T + Send) -> io::Result<T> {
    thread::scope(|scope| {
        let parser = thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, parse)?;
        Ok(parser
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
