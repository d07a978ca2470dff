//! The pod that runs a provider's controller. It meets the restricted Pod Security Standard.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        Capabilities, Container, ContainerPort, EmptyDirVolumeSource, EnvVar, HTTPGetAction,
        PodSecurityContext, PodSpec, Probe, ResourceRequirements, SeccompProfile,
        SecretVolumeSource, SecurityContext, Volume, VolumeMount,
    },
    apimachinery::pkg::{api::resource::Quantity, util::intstr::IntOrString},
};

use crate::{strings, webhooks::WEBHOOK_PORT};

const METRICS_PORT: i32 = 8080;
const PROBES_PORT: i32 = 8081;
const CERTS_DIR: &str = "/tls/server";
/// The user that Crossplane runs providers as, so that one image works with and without Crossplane.
const USER: i64 = 2000;
/// Longer than the `--shutdown-grace`, because a create that is killed loses the ID of its
/// resource. An idle controller exits at once.
const GRACE_SECONDS: i64 = 65 * 60;

/// The environment of an image that is also a package. Crossplane runs it with no arguments and
/// kills it 30 seconds after asking it to stop, so operations are interrupted in time to store the
/// IDs that they have.
pub const IMAGE_ENVIRONMENT: [&str; 3] = [
    "LEADER_ELECTION=true",
    "UPJET_PACKAGED=true",
    "UPJET_SHUTDOWN_GRACE=24s",
];

/// The annotations that tell Prometheus where the metrics are.
pub(crate) fn scrape_annotations() -> BTreeMap<String, String> {
    BTreeMap::from([
        ("prometheus.io/scrape".into(), "true".into()),
        ("prometheus.io/port".into(), METRICS_PORT.to_string()),
        ("prometheus.io/path".into(), "/metrics".into()),
    ])
}

/// The pod's spec. `tls_secret` names the webhook certificate, if the provider serves webhooks.
pub(crate) fn spec(
    image: &str,
    namespace: &str,
    service_account: String,
    tls_secret: Option<String>,
) -> PodSpec {
    let container = container(image, namespace, tls_secret.is_some());
    let mut volumes = vec![Volume {
        name: "tmp".into(),
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Default::default()
    }];
    if let Some(name) = tls_secret {
        let secret = SecretVolumeSource {
            secret_name: Some(name),
            ..Default::default()
        };
        volumes.push(Volume {
            name: "tls".into(),
            secret: Some(secret),
            ..Default::default()
        });
    }
    PodSpec {
        service_account_name: Some(service_account),
        termination_grace_period_seconds: Some(GRACE_SECONDS),
        security_context: Some(pod_security()),
        containers: vec![container],
        volumes: Some(volumes),
        ..Default::default()
    }
}

/// What a `DeploymentRuntimeConfig` changes in the pod that Crossplane makes.
pub(crate) fn runtime_spec(has_webhooks: bool) -> PodSpec {
    let mut container = long_running_container("package-runtime");
    container.ports = Some(vec![port("probes", PROBES_PORT)]);
    // Crossplane's Service leads only to ready pods, and listing can need the conversion webhook.
    container.readiness_probe.take_if(|_| has_webhooks);
    PodSpec {
        termination_grace_period_seconds: Some(GRACE_SECONDS),
        containers: vec![container],
        ..Default::default()
    }
}

/// A probed container that uses the pod's long grace period.
fn long_running_container(name: &str) -> Container {
    let grace = EnvVar {
        name: "UPJET_SHUTDOWN_GRACE".into(),
        value: Some("1h".into()),
        ..Default::default()
    };
    Container {
        name: name.into(),
        env: Some(vec![grace]),
        // A large plugin takes a while to hand over its schemas.
        startup_probe: Some(Probe {
            period_seconds: Some(2),
            failure_threshold: Some(150),
            ..probe("/healthz")
        }),
        liveness_probe: Some(probe("/healthz")),
        readiness_probe: Some(probe("/readyz")),
        ..Default::default()
    }
}

fn container(image: &str, namespace: &str, has_webhooks: bool) -> Container {
    let mut ports = vec![port("metrics", METRICS_PORT), port("probes", PROBES_PORT)];
    // Plugins put their sockets in /tmp.
    let mut mounts = vec![mount("tmp", "/tmp")];
    if has_webhooks {
        ports.push(port("webhook", WEBHOOK_PORT));
        mounts.push(VolumeMount {
            read_only: Some(true),
            ..mount("tls", CERTS_DIR)
        });
    }
    let requests = BTreeMap::from([
        ("cpu".into(), Quantity("100m".into())),
        ("memory".into(), Quantity("128Mi".into())),
    ]);
    Container {
        image: Some(image.into()),
        // Even one replica overlaps with its successor during a rollout or an eviction.
        args: Some(vec![
            "--leader-election".into(),
            format!("--namespace={namespace}"),
        ]),
        ports: Some(ports),
        resources: Some(ResourceRequirements {
            requests: Some(requests),
            ..Default::default()
        }),
        security_context: Some(container_security()),
        volume_mounts: Some(mounts),
        ..long_running_container("provider")
    }
}

fn pod_security() -> PodSecurityContext {
    PodSecurityContext {
        run_as_non_root: Some(true),
        run_as_user: Some(USER),
        run_as_group: Some(USER),
        seccomp_profile: Some(SeccompProfile {
            type_: "RuntimeDefault".into(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

fn container_security() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        capabilities: Some(Capabilities {
            drop: Some(strings(&["ALL"])),
            ..Default::default()
        }),
        read_only_root_filesystem: Some(true),
        ..Default::default()
    }
}

fn port(name: &str, number: i32) -> ContainerPort {
    ContainerPort {
        name: Some(name.into()),
        container_port: number,
        ..Default::default()
    }
}

fn mount(volume: &str, path: &str) -> VolumeMount {
    VolumeMount {
        name: volume.into(),
        mount_path: path.into(),
        ..Default::default()
    }
}

fn probe(path: &str) -> Probe {
    let request = HTTPGetAction {
        path: Some(path.into()),
        port: IntOrString::String("probes".into()),
        ..Default::default()
    };
    Probe {
        http_get: Some(request),
        timeout_seconds: Some(5),
        ..Default::default()
    }
}
