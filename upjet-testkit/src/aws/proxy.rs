use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use http::{Method, Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{net::TcpListener, sync::oneshot};

use super::{
    Call, Moto, Rule, When,
    rule::{Effect, Interference},
};
use crate::{Mark, Result, error::Context, net};

/// A loopback proxy in front of [`Moto`] that records calls and interferes with chosen ones.
///
/// It is cheap, so give each test its own, even over a shared emulator. Rules apply in the order
/// they were added.
pub struct Proxy {
    url: String,
    relay: Arc<Relay>,
    _stop: oneshot::Sender<()>,
}

impl Proxy {
    /// Starts a proxy with no rules, on a thread of its own.
    pub async fn start(moto: &Moto) -> Result<Self> {
        let relay = Arc::new(Relay {
            upstream: moto.url().to_owned(),
            calls: Mutex::default(),
            rules: Mutex::default(),
        });
        let (stop, stopped) = oneshot::channel();
        let (report, address) = oneshot::channel();
        let serving = Arc::clone(&relay);
        std::thread::spawn(move || {
            match tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
            {
                Ok(runtime) => runtime.block_on(async {
                    let _ = report.send(serving.listen().await);
                    let _ = stopped.await;
                }),
                Err(error) => drop(report.send(Err(error))),
            }
        });
        let address = address
            .await
            .cannot("start the proxy")?
            .cannot("start the proxy")?;
        Ok(Self {
            url: format!("http://{address}"),
            relay,
            _stop: stop,
        })
    }

    /// `http://127.0.0.1:<port>`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Like [`Moto::provider_config`], with every call passing through this proxy.
    pub fn provider_config(&self) -> Value {
        super::provider_config(&self.url)
    }

    /// The present end of the record of calls.
    pub fn mark(&self) -> Mark {
        Mark(self.relay.calls.lock().len() as u64)
    }

    /// The calls that arrived since `mark`, oldest first, including failed and held ones.
    pub fn calls_since(&self, mark: Mark) -> Vec<Call> {
        self.relay
            .calls
            .lock()
            .iter()
            .skip(mark.0 as usize)
            .cloned()
            .collect()
    }

    /// Those of [`calls_since`](Self::calls_since) that ask for a change.
    pub fn writes_since(&self, mark: Mark) -> Vec<Call> {
        self.calls_since(mark)
            .into_iter()
            .filter(|call| call.is_write)
            .collect()
    }

    /// Answers with an AWS error instead of forwarding. The provider itself retries 5xx and
    /// throttling codes.
    pub fn fail(&self, when: When, status: u16, code: &str, message: &str) -> Rule {
        self.add(
            when,
            Effect::Fail {
                status,
                code: code.to_owned(),
                message: message.to_owned(),
            },
        )
    }

    /// Replaces the body of the emulator's response.
    pub fn rewrite(
        &self,
        when: When,
        edit: impl Fn(&str) -> String + Send + Sync + 'static,
    ) -> Rule {
        self.add(when, Effect::Rewrite(Box::new(edit)))
    }

    /// Waits before forwarding.
    pub fn delay(&self, when: When, delay: Duration) -> Rule {
        self.add(when, Effect::Delay(delay))
    }

    /// Holds calls before they reach the emulator, until the rule ends.
    pub fn hold_before(&self, when: When) -> Rule {
        self.add(when, Effect::HoldBefore)
    }

    /// Lets calls take effect, and holds their responses until the rule ends.
    pub fn hold_after(&self, when: When) -> Rule {
        self.add(when, Effect::HoldAfter)
    }

    fn add(&self, when: When, effect: Effect) -> Rule {
        let rule = Arc::new(Interference::new(when, effect));
        let mut rules = self.relay.rules.lock();
        rules.retain(|rule| rule.in_force());
        rules.push(Arc::clone(&rule));
        Rule(rule)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("url", &self.url)
            .finish_non_exhaustive()
    }
}

struct Relay {
    upstream: String,
    calls: Mutex<Vec<Call>>,
    rules: Mutex<Vec<Arc<Interference>>>,
}

impl Relay {
    /// Serves until the runtime is dropped.
    async fn listen(self: Arc<Self>) -> std::io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let relay = Arc::clone(&self);
                let service = service_fn(move |request| Arc::clone(&relay).serve(request));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
            }
        });
        Ok(address)
    }

    /// An error closes the connection.
    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let request =
            Request::from_parts(head, body.collect().await.cannot("read a call")?.to_bytes());
        // In its own task, a call takes effect even if the caller dies meanwhile, as it would in
        // AWS.
        let response = tokio::spawn(async move { self.answer(request).await })
            .await
            .cannot("relay a call")?;
        Ok(response
            .ok_or("it was discarded")
            .cannot("relay a call")?
            .map(Full::new))
    }

    async fn answer(&self, request: Request<Bytes>) -> Option<Response<Bytes>> {
        let call = Call::parse(&request);
        if request.method() == Method::CONNECT {
            return Some(call.error(
                403,
                "AccessDenied",
                "the test kit has no endpoint for this service",
            ));
        }
        let rules = self.rules.lock().clone();
        self.calls.lock().push(call.clone());
        for rule in &rules {
            match &rule.effect {
                Effect::Fail {
                    status,
                    code,
                    message,
                } if rule.catches(&call) => {
                    return Some(call.error(*status, code, message));
                }
                Effect::Delay(delay) if rule.catches(&call) => tokio::time::sleep(*delay).await,
                Effect::HoldBefore if rule.catches(&call) => rule.hold().await?,
                _ => {}
            }
        }
        let forwarded = self.forward(request).await;
        let mut response =
            forwarded.unwrap_or_else(|error| call.error(502, "BadGateway", &format!("{error:?}")));
        for rule in &rules {
            match &rule.effect {
                Effect::Rewrite(edit) if rule.catches(&call) => rewrite(&mut response, edit),
                Effect::HoldAfter if rule.catches(&call) => rule.hold().await?,
                _ => {}
            }
        }
        Some(response)
    }

    /// Whatever host the request names, it goes to the emulator.
    async fn forward(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>> {
        let path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str());
        *request.uri_mut() = format!("{}{path}", self.upstream)
            .parse::<http::Uri>()
            .cannot("address the emulator")?;
        request.headers_mut().remove(header::EXPECT);
        let mut response = net::exchange(request).await?;
        response.headers_mut().remove(header::CONNECTION);
        Ok(response)
    }
}

fn rewrite(response: &mut Response<Bytes>, edit: impl Fn(&str) -> String) {
    *response.body_mut() = edit(&String::from_utf8_lossy(response.body())).into();
    for stale in ["content-length", "x-amz-crc32"] {
        response.headers_mut().remove(stale);
    }
}
