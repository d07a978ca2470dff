//! One watch on the awaited objects of one kind in one namespace.

use std::{collections::BTreeMap, time::Duration};

use futures::{StreamExt, stream::BoxStream};
use kube::{Api, api::DynamicObject};
use kube_runtime::watcher::{self, Event};
use serde_json::json;

use crate::{
    ObjectId,
    error::{code, describe},
    status::{Goal, Reports, Verdict},
};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

pub(crate) enum Update<'a> {
    /// These objects were seen, or seen to be absent.
    Seen(Vec<(&'a ObjectId, Verdict)>),
    /// The watch on these objects is broken, and will be tried again.
    Lost(Vec<&'a ObjectId>, Verdict),
}

pub(crate) struct Watch<'a> {
    api: Api<DynamicObject>,
    reports: Reports,
    goals: BTreeMap<&'a str, (&'a ObjectId, &'a Goal)>,
    events: Option<BoxStream<'static, watcher::Result<Event<DynamicObject>>>>,
    /// What the list in progress has shown so far.
    listed: BTreeMap<&'a ObjectId, Verdict>,
    has_listed: bool,
    pause: Duration,
}

impl<'a> Watch<'a> {
    pub(crate) fn new(api: Api<DynamicObject>, reports: Reports) -> Self {
        Self {
            api,
            reports,
            goals: BTreeMap::new(),
            events: None,
            listed: BTreeMap::new(),
            has_listed: false,
            pause: Duration::ZERO,
        }
    }

    pub(crate) fn add(&mut self, id: &'a ObjectId, goal: &'a Goal) {
        self.goals.insert(&id.name, (id, goal));
    }

    /// Waits for the next update. The first one covers every object.
    pub(crate) async fn next(&mut self) -> Update<'a> {
        loop {
            if self.events.is_none() {
                tokio::time::sleep(self.pause).await;
                self.events = Some(watcher::watcher(self.api.clone(), self.config()).boxed());
            }
            let events = self.events.as_mut().expect("it was just started");
            let update = match events.next().await.expect("a watcher never ends") {
                Ok(event) => self.on_event(event),
                Err(error) => self.on_error(error),
            };
            if let Some(update) = update {
                return update;
            }
        }
    }

    fn config(&self) -> watcher::Config {
        let config = watcher::Config::default();
        match self.goals.first_key_value() {
            Some((name, _)) if self.goals.len() == 1 && !name.contains(['\\', ',', '=']) => {
                config.fields(&format!("metadata.name={name}"))
            }
            _ => config,
        }
    }

    fn on_event(&mut self, event: Event<DynamicObject>) -> Option<Update<'a>> {
        match event {
            Event::Init => self.listed.clear(),
            Event::InitApply(object) => self.listed.extend(self.judge(&object, true)),
            Event::InitDone => return Some(self.finish_list()),
            Event::Apply(object) => return Some(Update::Seen(vec![self.judge(&object, true)?])),
            Event::Delete(object) => return Some(Update::Seen(vec![self.judge(&object, false)?])),
        }
        None
    }

    fn judge(&self, object: &DynamicObject, exists: bool) -> Option<(&'a ObjectId, Verdict)> {
        let &(id, goal) = self.goals.get(object.metadata.name.as_deref()?)?;
        Some((
            id,
            goal.judge(id, self.reports, exists.then(|| json!(object)).as_ref()),
        ))
    }

    fn finish_list(&mut self) -> Update<'a> {
        self.has_listed = true;
        let mut listed = std::mem::take(&mut self.listed);
        let all = self.goals.values().map(|&(id, goal)| {
            (
                id,
                listed
                    .remove(id)
                    .unwrap_or_else(|| goal.judge(id, self.reports, None)),
            )
        });
        Update::Seen(all.collect())
    }

    /// Restarts the watch from a fresh list, which is correct even if events were missed.
    fn on_error(&mut self, error: watcher::Error) -> Option<Update<'a>> {
        use watcher::Error::{
            InitialListFailed, NoResourceVersion, WatchError, WatchFailed, WatchStartFailed,
        };
        self.events = None;
        self.listed.clear();
        let (code, cause) = match &error {
            InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => {
                (code(cause), describe(cause))
            }
            WatchError(status) => (Some(status.code), status.message.clone()),
            NoResourceVersion => (Some(405), error.to_string()),
        };
        self.pause = if code == Some(410) {
            RECONNECT_PAUSE / 20
        } else {
            RECONNECT_PAUSE
        };
        let verdict = match code {
            Some(410) => return None,
            // The kind does not exist, and so neither do its objects.
            Some(404) => return Some(self.finish_list()),
            // After a successful list these are retried, because a restarting API server refuses
            // requests until it has loaded its RBAC roles.
            Some(401 | 403 | 405) if !self.has_listed => {
                Verdict::failed(format!("cannot watch it: {cause}"))
            }
            _ => Verdict::pending(format!("cannot watch it, and will try again: {cause}")),
        };
        Some(Update::Lost(
            self.goals.values().map(|&(id, _)| id).collect(),
            verdict,
        ))
    }
}
