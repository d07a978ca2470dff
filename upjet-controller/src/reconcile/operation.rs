//! Runs a create, an update or a delete to its end, and says so in the status if it is slow.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use upjet_core::Outcome;

use super::{object::ObjectHandle, observer::Observer, reporter::Reporter};
use crate::lifecycle::conditions::Operation;

/// When an operation is reported as overdue, unless the author says otherwise.
const OVERDUE: Duration = Duration::from_secs(3600);

/// `running` is how many operations this process has under way.
pub(super) async fn run(
    operation: Operation,
    running: usize,
    object: &mut ObjectHandle<'_>,
    observer: &mut Observer<'_>,
    reporter: &mut Reporter<'_>,
) -> Outcome {
    reporter.has_operated = true;
    reporter.report.began(operation);

    // Most operations are over before anyone looks, and the more of them run, the slower each one
    // gets.
    let slow_after = (Duration::from_millis(250) * running as u32)
        .clamp(Duration::from_secs(1), Duration::from_secs(30));
    let timeouts = &object.kind().kind.settings.timeouts;
    let limit = operation.timeout(timeouts).unwrap_or(OVERDUE);
    let began = Instant::now();
    let finished = CancellationToken::new();
    let call = observer.client.operate(operation, object, &observer.state);
    let operating = async {
        let _signal = finished.clone().drop_guard();
        call.await
    };
    let outlasts = async |time: Duration| match began.checked_add(time) {
        Some(deadline) => timeout_at(deadline, finished.cancelled()).await.is_err(),
        None => false,
    };
    let reporting = async {
        if outlasts(slow_after.min(limit)).await {
            let last_failure = reporter.earlier.failed_stage;
            reporter
                .report
                .still_running(operation, last_failure, object.status());
            reporter.send_progress(object).await;
        }
        if outlasts(limit).await {
            reporter.report.overdue(operation, limit);
            reporter.send_progress(object).await;
        }
    };
    let (outcome, ()) = futures::join!(operating, reporting);
    outcome
}
