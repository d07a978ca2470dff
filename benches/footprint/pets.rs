//! Many objects of a logical resource, whose whole state the controller stores and holds.

use std::{path::Path, time::Duration};

use upjet::{Options, json};
use upjet_testkit::{Cluster, Process};

use crate::{
    launch::{self, Described},
    support::{self, Result, WAIT_LIMIT, fleet::Fleet, pace::Pace, require},
    target::Target,
    usage::own_megabytes,
};

const MEMORY: Target = Target::AtMost(38.0);
const POLLS_PER_SECOND: usize = 200;
const READS: &str = "upjet_resource_ext_api_duration_count{operation=\"read\"}";
const CREATES: &str = "upjet_resource_ext_api_duration_count{operation=\"create\"}";

pub(crate) async fn run(options: &Options, cli: Option<&Path>, size: usize) -> Result {
    let description = json!({
        "name": "provider-random",
        "rootGroup": "random.example.org",
        "terraform": {"source": "hashicorp/random"},
        "resources": {"random_pet": {"group": "names", "kind": "Pet"}},
    });
    let provider = Described::new(&description, options, cli)?;
    let cluster = Cluster::start().await?;
    support::install(&cluster, provider.definition()?, options, json!({})).await?;
    let kind = ("names.random.example.org", "Pet");
    let fleet = Fleet::new(&cluster, kind, size, |_| json!({"length": 3}));
    fleet.create_all().await?;
    println!("{size} random_pets, in the controller alone");

    let controller = provider.start(&cluster, &Pace::FLAT_OUT.flags())?;
    fleet.ready().await?;
    // The last events and the provider config's count of users are still being written.
    tokio::time::sleep(Duration::from_secs(5)).await;
    MEMORY.report(
        "memory after creating them, MB",
        own_megabytes(&controller)?,
    );
    drop(controller);

    let pace = Pace::even(size, POLLS_PER_SECOND);
    let controller = provider.start(&cluster, &pace.flags())?;
    launch::wait_ready(&controller).await?;
    tokio::time::timeout(WAIT_LIMIT, wait_for_reads(&controller, 2 * size)).await??;
    require(controller.metric(CREATES).await? == 0.0, "no second create")?;
    MEMORY.report(
        "memory after a restart and two polls, MB",
        own_megabytes(&controller)?,
    );
    Ok(())
}

async fn wait_for_reads(controller: &Process, count: usize) -> Result {
    while controller.metric(READS).await? < count as f64 {
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    Ok(())
}
