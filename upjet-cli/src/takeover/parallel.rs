//! Work on many files, on every core.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use upjet::Result;

/// More would only cost memory.
const MAX_THREADS: usize = 4;

/// The results are in the order of `items`.
pub(super) fn map_on_all_cores<I: Sync, T: Send>(
    items: &[I],
    map: impl Fn(&I) -> T + Sync,
) -> Result<Vec<T>> {
    let next = AtomicUsize::new(0);
    let work = || {
        let mut results = Vec::new();
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(at) else {
                return results;
            };
            results.push((at, map(item)));
        }
    };
    let mut results = thread::scope(|scope| -> Result<Vec<_>> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work);
        let workers: Vec<_> = (0..cores.min(MAX_THREADS))
            .map(spawn)
            .collect::<Result<_, _>>()?;
        Ok(workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("reading does not panic"))
            .collect())
    })?;
    results.sort_by_key(|(at, _)| *at);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
