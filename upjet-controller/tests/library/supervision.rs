//! A controller whose watch has died must not go on looking healthy.

use std::{convert::Infallible, time::Duration};

use async_trait::async_trait;
use kube::client::Body;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use upjet_controller::{Options, RunError};
use upjet_core::{Connecter, Desired, Error, ExternalClient, Result};

use crate::served;

/// It is told of a deleted object on the task of that kind's watch.
struct PanicsOnForget;

#[async_trait]
impl Connecter for PanicsOnForget {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        Err(Error::new("not needed"))
    }

    fn forget(&self, _: &str) {
        panic!("a bug");
    }
}

/// An API server with one Thing, which is deleted after a while.
async fn answer(request: http::Request<Body>) -> Result<http::Response<Body>, Infallible> {
    let uri = request.uri().to_string();
    let thing = json!({"metadata": {"name": "a", "uid": "1", "resourceVersion": "1"}});
    let list = |items| json!({"metadata": {"resourceVersion": "1"}, "items": items});
    let is_for_things = uri.starts_with("/apis/cloud.test.example.org/v1alpha1/things?");
    let (code, body) = match (is_for_things, uri.contains("watch=true")) {
        (true, false) => (200, list(json!([thing])).to_string()),
        (true, true) => {
            tokio::time::sleep(Duration::from_secs(5)).await;
            // As from a real server, the type comes first.
            (200, format!(r#"{{"type":"DELETED","object":{thing}}}"#))
        }
        (false, true) => std::future::pending().await,
        (false, false) => (
            403,
            json!({"kind": "Status", "status": "Failure", "code": 403}).to_string(),
        ),
    };
    let body = Body::from(format!("{body}\n").into_bytes());
    Ok(http::Response::builder().status(code).body(body).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_dies_ends_the_controller_with_an_error() {
    let mut options = Options::default();
    options.metrics_bind_address = Some("0".into());
    options.health_probe_bind_addr = Some("0".into());
    let client = kube::Client::new(tower::service_fn(answer), "default");
    let running = upjet_controller::run(
        served(PanicsOnForget),
        &options,
        client,
        CancellationToken::new(),
    );
    let ended = tokio::time::timeout(Duration::from_secs(600), running)
        .await
        .expect("it ends by itself");
    assert!(
        matches!(&ended, Err(RunError::TaskDied { task, .. }) if task == "things.cloud.test.example.org"),
        "{ended:?}"
    );
}
