//! The parts of a provider's `main`, for a program that has flags or commands of its own.
//!
//! The commands [`Plan`], [`Check`] and [`Import`] set up the process's logger and panic hook, as
//! [`Definition::serve`] does.

mod check;
mod from_state;
mod import;
mod plan;
mod preview;
mod report;
mod test;

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use clap::{Args, Command, FromArgMatches, Parser};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer, filter::filter_fn, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};
use upjet_controller::{LogFormat, connect};
use upjet_crd::{DEFAULT_NAMESPACE, Installation};

use self::preview::PreviewCommands;
pub use self::{check::Check, import::Import, plan::Plan, test::Test};
use crate::{CancellationToken, Definition, Error, Options, SetupError, yaml};

/// Crates that log request or response bodies, some even as warnings. Bodies hold Secrets and
/// credentials.
const TRANSPORT_CRATES: &[&str] = &[
    "h2",
    "hyper",
    "hyper_rustls",
    "hyper_util",
    "kube",
    "kube_client",
    "kube_runtime",
    "rustls",
    "tonic",
    "tower",
    "tower_http",
];

/// The flags and commands of [`Definition::main`], to flatten into your own and pass to
/// [`Definition::execute`].
///
/// Later releases add flags, but never `--config` or one that starts with `--x-`. Those are safe
/// names for yours. Mark yours `global`, so that they may also follow a command such as `plan`.
/// A command of your own takes the place of the one here that has its name.
#[derive(Args, Debug)]
pub struct Invocation {
    #[command(flatten)]
    task: Task,
    #[command(flatten)]
    preview: PreviewCommands,
    /// The flags of `upjet run`.
    #[command(flatten)]
    pub options: Options,
}

/// Something to do in place of serving.
#[derive(Args, Debug, Default, PartialEq)]
#[group(multiple = false)]
struct Task {
    /// Print the CRDs as YAML and exit
    #[arg(long)]
    print_crds: bool,
    /// Print the RBAC and Deployment that run this image in --namespace, and exit
    #[arg(long, value_name = "IMAGE")]
    print_deployment: Option<String>,
    /// Print the DeploymentRuntimeConfig and RBAC that make upgrades safe under Crossplane, and exit
    #[arg(long)]
    print_runtime_config: bool,
    /// Print the package.yaml that `upjet package` takes, and exit
    #[arg(long)]
    print_package: bool,
    /// Rewrite stored objects in each kind's current version, and exit
    #[arg(long)]
    migrate: bool,
}

impl Definition {
    /// The whole program: parses the command line, then [serves](Self::serve), or does what a
    /// command such as `plan` or a flag such as `--print-crds` asks.
    pub async fn main(self) -> ExitCode {
        let about = format!("Runs the Crossplane provider {}", self.name());
        let invocation = Invocation::augment_args(Command::new("provider"))
            .about(about)
            .long_about(None)
            .try_get_matches()
            .and_then(|matches| Invocation::from_arg_matches(&matches))
            .unwrap_or_else(|error| exit_with_usage(&error));
        match self.dispatch(invocation).await {
            Ok(code) => code,
            Err(error) => exit_code(Err(error)),
        }
    }

    /// [`main`](Self::main) for a program that has [parsed](parse) the command line itself.
    ///
    /// If `--detailed-exitcode` is given and there are changes, this stops the plugin and ends the
    /// process with the code 2, because that is neither a success nor an error.
    pub async fn execute(self, invocation: Invocation) -> Result<(), SetupError> {
        match self.dispatch(invocation).await? {
            code if code == ExitCode::from(report::CHANGES) => {
                std::process::exit(report::CHANGES.into())
            }
            code if code == ExitCode::SUCCESS => Ok(()),
            _ => Err(SetupError::Preview(Error::new(
                "not every example has passed",
            ))),
        }
    }

    /// Sets up the process's logger, panic hook and limit on open files, and [runs](Self::run)
    /// until SIGTERM or SIGINT.
    pub async fn serve(self, options: &Options) -> Result<(), SetupError> {
        init_logging(options);
        upjet_controller::prepare_process();
        #[cfg(feature = "mimalloc")]
        tokio::spawn(crate::allocator::keep_tidy());
        self.run(options, shutdown_signal()?).await
    }

