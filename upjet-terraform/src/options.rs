//! What an operator can tune.

use std::{ffi::OsString, fmt, time::Duration};

use tracing::level_filters::LevelFilter;

/// Limits and environment of a [`Plugin`](crate::Plugin)'s processes.
#[derive(Clone)]
pub struct PluginOptions {
    pub(crate) max_processes: usize,
    pub(crate) max_age: Duration,
    pub(crate) drain_patience: Duration,
    pub(crate) linger: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) start_timeout: Duration,
    pub(crate) hang_timeout: Duration,
    pub(crate) memory_limit: u64,
    pub(crate) total_memory: Option<u64>,
    pub(crate) log: LevelFilter,
    pub(crate) passed_env: Vec<String>,
    pub(crate) env: Vec<(OsString, OsString)>,
}

impl Default for PluginOptions {
    fn default() -> Self {
        Self {
            max_processes: 16,
            max_age: Duration::from_mins(10),
            drain_patience: Duration::from_secs(10),
            linger: Duration::from_secs(2),
            idle_timeout: Duration::from_secs(30 * 60),
            start_timeout: Duration::from_secs(120),
            hang_timeout: Duration::from_secs(30),
            memory_limit: 256 << 20,
            total_memory: None,
            log: LevelFilter::OFF,
            passed_env: Vec::new(),
            env: Vec::new(),
        }
    }
}

impl PluginOptions {
    /// How many configurations are served at once; further ones take turns.
    ///
    /// The default is 16, and the least is 1.
    #[must_use]
    pub fn max_processes(self, count: usize) -> Self {
        Self {
            max_processes: count.max(1),
            ..self
        }
    }

    /// How long a process takes new calls. Providers log in once, and a login expires.
    ///
    /// The default is 10 minutes.
    #[must_use]
    pub fn max_age(self, max_age: Duration) -> Self {
        Self { max_age, ..self }
    }

    /// How long a process that is finishing its calls keeps others waiting for its place.
    ///
    /// After that it no longer counts towards [`max_processes`](Self::max_processes). At most
    /// `max_processes` extra processes run in this way. The default is 10 seconds.
    #[must_use]
    pub fn drain_patience(self, drain_patience: Duration) -> Self {
        Self {
            drain_patience,
            ..self
        }
    }

    /// How long an unused process is kept when there are several configurations.
    ///
    /// The one that was used last stays 5 times as long, and one whose configuration is often
    /// needed 30 times. The default is 2 seconds.
    #[must_use]
    pub fn linger(self, linger: Duration) -> Self {
        Self { linger, ..self }
    }

    /// The longest that an unused process is kept. The default is 30 minutes.
    #[must_use]
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self {
            idle_timeout,
            ..self
        }
    }

    /// The limit on each step of a start: the wait for a place, the handshake, the schema and the
    /// configuration. The default is 2 minutes.
    #[must_use]
    pub fn start_timeout(self, start_timeout: Duration) -> Self {
        Self {
            start_timeout,
            ..self
        }
    }

    /// How long a process may neither answer a health check nor run before it is killed.
    ///
    /// The default is 30 seconds.
    #[must_use]
    pub fn hang_timeout(self, hang_timeout: Duration) -> Self {
        Self {
            hang_timeout,
            ..self
        }
    }

    /// How many bytes a process's private memory may grow, once configured, before a fresh process
    /// replaces it. The default is 256 MiB, and 0 means no limit.
    #[must_use]
    pub fn memory_limit(self, bytes: u64) -> Self {
        Self {
            memory_limit: bytes,
            ..self
        }
    }

    /// How many bytes this process and its plugins may take together. Starts wait for room.
    ///
    /// The default is the container's memory limit, if it has one.
    #[must_use]
    pub fn total_memory(self, bytes: u64) -> Self {
        Self {
            total_memory: Some(bytes),
            ..self
        }
    }

    /// Passes the plugin's own log on to ours from this level up, without the secrets that we know.
    ///
    /// The default is off.
    #[must_use]
    pub fn log(self, level: impl Into<LevelFilter>) -> Self {
        Self {
            log: level.into(),
            ..self
        }
    }

    /// Passes these variables of our own environment on to each process.
    ///
    /// A name that ends in `*` is a prefix, as in `AWS_*`.
    #[must_use]
    pub fn pass_env<S: Into<String>>(mut self, names: impl IntoIterator<Item = S>) -> Self {
        self.passed_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Sets a variable for every process.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }
}

impl fmt::Debug for PluginOptions {
    // The values of variables may be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PluginOptions")
            .field("max_processes", &self.max_processes)
            .finish_non_exhaustive()
    }
}
