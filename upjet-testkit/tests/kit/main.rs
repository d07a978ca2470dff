//! The test kit against the real programs.

mod aws;
mod cluster;
mod postgres;
mod process;
mod tools;
mod vault;

/// A command that runs one test of this binary again, with `UPJET_TESTKIT_ROLE` set so that it
/// plays the child.
fn rerun(test: &str) -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--nocapture"])
        .env("UPJET_TESTKIT_ROLE", "child");
    command
}

fn is_rerun() -> bool {
    std::env::var_os("UPJET_TESTKIT_ROLE").is_some()
}
