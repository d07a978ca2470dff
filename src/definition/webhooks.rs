//! The webhook server beside the controller, and how the API server finds it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use upjet_crd::Endpoint;
use upjet_webhook::Server;

use super::Resolved;
use crate::{CancellationToken, Options, SetupError, yaml};

impl Resolved {
    /// `None` if no kind needs a webhook, or they are turned off.
    pub(super) async fn bind_webhooks(
        &self,
        options: &Options,
    ) -> Result<Option<Server>, SetupError> {
        let Some(dir) = options.webhook_certs_dir() else {
            return Ok(None);
        };
        Ok(Server::bind(
            self.catalog(),
            SocketAddr::new(interface(options), options.webhook_port),
            &dir,
        )
        .await?)
    }

    /// Where this process's webhooks are: at `--webhook-url`, or behind the provider's Service in `namespace`.
    pub(super) fn endpoint(
        &self,
        options: &Options,
        namespace: &str,
    ) -> Result<Endpoint, SetupError> {
        let endpoint = options.webhook_url.as_deref().map_or_else(
            || Endpoint::service(self.catalog(), namespace),
            Endpoint::url,
        );
        match options.webhook_certs_dir().filter(|_| {
            self.catalog()
                .scoped_kinds()
                .any(|(kind, _)| kind.needs_webhook())
        }) {
            Some(dir) => Ok(endpoint.ca_bundle(yaml::load(&dir.join("ca.crt"), 1)?.as_bytes())),
            None => Ok(endpoint),
        }
    }
}

/// Serves until `controller` has ended, because its last writes may need a conversion.
pub(super) async fn serve_beside<T>(
    server: Option<Server>,
    controller: impl Future<Output = T>,
) -> T {
    let Some(server) = server else {
        return controller.await;
    };
    let stop = CancellationToken::new();
    let (serving, guard) = (tokio::spawn(server.serve(stop.clone())), stop.drop_guard());
    let outcome = controller.await;
    drop(guard);
    let _already_reported = serving.await;
    outcome
}

/// A server that is reached on loopback listens nowhere else.
fn interface(options: &Options) -> IpAddr {
    let authority = options
        .webhook_url
        .as_deref()
        .and_then(|url| url.split('/').nth(2));
    let address = authority.and_then(|authority| authority.parse::<SocketAddr>().ok());
    address
        .map(|address| address.ip())
        .filter(IpAddr::is_loopback)
        .unwrap_or(Ipv4Addr::UNSPECIFIED.into())
}

#[cfg(doctest)]
#[doc = include_str!("../../docs/versions.md")]
mod versions_guide {}
