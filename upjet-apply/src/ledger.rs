//! The status of each object in a run.
//!
//! The ledger outlives the run's future, so a run that times out or is cancelled has a report.

use std::collections::HashMap;

use crate::{Action, Ending, Event, ObjectId, Report, Status, status::Verdict};

const MAX_MESSAGE_CHARS: usize = 1000;

pub(crate) type Listener = dyn Fn(&Event) + Send + Sync;

pub(crate) struct Ledger<'a> {
    listener: &'a Listener,
    dry_run: bool,
    rows: Vec<Row>,
    index: HashMap<ObjectId, usize>,
}

struct Row {
    state: Event,
    had_wait_event: bool,
}

impl Row {
    /// Returns whether anything changed.
    fn set(&mut self, verdict: Verdict) -> bool {
        // Messages come from the cluster, and must not hold line breaks or terminal escapes.
        let printable = verdict
            .message
            .chars()
            .map(|c| if c.is_control() { ' ' } else { c });
        let message: String = printable.take(MAX_MESSAGE_CHARS).collect();
        let changed = self.state.status != verdict.status || self.state.message != message;
        self.state.status = verdict.status;
        self.state.message = message;
        changed
    }
}

impl<'a> Ledger<'a> {
    pub(crate) fn new(listener: &'a Listener, dry_run: bool) -> Self {
        Self {
            listener,
            dry_run,
            rows: Vec::new(),
            index: HashMap::new(),
        }
    }

    pub(crate) fn register<'i>(
        &mut self,
        action: Action,
        ids: impl IntoIterator<Item = &'i ObjectId>,
    ) {
        for id in ids {
            let message = "the run ended before its turn".into();
            let state = Event {
                action,
                object: id.clone(),
                status: Status::Skipped,
                message,
            };
            self.index.insert(id.clone(), self.rows.len());
            self.rows.push(Row {
                state,
                had_wait_event: false,
            });
        }
    }

    pub(crate) fn status(&self, id: &ObjectId) -> Option<Status> {
        self.index.get(id).map(|&row| self.rows[row].state.status)
    }

    fn row(&mut self, id: &ObjectId) -> &mut Row {
        &mut self.rows[self.index[id]]
    }

    /// Notes that a request is on its way.
    pub(crate) fn started(&mut self, id: &ObjectId) {
        self.row(id)
            .set(Verdict::pending("the API server has not answered yet"));
    }

    /// Notes the result of an object's write. After a success the object is pending until the wait
    /// confirms it.
    pub(crate) fn acted(&mut self, id: &ObjectId, verdict: Verdict) {
        let listener = self.listener;
        let dry_run = self.dry_run;
        let row = self.row(id);
        row.set(verdict);
        listener(&row.state);
        if row.state.status == Status::Done && !dry_run {
            row.set(Verdict::pending(
                "the request was accepted, but its result has not been seen yet",
            ));
        }
    }

    /// Notes what the wait sees, and tells the listener the first time and on each change.
    pub(crate) fn observed(&mut self, id: &ObjectId, verdict: Verdict) {
        let listener = self.listener;
        let row = self.row(id);
        let changed = row.set(verdict);
        if changed || !row.had_wait_event {
            row.had_wait_event = true;
            listener(&Event {
                action: Action::Wait,
                ..row.state.clone()
            });
        }
    }

    /// Gives its wait event to an object that no watch has reported on.
    pub(crate) fn pass_over(&mut self, id: &ObjectId) {
        self.pass_over_row(self.index[id]);
    }

    fn pass_over_row(&mut self, row: usize) {
        let row = &mut self.rows[row];
        if !self.dry_run && !row.had_wait_event {
            row.had_wait_event = true;
            let status = if row.state.status == Status::Pending {
                Status::Pending
            } else {
                Status::Skipped
            };
            (self.listener)(&Event {
                action: Action::Wait,
                status,
                ..row.state.clone()
            });
        }
    }

    pub(crate) fn close(mut self, ending: Ending) -> Report {
        for row in 0..self.rows.len() {
            self.pass_over_row(row);
        }
        Report {
            ending,
            objects: self.rows.into_iter().map(|row| row.state).collect(),
        }
    }
}
