//! Conversion and admission: as pure functions, over TLS, and behind a real API server.

mod conversion;
mod server;
mod with_api_server;

use std::{fs, net::SocketAddr, path::Path, sync::Arc};

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use tokio_util::sync::{CancellationToken, DropGuard};
use upjet_core::{
    Block, Catalog, DefinitionError, Field, Hooks, Kind, Mode, Nested, Nesting, Schema, Settings,
    Shape, Type, settings::Reference, versions::Version,
};
use upjet_webhook::Server;

fn queue(settings: Settings) -> Result<Kind, DefinitionError> {
    let block = |nested| Field::optional(Shape::Block(nested));
    let retry = Block::new()
        .field("limit", Field::optional(Type::Number))
        .field("jitter", Field::optional(Type::Bool));
    let retry = block(Nested::new(Nesting::List, retry).at_most(1));
    let route = Block::new()
        .field("topic", Field::optional(Type::String))
        .field("retry", retry.clone());
    let fields = Block::new()
        .field("display_name", Field::optional(Type::String))
        .field("port", Field::optional(Type::Number))
        .field("weight", Field::optional(Type::String))
        .field("ttl_seconds", Field::optional(Type::Number))
        .field("password", Field::optional(Type::String).sensitive())
        .field("parent", Field::optional(Type::String))
        .field("retry", retry)
        .field("route", block(Nested::new(Nesting::List, route.clone())))
        .field("tenant", block(Nested::new(Nesting::Map, route)));
    let settings = settings.reference("parent", Reference::to("mail_queue"));
    Kind::new(
        Mode::Resource,
        Arc::new(Schema::new("mail_queue", 0, fields)),
        settings,
        Hooks::default(),
    )
}

/// `v1` is stored. `v1alpha1` is converted through `v1beta1`, and `v2` directly.
fn versions() -> Settings {
    let beta = Version::new()
        .renamed("display_name", "title")
        .renamed("parent", "upstream")
        .renamed("password", "pass")
        .renamed("route", "routes")
        .typed("port", Type::String)
        .typed("weight", Type::Number)
        .typed("route.retry.jitter", Type::String)
        .list("retry")
        .list("route.retry")
        .lacks("ttl_seconds")
        .lacks("tenant.topic")
        .extra("legacy_mode", Type::Bool);
    let alpha = Version::new()
        .based_on("v1beta1")
        .deprecated("use v1")
        .lacks("route.retry.limit")
        .lacks("parent");
    let next = Version::new()
        .lacks("port")
        .lacks("retry")
        .list("tenant.retry")
        .extra("route.note", Type::String);
    Settings::new()
        .version("v1")
        .also_serve("v1beta1", beta)
        .also_serve("v1alpha1", alpha)
        .also_serve("v2", next)
}

/// A provider whose one kind is `Queue` in the group `mail.NAME.example.org`.
fn catalog(name: &str, settings: Settings) -> Catalog {
    Catalog::new(
        name,
        &format!("{name}.example.org"),
        vec![Arc::new(queue(settings).unwrap())],
    )
    .unwrap()
}

fn manifest(provider: &str, version: &str, name: &str, for_provider: Json) -> Json {
    json!({
        "apiVersion": format!("mail.{provider}.example.org/{version}"),
        "kind": "Queue",
        "metadata": {"name": name},
        "spec": {"forProvider": for_provider},
    })
}

/// Writes a new certificate for loopback into `dir`, and returns it.
fn issue(dir: &Path) -> String {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    fs::write(dir.join("tls.key"), identity.signing_key.serialize_pem()).unwrap();
    fs::write(dir.join("tls.crt"), identity.cert.pem()).unwrap();
    identity.cert.pem()
}

/// A server on loopback, until this is dropped.
struct Running {
    address: SocketAddr,
    certificate: String,
    dir: TempDir,
    _stop: DropGuard,
}

impl Running {
    async fn start(catalog: &Catalog) -> Self {
        let (dir, stop) = (TempDir::new().unwrap(), CancellationToken::new());
        let certificate = issue(dir.path());
        let address = SocketAddr::from(([127, 0, 0, 1], upjet_testkit::free_port().unwrap()));
        tokio::spawn(
            Server::bind(catalog, address, dir.path())
                .await
                .unwrap()
                .unwrap()
                .serve(stop.clone()),
        );
        Self {
            address,
            certificate,
            dir,
            _stop: stop.drop_guard(),
        }
    }
}
