//! A real Vault server.

use std::{path::PathBuf, process::Command};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{Group, Mark, Process, Result, free_port, journal, net, program, scratch};

/// Tells the test's own requests apart in the audit log.
const TOKEN_NAME: &str = "upjet-testkit";
const WRITING_OPERATIONS: [&str; 4] = ["create", "update", "patch", "delete"];

/// Vault in development mode on a loopback port: unsealed, in memory, and without TLS.
#[derive(Debug)]
pub struct Vault {
    url: String,
    root_token: String,
    test_token: String,
    _process: Process,
    home: TempDir,
}

impl Vault {
    /// Starts an empty server of your own.
    pub async fn start() -> Result<Self> {
        let mut vault = net::retry_port_races(Self::start_on_free_port).await?;
        let token = json!({"display_name": TOKEN_NAME});
        let created = vault.request("POST", "auth/token/create", &token).await?;
        let token = created["auth"]["client_token"].as_str();
        vault.test_token = token.unwrap_or_default().to_owned();
        let audit = json!({"type": "file", "options": {"file_path": vault.audit_log()}});
        vault.request("PUT", "sys/audit/file", &audit).await?;
        Ok(vault)
    }

    /// One server for all tests in this process. They must keep to their own names.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Vault> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start_on_free_port() -> Result<Self> {
        let mut command = Command::new(program(Group::Vault, "vault").await?);
        let address = format!("127.0.0.1:{}", free_port()?);
        let home = scratch::dir("vault")?;
        let root_token = uuid::Uuid::new_v4().to_string();
        command
            .args(["server", "-dev", "-dev-no-store-token"])
            .arg(format!("-dev-listen-address={address}"))
            .env_clear()
            .env("HOME", home.path())
            .env("VAULT_DEV_ROOT_TOKEN_ID", &root_token);
        let process = Process::spawn(command)?;
        // It listens, and even reports itself healthy, before the root token exists.
        process.wait_for_output("Root Token:").await?;
        Ok(Self {
            url: format!("http://{address}"),
            test_token: root_token.clone(),
            root_token,
            _process: process,
            home,
        })
    }

    /// `http://127.0.0.1:<port>`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The vault provider's block as JSON, with the root token.
    pub fn provider_config(&self) -> Value {
        json!({"address": self.url, "token": self.root_token})
    }

    /// Calls Vault's API with every right. `path` is what follows `/v1/`, such as `sys/mounts`.
    ///
    /// A refusal is an `Err`, and an answer without a body is `null`.
    pub async fn request(&self, method: &str, path: &str, input: &Value) -> Result<Value> {
        let request = http::Request::builder()
            .method(method)
            .uri(format!("{}/v1/{path}", self.url))
            .header("x-vault-token", &self.test_token);
        let body = match input {
            Value::Null => String::new(),
            input => input.to_string(),
        };
        let output = net::fetch(request, body)
            .await?
            .success(&format!("{method} {path}"))?;
        Ok(serde_json::from_str(&output).unwrap_or_default())
    }

    /// The `data` at `path`, if there is anything.
    pub async fn read(&self, path: &str) -> Result<Option<Value>> {
        match self.request("GET", path, &Value::Null).await {
            Ok(mut answer) => Ok(Some(answer["data"].take())),
            Err(error) if error.code() == Some(404) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The present end of the server's audit log.
    pub fn mark(&self) -> Mark {
        journal::mark(&self.audit_log())
    }

    /// The paths that were written or deleted since `mark`, oldest first, including failed attempts
    /// but not the test's own.
    ///
    /// The plugin writes to `auth/token/create` each time it is configured.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<String>> {
        let entries: Vec<Value> = journal::since(&self.audit_log(), mark)?;
        Ok(entries
            .iter()
            .filter(|entry| is_write_by_others(entry))
            .filter_map(|entry| entry["request"]["path"].as_str())
            .map(str::to_owned)
            .collect())
    }

    fn audit_log(&self) -> PathBuf {
        self.home.path().join("audit.log")
    }
}

fn is_write_by_others(entry: &Value) -> bool {
    let operation = entry["request"]["operation"].as_str().unwrap_or_default();
    entry["type"] == "request"
        && WRITING_OPERATIONS.contains(&operation)
        && entry["auth"]["display_name"] != format!("token-{TOKEN_NAME}")
}
