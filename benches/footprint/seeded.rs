//! A cluster full of native networks that were created earlier.
//!
//! Creating 100,000 through the API server would take half an hour. So the controller creates one,
//! and the others are copies of its object, its provider config usage and its file in the cloud.

use std::{collections::BTreeMap, fs, time::Duration};

use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, ListParams};
use upjet::{Json, Options, json};
use upjet_state::stable_digest;
use upjet_testkit::{Cluster, Mark, eventually, eventually_within, object};

use crate::{
    launch,
    support::{
        self, Result, WAIT_LIMIT,
        cloud::{Calls, Cloud},
        fleet::Fleet,
        network,
        pace::Pace,
        require,
    },
};

const NETWORKS: Kind = Kind {
    group: "cloud.peer.example.org",
    version: "v1alpha1",
    name: "Network",
};
const USAGES: Kind = Kind {
    group: "peer.example.org",
    version: "v1beta1",
    name: "ProviderConfigUsage",
};

pub(crate) struct Seeded {
    pub cluster: Cluster,
    pub cloud: Cloud,
    pub fleet: Fleet,
    /// The networks' IDs by object name.
    pub ids: BTreeMap<String, String>,
}

struct Kind {
    group: &'static str,
    version: &'static str,
    name: &'static str,
}

/// The texts in which one network's objects differ from another's.
struct Identity {
    name: String,
    id: String,
    uid: String,
    usage_uid: String,
}

impl Seeded {
    /// A cluster with the CRDs and the provider config, and no networks until [`Self::fill`].
    pub(crate) async fn empty() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let cloud = Cloud::new()?;
        let block = json!({"directory": cloud.path()});
        support::install(&cluster, launch::networks(), &Options::default(), block).await?;
        let fleet = Fleet::new(
            &cluster,
            (NETWORKS.group, NETWORKS.name),
            1,
            network::parameters,
        );
        Ok(Self {
            cluster,
            cloud,
            fleet,
            ids: BTreeMap::new(),
        })
    }

    pub(crate) async fn fill(&mut self, size: usize) -> Result {
        let (original, network, usage) = self.create_first().await?;
        let copies: Vec<_> = (1..size).map(|number| self.identity(number)).collect();
        let file = fs::read(self.cloud.file_of(&original.id))?;
        for copy in &copies {
            fs::write(self.cloud.file_of(&copy.id), &file)?;
            self.ids.insert(copy.name.clone(), copy.id.clone());
        }

        // Reading them all at its start costs the API server less than hearing of each.
        self.cluster.stop_api_server().await;
        for (kind, object) in [(NETWORKS, network), (USAGES, usage)] {
            let text = object.to_string();
            let objects = copies.iter().map(|copy| original.replace_in(&text, copy));
            self.cluster.seed(&kind.crd(), objects).await?;
        }
        self.cluster.start_api_server().await?;
        for kind in [NETWORKS, USAGES] {
            kind.wait_cached(&self.cluster).await?;
        }
        self.fleet.size = size;
        self.cloud.take_calls().map(drop)
    }

    /// Waits until every network has been read since the cloud's calls were last taken.
    pub(crate) async fn pass(&mut self) -> Result {
        let size = self.fleet.size;
        let is_done = |calls: &Calls| calls.seen.len() == size;
        self.cloud.wait_for("a read of each", is_done).await?;
        let calls = self.cloud.take_calls()?;
        require(calls.creates + calls.updates == 0, "no change in the cloud")
    }

    /// Fails if the controller has found anything to mend, as it would in a faulty copy.
    pub(crate) fn require_untouched_since(&self, mark: Mark) -> Result {
        let writes = self.cluster.writes_since(mark)?;
        let plurals = [NETWORKS, USAGES].map(|kind| kind.resource().plural);
        let mends = writes.iter().filter(|it| plurals.contains(&it.resource));
        match mends.count() {
            0 => Ok(()),
            count => require(false, &format!("no write to a copy, not {count}")),
        }
    }

    /// Returns the identity of the first network, its object and its usage.
    async fn create_first(&mut self) -> Result<(Identity, Json, Json)> {
        self.fleet.create(0).await?;
        let _controller = launch::start_networks(&self.cluster, Pace::FLAT_OUT, &[])?;
        self.ids = self.fleet.ready().await?;
        // Ready need not be the last write.
        tokio::time::sleep(Duration::from_secs(2)).await;
        let network = self.cluster.get(&self.fleet.manifest(0)).await?;
        let uid_of = |object: &Json| Some(object["metadata"]["uid"].as_str()?.to_owned());
        let uid = uid_of(&network).ok_or("the network has no UID")?;
        let usage = object(&USAGES.resource().api_version, USAGES.name, "", &uid);
        let usage = eventually("the usage", || self.cluster.get(&usage)).await?;
        let name = self.fleet.name(0);
        let identity = Identity {
            id: self.ids[&name].clone(),
            name,
            uid,
            usage_uid: uid_of(&usage).ok_or("the usage has no UID")?,
        };
        Ok((identity, network, usage))
    }

    fn identity(&self, number: usize) -> Identity {
        Identity {
            name: self.fleet.name(number),
            id: format!("net-{number:012x}"),
            uid: random_uid(),
            usage_uid: random_uid(),
        }
    }
}

impl Identity {
    /// The object whose JSON is `text`, as it would be for `other`.
    fn replace_in(&self, text: &str, other: &Self) -> Json {
        let text = text
            .replace(&self.name, &other.name)
            .replace(&self.id, &other.id)
            // The binding has this digest, which two objects share only if they have one resource.
            .replace(&stable_digest([&self.id]), &stable_digest([&other.id]))
            .replace(&self.uid, &other.uid)
            .replace(&self.usage_uid, &other.usage_uid);
        serde_json::from_str(&text).expect("the replacements need no escapes")
    }
}

impl Kind {
    fn resource(&self) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(self.group, self.version, self.name))
    }

    fn crd(&self) -> String {
        format!("{}.{}", self.resource().plural, self.group)
    }

    /// Waits until the API server has the objects in its cache, so that no figure includes that.
    async fn wait_cached(&self, cluster: &Cluster) -> Result {
        let api = Api::<DynamicObject>::all_with(cluster.client(), &self.resource());
        // Until then it refuses a list with a selector.
        let none = ListParams::default().labels("absent").match_any();
        eventually_within(WAIT_LIMIT, "the API server's cache", || api.list(&none)).await?;
        Ok(())
    }
}

fn random_uid() -> String {
    let digits = |count| (0..count).map(|_| fastrand::digit(16)).collect::<String>();
    [8, 4, 4, 4, 12].map(digits).join("-")
}
