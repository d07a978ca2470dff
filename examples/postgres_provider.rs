//! A typed provider over Terraform's PostgreSQL plugin, with hooks and a provider config of its
//! own.
//!
//! ```sh
//! cargo run --example postgres_provider -- --install-crds --plugin-dir ~/.terraform.d/plugins
//! ```
//!
//! ```yaml
//! apiVersion: postgresql.example.org/v1beta1
//! kind: ProviderConfig
//! metadata: {name: default}
//! spec:
//!   host: db.example.org
//!   username: postgres
//!   credentials: {source: Secret, secretRef: {namespace: default, name: admin, key: password}}
//! ```

use std::process::ExitCode;

use serde::Deserialize;
use upjet::{
    Attribute, Block, ConfigSpec, ConnectionDetails, Definition, Error, ExternalName, Json,
    Managed, Reference, Result, Settings, Terraformed, Type, Value, json,
};

/// The server to manage. The credentials hold just the password.
#[derive(Attribute, Deserialize)]
struct Server {
    /// Its host name or address.
    host: String,
    /// Its port; 5432 by default.
    port: Option<u16>,
    /// The login that manages it.
    username: String,
    /// Whether to connect without TLS.
    plain_text: Option<bool>,
}

impl ConfigSpec for Server {
    fn fields() -> Block {
        Self::block()
    }

    fn provider_block(self, password: Option<&[u8]>) -> Result<Json> {
        let password =
            password.ok_or_else(|| Error::new("the credentials must hold the password"))?;
        Ok(json!({
            "host": self.host,
            "port": self.port.unwrap_or(5432),
            "username": self.username,
            "password": str::from_utf8(password)?,
            "sslmode": if self.plain_text == Some(true) { "disable" } else { "verify-full" },
        }))
    }
}

struct Role;

impl Terraformed for Role {
    const TYPE: &'static str = "postgresql_role";

    fn settings() -> Settings {
        Settings::new()
            .group("sql")
            .external_name(ExternalName::argument("name"))
            .observation("privileged", Type::Bool)
    }

    /// A role with a password may log in, unless its spec says otherwise.
    fn inject_config(config: &mut Value, _object: &Managed) -> Result<()> {
        if config.get("login").is_null() && !config.get("password").is_null() {
            config.insert("login", true);
        }
        Ok(())
    }

    /// Shows auditors at a glance which roles can hand out access.
    fn observe(state: &mut Value) -> Result<()> {
        let privileged = ["superuser", "create_role"]
            .iter()
            .any(|name| *state.get(name) == Value::Bool(true));
        state.insert("privileged", privileged);
        Ok(())
    }

    /// Publishes the keys that applications expect.
    fn connection_details(state: &Value) -> Result<ConnectionDetails> {
        let keys = [("username", "name"), ("password", "password")].into_iter();
        Ok(keys
            .filter_map(|(key, field)| Some((key, state.get(field).as_str()?)))
            .collect())
    }
}

struct Database;

impl Terraformed for Database {
    const TYPE: &'static str = "postgresql_database";

    fn settings() -> Settings {
        Settings::new()
            .group("sql")
            .external_name(ExternalName::argument("name"))
            .reference("owner", Reference::to(Role::TYPE))
    }
}

#[tokio::main]
async fn main() -> ExitCode {
    Definition::new("provider-postgresql", "postgresql.example.org")
        .plugin("cyrilgdn/postgresql")
        .config_spec::<Server>()
        .resource::<Role>()
        .resource::<Database>()
        .main()
        .await
}
