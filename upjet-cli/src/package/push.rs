//! Pushes an image to an OCI registry. The tag is written last, so it never names half a package.

use std::time::Duration;

use upjet::{Error, Json, Result};
use ureq::{
    Agent, Body, SendBody,
    http::{Method, Request, Response, StatusCode},
};

use super::{
    blob::Blob,
    image::{Image, MANIFEST_TYPE},
    login,
    tag::Tag,
};
use crate::http;

const MAX_MESSAGE_CHARS: usize = 300;

/// One repository of a registry.
pub(super) struct Registry {
    agent: Agent,
    tag: Tag,
    authorization: Option<String>,
}

/// A blob as the body of a request, with its media type.
type Content<'a> = Option<(&'a Blob, &'a str)>;

impl Registry {
    /// Fails if the registry cannot be reached or refuses the login.
    pub(super) fn log_in(tag: Tag) -> Result<Self> {
        // A connection may not outlast the time that it takes to build the image.
        let config = http::config(tag.registry.host()).max_idle_age(Duration::from_secs(2));
        let mut registry = Self {
            agent: config.build().into(),
            tag,
            authorization: None,
        };
        let url = format!("{}/v2/", registry.tag.origin());
        let answer = registry.send(&Method::GET, &url, None);
        let checked = answer.and_then(|answer| registry.accepted(answer));
        checked.map_err(|error| registry.failure("", &error))?;
        Ok(registry)
    }

    /// Returns the name of the image with its digest.
    pub(super) fn push(mut self, image: &Image) -> Result<String> {
        let description = image.describe()?;
        let layers = image.layers().map(|layer| &layer.blob);
        for blob in layers.chain([&description.config]) {
            self.upload(blob).map_err(|error| {
                let step = format!("the tag is unchanged, as {} failed: ", blob.digest);
                self.failure(&step, &error)
            })?;
        }
        let url = self.url(&format!("manifests/{}", self.tag.version));
        let manifest = &description.manifest;
        let answer = self.send(&Method::PUT, &url, Some((manifest, MANIFEST_TYPE)));
        let tagged = answer.and_then(|answer| self.accepted(answer));
        tagged.map_err(|error| self.failure("the manifest failed: ", &error))?;
        Ok(format!("{}@{}", self.tag, manifest.digest))
    }

    fn upload(&mut self, blob: &Blob) -> Result<()> {
        let url = self.url(&format!("blobs/{}", blob.digest));
        if self.send(&Method::HEAD, &url, None)?.status().is_success() {
            return Ok(());
        }
        eprintln!(
            "pushing {} ({})",
            blob.digest,
            indicatif::DecimalBytes(blob.size)
        );
        let begun = self.send(&Method::POST, &self.url("blobs/uploads/"), None)?;
        let begun = self.accepted(begun)?;
        let location = header(&begun, "Location")
            .ok_or_else(|| Error::new("the registry did not say where to upload it"))?;
        let origin = if location.starts_with('/') {
            self.tag.origin()
        } else {
            String::new()
        };
        let separator = if location.contains('?') { '&' } else { '?' };
        let url = format!("{origin}{location}{separator}digest={}", blob.digest);
        let answer = self.send(&Method::PUT, &url, Some((blob, "application/octet-stream")))?;
        self.accepted(answer).map(drop)
    }

    /// Logs in when the registry asks, which it does again whenever a token has expired.
    fn send(&mut self, method: &Method, url: &str, content: Content) -> Result<Response<Body>> {
        let answer = self.send_once(method, url, content)?;
        match header(&answer, "WWW-Authenticate") {
            Some(challenge) if answer.status() == StatusCode::UNAUTHORIZED && self.is_own(url) => {
                self.authorization = Some(login::authorization(&self.agent, &self.tag, challenge)?);
                self.send_once(method, url, content)
            }
            _ => Ok(answer),
        }
    }

    fn send_once(&self, method: &Method, url: &str, content: Content) -> Result<Response<Body>> {
        let mut request = Request::builder().method(method).uri(url);
        if let Some(authorization) = self.authorization.as_ref().filter(|_| self.is_own(url)) {
            request = request.header("Authorization", authorization);
        }
        let Some((blob, media_type)) = content else {
            return Ok(match *method {
                // Registries want to be told that the body is empty.
                Method::POST => self.agent.run(request.body(&[][..])?),
                _ => self.agent.run(request.body(())?),
            }?);
        };
        let mut reader = blob.read()?;
        let request = request
            .header("Content-Type", media_type)
            .header("Content-Length", blob.size)
            .body(SendBody::from_reader(&mut reader))?;
        let limit = http::transfer_timeout(blob.size);
        let request = self.agent.configure_request(request);
        Ok(self
            .agent
            .run(request.timeout_global(Some(limit)).build())?)
    }

    /// An upload may be sent on to a storage service, which must not get the login.
    fn is_own(&self, url: &str) -> bool {
        http::is_same_origin(url, &self.tag.origin())
    }

    fn accepted(&self, mut answer: Response<Body>) -> Result<Response<Body>> {
        let status = answer.status();
        if status.is_success() {
            return Ok(answer);
        }
        let body = answer.body_mut().read_to_vec().unwrap_or_default();
        let body: Json = serde_json::from_slice(&body).unwrap_or_default();
        let mut problem = format!("the registry answered {status}");
        if let Some(message) = body["errors"][0]["message"].as_str() {
            problem.push_str(": ");
            problem.extend(message.chars().take(MAX_MESSAGE_CHARS));
        }
        Err(match status {
            StatusCode::UNAUTHORIZED => login::refused(&self.tag, &problem),
            _ => Error::new(problem),
        })
    }

    fn url(&self, path: &str) -> String {
        format!("{}/v2/{}/{path}", self.tag.origin(), self.tag.repository)
    }

    fn failure(&self, step: &str, error: &Error) -> Error {
        Error::new(format!("cannot push {}: {step}{error}", self.tag))
    }
}

fn header<'a>(answer: &'a Response<Body>, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}
