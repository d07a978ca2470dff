//! The content-addressed parts of an image.
//!
//! They are kept in temporary files, because a plugin can take a gigabyte.

use std::{
    fs::File,
    io::{self, BufWriter, Read, Seek, SeekFrom, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use tar::{Builder, EntryType, Header};
use upjet::{Json, json};

/// Some bytes, and their digest.
pub(super) struct Blob {
    file: File,
    pub(super) size: u64,
    pub(super) digest: String,
}

impl Blob {
    pub(super) fn write(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<Self> {
        let mut writer = BufWriter::new(tempfile::tempfile()?);
        fill(&mut writer)?;
        let mut file = writer.into_inner()?;
        file.rewind()?;
        let mut hasher = Sha256::new();
        let size = io::copy(&mut file, &mut hasher)?;
        Ok(Self {
            file,
            size,
            digest: format!("sha256:{:x}", hasher.finalize()),
        })
    }

    pub(super) fn json(json: &Json) -> io::Result<Self> {
        Self::write(|writer| Ok(serde_json::to_writer(writer, json)?))
    }

    pub(super) fn read(&self) -> io::Result<impl Read> {
        (&self.file).seek(SeekFrom::Start(0))?;
        Ok(&self.file)
    }

    /// The blob's path in an OCI image layout.
    pub(super) fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }

    pub(super) fn descriptor(&self, media_type: &str) -> Json {
        json!({
            "mediaType": format!("application/vnd.oci.image.{media_type}"),
            "digest": self.digest,
            "size": self.size,
        })
    }
}

pub(super) struct Layer {
    pub(super) blob: Blob,
    /// The digest of the tar archive before compression.
    pub(super) diff_id: String,
}

impl Layer {
    pub(super) fn build(fill: impl FnOnce(&mut Archive) -> io::Result<()>) -> io::Result<Self> {
        let plain = Blob::write(|writer| Archive::write(writer, fill))?;
        let blob = Blob::write(|writer| {
            let mut gzip = GzEncoder::new(writer, Compression::fast());
            io::copy(&mut plain.read()?, &mut gzip)?;
            gzip.try_finish()
        })?;
        Ok(Self {
            blob,
            diff_id: plain.digest,
        })
    }

    pub(super) fn descriptor(&self) -> Json {
        let is_compressed = self.blob.digest != self.diff_id;
        let media_type = if is_compressed {
            "layer.v1.tar+gzip"
        } else {
            "layer.v1.tar"
        };
        self.blob.descriptor(media_type)
    }
}

/// A tar archive that records no time and no owner, so the same content gives the same bytes.
pub(super) struct Archive<'a>(Builder<&'a mut dyn Write>);

impl Archive<'_> {
    pub(super) fn write(
        writer: &mut dyn Write,
        fill: impl FnOnce(&mut Archive) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut archive = Archive(Builder::new(writer));
        fill(&mut archive)?;
        archive.0.finish()
    }

    pub(super) fn directory(&mut self, path: impl AsRef<Path>, mode: u32) -> io::Result<()> {
        let mut header = header(EntryType::Directory, mode, 0);
        self.0.append_data(&mut header, path, io::empty())
    }

    pub(super) fn text(&mut self, path: &str, text: &str) -> io::Result<()> {
        self.file(path, text.as_bytes())
    }

    pub(super) fn file(&mut self, path: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
        let mut header = header(EntryType::Regular, 0o644, content.len() as u64);
        self.0.append_data(&mut header, path, content)
    }

    pub(super) fn blob(&mut self, blob: &Blob) -> io::Result<()> {
        let mut header = header(EntryType::Regular, 0o644, blob.size);
        self.0.append_data(&mut header, blob.path(), blob.read()?)
    }

    pub(super) fn program(&mut self, path: impl AsRef<Path>, source: &Path) -> io::Result<()> {
        let copy = |file: File| {
            let mut header = header(EntryType::Regular, 0o755, file.metadata()?.len());
            self.0.append_data(&mut header, path, file)
        };
        File::open(source)
            .and_then(copy)
            .map_err(|error| file_error(source, error))
    }
}

/// `error`, with the file that it concerns.
pub(super) fn file_error(path: &Path, error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}

fn header(entry_type: EntryType, mode: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(entry_type);
    header.set_mode(mode);
    header.set_size(size);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
