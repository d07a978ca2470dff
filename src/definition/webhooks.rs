//! The webhook server beside the controller, and how the API server finds it.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::pin,
};

use upjet_controller::RunError;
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
        let address = SocketAddr::new(interface(options), options.webhook_port);
        Ok(Server::bind(self.catalog(), address, &dir).await?)
    }

    /// Where this process's webhooks are: at `--webhook-url`, or behind the provider's Service in
    /// `namespace`.
    pub(super) fn endpoint(
        &self,
        options: &Options,
        namespace: &str,
    ) -> Result<Endpoint, SetupError> {
        let endpoint = match &options.webhook_url {
            Some(url) => Endpoint::url(url),
            None => Endpoint::service(self.catalog(), namespace),
        };
        let mut kinds = self.catalog().scoped_kinds();
        let is_needed = kinds.any(|(kind, _)| kind.needs_webhook());
        match options.webhook_certs_dir() {
            Some(dir) if is_needed => {
                let authority = yaml::load(&dir.join("ca.crt"), 1)?;
                Ok(endpoint.ca_bundle(authority.as_bytes()))
            }
            _ => Ok(endpoint),
        }
    }
}

/// Runs `controller` with the webhook server that `serve` starts beside it.
///
/// The server outlives the controller, whose last writes may need a conversion. If the server ends
/// first, `stop_controller` is cancelled, and the result is an error once the controller has
/// finished its running operations.
pub(super) async fn serve_beside<F>(
    serve: impl FnOnce(CancellationToken) -> F,
    controller: impl Future<Output = Result<(), RunError>>,
    stop_controller: CancellationToken,
) -> Result<(), SetupError>
where
    F: Future<Output = ()> + Send + 'static,
{
    let stop_server = CancellationToken::new();
    let mut server = tokio::spawn(serve(stop_server.clone()));
    let stop_server = stop_server.drop_guard();
    let mut controller = pin!(controller);
    tokio::select! {
        outcome = &mut controller => {
            drop(stop_server);
            let stopped = server.await;
            outcome?;
            stopped.map_err(|_| SetupError::WebhookStopped)
        }
        _ = &mut server => {
            tracing::error!("the webhook server stopped; shutting down");
            stop_controller.cancel();
            controller.await?;
            Err(SetupError::WebhookStopped)
        }
    }
}

/// The address to listen on: loopback if `--webhook-url` names it, and every interface otherwise.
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

#[cfg(test)]
mod tests {
    use std::{cell::Cell, time::Duration};

    use tokio::time::timeout;

    use super::*;

    #[tokio::test]
    async fn a_server_that_dies_fails_the_run_after_the_controller_has_drained() {
        let stop = CancellationToken::new();
        let drained = Cell::new(false);
        let controller = async {
            stop.cancelled().await;
            tokio::task::yield_now().await;
            drained.set(true);
            Ok(())
        };
        let run = serve_beside(|_| async { panic!("a bug") }, controller, stop.clone());
        let outcome = timeout(Duration::from_secs(60), run).await.unwrap();
        assert!(matches!(outcome, Err(SetupError::WebhookStopped)));
        assert!(drained.get());
    }

    #[tokio::test]
    async fn the_server_stops_when_the_controller_has_ended() {
        let serve = CancellationToken::cancelled_owned;
        let run = serve_beside(serve, async { Ok(()) }, CancellationToken::new());
        let outcome = timeout(Duration::from_secs(60), run).await.unwrap();
        assert!(outcome.is_ok(), "{outcome:?}");
    }
}
