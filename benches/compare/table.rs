//! The trials as Markdown tables.

use std::collections::BTreeMap;

use crate::{side::Controller, trial::Trial};

/// A title, and the value in a trial, which is NaN if the trial left it out.
pub(crate) type Figure = (&'static str, fn(&Trial) -> f64);

pub(crate) const POLL_CPU: Figure = ("CPU per idle poll, µs", |it| it.per_poll.cpu_micros);
pub(crate) const MEMORY: Figure = ("Memory while polling, MB", |it| it.megabytes);
pub(crate) const READY: Figure = ("Time until all are Ready, s", |it| it.seconds_to_ready);
pub(crate) const WRITES: Figure = ("API writes to Ready, each", |it| {
    it.writes_to_ready.values().sum()
});

const FIGURES: [Figure; 14] = [
    POLL_CPU,
    ("… the controller alone", |it| it.own_poll_micros),
    MEMORY,
    ("… the controller alone", |it| it.own_megabytes),
    ("Memory after creating them, MB", |it| {
        it.megabytes_when_ready
    }),
    READY,
    ("CPU to Ready, ms each", |it| it.cpu_ms_to_ready),
    WRITES,
    ("Reads to Ready, each", |it| it.reads_to_ready),
    ("API writes per idle poll", |it| it.writes_per_poll),
    ("Restart to first full pass, s", |it| {
        it.seconds_to_first_pass.unwrap_or(f64::NAN)
    }),
    ("Edit to backend call, median ms", |it| it.edits.median_ms),
    ("Edit to backend call, p99 ms", |it| it.edits.p99_ms),
    ("Limit: API server creates per second", |it| {
        it.api_writes_per_second
    }),
];

const POLLING: [Figure; 13] = [
    POLL_CPU,
    ("… the controller alone", |it| it.own_poll_micros),
    ("… in user mode", |it| it.per_poll.user_micros),
    ("… in the kernel", |it| it.per_poll.system_micros),
    ("Waiting for a core, µs per poll", |it| {
        it.per_poll.queued_micros
    }),
    ("Sleeps per poll", |it| it.per_poll.sleeps),
    ("Preemptions per poll", |it| it.per_poll.preemptions),
    ("Page faults per poll", |it| it.per_poll.page_faults),
    ("Machine busy, %", |it| it.load.busy_percent),
    ("Machine's time stolen, %", |it| it.load.stolen_percent),
    ("Calibration: arithmetic, ns", |it| {
        it.speed.arithmetic_nanos
    }),
    ("Calibration: cache miss, ns", |it| {
        it.speed.cache_miss_nanos
    }),
    ("Calibration: wake-up, µs", |it| it.speed.wake_up_micros),
];

/// One controller's trials at one size.
pub(crate) struct Column<'a> {
    pub controller: &'a Controller,
    pub trials: Vec<Trial>,
}

impl Column<'_> {
    /// The figure in each round that measured it.
    pub(crate) fn values(&self, (_, figure): Figure) -> Vec<f64> {
        let values = self.trials.iter().map(figure);
        values.filter(|value| !value.is_nan()).collect()
    }

    pub(crate) fn median(&self, figure: Figure) -> f64 {
        median(self.values(figure))
    }

    fn cell(&self, figure: Figure) -> String {
        median_and_range(self.values(figure), rounded)
    }

    fn writes(&self) -> String {
        let mut means = BTreeMap::<&str, f64>::new();
        for (name, count) in self.trials.iter().flat_map(|trial| &trial.writes_to_ready) {
            *means.entry(name).or_default() += count / self.trials.len() as f64;
        }
        means
            .iter()
            .map(|(name, count)| format!("{count:.3} {name}"))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// To about three significant digits.
pub(crate) fn rounded(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|limit| value < **limit).count();
    format!("{value:.decimals$}")
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => f64::NAN,
        count => values[(count - 1) / 2].midpoint(values[count / 2]),
    }
}

pub(crate) fn median_and_range(values: Vec<f64>, show: fn(f64) -> String) -> String {
    let least = values.iter().copied().fold(f64::NAN, f64::min);
    let most = values.iter().copied().fold(f64::NAN, f64::max);
    let [median, least, most] = [median(values), least, most].map(show);
    if least == most {
        median
    } else {
        format!("{median} ({least}–{most})")
    }
}

pub(crate) fn each_round(values: &[f64], show: fn(f64) -> String) -> String {
    let shown: Vec<_> = values.iter().copied().map(show).collect();
    shown.join(", ")
}

fn grid(
    corner: &str,
    columns: &[Column],
    figures: &[Figure],
    cell: fn(&Column, Figure) -> String,
) -> String {
    let row = |title: &str, cell: &dyn Fn(&Column) -> String| {
        format!(
            "| {title} | {} |\n",
            columns.iter().map(cell).collect::<Vec<_>>().join(" | ")
        )
    };
    let mut text = row(corner, &|column| column.controller.title.clone());
    text += &row("---", &|_| "---".into());
    for &figure in figures {
        text += &row(figure.0, &|column| cell(column, figure));
    }
    text
}

pub(crate) fn render(size: usize, columns: &[Column]) -> String {
    let corner = format!("{size} resources");
    let mut text = grid(&corner, columns, &FIGURES, |column, figure| {
        column.cell(figure)
    });
    for column in columns {
        let title = &column.controller.title;
        text += &format!("\nWrites to Ready, {title}: {}", column.writes());
    }
    text
}

/// Round by round, so that a figure that moves can be set beside its cause.
pub(crate) fn render_polling(columns: &[Column]) -> String {
    grid(
        "Polling, in each round",
        columns,
        &POLLING,
        |column, figure| each_round(&column.values(figure), rounded),
    )
}
