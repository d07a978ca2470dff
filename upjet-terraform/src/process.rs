//! A plugin's process, from its start until its exit status is collected.
//!
//! It never outlives its handle or this process.

use std::{
    env, io,
    path::{self, Path},
    process::Stdio,
    sync::{Arc, LazyLock, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{self as os, Pid, Signal};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, BufReader},
    process::{Child, ChildStderr, ChildStdout, Command},
    runtime::Handle,
    sync::{oneshot, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use upjet_core::{Error, Result};

use crate::{
    environment::{self, Environment},
    handshake::Handshake,
    log::Log,
    stderr::{Panic, StderrSummary},
};

/// A longer line is read in pieces.
const LONGEST_LINE: u64 = 256 * 1024;
/// How long a process that should be ending is waited for.
const EXIT_GRACE: Duration = Duration::from_secs(5);

/// A running plugin binary that leads its own process group. Dropping this kills the group.
pub(crate) struct Process {
    pid: u32,
    summary: Arc<Mutex<StderrSummary>>,
    log: Option<Arc<Log>>,
    kill: CancellationToken,
    ending: watch::Receiver<Option<String>>,
}

impl Process {
    /// Starts `binary` and waits for its handshake. It will accept only a client that presents
    /// `certificate`.
    pub(crate) async fn start(
        binary: &Path,
        certificate: &str,
        environment: Environment<'_>,
        log: Option<Log>,
    ) -> Result<(Self, Handshake)> {
        let dir = environment::private_dir()?;
        // A bare name would be searched for on PATH.
        let mut command = Command::new(path::absolute(binary)?);
        let variables = environment.variables(binary, dir.path(), certificate, env::vars_os());
        if let Some(log) = &log {
            for secret in environment::secrets(&variables) {
                log.hide(&secret.into());
            }
        }
        command.env_clear().envs(variables);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = spawn_tied_to_us(command)
            .await
            .map_err(|error| match error.kind() {
                io::ErrorKind::PermissionDenied => Error::new("it is not an executable file"),
                _ => error.into(),
            })?;
        let stdout = child.stdout.take().expect("stdout is piped");
        let process = Self::supervise(child, dir, log.map(Arc::new));
        let handshake = process.read_handshake(stdout).await?;
        Ok((process, handshake))
    }

    fn supervise(mut child: Child, dir: TempDir, log: Option<Arc<Log>>) -> Self {
        let (announce, ending) = watch::channel(None);
        let pid = child.id().expect("the child has not been waited for");
        let process = Self {
            pid,
            summary: Arc::default(),
            log: log.clone(),
            kill: CancellationToken::new(),
            ending,
        };
        let summary = process.summary.clone();
        let kill = process.kill.clone();
        let stderr = child.stderr.take().expect("stderr is piped");
        let reader = tokio::spawn(read_stderr(stderr, summary.clone(), log));
        let group = ProcessGroup(pid);
        tokio::spawn(async move {
            kill.run_until_cancelled(child.wait()).await;
            drop(group);
            let status = match child.wait().await {
                Ok(status) => status.to_string(),
                Err(error) => error.to_string(),
            };
            let _ = timeout(Duration::from_secs(1), reader).await;
            drop(dir);
            announce.send_replace(Some(summary.lock().explain(&status)));
        });
        process
    }

    async fn read_handshake(&self, stdout: ChildStdout) -> Result<Handshake> {
        let mut stdout = BufReader::new(stdout);
        let Some(line) = next_line(&mut stdout).await else {
            let ending = self
                .exit_reason()
                .await
                .unwrap_or_else(|| "closed its output".to_owned());
            return Err(Error::new(format!(
                "it gave no handshake, as a Terraform provider would: it {ending}"
            )));
        };
        // A full pipe would block the plugin, and a closed one would end it.
        tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
        line.parse()
            .map_err(|error| Error::new(format!("it is not a usable Terraform provider: {error}")))
    }

    pub(crate) fn pid(&self) -> u32 {
        self.pid
    }

    /// Its own log, if that is turned on.
    pub(crate) fn log(&self) -> Option<&Log> {
        self.log.as_deref()
    }

    /// The panic that it has printed, if any.
    pub(crate) fn panic(&self) -> Option<Panic> {
        self.summary.lock().panic().cloned()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ending.borrow().is_some()
    }

    /// Stops keeping the text of its stderr. Call this before sending it any secret.
    pub(crate) fn seal_output(&self) {
        self.summary.lock().seal();
    }

    /// How it ended, such as "panicked (exit status: 2)", if it does so within a few seconds.
    pub(crate) async fn exit_reason(&self) -> Option<String> {
        let mut ending = self.ending.clone();
        match timeout(EXIT_GRACE, ending.wait_for(Option::is_some)).await {
            Ok(Ok(reason)) => reason.clone(),
            _ => None,
        }
    }

    /// Kills it unless it has ended, and tells how it ended.
    pub(crate) async fn kill(&self) -> Option<String> {
        self.kill.cancel();
        self.exit_reason().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill.cancel();
    }
}

/// Kills the plugin and its children when dropped, which also happens when the runtime shuts down.
struct ProcessGroup(u32);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if let Some(leader) = i32::try_from(self.0).ok().and_then(Pid::from_raw) {
            let _ = os::kill_process_group(leader, Signal::KILL);
        }
    }
}

async fn read_stderr(
    stderr: ChildStderr,
    summary: Arc<Mutex<StderrSummary>>,
    log: Option<Arc<Log>>,
) {
    let mut stderr = BufReader::new(stderr);
    let mut begins_line = true;
    while let Some(line) = next_line(&mut stderr).await {
        summary.lock().record(&line);
        // A secret that is cut in two would not be recognised.
        let ends_line = line.ends_with('\n');
        if let Some(log) = log.as_ref().filter(|_| begins_line && ends_line) {
            log.record(&line);
        }
        begins_line = ends_line;
    }
}

async fn next_line(output: &mut (impl AsyncBufRead + Unpin)) -> Option<String> {
    let mut line = Vec::new();
    let mut limited = output.take(LONGEST_LINE);
    let length = limited.read_until(b'\n', &mut line).await.ok()?;
    if length == 0 {
        return None;
    }
    Some(String::from_utf8_lossy(&line).into_owned())
}

/// Spawns a child that the kernel kills when we end, and that a terminal's Ctrl-C does not reach.
async fn spawn_tied_to_us(mut command: Command) -> io::Result<Child> {
    type Job = (Command, Handle, oneshot::Sender<io::Result<Child>>);
    // Linux sends the parent-death signal when the spawning thread ends, so spawn from a thread
    // that never does.
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (spawner, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, runtime, reply) in jobs {
                let _runtime = runtime.enter();
                let _ = reply.send(command.spawn());
            }
        });
        spawner
    });
    die_with_parent(command.process_group(0).kill_on_drop(true));
    let (reply, child) = oneshot::channel();
    let _ = SPAWNER.send((command, Handle::current(), reply));
    child.await.map_err(io::Error::other)?
}

#[expect(
    unsafe_code,
    reason = "the signal can only be requested by the child, before exec"
)]
fn die_with_parent(command: &mut Command) {
    let us = os::getpid();
    let request = move || {
        os::set_parent_process_death_signal(Some(Signal::KILL))?;
        // If the parent died before the line above, no signal will come.
        if os::getppid() == Some(us) {
            Ok(())
        } else {
            Err(io::ErrorKind::NotFound.into())
        }
    };
    // SAFETY: the closure only makes system calls, which is allowed between fork and exec.
    unsafe { command.pre_exec(request) };
}
