//! Child processes that cannot outlive their handle or this process.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    net::SocketAddr,
    ops::ControlFlow,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::{LazyLock, mpsc},
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{self as os, Pid};
use tempfile::TempDir;

use crate::{
    Error, Result, TIMEOUT, error::Context, http_get, net::listening_addresses, scratch, wait::poll,
};

/// A signal to send to a [`Process`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// SIGTERM.
    Term,
    /// SIGINT, as from Ctrl-C.
    Int,
    /// SIGKILL.
    Kill,
    /// SIGSTOP, which suspends.
    Stop,
    /// SIGCONT, which resumes.
    Cont,
}

impl Signal {
    /// Sends this signal to a process that has no handle, such as one of [`Process::children`].
    pub fn send(self, pid: u32) -> Result<()> {
        let signal = match self {
            Self::Term => os::Signal::TERM,
            Self::Int => os::Signal::INT,
            Self::Kill => os::Signal::KILL,
            Self::Stop => os::Signal::STOP,
            Self::Cont => os::Signal::CONT,
        };
        let action = format!("signal process {pid}");
        let pid = i32::try_from(pid)
            .ok()
            .and_then(Pid::from_raw)
            .ok_or("not a process ID")
            .cannot(&action)?;
        os::kill_process(pid, signal).cannot(&action)
    }
}

/// What one process has used, without its children.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Usage {
    /// User and system time, in steps of the kernel's tick (usually 10 ms).
    pub cpu: Duration,
    /// Resident memory.
    pub rss_bytes: u64,
}

impl Usage {
    /// Measures any running process.
    pub fn of(pid: u32) -> Result<Self> {
        let stat = Stat::read(pid)
            .ok_or("it is not running")
            .cannot(format_args!("measure process {pid}"))?;
        Ok(Self {
            cpu: Duration::from_micros(
                stat.ticks * 1_000_000 / rustix::param::clock_ticks_per_second(),
            ),
            rss_bytes: stat.pages * rustix::param::page_size() as u64,
        })
    }
}

/// The fields we use of `/proc/<pid>/stat`.
struct Stat {
    parent: u64,
    ticks: u64,
    pages: u64,
}

impl Stat {
    /// `None` once the process has ended, even if nobody has collected its status.
    fn read(pid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        // The command name, field 2 in proc(5), may itself hold spaces and brackets.
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        (fields[0] != "Z").then_some(Self {
            parent: field(4)?,
            ticks: field(14)? + field(15)?,
            pages: field(24)?,
        })
    }
}

/// A child process whose output goes to a file.
///
/// It leads its own process group, so a terminal's Ctrl-C does not reach it. Dropping the handle of
/// a running child kills that group, and the kernel kills the child when this process ends in any
/// way.
#[derive(Debug)]
pub struct Process {
    program: String,
    child: Mutex<Child>,
    fatal: os::Signal,
    log: PathBuf,
    /// What [`address_of`](Self::address_of) has found, by path.
    addresses: Mutex<HashMap<String, SocketAddr>>,
    _dir: TempDir,
}

impl Process {
    /// Starts `command` with no input, and with stdout and stderr captured together.
    pub fn spawn(command: Command) -> Result<Self> {
        Self::spawn_ending_with(command, os::Signal::KILL)
    }

    /// Runs `command` to its end, for at most [`TIMEOUT`], and returns its output. A non-zero exit
    /// is an error.
    pub async fn run(command: Command) -> Result<String> {
        let process = Self::spawn(command)?;
        let status = process.wait(TIMEOUT).await?;
        if status.success() {
            Ok(process.output())
        } else {
            Err(process.exited(status))
        }
    }

