//! An index of patterns, so that a lookup costs the length of a path rather than the number of
//! patterns.

use std::collections::HashMap;

use upjet_core::{
    Step,
    layout::{Pattern, PatternStep},
};

/// The patterns that pass through one place.
#[derive(Default)]
pub(crate) struct Held<'a> {
    /// A pattern ends here.
    pub(crate) whole: bool,
    /// The patterns that go on through one exact step.
    pub(crate) only: HashMap<&'a Step, Held<'a>>,
    /// The patterns that go on through a wildcard.
    pub(crate) each: Option<Box<Held<'a>>>,
}

impl<'a> Held<'a> {
    pub(crate) fn new(patterns: &'a [Pattern]) -> Self {
        let mut root = Self::default();
        for pattern in patterns {
            let mut node = &mut root;
            for step in pattern.steps() {
                node = match step {
                    PatternStep::Only(step) => node.only.entry(step).or_default(),
                    _ => node.each.get_or_insert_default(),
                };
            }
            node.whole = true;
        }
        root
    }

    /// The patterns that go on through `step`.
    pub(crate) fn below(&self, step: &Step) -> impl Iterator<Item = &Self> {
        self.only.get(step).into_iter().chain(self.each.as_deref())
    }

    /// Whether `path` is at or below a held place.
    pub(crate) fn covers(&self, path: &[Step]) -> bool {
        self.whole
            || path
                .split_first()
                .is_some_and(|(step, rest)| self.below(step).any(|held| held.covers(rest)))
    }
}
