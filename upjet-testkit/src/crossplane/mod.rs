//! Crossplane itself, on a cluster without nodes.

mod build;
mod node;
mod pod;

use std::{
    collections::BTreeMap,
    fmt, fs,
    ops::ControlFlow,
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use self::node::Node;
pub use self::pod::Pod;
use crate::{
    Cluster, Process, Registry, Result, error::Context, eventually, free_port, object, scratch,
    wait::poll,
};

const NAMESPACE: &str = "crossplane-system";
const CLIENT_SECRET: &str = "crossplane-tls-client";
const PACKAGES: &str = "pkg.crossplane.io/v1";
/// The first package takes a while, as Crossplane's controllers are still starting.
const INSTALL_TIMEOUT: Duration = Duration::from_secs(240);

/// A cluster with Crossplane 2.4, its RBAC manager, garbage collection, a [`Registry`] and one
/// composition function. Go must be on `PATH`, to build Crossplane the first time.
///
/// The pods of providers run as local processes, from their images. Nothing leads to their
/// Services, so the API server cannot call their webhooks.
pub struct Crossplane {
    node: Node,
    /// Crossplane's core, its RBAC manager and the function.
    processes: [Process; 3],
    registry: Arc<Registry>,
    cluster: Arc<Cluster>,
    _dir: TempDir,
}

/// Runs Crossplane's programs against one cluster.
struct Launcher<'a> {
    cluster: &'a Cluster,
    programs: PathBuf,
    dir: &'a Path,
}

impl Crossplane {
    /// The name of the composition function.
    ///
    /// Its input's `template` is a Go template of YAML documents, with the function's request as
    /// its data. Each document is a composed resource, named by the annotation
    /// `crossplane.io/composition-resource-name`. It counts as ready by its `Ready` condition.
    pub const FUNCTION: &str = "function-template";

    /// Starts one of your own. Every managed resource kind is activated.
    pub async fn start() -> Result<Self> {
        let programs = build::programs().await?;
        let dir = scratch::dir("crossplane")?;
        let cluster = Arc::new(Cluster::start().await?);
        let registry = Arc::new(Registry::start().await?);
        let launcher = Launcher {
            cluster: &cluster,
            programs,
            dir: dir.path(),
        };
        launcher.install().await?;
        let function = launcher.start_function().await?;
        let core = launcher.start_core()?;
        let rbac = Process::spawn(launcher.crossplane(&["rbac", "start"]))?;
        cluster.start_controller_manager().await?;
        Ok(Self {
            node: Node::start(cluster.clone(), registry.clone())?,
            processes: [core, rbac, function],
            registry,
            cluster,
            _dir: dir,
        })
    }

    /// One for all tests in this process. Each needs providers and API groups of its own.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Crossplane> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    /// The cluster that it runs on.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Where to push packages.
    pub fn registry(&self) -> &Registry {
        &self.registry
    }

    /// Applies the `Provider` called `name` with this `spec`, and returns it. That is also how to
    /// upgrade one.
    pub async fn apply_provider(&self, name: &str, spec: Value) -> Result<Value> {
        let mut provider = object(PACKAGES, "Provider", "", name);
        provider["spec"] = spec;
        self.cluster.apply_value(&provider).await
    }

    /// Waits until the `Provider` called `name` has a pod that runs `image` and has not been told to
    /// stop.
    pub async fn wait_pod(&self, name: &str, image: &str) -> Result<Arc<Pod>> {
        let provider = object(PACKAGES, "Provider", "", name);
        poll(INSTALL_TIMEOUT, &format!("a pod of {image}"), || async {
            self.processes.iter().try_for_each(Process::check_running)?;
            let mut pods = self.pods(name).into_iter();
            if let Some(pod) = pods.rfind(|pod| pod.image() == image && !pod.is_stopping()) {
                return Ok(ControlFlow::Break(pod));
            }
            let status = &self.cluster.get(&provider).await?["status"];
            let problem = self.node.last_problem();
            Ok(ControlFlow::Continue(format!("{status:#} {problem}")))
        })
        .await
    }

