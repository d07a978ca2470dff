//! A real PostgreSQL server.

use std::{
    fs,
    ops::ControlFlow,
    os::unix::{self, fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::sync::OnceCell;

use crate::{
    Group, Mark, Process, Result, TIMEOUT, error::Context, free_port, journal, net, program,
    scratch, wait::poll,
};

const SUPERUSER: &str = "postgres";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
/// Tells the test's own SQL apart in the log.
const APPLICATION: &str = "upjet-testkit";
/// Control characters mark off log entries and their fields, since a statement may span lines.
const ENTRY: char = '\x1e';
const FIELD: char = '\x1f';

/// A statement that changes data, schema, roles or privileges, by PostgreSQL's own judgement.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statement {
    /// The login that sent it.
    pub user: String,
    /// The database it was sent to.
    pub database: String,
    /// Its text.
    pub sql: String,
}

impl Statement {
    fn parse(entry: &str) -> Option<Self> {
        let [application, user, database, message] =
            entry.splitn(4, FIELD).collect::<Vec<_>>().try_into().ok()?;
        let (label, sql) = message.strip_prefix("LOG:  ")?.split_once(": ")?;
        (application != APPLICATION && (label == "statement" || label.starts_with("execute ")))
            .then(|| Self {
                user: user.to_owned(),
                database: database.to_owned(),
                sql: sql.trim_end().replace("\n\t", "\n"),
            })
    }
}

/// PostgreSQL on a loopback port, with password authentication. The superuser and its database are
/// `postgres`.
#[derive(Debug)]
pub struct Postgres {
    server: Process,
    port: u16,
    password: String,
    psql: PathBuf,
    _home: Home,
}

impl Postgres {
    /// Starts an empty server of your own. Under root it runs as `nobody`.
    pub async fn start() -> Result<Self> {
        let home = Home::create(&program(Group::Postgres, "initdb").await?)?;
        let password = uuid::Uuid::new_v4().to_string();
        home.initialize(&password).await?;
        let (server, port) = net::retry_port_races(|| home.serve()).await?;
        Ok(Self {
            server,
            port,
            password,
            psql: program(Group::Postgres, "psql").await?,
            _home: home,
        })
    }

    /// One server for all tests in this process. They must keep to their own names.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Postgres> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    /// The port on `127.0.0.1`.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The postgresql provider's block as JSON, for the superuser.
    pub fn provider_config(&self) -> Value {
        let mut config = self.provider_config_as(SUPERUSER, &self.password);
        config["superuser"] = true.into();
        config
    }

    /// The postgresql provider's block as JSON, for a login that is not a superuser.
    pub fn provider_config_as(&self, user: &str, password: &str) -> Value {
        json!({
            "host": "127.0.0.1",
            "port": self.port,
            "database": SUPERUSER,
            "username": user,
            "password": password,
            "sslmode": "disable",
            "superuser": false,
        })
    }

    /// Runs a psql script as the superuser, and returns its rows, one a line, with `|` between
    /// columns.
    ///
    /// It stops at the first error. A `\c name` line changes the database.
    pub async fn sql(&self, script: &str) -> Result<String> {
        self.sql_as(SUPERUSER, &self.password, script).await
    }

    /// [`sql`](Self::sql) as another login. A wrong password is an error.
    pub async fn sql_as(&self, user: &str, password: &str, script: &str) -> Result<String> {
        let dir = scratch::dir("sql")?;
        scratch::write(&dir.path().join("script.sql"), script)?;
        let mut command = Command::new(&self.psql);
        command
            .current_dir(&dir)
            .env_clear()
            .envs([
                ("PGPASSWORD", password),
                ("PGAPPNAME", APPLICATION),
                ("PGOPTIONS", "-c client_min_messages=error"),
            ])
            .args([
                "--no-psqlrc",
                "--no-password",
                "--quiet",
                "--no-align",
                "--tuples-only",
                "--set=ON_ERROR_STOP=1",
            ])
            .args([
                "--host=127.0.0.1",
                "--port",
                &self.port.to_string(),
                "--username",
                user,
                "--dbname",
                SUPERUSER,
            ])
            .arg("--file=script.sql");
        Ok(Process::run(command)
            .await?
            .trim_end_matches('\n')
            .to_owned())
    }

    /// The present end of the server's log.
    pub fn mark(&self) -> Mark {
        journal::mark(self.server.output_path())
    }

    /// The writing statements since `mark`, oldest first, including failed ones but not the test's
    /// own.
    pub fn writes_since(&self, mark: Mark) -> Result<Vec<Statement>> {
        let log = journal::text_from(self.server.output_path(), mark.0)?;
        Ok(log
            .split(ENTRY)
            .skip(1)
            .filter_map(Statement::parse)
            .collect())
    }
}

/// The server's directory, programs and user.
#[derive(Debug)]
struct Home {
    dir: TempDir,
    bin: PathBuf,
    as_nobody: bool,
}

impl Home {
    fn create(initdb: &Path) -> Result<Self> {
        let dir = scratch::dir("postgres")?;
        let mut bin = initdb
            .canonicalize()
            .cannot(format_args!("resolve {}", initdb.display()))?;
        bin.pop();
        let as_nobody = rustix::process::geteuid().is_root();
        if as_nobody {
            unix::fs::chown(&dir, Some(NOBODY), Some(NOBODY))
                .cannot("hand a directory to the user nobody")?;
        }
        Ok(Self {
            dir,
            bin,
            as_nobody,
        })
    }

    async fn initialize(&self, password: &str) -> Result<()> {
        let file = self.dir.path().join("password");
        scratch::write(&file, password)?;
        fs::set_permissions(&file, fs::Permissions::from_mode(0o644))
            .cannot("share the password with the server")?;
        let mut command = self.command("initdb");
        command.args([
            "--username",
            SUPERUSER,
            "--pwfile=password",
            "--auth=scram-sha-256",
        ]);
        command.args(["--no-sync", "--no-locale", "--encoding=UTF8"]);
        Process::run(command).await.map(drop)
    }

    async fn serve(&self) -> Result<(Process, u16)> {
        let port = free_port()?;
        let mut command = self.command("postgres");
        command
            .args([
                format!("--port={port}"),
                format!("--log_line_prefix={ENTRY}%a{FIELD}%u{FIELD}%d{FIELD}"),
            ])
            .args([
                "--listen_addresses=127.0.0.1",
                "--unix_socket_directories=",
                "--log_statement=mod",
            ])
            .args([
                "--fsync=off",
                "--max_connections=300",
                "--dynamic_shared_memory_type=mmap",
            ]);
        // SIGQUIT is as prompt as SIGKILL, but lets the server free its shared memory.
        let server = Process::spawn_ending_with(command, rustix::process::Signal::QUIT)?;
        poll(TIMEOUT, "postgres to be ready", || async {
            server.check_running()?;
            if self.is_ready() {
                return Ok(ControlFlow::Break(()));
            }
            Ok(ControlFlow::Continue(server.tail()))
        })
        .await?;
        Ok((server, port))
    }

    /// Reads the status on the last line of the server's lock file, as `pg_ctl` does.
    fn is_ready(&self) -> bool {
        let lock = self.dir.path().join("data/postmaster.pid");
        fs::read_to_string(lock).is_ok_and(|text| text.trim_end().ends_with("ready"))
    }

    fn command(&self, name: &str) -> Command {
        let mut command = Command::new(self.bin.join(name));
        command
            .current_dir(&self.dir)
            .env_clear()
            .envs([("PGDATA", "data"), ("TZ", "GMT")]);
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}
