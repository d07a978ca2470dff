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
/// How the big clouds and Kubernetes give a pod its identity. Without them, a plugin would fall
/// back on that of the node.
const POD_IDENTITY: &[&str] = &[
    "ALIBABA_CLOUD_*",
    "ALICLOUD_*",
    "ARM_*",
    "AWS_*",
    "AZURE_*",
    "CLOUDSDK_*",
    "GCE_METADATA_*",
    "GOOGLE_*",
    "IDENTITY_ENDPOINT",
    "IDENTITY_HEADER",
    "KUBERNETES_SERVICE_HOST",
    "KUBERNETES_SERVICE_PORT",
    "MSI_ENDPOINT",
    "MSI_SECRET",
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

/// What decides the environment of one process, apart from its directory.
#[derive(Clone, Copy)]
pub(crate) struct Environment<'a> {
    pub(crate) options: &'a PluginOptions,
    pub(crate) has_pod_identity: bool,
    pub(crate) tuning: Tuning,
}

/// What the plugin's Go runtime should save. `docs/performance.md` has the figures.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tuning {
    /// For a plugin whose size is not known yet.
    Nothing,
    /// For a small plugin, whose calls are so short that waking a second core costs a fifth of them.
    OneCore,
    /// For a large plugin that soon ends: it collects garbage rarely, and on no second core.
    Cpu,
    /// For a large plugin that stays: most of its heap is schemas, and never becomes garbage.
    Memory,
}

impl Tuning {
    fn variables(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Nothing => &[],
            Self::OneCore => &[("GOMAXPROCS", "1")],
            Self::Cpu => &[("GOGC", "200"), ("GOMAXPROCS", "1")],
            Self::Memory => &[("GOGC", "25")],
        }
    }
}

impl Environment<'_> {
    /// The whole environment. `ours` is that of this process.
    pub(crate) fn variables(
        self,
        binary: &Path,
        dir: &Path,
        certificate: &str,
        ours: impl Iterator<Item = (OsString, OsString)>,
    ) -> BTreeMap<OsString, OsString> {
        let pair = |(name, value): (&str, &OsStr)| (name.into(), value.to_owned());
        let provider_log = format!("TF_LOG_PROVIDER_{}", provider_name(binary));
        let level = self.options.log.to_string();
        let defaults = [
            ("PATH", "/usr/local/bin:/usr/bin:/bin".as_ref()),
            ("HOME", dir.as_os_str()),
            ("TF_LOG_SDK", level.as_ref()),
            (&provider_log, level.as_ref()),
        ];
        let protocol = [
            ("TF_PLUGIN_MAGIC_COOKIE", MAGIC_COOKIE.as_ref()),
            ("PLUGIN_PROTOCOL_VERSIONS", "5,6".as_ref()),
            ("PLUGIN_UNIX_SOCKET_DIR", dir.as_os_str()),
            ("PLUGIN_CLIENT_CERT", certificate.as_ref()),
        ];
        let mut variables = BTreeMap::from(defaults.map(pair));
        let tuning = self.tuning.variables().iter();
        variables.extend(tuning.map(|(name, value)| (name.into(), value.into())));
        variables.extend(ours.filter(|(name, _)| name.to_str().is_some_and(|it| self.passes(it))));
        variables.extend(self.options.env.iter().cloned());
        variables.extend(protocol.map(pair));
        variables
    }

    fn passes(self, name: &str) -> bool {
        let matches = |pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => pattern == name,
        };
        ALWAYS_PASSED.contains(&name)
            || self.options.passed_env.iter().any(|it| matches(it))
            || (self.has_pod_identity && POD_IDENTITY.iter().any(|it| matches(it)))
    }
}

/// The values of those of `variables` whose names say that they are secret.
pub(crate) fn secrets(variables: &BTreeMap<OsString, OsString>) -> impl Iterator<Item = &str> {
    let is_secret = |name: &str| {
        let words = ["CREDENTIALS", "HEADER", "KEY", "PASS", "SECRET", "TOKEN"];
        words.iter().any(|word| name.contains(word))
    };
    let secrets = variables
        .iter()
        .filter(move |(name, _)| name.to_str().is_some_and(is_secret));
    secrets.filter_map(|(_, value)| value.to_str())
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
