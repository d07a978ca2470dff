//! The finalizer and the provider config's usage, which keep an object and its config from going
//! before the resource does.

use std::time::Duration;

use upjet_core::{Digest, Error, Origin};

use super::{
    exit::{EarlyExit, WriteError},
    object::ObjectHandle,
    state_store::StateStore,
};
use crate::{
    cluster::{
        Cluster,
        api::{ApiError, Request, Verb},
        provider_configs::{ConfigKey, usage_manifest},
    },
    lifecycle::{conditions::Stage, history::Finalizer, requeue::Requeue},
};

/// A 404 can come from a proxy. If the object is gone, the watch says so before this wait is over.
const SEEMS_GONE: EarlyExit = EarlyExit::Waiting(Duration::from_secs(5));

pub(super) fn is_claimed(cluster: &Cluster, object: &ObjectHandle, config: &ConfigKey) -> bool {
    object.has_finalizer() && has_usage(cluster, object, config)
}

/// Adds whichever of the finalizer and the usage is missing.
pub(super) async fn claim(
    cluster: &Cluster,
    object: &mut ObjectHandle<'_>,
    config: &ConfigKey,
) -> Result<(), EarlyExit> {
    object.add_finalizer().await?;
    add_usage(cluster, object, config).await
}

/// Adds the usage if it is missing.
pub(super) async fn add_usage(
    cluster: &Cluster,
    object: &ObjectHandle<'_>,
    config: &ConfigKey,
) -> Result<(), EarlyExit> {
    if has_usage(cluster, object, config) {
        return Ok(());
    }
    let resource = cluster.configs.usage_resource(object.kind().id.scope);
    let usage = usage_manifest(
        resource,
        &object.as_controller(),
        object.namespace(),
        config,
    );
    let written = match send_usage(cluster, object, Verb::Create(usage.clone())).await {
        Err(error) if error.is_conflict() => send_usage(cluster, object, Verb::Merge(usage)).await,
        created => created,
    };
    if let Err(error) = written {
        let error = Error::new(format!("cannot track ProviderConfig usage: {error}"));
        return Err(Stage::Connect.failed(error).into());
    }
    cluster
        .configs
        .set_usage(Digest::of(object.uid()), Some(config.clone()));
    Ok(())
}

/// Lets the object go, and deletes its stored `state` if that is given.
pub(super) async fn release(
    cluster: &Cluster,
    object: &mut ObjectHandle<'_>,
    state: Option<&StateStore<'_>>,
) -> Result<Requeue, EarlyExit> {
    // Removing the finalizer is final, and that write may not notice a stale object. The user may
    // have paused it or changed its policies, and a pending create may have been recorded since.
    object.ensure_current()?;
    if object.get().origin() == Origin::Interrupted {
        match object.refresh().await {
            Err(WriteError::Gone(_)) => return Err(SEEMS_GONE),
            refreshed => refreshed?,
        }
        object.ensure_current()?;
    }
    if let Some(state) = state {
        state.delete(object.get()).await?;
    }
    match object.remove_finalizer().await {
        // Another field manager had come to share the finalizer, so our apply left it.
        Ok(()) if Finalizer::of(object.get()) == Finalizer::Updated => return Ok(Requeue::Backoff),
        Ok(()) => {}
        Err(WriteError::Gone(_)) => return Err(SEEMS_GONE),
        Err(error) => return Err(error.into()),
    }
    if cluster.configs.usage(object.uid()).is_some() {
        // Crossplane's RBAC allows us no delete, and garbage collection then does this.
        let _best_effort = send_usage(cluster, object, Verb::Delete).await;
    }
    tracing::info!("released the object");
    Err(EarlyExit::Gone)
}

fn has_usage(cluster: &Cluster, object: &ObjectHandle, config: &ConfigKey) -> bool {
    cluster
        .configs
        .usage(object.uid())
        .is_some_and(|used| *used == *config)
}

async fn send_usage(
    cluster: &Cluster,
    object: &ObjectHandle<'_>,
    verb: Verb,
) -> Result<(), ApiError> {
    let resource = cluster.configs.usage_resource(object.kind().id.scope);
    let request = Request::new(verb, resource, object.namespace(), object.uid());
    cluster.api.send(request).await.map(drop)
}
