//! What the pool remembers of a configuration between its processes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{sync::Mutex, time::Instant};
use upjet_core::{Digest, Warning};

use super::renewals::Allowance;
use crate::stderr::CallKind;

/// For how long after a panic Applies keep away from other calls.
const WARINESS: Duration = Duration::from_hours(1);

/// A plugin may word its warning anew at each start.
const MAX_WARNINGS: usize = 16;

/// The configurations that have been used lately.
#[derive(Default)]
pub(super) struct Configs(HashMap<Digest, Config>);

pub(super) struct Config {
    pub(super) used: Instant,
    pub(super) quick_returns: u8,
    /// The plugin has accepted the provider block.
    pub(super) is_validated: bool,
    pub(super) renewals: Allowance,
    pub(super) panicked: Option<Instant>,
    /// What the plugin has said about it.
    pub(super) warnings: Vec<Warning>,
    /// Each is held by the suspect whose turn it is to call.
    look_alone: Arc<Mutex<()>>,
    apply_alone: Arc<Mutex<()>>,
}

impl Configs {
    pub(super) fn get(&mut self, digest: Digest) -> Option<&mut Config> {
        self.0.get_mut(&digest)
    }

    pub(super) fn get_or_add(&mut self, digest: Digest, now: Instant) -> &mut Config {
        self.0.entry(digest).or_insert_with(|| Config {
            used: now,
            quick_returns: 0,
            is_validated: false,
            renewals: Allowance::default(),
            panicked: None,
            warnings: Vec::new(),
            look_alone: Arc::default(),
            apply_alone: Arc::default(),
        })
    }

    pub(super) fn retain(&mut self, keep: impl Fn(Digest, &Config) -> bool) {
        self.0.retain(|digest, config| keep(*digest, config));
    }

    pub(super) fn are_several(&self) -> bool {
        self.0.len() > 1
    }
}

impl Config {
    pub(super) fn warn(&mut self, warnings: Vec<Warning>) {
        self.warnings.retain(|old| !warnings.contains(old));
        self.warnings.extend(warnings);
        // Go's maps have no order, and a restart must keep the same ones.
        self.warnings
            .sort_by(|a, b| a.diagnostic.message.cmp(&b.diagnostic.message));
        self.warnings.truncate(MAX_WARNINGS);
    }

    pub(super) fn is_wary(&self, now: Instant) -> bool {
        self.panicked.is_some_and(|at| now < at + WARINESS)
    }

    pub(super) fn turns_alone(&self, call: CallKind) -> Arc<Mutex<()>> {
        match call {
            CallKind::Look => self.look_alone.clone(),
            CallKind::Apply => self.apply_alone.clone(),
        }
    }
}
