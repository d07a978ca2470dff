//! A plugin's source address.

use std::{fmt, str::FromStr};

use upjet::Error;
use ureq::http::uri::Authority;

/// The registry of a source that names none.
pub(super) const DEFAULT_HOST: &str = "registry.opentofu.org";

/// Such as `hashicorp/aws` or `registry.example.org/team/db`, in lower case. Each part is safe in a
/// path and in a URL.
#[derive(Clone, Debug)]
pub(super) struct Address {
    pub(super) host: Option<Authority>,
    pub(super) namespace: String,
    pub(super) name: String,
}

impl Address {
    /// The registry, with its port if it has one.
    pub(super) fn registry(&self) -> &str {
        self.host.as_ref().map_or(DEFAULT_HOST, Authority::as_str)
    }
}

impl FromStr for Address {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let is_made_of = |part: &str, signs: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let lower = text.to_ascii_lowercase();
        let parts: Vec<_> = lower.split('/').collect();
        match parts.split_last_chunk() {
            Some((host @ ([] | [_]), [namespace, name]))
                if host.iter().all(|host| is_made_of(host, ".:-"))
                    && is_made_of(namespace, "-_")
                    && is_made_of(name, "-") =>
            {
                Ok(Self {
                    host: host.first().map(|host| host.parse()).transpose()?,
                    namespace: (*namespace).into(),
                    name: (*name).into(),
                })
            }
            _ => Err(Error::new(format!(
                "{text:?} is not a provider source; write namespace/type or host/namespace/type, \
                 such as hashicorp/aws"
            ))),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.registry(), self.namespace, self.name)
    }
}
