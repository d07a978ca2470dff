//! The trials as a Markdown table.

use std::collections::BTreeMap;

use crate::{side::Controller, trial::Trial};

pub(crate) type Figure = (&'static str, fn(&Trial) -> f64);

pub(crate) const POLL_CPU: Figure = ("CPU per idle poll, µs", |it| it.poll_micros);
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
        it.seconds_to_first_pass
    }),
    ("Edit to backend call, median ms", |it| it.edit_median_ms),
    ("Edit to backend call, p99 ms", |it| it.edit_p99_ms),
    ("Limit: API server creates per second", |it| {
        it.api_writes_per_second
    }),
];

/// One controller's trials at one size.
pub(crate) struct Column<'a> {
    pub controller: &'a Controller,
    pub trials: Vec<Trial>,
}

impl Column<'_> {
    pub(crate) fn mean(&self, (_, figure): Figure) -> f64 {
        self.trials.iter().map(figure).sum::<f64>() / self.trials.len() as f64
    }

    fn cell(&self, figure: Figure) -> String {
        let values = || self.trials.iter().map(figure.1);
        let [mean, least, most] = [
            self.mean(figure),
            values().fold(f64::MAX, f64::min),
            values().fold(0.0, f64::max),
        ]
        .map(rounded);
        if least == most {
            mean
        } else {
            format!("{mean} ({least}–{most})")
        }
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

pub(crate) fn render(size: usize, columns: &[Column]) -> String {
    let row = |title: &str, cell: &dyn Fn(&Column) -> String| {
        format!(
            "| {title} | {} |\n",
            columns.iter().map(cell).collect::<Vec<_>>().join(" | ")
        )
    };
    let mut text = row(&format!("{size} resources"), &|column| {
        column.controller.title.clone()
    });
    text += &row("---", &|_| "---".into());
    text.extend(FIGURES.map(|figure| row(figure.0, &|column| column.cell(figure))));
    text.extend(columns.iter().map(|column| {
        format!(
            "\nWrites to Ready, {}: {}",
            column.controller.title,
            column.writes()
        )
    }));
    text
}
