//! The library, on files and on a real API server.

mod applying;
mod pruning;
mod reading;
mod waiting;
mod widget;

use std::{
    path::Path,
    sync::{Arc, Mutex},
};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tokio::task::JoinHandle;
use upjet_apply::{Applier, Manifest, Report, manifest};
use upjet_testkit::{Cluster, TIMEOUT, eventually, object};

/// An applier for one namespace, and the events that it has sent.
struct Rig<'a> {
    cluster: &'a Cluster,
    namespace: &'static str,
    applier: Applier,
    events: Arc<Mutex<Vec<String>>>,
}

impl<'a> Rig<'a> {
    async fn shared(namespace: &'static str) -> Self {
        let cluster = Cluster::shared().await.unwrap();
        widget::prepare(cluster, namespace).await;
        Self::new(cluster, cluster.controller_kubeconfig(), namespace).await
    }

    async fn new(cluster: &'a Cluster, kubeconfig: &Path, namespace: &'static str) -> Self {
        let kubeconfig = Kubeconfig::read_from(kubeconfig).unwrap();
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default())
                .await
                .unwrap();
        let events = Arc::<Mutex<Vec<String>>>::default();
        let sink = events.clone();
        let applier = Applier::new(config.try_into().unwrap())
            .namespace(namespace)
            .timeout(TIMEOUT);
        let applier = applier.on_event(move |event| sink.lock().unwrap().push(squeeze(event)));
        Self {
            cluster,
            namespace,
            applier,
            events,
        }
    }

    fn start_apply(&self, yaml: &str) -> JoinHandle<Report> {
        let (applier, manifests) = (self.applier.clone(), parse(yaml));
        tokio::spawn(async move { applier.apply(&manifests).await.unwrap() })
    }

    fn take_events(&self) -> Vec<String> {
        std::mem::take(&mut self.events.lock().unwrap())
    }

    async fn until_event(&self, text: &str) {
        let found = eventually(text, || async {
            let events = self.events.lock().unwrap();
            if events.iter().any(|event| event.contains(text)) {
                Ok(())
            } else {
                Err(events.join("\n"))
            }
        });
        found.await.unwrap();
    }

    async fn reconcile(&self, name: &str, generation: i64, error: Option<&str>) {
        widget::reconcile(
            self.cluster.client(),
            self.namespace,
            name,
            generation,
            error,
        )
        .await;
    }

    fn map(&self, name: &str) -> Value {
        object("v1", "ConfigMap", self.namespace, name)
    }

    fn widget(&self, name: &str) -> Value {
        object("test.example.org/v1", "Widget", self.namespace, name)
    }

    async fn has_map(&self, name: &str) -> bool {
        self.cluster.find(&self.map(name)).await.unwrap().is_some()
    }
}

fn parse(yaml: &str) -> Vec<Manifest> {
    manifest::parse("input.yaml", yaml).unwrap()
}

/// A ConfigMap for each word.
fn maps(names: &str) -> String {
    names
        .split(' ')
        .map(|name| {
            format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: '{name}'}}}}\n")
        })
        .collect()
}

fn squeeze(text: impl ToString) -> String {
    text.to_string()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

fn lines(report: &Report) -> Vec<String> {
    report.objects.iter().map(squeeze).collect()
}