    async fn dispatch(self, invocation: Invocation) -> Result<ExitCode, SetupError> {
        let options = invocation.options;
        let has_task = invocation.task != Task::default();
        match invocation.preview.chosen {
            Some(_) if has_task => {
                let problem = "--migrate and the --print flags cannot be combined with a command";
                return Err(SetupError::Preview(Error::new(problem)));
            }
            Some(command) => {
                return command
                    .run(self, options)
                    .await
                    .map_err(SetupError::Preview);
            }
            None if has_task => self.perform(invocation.task, &options).await?,
            None => self.serve(&options).await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn perform(self, task: Task, options: &Options) -> Result<(), SetupError> {
        let resolved = self.resolve(options).await?;
        resolved.shutdown().await;
        let namespace = options.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let installation = Installation::new(resolved.catalog()).namespace(namespace);
        if task.migrate {
            let client = connect(options.kubeconfig.as_deref()).await?;
            resolved.migrate(client).await
        } else if task.print_package {
            print(&resolved.package_yaml()?)
        } else if task.print_runtime_config {
            print(&yaml::to_string(&installation.runtime_config())?)
        } else if let Some(image) = task.print_deployment {
            print(&yaml::to_string(&installation.manifests(&image))?)
        } else {
            print(&resolved.crds_yaml(&installation.endpoint())?)
        }
    }
}

/// Parses the command line as `T::parse` does, but a mistake in it exits with 1 if
/// `--detailed-exitcode` is given. The usual 2 would then mean that there are changes.
pub fn parse<T: Parser>() -> T {
    T::try_parse().unwrap_or_else(|error| exit_with_usage(&error))
}

fn exit_with_usage(error: &clap::Error) -> ! {
    if error.use_stderr() && std::env::args_os().any(|it| it == "--detailed-exitcode") {
        let _nowhere_to_report = error.print();
        std::process::exit(1);
    }
    error.exit()
}

/// Logs to stderr as `options` say, unless the process already has a logger.
pub fn init_logging(options: &Options) {
    let level = if options.debug {
        Level::DEBUG
    } else {
        Level::INFO
    };
    let layer = fmt::layer()
        .with_writer(io::stderr)
        .log_internal_errors(false);
    let layer = match options.log_format {
        LogFormat::Json => layer.json().flatten_event(true).boxed(),
        _ => layer.with_ansi(io::stderr().is_terminal()).boxed(),
    };
    let filter = filter_fn(move |event| *event.level() <= level && !is_transport(event))
        .with_max_level_hint(level);
    let _already_set = tracing_subscriber::registry()
        .with(layer.with_filter(filter))
        .try_init();
}

fn is_transport(event: &Metadata) -> bool {
    event
        .target()
        .split("::")
        .next()
        .is_some_and(|name| TRANSPORT_CRATES.contains(&name))
}

/// A token that SIGTERM or SIGINT cancels. From now on neither ends the process by itself.
pub fn shutdown_signal() -> Result<CancellationToken, SetupError> {
    let listen = |kind| signal(kind).map_err(SetupError::Signals);
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    let token = CancellationToken::new();
    let shutdown = token.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => shutdown.cancel(),
            _ = interrupt.recv() => shutdown.cancel(),
            () = shutdown.cancelled() => {}
        }
    });
    Ok(token)
}

/// Writes `text` to stdout. A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<(), SetupError> {
    let mut stdout = io::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(SetupError::Output(error)),
        _ => Ok(()),
    }
}

/// Success, or failure after one line on stderr that gives the cause.
pub fn exit_code(result: Result<(), impl Into<Error>>) -> ExitCode {
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    let text = error.into().to_string();
    let parts: Vec<&str> = text
        .split(char::is_control)
        .map(str::trim)
        .filter(|part| !part.is_empty())
        .collect();
    let _nowhere_to_report = writeln!(io::stderr(), "error: {}", parts.join(" "));
    ExitCode::FAILURE
}
