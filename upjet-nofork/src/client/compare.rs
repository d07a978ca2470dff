//! Compares a resource with its spec, and remembers the inputs that planned no change.

use std::time::{Duration, Instant};

use upjet_core::{Desired, Digest, Observation, Purpose, Result, managed::annotation};

use super::NoForkClient;
use crate::config::Wanted;

/// A plan can depend on the time, so even one for unchanged inputs is made again this often.
const PLAN_LIFETIME: Duration = Duration::from_secs(3600);

/// The digest of inputs that planned no change, and until when to trust that.
pub(super) type CleanPlan = (Digest, Instant);

impl NoForkClient {
    /// Puts the differences between the resource and the spec in `seen`. The provider is not asked
    /// if `known` says that the same inputs planned no change.
    pub(super) async fn compare(
        &mut self,
        desired: &Desired,
        wanted: &Wanted,
        known: Option<CleanPlan>,
        seen: &mut Observation,
    ) -> Option<CleanPlan> {
        let now = tokio::time::Instant::now().into_std();
        let credentials = desired.credentials.digest();
        let request = desired
            .object
            .annotation(annotation::RECONCILE_REQUESTED_AT);
        let inputs = Digest::of((
            &wanted.config,
            &wanted.held,
            desired.purpose,
            credentials,
            request,
        ));
        let late_init = desired.late_init && !self.resource.incomplete;
        // A renewal comes due with time alone, and must not be late.
        let may_renew = desired.object.is_marked(annotation::ALLOW_REPLACEMENT);
        let is_known =
            !may_renew && known.is_some_and(|(digest, until)| digest == inputs && now < until);
        if desired.purpose == Purpose::Delete || (is_known && !late_init) {
            return known;
        }
        let planner = self.planner();
        if desired.purpose == Purpose::Report {
            let compared = Box::pin(planner.compare_set_fields(wanted, late_init, seen)).await;
            seen.error = compared.err();
        } else {
            let comparing = async {
                let (wanted, left_out) = planner.accepted(desired, wanted).await?;
                let planned = planner.compare(desired, &wanted, late_init, seen).await?;
                Result::Ok((planned, left_out))
            };
            match Box::pin(comparing).await {
                Ok((planned, left_out)) => {
                    self.planned = Some(planned);
                    self.resource.left_out = left_out;
                }
                Err(error) => seen.error = Some(error),
            }
        }
        matches_spec(seen).then_some((inputs, now + PLAN_LIFETIME))
    }
}

pub(super) fn matches_spec(seen: &Observation) -> bool {
    seen.error.is_none() && seen.changes.is_empty() && seen.replacement.is_none()
}
