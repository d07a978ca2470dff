//! One gRPC connection to a plugin.
//!
//! It never reconnects or retries: a new process would not be configured, and a repeated Apply
//! would create a second resource.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use futures::{StreamExt, TryStreamExt};
use http::{Uri, uri::PathAndQuery};
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Status, body::Body, client::Grpc};
use tonic_prost::ProstCodec;
use upjet_core::{Error, Result};

use crate::{
    process::Process,
    wire::{ApplyRequest, ApplyResponse, HealthRequest, Method, Protocol},
};

/// The limit that plugins set themselves.
const LARGEST_MESSAGE: usize = 256 << 20;
/// The limit on Stop and Shutdown, which a healthy plugin answers at once.
const CONTROL_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection, and the process behind it if we started that.
pub(crate) struct Connection {
    protocol: Protocol,
    sender: SendRequest<Body>,
    process: Option<Process>,
    /// The peer has closed the connection.
    lost: CancellationToken,
    /// We have given up on the connection.
    abandoned: CancellationToken,
    applies: AtomicUsize,
    interrupted: AtomicBool,
    /// We have ended a process that did nothing wrong.
    dismissed: AtomicBool,
}

/// Counts one running Apply.
struct Applying<'a>(&'a AtomicUsize);

impl Connection {
    pub(crate) async fn open(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        protocol: Protocol,
        process: Option<Process>,
    ) -> Result<Self> {
        let (sender, driver) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        let lost = CancellationToken::new();
        let abandoned = CancellationToken::new();
        let on_end = lost.clone().drop_guard();
        let drive = async move {
            let _on_end = on_end;
            driver.await
        };
        tokio::spawn(abandoned.clone().run_until_cancelled_owned(drive));
        let discard = discard_stdio(sender.clone(), protocol);
        tokio::spawn(abandoned.clone().run_until_cancelled_owned(discard));
        Ok(Self {
            protocol,
            sender,
            process,
            lost,
            abandoned,
            applies: 0.into(),
            interrupted: false.into(),
            dismissed: false.into(),
        })
    }

    pub(crate) fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub(crate) fn process(&self) -> Option<&Process> {
        self.process.as_ref()
    }

    pub(crate) fn pid(&self) -> Option<u32> {
        self.process().map(Process::pid)
    }

    pub(crate) fn is_open(&self) -> bool {
        !self.sender.is_closed() && !self.process().is_some_and(Process::has_ended)
    }

    /// Whether the process has died, or hung and was killed.
    pub(crate) fn has_crashed(&self) -> bool {
        !self.is_open() && !self.dismissed.load(Ordering::Relaxed)
    }

    /// Notes that the end of the process, which is about to come, is no crash.
    pub(crate) fn dismiss(&self) {
        self.dismissed.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn lost(&self) {
        self.lost.cancelled().await;
    }

    pub(crate) fn is_applying(&self) -> bool {
        self.applies.load(Ordering::Relaxed) > 0
    }

    pub(crate) fn was_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    /// Makes a call. An error is uncertain, because the plugin may have acted without replying.
    pub(crate) async fn call<R: Message + Default + 'static>(
        &self,
        method: Method,
        request: impl Message + 'static,
    ) -> Result<R> {
        match self.send(method, request).await {
            Ok(reply) => Ok(reply),
            Err(status) => Err(self.explain(status).await.uncertain()),
        }
    }

