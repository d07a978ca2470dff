//! A figure beside its target.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtMost(f64),
    Under(f64),
}

impl Target {
    /// Prints one line. `what` ends with the unit.
    pub(crate) fn report(self, what: &str, figure: f64) {
        let is_met = match self {
            Self::AtMost(limit) => figure <= limit,
            Self::Under(limit) => figure < limit,
        };
        let verdict = if is_met { "met" } else { "MISSED" };
        let figure = (figure * 100.0).round() / 100.0;
        println!("  {what}: {figure} (target {self}, {verdict})");
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(limit) => write!(f, "{limit}"),
            Self::Under(limit) => write!(f, "under {limit}"),
        }
    }
}
