//! The server's certificate, which is replaced on disk while it runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use rustls::{
    ServerConfig,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;

use crate::WebhookError;

const CHAIN_FILE: &str = "tls.crt";
const KEY_FILE: &str = "tls.key";

/// The content of the two files.
#[derive(PartialEq)]
struct Pem {
    chain: Vec<u8>,
    key: Vec<u8>,
}

pub(crate) struct Certificate {
    dir: PathBuf,
    last_read: Pem,
    acceptor: TlsAcceptor,
}

impl Certificate {
    pub(crate) async fn load(dir: &Path) -> Result<Self, WebhookError> {
        let pem = read(dir).await?;
        Ok(Self {
            acceptor: parse(dir, &pem)?,
            last_read: pem,
            dir: dir.into(),
        })
    }

    /// Presents what is on disk now or, while that is half written or broken, the last pair that
    /// worked.
    pub(crate) async fn acceptor(&mut self) -> TlsAcceptor {
        if let Err(error) = self.reload().await {
            let error = upjet_core::Error::from(error);
            tracing::warn!(%error, "keeping the previous webhook certificate");
        }
        self.acceptor.clone()
    }

    async fn reload(&mut self) -> Result<(), WebhookError> {
        let pem = read(&self.dir).await?;
        if pem != self.last_read {
            self.last_read = pem;
            self.acceptor = parse(&self.dir, &self.last_read)?;
            tracing::info!("loaded a new webhook certificate");
        }
        Ok(())
    }
}

async fn read(dir: &Path) -> Result<Pem, WebhookError> {
    let file = async |name| {
        tokio::fs::read(dir.join(name))
            .await
            .map_err(|error| unusable(dir.join(name), error))
    };
    Ok(Pem {
        chain: file(CHAIN_FILE).await?,
        key: file(KEY_FILE).await?,
    })
}

fn parse(dir: &Path, Pem { chain, key }: &Pem) -> Result<TlsAcceptor, WebhookError> {
    let chain = CertificateDer::pem_slice_iter(chain).collect::<Result<_, _>>();
    let chain = chain.map_err(|error| unusable(dir.join(CHAIN_FILE), error))?;
    let key =
        PrivateKeyDer::from_pem_slice(key).map_err(|error| unusable(dir.join(KEY_FILE), error))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key));
    let config = config.map_err(|error| unusable(dir.join(CHAIN_FILE), error))?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn unusable(path: PathBuf, source: impl std::error::Error + Send + Sync + 'static) -> WebhookError {
    WebhookError::Certificate {
        path,
        source: Box::new(source),
    }
}
