//! Reading what a server has appended to a log since some moment.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    path::Path,
};

use serde::de::DeserializeOwned;

use crate::{Result, error::Context};

/// A position in one server's record of requests. The default is the beginning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(pub(crate) u64);

pub(crate) fn mark(log: &Path) -> Mark {
    Mark(log.metadata().map_or(0, |file| file.len()))
}

/// The JSON lines completed since `mark`.
pub(crate) fn since<T: DeserializeOwned>(log: &Path, mark: Mark) -> Result<Vec<T>> {
    // The mark may fall inside a line being written. From one byte earlier, the first piece is
    // always old.
    text_from(log, mark.0.saturating_sub(1))?
        .split_inclusive('\n')
        .skip(usize::from(mark.0 > 0))
        .filter(|line| line.ends_with('\n'))
        .map(|line| serde_json::from_str(line).cannot(format_args!("parse {}", log.display())))
        .collect()
}

pub(crate) fn text_from(log: &Path, offset: u64) -> Result<String> {
    let action = format!("read {}", log.display());
    let mut file = File::open(log).cannot(&action)?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset)).cannot(&action)?;
    file.read_to_end(&mut bytes).cannot(&action)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
