//! The peer's `Network` written in Rust. It keeps the files and the call log that
//! `peer/terraform/backend.go` does.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{ErrorKind, Write},
    path::PathBuf,
    sync::OnceLock,
};

use serde::{Deserialize, Serialize};
use upjet::{Json, Native, Result, Terraformed, json};

#[derive(Terraformed, Serialize, Deserialize)]
#[upjet(type = "peer_cloud_network", group = "cloud")]
pub(crate) struct Network {
    #[upjet(computed)]
    id: Option<String>,
    #[upjet(replace)]
    cidr: String,
    description: Option<String>,
    #[upjet(default = 1500)]
    mtu: i64,
    #[upjet(computed)]
    zone: String,
    tags: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(crate) struct Backend {
    directory: PathBuf,
}

/// The `forProvider` of the network with this number.
pub(crate) fn parameters(number: usize) -> Json {
    let tags = json!({"team": "platform", "stage": "production"});
    let cidr = format!("10.{}.{}.0/24", number / 256 % 256, number % 256);
    json!({"cidr": cidr, "description": "new", "mtu": 1500, "tags": tags})
}

// The files are tiny and in the page cache, so both sides make plain blocking calls.
impl Native for Network {
    type Config = Backend;

    async fn create(&mut self, backend: &Backend) -> Result<()> {
        self.id = Some(format!("net-{:012x}", fastrand::u64(..1 << 48)));
        self.zone = "zone-a".into();
        backend.write("create", self)
    }

    async fn read(self, backend: &Backend) -> Result<Option<Self>> {
        match fs::read(backend.call("read", &self)?) {
            Ok(text) => Ok(Some(Self {
                id: self.id,
                ..serde_json::from_slice(&text)?
            })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    async fn update(&mut self, _prior: &Self, backend: &Backend) -> Result<()> {
        backend.write("update", self)
    }

    async fn delete(&self, backend: &Backend) -> Result<()> {
        Ok(fs::remove_file(backend.call("delete", self)?)?)
    }
}

impl Backend {
    /// Logs a call and returns the path of the resource's file.
    fn call(&self, verb: &str, network: &Network) -> Result<PathBuf> {
        let id = network.id.as_deref().unwrap_or_default();
        // One process serves one directory.
        static CALLS: OnceLock<File> = OnceLock::new();
        let open = || {
            File::options()
                .append(true)
                .open(self.directory.join("calls"))
                .expect("the cloud has a log")
        };
        CALLS
            .get_or_init(open)
            .write_all(format!("{verb} network {id}\n").as_bytes())?;
        Ok(self.directory.join(format!("network.{id}.json")))
    }

    fn write(&self, verb: &str, network: &Network) -> Result<()> {
        let path = self.call(verb, network)?;
        let draft = path.with_extension("json.new");
        let mut fields = serde_json::to_value(network)?;
        fields.as_object_mut().map(|fields| fields.remove("id"));
        fs::write(&draft, fields.to_string())?;
        Ok(fs::rename(draft, path)?)
    }
}
