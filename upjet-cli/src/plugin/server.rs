//! Requests to a registry or a network mirror, and to the places that it points to.

use std::{
    env,
    fs::File,
    io::{self, Read},
    path::PathBuf,
};

use indicatif::{ProgressBar, ProgressStyle};
use iri_string::types::{UriAbsoluteStr, UriReferenceStr};
use serde::de::DeserializeOwned;
use upjet::{Error, Json, Result, yaml};
use ureq::{
    Agent, Body,
    http::{Response, StatusCode, Uri},
};

use crate::http::{self, REQUEST_TIMEOUT};

const MAX_DOCUMENT_BYTES: u64 = 16 << 20;
const MAX_ARCHIVE_BYTES: u64 = 1 << 30;

pub(super) struct Server {
    /// The URL that the user has named, or that a registry's host has. It ends in a slash.
    pub(super) base: String,
    /// The host and port that the token is filed under.
    login: String,
    token: Option<String>,
    /// It is on this machine, so it may speak plain HTTP and point to others that do.
    is_local: bool,
}

impl Server {
    pub(super) fn new(base: &str) -> Result<Self> {
        let authority = base
            .parse::<Uri>()
            .ok()
            .and_then(|it| it.authority().cloned());
        let authority = authority.filter(|it| !it.as_str().contains('@')).ok_or_else(|| {
            Error::new("a mirror is a URL with no login, such as https://mirror.example.org/providers/")
        })?;
        Ok(Self {
            base: format!("{}/", base.trim_end_matches('/')),
            token: token(authority.as_str())?,
            login: authority.to_string(),
            is_local: http::is_loopback(authority.host()),
        })
    }

    /// Goes on at `base`, to which the server has referred us. It gets the same token.
    pub(super) fn referred_to(self, base: &str) -> Self {
        let base = format!("{}/", base.trim_end_matches('/'));
        Self { base, ..self }
    }

    /// `None` if there is no such document.
    pub(super) fn json<T: DeserializeOwned>(&self, url: &str) -> Result<Option<T>> {
        let parse = |bytes: Vec<u8>| {
            let parsed = serde_json::from_slice(&bytes);
            parsed.map_err(|error| failure(url, format!("the answer is not as expected: {error}")))
        };
        self.bytes(url)?.map(parse).transpose()
    }

    /// `None` if there is no such document.
    pub(super) fn bytes(&self, url: &str) -> Result<Option<Vec<u8>>> {
        let read = |mut answer: Response<Body>| {
            let body = answer.body_mut().with_config().limit(MAX_DOCUMENT_BYTES);
            body.read_to_vec().map_err(|error| failure(url, error))
        };
        self.get(url, REQUEST_TIMEOUT)?.map(read).transpose()
    }

    /// Writes an archive to `file`, with a progress bar if stderr is a terminal.
    pub(super) fn download(&self, url: &str, file: &mut File) -> Result<()> {
        let answer = self.get(url, http::transfer_timeout(MAX_ARCHIVE_BYTES))?;
        let body = answer
            .ok_or_else(|| failure(url, "it is not there"))?
            .into_body();
        let too_large = || {
            failure(
                url,
                format!("it is larger than {} GiB", MAX_ARCHIVE_BYTES >> 30),
            )
        };
        if body.content_length() > Some(MAX_ARCHIVE_BYTES) {
            return Err(too_large());
        }
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let bar = body
            .content_length()
            .map_or_else(ProgressBar::no_length, ProgressBar::new);
        let bar = bar.with_style(style);
        let mut reader = bar.wrap_read(body.into_reader().take(MAX_ARCHIVE_BYTES + 1));
        let copied = io::copy(&mut reader, file);
        bar.finish_and_clear();
        if copied.map_err(|error| failure(url, error))? > MAX_ARCHIVE_BYTES {
            return Err(too_large());
        }
        Ok(())
    }

    fn get(&self, url: &str, limit: std::time::Duration) -> Result<Option<Response<Body>>> {
        let uri: Uri = url.parse().map_err(|error| failure(url, error))?;
        let host = uri.host().unwrap_or_default();
        let allows_http = self.is_local && http::is_loopback(host);
        if uri.scheme_str() != Some("https") && !allows_http {
            return Err(failure(
                url,
                "only a server on this machine may do without HTTPS",
            ));
        }
        let config = http::config(host).https_only(!allows_http);
        let agent = Agent::from(config.timeout_global(Some(limit)).build());
        let mut request = agent.get(uri);
        let is_own = http::is_same_origin(url, &self.base);
        if let Some(token) = self.token.as_ref().filter(|_| is_own) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let answer = request.call().map_err(|error| failure(url, error))?;
        match answer.status() {
            status if status.is_success() => Ok(Some(answer)),
            StatusCode::NOT_FOUND => Ok(None),
            status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) if is_own => {
                let variable = token_variable(&self.login);
                let advice = match self.token {
                    Some(_) => "it does not accept the token".into(),
                    None => format!("set {variable}, or run `tofu login {}`", self.login),
                };
                Err(failure(
                    url,
                    format!("the server answered {status}; {advice}"),
                ))
            }
            status => Err(failure(url, format!("the server answered {status}"))),
        }
    }
}

/// The URL that `link` stands for in the document at `base`.
pub(super) fn resolve(base: &str, link: &str) -> Result<String> {
    let link = UriReferenceStr::new(link).map_err(|_| failure(base, "it holds an invalid URL"))?;
    Ok(link.resolve_against(UriAbsoluteStr::new(base)?).to_string())
}

/// A query is left out, because that of a signed link is a secret.
pub(super) fn failure(url: &str, cause: impl std::fmt::Display) -> Error {
    let url = url.split('?').next().unwrap_or_default();
    Error::new(format!("cannot get {url}: {cause}"))
}

/// The token for `host`, from where Terraform and OpenTofu take it.
fn token(host: &str) -> Result<Option<String>> {
    let variables = [
        token_variable(host),
        format!("TF_TOKEN_{}", host.replace('.', "_")),
    ];
    if let Some(token) = variables.iter().find_map(|name| env::var(name).ok()) {
        return Ok(Some(token.trim().into()));
    }
    let home = env::home_dir().unwrap_or_default();
    let configs = env::var_os("XDG_CONFIG_HOME").map_or(home.join(".config"), PathBuf::from);
    for folder in [home.join(".terraform.d"), configs.join("opentofu")] {
        let file = folder.join("credentials.tfrc.json");
        if file.exists()
            && let Some(logins) = yaml::read::<Json>(&file, 1)?.first()
            && let Some(token) = logins["credentials"][host]["token"].as_str()
        {
            return Ok(Some(token.into()));
        }
    }
    Ok(None)
}

fn token_variable(host: &str) -> String {
    format!(
        "TF_TOKEN_{}",
        host.replace('-', "__").replace(['.', ':'], "_")
    )
}
