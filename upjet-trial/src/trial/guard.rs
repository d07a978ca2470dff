//! Stands between the controller and the provider. It refuses what the current step must not need,
//! so that a fault is reported and does no harm, and it notes what the provider says.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::time::Instant;
use upjet_core::{
    Change, Connecter, Credentials, Desired, Error, ExternalClient, Observation, Outcome, Path,
    Purpose, Result, Value, Warning,
};

use super::sessions::Sessions;

/// What may happen to a resource.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Permit {
    #[default]
    Nothing,
    /// One create, and updates. A resource that exists already is left alone.
    Create,
    Update,
    /// Updates, deletes and creates.
    Replace,
    Delete,
}

/// What the controller wanted, and was not allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Adoption,
    /// To take the resource with this ID for the object's.
    Move(String),
    Create,
    Update,
    Delete,
}

/// Whether a resource was there before the test did anything about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FirstRead {
    Absent,
    Found,
}

/// The IDs of the resources that an example has created.
pub(super) type Made = Mutex<HashSet<String>>;

/// What is known of one object's resource.
#[derive(Default)]
pub(crate) struct Notes {
    pub permit: Permit,
    pub refusal: Option<Refusal>,
    /// See [`Member::parent_fields`](crate::example::Member::parent_fields).
    pub parent_fields: Vec<String>,
    /// Its kind exists only in its state, so what a read finds is never a stranger's.
    pub is_logical: bool,
    /// The test has made the resource, or may have, or has made what it is a part of.
    pub is_ours: bool,
    /// What the first read that had an answer said.
    pub first_read: Option<FirstRead>,
    /// What its first create was asked, before late initialization added to that.
    pub created_with: Option<Desired>,
    /// What the last observation was asked, and the last that found the resource.
    pub desired: Option<Desired>,
    pub found: Option<(Desired, Value)>,
    /// The state in which it was first found.
    pub first_state: Option<Value>,
    /// The ID that the resource has had since it was last created or updated.
    pub id: Option<String>,
    /// What the last observation would change.
    pub changes: Vec<Change>,
    /// The fields that would force a replacement.
    pub forcing: Vec<Path>,
    /// What the updates of this step have changed.
    pub updated: BTreeSet<String>,
    /// This step imports the very resource that the example made, so it knows what no read returns.
    pub vouches: bool,
    /// The fields that this step has vouched for.
    pub vouched: BTreeSet<String>,
    /// This step has called a create or an update.
    pub has_operated: bool,
}

/// Adds up the time in which at least one call is running.
#[derive(Default)]
pub(crate) struct Stopwatch(Mutex<Laps>);

#[derive(Default)]
struct Laps {
    running: usize,
    since: Option<Instant>,
    total: Duration,
}

/// Finds the notes on an object.
pub(crate) type Lookup = dyn Fn(&Desired) -> Option<Arc<Mutex<Notes>>> + Send + Sync;

pub(super) struct Guard {
    pub inner: Arc<dyn Connecter>,
    pub notes_of: Box<Lookup>,
    pub made: Arc<Made>,
    pub sessions: Arc<Sessions>,
    pub stopwatch: Arc<Stopwatch>,
}

struct GuardedClient {
    /// `None` only while it is dropped.
    inner: Option<Box<dyn ExternalClient>>,
    notes: Arc<Mutex<Notes>>,
    made: Arc<Made>,
    sessions: Arc<Sessions>,
    stopwatch: Arc<Stopwatch>,
}

impl Notes {
    /// Starts a step.
    pub(crate) fn begin(&mut self, permit: Permit) {
        self.permit = permit;
        self.refusal = None;
        self.updated.clear();
        self.vouches = false;
        self.vouched.clear();
        self.has_operated = false;
    }

    fn begin_operation(&mut self) {
        self.has_operated = true;
        self.id = None;
    }

    /// Whether the resource's ID is built on that of a parent, as with a bucket's policy. Such a part
    /// may read as present from the start, and no stranger can have it.
    fn is_part(&self, desired: &Desired, state: &Value) -> bool {
        let id = state.get("id").as_str().unwrap_or_default();
        let arguments = desired.for_provider.entries().into_iter().flatten();
        let others = arguments.filter(|(name, _)| !self.parent_fields.contains(name));
        let others = others.filter_map(|(_, value)| value.as_str());
        let others: Vec<_> = others.chain(desired.external_name.as_deref()).collect();
        let parents = self
            .parent_fields
            .iter()
            .map(|it| desired.for_provider.get(it));
        // The resource may only be called what its parent is.
        parents.filter_map(Value::as_str).any(|parent| {
            let by_chance = others.iter().map(|it| mentions(it, parent)).sum();
            mentions(id, parent) > by_chance
        })
    }

