//! Where an image is pushed to.

use std::{fmt, str::FromStr};

use ureq::http::uri::Authority;

use crate::http::is_loopback;

/// Such as `registry.example.org/team/provider:v1`.
#[derive(Clone, Debug)]
pub(super) struct Tag {
    pub(super) registry: Authority,
    pub(super) repository: String,
    pub(super) version: String,
}

impl Tag {
    /// The start of the registry's URLs. As with Docker, one on this machine speaks plain HTTP.
    pub(super) fn origin(&self) -> String {
        match self.registry.as_str() {
            "docker.io" | "index.docker.io" => "https://registry-1.docker.io".into(),
            registry if is_loopback(self.registry.host()) => format!("http://{registry}"),
            registry => format!("https://{registry}"),
        }
    }

    /// What `docker login` files the registry's credentials under.
    pub(super) fn login_key(&self) -> &str {
        match self.registry.as_str() {
            "docker.io" | "index.docker.io" => "https://index.docker.io/v1/",
            registry => registry,
        }
    }
}

impl FromStr for Tag {
    type Err = &'static str;

    /// Crossplane has no default registry or tag, so neither have we.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.contains('@') {
            return Err("give a tag, with no digest and no login");
        }
        let is_host = |first: &str| first.contains(['.', ':']) || first == "localhost";
        let (registry, rest) = text
            .split_once('/')
            .filter(|(first, _)| is_host(first))
            .ok_or("it must start with a registry, as in registry.example.org/provider:v0.1.0")?;
        let (repository, version) = rest
            .split_once(':')
            .ok_or("it must end with a tag, such as :v0.1.0")?;
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if !repository.split('/').all(is_word) || repository != repository.to_lowercase() {
            return Err("a repository has only lower-case letters, digits and . _ - /");
        }
        if !is_word(version) || version.len() > 128 {
            return Err("a tag has up to 128 letters, digits and . _ -");
        }
        Ok(Self {
            registry: registry
                .parse()
                .map_err(|_| "the registry is no host name")?,
            repository: repository.into(),
            version: version.into(),
        })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:{}", self.registry, self.repository, self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_registry_on_this_machine_is_reached_without_tls() {
        for (tag, origin) in [
            ("localhost:5000/a:v1", "http://localhost:5000"),
            ("[::1]:5000/a/b:v1", "http://[::1]:5000"),
            (
                "127.0.0.1.example.org/a:v1",
                "https://127.0.0.1.example.org",
            ),
            ("docker.io/team/a:v1", "https://registry-1.docker.io"),
        ] {
            assert_eq!(tag.parse::<Tag>().unwrap().origin(), origin);
        }
    }

    #[test]
    fn a_tag_names_its_registry_repository_and_version() {
        for (tag, problem) in [
            ("team/a:v1", "start with a registry"),
            ("r.example/a", "end with a tag"),
            ("r.example/A:v1", "lower-case"),
            ("r.example/a/../b:v1", "lower-case"),
            ("r.example/a:v1?x", "a tag has"),
            ("r.example/a@sha256:00", "no digest"),
            ("r .example/a:v1", "no host name"),
        ] {
            assert!(tag.parse::<Tag>().unwrap_err().contains(problem), "{tag}");
        }
    }
}
