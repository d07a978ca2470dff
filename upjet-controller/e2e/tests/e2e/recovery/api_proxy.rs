//! A proxy in front of the API server, which misbehaves on request.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use futures::{StreamExt, future};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, BodyStream, StreamBody};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kube::client::Body;
use serde_json::json;
use tokio::net::TcpListener;
use upjet_e2e::Result;
use upjet_testkit::Cluster;

#[derive(Default)]
pub(super) struct ApiProxy {
    /// An answer that began in an earlier era neither goes on nor ends.
    era: AtomicUsize,
    /// How many more removals of our finalizer get a 404.
    pub refusals: AtomicUsize,
    /// How the paths of the withheld lists end.
    withheld: Mutex<&'static [&'static str]>,
    /// The paths of those that were asked for.
    asked: Mutex<HashSet<String>>,
}

impl ApiProxy {
    /// Serves for as long as the test's runtime lasts. Returns the kubeconfig that leads to it too.
    pub(super) async fn start(cluster: &Cluster, dir: &Path) -> Result<(Arc<Self>, PathBuf)> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = format!("http://{}", listener.local_addr()?);
        let kubeconfig = json!({
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
            "current-context": "proxy",
        });
        let path = dir.join("proxy.kubeconfig");
        std::fs::write(&path, kubeconfig.to_string())?;
        let proxy = Arc::new(Self::default());
        let (serving, client) = (proxy.clone(), cluster.client());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let (proxy, client) = (serving.clone(), client.clone());
                let service = service_fn(move |request| {
                    let (proxy, client) = (proxy.clone(), client.clone());
                    async move {
                        let era = proxy.era.load(SeqCst);
                        let answer = proxy.answer(&client, request).await;
                        answer.map(|answer| answer.map(|body| proxy.during(era, body)))
                    }
                });
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok((proxy, path))
    }

    /// The watches that are open fall silent.
    pub(super) fn silence(&self) {
        self.era.fetch_add(1, SeqCst);
    }

    /// Lists whose paths have these ends are forbidden once, as by a server that is starting, and
    /// then fail, as for want of a conversion webhook. All others are answered.
    pub(super) fn withhold(&self, ends: &'static [&str]) {
        *self.withheld.lock().unwrap() = ends;
    }

    fn status_if_withheld(&self, path: &str) -> Option<u16> {
        let withheld = *self.withheld.lock().unwrap();
        withheld.iter().find(|end| path.ends_with(*end))?;
        let is_first = self.asked.lock().unwrap().insert(path.into());
        Some(if is_first { 403 } else { 500 })
    }

    async fn answer(
        &self,
        client: &kube::Client,
        request: Request<Incoming>,
    ) -> kube::Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let body = body
            .collect()
            .await
            .map_err(kube::Error::HyperError)?
            .to_bytes();
        if let Some(code) = self.status_if_withheld(head.uri.path()) {
            let status =
                json!({"kind": "Status", "status": "Failure", "message": "withheld", "code": code});
            return response(code, status.to_string());
        }
        let is_removal = head.method == Method::PATCH
            && String::from_utf8_lossy(&body).contains(r#""finalizers":[]"#);
        if is_removal
            && self
                .refusals
                .try_update(SeqCst, SeqCst, |n| n.checked_sub(1))
                .is_ok()
        {
            // One answer passes for the API server's own, and the other does not.
            let body = match self.refusals.load(SeqCst) % 2 {
                0 => "<html>no route</html>".into(),
                _ => json!({"kind": "Status", "status": "Failure", "reason": "NotFound", "code": 404})
                    .to_string(),
            };
            return response(404, body);
        }
        head.headers.remove("host");
        client.send(Request::from_parts(head, body.into())).await
    }

    fn during(
        self: Arc<Self>,
        era: usize,
        body: Body,
    ) -> impl hyper::body::Body<Data = hyper::body::Bytes, Error = kube::Error> + use<> {
        let frames = BodyStream::new(body)
            .map(Some)
            .chain(futures::stream::iter([None]));
        let frames = frames.filter_map(move |frame| match self.era.load(SeqCst) {
            now if now == era => future::Either::Left(future::ready(frame)),
            _ => future::Either::Right(future::pending()),
        });
        StreamBody::new(frames)
    }
}

fn response(status: u16, body: String) -> kube::Result<Response<Body>> {
    let response = Response::builder().status(status);
    let response = response.body(body.into_bytes().into());
    response.map_err(kube::Error::HttpError)
}
