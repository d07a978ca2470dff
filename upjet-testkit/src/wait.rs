use std::{fmt, ops::ControlFlow, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};

use crate::{Error, Result};

/// How long a wait lasts unless it takes a limit. It is generous because only a failing test waits
/// it out.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// Repeats `probe` until it returns `Ok`, for at most [`TIMEOUT`]. The timeout error shows the last
/// `Err`.
///
/// ```no_run
/// # async fn test() -> upjet_testkit::Result<()> {
/// let read = || async { std::fs::read_to_string("out.txt") };
/// let text = upjet_testkit::eventually("the file", read).await?;
/// # Ok(()) }
/// ```
pub async fn eventually<T, E, F>(what: &str, probe: impl FnMut() -> F) -> Result<T>
where
    E: fmt::Debug,
    F: Future<Output = Result<T, E>>,
{
    eventually_within(TIMEOUT, what, probe).await
}

/// [`eventually`] with a limit of your own.
pub async fn eventually_within<T, E, F>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
) -> Result<T>
where
    E: fmt::Debug,
    F: Future<Output = Result<T, E>>,
{
    poll(limit, what, || {
        let attempt = probe();
        async {
            Ok(match attempt.await {
                Ok(value) => ControlFlow::Break(value),
                Err(error) => ControlFlow::Continue(format!("{error:?}")),
            })
        }
    })
    .await
}

/// Repeats `probe` until it breaks or fails. `Continue` carries what to show on a timeout.
pub(crate) async fn poll<T, F>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<ControlFlow<T, String>>>,
{
    let mut last = String::from("no answer");
    let mut pause = Duration::from_millis(10);
    let attempts = async {
        loop {
            match probe().await? {
                ControlFlow::Break(value) => return Ok(value),
                ControlFlow::Continue(seen) => last = seen,
            }
            sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(200));
        }
    };
    let outcome = timeout_at(Instant::now() + limit, attempts).await;
    outcome.unwrap_or_else(|_| {
        Err(Error::Timeout {
            what: what.to_owned(),
            limit,
            last,
        })
    })
}
