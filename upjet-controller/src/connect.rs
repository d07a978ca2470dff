//! Makes a client for a cluster.

use std::{path::Path, time::Duration};

use kube::config::{KubeConfigOptions, Kubeconfig};
use tokio::time::timeout;
use upjet_core::Error;

use crate::{cluster::api::ApiError, error::RunError, transport};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A client for the cluster in `kubeconfig`, or else the one that the environment points to. The
/// cluster has answered it once.
pub async fn connect(kubeconfig: Option<&Path>) -> Result<kube::Client, RunError> {
    // This fails only if the program has chosen a provider already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let unusable = |cause: Error| RunError::Kubeconfig {
        from: match kubeconfig {
            Some(path) => format!("the kubeconfig {}", path.display()),
            None => "a kubeconfig".into(),
        },
        // A YAML error goes on to quote the file, which holds credentials.
        cause: cause
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .to_owned(),
    };
    let config = load(kubeconfig).await.map_err(unusable)?;
    let url = config.cluster_url.to_string();
    let client = transport::client(config).map_err(unusable)?;
    let cause = match timeout(CONNECT_TIMEOUT, client.apiserver_version()).await {
        Ok(Ok(_)) => return Ok(client),
        Ok(Err(error)) => ApiError::from(error).to_string(),
        Err(_) => "no answer within 15s".into(),
    };
    Err(RunError::Unreachable { url, cause })
}

async fn load(kubeconfig: Option<&Path>) -> Result<kube::Config, Error> {
    let Some(path) = kubeconfig else {
        return Ok(kube::Config::infer().await?);
    };
    let file = Kubeconfig::read_from(path)?;
    Ok(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?)
}
