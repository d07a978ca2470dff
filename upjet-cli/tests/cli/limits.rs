//! Input past a limit is refused before it costs much.

use std::process::Command;

use crate::support::{PETS, Project};

/// These stop a reader that runs away before it harms the machine. Each is generous for an
/// unoptimised build, and a fraction of what any of these inputs would take if read.
const CAPS: [&str; 2] = ["--data=1200000000", "--cpu=20"];
const READERS: [&[&str]; 4] = [
    &["generate", "crds", "--config"],
    &["apply", "--kubeconfig=absent", "-f"],
    &["generate", "crds", "--compare"],
    &["init", "--source=hashicorp/random", "--from-crds"],
];

fn assert_refused(project: &Project, reader: &[&str], file: &str, cause: &str) {
    let upjet = project.command(reader);
    let mut capped = Command::new("prlimit");
    capped
        .args(CAPS)
        .arg(upjet.get_program())
        .args(reader)
        .arg(file)
        .current_dir(project.dir());
    // Each thread's stack counts against the cap, and so does the allocator's unused reserve.
    capped.env("MIMALLOC_ARENA_RESERVE", "32MiB");
    capped.env("TOKIO_WORKER_THREADS", "2").envs(
        upjet
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    let output = capped.output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && stderr.contains(cause),
        "{reader:?} {file}: {}: {stderr}",
        output.status
    );
}

/// `levels` anchors, each made of nine aliases of the last.
fn bomb(levels: usize, open: &str, close: &str) -> String {
    let level = |n| {
        format!(
            "a{n}: &a{n} {open}{}{close}\n",
            format!("*a{}, ", n - 1).repeat(9)
        )
    };
    format!(
        "a0: &a0 {{a: x}}\n{}",
        (1..=levels).map(level).collect::<String>()
    )
}

#[tokio::test]
async fn every_reader_refuses_what_would_blow_up() {
    let project = Project::new(PETS).await;
    let aliases = "aliases expand to more than the limit of 16 MiB";
    for (file, text, cause) in [
        ("aliases", bomb(12, "[", "]"), aliases),
        ("merges", bomb(12, "{<<: [", "]}"), aliases),
        (
            "small-bombs",
            (bomb(5, "[", "]") + "---\n").repeat(3000),
            aliases,
        ),
        (
            "anchors",
            format!(
                "{}{}{}",
                "&a [".repeat(90),
                "x".repeat(200_000),
                "]".repeat(90)
            ),
            aliases,
        ),
        (
            "brackets",
            "[".repeat(1 << 20),
            "deeper than the limit of 100",
        ),
        (
            "dashes",
            "- ".repeat(1 << 20),
            "deeper than the limit of 100",
        ),
        (
            "items",
            format!("kind: List\nitems:\n{}", "- a\n".repeat(100_000)),
            "limit of 100000 objects",
        ),
        (
            "values",
            "- a: b\n".repeat(500_000),
            "limit of 1000000 values",
        ),
    ] {
        project.write(file, text);
        for reader in READERS {
            assert_refused(&project, reader, file, cause);
        }
    }
}

#[tokio::test]
async fn every_reader_stops_on_endless_input() {
    let project = Project::new(PETS).await;
    for (reader, cause) in READERS.iter().zip([
        "than 4 MiB",
        "limit of 64 MiB",
        "than 500 MiB",
        "than 500 MiB",
    ]) {
        assert_refused(&project, reader, "/dev/zero", cause);
    }
}
