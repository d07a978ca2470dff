//! Loopback ports and plain HTTP.

use std::{
    collections::{HashSet, VecDeque},
    ffi::OsStr,
    fs,
    hash::{BuildHasher, RandomState},
    net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket},
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use parking_lot::Mutex;

use crate::{Error, Result, TIMEOUT, error::Context};

/// A loopback port that is free now, and that no process has lately been given by this function.
///
/// It lies below the range of outgoing connections, so none of those takes it while a server
/// restarts.
pub fn free_port() -> Result<u16> {
    const FIRST: u16 = 12_000;
    const COUNT: u64 = 20_000;
    static NEXT: LazyLock<AtomicU64> =
        LazyLock::new(|| AtomicU64::new(RandomState::new().hash_one(()) % COUNT));
    (0..COUNT)
        .map(|_| FIRST + (NEXT.fetch_add(1, Ordering::Relaxed) % COUNT) as u16)
        .find(|&port| reserve(port) && TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok())
        .ok_or("none can be bound")
        .cannot("find a free loopback port")
}

/// Claims a TCP port among the processes that use this kit, by holding the UDP port of that number.
fn reserve(port: u16) -> bool {
    const MAX_HELD: usize = 128;
    static HELD: Mutex<VecDeque<UdpSocket>> = Mutex::new(VecDeque::new());
    let Ok(socket) = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)) else {
        return false;
    };
    let mut held = HELD.lock();
    if held.len() == MAX_HELD {
        held.pop_front();
    }
    held.push_back(socket);
    true
}

/// Starts a server again when another process took its port between [`free_port`] and the server's
/// bind.
pub(crate) async fn retry_port_races<T, F: Future<Output = Result<T>>>(
    mut start: impl FnMut() -> F,
) -> Result<T> {
    for _ in 0..4 {
        match start().await {
            Err(Error::Exited { output, .. })
                if output.to_lowercase().contains("address already in use") => {}
            outcome => return outcome,
        }
    }
    start().await
}

/// The addresses on IPv4 loopback at which a process accepts TCP connections.
pub(crate) fn listening_addresses(pid: u32) -> Vec<SocketAddr> {
    let mut own_sockets = HashSet::new();
    for file in fs::read_dir(format!("/proc/{pid}/fd"))
        .into_iter()
        .flatten()
        .flatten()
    {
        if let Ok(target) = fs::read_link(file.path()) {
            own_sockets.insert(target.into_os_string());
        }
    }
    let table = fs::read_to_string(format!("/proc/{pid}/net/tcp")).unwrap_or_default();
    table
        .lines()
        .filter_map(parse_listener)
        .filter(|(_, inode)| own_sockets.contains(OsStr::new(&format!("socket:[{inode}]"))))
        .map(|(address, _)| address)
        .collect()
}

/// The address and inode in a row of `/proc/net/tcp`, if that socket listens on loopback.
fn parse_listener(row: &str) -> Option<(SocketAddr, &str)> {
    const LISTENING: &str = "0A";
    let fields: Vec<_> = row.split_whitespace().collect();
    let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = fields[..] else {
        return None;
    };
    let (host, port) = local.split_once(':')?;
    let port = u16::from_str_radix(port, 16).ok()?;
    let host = match Ipv4Addr::from(u32::from_str_radix(host, 16).ok()?.to_ne_bytes()) {
        Ipv4Addr::UNSPECIFIED => Ipv4Addr::LOCALHOST,
        host if host.is_loopback() => host,
        _ => return None,
    };
    Some((SocketAddr::from((host, port)), inode))
}

/// An HTTP response.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The body as text.
    pub body: String,
}

impl Response {
    /// The body, unless the status says that `request` failed.
    pub(crate) fn success(self, request: &str) -> Result<String> {
        match self.status {
            200..300 => Ok(self.body),
            code => Err(Error::Refused {
                request: request.to_owned(),
                code,
                message: self.body,
            }),
        }
    }
}

/// Fetches a plain `http://` URL, such as a controller's metrics or health probe.
pub async fn http_get(url: &str) -> Result<Response> {
    fetch(http::Request::get(url), String::new()).await
}

pub(crate) async fn fetch(request: http::request::Builder, body: String) -> Result<Response> {
    let response = exchange(request.body(body.into()).cannot("build an HTTP request")?).await?;
    Ok(Response {
        status: response.status().as_u16(),
        body: String::from_utf8_lossy(response.body()).into_owned(),
    })
}

/// One request on a connection of its own, since a pooled one would die with the runtime that
/// opened it.
pub(crate) async fn exchange(request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
    let action = format!("{} {}", request.method(), request.uri());
    let client = Client::builder(TokioExecutor::new()).build_http();
    let exchange = async {
        let (head, body) = client
            .request(request.map(Full::new))
            .await
            .cannot(&action)?
            .into_parts();
        Ok(http::Response::from_parts(
            head,
            body.collect().await.cannot(&action)?.to_bytes(),
        ))
    };
    tokio::time::timeout(TIMEOUT, exchange)
        .await
        .cannot(&action)?
}
