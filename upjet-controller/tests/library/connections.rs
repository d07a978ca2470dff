//! The connections to the API server, against a stand-in that counts them.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{StreamExt, future::try_join_all, stream};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::{
    body::{Bytes, Frame, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::Body;
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
use serde_json::json;
use tokio::{net::TcpListener, sync::Notify, time::timeout};
use tokio_rustls::TlsAcceptor;

const WATCHES: usize = 250;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Server {
    requests_per_connection: u32,
    connections: AtomicUsize,
    /// Has the HTTP/2 connections so far fall silent, and stay open.
    silence: Notify,
}

impl Server {
    /// Starts one that offers this protocol, and connects to it.
    async fn connect(
        protocol: &'static str,
        requests_per_connection: u32,
    ) -> (Arc<Self>, kube::Client) {
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
        let mut tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key)
            .unwrap();
        tls.alpn_protocols = vec![protocol.into()];
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();

        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("ca"), identity.cert.pem()).unwrap();
        let cluster = json!({
            "server": format!("https://{}", listener.local_addr().unwrap()),
            "tls-server-name": "localhost",
            "certificate-authority": "ca",
        });
        let kubeconfig = json!({
            "clusters": [{"name": "it", "cluster": cluster}],
            "contexts": [{"name": "it", "context": {"cluster": "it"}}],
            "current-context": "it",
        });
        let path = dir.path().join("kubeconfig");
        std::fs::write(&path, kubeconfig.to_string()).unwrap();

        let server = Arc::new(Self {
            requests_per_connection,
            ..Self::default()
        });
        tokio::spawn(server.clone().serve(listener, Arc::new(tls).into()));
        (
            server,
            upjet_controller::connect(Some(&path)).await.unwrap(),
        )
    }

    async fn serve(self: Arc<Self>, listener: TcpListener, tls: TlsAcceptor) {
        while let Ok((socket, _)) = listener.accept().await {
            self.connections.fetch_add(1, SeqCst);
            let (server, tls) = (self.clone(), tls.clone());
            tokio::spawn(async move {
                let stream = tls.accept(socket).await.unwrap();
                let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
                let (io, service) = (TokioIo::new(stream), service_fn(answer));
                if !is_http2 {
                    return drop(http1::Builder::new().serve_connection(io, service).await);
                }
                let mut serving = http2::Builder::new(TokioExecutor::new())
                    .max_concurrent_streams(server.requests_per_connection)
                    .serve_connection(io, service);
                tokio::select! {
                    _ = &mut serving => {}
                    () = server.silence.notified() => std::future::pending().await,
                }
            });
        }
    }
}

/// Tells the version. The answer to any other request begins and never ends, as a watch's.
async fn answer(
    request: Request<Incoming>,
) -> Result<Response<impl hyper::body::Body<Data = Bytes, Error = Infallible>>, Infallible> {
    let frames = match request.uri().path() {
        "/version" => stream::iter([Ok(Frame::data(Bytes::from("{}")))]).boxed(),
        _ => stream::pending().boxed(),
    };
    Ok(Response::new(StreamBody::new(frames)))
}

async fn watches(client: &kube::Client, count: usize) -> Vec<Response<Body>> {
    let watch = |_| client.send(Request::get("/watch").body(Body::empty()).unwrap());
    let opening = timeout(PATIENCE, try_join_all((0..count).map(watch)));
    opening.await.expect("no watch waits for another").unwrap()
}

#[tokio::test]
async fn watches_share_connections_and_an_ended_one_makes_room() {
    let (server, client) = Server::connect("h2", 100).await;
    drop(watches(&client, WATCHES).await);
    let _open = watches(&client, WATCHES).await;
    client.apiserver_version().await.unwrap();
    assert_eq!(server.connections.load(SeqCst), 3);
}

#[tokio::test]
async fn a_server_that_allows_few_requests_gets_more_connections() {
    let (server, client) = Server::connect("h2", 20).await;
    let _open = watches(&client, WATCHES).await;
    client.apiserver_version().await.unwrap();
    assert_eq!(server.connections.load(SeqCst), 13);
}

#[tokio::test]
async fn a_server_without_http2_is_served_too() {
    let (_server, client) = Server::connect("http/1.1", 1).await;
    let _open = watches(&client, 120).await;
    client.apiserver_version().await.unwrap();
}

#[tokio::test]
async fn a_connection_that_falls_silent_is_replaced() {
    let (server, client) = Server::connect("h2", 100).await;
    let watch = watches(&client, 1).await.remove(0);
    server.silence.notify_waiters();
    let ended = timeout(PATIENCE, watch.into_body().collect_bytes()).await;
    assert!(ended.expect("the watch ends").is_err());
    client.apiserver_version().await.unwrap();
    assert_eq!(server.connections.load(SeqCst), 2);
}