    /// Whether the resource has appeared under the ID of one that the example has `made` since it
    /// was first looked for. A recorder's status does that, with no reference to its recorder.
    fn came_with_another(&self, state: &Value, made: &HashSet<String>) -> bool {
        let id = state.get("id").as_str();
        self.first_read == Some(FirstRead::Absent) && id.is_some_and(|id| made.contains(id))
    }

    /// Whether only reads give its values, as with a data source or a token that is issued anew.
    pub(crate) fn is_only_read(&self) -> bool {
        !self.is_ours || (self.is_logical && self.first_read == Some(FirstRead::Found))
    }

    fn check(&mut self, wanted: Refusal) -> Result<()> {
        use Permit::{Create, Delete, Replace, Update};
        let is_allowed = match (&wanted, self.permit) {
            (Refusal::Move(id), _) => self.id.as_ref().is_none_or(|known| known == id),
            (Refusal::Adoption, permit) => permit != Create || self.is_ours,
            (Refusal::Create, Create) => self.found.is_none() && !self.is_ours,
            (Refusal::Update, Create | Update) | (Refusal::Delete, Delete) | (_, Replace) => true,
            _ => false,
        };
        if is_allowed {
            return Ok(());
        }
        self.refusal = Some(wanted);
        Err(Error::new("the test does not allow this").nothing_created())
    }
}

/// How often `name` is a whole part of `text`, as `reader` is of `reader:inline`.
fn mentions(text: &str, name: &str) -> usize {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '-';
    let is_whole = |&(start, _): &(usize, &str)| {
        !text[..start].ends_with(is_in_word) && !text[start + name.len()..].starts_with(is_in_word)
    };
    text.match_indices(name)
        .filter(|it| !name.is_empty() && is_whole(it))
        .count()
}

impl Stopwatch {
    pub(crate) async fn time<T>(&self, call: impl Future<Output = T>) -> T {
        struct Lap<'a>(&'a Stopwatch);
        impl Drop for Lap<'_> {
            fn drop(&mut self) {
                let mut laps = self.0.0.lock();
                laps.running -= 1;
                if laps.running == 0 {
                    let lap = laps.since.take().map(|since| since.elapsed());
                    laps.total += lap.unwrap_or_default();
                }
            }
        }
        let _lap = {
            let mut laps = self.0.lock();
            laps.running += 1;
            laps.since.get_or_insert_with(Instant::now);
            Lap(self)
        };
        call.await
    }

    pub(crate) fn total(&self) -> Duration {
        let laps = self.0.lock();
        laps.total + laps.since.map(|since| since.elapsed()).unwrap_or_default()
    }
}

#[async_trait]
impl Connecter for Guard {
    async fn connect(&self, desired: &Desired) -> Result<Box<dyn ExternalClient>> {
        let notes = (self.notes_of)(desired);
        let mut desired = desired.clone();
        desired.credentials = self.sessions.own(&desired.credentials);
        Ok(Box::new(GuardedClient {
            made: self.made.clone(),
            sessions: self.sessions.clone(),
            notes: notes.ok_or_else(|| Error::new("the test did not make this object"))?,
            inner: Some(self.stopwatch.time(self.inner.connect(&desired)).await?),
            stopwatch: self.stopwatch.clone(),
        }))
    }

    fn forget(&self, uid: &str) {
        self.inner.forget(uid);
    }

    fn retire(&self, credentials: &Credentials) {
        self.inner.retire(credentials);
    }
}

impl Drop for GuardedClient {
    fn drop(&mut self) {
        self.sessions.hold(self.inner.take());
    }
}

fn present(client: &mut Option<Box<dyn ExternalClient>>) -> &mut dyn ExternalClient {
    client.as_deref_mut().expect("only a drop takes it")
}

