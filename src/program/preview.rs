//! What `plan`, `check`, `import` and `test` have in common, and how they join a program's command line.

use std::{path::PathBuf, process::ExitCode};

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};
use upjet_apply::manifest;
use upjet_controller::{Previewer, connect};

use super::{Check, Import, Plan, Test, init_logging};
use crate::{Definition, Json, Options, Result};

/// The ID of a hidden argument that tells these commands from an author's of the same name.
const MARKER: &str = "upjet-preview";

// Where to look. A doc comment here would become the command's description.
#[derive(Args, Debug)]
pub(super) struct Target {
    /// Where Terraform plugins are, laid out as a filesystem mirror
    #[arg(long, env = "UPJET_PLUGIN_DIR", value_name = "DIR")]
    plugin_dir: Option<PathBuf>,
    /// The cluster's kubeconfig [default: $KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The controller's namespace, which holds the state of cluster-scoped objects [default: the
    /// kubeconfig's]
    #[arg(long)]
    namespace: Option<String>,
    /// Accept any namespaced ProviderConfig. Its author can then use this machine's files and
    /// identity
    #[arg(long)]
    trust_namespaced_configs: bool,
    /// An environment variable to pass on to the plugin; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    plugin_env: Vec<String>,
    /// Show the plugin's own log from this level up: error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL")]
    plugin_log: Option<tracing::level_filters::LevelFilter>,
}

impl Target {
    /// `options` with these flags in them.
    pub(super) fn over(self, mut options: Options) -> Options {
        options.plugin_dir = self.plugin_dir.or(options.plugin_dir);
        options.kubeconfig = self.kubeconfig.or(options.kubeconfig);
        options.namespace = self.namespace.or(options.namespace);
        options.trust_namespaced_configs |= self.trust_namespaced_configs;
        options.plugin_env.extend(self.plugin_env);
        options.plugin_log = self.plugin_log.unwrap_or(options.plugin_log);
        options
    }

    /// Sets up the process, and returns `options` with these flags in them.
    pub(super) fn prepare(self, options: Options) -> Options {
        let options = self.over(options);
        init_logging(&options);
        // This installs the panic hook, which keeps a secret in a hook's panic off stderr.
        upjet_controller::prepare_process();
        options
    }

    /// Runs `ask` with the provider and the cluster, and stops the plugin afterwards.
    pub(super) async fn preview<T, F>(
        self,
        definition: Definition,
        options: Options,
        ask: impl FnOnce(Previewer) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let options = self.prepare(options);
        let client = connect(options.kubeconfig.as_deref()).await?;
        let resolved = definition.resolve(&options).await?;
        let answer = ask(Previewer::new(resolved.served(), &options, client)).await;
        resolved.shutdown().await;
        answer
    }
}

/// The objects in these files and folders.
pub(super) fn read_manifests(paths: &[PathBuf]) -> Result<Vec<Json>> {
    let manifests = manifest::read(paths)?;
    Ok(manifests.iter().map(|it| it.object().clone()).collect())
}

/// The commands as part of an [`Invocation`](super::Invocation).
#[derive(Debug)]
pub(super) struct PreviewCommands {
    pub(super) chosen: Option<PreviewCommand>,
}

#[derive(Debug)]
pub(super) enum PreviewCommand {
    Plan(Plan),
    Check(Check),
    Import(Box<Import>),
    Test(Box<Test>),
}

impl PreviewCommand {
    pub(super) async fn run(self, definition: Definition, options: Options) -> Result<ExitCode> {
        match self {
            Self::Plan(plan) => plan.run(definition, options).await,
            Self::Check(check) => check.run(definition, options).await,
            Self::Import(import) => import.run(definition, options).await,
            Self::Test(test) => test.run(definition, options).await,
        }
    }
}

// This is not derived, because the program may have a command with one of these names. Clap
// refuses two, so ours are added last, when it is known which names are free.
impl Args for PreviewCommands {
    fn augment_args(program: Command) -> Command {
        program.defer(|program| {
            let program = add_if_free::<Plan>(program, "plan");
            let program = add_if_free::<Check>(program, "check");
            let program = add_if_free::<Import>(program, "import");
            add_if_free::<Test>(program, "test")
        })
    }

    fn augment_args_for_update(program: Command) -> Command {
        Self::augment_args(program)
    }
}

fn add_if_free<C: Args>(program: Command, name: &'static str) -> Command {
    if program.find_subcommand(name).is_some() {
        return program;
    }
    let marker = Arg::new(MARKER).long(MARKER).hide(true).default_value(name);
    // The program reads the variable itself. Here it would beat a flag given before the command.
    let command = C::augment_args(Command::new(name)).mut_arg("plugin_dir", |it| it.env(None));
    program.subcommand(command.arg(marker))
}

impl FromArgMatches for PreviewCommands {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ours = matches
            .subcommand()
            .filter(|(_, flags)| flags.ids().any(|id| id == MARKER));
        let chosen = match ours {
            Some(("plan", flags)) => Some(PreviewCommand::Plan(Plan::from_arg_matches(flags)?)),
            Some(("check", flags)) => Some(PreviewCommand::Check(Check::from_arg_matches(flags)?)),
            Some(("import", flags)) => Some(PreviewCommand::Import(Box::new(
                Import::from_arg_matches(flags)?,
            ))),
            Some(("test", flags)) => Some(PreviewCommand::Test(Box::new(Test::from_arg_matches(
                flags,
            )?))),
            _ => None,
        };
        Ok(Self { chosen })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        if let Some(chosen) = Self::from_arg_matches(matches)?.chosen {
            self.chosen = Some(chosen);
        }
        Ok(())
    }
}
