//! Serves `/metrics`, `/healthz` and `/readyz`.

use std::{convert::Infallible, io, sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::prometheus_text;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::Semaphore,
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{Options, RunError, engine::Engine};

const MAX_CONNECTIONS: usize = 256;
const CONNECTION_LIMIT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Purpose {
    Metrics,
    Probes,
}

/// The sockets, once they are bound.
pub(crate) struct Endpoints(Vec<(Purpose, TcpListener)>);

struct Site {
    purpose: Purpose,
    engine: Arc<Engine>,
    started: CancellationToken,
    /// A scrape reads every object, so they take turns.
    scraping: Semaphore,
}

impl Purpose {
    fn name(self) -> &'static str {
        if self == Self::Metrics {
            "metrics"
        } else {
            "probes"
        }
    }
}

impl Endpoints {
    pub(crate) async fn bind(options: &Options) -> Result<Self, RunError> {
        let metrics = listen(
            Purpose::Metrics,
            options.metrics_bind_address.as_deref(),
            ":8080",
        )
        .await?;
        let probes = listen(
            Purpose::Probes,
            options.health_probe_bind_addr.as_deref(),
            ":8081",
        )
        .await?;
        Ok(Self(metrics.into_iter().chain(probes).collect()))
    }

    /// Answers until `tasks` is dropped. The replica is ready from the time that `started` is cancelled.
    pub(crate) fn serve(
        self,
        engine: &Arc<Engine>,
        started: &CancellationToken,
        tasks: &mut JoinSet<()>,
    ) {
        for (purpose, listener) in self.0 {
            let site = Site {
                purpose,
                engine: engine.clone(),
                started: started.clone(),
                scraping: Semaphore::new(1),
            };
            tasks.spawn(Arc::new(site).accept(listener));
        }
    }
}

/// A default address may well be taken on a workstation, so only one that was asked for must work.
async fn listen(
    purpose: Purpose,
    asked: Option<&str>,
    default: &str,
) -> Result<Option<(Purpose, TcpListener)>, RunError> {
    let (what, asked) = (purpose.name(), asked.filter(|address| !address.is_empty()));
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
            Ok(Some((purpose, listener)))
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
    match address.strip_prefix(':').map(str::parse) {
        Some(Ok(port)) => {
            let everywhere = [
                std::net::Ipv6Addr::UNSPECIFIED.into(),
                std::net::Ipv4Addr::UNSPECIFIED.into(),
            ];
            TcpListener::bind(&everywhere.map(|host| std::net::SocketAddr::new(host, port))[..])
                .await
        }
        _ => TcpListener::bind(address).await,
    }
}

impl Site {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => {}
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                    Ok((stream, _)) => _ = connections.spawn(self.clone().converse(stream)),
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection for {}", self.purpose.name());
                        sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
    }

    async fn converse(self: Arc<Self>, stream: TcpStream) {
        let site = &*self;
        let service = service_fn(|request: http::Request<_>| async move {
            let (status, text) = site.answer(request.uri().path()).await;
            let mut response = Response::new(Full::<Bytes>::from(text));
            *response.status_mut() = status;
            response.headers_mut().insert(
                CONTENT_TYPE,
                http::HeaderValue::from_static(prometheus_text::CONTENT_TYPE),
            );
            Ok::<_, Infallible>(response)
        });
        let connection = http1::Builder::new()
            .keep_alive(false)
            .serve_connection(TokioIo::new(stream), service);
        _ = timeout(CONNECTION_LIMIT, connection).await;
    }

    async fn answer(&self, path: &str) -> (StatusCode, String) {
        let (status, text) = match (self.purpose, path) {
            (Purpose::Metrics, "/metrics") => return self.scrape().await,
            (Purpose::Probes, "/readyz") if self.engine.shutdown.is_cancelled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "shutting down")
            }
            (Purpose::Probes, "/readyz") if !self.started.is_cancelled() => {
                (StatusCode::SERVICE_UNAVAILABLE, "listing objects")
            }
            (Purpose::Probes, "/healthz" | "/readyz") => (StatusCode::OK, "ok"),
            _ => (StatusCode::NOT_FOUND, "not found"),
        };
        (status, text.into())
    }

    async fn scrape(&self) -> (StatusCode, String) {
        let (_turn, engine) = (self.scraping.acquire().await, self.engine.clone());
        match spawn_blocking(move || engine.scrape()).await {
            Ok(text) => (StatusCode::OK, text),
            Err(_) => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "cannot gather the metrics".into(),
            ),
        }
    }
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
            let outcome = listen(Purpose::Metrics, asked, default).await;
            assert_eq!(
                outcome.ok().map(|listener| listener.is_some()),
                listens,
                "{asked:?} or else {default}"
            );
        }
    }
}
