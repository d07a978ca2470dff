//! What a poll costs among 1,000 objects that share one external name, each in a region of its own,
//! beside one among as many with distinct names. The controller runs in memory, so that nothing
//! hides the cost of its check for conflicts.

use std::{
    process::ExitCode,
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use upjet::{Definition, Error, Native, NoConfig, Result, Terraformed, json};

const OBJECTS: u32 = 1000;
const ROUNDS: usize = 21;
const TARGET: f64 = 1.5;

/// A queue that always exists and never drifts.
#[derive(Terraformed, Serialize, Deserialize)]
struct Queue {
    #[upjet(external_name)]
    name: String,
    region: String,
}

impl Native for Queue {
    type Config = NoConfig;

    async fn create(&mut self, _: &NoConfig) -> Result<()> {
        Err(Error::new("every queue exists already"))
    }

    async fn read(self, _: &NoConfig) -> Result<Option<Self>> {
        Ok(Some(self))
    }

    async fn update(&mut self, _: &Self, _: &NoConfig) -> Result<()> {
        Err(Error::new("no queue drifts"))
    }

    async fn delete(&self, _: &NoConfig) -> Result<()> {
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<ExitCode> {
    let distinct = median_poll(|number| format!("queue-{number}")).await?;
    let shared = median_poll(|_| "queue".into()).await?;
    let ratio = shared.as_secs_f64() / distinct.as_secs_f64();
    println!(
        "a poll among {OBJECTS} objects: {distinct:.1?} with distinct names, {shared:.1?} with one \
         name, which is {ratio:.2} times as much (target {TARGET})"
    );
    Ok(if ratio <= TARGET {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

async fn median_poll(external_name: fn(u32) -> String) -> Result<Duration> {
    let definition = Definition::new("provider-queues", "queues.example.org").native::<Queue>();
    let cluster = definition.in_memory().await?;
    for number in 0..OBJECTS {
        cluster.apply(json!({
            "apiVersion": "queue.queues.example.org/v1alpha1",
            "kind": "Queue",
            "metadata": {
                "name": format!("queue-{number}"),
                "annotations": {"crossplane.io/external-name": external_name(number)},
            },
            "spec": {"forProvider": {"region": format!("region-{number}")}},
        }))?;
    }
    let mut polls = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        cluster.settle().await;
        polls.push(start.elapsed() / OBJECTS);
    }
    // A conflict, or any other failure, would make these something else than polls.
    if let Some(event) = cluster.events().first() {
        return Err(Error::new(format!("an object is not at rest: {event}")));
    }
    polls.sort();
    Ok(polls[ROUNDS / 2])
}
