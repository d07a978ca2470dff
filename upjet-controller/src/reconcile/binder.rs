//! Gives bindings their place, and gathers the evidence that changed credentials lead to it.

use std::time::Duration;

use tokio::time::Instant;
use upjet_core::{Error, Outcome, Value};
use upjet_state::Binding;

use super::{exit::EarlyExit, object::ObjectHandle, observer::Observer};
use crate::{
    cluster::{Cluster, provider_configs::ConfigKey},
    keys::Topic,
    lifecycle::{binding, conditions::Stage, ownership},
    scheduler::{Priority, Progress, Scheduler},
};

/// How long an object keeps quiet while another's resource may yet confirm its credentials. It
/// keeps a rotation from costing each object two status writes.
const WITNESS_WAIT: Duration = Duration::from_secs(10);
/// Several are asked, because the resource of one may be gone.
const WITNESSES: usize = 3;

/// Notes that the provider config leads to `place`, or with `None` gives it a place if it has none.
/// Returns the ID for new bindings.
pub(super) async fn confirm(
    cluster: &Cluster,
    observer: &mut Observer<'_>,
    place: Option<&str>,
) -> Result<Option<String>, EarlyExit> {
    if place.is_some() || observer.places.is_empty() {
        let credentials = &observer.client.desired().credentials;
        let confirmed = cluster
            .places
            .confirm(&observer.config, credentials, place)
            .await;
        observer.places = confirmed.map_err(|error| {
            Stage::Store.failed(Error::new(format!(
                "cannot note which credentials are confirmed: {error}"
            )))
        })?;
    }
    Ok(observer.places.first().cloned())
}

/// Has the object woken when its place is confirmed. Returns how long to wait for that in silence,
/// if another object's resource could bring it about.
pub(super) fn await_witness(
    cluster: &Cluster,
    scheduler: &Scheduler,
    observer: &Observer,
    object: &ObjectHandle,
    config: &ConfigKey,
    progress: &mut Progress,
) -> Option<Duration> {
    let place = ownership::bound_place(object.get(), observer.state.binding())?;
    if observer.places.iter().any(|known| known == place) {
        return None;
    }
    observer.subscriptions.add(Topic::place(place));
    let credentials = observer.client.desired().credentials.digest();
    let since = match progress.witness_wait.as_deref() {
        Some((waited_for, since)) if *waited_for == credentials => *since,
        _ => {
            let witnesses = cluster
                .objects
                .witnesses(config, place, object.uid(), WITNESSES);
            if witnesses.is_empty() {
                return None;
            }
            scheduler.wake(&witnesses, Priority::Urgent);
            progress
                .witness_wait
                .insert(Box::new((credentials, Instant::now())))
                .1
        }
    };
    // Another replica's witness wakes nobody here, so the wait is taken in short steps.
    let left = WITNESS_WAIT.saturating_sub(since.elapsed());
    (!left.is_zero()).then(|| left.min(WITNESS_WAIT / 4))
}

/// Puts in `binding` what the `outcome` of a create or an update says about the resource.
pub(super) fn describe_outcome(
    observer: &Observer,
    object: &ObjectHandle,
    outcome: &Outcome,
    binding: &mut Binding,
) {
    let former_name = binding.name.clone();
    let name = outcome.external_name.as_deref().or(former_name.as_deref());
    // An author's own client returns no state. What it was asked for is the best guess, and the
    // next observation corrects it.
    let arguments = &observer.client.desired().for_provider;
    let state = if outcome.state == Value::Null {
        arguments
    } else {
        &outcome.state
    };
    let sighting = observer.sighting_of(object, name, state, outcome.forcing_arguments.as_deref());
    match &former_name {
        _ if sighting.name.is_empty() => {}
        Some(former) if former == sighting.name && outcome.state.is_null() => {
            if outcome.error.is_none() {
                binding.locators.extend(sighting.locators());
            }
        }
        Some(former) => {
            binding::note_replaced(binding, former);
            sighting.describe(binding);
        }
        None => sighting.describe(binding),
    }
}
