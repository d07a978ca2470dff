//! Finds and loads the input's files.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::WalkDir;

use super::{Error, Origin};

const STDIN: &str = "-";

pub(super) fn files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    if path == Path::new(STDIN) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let walk = WalkDir::new(path).min_depth(1).follow_links(true).sort_by_file_name().into_iter();
    let mut files = Vec::new();
    for entry in walk.filter_entry(|entry| !is_hidden(entry.path())) {
        match entry {
            Ok(entry) if entry.file_type().is_file() && is_manifest(entry.path()) => files.push(entry.into_path()),
            Ok(_) => {}
            // An editor's lock file is a hidden link to nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => {}
            Err(error) => {
                let file = error.path().unwrap_or(path).display().to_string();
                return Err(Error::Unreadable { file, source: error.into() });
            }
        }
    }
    Ok(files)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["yaml", "yml", "json"].iter().any(|known| found.eq_ignore_ascii_case(known)))
}

/// The file's name for messages, and its text.
pub(super) fn load(path: &Path, limit: usize) -> Result<(String, String), Error> {
    let (file, bytes) = match path == Path::new(STDIN) {
        true => ("standard input".to_owned(), decode(io::stdin(), limit)),
        false => (path.display().to_string(), File::open(path).and_then(|file| decode(file, limit))),
    };
    match bytes {
        Err(source) => Err(Error::Unreadable { file, source }),
        Ok(bytes) if bytes.len() > limit => Err(Error::TooLarge { file }),
        Ok(bytes) => match String::from_utf8(bytes) {
            Ok(text) => Ok((file, text)),
            Err(error) => Err(not_utf8(file, &error.as_bytes()[..error.utf8_error().valid_up_to()])),
        },
    }
}

fn decode(source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source);
    decoder.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn not_utf8(file: String, valid: &[u8]) -> Error {
    let valid = String::from_utf8_lossy(valid);
    let origin = Origin { file, document: super::outline::last_document(&valid), line: valid.split('\n').count() };
    origin.malformed("the text is not UTF-8; save the file as UTF-8")
}
