//! The API server's certificate, its users and their kubeconfigs.

use std::path::{Path, PathBuf};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use crate::{Result, error::Context, scratch};

pub(super) const CERTIFICATE: &str = "server.crt";
pub(super) const KEY: &str = "server.key";
pub(super) const TOKENS: &str = "tokens.csv";

pub(super) const TEST_USER: &str = "test";
pub(super) const MANAGER_USER: &str = "kube-controller-manager";
const CONTROLLER_USER: &str = "controller";

pub(super) struct Access {
    pub port: u16,
    pub test_kubeconfig: PathBuf,
    pub controller_kubeconfig: PathBuf,
    pub manager_kubeconfig: PathBuf,
    config: kube::Config,
}

impl Access {
    pub(super) async fn create(dir: &Path, port: u16) -> Result<Self> {
        // Left to itself, the API server spends a second or more on RSA keys.
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])
            .cannot("make a certificate")?;
        scratch::write(&dir.join(CERTIFICATE), identity.cert.pem())?;
        scratch::write(&dir.join(KEY), identity.signing_key.serialize_pem())?;

        let mut tokens = String::new();
        let mut add_administrator = |user: &str| {
            let token = uuid::Uuid::new_v4().to_string();
            tokens += &format!("{token},{user},{user},system:masters\n");
            write_kubeconfig(dir, port, user, &token)
        };
        let test_kubeconfig = add_administrator(TEST_USER)?;
        let controller_kubeconfig = add_administrator(CONTROLLER_USER)?;
        let manager_kubeconfig = add_administrator(MANAGER_USER)?;
        scratch::write(&dir.join(TOKENS), tokens)?;

        let config = client_config(&test_kubeconfig).await?;
        Ok(Self {
            port,
            test_kubeconfig,
            controller_kubeconfig,
            manager_kubeconfig,
            config,
        })
    }

    pub(super) fn client(&self) -> kube::Client {
        self.config
            .clone()
            .try_into()
            .expect("this configuration has built a client before")
    }
}

async fn client_config(path: &Path) -> Result<kube::Config> {
    let action = format!("make a client from {}", path.display());
    let file = Kubeconfig::read_from(path).cannot(&action)?;
    let mut config = kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
        .await
        .cannot(&action)?;
    // HTTPS_PROXY is never meant for loopback.
    config.proxy_url = None;
    kube::Client::try_from(config.clone()).cannot(&action)?;
    Ok(config)
}

pub(super) fn write_kubeconfig(dir: &Path, port: u16, user: &str, token: &str) -> Result<PathBuf> {
    let cluster = json!({"server": format!("https://127.0.0.1:{port}"), "certificate-authority": dir.join(CERTIFICATE)});
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "testkit", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "testkit", "context": {"cluster": "testkit", "user": user}}],
        "current-context": "testkit",
    });
    let path = dir.join(format!("{user}.kubeconfig"));
    scratch::write(&path, format!("{kubeconfig:#}"))?;
    Ok(path)
}
