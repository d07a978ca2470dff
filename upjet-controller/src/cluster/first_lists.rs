//! Which caches have had their first list, and what must wait for those that have not.
//!
//! Until then a cache says that objects do not exist when they do: the owner of a resource, the
//! target of a reference, or the users of a provider config.

use std::{collections::HashMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use upjet_core::Scope;

use super::{api::ApiError, provider_configs::ConfigKind};
use crate::keys::KindId;

/// Rights come late, as under Crossplane, and a starting API server forbids everything. Only a list
/// that is still forbidden this long after another was allowed is of objects that are not ours.
const RIGHTS_DELAY: Duration = Duration::from_secs(10);

/// One of our custom resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Watched {
    Objects(KindId),
    Configs(ConfigKind),
    Usages(Scope),
}

/// It has no entry for a resource whose CRD is not installed.
#[derive(Default)]
pub(crate) struct FirstLists(Mutex<HashMap<Watched, Progress>>);

enum Progress {
    UnderWay,
    Forbidden(Instant),
    Failed(String),
    Ended(Instant),
}

/// Why some work cannot begin yet.
#[derive(Debug, PartialEq)]
pub(crate) enum Wait {
    ForList,
    /// Names the list that fails, and the cause.
    ForRepair(String),
}

impl Watched {
    /// The provider configs and their usages.
    pub(crate) fn configs_and_usages() -> impl Iterator<Item = Self> {
        let configs = ConfigKind::ALL.map(Self::Configs).into_iter();
        configs.chain(Scope::ALL.map(Self::Usages))
    }
}

impl FirstLists {
    pub(super) fn note_under_way(&self, watched: Watched) {
        self.set(watched, Some(Progress::UnderWay));
    }

    pub(super) fn note_end(&self, watched: Watched) {
        self.set(watched, Some(Progress::Ended(Instant::now())));
    }

    pub(super) fn note_failure(&self, watched: Watched, crd: &str, error: &ApiError) {
        let progress = match error.code() {
            Some(404) => None,
            // The API server is busy or has dropped the pages, and the next attempt will do.
            Some(410 | 429) => Some(Progress::UnderWay),
            Some(403) => Some(Progress::Forbidden(Instant::now())),
            _ => Some(Progress::Failed(format!("cannot list {crd}: {error}"))),
        };
        self.set(watched, progress);
    }

    /// What work on an item of `own` must wait for, if it reads the caches of `needed` too.
    pub(crate) fn wait(&self, own: Watched, needed: impl Iterator<Item = Watched>) -> Option<Wait> {
        let lists = self.0.lock();
        let is_settled_refusal = |at: Instant| match lists.get(&own) {
            Some(Progress::Ended(ended)) => at >= *ended + RIGHTS_DELAY,
            _ => false,
        };
        let mut wait = None;
        for watched in needed.chain([own]) {
            match lists.get(&watched) {
                None | Some(Progress::Ended(_)) => {}
                Some(Progress::Forbidden(at)) if is_settled_refusal(*at) => {}
                Some(Progress::Forbidden(_) | Progress::UnderWay) => wait = Some(Wait::ForList),
                Some(Progress::Failed(why)) => return Some(Wait::ForRepair(why.clone())),
            }
        }
        wait
    }

    fn set(&self, watched: Watched, progress: Option<Progress>) {
        let mut lists = self.0.lock();
        // A cache keeps what it has while it is listed again.
        if matches!(lists.get(&watched), Some(Progress::Ended(_))) {
            return;
        }
        match progress {
            Some(progress) => lists.insert(watched, progress),
            None => lists.remove(&watched),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OWN: Watched = Watched::Usages(Scope::Cluster);
    const OTHER: Watched = Watched::Usages(Scope::Namespaced);

    fn wait(lists: &FirstLists) -> Option<Wait> {
        lists.wait(OWN, [OTHER].into_iter())
    }

    fn fail(lists: &FirstLists, code: u16) {
        lists.note_failure(OTHER, "others", &ApiError::status(code, "no"));
    }

    #[test]
    fn work_waits_for_the_last_page_of_each_first_list_and_for_no_later_list() {
        let lists = FirstLists::default();
        lists.note_under_way(OWN);
        assert_eq!(wait(&lists), Some(Wait::ForList));
        lists.note_end(OWN);
        assert_eq!(wait(&lists), None);

        lists.note_under_way(OTHER);
        assert_eq!(wait(&lists), Some(Wait::ForList));
        fail(&lists, 500);
        let why = "cannot list others: no".into();
        assert_eq!(wait(&lists), Some(Wait::ForRepair(why)));
        fail(&lists, 404);
        assert_eq!(wait(&lists), None);

        lists.note_end(OTHER);
        fail(&lists, 500);
        lists.note_under_way(OWN);
        assert_eq!(wait(&lists), None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_is_done_without_only_if_it_stays_forbidden_after_another_was_allowed() {
        let lists = FirstLists::default();
        fail(&lists, 403);
        tokio::time::advance(RIGHTS_DELAY).await;
        fail(&lists, 403);
        lists.note_end(OWN);
        tokio::time::advance(RIGHTS_DELAY).await;
        assert_eq!(wait(&lists), Some(Wait::ForList));
        fail(&lists, 403);
        assert_eq!(wait(&lists), None);
    }
}
