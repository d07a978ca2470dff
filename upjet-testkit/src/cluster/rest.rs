//! Untyped requests, and the URL of an object of any kind.

use std::{collections::HashMap, ops::ControlFlow, time::Duration};

use http::{Method, header::CONTENT_TYPE};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::Cluster;
use crate::{Error, Result, TIMEOUT, error::Context, wait::poll};

pub(super) const JSON: &str = "application/json";

/// Discovery lags behind a new CRD, which the controller under test may still be installing.
const DISCOVERY_LIMIT: Duration = Duration::from_secs(60);

/// What discovery has told us, by API version and kind.
pub(super) type Kinds = Mutex<HashMap<(String, String), Kind>>;

#[derive(Clone, Deserialize)]
pub(super) struct Kind {
    #[serde(rename = "name")]
    plural: String,
    namespaced: bool,
}

/// Where an object lives.
pub(super) struct Location {
    pub namespace: Option<String>,
    pub collection: String,
}

impl Location {
    pub(super) fn path_of(&self, object: &Value) -> Result<String> {
        Ok(format!(
            "{}/{}",
            self.collection,
            required(object, "/metadata/name")?
        ))
    }
}

/// One client, for the length of one of [`Cluster`]'s methods.
pub(super) struct Rest<'a> {
    client: kube::Client,
    kinds: &'a Kinds,
}

impl Cluster {
    pub(super) fn rest(&self) -> Rest<'_> {
        Rest {
            client: self.client(),
            kinds: &self.kinds,
        }
    }
}

impl Rest<'_> {
    pub(super) async fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, JSON, None).await
    }

    pub(super) async fn find(&self, path: &str) -> Result<Option<Value>> {
        tolerate(404, self.get(path).await)
    }

    pub(super) async fn send(
        &self,
        method: Method,
        path: &str,
        media: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(path)
            .header(CONTENT_TYPE, media);
        let answer = self
            .text(
                request,
                body.map(Value::to_string).unwrap_or_default().into_bytes(),
            )
            .await?;
        serde_json::from_str(&answer).cannot(format_args!("read the answer from {path}"))
    }

    pub(super) async fn text(
        &self,
        request: http::request::Builder,
        body: Vec<u8>,
    ) -> Result<String> {
        let request = request.body(body).cannot("build a Kubernetes request")?;
        let action = format!("{} {}", request.method(), request.uri());
        match tokio::time::timeout(TIMEOUT, self.client.request_text(request))
            .await
            .cannot(&action)?
        {
            Err(kube::Error::Api(status)) => Err(Error::Refused {
                request: action,
                code: status.code,
                message: status.message,
            }),
            outcome => outcome.cannot(action),
        }
    }

    pub(super) async fn path_of(&self, object: &Value) -> Result<String> {
        self.locate(object).await?.path_of(object)
    }

    pub(super) async fn locate(&self, object: &Value) -> Result<Location> {
        let api_version = required(object, "/apiVersion")?;
        let root = format!(
            "/{}/{api_version}",
            if api_version.contains('/') {
                "apis"
            } else {
                "api"
            }
        );
        let kind = self.discover(&root, required(object, "/kind")?).await?;
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .filter(|name| !name.is_empty())
            .unwrap_or("default");
        let namespace = kind.namespaced.then(|| namespace.to_owned());
        let scope = namespace
            .as_ref()
            .map(|name| format!("/namespaces/{name}"))
            .unwrap_or_default();
        Ok(Location {
            namespace,
            collection: format!("{root}{scope}/{}", kind.plural),
        })
    }

    async fn discover(&self, root: &str, kind: &str) -> Result<Kind> {
        let key = (root.to_owned(), kind.to_owned());
        if let Some(known) = self.kinds.lock().get(&key) {
            return Ok(known.clone());
        }
        let is_subresource = |entry: &Value| {
            entry["name"]
                .as_str()
                .is_some_and(|name| name.contains('/'))
        };
        let found = poll(
            DISCOVERY_LIMIT,
            &format!("{root} to serve {kind}"),
            || async {
                let served = self.find(root).await?.unwrap_or_default();
                let mut entries = served["resources"].as_array().into_iter().flatten();
                Ok(
                    match entries.find(|entry| entry["kind"] == kind && !is_subresource(entry)) {
                        Some(entry) => {
                            ControlFlow::Break(Kind::deserialize(entry).cannot("read discovery")?)
                        }
                        None => {
                            ControlFlow::Continue("no such kind; is its CRD installed?".to_owned())
                        }
                    },
                )
            },
        )
        .await?;
        self.kinds.lock().insert(key, found.clone());
        Ok(found)
    }
}

/// Turns a refusal with `code` into `None`.
pub(super) fn tolerate<T>(code: u16, outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.code() == Some(code) => Ok(None),
        outcome => outcome.map(Some),
    }
}

pub(super) fn required<'a>(object: &'a Value, pointer: &str) -> Result<&'a str> {
    let text = object
        .pointer(pointer)
        .and_then(Value::as_str)
        .filter(|text| !text.is_empty());
    text.ok_or_else(|| format!("it has no {}", pointer[1..].replace('/', ".")))
        .cannot("address the object")
}
