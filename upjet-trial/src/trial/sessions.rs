//! Gives an example plugin processes of its own. One that crashes a plugin then harms no other,
//! and a restart can end them. A later example takes them over, because a start is costly.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use upjet_core::{Credentials, Digest, ExternalClient};

/// The credentials that have worked in this run. A plugin need not validate them again, which can
/// cost ten times as much as its start.
pub(crate) type Accepted = Mutex<HashSet<Digest>>;

pub(crate) struct Sessions {
    accepted: Arc<Accepted>,
    /// What stands in for each provider config's credentials.
    own: Mutex<HashMap<Digest, Arc<Credentials>>>,
    /// The client that was used last. It keeps its process from ending between two steps.
    last_client: Mutex<Option<Box<dyn ExternalClient>>>,
}

impl Sessions {
    pub(super) fn new(accepted: Arc<Accepted>) -> Self {
        Self {
            accepted,
            own: Mutex::default(),
            last_client: Mutex::default(),
        }
    }

    /// What to connect with in place of `shared`.
    pub(super) fn own(&self, shared: &Credentials) -> Arc<Credentials> {
        self.hold(None);
        let separate = || {
            let own = shared.separated(fastrand::u128(..));
            let is_accepted = self.accepted.lock().contains(&shared.digest());
            Arc::new(if is_accepted {
                own.accepted_before()
            } else {
                own
            })
        };
        let mut own = self.own.lock();
        own.entry(shared.digest()).or_insert_with(separate).clone()
    }

    pub(super) fn hold(&self, client: Option<Box<dyn ExternalClient>>) {
        *self.last_client.lock() = client;
    }

    /// Notes that the backend has shown a resource to `shared`.
    pub(super) fn accept(&self, shared: &Credentials) {
        self.accepted.lock().insert(shared.digest());
    }

    /// Makes the next calls go to new sessions, and returns the credentials of the former ones.
    pub(super) fn renew(&self) -> Vec<Arc<Credentials>> {
        self.hold(None);
        self.own.lock().drain().map(|(_, own)| own).collect()
    }
}
