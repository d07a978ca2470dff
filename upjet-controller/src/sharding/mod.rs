//! Leader election and sharding, on Leases.
//!
//! Whoever works holds the Lease that a Go provider of the same name would, so a Go provider, a
//! leader and sharded replicas never work at the same time. Sharded replicas hold that Lease
//! jointly, and each has another that says which objects it claims.

mod assignment;
mod handover;
mod lease;
mod share;

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, ObjectMeta, PostParams, Preconditions},
};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{assignment::Assignment, handover::hand_over};
use self::{
    assignment::Grant,
    lease::{Expiries, Timing},
    share::{Claim, Ring, Share},
};
use crate::{cluster::api::ApiError, controller::Controller, faults::Faults};

/// The holder of the provider's Lease while its replicas shard.
const SHARDS: &str = "upjet.rs/shards";
const SHARD_LABEL: &str = "upjet.rs/shard-of";
const CLAIM_ANNOTATION: &str = "upjet.rs/claim";
/// Sharded replicas renew one Lease, and now and then at the same moment.
const ATTEMPTS: usize = 3;

/// Keeps an [`Assignment`] in step with the Leases.
pub(crate) struct Elector {
    controller: Arc<Controller>,
    assignment: Arc<Assignment>,
    api: Api<Lease>,
    timing: Timing,
    identity: String,
    provider_lease: String,
    shard_lease: String,
    provider_expiry: Expiries,
    shard_expiries: Expiries,
    family_expiries: Expiries,
    /// The last thing said about why this replica is not working, which is not repeated.
    obstacle: String,
    faults: Faults,
}

/// When the next round is due.
enum Pace {
    Now,
    Usual,
}

impl Elector {
    pub(crate) fn new(
        controller: Arc<Controller>,
        assignment: Arc<Assignment>,
        client: kube::Client,
        faults: Faults,
    ) -> Self {
        let provider_lease = provider_lease(&controller.kinds.catalog().name);
        let token = format!("{:016x}", fastrand::u64(..));
        Self {
            api: Api::namespaced(client, &controller.namespace),
            timing: Timing {
                duration: controller.options.lease_duration,
            },
            identity: format!(
                "{}_{token}",
                std::env::var("HOSTNAME").as_deref().unwrap_or("upjet")
            ),
            shard_lease: format!("{provider_lease}-{token}"),
            provider_lease,
            provider_expiry: Expiries::default(),
            shard_expiries: Expiries::default(),
            family_expiries: Expiries::default(),
            obstacle: String::new(),
            faults,
            controller,
            assignment,
        }
    }

    /// Takes and renews Leases until `drained`, which comes after the shutdown, and then gives them
    /// up.
    pub(crate) async fn run(mut self, drained: CancellationToken) {
        drained.run_until_cancelled(self.renew_for_ever()).await;
        if let Err(error) = bounded(self.timing, self.release()).await {
            tracing::warn!(%error, "cannot release the Lease; it will expire");
        }
    }

    async fn renew_for_ever(&mut self) {
        let shutdown = self.controller.scheduler.replica().shutdown().clone();
        loop {
            let began = Instant::now();
            let leaving = shutdown.is_cancelled();
            match bounded(self.timing, self.round(leaving)).await {
                Ok(Pace::Now) => continue,
                Ok(Pace::Usual) => self.faults.clear("Lease"),
                Err(error) => {
                    // Two replicas that ask for a free Lease at once are no fault.
                    if !error.is_conflict() {
                        let fault = format!("cannot take or renew the Lease: {error}");
                        self.faults.set("Lease", fault);
                    }
                    if self.note_obstacle(&error.to_string()) {
                        tracing::warn!(%error, namespace = self.controller.namespace, "cannot take or renew the Lease");
                    }
                    self.install(self.assignment.grant());
                }
            }
            let expiries =
                [&self.provider_expiry, &self.shard_expiries].map(|expiries| expiries.next(began));
            let due = expiries
                .into_iter()
                .flatten()
                .fold(began + self.timing.retry_period(), Instant::min);
            tokio::select! {
                () = sleep_until(due) => {}
                () = shutdown.cancelled(), if !leaving => {}
            }
        }
    }

