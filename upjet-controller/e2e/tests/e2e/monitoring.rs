//! Metrics, probes and logs, and the dashboard and alerts under a real Prometheus.

use std::{collections::BTreeSet, net::TcpListener, process::Command};

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, trust_policy, until};
use upjet_testkit::{Group, Moto, Process, Proxy, Signal, TIMEOUT, When, http_get, program};

use crate::{
    fleet::{scrape, wait_metric},
    provider,
};

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/monitoring");
const MANUAL: &str = include_str!("../../../../docs/operating.md");
const KINDS: &str =
    "resources: {aws_iam_role: {externalName: {argument: name}}, aws_vpc: {group: ec2, kind: VPC}}";

struct Prometheus {
    url: String,
    _process: Process,
}

impl Prometheus {
    /// Scrapes the rig's controller. It does not start if it finds fault with the alert rules.
    async fn start(rig: &Rig) -> Result<Self> {
        let target = rig.controller.address_of("/metrics").await?;
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [format!("{MONITORING}/alerts.yaml")],
            "scrape_configs": [{"job_name": "upjet", "static_configs": [{"targets": [target]}]}],
        });
        std::fs::write(rig.dir.path().join("prometheus.yml"), config.to_string())?;

        let mut command = Command::new(program(Group::Monitoring, "prometheus").await?);
        command.current_dir(&rig.dir).args([
            "--config.file=prometheus.yml",
            "--web.listen-address=127.0.0.1:0",
        ]);
        let process = Process::spawn(command)?;
        let listen = process.address_of("/-/ready").await?;
        Ok(Self {
            url: format!("http://{listen}/api/v1"),
            _process: process,
        })
    }

    async fn ask(&self, path: &str, query: &str) -> Result<Value> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let reply = http_get(&format!("{}/{path}?query={encoded}", self.url)).await?;
        assert_eq!(reply.status, 200, "{query}: {}", reply.body);
        Ok(serde_json::from_str::<Value>(&reply.body)?["data"].take())
    }

    async fn wait_for_data(&self, query: &str) -> Result {
        until(query, || async {
            Ok(self.ask("query", query).await?["result"][0].is_object())
        })
        .await
    }
}

/// The text under `key` in each object within `json`.
fn texts<'a>(json: &'a Value, key: &str) -> Vec<&'a str> {
    let members = json
        .as_object()
        .into_iter()
        .flat_map(|members| members.values());
    let within = members
        .chain(json.as_array().into_iter().flatten())
        .flat_map(|inner| texts(inner, key));
    json[key].as_str().into_iter().chain(within).collect()
}

/// The words of a query that have an underscore and are not functions.
fn metrics_in(query: &str) -> Vec<&str> {
    let is_separator = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
    let words = query
        .split_inclusive(is_separator)
        .filter(|word| word.contains('_') && !word.ends_with('('));
    words
        .map(|word| word.trim_end_matches(is_separator))
        .collect()
}

