//! From paths to text.

use std::{
    borrow::Cow,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde_json::value::RawValue;
use walkdir::WalkDir;

use crate::{Problem, outline::last_document};

/// Why a file gives no text.
#[derive(Debug)]
pub enum LoadError {
    /// It cannot be read.
    Io(io::Error),
    /// It is larger than the limit.
    TooLarge,
    /// It is in another encoding.
    NotUtf8(Problem),
}

/// The `.yaml`, `.yml` and `.json` files below a directory, by name and without hidden ones; or
/// else `path` itself.
///
/// An error comes with the path that caused it.
pub fn files(path: &Path) -> Result<Vec<PathBuf>, (PathBuf, io::Error)> {
    if !path
        .metadata()
        .map_err(|error| (path.into(), error))?
        .is_dir()
    {
        return Ok(vec![path.into()]);
    }
    let walk = WalkDir::new(path)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_yaml(entry.path()) => {
                files.push(entry.into_path())
            }
            Ok(_) => {}
            // An editor's lock file is a hidden symbolic link whose target does not exist.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => return Err((error.path().unwrap_or(path).into(), error.into())),
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_yaml(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}

/// At most `limit` bytes of text, from UTF-8 or, after a byte-order mark, UTF-16.
pub fn load(source: impl Read, limit: usize) -> Result<String, LoadError> {
    let mut bytes = Vec::new();
    let decoder = DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(source);
    // One byte more than the limit shows that the text exceeds it.
    let mut limited = decoder.take((limit as u64).saturating_add(1));
    limited.read_to_end(&mut bytes).map_err(LoadError::Io)?;
    if bytes.len() > limit {
        return Err(LoadError::TooLarge);
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = String::from_utf8_lossy(&error.as_bytes()[..error.utf8_error().valid_up_to()]);
        let cause = "the text is not UTF-8; save the file as UTF-8".into();
        LoadError::NotUtf8(Problem {
            document: last_document(&valid),
            line: valid.split('\n').count(),
            cause,
        })
    })
}

/// Makes a YAML document of each JSON object that follows another, as kubectl and jq print them.
pub fn separate_json(text: &str) -> Cow<'_, str> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    let mut separated = String::new();
    let mut copied = 0;
    while let Some(value) = values.next() {
        let Some(object) = value
            .ok()
            .map(RawValue::get)
            .filter(|json| json.starts_with('{'))
        else {
            break;
        };
        let start = values.byte_offset() - object.len();
        if text[..start].trim_end().ends_with('}') {
            // Where it can, the marker shares the object's line, so that line numbers stay true.
            let on_own_line = text[..start].ends_with('\n');
            let marker = if on_own_line { "--- " } else { "\n--- " };
            separated.push_str(&text[copied..start]);
            separated.push_str(marker);
            copied = start;
        }
    }
    if copied == 0 {
        text.into()
    } else {
        (separated + &text[copied..]).into()
    }
}
