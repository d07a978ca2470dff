//! A provider with no Terraform shape: its own `Connecter` and `ExternalClient` talk to an HTTP service.
//!
//! ```sh
//! cargo run --example http_provider -- service 8080    # the link shortener to manage, on 127.0.0.1
//! cargo run --example http_provider -- --install-crds  # the provider
//! ```
//!
//! ```yaml
//! apiVersion: links.example.org/v1beta1
//! kind: ProviderConfig
//! metadata: {name: default}
//! spec: {credentials: {source: None}, configuration: {endpoint: "http://127.0.0.1:8080"}}
//! ---
//! apiVersion: short.links.example.org/v1alpha1
//! kind: Link
//! metadata: {name: docs}
//! spec: {forProvider: {target: "https://example.org/docs"}}
//! ```

mod service;

use std::{process::ExitCode, time::Duration};

use http_body_util::BodyExt;
use hyper::{Method, Request, StatusCode};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use serde::Deserialize;
use upjet::{
    Connecter, Definition, Desired, Error, ExternalClient, Observation, Outcome, Result,
    Terraformed, Value, async_trait,
};

const TIMEOUT: Duration = Duration::from_secs(30);

/// A short link. The service assigns its code, which becomes the external name.
#[derive(Terraformed, Deserialize)]
#[upjet(group = "short")]
struct Link {
    /// Where it leads.
    target: String,
}

/// Holds what all reconciles share: here, the connection pool.
struct Links(Client<HttpConnector, String>);

struct LinkClient {
    http: Client<HttpConnector, String>,
    endpoint: String,
}

#[async_trait]
impl Connecter for Links {
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>> {
        let endpoint = desired.credentials.expose()["endpoint"].as_str();
        let endpoint =
            endpoint.ok_or_else(|| Error::new("the provider config must give an `endpoint`"))?;
        Ok(Box::new(LinkClient {
            http: self.0.clone(),
            endpoint: endpoint.into(),
        }))
    }
}

#[async_trait]
impl ExternalClient for LinkClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        if desired.external_name.is_none() {
            return Ok(Observation::absent());
        }
        let Some(target) = self.send(Method::GET, desired, String::new()).await? else {
            return Ok(Observation::absent());
        };
        let state = Value::object([("target", target.into())]);
        Ok(Observation::found(state).compare("target", desired.for_provider.get("target").clone()))
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        let code = self
            .send(Method::POST, desired, desired.parameters::<Link>()?.target)
            .await?;
        code.map(Outcome::named)
            .ok_or_else(|| Error::new("the endpoint is not a link service"))
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        self.send(Method::PUT, desired, desired.parameters::<Link>()?.target)
            .await
            .map(|_| Outcome::done())
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        self.send(Method::DELETE, desired, String::new())
            .await
            .map(drop)
    }
}

impl LinkClient {
    /// The body of the answer, or `None` for "not found".
    async fn send(
        &self,
        method: Method,
        desired: &Desired,
        body: String,
    ) -> Result<Option<String>> {
        let code = desired
            .external_name
            .as_deref()
            .filter(|_| method != Method::POST)
            .unwrap_or_default();
        if !code.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Error::new("the external name must be a link's code"));
        }
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/links/{code}", self.endpoint))
            .body(body)?;
        let answer = tokio::time::timeout(TIMEOUT, self.exchange(request)).await;
        match answer.map_err(uncertain)?? {
            (StatusCode::OK, body) => Ok(Some(body)),
            (StatusCode::NOT_FOUND, _) => Ok(None),
            (status, body) => Err(Error::new(format!("the service answered {status}: {body}"))),
        }
    }

    async fn exchange(&self, request: Request<String>) -> Result<(StatusCode, String)> {
        let response = self.http.request(request).await;
        let response = response.map_err(|error| {
            if error.is_connect() {
                error.into()
            } else {
                uncertain(error)
            }
        })?;
        let status = response.status();
        let body = response.collect().await.map_err(uncertain)?.to_bytes();
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }
}

/// A request that was sent may have taken effect, so a create must not simply be repeated.
fn uncertain(error: impl Into<Error>) -> Error {
    error.into().uncertain()
}

#[tokio::main]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    if let [_, command, port] = arguments.as_slice()
        && command == "service"
    {
        return upjet::program::exit_code(service::serve(port).await);
    }
    let links = Links(Client::builder(TokioExecutor::new()).build_http());
    Definition::new("provider-links", "links.example.org")
        .external::<Link>(links)
        .main()
        .await
}