    async fn round(&mut self, leaving: bool) -> Result<Pace, ApiError> {
        let until = Instant::now() + self.timing.renew_deadline();
        if self.assignment.grant().is_none() && self.family_is_at_work().await? {
            return Ok(Pace::Usual);
        }
        let (share, pace) = if self.controller.options.sharding {
            self.claim(leaving).await?
        } else {
            (Share::everything(), Pace::Usual)
        };
        let holds = self.hold_provider_lease().await?;
        self.install(holds.then_some(Grant { share, until }));
        Ok(pace)
    }

    /// Whether a pod of a Go provider family holds its Lease. Such a family has one for each API
    /// group, under the family's name and the group's.
    async fn family_is_at_work(&mut self) -> Result<bool, ApiError> {
        let asked = Instant::now();
        let mut leases = self.api.list(&ListParams::default()).await?.items;
        let kinds = &self.controller.kinds.catalog().kinds;
        leases.retain(|lease| {
            let name = lease.name_any();
            let member = name
                .strip_prefix(&self.provider_lease)
                .and_then(|it| it.strip_prefix('-'));
            member.is_some_and(|it| it == "monolith" || kinds.iter().any(|kind| kind.group == it))
        });
        self.family_expiries.observe(&leases, Instant::now());
        let is_held = |lease: &&Lease| !self.family_expiries.may_take(lease, "", asked);
        let Some(held) = leases.iter().find(is_held) else {
            return Ok(false);
        };
        if self.note_obstacle(&held.name_any()) {
            let holder = lease::holder(held);
            tracing::info!(
                lease = held.name_any(),
                holder,
                "standing by for a pod of the family"
            );
        }
        Ok(true)
    }

    /// Whether this replica holds the provider's Lease, having taken or renewed it just now.
    async fn hold_provider_lease(&mut self) -> Result<bool, ApiError> {
        let mut attempts = 0;
        loop {
            let asked = Instant::now();
            let found = self.api.get_opt(&self.provider_lease).await?;
            self.provider_expiry
                .observe(found.as_slice(), Instant::now());
            let lease = found.unwrap_or_else(|| blank(&self.provider_lease));
            if !self.provider_expiry.may_take(&lease, self.holder(), asked) {
                let holder = lease::holder(&lease).unwrap_or_default();
                if self.note_obstacle(holder) {
                    tracing::info!(lease = self.provider_lease, holder, "standing by");
                }
                return Ok(false);
            }
            attempts += 1;
            match self
                .write(lease::held_by(
                    lease,
                    self.holder(),
                    self.timing,
                    self.controller.clock.now(),
                ))
                .await
            {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => {}
                written => return written.map(|()| true),
            }
        }
    }

    /// Publishes this replica's claim. What that gains it is in the share only after the next read.
    async fn claim(&mut self, leaving: bool) -> Result<(Share, Pace), ApiError> {
        let mut leases = self.live_shards().await?;
        let own = leases
            .remove(&self.shard_lease)
            .unwrap_or_else(|| blank(&self.shard_lease));
        let others: Vec<_> = leases
            .into_iter()
            .map(|(name, lease)| (name, claim_in(&lease)))
            .collect();
        let published = claim_in(&own);
        let ring = Ring::of(&self.shard_lease, leaving, &others);
        let share = Share::new(&self.shard_lease, &published, others).within(&ring);

        // Work stops on what moves away before we look at what still runs.
        self.install(self.assignment.grant().map(|grant| Grant {
            share: grant.share.within(&ring),
            ..grant
        }));
        let running = self.controller.scheduler.running();
        let claim = Claim::new(&self.shard_lease, ring, running.iter().map(|uid| &**uid));

        let mut own = lease::held_by(
            own,
            &self.identity,
            self.timing,
            self.controller.clock.now(),
        );
        own.labels_mut().insert(
            SHARD_LABEL.into(),
            self.controller.kinds.catalog().name.clone(),
        );
        own.annotations_mut()
            .insert(CLAIM_ANNOTATION.into(), claim.to_json());
        self.write(own).await?;
        if claim.ring == published.ring {
            return Ok((share, Pace::Usual));
        }
        tracing::info!(replicas = claim.ring.len(), "dividing the objects anew");
        Ok((share, Pace::Now))
    }

    /// The Leases of sharded replicas. An expired one counts until we have deleted it, which its
    /// renewal prevents.
    async fn live_shards(&mut self) -> Result<BTreeMap<String, Lease>, ApiError> {
        let asked = Instant::now();
        let leases = self.shards().await?;
        self.shard_expiries.observe(&leases, Instant::now());
        let mut live = BTreeMap::new();
        for lease in leases {
            let name = lease.name_any();
            if name != self.shard_lease && self.shard_expiries.has_expired(&lease, asked) {
                self.delete(&name, lease.resource_version()).await?;
                tracing::warn!(
                    holder = lease::holder(&lease),
                    "a replica's Lease expired; dividing up its share"
                );
            } else {
                live.insert(name, lease);
            }
        }
        Ok(live)
    }