    /// Makes a call that older plugins do not implement. They count as giving an empty response.
    pub(crate) async fn call_if_implemented<R: Message + Default + 'static>(
        &self,
        method: Method,
    ) -> Result<R> {
        match self.send(method, ()).await {
            Ok(reply) => Ok(reply),
            Err(status) if status.code() == Code::Unimplemented => Ok(R::default()),
            Err(status) => Err(self.explain(status).await),
        }
    }

    /// Makes a call whose answer is a stream, and takes at most `limit` of its messages.
    pub(crate) async fn stream<R: Message + Default + 'static>(
        &self,
        method: Method,
        request: impl Message + 'static,
        limit: usize,
    ) -> Result<Vec<R>> {
        let mut sender = self.sender.clone();
        let mut client = client(tower::service_fn(move |request| {
            sender.send_request(request)
        }));
        let receiving = async {
            let (request, path) = (Request::new(request), path(method, self.protocol));
            let reply = client.server_streaming(request, path, ProstCodec::default());
            let messages = reply.await?.into_inner();
            messages.take(limit).try_collect().await
        };
        match receiving.await {
            Ok(messages) => Ok(messages),
            Err(status) => Err(self.explain(status).await),
        }
    }

    /// Sends an Apply. A failure is uncertain, unless the connection was already closed.
    pub(crate) async fn apply(&self, request: ApplyRequest) -> Result<ApplyResponse> {
        if !self.is_open() {
            let status = Status::unavailable("the connection is closed");
            return Err(self.explain(status).await);
        }
        self.applies.fetch_add(1, Ordering::Relaxed);
        let _applying = Applying(&self.applies);
        self.call(Method::APPLY, request).await
    }

    /// Waits for the answer to a health check. Any answer shows that the plugin is serving.
    pub(crate) async fn ping(&self) {
        let request = HealthRequest {
            service: "plugin".to_owned(),
        };
        let _ = self.send::<()>(Method::HEALTH, request).await;
    }

    /// Sends Stop, which asks every running call to return early with what it has.
    pub(crate) async fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
        let _ = timeout(CONTROL_TIMEOUT, self.send::<()>(Method::STOP, ())).await;
    }

    /// Asks the process to exit, and kills it if it does not. A process that we did not start is
    /// left running.
    pub(crate) async fn close(&self) {
        if let Some(process) = &self.process {
            // The plugin exits without replying.
            let shutdown = self.send::<()>(Method::SHUTDOWN, ());
            if timeout(CONTROL_TIMEOUT, shutdown).await.is_ok() {
                process.exit_reason().await;
            }
        }
        self.abort().await;
    }

    /// Kills our process, fails every running call, and tells how the process ended.
    pub(crate) async fn abort(&self) -> Option<String> {
        let ending = match &self.process {
            Some(process) => process.kill().await,
            None => None,
        };
        // Calls on a lost connection are not cancelled. They end by themselves, and the response
        // to one may already be in the receive buffer.
        if !self.sender.is_closed() {
            self.abandoned.cancel();
        }
        ending
    }

    async fn send<R: Message + Default + 'static>(
        &self,
        method: Method,
        request: impl Message + 'static,
    ) -> Result<R, Status> {
        let mut sender = self.sender.clone();
        let mut client = client(tower::service_fn(move |request| {
            sender.send_request(request)
        }));
        let reply = client.unary(
            Request::new(request),
            path(method, self.protocol),
            ProstCodec::default(),
        );
        match self.abandoned.run_until_cancelled(reply).await {
            Some(reply) => Ok(reply?.into_inner()),
            None => Err(Status::unavailable("the connection is closed")),
        }
    }

    /// The error for a failed call. If the process has died, it says how.
    async fn explain(&self, status: Status) -> Error {
        // A status that the plugin sent has no source; one that the transport caused does.
        let broken = std::error::Error::source(&status).is_some() || !self.is_open();
        let ending = match &self.process {
            Some(process) if broken => process.exit_reason().await,
            _ => None,
        };
        Error::new(match ending {
            _ if broken && self.dismissed.load(Ordering::Relaxed) => {
                "the plugin was stopped before it answered".to_owned()
            }
            Some(ending) => format!("the plugin {ending}"),
            None if broken => format!("lost the connection to the plugin: {}", status.message()),
            None => format!(
                "the plugin failed the call ({:?}): {}",
                status.code(),
                status.message()
            ),
        })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.abandoned.cancel();
    }
}

impl Drop for Applying<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Reads and drops the stream of what a plugin prints after its handshake. A plugin blocks if
/// nobody reads it.
async fn discard_stdio(mut sender: SendRequest<Body>, protocol: Protocol) -> Result<(), Status> {
    let mut client = client(tower::service_fn(move |request| {
        sender.send_request(request)
    }));
    let codec = ProstCodec::<(), ()>::default();
    let mut output = client
        .server_streaming(Request::new(()), path(Method::STDIO, protocol), codec)
        .await?
        .into_inner();
    while output.message().await?.is_some() {}
    Ok(())
}

fn client<S>(service: S) -> Grpc<S> {
    Grpc::with_origin(service, Uri::from_static("http://localhost"))
        .max_decoding_message_size(LARGEST_MESSAGE)
}

fn path(method: Method, protocol: Protocol) -> PathAndQuery {
    PathAndQuery::from_static(method.path(protocol))
}
