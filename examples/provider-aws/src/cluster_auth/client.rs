//! Gets tokens from the plugin, and keeps each until it is due.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use parking_lot::Mutex;
use upjet::{
    Connecter, ConnectionDetails, Desired, Error, ExternalClient, Observation, Outcome, Path,
    Result, Value, async_trait,
    model::{Purpose, Warning, managed::annotation},
};
use upjet_core::Digest;

use super::{
    kubeconfig,
    refresh::{Schedule, poll_interval},
};
use crate::plugin::AwsPlugin;

/// Issues the tokens of all ClusterAuths. Clones share them.
#[derive(Clone)]
pub(super) struct Issuer {
    plugin: AwsPlugin,
    default_poll: Duration,
    /// By the object's UID. Every observation repeats its keys, so a lost Secret comes back.
    issued: Arc<Mutex<HashMap<String, Issued>>>,
}

#[derive(Clone)]
struct Issued {
    /// The cluster and the credentials that it is for.
    subject: Digest,
    at: Timestamp,
    details: ConnectionDetails,
}

struct Client {
    issuer: Issuer,
    warnings: Vec<Warning>,
}

impl Issuer {
    pub(super) fn new(plugin: AwsPlugin, default_poll: Duration) -> Self {
        Self {
            plugin,
            default_poll,
            issued: Arc::default(),
        }
    }

    /// The object's last token, or a new one if that is due or no longer fits.
    async fn current(&self, desired: &Desired, schedule: Schedule) -> Result<Issued> {
        let uid = &desired.object.metadata.uid;
        let cluster = cluster_arguments(&desired.for_provider)?;
        let subject = Digest::of((&cluster, desired.credentials.digest()));
        let now = Timestamp::now();
        let last = self.issued.lock().get(uid).cloned();
        if let Some(last) = last
            && last.subject == subject
            && !schedule.is_due(now.duration_since(last.at).unsigned_abs())
        {
            return Ok(last);
        }
        let issued = Issued {
            subject,
            at: now,
            details: self.issue(desired, cluster).await?,
        };
        self.issued.lock().insert(uid.clone(), issued.clone());
        Ok(issued)
    }

    async fn issue(&self, desired: &Desired, arguments: Value) -> Result<ConnectionDetails> {
        let session = self.plugin.session(&desired.credentials, None).await?;
        let cluster = session.query("aws_eks_cluster", arguments.clone()).await?;
        let login = session.query("aws_eks_cluster_auth", arguments).await?;
        let token = login.get("token").as_str();
        let token = token.ok_or_else(|| Error::new("the plugin returned no token"))?;
        kubeconfig::connection_details(&cluster, token)
    }
}

#[async_trait]
impl Connecter for Issuer {
    async fn connect(&self, _: &Desired) -> Result<Box<dyn ExternalClient>> {
        Ok(Box::new(Client {
            issuer: self.clone(),
            warnings: Vec::new(),
        }))
    }

    fn forget(&self, uid: &str) {
        self.issued.lock().remove(uid);
    }
}

#[async_trait]
impl ExternalClient for Client {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        if desired.purpose == Purpose::Delete {
            return Ok(Observation::absent());
        }
        let period = desired.for_provider.get("refresh_period").as_str();
        let poll = poll_interval(&desired.object, self.issuer.default_poll);
        let schedule = Schedule::new(period.unwrap_or_default(), poll)?;
        if schedule.lets_tokens_expire() {
            let advice = format!(
                "the token expires between polls; annotate this object with {}: 1m",
                annotation::POLL_INTERVAL
            );
            self.warnings
                .push(Warning::at(Path::attribute("refresh_period"), advice));
        }
        let issued = self.issuer.current(desired, schedule).await?;
        let time = format!("{:.0}", issued.at);
        let mut seen = Observation::found(Value::object([("last_refresh_time", time.into())]));
        seen.connection_details = issued.details;
        Ok(seen)
    }

    async fn create(&mut self, _: &Desired) -> Result<Outcome> {
        Ok(Outcome::done())
    }

    async fn update(&mut self, _: &Desired) -> Result<Outcome> {
        Ok(Outcome::done())
    }

    async fn delete(&mut self, _: &Desired) -> Result<()> {
        Ok(())
    }

    fn take_warnings(&mut self) -> Vec<Warning> {
        std::mem::take(&mut self.warnings)
    }
}

/// The arguments that both data sources take.
fn cluster_arguments(spec: &Value) -> Result<Value> {
    let name = spec.get("cluster_name");
    if name.as_str().is_none_or(str::is_empty) {
        let problem = "set it, clusterNameRef or clusterNameSelector";
        return Err(Error::at(Path::attribute("cluster_name"), problem));
    }
    let region = spec.get("region").clone();
    Ok(Value::object([("name", name.clone()), ("region", region)]))
}
