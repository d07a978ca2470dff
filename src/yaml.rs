//! YAML as people save it, and as kubectl reads it.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use serde::{Serialize, de::DeserializeOwned};

use crate::{SetupError, error::suggestion};

/// The documents in the file at `path`, without the empty ones. A file of more than `limit_mib` MiB is refused.
#[doc(hidden)]
pub fn read<T: DeserializeOwned>(path: &Path, limit_mib: u64) -> Result<Vec<T>, SetupError> {
    parse(path, &load(path, limit_mib)?)
}

/// `documents` as one stream, in which every string is still a string to a YAML 1.1 reader.
pub fn to_string<T: Serialize>(documents: &[T]) -> Result<String, SetupError> {
    // Block scalars cannot hold every string, and quoted ones can.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    serde_saphyr::to_string_multiple_with_options(documents, options)
        .map_err(|error| SetupError::Output(io::Error::other(error)))
}

pub(crate) fn load(path: &Path, limit_mib: u64) -> Result<Vec<u8>, SetupError> {
    let (mut bytes, limit) = (Vec::new(), limit_mib.saturating_mul(1 << 20));
    let read = File::open(path).and_then(|file| file.take(limit.saturating_add(1)).read_to_end(&mut bytes));
    match read {
        Err(source) => Err(SetupError::Read { path: path.into(), source }),
        Ok(size) if size as u64 > limit => {
            Err(SetupError::File { path: path.into(), problem: format!("it is larger than {limit_mib} MiB") })
        }
        Ok(_) => Ok(bytes),
    }
}

pub(crate) fn parse<T: DeserializeOwned>(path: &Path, mut bytes: &[u8]) -> Result<Vec<T>, SetupError> {
    let size = bytes.len();
    let options = serde_saphyr::options! {
        // A word such as `no`, or a file mode such as `0644`, is far more likely to be meant as text.
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        with_snippet: false,
        // Limits that follow the size stop aliases from blowing up, and no honest file.
        budget: serde_saphyr::budget! {
            max_events: 1_000_000 + size,
            max_nodes: 500_000 + size,
            max_documents: 1 + size,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents: Result<Vec<Option<T>>, _> = serde_saphyr::read_with_options(&mut bytes, options).collect();
    match documents {
        Ok(documents) => Ok(documents.into_iter().flatten().collect()),
        Err(error) => Err(SetupError::File { path: path.into(), problem: explain(&error) }),
    }
}

fn explain(error: &serde_saphyr::Error) -> String {
    let text = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    match error.without_snippet() {
        serde_saphyr::Error::SerdeUnknownField { field, expected, location } => {
            let hint = match suggestion(field, expected.iter().copied()) {
                none if none.is_empty() => format!("; the keys here are {}", expected.join(", ")),
                hint => hint,
            };
            format!("unknown key `{field}` at line {}{hint}", location.line())
        }
        _ => text,
    }
}
