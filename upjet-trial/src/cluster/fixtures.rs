//! The Secrets, ConfigMaps and provider configs of the running examples. The first to need one
//! makes it, and the last removes it.

use std::collections::HashMap;

use tokio::sync::Mutex;

use super::Cluster;
use crate::{
    Failure,
    example::{Id, Object},
};

pub(crate) struct Fixtures {
    cluster: Cluster,
    /// Those that this run has made.
    made: Mutex<HashMap<Id, Fixture>>,
}

#[derive(Default)]
struct Fixture {
    users: usize,
    /// An object that could not be deleted still needs it.
    is_kept: bool,
}

/// Whose a fixture is.
#[derive(PartialEq)]
pub(crate) enum Origin {
    Ours,
    /// The cluster had one of that name, which is used as it is.
    Found,
}

impl Fixtures {
    pub(crate) fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            made: Mutex::default(),
        }
    }

    /// The caller must [`release`](Self::release) one that is ours.
    pub(crate) async fn acquire(&self, object: &Object) -> Result<Origin, Failure> {
        let mut made = self.made.lock().await;
        if !made.contains_key(&object.id) {
            if self.cluster.find(&object.id).await?.is_some() {
                return Ok(Origin::Found);
            }
            self.cluster.apply(&object.id, &object.manifest).await?;
        }
        made.entry(object.id.clone()).or_default().users += 1;
        Ok(Origin::Ours)
    }

    /// With `keep`, the fixture stays for good.
    pub(crate) async fn release(&self, id: &Id, keep: bool) -> Result<(), Failure> {
        let mut made = self.made.lock().await;
        let Some(fixture) = made.get_mut(id) else {
            return Ok(());
        };
        fixture.users -= 1;
        fixture.is_kept |= keep;
        if fixture.users == 0 && made.remove(id).is_some_and(|it| !it.is_kept) {
            self.cluster.delete(id).await?;
        }
        Ok(())
    }
}
