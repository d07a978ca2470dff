//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::{
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::{Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};

use crate::{error::RunError, faults::Faults};

const MAX_CONNECTIONS: usize = 256;
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);

/// How the controller stands, which the probes tell.
#[derive(Clone, Default)]
pub(crate) struct Health {
    phase: Arc<Mutex<Phase>>,
    pub faults: Faults,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Phase {
    #[default]
    Listing,
    Serving,
    ShuttingDown,
    /// A background task has died.
    Failed,
}

/// A bound socket, and what it is to serve.
pub(crate) struct Server {
    what: &'static str,
    listener: TcpListener,
    routes: Router,
}

struct Scraper {
    scrape: Box<dyn Fn() -> String + Send + Sync>,
    /// A scrape reads every object, so they take turns.
    turn: Semaphore,
}

impl Health {
    pub(crate) fn set(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    fn liveness(&self) -> (StatusCode, &'static str) {
        match *self.phase.lock() {
            Phase::Failed => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "a background task has died",
            ),
            Phase::Listing | Phase::Serving | Phase::ShuttingDown => (StatusCode::OK, "ok"),
        }
    }

    fn readiness(&self) -> (StatusCode, String) {
        let obstacle = match *self.phase.lock() {
            Phase::Serving => self.faults.summary(),
            Phase::Listing => Some("listing objects".into()),
            Phase::ShuttingDown | Phase::Failed => Some("shutting down".into()),
        };
        match obstacle {
            None => (StatusCode::OK, "ok".into()),
            Some(obstacle) => (StatusCode::SERVICE_UNAVAILABLE, obstacle),
        }
    }
}

impl Server {
    /// `None` if probes are turned off.
    pub(crate) async fn probes(
        address: Option<&str>,
        health: Health,
    ) -> Result<Option<Self>, RunError> {
        let routes = Router::new()
            .route(
                "/healthz",
                get(async |State(health): State<Health>| health.liveness()),
            )
            .route(
                "/readyz",
                get(async |State(health): State<Health>| health.readiness()),
            )
            .with_state(health);
        let what = "probes";
        Ok(listen(what, address, ":8081").await?.map(|listener| Self {
            what,
            listener,
            routes,
        }))
    }

    /// `None` if metrics are turned off.
    pub(crate) async fn metrics(
        address: Option<&str>,
        scrape: impl Fn() -> String + Send + Sync + 'static,
    ) -> Result<Option<Self>, RunError> {
        let scraper = Arc::new(Scraper {
            scrape: Box::new(scrape),
            turn: Semaphore::new(1),
        });
        let routes = Router::new()
            .route("/metrics", get(answer_scrape))
            .with_state(scraper);
        let what = "metrics";
        Ok(listen(what, address, ":8080").await?.map(|listener| Self {
            what,
            listener,
            routes,
        }))
    }

    /// Answers until it is dropped. `axum::serve` would bound neither the number of connections nor
    /// their age.
    pub(crate) async fn run(self) {
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                Some(_) = connections.join_next() => continue,
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
            };
            match accepted {
                Ok((stream, _)) => {
                    let service = TowerToHyperService::new(self.routes.clone());
                    let connection = http1::Builder::new()
                        .keep_alive(false)
                        .serve_connection(TokioIo::new(stream), service);
                    connections.spawn(timeout(CONNECTION_LIMIT, connection));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection for {}", self.what);
                    sleep(Duration::from_secs(1)).await;
                }
            }
        }
    }
}

async fn answer_scrape(
    State(scraper): State<Arc<Scraper>>,
) -> Result<impl IntoResponse, StatusCode> {
    let _turn = scraper.turn.acquire().await;
    let scraping = scraper.clone();
    let text = spawn_blocking(move || (scraping.scrape)()).await;
    let text = text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text))
}

/// A default address may well be taken on a workstation, so only one that was asked for must work.
async fn listen(
    what: &'static str,
    asked: Option<&str>,
    default: &str,
) -> Result<Option<TcpListener>, RunError> {
    let asked = asked.filter(|address| !address.is_empty());
    let address = asked.unwrap_or(default);
    if address == "0" {
        return Ok(None);
    }
    match bind(address)
        .await
        .and_then(|listener| Ok((listener.local_addr()?, listener)))
    {
        Ok((address, listener)) => {
            tracing::info!(%address, "listening for {what}");
            Ok(Some(listener))
        }
        Err(error) if asked.is_none() => {
            tracing::warn!(%error, address, "running without {what}");
            Ok(None)
        }
        Err(error) => Err(RunError::Listen {
            what,
            address: address.into(),
            cause: error.to_string(),
        }),
    }
}

/// An address without a host means every interface, as in Go.
async fn bind(address: &str) -> io::Result<TcpListener> {
    let Some(Ok(port)) = address.strip_prefix(':').map(str::parse) else {
        return TcpListener::bind(address).await;
    };
    let everywhere = [
        SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)),
        SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)),
    ];
    TcpListener::bind(&everywhere[..]).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_an_address_that_was_asked_for_must_be_free() {
        let occupant = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let taken = occupant.local_addr().unwrap().to_string();
        for (asked, default, listens) in [
            (None, "127.0.0.1:0", Some(true)),
            (None, &*taken, Some(false)),
            (Some(""), "127.0.0.1:0", Some(true)),
            (Some("0"), "127.0.0.1:0", Some(false)),
            (Some(":0"), &*taken, Some(true)),
            (Some(&*taken), "127.0.0.1:0", None),
            (Some("8080"), "127.0.0.1:0", None),
        ] {
            let outcome = listen("metrics", asked, default).await;
            assert_eq!(
                outcome.ok().map(|listener| listener.is_some()),
                listens,
                "{asked:?} or else {default}"
            );
        }
    }
}
