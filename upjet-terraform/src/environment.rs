//! The environment of a plugin process.
//!
//! It inherits very little, so that our own credentials never reach it by accident.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs::Permissions,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use tempfile::TempDir;
use upjet_core::{Error, Result};

use crate::PluginOptions;

/// A plugin refuses to serve without this value. It is public, and no credential.
const MAGIC_COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";
const ALWAYS_PASSED: &[&str] = &[
    "PATH",
    "TMPDIR",
    "TZ",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];
/// A socket's path can be 107 bytes long. Our directory and the plugin's file name take up to 31.
const LONGEST_TEMP_DIR: usize = 70;

/// A directory that only we can enter, for one process's socket and home.
pub(crate) fn private_dir() -> Result<TempDir> {
    let temp = env::temp_dir();
    // `|` separates the fields of the handshake line, so the path must not hold one.
    let fits = temp.is_absolute()
        && temp
            .to_str()
            .is_some_and(|dir| dir.len() <= LONGEST_TEMP_DIR && !dir.contains('|'));
    let parent = if fits { &temp } else { Path::new("/tmp") };
    let created = tempfile::Builder::new()
        .prefix("upjet-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir_in(parent);
    created.map_err(|error| {
        Error::new(format!(
            "cannot create a directory for its socket (see TMPDIR): {error}"
        ))
    })
}

/// The whole environment of a plugin process. `ours` is the environment of this process.
pub(crate) fn variables(
    binary: &Path,
    dir: &Path,
    certificate: &str,
    options: &PluginOptions,
    ours: impl Iterator<Item = (OsString, OsString)>,
) -> BTreeMap<OsString, OsString> {
    let pair = |(name, value): (&str, &OsStr)| (name.into(), value.to_owned());
    let provider_log = format!("TF_LOG_PROVIDER_{}", provider_name(binary));
    let defaults = [
        ("PATH", "/usr/local/bin:/usr/bin:/bin".as_ref()),
        ("HOME", dir.as_os_str()),
        ("TF_LOG_SDK", "off".as_ref()),
        (&provider_log, "off".as_ref()),
    ];
    let protocol = [
        ("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE.as_ref()),
        ("PLUGIN_PROTOCOL_VERSIONS", "5,6".as_ref()),
        ("PLUGIN_UNIX_SOCKET_DIR", dir.as_os_str()),
        ("PLUGIN_CLIENT_CERT", certificate.as_ref()),
    ];
    let mut variables = BTreeMap::from(defaults.map(pair));
    variables.extend(
        ours.filter(|(name, _)| name.to_str().is_some_and(|name| is_passed(name, options))),
    );
    variables.extend(options.env.iter().cloned());
    variables.extend(protocol.map(pair));
    variables
}

fn is_passed(name: &str, options: &PluginOptions) -> bool {
    let matches = |pattern: &String| match pattern.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => pattern == name,
    };
    ALWAYS_PASSED.contains(&name) || options.passed_env.iter().any(matches)
}

/// `GOOGLE_BETA` for `terraform-provider-google-beta_v7.0.0`.
fn provider_name(binary: &Path) -> String {
    let file = binary.file_name().unwrap_or_default().to_string_lossy();
    let name = file
        .trim_start_matches("terraform-provider-")
        .split('_')
        .next()
        .unwrap_or_default();
    name.to_uppercase().replace('-', "_")
}
