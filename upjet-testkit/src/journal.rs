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
    let action = format!("read {}", log.display());
    let mut file = File::open(log).cannot(&action)?;
    let mut bytes = Vec::new();
    // The mark may fall inside a line being written. From one byte earlier, the first piece is always old.
    file.seek(SeekFrom::Start(mark.0.saturating_sub(1))).cannot(&action)?;
    file.read_to_end(&mut bytes).cannot(&action)?;
    bytes
        .split_inclusive(|&byte| byte == b'\n')
        .skip(usize::from(mark.0 > 0))
        .filter(|line| line.ends_with(b"\n"))
        .map(|line| serde_json::from_slice(line).cannot(&action))
        .collect()
}
