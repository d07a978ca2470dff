//! Stands in for the Deployment controller and the kubelet.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::{NAMESPACE, Pod};
use crate::{Cluster, Registry, Result, error::Context};

const PAUSE: Duration = Duration::from_millis(300);

/// Keeps one pod running for each Deployment that wants any, until it is dropped.
pub(super) struct Node {
    state: Arc<Mutex<State>>,
    _stop: oneshot::Sender<()>,
}

#[derive(Default)]
struct State {
    pods: Vec<Arc<Pod>>,
    last_problem: String,
}

struct Kubelet {
    cluster: Arc<Cluster>,
    registry: Arc<Registry>,
    state: Arc<Mutex<State>>,
}

impl Node {
    /// It has a thread of its own, as it must outlive the runtime of the test that starts it.
    pub(super) fn start(cluster: Arc<Cluster>, registry: Arc<Registry>) -> Result<Self> {
        let state = Arc::<Mutex<State>>::default();
        let kubelet = Kubelet {
            cluster,
            registry,
            state: state.clone(),
        };
        let (stop, stopped) = oneshot::channel();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().cannot("start a runtime")?;
        std::thread::spawn(move || {
            runtime.block_on(async {
                tokio::select! {
                    _ = stopped => {}
                    () = kubelet.run() => {}
                }
            });
        });
        Ok(Self { state, _stop: stop })
    }

    pub(super) fn pods_of(&self, provider: &str) -> Vec<Arc<Pod>> {
        let mut pods = self.state.lock().pods.clone();
        pods.retain(|pod| pod.provider() == provider && pod.process().status().is_none());
        pods
    }

    /// Why a pod last failed to start or ended by itself.
    pub(super) fn last_problem(&self) -> String {
        self.state.lock().last_problem.clone()
    }
}

impl Kubelet {
    async fn run(&self) {
        loop {
            if let Err(error) = self.round().await {
                self.state.lock().last_problem = format!("{error:?}");
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    async fn round(&self) -> Result<()> {
        let deployments = self
            .cluster
            .list("apps/v1", "Deployment", NAMESPACE)
            .await?;
        let wanted: Vec<_> = deployments
            .iter()
            .filter(|it| {
                it["spec"]["replicas"] != 0 && it["metadata"]["deletionTimestamp"].is_null()
            })
            .collect();
        // As in a rolling update, a pod is stopped only after its successor has started.
        let mut outcome = Ok(());
        for deployment in &wanted {
            outcome = outcome.and(self.ensure_pod(deployment).await);
        }
        let pods = self.state.lock().pods.clone();
        for pod in pods {
            if pod.is_stopping() || !wanted.iter().any(|deployment| pod.is_of(deployment)) {
                pod.stop();
            } else {
                outcome = outcome.and(pod.process().check_running());
            }
        }
        let pods = &mut self.state.lock().pods;
        pods.retain(|pod| pod.process().status().is_none());
        outcome
    }

    async fn ensure_pod(&self, deployment: &Value) -> Result<()> {
        let is_running = |pod: &Arc<Pod>| pod.is_of(deployment) && !pod.is_stopping();
        if self.state.lock().pods.iter().any(is_running) {
            return Ok(());
        }
        let pod = Pod::start(&self.cluster, &self.registry, deployment).await?;
        self.state.lock().pods.push(Arc::new(pod));
        let status = json!({"conditions": [{"type": "Available", "status": "True"}]});
        self.cluster
            .patch_status(deployment, status)
            .await
            .map(drop)
    }
}
