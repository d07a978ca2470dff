//! The async connecter and client, which wrap a sync pair.
//!
//! An operation gives its worker back and goes on as a task that costs next to nothing while it waits. The reconcile
//! that started it also records its result, so there is no callback to lose.

use std::sync::Arc;

use async_trait::async_trait;
use upjet_core::{Connecter, Desired, ExternalClient, Observation, Outcome, Result};

use crate::{queue::Queue, store::Uid};

/// A running reconcile's place among its provider config's workers.
#[derive(Clone)]
pub(crate) struct Worker {
    queue: Arc<Queue>,
    uid: Uid,
}

pub(crate) struct AsyncConnecter<'a> {
    pub inner: &'a dyn Connecter,
    pub worker: Worker,
}

struct AsyncClient {
    inner: Box<dyn ExternalClient>,
    worker: Worker,
}

impl Worker {
    pub(crate) fn new(queue: Arc<Queue>, uid: Uid) -> Self {
        Self { queue, uid }
    }

    fn release(&self) {
        self.queue.edit(|schedule| schedule.detach(&self.uid));
    }
}

#[async_trait]
impl Connecter for AsyncConnecter<'_> {
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>> {
        Ok(Box::new(AsyncClient {
            inner: self.inner.connect(desired).await?,
            worker: self.worker.clone(),
        }))
    }
}

#[async_trait]
impl ExternalClient for AsyncClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        self.inner.observe(desired).await
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        self.worker.release();
        self.inner.create(desired).await
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        self.worker.release();
        self.inner.update(desired).await
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        self.worker.release();
        self.inner.delete(desired).await
    }
}
