//! A plugin's schemas in a file beside its binary. A large plugin takes seconds and half a gigabyte
//! to tell them, and a package spares each start that.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use bytes::Bytes;
use prost::Message;
use upjet_core::{Error, Result};

use crate::schema::Told;

/// Another release may want more of what a plugin tells.
const WRITER: &str = concat!("upjet ", env!("CARGO_PKG_VERSION"));

#[derive(Message)]
pub(crate) struct SchemaFile {
    #[prost(string, tag = "1")]
    writer: String,
    /// With the binary's name, which holds its version, this tells whose schemas these are.
    #[prost(uint64, tag = "2")]
    binary_length: u64,
    /// The plugin is worth tuning.
    #[prost(bool, tag = "3")]
    pub(crate) is_large: bool,
    #[prost(message, required, tag = "4")]
    pub(crate) told: Told,
}

/// Where the schemas of the plugin at `binary` are looked for.
pub fn schema_file_of(binary: &Path) -> PathBuf {
    // A name that began like the binary's would pass for a second binary.
    let name = binary.file_name().unwrap_or_default().to_string_lossy();
    binary.with_file_name(format!("schemas-of-{name}"))
}

impl SchemaFile {
    pub(crate) fn new(told: Told, is_large: bool) -> Self {
        Self {
            writer: WRITER.into(),
            binary_length: 0,
            is_large,
            told,
        }
    }

    /// The content of the file for `binary`.
    pub(crate) async fn write_for(mut self, binary: &Path) -> Result<Vec<u8>> {
        self.binary_length = tokio::fs::metadata(binary).await?.len();
        Ok(self.encode_to_vec())
    }

    /// The file of `binary`, if it has one that fits.
    pub(crate) async fn read_for(binary: &Path) -> Option<Self> {
        let path = schema_file_of(binary);
        let reading = async {
            let content = match tokio::fs::read(&path).await {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                read => read?,
            };
            let file = Self::decode(Bytes::from(content))?;
            let length = tokio::fs::metadata(binary).await?.len();
            if file.writer != WRITER || file.binary_length != length || file.told.is_empty() {
                return Err(Error::new("it was written for another binary or release"));
            }
            Ok(Some(file))
        };
        reading.await.unwrap_or_else(|error| {
            let path = path.display();
            tracing::warn!("asking the plugin for its schemas, as {path} is of no use: {error}");
            None
        })
    }
}
