//! Whether there is memory for another process.

use crate::procfs;

/// What a process is taken to need before any has been measured. It is what aws needs.
const FIRST_GUESS: u64 = 160 << 20;

/// The memory that this process and its plugins may take together.
pub(super) struct Budget {
    pub(super) total: u64,
    /// The most that a process has held just after its start.
    largest_start: Option<u64>,
}

impl Budget {
    pub(super) fn new(total: u64) -> Self {
        Self {
            total,
            largest_start: None,
        }
    }

    pub(super) fn note_start(&mut self, private_bytes: Option<u64>) {
        self.largest_start = self.largest_start.max(private_bytes);
    }

    /// Whether one more fits beside `running`, of which those that are starting have no ID yet.
    pub(super) fn has_room(&self, running: impl Iterator<Item = Option<u32>>) -> bool {
        // A process grows by about a third once it is used.
        let expected = self.largest_start.map_or(FIRST_GUESS, |it| it + it / 3);
        let mut needed = expected + procfs::private_memory(std::process::id()).unwrap_or(0);
        let mut shared = 0;
        for pid in running {
            needed += expected.max(pid.and_then(procfs::private_memory).unwrap_or(0));
            shared = shared.max(pid.and_then(procfs::shared_memory).unwrap_or(0));
        }
        // The rest is for the kernel's own pages, and for growth.
        needed + shared <= self.total / 10 * 9
    }
}
