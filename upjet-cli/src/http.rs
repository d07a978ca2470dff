//! The HTTP client for registries of images and of plugins.

use std::{net::IpAddr, time::Duration};

use ureq::{
    Agent, Proxy,
    config::ConfigBuilder,
    http::Uri,
    tls::{RootCerts, TlsConfig},
    typestate::AgentScope,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// The time for a request, besides that for a large body.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);
/// A transfer that is slower than this many bytes a second has broken off.
const SLOWEST_TRANSFER: u64 = 100_000;

/// The settings for requests to `host`.
pub(crate) fn config(host: &str) -> ConfigBuilder<AgentScope> {
    // This fails only if the process has chosen a provider already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(Proxy::try_from_env().filter(|_| !is_loopback(host)))
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(REQUEST_TIMEOUT))
}

/// The time for a request that moves this many bytes.
pub(crate) fn transfer_timeout(bytes: u64) -> Duration {
    REQUEST_TIMEOUT + Duration::from_secs(bytes / SLOWEST_TRANSFER)
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

/// Whether a login that is meant for one URL may go to the other.
pub(crate) fn is_same_origin(one: &str, other: &str) -> bool {
    let origin = |url: &str| {
        let uri: Uri = url.parse().ok()?;
        let port = uri.port_u16().filter(|port| *port != 443);
        Some((uri.scheme()?.clone(), uri.host()?.to_lowercase(), port))
    };
    origin(one).is_some_and(|it| Some(it) == origin(other))
}
