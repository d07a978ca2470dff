//! What the controllers manage. Each workload serves its networks under the same API names.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use upjet::{Definition, Json, Settings, Terraformed, json};
use upjet_testkit::Process;

use crate::{
    side::Side,
    support::{
        Result,
        cloud::Cloud,
        network::{self, Network},
    },
};

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
/// Set for a controller of the OpenStack workload.
const OPENSTACK: &str = "UPJET_BENCH_OPENSTACK";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Workload {
    /// A small provider of our own, whose cloud is a directory.
    Files,
    /// OpenStack's real provider, on a loopback stand-in for its API. It has no native side.
    Openstack,
}

/// Where a workload's provider sends its calls.
pub(crate) struct Backend {
    pub provider_block: Json,
    _server: Option<Process>,
}

impl Workload {
    /// The workload that [`set_environment`](Self::set_environment) gave this process.
    pub(crate) fn of_this_process() -> Self {
        match env::var_os(OPENSTACK) {
            Some(_) => Self::Openstack,
            None => Self::Files,
        }
    }

    pub(crate) fn set_environment(self, controller: &mut Command) {
        if self == Self::Files {
            return;
        }
        controller.env(OPENSTACK, "1");
        // A variable such as `OS_CLOUD` would lead the provider to a real cloud.
        for (name, _) in env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"OS_") {
                controller.env_remove(name);
            }
        }
    }

    pub(crate) fn has(self, side: Side) -> bool {
        self == Self::Files || side != Side::Native
    }

    /// As many as the peer keeps up with on two cores.
    pub(crate) fn polls_per_second(self) -> usize {
        match self {
            Self::Files => 200,
            Self::Openstack => 100,
        }
    }

    fn directory(self) -> &'static str {
        match self {
            Self::Files => "peer",
            Self::Openstack => "peer/openstack",
        }
    }

    pub(crate) fn build(self, with_controller: bool) -> Result {
        let sources = Path::new(REPOSITORY).join("benches").join(self.directory());
        let mut build = Command::new(sources.join("build"));
        if !with_controller {
            build.arg("--no-controller");
        }
        if !build.status()?.success() {
            return Err("cannot build the peer".into());
        }
        Ok(())
    }

    /// A path among what [`build`](Self::build) makes.
    pub(crate) fn built(self, path: &str) -> PathBuf {
        let target = Path::new(REPOSITORY).join("target");
        target.join(self.directory()).join(path)
    }

    /// Our provider for this side. Like the peer, it keeps its worker during an operation.
    pub(crate) fn definition(self, side: Side) -> Definition {
        let definition = Definition::new("provider-peer", "peer.example.org");
        let definition = match (self, side) {
            (Self::Files, Side::Native) => definition.native::<Network>(),
            (Self::Files, _) => definition
                .plugin("upjet/peer")
                .resource_named(Network::TYPE, Settings::new()),
            (Self::Openstack, _) => definition
                .plugin("terraform-provider-openstack/openstack")
                .resource_named(
                    "openstack_networking_network_v2",
                    Settings::new().group("cloud").kind("Network"),
                ),
        };
        definition.each_resource(|_, settings| settings.asynchronous(false))
    }

    /// Gives the `forProvider` for a network's number.
    pub(crate) fn parameters(self) -> fn(usize) -> Json {
        match self {
            Self::Files => network::parameters,
            Self::Openstack => |number| {
                let name = format!("network-{number}");
                let tags = ["platform", "production"];
                json!({"name": name, "description": "new", "mtu": 1500, "tags": tags})
            },
        }
    }

    /// Starts a backend that logs its calls in `cloud`.
    pub(crate) async fn start_backend(self, cloud: &Cloud) -> Result<Backend> {
        if self == Self::Files {
            return Ok(Backend {
                provider_block: json!({"directory": cloud.path()}),
                _server: None,
            });
        }
        let mut command = Command::new(self.built("api"));
        command.arg(cloud.path());
        let server = Process::spawn(command)?;
        let address = server.address_of("/ready").await?;
        Ok(Backend {
            provider_block: json!({
                "auth_url": format!("http://{address}/identity/v3"),
                "region": "RegionOne",
                "domain_name": "Default",
                "tenant_name": "platform",
                "user_name": "benchmark",
                "password": "fake-password",
            }),
            _server: Some(server),
        })
    }
}
