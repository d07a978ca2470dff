//! The program's allocator. With the C library's, a large controller's heap is nearly twice as
//! large, and a poll takes a quarter longer.

use std::time::Duration;

const TIDY_EVERY: Duration = Duration::from_secs(20);

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Gives freed memory back to the system, for ever. The allocator does so only in passing, so an
/// idle controller would keep all that its start has used.
pub(crate) async fn keep_tidy() {
    loop {
        tokio::time::sleep(TIDY_EVERY).await;
        mimalloc::collect(true);
    }
}
