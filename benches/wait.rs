//! The time from the last object turning Ready to `wait` returning, on a real API server.
//!
//! The clock starts before the status write is sent, so each figure includes that write.

#[path = "../upjet-apply/tests/apply/widget.rs"]
mod widget;

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use tokio::sync::mpsc;
use upjet_apply::{Applier, Manifest, Status, manifest};
use upjet_testkit::{Cluster, TIMEOUT};

const TARGET: Duration = Duration::from_millis(200);
const ROUNDS: usize = 30;

#[tokio::main]
async fn main() -> ExitCode {
    let cluster = Cluster::start().await.expect("a cluster");
    let mut met = true;
    for objects in [1, 100, 1000] {
        let mut times = measure(&cluster, objects).await;
        times.sort();
        let median = times[ROUNDS / 2];
        let worst = times[ROUNDS - 1];
        println!(
            "wait for {objects:4} objects: median {median:.1?}, worst of {ROUNDS} {worst:.1?} (target {TARGET:?})"
        );
        met &= worst <= TARGET;
    }
    if met {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

async fn measure(cluster: &Cluster, objects: usize) -> Vec<Duration> {
    let namespace = format!("wait-{objects}");
    widget::prepare(cluster, &namespace).await;
    let names: Vec<_> = (0..objects).map(|number| format!("w{number:04}")).collect();
    let yaml: String = names
        .iter()
        .map(|name| widget::widget(&namespace, name, 1))
        .collect();
    cluster.apply(&yaml).await.expect("the widgets");
    let client = cluster.client();
    for name in &names {
        widget::reconcile(client.clone(), &namespace, name, 1, None).await;
    }
    let manifests = manifest::parse("widgets", &yaml).expect("valid manifests");
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        times.push(round(cluster, &manifests, &namespace, &names[objects - 1]).await);
    }
    times
}

async fn round(cluster: &Cluster, manifests: &[Manifest], namespace: &str, last: &str) -> Duration {
    let controller = cluster.client();
    widget::reconcile(controller.clone(), namespace, last, 1, Some("not yet")).await;
    let (sender, mut pending) = mpsc::unbounded_channel();
    let applier = Applier::new(cluster.client())
        .timeout(TIMEOUT)
        .on_event(move |event| {
            if event.status == Status::Pending {
                sender.send(()).expect("the receiver outlives the wait");
            }
        });
    let (report, turned_ready) = tokio::join!(
        async { (applier.wait(manifests).await, Instant::now()) },
        async {
            tokio::time::timeout(TIMEOUT, pending.recv())
                .await
                .expect("the last widget is pending");
            let start = Instant::now();
            widget::reconcile(controller, namespace, last, 1, None).await;
            start
        }
    );
    let (report, returned) = report;
    assert!(report.expect("a report").succeeded());
    returned - turned_ready
}
