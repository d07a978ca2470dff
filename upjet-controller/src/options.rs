//! The flags of a running provider.

use std::{path::PathBuf, time::Duration};

use clap::{
    Arg, ArgAction, Args, Parser, ValueEnum,
    builder::{BoolishValueParser, RangedU64ValueParser},
};
use tracing::level_filters::LevelFilter;
use upjet_core::managed::{Policies, Spec};

/// How a provider runs. Parse it from the command line, or start from `Options::default()`.
///
/// Later releases add flags, but never `--config` or one that starts with `--x-`. Those are safe
/// names for yours.
#[derive(Clone, Debug, Parser)]
#[non_exhaustive]
pub struct Options {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The folder with Terraform plugins, laid out as a filesystem mirror
    #[arg(long, env = "UPJET_PLUGIN_DIR", value_name = "DIR")]
    pub plugin_dir: Option<PathBuf>,

    /// The Terraform provider's documentation, for the descriptions that its schema lacks
    #[arg(long, value_name = "DIR")]
    pub docs: Option<PathBuf>,

    /// The namespace for Leases and the state of cluster-scoped objects [default: the kubeconfig's]
    #[arg(long, env = "POD_NAMESPACE")]
    pub namespace: Option<String>,

    /// Install or update the CRDs before starting
    #[arg(long)]
    pub install_crds: bool,

    /// How often each resource is checked for drift
    #[arg(long, env = "PROVIDER_POLL", default_value = "10m", value_parser = positive_duration, value_name = "DURATION")]
    pub poll: Duration,

    /// Reconciles started per second, for each provider config; bursts may be ten times as many
    #[arg(long, env = "PROVIDER_MAX_RECONCILE_RATE")]
    #[arg(default_value_t = 100, value_parser = positive_count(), value_name = "N")]
    pub max_reconcile_rate: usize,

    /// Reconciles that run at once, for each provider config
    #[arg(long, default_value_t = 10, value_parser = positive_count(), value_name = "N")]
    pub max_concurrent_reconciles: usize,

    /// Async creates, updates and deletes that run at once, for each provider config
    #[arg(long, default_value_t = 256, value_parser = positive_count(), value_name = "N")]
    pub max_concurrent_operations: usize,

    /// How long a shutdown waits for running operations before it interrupts them and saves what
    /// they return
    #[arg(long, env = "UPJET_SHUTDOWN_GRACE")]
    #[arg(default_value = "1h", value_parser = positive_duration, value_name = "DURATION")]
    pub shutdown_grace: Duration,

    /// Work only while holding the provider's Lease, so that other replicas can stand by
    #[arg(long, short, env = "LEADER_ELECTION", switch = false)]
    pub leader_election: bool,

    /// Divide the objects among all replicas with this flag; it overrides --leader-election
    #[arg(long, env = "UPJET_SHARDING", switch = false)]
    pub sharding: bool,

    /// How long a silent replica keeps its Lease
    #[arg(long, default_value = "60s", value_parser = lease_duration, value_name = "DURATION")]
    pub lease_duration: Duration,

    /// Honour spec.managementPolicies and spec.initProvider
    #[arg(long, env = "ENABLE_MANAGEMENT_POLICIES", switch = true)]
    pub enable_management_policies: bool,

    /// Accept any namespaced ProviderConfig. Its author can then use this pod's files and identity
    #[arg(long)]
    pub trust_namespaced_configs: bool,

    /// Plugin processes that run at once; each serves one provider config
    #[arg(long, default_value_t = 16, value_parser = positive_count(), value_name = "N")]
    pub max_plugins: usize,

    /// How long a plugin process takes new calls. Keep it below the lifetime of the plugin's login
    #[arg(long, default_value = "10m", value_parser = positive_duration, value_name = "DURATION")]
    pub plugin_max_age: Duration,

    /// Show the plugin's own log from this level up: off, error, warn, info, debug or trace. Known
    /// secrets are removed, but it can hold others
    #[arg(long, default_value = "off", value_name = "LEVEL")]
    pub plugin_log: LevelFilter,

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
    #[arg(
        long,
        env = "WEBHOOK_PORT",
        default_value_t = 9443,
        value_name = "PORT"
    )]
    pub webhook_port: u16,

    /// The https:// URL of the webhook server, for --install-crds outside the cluster [default: the
    /// provider's Service]
    #[arg(long, value_name = "URL")]
    pub webhook_url: Option<String>,

    /// The folder with the webhook server's tls.crt and tls.key; empty turns webhooks off [default:
    /// /tls/server]
    #[arg(long, env = "CERTS_DIR", value_name = "DIR")]
    pub certs_dir: Option<String>,

    /// Log each reconcile
    #[arg(long, short, env = "PROVIDER_DEBUG", switch = false)]
    pub debug: bool,

    /// The form of log lines
    #[arg(long, value_enum, default_value_t)]
    pub log_format: LogFormat,

    /// The image that `upjet package` makes sets this.
    #[arg(long = "packaged", hide = true, env = "UPJET_PACKAGED", switch = false)]
    pub(crate) is_packaged: bool,

    #[command(flatten)]
    pub(crate) go: GoFlags,
}