#[async_trait]
impl ExternalClient for GuardedClient {
    async fn observe(&mut self, desired: &Desired) -> Result<Observation> {
        // A read that never returns must leave a configuration to export, too.
        self.notes.lock().desired = Some(desired.clone());
        let seen = self
            .stopwatch
            .time(present(&mut self.inner).observe(desired))
            .await;
        let mut notes = self.notes.lock();
        notes.changes.clear();
        notes.forcing.clear();
        let mut seen = seen?;
        if !seen.exists() && seen.error.is_none() {
            notes.first_read.get_or_insert(FirstRead::Absent);
        }
        if seen.exists() {
            notes.first_read.get_or_insert(FirstRead::Found);
            self.sessions.accept(&desired.credentials);
            if desired.purpose == Purpose::Manage {
                let is_own = notes.is_logical
                    || notes.is_part(desired, &seen.state)
                    || notes.came_with_another(&seen.state, &self.made.lock());
                notes.is_ours |= notes.permit == Permit::Create && is_own;
                notes.check(Refusal::Adoption)?;
                if let Some(id) = seen.state.get("id").as_str() {
                    notes.check(Refusal::Move(id.to_owned()))?;
                    notes.id = Some(id.to_owned());
                }
            }
            if notes.vouches {
                let unverified = seen.unverified.drain(..);
                notes.vouched.extend(unverified.map(|it| it.field_name()));
            }
            notes.first_state.get_or_insert_with(|| seen.state.clone());
            notes.found = Some((desired.clone(), seen.state.clone()));
            notes.changes.clone_from(&seen.changes);
            notes
                .forcing
                .extend(seen.replacement.iter().flat_map(|it| it.paths.clone()));
        }
        Ok(seen)
    }

    async fn prepare_create(&mut self, desired: &Desired) -> Result<()> {
        self.notes.lock().check(Refusal::Create)?;
        self.notes.lock().desired = Some(desired.clone());
        self.stopwatch
            .time(present(&mut self.inner).prepare_create(desired))
            .await
    }

    async fn create(&mut self, desired: &Desired) -> Result<Outcome> {
        // From here on it may exist, even if the call never returns.
        let was_ours = std::mem::replace(&mut self.notes.lock().is_ours, true);
        self.notes.lock().begin_operation();
        self.notes
            .lock()
            .created_with
            .get_or_insert_with(|| desired.clone());
        let outcome = self
            .stopwatch
            .time(present(&mut self.inner).create(desired))
            .await;
        if outcome.as_ref().is_err_and(Error::is_nothing_created) {
            self.notes.lock().is_ours = was_ours;
        }
        if let Ok(Outcome {
            state, error: None, ..
        }) = &outcome
        {
            self.made
                .lock()
                .extend(state.get("id").as_str().map(str::to_owned));
        }
        outcome
    }

    async fn update(&mut self, desired: &Desired) -> Result<Outcome> {
        {
            let notes = &mut *self.notes.lock();
            notes.check(Refusal::Update)?;
            notes.begin_operation();
            let changed = notes.changes.iter().filter(|it| it.to != Value::Unknown);
            notes.updated.extend(changed.map(|it| it.path.field_name()));
        }
        self.stopwatch
            .time(present(&mut self.inner).update(desired))
            .await
    }

    async fn delete(&mut self, desired: &Desired) -> Result<()> {
        self.notes.lock().check(Refusal::Delete)?;
        self.stopwatch
            .time(present(&mut self.inner).delete(desired))
            .await
    }

    fn renew(&mut self, failure: &Error) -> bool {
        self.notes.lock().refusal.is_none() && present(&mut self.inner).renew(failure)
    }

    fn take_warnings(&mut self) -> Vec<Warning> {
        present(&mut self.inner).take_warnings()
    }
}

#[cfg(test)]
mod tests {
    use upjet_core::Managed;

    use super::*;

    #[test]
    fn only_a_resource_that_was_absent_can_have_come_with_another() {
        let made = HashSet::from(["main".to_owned()]);
        for (why, first_read, id, is_ours) in [
            ("it came with its namesake", FirstRead::Absent, "main", true),
            ("it was there before", FirstRead::Found, "main", false),
            ("a stranger has made it", FirstRead::Absent, "other", false),
        ] {
            let notes = Notes {
                first_read: Some(first_read),
                ..Notes::default()
            };
            let state = Value::object([("id", Value::from(id))]);
            assert_eq!(notes.came_with_another(&state, &made), is_ours, "{why}");
        }
    }

    #[test]
    fn only_a_resource_whose_id_is_built_on_its_parents_is_a_part() {
        let notes = Notes {
            parent_fields: vec!["role".into()],
            ..Notes::default()
        };
        let object: Arc<Managed> = serde_json::from_str(r#"{"metadata": {}}"#).unwrap();
        for (why, name, id, is_part) in [
            ("it is in its parent", "inline", "app:inline", true),
            (
                "it is in its parent, and called the same",
                "app",
                "app:app",
                true,
            ),
            ("it is only called the same", "app", "app", false),
            (
                "another word starts the same",
                "inline",
                "app-2:inline",
                false,
            ),
        ] {
            let mut desired = Desired::new(object.clone(), Credentials::new(().into()).into());
            desired.for_provider =
                Value::object([("role", Value::from("app")), ("name", name.into())]);
            let state = Value::object([("id", Value::from(id))]);
            assert_eq!(notes.is_part(&desired, &state), is_part, "{why}");
        }
    }
}