#[tokio::test]
async fn the_dashboard_the_alerts_and_the_manual_agree_with_a_real_scrape() -> Result {
    let proxy = Proxy::start(Moto::shared().await?).await?;
    let rig = provider("aws", KINDS)
        .credentials(proxy.provider_config())
        .start()
        .await?;
    let controller = &rig.controller;
    let prometheus = Prometheus::start(&rig).await?;
    let arguments = json!({"assumeRolePolicy": trust_policy(), "maxSessionDuration": 3600});
    rig.remove(
        &rig.settled(&rig.apply("iam/Role", "passing", arguments.clone()).await?)
            .await?,
    )
    .await?;
    let role = rig
        .settled(&rig.apply("iam/Role", "monitored", arguments).await?)
        .await?;
    let stuck = proxy.rewrite(When::action("GetRole"), |reply| {
        reply.replace(">3600<", ">7200<")
    });
    wait_metric(controller, "upjet_loop_guard_objects", 1).await?;

    let gvk = format!(
        "{{gvk=\"{}, Kind=Role\"}}",
        role["apiVersion"].as_str().unwrap()
    );
    for (series, value) in [
        (format!("crossplane_managed_resource_exists{gvk}"), 1),
        (format!("crossplane_managed_resource_ready{gvk}"), 1),
        (format!("crossplane_managed_resource_synced{gvk}"), 0),
        (
            format!("crossplane_managed_resource_first_time_to_reconcile_seconds_count{gvk}"),
            2,
        ),
        (
            format!("crossplane_managed_resource_first_time_to_readiness_seconds_count{gvk}"),
            2,
        ),
        (
            format!("crossplane_managed_resource_deletion_seconds_count{gvk}"),
            1,
        ),
        (format!("upjet_loop_guard_trips_total{gvk}"), 1),
        (
            "upjet_resource_ext_api_duration_count{operation=\"create\"}".into(),
            2,
        ),
        (
            "upjet_resource_external_api_calls_total{service=\"iam\",operation=\"delete\"}".into(),
            1,
        ),
        ("upjet_state_cache_entries".into(), 1),
    ] {
        wait_metric(controller, &series, value).await?;
    }
    let text = scrape(controller).await?;
    for absent in ["VPC", ".m.example.org", "monitored", "testkit"] {
        assert!(!text.contains(absent), "{absent} is in {text}");
    }
    let served: BTreeSet<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        .collect();
    let is_metric = |word: &&str| word.starts_with("upjet_") || word.starts_with("crossplane_");
    assert_eq!(
        served,
        MANUAL.split('`').filter(is_metric).collect(),
        "served, and documented"
    );

    let dashboard: Value = serde_json::from_str(&std::fs::read_to_string(format!(
        "{MONITORING}/dashboard.json"
    ))?)?;
    let rules = prometheus.ask("rules", "").await?;
    let panels = texts(&dashboard, "expr");
    let alerts = texts(&rules, "query");
    assert!(!panels.is_empty() && !alerts.is_empty());
    for panel in panels {
        prometheus
            .wait_for_data(
                &panel
                    .replace("$job", "upjet")
                    .replace("$__rate_interval", "5m"),
            )
            .await?;
    }
    for alert in alerts {
        prometheus.ask("query", alert).await?;
        let names = metrics_in(alert);
        assert!(!names.is_empty(), "{alert}");
        for name in names {
            prometheus.wait_for_data(name).await?;
        }
    }
    prometheus
        .wait_for_data(r#"ALERTS{alertname="UpjetUpdateLoop"}"#)
        .await?;

    stuck.release();
    wait_metric(controller, "upjet_loop_guard_objects", 0).await
}

#[tokio::test]
async fn probes_follow_the_life_of_the_process_and_every_log_line_is_json() -> Result {
    let rig = provider("time", "resources: {time_sleep: {}}")
        .flags(&["--log-format=json"])
        .start()
        .await?;
    let url = format!("http://{}", rig.controller.address_of("/readyz").await?);
    let status = async |path: &str| Result::Ok(http_get(&format!("{url}/{path}")).await?.status);
    assert_eq!(
        [
            status("healthz").await?,
            status("readyz").await?,
            status("metrics").await?
        ],
        [200, 200, 404]
    );

    rig.settled(
        &rig.apply("time/Sleep", "short", json!({"createDuration": "1ms"}))
            .await?,
    )
    .await?;
    let long = rig
        .apply("time/Sleep", "long", json!({"createDuration": "60m"}))
        .await?;
    rig.cluster.wait_condition(&long, "Ready", "False").await?;
    rig.begin_shutdown().await?;
    assert_eq!(
        status("healthz").await?,
        200,
        "a restart would lose the running create"
    );

    rig.stop(Signal::Kill).await?;
    let lines: Vec<Value> = rig
        .controller
        .output()
        .lines()
        .map(serde_json::from_str)
        .collect::<serde_json::Result<_>>()?;
    assert!(lines.iter().all(|line| {
        ["timestamp", "level", "message"]
            .iter()
            .all(|key| line[key].is_string())
    }));
    assert!(
        lines
            .iter()
            .any(|line| line["message"] == "created the external resource"
                && line["span"]["object_name"] == "short")
    );
    Ok(())
}

#[tokio::test]
async fn an_address_that_is_taken_ends_the_program_with_its_name() -> Result {
    let rig = provider("random", "resources: {random_pet: {}}")
        .start()
        .await?;
    let occupant = TcpListener::bind("127.0.0.1:0")?;
    let taken = occupant.local_addr()?.to_string();
    let mut command = rig.command("run");
    command
        .env("METRICS_BIND_ADDRESS", &taken)
        .env("HEALTH_PROBE_BIND_ADDRESS", "0");
    let second = Process::spawn(command)?;
    assert_eq!(second.wait(TIMEOUT).await?.code(), Some(1));
    assert!(
        second
            .output()
            .contains(&format!("error: cannot serve metrics on {taken}: ")),
        "{}",
        second.output()
    );
    Ok(())
}