    /// For a program that must release something itself, and does so at once on `fatal`.
    pub(crate) fn spawn_ending_with(mut command: Command, fatal: os::Signal) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let action = format!("start {program}");
        let dir = scratch::dir("process")?;
        let log = dir.path().join("output.log");
        let output = File::options()
            .append(true)
            .create(true)
            .open(&log)
            .cannot(&action)?;
        command
            .stdin(Stdio::null())
            .stderr(output.try_clone().cannot(&action)?)
            .stdout(output)
            .process_group(0);
        end_with_parent(&mut command, fatal);
        let child = spawn_from_lasting_thread(command).cannot(&action)?;
        Ok(Self {
            program,
            child: Mutex::new(child),
            fatal,
            log,
            addresses: Mutex::default(),
            _dir: dir,
        })
    }

    /// The process ID.
    pub fn pid(&self) -> u32 {
        self.child.lock().id()
    }

    /// Everything written to stdout and stderr so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The file behind [`output`](Self::output), which lasts as long as the handle.
    pub(crate) fn output_path(&self) -> &Path {
        &self.log
    }

    /// How the process ended, or `None` while it runs.
    pub fn status(&self) -> Option<ExitStatus> {
        self.child.lock().try_wait().ok().flatten()
    }

    /// Signals the process, but not its children. It is an error if it has already ended.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.check_running()?;
        signal.send(self.pid())
    }

    /// Waits for the process to end.
    pub async fn wait(&self, limit: Duration) -> Result<ExitStatus> {
        poll(limit, &format!("{} to end", self.program), || async {
            Ok(match self.status() {
                Some(status) => ControlFlow::Break(status),
                None => ControlFlow::Continue(self.tail()),
            })
        })
        .await
    }

    /// Waits until the output contains `text`. It is an error if the process ends without writing
    /// it.
    pub async fn wait_for_output(&self, text: &str) -> Result<()> {
        poll(
            TIMEOUT,
            &format!("{} to write {text:?}", self.program),
            || async {
                let running = self.check_running();
                if self.output().contains(text) {
                    return Ok(ControlFlow::Break(()));
                }
                running.map(|()| ControlFlow::Continue(self.tail()))
            },
        )
        .await
    }

    /// Waits until a provider answers `/readyz` with 200, which it does once it has listed its
    /// objects. Start it with `--health-probe-bind-addr 127.0.0.1:0`.
    pub async fn wait_ready(&self) -> Result<()> {
        self.find_address("/readyz").await.map(drop)
    }

    /// The IPv4 loopback address at which the process serves `path` over plain HTTP.
    ///
    /// The first call for a path waits until one of the process's own sockets answers it with 200.
    /// A server can therefore be told to listen on port 0, which no other process can take from it.
    pub async fn address_of(&self, path: &str) -> Result<SocketAddr> {
        let known = self.addresses.lock().get(path).copied();
        if let Some(address) = known {
            return Ok(address);
        }
        let address = self.find_address(path).await?;
        self.addresses.lock().insert(path.to_owned(), address);
        Ok(address)
    }

    async fn find_address(&self, path: &str) -> Result<SocketAddr> {
        let what = format!("{} to serve {path}", self.program);
        poll(TIMEOUT, &what, || async {
            self.check_running()?;
            for address in listening_addresses(self.pid()) {
                let response = http_get(&format!("http://{address}{path}")).await;
                if response.is_ok_and(|response| response.status == 200) {
                    return Ok(ControlFlow::Break(address));
                }
            }
            Ok(ControlFlow::Continue(self.tail()))
        })
        .await
    }

    /// Waits until the process itself accepts connections on `port`.
    pub(crate) async fn wait_listening(&self, port: u16) -> Result<()> {
        let what = format!("{} to listen on port {port}", self.program);
        poll(TIMEOUT, &what, || async {
            self.check_running()?;
            let addresses = listening_addresses(self.pid());
            if addresses.iter().any(|address| address.port() == port) {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(self.tail()))
        })
        .await
    }

    /// The sum of the samples in a provider's `/metrics` that start with `series`, or 0 if there is
    /// none. Start it with `--metrics-bind-address 127.0.0.1:0`.
    pub async fn metric(&self, series: &str) -> Result<f64> {
        self.check_running()?;
        let url = format!("http://{}/metrics", self.address_of("/metrics").await?);
        let text = http_get(&url).await?.success(&url)?;
        let mut sum = 0.0;
        for sample in text.lines().filter(|line| line.starts_with(series)) {
            let value = sample.rsplit(' ').next().unwrap_or_default();
            sum += value
                .parse::<f64>()
                .cannot(format_args!("read the sample {sample}"))?;
        }
        Ok(sum)
    }

    /// The IDs of its running children, in ascending order.
    pub fn children(&self) -> Vec<u32> {
        let parent = u64::from(self.pid());
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        // Listing first keeps a child and the one that replaces it from both being counted.
        let mut pids: Vec<_> = entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .collect();
        pids.retain(|&pid| Stat::read(pid).is_some_and(|stat| stat.parent == parent));
        pids
    }

    /// Its CPU time and memory.
    pub fn usage(&self) -> Result<Usage> {
        self.check_running()?;
        Usage::of(self.pid())
    }

    /// Fails, showing the end of the output, if the process has ended.
    pub fn check_running(&self) -> Result<()> {
        match self.status() {
            Some(status) => Err(self.exited(status)),
            None => Ok(()),
        }
    }

    pub(crate) fn exited(&self, status: ExitStatus) -> Error {
        Error::Exited {
            program: self.program.clone(),
            status,
            output: self.tail(),
        }
    }

    pub(crate) fn tail(&self) -> String {
        let output = self.output();
        let start = output
            .rmatch_indices('\n')
            .nth(30)
            .map_or(0, |(newline, _)| newline + 1);
        output[start..].to_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once the status is collected, the ID may belong to someone else.
        if self.status().is_none() {
            let child = self.child.get_mut();
            let _ = os::kill_process_group(Pid::from_child(child), self.fatal);
            let _ = child.wait();
        }
    }
}

#[expect(
    unsafe_code,
    reason = "only the child can ask for a parent-death signal, between fork and exec"
)]
fn end_with_parent(command: &mut Command, fatal: os::Signal) {
    let parent = os::getpid();
    let arm = move || {
        os::set_parent_process_death_signal(Some(fatal))?;
        // The parent may have died before the request.
        if os::getppid() == Some(parent) {
            Ok(())
        } else {
            Err(rustix::io::Errno::SRCH.into())
        }
    };
    // SAFETY: `arm` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(arm) };
}

/// The parent-death signal fires when the spawning *thread* ends, and each test has a short-lived
/// one.
fn spawn_from_lasting_thread(command: Command) -> io::Result<Child> {
    type Job = (Command, mpsc::Sender<io::Result<Child>>);
    static SPAWNER: LazyLock<mpsc::Sender<Job>> = LazyLock::new(|| {
        let (spawner, jobs) = mpsc::channel::<Job>();
        thread::spawn(move || {
            for (mut command, reply) in jobs {
                _ = reply.send(command.spawn());
            }
        });
        spawner
    });
    let (reply, child) = mpsc::channel();
    SPAWNER
        .send((command, reply))
        .expect("the spawner thread never ends");
    child.recv().expect("the spawner thread answers every job")
}
