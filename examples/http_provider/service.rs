//! A link shortener to manage: `POST /links/` assigns a code, and `/links/CODE` takes GET, PUT and
//! DELETE.

use std::{collections::BTreeMap, net::Ipv4Addr};

use http_body_util::BodyExt;
use hyper::{
    Method, Request, Response, StatusCode, body::Incoming, server::conn::http1, service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::Mutex};

static STORE: Mutex<Store> = Mutex::const_new(Store {
    targets: BTreeMap::new(),
    issued: 0,
});

struct Store {
    targets: BTreeMap<String, String>,
    issued: u64,
}

pub(crate) async fn serve(port: &str) -> upjet::Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.parse()?)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await?;
        tokio::spawn(
            http1::Builder::new().serve_connection(TokioIo::new(stream), service_fn(answer)),
        );
    }
}

async fn answer(request: Request<Incoming>) -> hyper::Result<Response<String>> {
    let (head, body) = request.into_parts();
    let target = String::from_utf8_lossy(&body.collect().await?.to_bytes()).into_owned();
    let mut store = STORE.lock().await;
    let found = head
        .uri
        .path()
        .strip_prefix("/links/")
        .and_then(|code| store.act(&head.method, code, target));
    let status = if found.is_some() {
        StatusCode::OK
    } else {
        StatusCode::NOT_FOUND
    };
    let mut response = Response::new(found.unwrap_or_default());
    *response.status_mut() = status;
    Ok(response)
}

impl Store {
    fn act(&mut self, method: &Method, code: &str, target: String) -> Option<String> {
        match *method {
            Method::POST => {
                self.issued += 1;
                self.targets.insert(self.issued.to_string(), target);
                Some(self.issued.to_string())
            }
            Method::GET => self.targets.get(code).cloned(),
            Method::PUT => self
                .targets
                .get_mut(code)
                .map(|stored| std::mem::replace(stored, target)),
            Method::DELETE => self.targets.remove(code),
            _ => None,
        }
    }
}
