//! The directory that stands for the cloud, and a running count of the calls in its log.

use std::{
    collections::HashSet,
    fs::File,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use tempfile::TempDir;

use super::{Result, WAIT_LIMIT};

pub(crate) struct Cloud {
    directory: TempDir,
    log: BufReader<File>,
    line: String,
    calls: Calls,
}

#[derive(Default)]
pub(crate) struct Calls {
    pub creates: usize,
    pub updates: usize,
    pub reads: usize,
    /// The IDs that were read.
    pub seen: HashSet<String>,
}

impl Cloud {
    pub(crate) fn new() -> Result<Self> {
        let directory = TempDir::new()?;
        let log = directory.path().join("calls");
        File::create(&log)?;
        Ok(Self {
            directory,
            log: BufReader::new(File::open(log)?),
            line: String::new(),
            calls: Calls::default(),
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.directory.path()
    }

    /// Returns the calls so far, and counts from zero again.
    pub(crate) fn take_calls(&mut self) -> Result<Calls> {
        self.catch_up()?;
        Ok(std::mem::take(&mut self.calls))
    }

    pub(crate) async fn wait_for(&mut self, what: &str, holds: impl Fn(&Calls) -> bool) -> Result {
        let began = Instant::now();
        while began.elapsed() < WAIT_LIMIT {
            self.catch_up()?;
            if holds(&self.calls) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(format!("gave up waiting for {what}").into())
    }

    pub(crate) fn file_of(&self, id: &str) -> PathBuf {
        self.path().join(format!("network.{id}.json"))
    }

    pub(crate) fn last_written(&self, id: &str) -> Result<SystemTime> {
        Ok(self.file_of(id).metadata()?.modified()?)
    }

    fn catch_up(&mut self) -> Result {
        while self.log.read_line(&mut self.line)? > 0 && self.line.ends_with('\n') {
            match self.line.trim_end().split_once(" network ") {
                Some(("create", _)) => self.calls.creates += 1,
                Some(("update", _)) => self.calls.updates += 1,
                Some(("read", id)) => {
                    self.calls.reads += 1;
                    self.calls.seen.insert(id.into());
                }
                _ => {}
            }
            self.line.clear();
        }
        Ok(())
    }
}
