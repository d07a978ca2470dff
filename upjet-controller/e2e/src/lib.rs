//! Runs a provider's program against a real API server, for end-to-end tests.
//!
//! The tests of one binary share the server. Each [`Rig`] has its own API groups, namespace and
//! ServiceAccount, so they do not meet.

pub mod go;
mod rig;
mod setup;
pub mod tofu;
pub mod vault;

use serde_json::{Value, json};
use upjet_testkit::{condition, eventually};

pub use crate::{
    rig::Rig,
    setup::{Program, Setup},
};

/// What a test and its helpers return.
pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The annotation that names an object's external resource.
pub const EXTERNAL_NAME: &str = "crossplane.io/external-name";

/// `full` with `UPJET_FULL_SCALE=1`, and else `small`.
pub fn scaled<T>(small: T, full: T) -> T {
    if std::env::var("UPJET_FULL_SCALE").is_ok_and(|value| value == "1") {
        full
    } else {
        small
    }
}

/// Waits until `holds` gives true.
pub async fn until<F: Future<Output = Result<bool>>>(what: &str, holds: impl Fn() -> F) -> Result {
    let probe = || async {
        if holds().await? {
            Result::Ok(())
        } else {
            Err("not yet".into())
        }
    };
    Ok(eventually(what, probe).await?)
}

/// The name of an object.
pub fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// The message of a condition.
pub fn message<'a>(object: &'a Value, name: &str) -> &'a str {
    condition(object, name)["message"]
        .as_str()
        .unwrap_or_default()
}

/// The value of an annotation; empty if there is none.
pub fn annotation<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["annotations"][name]
        .as_str()
        .unwrap_or_default()
}

/// A trust policy that AWS returns unchanged.
pub fn trust_policy() -> String {
    let statement = json!({
        "Effect": "Allow",
        "Principal": {"Service": "ec2.amazonaws.com"},
        "Action": "sts:AssumeRole",
    });
    json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
}
