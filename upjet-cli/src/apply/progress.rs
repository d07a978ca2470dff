//! Progress on stderr: a live display on a terminal, and otherwise a line per event.

use std::{
    collections::{BTreeMap, HashSet},
    io::{self, Write},
    sync::Mutex,
    time::Duration,
};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use upjet::apply::{Action, Event, ObjectId, Status};

const SHOWN_OBJECTS: usize = 5;
const TICK: Duration = Duration::from_millis(120);

pub(super) enum Progress {
    Lines,
    Live(Box<Mutex<Display>>),
}

impl Progress {
    pub(super) fn new(objects: usize, dry_run: bool) -> Self {
        let screen = MultiProgress::new();
        if screen.is_hidden() {
            Self::Lines
        } else {
            Self::Live(Box::new(Display::new(screen, objects, dry_run).into()))
        }
    }

    pub(super) fn show(&self, event: &Event) {
        match self {
            Self::Lines => {
                let _nowhere_to_report = io::stderr().write_all(format!("{event}\n").as_bytes());
            }
            Self::Live(display) => display.lock().expect("drawing does not panic").show(event),
        }
    }

    pub(super) fn clear(&self) {
        if let Self::Live(display) = self {
            let display = display.lock().expect("drawing does not panic");
            for row in &display.rows {
                row.finish_and_clear();
            }
            display.bar.finish_and_clear();
        }
    }
}

/// A bar, and under it the first few objects that are not done, each with its reason.
pub(super) struct Display {
    screen: MultiProgress,
    bar: ProgressBar,
    rows: Vec<ProgressBar>,
    dry_run: bool,
    done: HashSet<ObjectId>,
    /// The objects that are not done, each with its latest message.
    unfinished: BTreeMap<ObjectId, String>,
}

impl Display {
    fn new(screen: MultiProgress, objects: usize, dry_run: bool) -> Self {
        let style = style("{spinner:.cyan} [{bar:24.cyan}] {pos}/{len} done, {elapsed}")
            .progress_chars("=> ");
        let bar = screen.add(ProgressBar::new(objects as u64).with_style(style));
        bar.enable_steady_tick(TICK);
        Self {
            screen,
            bar,
            rows: Vec::new(),
            dry_run,
            done: HashSet::new(),
            unfinished: BTreeMap::new(),
        }
    }

    fn show(&mut self, event: &Event) {
        let Event {
            action,
            object,
            status,
            message,
            ..
        } = event;
        if *action == Action::Prune {
            self.bar.inc_length(1);
        }
        let is_last_step = *action == Action::Wait || self.dry_run;
        let is_done = *status == Status::Kept || (*status == Status::Done && is_last_step);
        let is_skipped_wait = *status == Status::Skipped && *action == Action::Wait;
        if is_done {
            self.unfinished.remove(object);
            self.done.insert(object.clone());
        } else if !is_skipped_wait {
            self.done.remove(object);
            self.unfinished.insert(object.clone(), message.clone());
        }
        self.bar.set_position(self.done.len() as u64);
        self.draw_rows();
    }

    fn draw_rows(&mut self) {
        let shown = self.unfinished.iter().take(SHOWN_OBJECTS);
        let mut lines: Vec<_> = shown
            .flat_map(|(object, why)| [object.to_string(), format!("  {why}")])
            .collect();
        if self.unfinished.len() > SHOWN_OBJECTS {
            lines.push(format!(
                "and {} more",
                self.unfinished.len() - SHOWN_OBJECTS
            ));
        }
        while self.rows.len() < lines.len() {
            let row = ProgressBar::no_length().with_style(style("  {wide_msg}"));
            self.rows.push(self.screen.add(row));
        }
        for row in self.rows.drain(lines.len()..) {
            self.screen.remove(&row);
        }
        for (row, line) in self.rows.iter().zip(lines) {
            if row.message() != line {
                row.set_message(line);
            }
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is a valid constant")
}
