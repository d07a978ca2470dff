//! `upjet apply`, `delete` and `wait`, driven as a user would on a real API server.

#[path = "../../upjet-apply/tests/apply/widget.rs"]
mod widget;

use std::{
    fs,
    process::{Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;
use upjet_testkit::{Cluster, Process, Signal, TIMEOUT, object};
use widget::widget;

/// A working directory, and a namespace of the shared cluster.
struct Desk {
    cluster: &'static Cluster,
    namespace: &'static str,
    dir: TempDir,
}

struct Finished {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Desk {
    async fn new(namespace: &'static str) -> Self {
        let cluster = Cluster::shared().await.unwrap();
        widget::prepare(cluster, namespace).await;
        Self {
            cluster,
            namespace,
            dir: tempfile::tempdir().unwrap(),
        }
    }

    /// Writes `in.yaml`, which is also the command's standard input.
    fn write(&self, yaml: &str) {
        fs::write(self.dir.path().join("in.yaml"), yaml).unwrap();
    }

    fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
        command
            .args(words.split(' '))
            .args(["--namespace", self.namespace])
            .current_dir(&self.dir);
        command
            .arg("--kubeconfig")
            .arg(self.cluster.controller_kubeconfig());
        command
    }

    /// For a command that ends by itself.
    fn run(&self, words: &str) -> Finished {
        let mut command = self.command(words);
        if !words.contains("--timeout") {
            command.arg(format!("--timeout={}s", TIMEOUT.as_secs()));
        }
        let output = command
            .stdin(Stdio::from(
                fs::File::open(self.dir.path().join("in.yaml")).unwrap(),
            ))
            .output()
            .unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Finished {
            code: output.status.code(),
            stdout,
            stderr,
        }
    }

    async fn has_map(&self, name: &str) -> bool {
        self.cluster
            .find(&object("v1", "ConfigMap", self.namespace, name))
            .await
            .unwrap()
            .is_some()
    }
}

fn map(name: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\n")
}

#[tokio::test]
async fn applies_prunes_and_deletes_with_results_on_stdout() {
    let desk = Desk::new("cycle").await;
    desk.write(&(map("b") + &map("a")));
    assert_eq!(desk.run("apply -f . --dry-run").code, Some(0));
    assert!(!desk.has_map("a").await);

    let applied = desk.run("apply -f in.yaml --set app");
    assert_eq!(
        applied.stdout,
        "apply  done    ConfigMap cycle/a: ready\napply  done    ConfigMap cycle/b: ready\n"
    );
    assert!(
        applied
            .stderr
            .ends_with("wait   done    ConfigMap cycle/b: ready\n"),
        "{}",
        applied.stderr
    );
    assert_eq!(applied.code, Some(0));

    desk.write(&map("a"));
    assert_eq!(
        desk.run("apply -f in.yaml --prune").code,
        Some(2),
        "pruning needs a set"
    );
    let pruned: Value =
        serde_json::from_str(&desk.run("apply -f - --set app --prune -o json").stdout).unwrap();
    let id = |name| json!({"group": "", "kind": "ConfigMap", "namespace": "cycle", "name": name});
    let objects = json!([
        {"action": "apply", "object": id("a"), "status": "done", "message": "ready"},
        {"action": "prune", "object": id("b"), "status": "done", "message": "gone"},
    ]);
    assert_eq!(
        pruned,
        json!({"succeeded": true, "ending": "finished", "objects": objects})
    );

    assert_eq!(desk.run("delete -f in.yaml").code, Some(0));
    assert!(!desk.has_map("a").await && !desk.has_map("b").await);
}

#[tokio::test]
async fn bad_or_empty_input_changes_nothing() {
    let desk = Desk::new("bad").await;
    desk.write(&map("old"));
    assert_eq!(desk.run("apply -f in.yaml --set app").code, Some(0));
    for (yaml, want) in [
        (
            map("new") + "---\nkind: Secret\nstringData:\n  a: hunter2: x\n",
            "error: in.yaml, document 2, line 9: invalid",
        ),
        (
            "# nothing\n".to_owned(),
            "error: the input holds no objects",
        ),
    ] {
        desk.write(&yaml);
        let Finished {
            code,
            stdout,
            stderr,
        } = desk.run("apply -f in.yaml --set app --prune");
        assert!(
            stderr.starts_with(want) && !stderr.contains("hunter2"),
            "{stderr}"
        );
        assert_eq!((code, &*stdout), (Some(1), ""));
    }
    assert!(desk.has_map("old").await && !desk.has_map("new").await);
}

#[tokio::test]
async fn ctrl_c_says_what_is_pending_and_wait_takes_over() {
    let desk = Desk::new("interrupt").await;
    desk.write(&(map("a") + &widget("interrupt", "slow", 1)));
    let apply = Process::spawn(desk.command("apply -f in.yaml")).unwrap();
    apply
        .wait_for_output("it has no Ready condition yet")
        .await
        .unwrap();
    widget::reconcile(
        desk.cluster.client(),
        "interrupt",
        "slow",
        1,
        Some("quota exceeded"),
    )
    .await;
    apply.wait_for_output("quota exceeded").await.unwrap();
    apply.signal(Signal::Int).unwrap();
    assert_eq!(apply.wait(TIMEOUT).await.unwrap().code(), Some(1));
    let ending = "Not done:\napply  pending Widget.test.example.org interrupt/slow: Synced is False: quota exceeded\n\
                  error: interrupted: 1 of 2 not done\n";
    assert!(apply.output().ends_with(ending), "{}", apply.output());

    let wait = Process::spawn(desk.command("wait -f in.yaml")).unwrap();
    wait.wait_for_output("quota exceeded").await.unwrap();
    widget::reconcile(desk.cluster.client(), "interrupt", "slow", 1, None).await;
    assert!(
        wait.wait(TIMEOUT).await.unwrap().success(),
        "{}",
        wait.output()
    );
}

#[tokio::test]
async fn a_timeout_says_what_is_pending() {
    let desk = Desk::new("timeout").await;
    desk.write(&map("absent"));
    let Finished {
        code,
        stdout,
        stderr,
    } = desk.run("wait -f in.yaml --timeout 5s -o json");
    let ending = "ConfigMap timeout/absent: it does not exist yet\nerror: timed out after 5s: 1 of 1 not done\n";
    assert!(stderr.ends_with(ending), "{stderr}");
    let report: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(
        (code, &report["ending"], &report["succeeded"]),
        (Some(1), &json!("timedOut"), &json!(false))
    );
}

#[tokio::test]
async fn a_terminal_gets_a_live_display_in_place_of_lines() {
    let desk = Desk::new("terminal").await;
    desk.write(&(map("a") + &widget("terminal", "slow", 1)));
    // util-linux's `script` runs a command on a pseudo-terminal, and copies what it draws.
    let line =
        r#"stty rows 24 cols 100 && exec "$UPJET" apply -f in.yaml --namespace terminal > results"#;
    let mut command = Command::new("script");
    command
        .args(["--quiet", "--return", "--command", line, "/dev/null"])
        .current_dir(&desk.dir);
    command.envs([
        ("UPJET", env!("CARGO_BIN_EXE_upjet")),
        ("TERM", "xterm"),
        ("SHELL", "/bin/sh"),
    ]);
    command
        .env("KUBECONFIG", desk.cluster.controller_kubeconfig())
        .env_remove("NO_COLOR");
    let apply = Process::spawn(command).unwrap();
    for text in [
        "1/2 done",
        "Widget.test.example.org terminal/slow",
        "it has no Ready condition yet",
    ] {
        apply.wait_for_output(text).await.unwrap();
    }
    widget::reconcile(desk.cluster.client(), "terminal", "slow", 1, None).await;
    assert!(
        apply.wait(TIMEOUT).await.unwrap().success(),
        "{}",
        apply.output()
    );

    let drawn = apply.output();
    let erase_line = "\x1b[2K";
    assert!(!drawn.contains("wait   done"), "{drawn:?}");
    assert!(
        drawn
            .rsplit_once(erase_line)
            .is_some_and(|(_, left)| !left.contains("done")),
        "not cleared: {drawn:?}"
    );
    let results = fs::read_to_string(desk.dir.path().join("results")).unwrap();
    assert!(
        results.matches("apply  done").count() == 2 && !results.contains('\x1b'),
        "{results:?}"
    );
}