// The other flags of a Go provider, so that its Deployment starts this one unchanged. A doc comment
// here would become the program's description.
#[derive(Clone, Debug, Args)]
pub(crate) struct GoFlags {
    #[arg(long, hide = true)]
    no_leader_election: bool,
    #[arg(long, hide = true)]
    no_enable_management_policies: bool,
    #[arg(long, hide = true, env = "TLS_SERVER_CERTS_DIR")]
    tls_server_certs_dir: Option<String>,
    #[arg(long, hide = true, env = "WEBHOOK_TLS_CERT_DIR")]
    webhook_tls_cert_dir: Option<String>,

    #[arg(long, hide = true, env = "ENABLE_CHANGE_LOGS", switch = false)]
    enable_changelogs: bool,
    #[arg(
        id = "skip_default_tags",
        long = "skip-default-tags",
        hide = true,
        env = "PROVIDER_SKIP_DEFAULT_TAGS",
        switch = false
    )]
    skip_default_tags: bool,
    #[arg(long, hide = true, env = "ENABLE_SECRET_CACHE", switch = true)]
    enable_secret_cache: bool,
    #[arg(long = "no-debug", hide = true, action = ArgAction::Count)]
    #[arg(aliases = ["no-enable-changelogs", "no-enable-secret-cache", "no-skip-default-tags"])]
    idle_switches: u8,
    #[arg(long = "sync", short = 's', hide = true)]
    #[arg(aliases = ["poll-state-metric", "changelogs-socket-path", "provider-ttl", "terraform-native-provider-path"])]
    #[arg(aliases = ["terraform-version", "terraform-provider-source", "terraform-provider-version"])]
    idle_settings: Vec<String>,
}

/// A boolean as Go programs take it: `--flag`, or `--flag=false`.
trait Switch {
    fn switch(self, default: bool) -> Self;
}

impl Switch for Arg {
    fn switch(self, default: bool) -> Self {
        let flag = self
            .action(ArgAction::Set)
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true");
        flag.value_parser(BoolishValueParser::new())
            .default_value(if default { "true" } else { "false" })
            .value_name("BOOL")
            .hide_possible_values(true)
    }
}

impl Options {
    /// The folder with the webhook server's certificate, or `None` if webhooks are turned off.
    pub fn webhook_certs_dir(&self) -> Option<PathBuf> {
        let fallbacks = [&self.go.tls_server_certs_dir, &self.go.webhook_tls_cert_dir];
        let named = self
            .certs_dir
            .as_ref()
            .or(fallbacks.into_iter().flatten().find(|dir| !dir.is_empty()));
        Some(named.map_or("/tls/server", String::as_str))
            .filter(|dir| !dir.is_empty())
            .map(PathBuf::from)
    }

    pub(crate) fn elects_leader(&self) -> bool {
        self.leader_election && !self.go.no_leader_election
    }

    /// The policies of `spec`. With the feature off, any but the default are refused and
    /// `initProvider` is dropped.
    pub(crate) fn policies_of(&self, spec: &mut Spec) -> upjet_core::Result<Policies> {
        if !self.honours_policies() {
            spec.init_provider = serde_json::Value::Null;
            if let Some(names) = spec
                .management_policies
                .as_deref()
                .filter(|names| *names != ["*"])
            {
                return Err(upjet_core::Error::new(format!(
                    "`spec.managementPolicies` is set to a non-default value but the feature is not enabled: [{}]",
                    names.join(" ")
                )));
            }
        }
        Policies::of(spec)
    }

    fn honours_policies(&self) -> bool {
        self.enable_management_policies && !self.go.no_enable_management_policies
    }

    /// Whether `--skip-default-tags` was passed, for a provider that honors it. One that does not
    /// ask gets a warning.
    ///
    /// The flag is hidden from `--help`. Its clap ID, for showing it, is `skip_default_tags`.
    pub fn take_skip_default_tags(&mut self) -> bool {
        std::mem::take(&mut self.go.skip_default_tags)
    }

