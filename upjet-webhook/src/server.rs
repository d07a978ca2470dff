//! The HTTPS server.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::{
    body::{Body, Incoming},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use upjet_core::Catalog;

use crate::{
    certificate::Certificate,
    review::{Reviewer, Task},
};

const MIB: usize = 1 << 20;
/// A conversion review holds a whole list.
const MAX_CONVERSION_BYTES: usize = 64 * MIB;
/// An admission review holds two objects, and the API server takes none above 3 MiB.
const MAX_ADMISSION_BYTES: usize = 8 * MIB;
const MAX_CONNECTIONS: usize = 512;
/// The API server itself waits no longer for a webhook.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than the API server keeps an idle connection, so that this side never closes one while a
/// request is on its way.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Why the webhook server cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum WebhookError {
    #[error("cannot load the webhook certificate from {}", path.display())]
    #[non_exhaustive]
    Certificate {
        path: PathBuf,
        source: Box<dyn std::error::Error + Send + Sync>,
    },
    #[error("cannot serve webhooks on {address}")]
    #[non_exhaustive]
    Listen {
        address: SocketAddr,
        source: io::Error,
    },
}

/// A provider's conversion, mutating and validating webhooks.
pub struct Server {
    listener: TcpListener,
    certificate: Certificate,
    reviewer: Arc<Reviewer>,
}

impl Server {
    /// Listens on `address` with `tls.crt` and `tls.key` from `certs_dir`, which may be replaced at
    /// any time.
    ///
    /// If no kind needs a webhook, this touches neither and returns `None`.
    pub async fn bind(
        catalog: &Catalog,
        address: SocketAddr,
        certs_dir: &Path,
    ) -> Result<Option<Self>, WebhookError> {
        let Some(reviewer) = Reviewer::new(catalog) else {
            return Ok(None);
        };
        let certificate = Certificate::load(certs_dir).await?;
        let listener = TcpListener::bind(address)
            .await
            .map_err(|source| WebhookError::Listen { address, source })?;
        Ok(Some(Self {
            listener,
            certificate,
            reviewer: Arc::new(reviewer),
        }))
    }

    /// Answers reviews until `shutdown`, and then finishes those it has begun.
    pub async fn serve(mut self, shutdown: CancellationToken) {
        let mut connections = JoinSet::new();
        loop {
            let has_room = connections.len() < MAX_CONNECTIONS;
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(_) = connections.join_next() => {}
                accepted = self.listener.accept(), if has_room => match accepted {
                    Ok((stream, _)) => {
                        let tls = self.certificate.acceptor().await;
                        let reviewer = self.reviewer.clone();
                        let shutdown = shutdown.clone();
                        connections.spawn(serve_connection(stream, tls, reviewer, shutdown));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a webhook connection");
                        sleep(Duration::from_millis(100)).await;
                    }
                },
            }
        }
        drop(self.listener);
        let _ = timeout(REQUEST_TIMEOUT, connections.join_all()).await;
    }
}

async fn serve_connection(
    stream: TcpStream,
    tls: TlsAcceptor,
    reviewer: Arc<Reviewer>,
    shutdown: CancellationToken,
) {
    let _ = stream.set_nodelay(true);
    let stream = match shutdown
        .run_until_cancelled(timeout(REQUEST_TIMEOUT, tls.accept(stream)))
        .await
    {
        Some(Ok(Ok(stream))) => stream,
        Some(Ok(Err(error))) => return tracing::debug!(%error, "a webhook handshake failed"),
        _ => return,
    };
    let service = service_fn(|request| respond(request, reviewer.clone()));
    let mut builder = http1::Builder::new();
    builder
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if shutdown
        .run_until_cancelled(connection.as_mut())
        .await
        .is_none()
    {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}

async fn respond(
    request: Request<Incoming>,
    reviewer: Arc<Reviewer>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    const PLAIN_TEXT: &str = "text/plain; charset=utf-8";
    let answered = timeout(REQUEST_TIMEOUT, answer(request, reviewer)).await;
    let (status, media, body) = match answered {
        Ok(Ok(review)) => (StatusCode::OK, "application/json", review),
        Ok(Err((status, cause))) => (status, PLAIN_TEXT, cause),
        Err(_) => {
            let cause = format!("the review took more than {REQUEST_TIMEOUT:?}");
            (StatusCode::REQUEST_TIMEOUT, PLAIN_TEXT, cause)
        }
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, http::HeaderValue::from_static(media));
    Ok(response)
}

type Refusal = (StatusCode, String);

async fn answer(request: Request<Incoming>, reviewer: Arc<Reviewer>) -> Result<String, Refusal> {
    let (task, limit) = match request.uri().path() {
        "/convert" => (Task::Convert, MAX_CONVERSION_BYTES),
        "/mutate" => (Task::Mutate, MAX_ADMISSION_BYTES),
        "/validate" => (Task::Validate, MAX_ADMISSION_BYTES),
        _ => {
            return Err((
                StatusCode::NOT_FOUND,
                "the paths are /convert, /mutate and /validate".into(),
            ));
        }
    };
    if request.method() != Method::POST {
        return Err((
            StatusCode::METHOD_NOT_ALLOWED,
            "reviews are sent by POST".into(),
        ));
    }
    let body = read(request.into_body(), limit).await?;
    // Authors' code may block, and a long list takes a while.
    match spawn_blocking(move || reviewer.answer(task, &body)).await {
        Ok(answer) => answer.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string())),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, error.to_string())),
    }
}

async fn read(body: Incoming, limit: usize) -> Result<Bytes, Refusal> {
    let too_large = || {
        (
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("the review is larger than {} MiB", limit / MIB),
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err((
            StatusCode::BAD_REQUEST,
            format!("cannot read the review: {error}"),
        )),
    }
}
