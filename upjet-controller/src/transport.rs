//! Requests to the API server over a few HTTP/2 connections.
//!
//! kube's own client speaks HTTP/1.1, where each watch takes a connection with its socket, its TLS
//! handshake and its buffers. A provider has two watches for each of its kinds.

use std::{future::poll_fn, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use http::{Request, Response, Uri, uri::Scheme};
use http_body_util::{BodyExt, combinators::BoxBody};
use hyper::{
    body::{Bytes, Incoming},
    client::conn::http2::{self, SendRequest},
};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        self,
        connect::{Connection, HttpConnector},
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::{Body, ConfigExt, retry::RetryPolicy};
use parking_lot::Mutex;
use tokio::time::timeout;
use tower::{BoxError, ServiceBuilder, ServiceExt, retry::RetryLayer};
use upjet_core::Error;

/// kube-apiserver may allow only 100 requests on a connection, and a further one would wait for a
/// watch to end. A server that allows fewer says so.
const REQUESTS_PER_CONNECTION: usize = 90;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection that is silent for this long is pinged, and closed if it stays silent for as long
/// again. Otherwise every later request would go to a dead connection.
const PING_AFTER: Duration = Duration::from_secs(10);

type Connector = HttpsConnector<HttpConnector>;

struct Transport {
    connector: Connector,
    lines: Mutex<Lines>,
    /// For a server that does not offer HTTP/2.
    http1: legacy::Client<Connector, Body>,
}

struct Lines {
    all: Vec<Line>,
    /// How many requests each may carry. A new one does not know this in time.
    capacity: usize,
}

/// A connection that is open or being opened.
#[derive(Clone)]
struct Line {
    /// All requests wait for one attempt, which goes on if some of them give up.
    opened: Shared<BoxFuture<'static, Result<Opened, Arc<str>>>>,
    /// Each request holds a clone until its response has been read.
    users: Arc<()>,
}

#[derive(Clone)]
enum Opened {
    Http2 {
        sender: SendRequest<Body>,
        /// Tells how many requests the server allows at once.
        allowance: Arc<dyn Fn() -> Option<usize> + Send + Sync>,
    },
    OnlyHttp1,
}

/// A client for the cluster that `config` describes.
pub(crate) fn client(config: kube::Config) -> Result<kube::Client, Error> {
    if config.proxy_url.is_some() || config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
        return Ok(config.try_into()?);
    }
    let transport = Arc::new(Transport::new(&config)?);
    let retries = (config.default_retry).then(|| RetryLayer::new(RetryPolicy::server_retry()));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(retries)
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .service_fn(move |request| transport.clone().send(request));
    Ok(kube::Client::new(service, config.default_namespace))
}

impl Transport {
    fn new(config: &kube::Config) -> Result<Self, Error> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let tls = config.rustls_client_config()?;
        let builder = || -> Result<_, Error> {
            let builder = HttpsConnectorBuilder::new().with_tls_config(tls.clone());
            Ok(match config.tls_server_name.clone() {
                Some(name) => (builder.https_only())
                    .with_server_name_resolver(FixedServerNameResolver::new(name.try_into()?)),
                None => builder.https_only(),
            })
        };
        Ok(Self {
            connector: builder()?.enable_all_versions().wrap_connector(tcp.clone()),
            lines: Mutex::new(Lines {
                all: Vec::new(),
                capacity: REQUESTS_PER_CONNECTION,
            }),
            http1: legacy::Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .build(builder()?.enable_http1().wrap_connector(tcp)),
        })
    }

    async fn send(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<BoxBody<Bytes, hyper::Error>>, BoxError> {
        let mut retries = self.lines.lock().all.len();
        loop {
            let Line { opened, users } = self.line(request.uri());
            let Opened::Http2 { mut sender, .. } = opened.await.map_err(|why| why.to_string())?
            else {
                return Ok(self.http1.request(request).await?.map(BodyExt::boxed));
            };
            let mut error = match sender.try_send_request(request).await {
                Ok(response) => return Ok(response.map(|body| holding(users, body))),
                Err(error) => error,
            };
            // That a server has retired a connection shows only when it is next used.
            match error.take_message() {
                Some(unsent) if retries > 0 => request = unsent,
                _ => return Err(error.into_error().into()),
            }
            retries -= 1;
        }
    }

    /// The oldest line with room for a request, or else a new one.
    fn line(&self, server: &Uri) -> Line {
        let mut lines = self.lines.lock();
        lines.all.retain(|line| !line.is_broken());
        if let Some(allowed) = lines.all.iter().filter_map(Line::allowance).min() {
            lines.capacity = allowed.clamp(1, REQUESTS_PER_CONNECTION);
        }
        if let Some(line) = lines.all.iter().find(|it| it.requests() < lines.capacity) {
            return line.clone();
        }
        let line = Line::open(self.connector.clone(), server.clone());
        lines.all.push(line.clone());
        line
    }
}

impl Line {
    fn open(connector: Connector, server: Uri) -> Self {
        let opening = async {
            match timeout(CONNECT_TIMEOUT, handshake(connector, server)).await {
                Ok(opened) => opened.map_err(|error| describe(&*error).into()),
                Err(_) => Err(format!("no connection within {CONNECT_TIMEOUT:?}").into()),
            }
        };
        let opened = opening.boxed().shared();
        tokio::spawn(opened.clone());
        Self {
            opened,
            users: Arc::default(),
        }
    }

    fn is_broken(&self) -> bool {
        match self.opened.peek() {
            Some(Ok(Opened::Http2 { sender, .. })) => sender.is_closed(),
            Some(Err(_)) => true,
            Some(Ok(Opened::OnlyHttp1)) | None => false,
        }
    }

    fn allowance(&self) -> Option<usize> {
        match self.opened.peek()? {
            Ok(Opened::Http2 { allowance, .. }) => allowance(),
            _ => None,
        }
    }

    fn requests(&self) -> usize {
        Arc::strong_count(&self.users) - 1
    }
}

async fn handshake(connector: Connector, server: Uri) -> Result<Opened, BoxError> {
    let stream = connector.oneshot(server).await?;
    if !stream.connected().is_negotiated_h2() {
        return Ok(Opened::OnlyHttp1);
    }
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .timer(TokioTimer::new())
        .keep_alive_interval(PING_AFTER)
        .keep_alive_timeout(PING_AFTER)
        .handshake(stream)
        .await?;
    let connection = Arc::new(Mutex::new(connection));
    // The sender learns that the connection has ended only when that is dropped.
    let weak = Arc::downgrade(&connection);
    tokio::spawn(poll_fn(move |context| {
        connection.lock().poll_unpin(context)
    }));
    Ok(Opened::Http2 {
        sender,
        allowance: Arc::new(move || Some(weak.upgrade()?.lock().current_max_send_streams())),
    })
}

/// `body`, which counts among the `users` of its connection for as long as it lives.
fn holding(users: Arc<()>, body: Incoming) -> BoxBody<Bytes, hyper::Error> {
    body.map_frame(move |frame| {
        let _held = &users;
        frame
    })
    .boxed()
}

/// An error with its causes.
fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    Vec::from_iter(chain.map(ToString::to_string)).join(": ")
}
