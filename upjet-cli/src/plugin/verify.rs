//! Checksums and signatures, in the forms that Terraform uses.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::Path,
};

use base64::{Engine as _, engine::general_purpose::STANDARD};
use pgp::{
    composed::{Deserializable, DetachedSignature, SignedPublicKey, SignedPublicSubKey},
    packet::SignatureType,
    types::KeyDetails,
};
use sha2::{Digest as _, Sha256};
use upjet::{Error, Result};

/// The fingerprint of that one of the armored `keys` which has made `signature` over `document`.
///
/// A key that has expired counts, because a release outlives it. One that is revoked does not.
pub(super) fn signer(document: &[u8], signature: &[u8], keys: &[String]) -> Result<String> {
    let (signature, _) = DetachedSignature::from_reader_single(signature)
        .map_err(|_| Error::new("the signature of the checksums is damaged"))?;
    let is_revoked = |subkey: &SignedPublicSubKey| {
        let mut types = subkey.signatures.iter().map(|it| it.typ());
        types.any(|it| it == Some(SignatureType::SubkeyRevocation))
    };
    let has_signed = |key: &SignedPublicKey| {
        let by_subkey = |subkey: &SignedPublicSubKey| {
            signature.verify(subkey, document).is_ok()
                && subkey.verify_bindings(&key.primary_key).is_ok()
                && !is_revoked(subkey)
        };
        key.details.revocation_signatures.is_empty()
            && (signature.verify(key, document).is_ok() || key.public_subkeys.iter().any(by_subkey))
    };
    let keys = keys
        .iter()
        .filter_map(|armor| SignedPublicKey::from_string(armor).ok());
    match keys.map(|(key, _)| key).find(has_signed) {
        Some(key) => Ok(key.fingerprint().to_string().to_uppercase()),
        None => Err(Error::new(
            "the signature of the checksums is wrong: no valid key of the provider has made it",
        )),
    }
}

/// The hash of each zip file in the output of `sha256sum`, by name.
pub(super) fn listed_archives(checksums: &[u8]) -> BTreeMap<String, String> {
    let entry = |line: &str| {
        let (digest, name) = line.split_once(' ')?;
        let name = name.trim_start_matches([' ', '*']);
        name.ends_with(".zip")
            .then(|| (name.to_owned(), archive_hash(digest)))
    };
    String::from_utf8_lossy(checksums)
        .lines()
        .filter_map(entry)
        .collect()
}

/// The `zh:` hash of a zip file with this SHA-256 in hexadecimal.
pub(super) fn archive_hash(digest: &str) -> String {
    format!("zh:{}", digest.to_ascii_lowercase())
}

/// The `h1:` hash of an unpacked package, which is Go's hash of a folder.
pub(super) fn content_hash(folder: &Path) -> Result<String> {
    let mut files = BTreeMap::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let name = entry.path().strip_prefix(folder)?.display().to_string();
            files.insert(name, sha256(File::open(entry.path())?)?);
        }
    }
    let mut summary = Sha256::new();
    for (name, digest) in files {
        summary.update(format!("{digest}  {name}\n"));
    }
    Ok(format!("h1:{}", STANDARD.encode(summary.finalize())))
}

/// In hexadecimal.
pub(super) fn sha256(mut content: impl Read) -> io::Result<String> {
    let mut digest = Sha256::new();
    io::copy(&mut content, &mut digest)?;
    Ok(format!("{:x}", digest.finalize()))
}