    /// A warning for each feature of Go providers that was asked for and that this one lacks.
    pub(crate) fn unsupported(&self) -> impl Iterator<Item = &'static str> {
        let features = [
            (
                self.go.enable_changelogs,
                "--enable-changelogs has no effect: changes are recorded as events",
            ),
            (
                self.go.skip_default_tags,
                "--skip-default-tags has no effect: the provider's definition sets tags",
            ),
            (
                !self.go.enable_secret_cache,
                "--enable-secret-cache=false has no effect: only Secrets in use are kept",
            ),
        ];
        features
            .into_iter()
            .filter_map(|(asked, warning)| asked.then_some(warning))
    }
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
        let command =
            <Self as clap::CommandFactory>::command().mut_args(|argument| argument.env(None));
        <Self as clap::FromArgMatches>::from_arg_matches(&command.get_matches_from(["provider"]))
            .expect("the defaults are valid")
    }
}

fn positive_count() -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=1_000_000)
}

/// Parses a duration such as `90s` or `1h30m`, between a millisecond and a year.
fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    let range = Duration::from_millis(1)..=Duration::from_hours(366 * 24);
    if !range.contains(&duration) {
        return Err("must be between 1ms and a year".into());
    }
    Ok(duration)
}

/// A Lease states its duration in whole seconds.
fn lease_duration(text: &str) -> Result<Duration, String> {
    let duration = positive_duration(text)?;
    if duration.subsec_nanos() != 0 {
        return Err("must be a whole number of seconds".into());
    }
    Ok(duration)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(flags: &str) -> Result<Options, clap::Error> {
        Options::try_parse_from(["provider"].into_iter().chain(flags.split_whitespace()))
    }

    #[test]
    fn takes_every_flag_of_a_go_provider() {
        let options = parse(
            "-d -s 1h --poll 1m0s --poll-state-metric=5s -l --max-reconcile-rate=7 --enable-management-policies \
             --webhook-port 9000 --metrics-bind-address=:1 --health-probe-bind-addr=:2 --certs-dir=/certs \
             --enable-changelogs --changelogs-socket-path=/socket --enable-secret-cache --no-skip-default-tags \
             --terraform-version=1.5.7 --terraform-provider-source=hashicorp/aws --terraform-provider-version=6.0.0 \
             --provider-ttl=100 --terraform-native-provider-path=/plugin",
        )
        .unwrap();
        assert!(options.debug && options.elects_leader() && options.honours_policies());
        assert_eq!(
            (options.poll.as_secs(), options.max_reconcile_rate),
            (60, 7)
        );
        assert_eq!(options.unsupported().count(), 1, "change logs");
    }

    #[test]
    fn switches_turn_off_in_both_spellings() {
        for flags in [
            "--leader-election=false --enable-management-policies=false",
            "-l --no-leader-election --no-enable-management-policies",
        ] {
            let options = parse(flags).unwrap();
            assert!(
                !options.elects_leader() && !options.honours_policies(),
                "{flags}"
            );
        }
    }

    #[test]
    fn the_certificate_folder_has_fallbacks_and_an_empty_flag_turns_webhooks_off() {
        for (flags, dir) in [
            ("", Some("/tls/server")),
            (
                "--webhook-tls-cert-dir=/old --tls-server-certs-dir=",
                Some("/old"),
            ),
            (
                "--webhook-tls-cert-dir=/old --tls-server-certs-dir=/new",
                Some("/new"),
            ),
            ("--certs-dir= --tls-server-certs-dir=/new", None),
        ] {
            assert_eq!(
                parse(flags).unwrap().webhook_certs_dir(),
                dir.map(PathBuf::from),
                "{flags}"
            );
        }
    }

    #[test]
    fn without_management_policies_only_the_default_is_served() {
        let options = parse("--enable-management-policies=false").unwrap();
        for (names, served) in [(&["*"][..], true), (&["Observe"], false), (&[], false)] {
            let spec =
                serde_json::json!({"managementPolicies": names, "initProvider": {"size": 1}});
            let mut spec: Spec = serde_json::from_value(spec).unwrap();
            assert_eq!(options.policies_of(&mut spec).is_ok(), served, "{names:?}");
            assert!(spec.init_provider.is_null());
        }
    }

    #[test]
    fn a_lease_lasts_whole_seconds() {
        assert!(
            parse("--lease-duration=1500ms")
                .unwrap_err()
                .to_string()
                .contains("whole number of seconds")
        );
    }
}
