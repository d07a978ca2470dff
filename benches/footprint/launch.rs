//! Starting the controller of each part.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Instant,
};

use tempfile::TempDir;
use upjet::{Definition, Json, Options, json, terraform::schema_file_of};
use upjet_testkit::{Cluster, Process};

use crate::support::{self, OWN_PORTS, Result, WAIT_LIMIT, aws, network::Network, pace::Pace};

/// Holds the path of a `provider.yaml` that the controller is to serve.
const DEFINITION: &str = "UPJET_BENCH_DEFINITION";
/// Set for a controller of native networks.
const NATIVE: &str = "UPJET_BENCH_NATIVE";

/// A provider that a `provider.yaml` describes.
pub(crate) struct Described {
    directory: TempDir,
    plugins: String,
    cli: Option<PathBuf>,
}

/// What the function that started this process asked for.
pub(crate) fn definition_of_this_process() -> Result<Definition> {
    Ok(if env::args().any(|flag| flag == "--from-state") {
        Definition::from_file("provider.yaml")?
    } else if let Some(file) = env::var_os(DEFINITION) {
        Definition::from_file(file)?
    } else if env::var_os(NATIVE).is_some() {
        networks()
    } else {
        aws::roles()
    })
}

pub(crate) fn networks() -> Definition {
    Definition::new("provider-peer", "peer.example.org").native::<Network>()
}

pub(crate) fn start_networks(cluster: &Cluster, pace: Pace, flags: &[&str]) -> Result<Process> {
    let mut command = support::controller_command(&env::current_exe()?, cluster);
    command.env(NATIVE, "1");
    command.args(OWN_PORTS).args(pace.flags()).args(flags);
    Ok(Process::spawn(command)?)
}

/// Starts a controller of aws roles with the default flags, but for `flags`.
pub(crate) fn start_roles(cluster: &Cluster, options: &Options, flags: &[&str]) -> Result<Process> {
    support::controller(cluster, &[flags, &[&plugin_flag(options)?]].concat())
}

/// [`Process::wait_ready`] with the time that thousands of CRDs or objects can take.
pub(crate) async fn wait_ready(controller: &Process) -> Result {
    let began = Instant::now();
    while let Err(error) = controller.wait_ready().await {
        controller.check_running()?;
        if began.elapsed() > WAIT_LIMIT {
            return Err(error.into());
        }
    }
    Ok(())
}

fn plugin_flag(options: &Options) -> Result<String> {
    let dir = options.plugin_dir.as_ref().ok_or("no plugins")?;
    Ok(format!("--plugin-dir={}", dir.display()))
}

impl Described {
    /// `cli` is the `upjet` program that is to serve it, if not this benchmark.
    pub(crate) fn new(description: &Json, options: &Options, cli: Option<&Path>) -> Result<Self> {
        let described = Self {
            directory: TempDir::new()?,
            plugins: plugin_flag(options)?,
            cli: cli.map(Path::to_owned),
        };
        fs::write(described.file(), upjet::yaml::to_string(&[description])?)?;
        Ok(described)
    }

    pub(crate) fn definition(&self) -> Result<Definition> {
        Ok(Definition::from_file(self.file())?)
    }

    /// Gives the plugin its stored schemas, as a package does.
    pub(crate) async fn store_schemas(&self, options: &Options) -> Result {
        let definition = self.definition()?;
        let source = definition.plugin_source().ok_or("no plugin")?;
        let binary = self.directory.path().join("terraform-provider-packed");
        std::os::unix::fs::symlink(source.locate(options)?, &binary)?;
        let schemas = source.open(options)?.schema_file().await?;
        fs::write(schema_file_of(&binary), schemas)?;
        let mut documents: Vec<Json> = upjet::yaml::read(&self.file(), 200)?;
        documents[0]["terraform"] = json!({"path": binary});
        Ok(fs::write(self.file(), upjet::yaml::to_string(&documents)?)?)
    }

    pub(crate) fn start(&self, cluster: &Cluster, flags: &[String]) -> Result<Process> {
        let mut command = match &self.cli {
            Some(cli) => {
                let mut run = Command::new(cli);
                run.args(["run", "--config"]).arg(self.file());
                run.arg("--kubeconfig").arg(cluster.controller_kubeconfig());
                run
            }
            None => support::controller_command(&env::current_exe()?, cluster),
        };
        command.env(DEFINITION, self.file());
        command.arg(&self.plugins).args(OWN_PORTS).args(flags);
        Ok(Process::spawn(command)?)
    }

    fn file(&self) -> PathBuf {
        self.directory.path().join("provider.yaml")
    }
}
