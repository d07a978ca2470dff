//! Children are observable, and never left behind.

use std::{fs, process::Command, time::Duration};

use upjet_testkit::{Error, Process, Result, Signal, TIMEOUT, Usage, eventually};

use crate::{is_rerun, rerun};

fn shell(script: &str) -> Result<Process> {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    Process::spawn(command)
}

async fn wait_ended(pid: u32) -> Result<()> {
    eventually("the process to end", || async {
        Usage::of(pid).map_or(Ok(()), Err)
    })
    .await
}

#[tokio::test]
async fn a_signal_reaches_a_process_that_outlived_the_thread_that_started_it() -> Result<()> {
    let start =
        || shell("trap 'echo bye >&2; exit 3' TERM; echo ready; while :; do sleep 0.1; done");
    let process = std::thread::spawn(start).join().unwrap()?;
    process.wait_for_output("ready").await?;
    assert!(process.usage()?.rss_bytes > 0);
    assert!(matches!(
        process.wait(Duration::from_millis(20)).await,
        Err(Error::Timeout { .. })
    ));

    process.signal(Signal::Term)?;
    assert_eq!(process.wait(TIMEOUT).await?.code(), Some(3));
    assert_eq!(process.output(), "ready\nbye\n");
    assert!(matches!(
        process.wait_for_output("more").await,
        Err(Error::Exited { .. })
    ));
    Ok(())
}

#[tokio::test]
async fn dropping_the_handle_ends_the_children_too() -> Result<()> {
    let process = shell("sleep 200 & echo ready; wait")?;
    process.wait_for_output("ready").await?;
    let children = process.children();
    assert_eq!(children.len(), 1);
    drop(process);
    wait_ended(children[0]).await
}

#[tokio::test]
async fn a_killed_test_leaves_no_process_and_no_file() -> Result<()> {
    if is_rerun() {
        let server = shell("exec sleep 200")?;
        println!("started");
        return server.wait(TIMEOUT).await.map(drop);
    }
    let temp = tempfile::TempDir::with_prefix("with spaces ").unwrap();
    let files = || fs::read_dir(&temp).unwrap().count();
    let mut command = rerun("process::a_killed_test_leaves_no_process_and_no_file");
    command.env("TMPDIR", temp.path());
    let test = Process::spawn(command)?;
    test.wait_for_output("started").await?;
    let children = test.children();
    assert_eq!(
        (children.len(), files()),
        (2, 1),
        "the server, the janitor and their directory"
    );

    test.signal(Signal::Kill)?;
    for child in children {
        wait_ended(child).await?;
    }
    assert_eq!(files(), 0);
    Ok(())
}
