//! YAML as people save it, and as kubectl reads it.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};
use serde_saphyr::Error;
use upjet_yaml::{LoadError, Problem, Tally};

use crate::{SetupError, error::suggestion};

/// The YAML and JSON files below a directory, or else `path` itself.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, SetupError> {
    upjet_yaml::files(path).map_err(|(path, source)| SetupError::Read { path, source })
}

/// The documents in the file at `path`, without the empty ones. A file of more than `limit_mib` MiB
/// is refused.
pub fn read<T: DeserializeOwned + Send>(path: &Path, limit_mib: u64) -> Result<Vec<T>, SetupError> {
    parse(path, &load(path, limit_mib)?)
}

/// `documents` as one stream, in which every string is still a string to a YAML 1.1 reader.
pub fn to_string<T: Serialize>(documents: &[T]) -> Result<String, SetupError> {
    // Block scalars cannot hold every string, and quoted ones can.
    let options = serde_saphyr::ser_options! { prefer_block_scalars: false };
    serde_saphyr::to_string_multiple_with_options(documents, options)
        .map_err(|error| SetupError::Output(io::Error::other(error)))
}

pub(crate) fn load(path: &Path, limit_mib: u64) -> Result<String, SetupError> {
    let text = File::open(path)
        .map_err(LoadError::Io)
        .and_then(|file| upjet_yaml::load(file, (limit_mib << 20) as usize));
    text.map_err(|error| match error {
        LoadError::Io(source) => SetupError::Read {
            path: path.into(),
            source,
        },
        LoadError::TooLarge => refuse(path, format!("it is larger than {limit_mib} MiB")),
        LoadError::NotUtf8(problem) => refuse(path, locate(problem)),
    })
}

pub(crate) fn parse<T: DeserializeOwned + Send>(
    path: &Path,
    text: &str,
) -> Result<Vec<T>, SetupError> {
    let text = upjet_yaml::separate_json(text.trim_start_matches('\u{feff}'));
    Tally::default()
        .documents(&text)
        .map_err(|problem| refuse(path, locate(problem)))?;
    let parse = || {
        let mut options = upjet_yaml::options();
        // A word such as `no`, or a file mode such as `0644`, is far more likely to be meant as
        // text.
        options.strict_booleans = true;
        options.leading_zero_numbers_as_strings = true;
        serde_saphyr::from_multiple_with_options(&text, options)
            .map_err(|error| refuse(path, explain(&error)))
    };
    upjet_yaml::with_stack(parse).map_err(|source| SetupError::Read {
        path: path.into(),
        source,
    })?
}

fn refuse(path: &Path, problem: String) -> SetupError {
    SetupError::File {
        path: path.into(),
        problem,
    }
}

fn locate(Problem { line, cause, .. }: Problem) -> String {
    format!("line {line}: {cause}")
}

fn explain(error: &Error) -> String {
    match error.without_snippet() {
        Error::SerdeUnknownField {
            field,
            expected,
            location,
        } => {
            let mut hint = suggestion(field, expected.iter().copied());
            if hint.is_empty() {
                hint = format!("; the keys here are {}", expected.join(", "));
            }
            format!("unknown key `{field}` at line {}{hint}", location.line())
        }
        Error::Unexpected {
            expected: "mapping start",
            location,
        } => {
            format!(
                "line {}: expected keys with values, as in `key: value`",
                location.line()
            )
        }
        Error::Unexpected {
            expected: "sequence start",
            location,
        } => {
            format!("line {}: expected a list, as in `[a, b]`", location.line())
        }
        _ => error.render_with_formatter(&serde_saphyr::UserMessageFormatter),
    }
}
