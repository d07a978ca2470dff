//! A provider with no Terraform shape: its own `Connecter` and `ExternalClient` talk to an HTTP
//! service.
//!
//! ```sh
//! cargo run --example http_provider -- service 8080    # the link shortener, on 127.0.0.1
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
        let Some(code) = &desired.external_name else {
            return Ok(Observation::absent());
        };
        let Some(target) = self.send(Method::GET, code, String::new()).await? else {
            return Ok(Observation::absent());
        };
        let state = Value::object([("target", target.into())]);
        Ok(Observation::found(state).compare("target", desired.for_provider.get("target").clone()))
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        let link: Link = desired.parameters().map_err(Error::nothing_created)?;
        match self.send(Method::POST, "", link.target).await? {
            Some(code) => Ok(Outcome::named(code)),
            None => Err(Error::new("the endpoint is not a link service").nothing_created()),
        }
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        let link: Link = desired.parameters()?;
        self.send(Method::PUT, code(desired)?, link.target).await?;
        Ok(Outcome::done())
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        self.send(Method::DELETE, code(desired)?, String::new())
            .await?;
        Ok(())
    }
}

impl LinkClient {
    /// The body of the answer, or `None` for "not found".
    ///
    /// An error is marked `nothing_created` only if the request was never sent, or was refused.
    /// After a timeout or a server error the link may exist, and must not be created again.
    async fn send(&self, method: Method, code: &str, body: String) -> Result<Option<String>> {
        if !code.chars().all(|c| c.is_ascii_alphanumeric()) {
            return Err(Error::new("the external name must be a link's code").do_not_retry());
        }
        let request = Request::builder()
            .method(method)
            .uri(format!("{}/links/{code}", self.endpoint))
            .body(body)
            .map_err(|error| Error::from(error).nothing_created())?;
        let (status, body) = tokio::time::timeout(TIMEOUT, self.exchange(request)).await??;
        let failure = || Error::new(format!("the service answered {status}: {body}"));
        match status {
            StatusCode::OK => Ok(Some(body)),
            StatusCode::NOT_FOUND => Ok(None),
            _ if status.is_client_error() => Err(failure().nothing_created()),
            _ => Err(failure()),
        }
    }

    async fn exchange(&self, request: Request<String>) -> Result<(StatusCode, String)> {
        let response = match self.http.request(request).await {
            Err(error) if error.is_connect() => return Err(Error::from(error).nothing_created()),
            response => response?,
        };
        let status = response.status();
        let body = response.collect().await?.to_bytes();
        Ok((status, String::from_utf8_lossy(&body).into_owned()))
    }
}

fn code(desired: &Desired) -> Result<&str> {
    let code = desired.external_name.as_deref();
    code.ok_or_else(|| Error::new("the link has no code yet"))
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
