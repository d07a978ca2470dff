//! A real control plane, without nodes.

mod access;
mod audit;
mod examples;
mod objects;
mod rest;
mod servers;
mod waits;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use http::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::{Mutex, OnceCell};

use self::{access::Access, rest::Kinds, servers::Etcd};
pub use self::{audit::Request, objects::object, waits::condition};
use crate::{
    Group, Process, Result, error::Context, free_port, net::retry_port_races, program, scratch,
};

/// etcd and kube-apiserver on loopback ports.
///
/// Objects are [`serde_json::Value`]s. A method that acts on an existing object needs only its
/// `apiVersion`, `kind`, name and namespace, so it takes any earlier copy, or one made by
/// [`object`].
pub struct Cluster {
    controller_manager: OnceCell<Process>,
    api_server: Mutex<Option<Process>>,
    etcd: Etcd,
    access: Access,
    kinds: Kinds,
    kubectl: PathBuf,
    dir: TempDir,
}

impl Cluster {
    /// Starts a cluster of your own, which takes a few seconds.
    pub async fn start() -> Result<Self> {
        retry_port_races(Self::start_on_free_ports).await
    }

    /// One cluster for all tests in this process. They must keep to their own names and not stop
    /// it.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start_on_free_ports() -> Result<Self> {
        let dir = scratch::dir("cluster")?;
        let cluster = Self {
            controller_manager: OnceCell::new(),
            api_server: Mutex::new(None),
            etcd: Etcd::start(dir.path()).await?,
            access: Access::create(dir.path(), free_port()?).await?,
            kinds: Kinds::default(),
            kubectl: program(Group::Base, "kubectl").await?,
            dir,
        };
        cluster.start_api_server().await?;
        Ok(cluster)
    }

    /// A new client for the test's own administrator. It works while the current runtime lasts.
    ///
    /// # Panics
    /// Outside a Tokio runtime.
    pub fn client(&self) -> kube::Client {
        self.access.client()
    }

    /// The kubeconfig of the test's own administrator.
    pub fn kubeconfig(&self) -> &Path {
        &self.access.test_kubeconfig
    }

    /// The kubeconfig for the controller under test: a second administrator, so the audit log tells
    /// the two apart.
    pub fn controller_kubeconfig(&self) -> &Path {
        &self.access.controller_kubeconfig
    }

    /// A kubeconfig with the permissions of an existing ServiceAccount. Its requests count as the
    /// controller's.
    pub async fn service_account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let request = json!({"spec": {"expirationSeconds": 24 * 60 * 60}});
        let issued = self
            .rest()
            .send(Method::POST, &path, rest::JSON, Some(&request))
            .await?;
        let token = issued["status"]["token"]
            .as_str()
            .ok_or("the answer has none")
            .cannot("get a token")?;
        access::write_kubeconfig(
            self.dir.path(),
            self.access.port,
            &format!("{namespace}_{name}"),
            token,
        )
    }

    /// The path of kubectl. Pass it [`kubeconfig`](Self::kubeconfig).
    pub fn kubectl(&self) -> &Path {
        &self.kubectl
    }

    /// Kills the API server. etcd keeps the data.
    pub async fn stop_api_server(&self) {
        *self.api_server.lock().await = None;
    }

    /// Starts a stopped API server again, on the same port, and waits until it is ready.
    pub async fn start_api_server(&self) -> Result<()> {
        let mut server = self.api_server.lock().await;
        if server.is_none() {
            *server = Some(servers::start_api_server(self).await?);
        }
        Ok(())
    }

    /// Discards etcd's history. A running API server serves watches from its cache, so stop it to
    /// make them expire.
    pub async fn compact(&self) -> Result<()> {
        self.etcd.compact().await
    }

    /// Writes small cluster-scoped custom resources straight to etcd, which is many times faster
    /// than creating them. `crd` is the name of their CRD.
    ///
    /// Nothing is checked or filled in, so give whole objects of the storage version, such as
    /// copies of a stored one with another name and UID.
    pub async fn seed(&self, crd: &str, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        let (plural, group) = crd
            .split_once('.')
            .ok_or("it is not the name of a CRD")
            .cannot(format_args!("seed {crd}"))?;
        let entries = objects.into_iter().map(|mut object| {
            if let Some(metadata) = object["metadata"].as_object_mut() {
                metadata.remove("resourceVersion");
            }
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            (format!("/registry/{group}/{plural}/{name}"), object)
        });
        self.etcd.put(entries).await
    }

    /// Keeps a copy of etcd's data for [`restore`](Self::restore).
    pub async fn back_up(&self) -> Result<()> {
        self.etcd.back_up(self.dir.path()).await
    }

    /// Takes the cluster back to its last [backup](Self::back_up), resource versions included.
    pub async fn restore(&self) -> Result<()> {
        self.stop_api_server().await;
        self.etcd.restore(self.dir.path()).await?;
        self.start_api_server().await
    }

    /// Turns on garbage collection and namespace deletion, unless they are on already.
    ///
    /// The collector notices a new CRD only every 30 seconds, so install yours first.
    pub async fn start_controller_manager(&self) -> Result<()> {
        self.controller_manager
            .get_or_try_init(|| servers::start_controller_manager(self))
            .await
            .map(drop)
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cluster")
            .field("kubeconfig", &self.kubeconfig())
            .finish_non_exhaustive()
    }
}
