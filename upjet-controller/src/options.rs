//! The flags of a running provider.

use std::{path::PathBuf, time::Duration};

use clap::{Parser, ValueEnum, builder::RangedU64ValueParser};

/// How a provider runs. Parse it from the command line, or start from `Options::default()`.
#[derive(Clone, Debug, Parser)]
#[non_exhaustive]
pub struct Options {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The folder with Terraform plugins, laid out as a filesystem mirror
    #[arg(long, env = "UPJET_PLUGIN_DIR", value_name = "DIR")]
    pub plugin_dir: Option<PathBuf>,

    /// The namespace for Leases and the state of cluster-scoped objects [default: the kubeconfig's]
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: Option<String>,

    /// Install or update the CRDs before starting
    #[arg(long)]
    pub install_crds: bool,

    /// How often each resource is checked for drift
    #[arg(long, default_value = "10m", value_parser = positive_duration, value_name = "DURATION")]
    pub poll: Duration,

    /// Reconciles started per second, for each provider config; bursts may be ten times as many
    #[arg(long, default_value_t = 100, value_parser = positive_count(), value_name = "N")]
    pub max_reconcile_rate: usize,

    /// Reconciles that run at once, for each provider config
    #[arg(long, default_value_t = 10, value_parser = positive_count(), value_name = "N")]
    pub max_concurrent_reconciles: usize,

    /// Async creates, updates and deletes that run at once, for each provider config
    #[arg(long, default_value_t = 256, value_parser = positive_count(), value_name = "N")]
    pub max_concurrent_operations: usize,

    /// How long a shutdown waits for running operations before it interrupts them and saves what they return
    #[arg(long, default_value = "1h", value_parser = positive_duration, value_name = "DURATION")]
    pub shutdown_grace: Duration,

    /// Accept any namespaced ProviderConfig. Its author can then use this pod's files and identity
    #[arg(long)]
    pub trust_namespaced_configs: bool,

    /// Plugin processes that run at once; each serves one provider config
    #[arg(long, default_value_t = 16, value_parser = positive_count(), value_name = "N")]
    pub max_plugins: usize,

    /// Replace a plugin process whose memory has grown by this many MiB
    #[arg(long, default_value_t = 256, value_name = "MIB")]
    pub plugin_memory_limit_mib: u64,

    /// An environment variable to pass on to plugins; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub plugin_env: Vec<String>,

    /// Where to serve /metrics; 0 turns it off [default: :8080]
    #[arg(long, env = "METRICS_BIND_ADDRESS", value_name = "ADDRESS")]
    pub metrics_bind_address: Option<String>,

    /// Where to serve /healthz and /readyz; 0 turns it off [default: :8081]
    #[arg(long, env = "HEALTH_PROBE_BIND_ADDRESS", value_name = "ADDRESS")]
    pub health_probe_bind_addr: Option<String>,

    /// The port of the webhook server, which runs only if a kind needs it
    #[arg(long, env = "WEBHOOK_PORT", default_value_t = 9443, value_name = "PORT")]
    pub webhook_port: u16,

    /// The https:// URL of the webhook server, for --install-crds outside the cluster [default: the provider's Service]
    #[arg(long, value_name = "URL")]
    pub webhook_url: Option<String>,

    /// The folder with the webhook server's tls.crt and tls.key; empty turns webhooks off [default: /tls/server]
    #[arg(long, env = "CERTS_DIR", value_name = "DIR")]
    pub certs_dir: Option<String>,

    /// Log each reconcile
    #[arg(long, short)]
    pub debug: bool,

    /// The form of log lines
    #[arg(long, value_enum, default_value_t)]
    pub log_format: LogFormat,
}

/// The form of log lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
#[non_exhaustive]
pub enum LogFormat {
    /// For people.
    #[default]
    Text,
    /// One JSON object a line.
    Json,
}

impl Default for Options {
    /// The flags' defaults, whatever the environment says.
    fn default() -> Self {
        let command = <Self as clap::CommandFactory>::command().mut_args(|argument| argument.env(None));
        <Self as clap::FromArgMatches>::from_arg_matches(&command.get_matches_from(["provider"]))
            .expect("the defaults are valid")
    }
}

fn positive_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

/// Parses a duration such as `90s` or `1h30m`, between a millisecond and a year.
pub(crate) fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_millis(1)..=Duration::from_hours(366 * 24);
    range.contains(&duration).then_some(duration).ok_or_else(|| "must be between 1ms and a year".into())
}