    async fn release(&self) -> Result<(), ApiError> {
        let sharding = self.controller.options.sharding;
        if sharding {
            self.delete(&self.shard_lease, None).await?;
        }
        // A replica that joins after the list below renews this Lease, so that only one of the two
        // writes succeeds.
        let held = self
            .api
            .get_opt(&self.provider_lease)
            .await?
            .filter(|it| lease::holder(it) == Some(self.holder()));
        match held {
            Some(lease) if !sharding || self.shards().await?.is_empty() => {
                self.write(lease::released(lease)).await
            }
            _ => Ok(()),
        }
    }

    /// Puts `grant` in force, and hands over the objects that it moves.
    fn install(&mut self, grant: Option<Grant>) {
        let Some(change) = self.assignment.replace(grant) else {
            return;
        };
        if change.loses_lease() {
            tracing::warn!(
                "lost the Lease; running operations finish, and nothing new starts without it"
            );
        }
        if change.gains_lease() {
            self.obstacle.clear();
            tracing::info!(
                lease = self.provider_lease,
                identity = self.identity,
                "took the Lease"
            );
        }
        hand_over(&self.controller, |uid| change.concerns(uid));
    }

    fn holder(&self) -> &str {
        if self.controller.options.sharding {
            SHARDS
        } else {
            &self.identity
        }
    }

    /// Returns whether `obstacle` is news.
    fn note_obstacle(&mut self, obstacle: &str) -> bool {
        std::mem::replace(&mut self.obstacle, obstacle.into()) != obstacle
    }

    async fn shards(&self) -> Result<Vec<Lease>, ApiError> {
        let selector = format!("{SHARD_LABEL}={}", self.controller.kinds.catalog().name);
        Ok(self
            .api
            .list(&ListParams::default().labels(&selector))
            .await?
            .items)
    }

    /// Fails if the Lease has changed since it was read, so a request that is repeated or comes
    /// late does no harm.
    async fn write(&self, lease: Lease) -> Result<(), ApiError> {
        match lease.metadata.resource_version {
            Some(_) => {
                self.api
                    .replace(&lease.name_any(), &PostParams::default(), &lease)
                    .await?
            }
            None => self.api.create(&PostParams::default(), &lease).await?,
        };
        Ok(())
    }

    async fn delete(&self, name: &str, resource_version: Option<String>) -> Result<(), ApiError> {
        let params = DeleteParams::default().preconditions(Preconditions {
            resource_version,
            uid: None,
        });
        match self.api.delete(name, &params).await.map_err(ApiError::from) {
            Err(error) if !error.is_not_found() => Err(error),
            _ => Ok(()),
        }
    }
}

async fn bounded<T>(
    timing: Timing,
    requests: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    let answer = timeout(timing.patience(), requests).await;
    answer.unwrap_or_else(|_| {
        Err(ApiError::NoReply(
            "the API server did not answer in time".into(),
        ))
    })
}

fn provider_lease(provider: &str) -> String {
    format!("crossplane-leader-election-{provider}")
}

fn blank(name: &str) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: Some(name.into()),
            ..ObjectMeta::default()
        },
        spec: None,
    }
}

fn claim_in(lease: &Lease) -> Claim {
    lease
        .annotations()
        .get(CLAIM_ANNOTATION)
        .map(|text| Claim::parse(text))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replicas of two releases meet in every rollout, so the fixture never changes.
    #[test]
    fn reads_and_writes_the_leases_of_format_1() {
        let [shared, own]: [Lease; 2] =
            serde_json::from_str(include_str!("../../tests/fixtures/leases-v1.json")).unwrap();
        assert_eq!(
            (shared.name_any(), lease::holder(&shared)),
            (provider_lease("provider-pets"), Some(SHARDS))
        );
        assert_eq!(own.labels()[SHARD_LABEL], "provider-pets");
        let leaving = Claim::new(&own.name_any(), Ring::of("another", false, &[]), ["uid"]);
        assert_eq!(claim_in(&own), leaving);
        assert_eq!(own.annotations()[CLAIM_ANNOTATION], leaving.to_json());
    }
}
