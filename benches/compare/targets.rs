//! Each of our trials against the Go trial of the same round, and against its target.

use crate::{
    side::Side,
    table::{
        Column, Figure, MEMORY, POLL_CPU, READY, WRITES, each_round, median_and_range, rounded,
    },
    workload::Workload,
};

/// The targets hold for this many resources of [`Workload::Files`].
const SIZE: usize = 10_000;

struct Target {
    figure: Figure,
    scale: Scale,
    native: f64,
    plugin: f64,
}

#[derive(Clone, Copy)]
enum Scale {
    /// Go's figure over ours, shown as `1/N`. The target is a least N.
    Fraction,
    /// Ours over Go's.
    Ratio,
    /// Ours alone.
    Absolute,
}

const TARGETS: [Target; 4] = [
    Target {
        figure: POLL_CPU,
        scale: Scale::Fraction,
        native: 20.0,
        plugin: 2.5,
    },
    Target {
        figure: MEMORY,
        scale: Scale::Fraction,
        native: 8.0,
        plugin: 4.5,
    },
    Target {
        figure: WRITES,
        scale: Scale::Absolute,
        native: 5.05,
        plugin: 5.05,
    },
    Target {
        figure: READY,
        scale: Scale::Ratio,
        native: 0.55,
        plugin: 0.65,
    },
];

impl Scale {
    fn compare(self, ours: f64, go: f64) -> f64 {
        match self {
            Self::Fraction => go / ours,
            Self::Ratio => ours / go,
            Self::Absolute => ours,
        }
    }

    fn meets(self, value: f64, target: f64) -> bool {
        match self {
            Self::Fraction => value >= target,
            Self::Ratio | Self::Absolute => value <= target,
        }
    }

    fn show(self) -> fn(f64) -> String {
        match self {
            Self::Fraction => |value| format!("1/{}", rounded(value)),
            Self::Ratio | Self::Absolute => |value| format!("{value:.3}"),
        }
    }
}

/// Empty if Go did not run.
pub(crate) fn render(size: usize, rounds: usize, columns: &[Column]) -> String {
    let is_go = |column: &&Column| column.controller.side == Side::Go;
    let Some(go) = columns.iter().find(is_go) else {
        return String::new();
    };
    let has_targets = size == SIZE && go.controller.workload == Workload::Files;
    let mut text = format!(
        "| {size} resources, against Go | Side | Each round | Median and range | Target |\n\
         |---|---|---|---|---|\n"
    );
    for target in &TARGETS {
        for ours in columns.iter().filter(|column| !is_go(column)) {
            let values = target.values(ours, go);
            let verdict = if has_targets {
                target.verdict(ours.controller.side, &values, rounds)
            } else {
                "none".into()
            };
            let show = target.scale.show();
            text += &format!(
                "| {} | {} | {} | {} | {verdict} |\n",
                target.title(),
                ours.controller.title,
                each_round(&values, show),
                median_and_range(values.clone(), show),
            );
        }
    }
    text
}

impl Target {
    /// The figure's title, without its unit.
    fn title(&self) -> &'static str {
        let title = self.figure.0;
        title.rsplit_once(", ").map_or(title, |(name, _)| name)
    }

    fn values(&self, ours: &Column, go: &Column) -> Vec<f64> {
        let rounds = ours
            .values(self.figure)
            .into_iter()
            .zip(go.values(self.figure));
        rounds
            .map(|(ours, go)| self.scale.compare(ours, go))
            .collect()
    }

    /// A target is met only if every round ran, and met it.
    fn verdict(&self, side: Side, values: &[f64], rounds: usize) -> String {
        let target = match side {
            Side::Native => self.native,
            Side::Go | Side::Plugin => self.plugin,
        };
        let meets = |value: &&f64| self.scale.meets(**value, target);
        let met = values.iter().filter(meets).count();
        let target = self.scale.show()(target);
        if met == rounds {
            format!("{target}, met")
        } else {
            format!("{target}, **missed**: met in {met} of {rounds}")
        }
    }
}