    /// The running pods of the `Provider` called `name`, oldest first.
    pub fn pods(&self, name: &str) -> Vec<Arc<Pod>> {
        self.node.pods_of(name)
    }
}

impl Launcher<'_> {
    async fn install(&self) -> Result<()> {
        let account = object("v1", "ServiceAccount", NAMESPACE, "crossplane");
        self.cluster.apply_value(&account).await?;
        // It can outrun the CRDs that it has just made.
        eventually("Crossplane to install its CRDs", || {
            let mut init = self.crossplane(&["core", "init", "--activation", "*"]);
            init.env("CRDS_PATH", self.programs.join("crds"))
                .env("TLS_CA_SECRET_NAME", "crossplane-root-ca");
            Process::run(init)
        })
        .await?;
        write_files(
            &self.dir.join("client"),
            &self.cluster.secret(NAMESPACE, CLIENT_SECRET).await?,
        )
    }

    /// Starts the function, and has Crossplane trust it and find it.
    async fn start_function(&self) -> Result<Process> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])
            .cannot("make a certificate")?;
        scratch::write(&self.dir.join("tls.crt"), identity.cert.pem())?;
        scratch::write(
            &self.dir.join("tls.key"),
            identity.signing_key.serialize_pem(),
        )?;
        scratch::write(&self.dir.join("client/ca.crt"), identity.cert.pem())?;
        let port = free_port()?;
        let address = format!("127.0.0.1:{port}");
        let mut command = Command::new(self.programs.join("bin/function"));
        command.args(["--address", &address]).current_dir(self.dir);
        let process = Process::spawn(command)?;
        process.wait_listening(port).await?;

        // A paused revision stands in for a package, and its status stays as we write it.
        let name = Crossplane::FUNCTION;
        let mut revision = object(PACKAGES, "FunctionRevision", "", name);
        revision["metadata"]["labels"] = json!({"pkg.crossplane.io/package": name});
        revision["metadata"]["annotations"] = json!({"crossplane.io/paused": "true"});
        revision["spec"] =
            json!({"desiredState": "Active", "image": "localhost/function:v1", "revision": 1});
        self.cluster.apply_value(&revision).await?;
        let status = json!({"endpoint": address, "capabilities": ["composition"]});
        self.cluster.patch_status(&revision, status).await?;
        Ok(process)
    }

    fn start_core(&self) -> Result<Process> {
        let cache = self.dir.join("packages");
        fs::create_dir(&cache).cannot("create the package cache")?;
        let mut command = self.crossplane(&["core", "start"]);
        command
            .args(["--metrics-port", "0", "--health-probe-port", "0"])
            .args(["--package-runtime", "Provider=Deployment;Function=External"])
            .env("XPKG_CACHE_DIR", cache)
            .env("TLS_CLIENT_CERTS_DIR", self.dir.join("client"));
        Process::spawn(command)
    }

    fn crossplane(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(self.programs.join("bin/crossplane"));
        command
            .args(arguments)
            .env_clear()
            .env("HOME", self.dir)
            .env("KUBECONFIG", self.cluster.kubeconfig())
            .env("GOGC", "300")
            .env("ENABLE_WEBHOOKS", "false")
            .env("POD_NAMESPACE", NAMESPACE)
            .env("TLS_CLIENT_SECRET_NAME", CLIENT_SECRET);
        command
    }
}

fn write_files(dir: &Path, files: &BTreeMap<String, String>) -> Result<()> {
    fs::create_dir_all(dir).cannot(format_args!("create {}", dir.display()))?;
    files
        .iter()
        .try_for_each(|(name, content)| scratch::write(&dir.join(name), content))
}

impl fmt::Debug for Crossplane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crossplane")
            .field("cluster", &self.cluster)
            .finish_non_exhaustive()
    }
}
