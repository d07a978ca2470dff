//! A kind that is served in two API versions, with a defaulting and a validating rule, on a real
//! local API server.
//!
//! `cargo run --example two_versions`

use std::{fs, path::Path};

use serde::{Deserialize, Serialize};
use upjet::{
    CancellationToken, Definition, Error, Json, Native, NoConfig, Options, Result, Settings,
    Terraformed, Type, Version,
};
use upjet_testkit::{Cluster, eventually, free_port, object};

/// A port that is set aside for a service.
#[derive(Terraformed, Serialize, Deserialize)]
#[upjet(group = "net", version = "v1", logical, settings = versions_and_rules)]
struct Reservation {
    #[upjet(external_name)]
    name: String,
    /// Who it is for.
    service: String,
    port: u16,
    /// tcp or udp.
    protocol: Option<String>,
}

fn versions_and_rules(settings: Settings) -> Settings {
    let first = Version::new()
        .deprecated("net.ports.example.org/v1alpha1 is deprecated; use v1")
        .renamed("service", "owner")
        .typed("port", Type::String)
        .lacks("protocol");
    settings
        .also_serve("v1alpha1", first)
        .defaulting(default_to_tcp)
        .validating(refuse_low_ports)
}

fn default_to_tcp(reservation: &mut Json) -> Result<()> {
    let protocol = &mut reservation["spec"]["forProvider"]["protocol"];
    if protocol.is_null() {
        *protocol = "tcp".into();
    }
    Ok(())
}

fn refuse_low_ports(reservation: &Json, _before: Option<&Json>) -> Result<()> {
    match reservation["spec"]["forProvider"]["port"].as_i64() {
        Some(..1024) => Err(Error::new("ports below 1024 cannot be reserved")),
        _ => Ok(()),
    }
}

/// A reservation is only a record, so there is nothing to do outside. This code sees `v1` alone.
impl Native for Reservation {
    type Config = NoConfig;

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        Ok(())
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(&mut self, _prior: &Self, _: &NoConfig) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        Ok(())
    }
}

const CONFIG: &str = "
apiVersion: ports.example.org/v1beta1
kind: ProviderConfig
metadata: {name: default}
spec: {credentials: {source: None}}";

const OLD_MANIFEST: &str = r#"
apiVersion: net.ports.example.org/v1alpha1
kind: Reservation
metadata: {name: web}
spec: {forProvider: {owner: shop, port: "8443"}}"#;

#[tokio::main]
async fn main() -> Result<()> {
    println!("Starting a Kubernetes API server");
    let cluster = Cluster::start().await?;
    let certs = tempfile::tempdir()?;
    let shutdown = CancellationToken::new();
    let options = options(&cluster, certs.path())?;
    let provider = Definition::new("provider-ports", "ports.example.org").native::<Reservation>();
    let tour = async {
        let _stop_afterwards = shutdown.clone().drop_guard();
        tour(&cluster).await
    };
    tokio::try_join!(
        async { Ok(provider.run(&options, shutdown.clone()).await?) },
        tour
    )
    .map(drop)
}

async fn tour(cluster: &Cluster) -> Result<()> {
    cluster.apply(CONFIG).await?;
    let low = OLD_MANIFEST.replace("8443", "443");
    // The provider is still installing its webhooks.
    let refusal = async || {
        cluster
            .dry_run(&low)
            .await
            .err()
            .filter(|error| error.code() == Some(422))
            .ok_or("admitted")
    };
    println!(
        "Port 443 is refused: {}",
        eventually("the rule to apply", refusal).await?
    );

    let old = cluster.apply_one(OLD_MANIFEST).await?;
    let old = cluster.wait_condition(&old, "Ready", "True").await?;
    let new = cluster
        .get(&object(
            "net.ports.example.org/v1",
            "Reservation",
            "",
            "web",
        ))
        .await?;
    println!("Written as v1alpha1: {}", old["spec"]["forProvider"]);
    println!("Read as v1:          {}", new["spec"]["forProvider"]);
    assert_eq!(
        new["spec"]["forProvider"],
        upjet::json!({"service": "shop", "port": 8443, "protocol": "tcp"})
    );
    assert_eq!(old["status"]["atProvider"]["port"], "8443");

    cluster.delete(&old).await?;
    Ok(cluster.wait_gone(&old).await?)
}

/// In a cluster, Crossplane or cert-manager supplies the certificate, and a Service takes the place
/// of the URL.
fn options(cluster: &Cluster, certs: &Path) -> Result<Options> {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::write(certs.join("tls.key"), identity.signing_key.serialize_pem())?;
    fs::write(certs.join("tls.crt"), identity.cert.pem())?;
    fs::write(certs.join("ca.crt"), identity.cert.pem())?;
    let mut options = Options::default();
    options.kubeconfig = Some(cluster.controller_kubeconfig().into());
    options.install_crds = true;
    options.certs_dir = Some(certs.display().to_string());
    options.metrics_bind_address = Some("0".into());
    options.health_probe_bind_addr = Some("0".into());
    options.webhook_port = free_port()?;
    options.webhook_url = Some(format!("https://127.0.0.1:{}", options.webhook_port));
    Ok(options)
}

#[test]
fn runs() -> Result<()> {
    main()
}
