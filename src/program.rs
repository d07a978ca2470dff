//! The parts of a provider's `main`, for a program that has flags or commands of its own.

use std::{
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use clap::{Args, Command, FromArgMatches};
use tokio::signal::unix::{SignalKind, signal};
use tracing::{Level, Metadata};
use tracing_subscriber::{
    Layer, filter::filter_fn, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};
use upjet_controller::{LogFormat, connect};
use upjet_crd::{DEFAULT_NAMESPACE, Installation};

use crate::{CancellationToken, Definition, Error, Options, SetupError, yaml};

/// Crates that log request or response bodies, some even as warnings. Bodies hold Secrets and credentials.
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

/// The flags of [`Definition::main`], to flatten into your own and pass to [`Definition::execute`].
///
/// Later releases add flags, but never `--config` or one that starts with `--x-`. Those are safe names for yours.
#[derive(Args, Debug)]
pub struct Invocation {
    #[command(flatten)]
    task: Task,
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
    /// Print the package.yaml that `upjet package` takes, and exit
    #[arg(long)]
    print_package: bool,
    /// Rewrite stored objects in each kind's current version, and exit
    #[arg(long)]
    migrate: bool,
}

impl Definition {
    /// The whole program: parses the command line, then [serves](Self::serve), or does what a flag such as
    /// `--print-crds` asks.
    pub async fn main(self) -> ExitCode {
        let about = format!("Runs the Crossplane provider {}", self.name());
        let matches = Invocation::augment_args(Command::new("provider"))
            .about(about)
            .long_about(None)
            .get_matches();
        exit_code(
            self.execute(
                Invocation::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()),
            )
            .await,
        )
    }

    /// [`main`](Self::main) for a program that has parsed the command line itself.
    pub async fn execute(self, Invocation { task, options }: Invocation) -> Result<(), SetupError> {
        if task == Task::default() {
            self.serve(&options).await
        } else {
            self.perform(task, &options).await
        }
    }

    /// Sets up the process's logger, panic hook and limit on open files, and [runs](Self::run) until SIGTERM or SIGINT.
    pub async fn serve(self, options: &Options) -> Result<(), SetupError> {
        init_logging(options);
        upjet_controller::prepare_process();
        self.run(options, shutdown_signal()?).await
    }

    async fn perform(self, task: Task, options: &Options) -> Result<(), SetupError> {
        let resolved = self.resolve(options).await?;
        resolved.shutdown().await;
        let namespace = options.namespace.as_deref().unwrap_or(DEFAULT_NAMESPACE);
        let installation = Installation::new(resolved.catalog()).namespace(namespace);
        match task {
            Task { migrate: true, .. } => {
                resolved
                    .migrate(connect(options.kubeconfig.as_deref()).await?)
                    .await
            }
            Task {
                print_package: true,
                ..
            } => print(&resolved.package_yaml()?),
            Task {
                print_deployment: Some(image),
                ..
            } => print(&yaml::to_string(&installation.manifests(&image))?),
            _ => print(&resolved.crds_yaml(&installation.endpoint())?),
        }
    }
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
    let (mut terminate, mut interrupt) = (
        listen(SignalKind::terminate())?,
        listen(SignalKind::interrupt())?,
    );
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
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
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
