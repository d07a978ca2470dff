//! The manifests that run a provider without Crossplane.

use serde_json::{Value as Json, json};
use upjet_core::Catalog;

use crate::{
    DEFAULT_NAMESPACE, Endpoint,
    openapi::Build,
    rbac,
    webhooks::{WEBHOOK_PORT, service_name},
};

const RBAC: &str = "rbac.authorization.k8s.io";
const CERTS_DIR: &str = "/tls/server";
/// The user that Crossplane runs providers as, so that one image suits both.
const USER: u32 = 2000;
/// A create that is killed loses its ID, so this outlasts the default `--shutdown-grace`. An idle controller exits at once.
const GRACE_SECONDS: u32 = 65 * 60;

/// How a provider is run in a cluster.
#[derive(Clone, Debug)]
pub struct Installation<'a> {
    catalog: &'a Catalog,
    namespace: String,
    replicas: u16,
    ca_bundle: Option<Vec<u8>>,
}

impl<'a> Installation<'a> {
    /// One replica in [`DEFAULT_NAMESPACE`]. If it has webhooks, cert-manager issues their certificate.
    pub fn new(catalog: &'a Catalog) -> Self {
        Self {
            catalog,
            namespace: DEFAULT_NAMESPACE.into(),
            replicas: 1,
            ca_bundle: None,
        }
    }

    /// Runs it in this namespace.
    #[must_use]
    pub fn namespace(self, namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    /// Runs this many replicas, which elect a leader.
    #[must_use]
    pub fn replicas(self, replicas: u16) -> Self {
        Self { replicas, ..self }
    }

    /// Webhooks use your own certificate, issued by this CA, in place of one from cert-manager.
    #[must_use]
    pub fn ca_bundle(self, pem: &[u8]) -> Self {
        Self {
            ca_bundle: Some(pem.into()),
            ..self
        }
    }

    /// Where the API server will reach its webhooks.
    pub fn endpoint(&self) -> Endpoint {
        let endpoint = Endpoint::service(self.catalog, &self.namespace);
        match &self.ca_bundle {
            Some(pem) => endpoint.ca_bundle(pem),
            None => endpoint.cert_manager(),
        }
    }

    /// The ServiceAccount, its roles and the Deployment; and what webhooks need, if a kind has any.
    ///
    /// The entry point of `image` must be the controller.
    pub fn manifests(&self, image: &str) -> Vec<Json> {
        let mut manifests = vec![self.object("v1", "ServiceAccount")];
        manifests.extend(self.grant("ClusterRole", rbac::cluster_rules(self.catalog)));
        manifests.extend(self.grant("Role", rbac::namespace_rules()));
        manifests.push(self.deployment(image));
        if self.has_webhooks() {
            manifests.extend(
                self.ca_bundle
                    .is_none()
                    .then(|| self.certificate())
                    .into_iter()
                    .flatten(),
            );
            manifests.push(self.service());
            manifests.extend(self.endpoint().admission(self.catalog));
        }
        manifests
    }

    fn has_webhooks(&self) -> bool {
        self.catalog
            .scoped_kinds()
            .any(|(kind, _)| kind.needs_webhook())
    }

    fn name(&self) -> String {
        service_name(self.catalog)
    }

    fn tls_secret(&self) -> String {
        format!("{}-tls", self.name())
    }

    fn labels(&self) -> Json {
        json!({"app.kubernetes.io/name": self.name()})
    }

    fn object(&self, api_version: &str, kind: &str) -> Json {
        let mut metadata = json!({"name": self.name(), "labels": self.labels()});
        if !kind.starts_with("Cluster") {
            metadata["namespace"] = self.namespace.as_str().into();
        }
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
    }

    fn grant(&self, role: &str, rules: Vec<Json>) -> [Json; 2] {
        let api_version = format!("{RBAC}/v1");
        let binding = self
            .object(&api_version, &format!("{role}Binding"))
            .with("roleRef", json!({"apiGroup": RBAC, "kind": role, "name": self.name()}))
            .with("subjects", json!([{"kind": "ServiceAccount", "namespace": self.namespace, "name": self.name()}]));
        [
            self.object(&api_version, role).with("rules", rules),
            binding,
        ]
    }

    fn deployment(&self, image: &str) -> Json {
        let tls = self
            .has_webhooks()
            .then(|| json!({"name": "tls", "secret": {"secretName": self.tls_secret()}}));
        let pod = json!({
            "serviceAccountName": self.name(),
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "containers": [self.container(image)],
            "volumes": and(vec![json!({"name": "tmp", "emptyDir": {}})], tls),
        });
        let scrape = json!({"prometheus.io/scrape": "true", "prometheus.io/port": "8080", "prometheus.io/path": "/metrics"});
        let spec = json!({
            "replicas": self.replicas,
            "selector": {"matchLabels": self.labels()},
            "template": {"metadata": {"labels": self.labels(), "annotations": scrape}, "spec": pod},
        });
        self.object("apps/v1", "Deployment").with("spec", spec)
    }

    fn container(&self, image: &str) -> Json {
        let port = |name: &str, number: u16| json!({"name": name, "containerPort": number});
        let probe =
            |path: &str| json!({"httpGet": {"path": path, "port": "probes"}, "timeoutSeconds": 5});
        let webhook = self.has_webhooks().then(|| port("webhook", WEBHOOK_PORT));
        let tls = self
            .has_webhooks()
            .then(|| json!({"name": "tls", "mountPath": CERTS_DIR, "readOnly": true}));
        json!({
            "name": "provider",
            "image": image,
            // Even one replica overlaps with its successor during a rollout or an eviction.
            "args": ["--leader-election", format!("--namespace={}", self.namespace)],
            "ports": and(vec![port("metrics", 8080), port("probes", 8081)], webhook),
            // A large plugin takes a while to hand over its schemas.
            "startupProbe": probe("/healthz").with("periodSeconds", 2).with("failureThreshold", 150),
            "livenessProbe": probe("/healthz"),
            "readinessProbe": probe("/readyz"),
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
                "readOnlyRootFilesystem": true,
            },
            // Plugins put their sockets in /tmp.
            "volumeMounts": and(vec![json!({"name": "tmp", "mountPath": "/tmp"})], tls),
        })
    }

    fn service(&self) -> Json {
        let spec = json!({
            "selector": self.labels(),
            "ports": [{"name": "webhook", "port": WEBHOOK_PORT, "targetPort": "webhook"}],
            // A controller lists its objects to become ready, and that can take a conversion.
            "publishNotReadyAddresses": true,
        });
        self.object("v1", "Service").with("spec", spec)
    }

    fn certificate(&self) -> [Json; 2] {
        let spec = json!({
            "dnsNames": [format!("{}.{}.svc", self.name(), self.namespace)],
            "issuerRef": {"kind": "Issuer", "name": self.name()},
            "secretName": self.tls_secret(),
        });
        [
            self.object("cert-manager.io/v1", "Issuer")
                .with("spec", json!({"selfSigned": {}})),
            self.object("cert-manager.io/v1", "Certificate")
                .with("spec", spec),
        ]
    }
}

fn and(mut items: Vec<Json>, more: Option<Json>) -> Vec<Json> {
    items.extend(more);
    items
}
