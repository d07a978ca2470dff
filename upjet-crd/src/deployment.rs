//! The manifests that run a provider, with or without Crossplane.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        core::v1::{PodTemplateSpec, Service, ServiceAccount, ServicePort, ServiceSpec},
        rbac::v1::{ClusterRole, ClusterRoleBinding, Role, RoleBinding, RoleRef, Subject},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use serde_json::{Value as Json, json};
use upjet_core::Catalog;

use crate::{
    DEFAULT_NAMESPACE, Endpoint, pod, rbac, to_json,
    webhooks::{WEBHOOK_PORT, service_name},
};

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// How a provider is run in a cluster.
#[derive(Clone, Debug)]
pub struct Installation<'a> {
    catalog: &'a Catalog,
    namespace: String,
    replicas: u16,
    ca_bundle: Option<Vec<u8>>,
}

impl<'a> Installation<'a> {
    /// One replica in [`DEFAULT_NAMESPACE`]. If it has webhooks, cert-manager issues their
    /// certificate.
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
        let mut manifests = vec![
            to_json(self.service_account()),
            to_json(self.cluster_role()),
            to_json(self.cluster_role_binding()),
            to_json(self.role()),
            to_json(self.role_binding()),
            to_json(self.deployment(image)),
        ];
        if self.has_webhooks() {
            if self.ca_bundle.is_none() {
                manifests.push(self.issuer());
                manifests.push(self.certificate());
            }
            manifests.push(to_json(self.service()));
            manifests.extend(self.endpoint().admission(self.catalog));
        }
        manifests
    }

    /// What makes upgrades safe under Crossplane: a `DeploymentRuntimeConfig` that gives the pod
    /// time to stop and a ServiceAccount with a fixed name, and that account's own rights.
    pub fn runtime_config(&self) -> Vec<Json> {
        let pod = pod::runtime_spec(self.has_webhooks());
        let config = json!({
            "apiVersion": "pkg.crossplane.io/v1beta1",
            "kind": "DeploymentRuntimeConfig",
            "metadata": self.cluster_metadata(),
            "spec": {
                "serviceAccountTemplate": {"metadata": {"name": self.name()}},
                "deploymentTemplate": {"spec": {"selector": {}, "template": {"spec": pod}}},
            },
        });
        let cluster_role = ClusterRole {
            rules: Some(rbac::lasting_rules(self.catalog)),
            ..self.cluster_role()
        };
        vec![
            to_json(cluster_role),
            to_json(self.cluster_role_binding()),
            to_json(self.role()),
            to_json(self.role_binding()),
            config,
        ]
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

    fn labels(&self) -> BTreeMap<String, String> {
        BTreeMap::from([("app.kubernetes.io/name".into(), self.name())])
    }

    fn cluster_metadata(&self) -> ObjectMeta {
        ObjectMeta {
            name: Some(self.name()),
            labels: Some(self.labels()),
            ..Default::default()
        }
    }

    fn metadata(&self) -> ObjectMeta {
        ObjectMeta {
            namespace: Some(self.namespace.clone()),
            ..self.cluster_metadata()
        }
    }

    fn service_account(&self) -> ServiceAccount {
        ServiceAccount {
            metadata: self.metadata(),
            ..Default::default()
        }
    }

    fn cluster_role(&self) -> ClusterRole {
        ClusterRole {
            metadata: self.cluster_metadata(),
            rules: Some(rbac::cluster_rules(self.catalog)),
            ..Default::default()
        }
    }

    fn cluster_role_binding(&self) -> ClusterRoleBinding {
        ClusterRoleBinding {
            metadata: self.cluster_metadata(),
            role_ref: self.role_ref("ClusterRole"),
            subjects: Some(vec![self.subject()]),
        }
    }

    fn role(&self) -> Role {
        Role {
            metadata: self.metadata(),
            rules: Some(rbac::namespace_rules()),
        }
    }

    fn role_binding(&self) -> RoleBinding {
        RoleBinding {
            metadata: self.metadata(),
            role_ref: self.role_ref("Role"),
            subjects: Some(vec![self.subject()]),
        }
    }

    #[allow(
        clippy::useless_conversion,
        reason = "`api_group` is optional from Kubernetes 1.36 on"
    )]
    fn role_ref(&self, kind: &str) -> RoleRef {
        RoleRef {
            api_group: RBAC_GROUP.to_owned().into(),
            kind: kind.into(),
            name: self.name(),
        }
    }

    fn subject(&self) -> Subject {
        Subject {
            kind: "ServiceAccount".into(),
            namespace: Some(self.namespace.clone()),
            name: self.name(),
            ..Default::default()
        }
    }

    #[allow(
        clippy::useless_conversion,
        reason = "`spec` is optional only up to Kubernetes 1.36"
    )]
    fn deployment(&self, image: &str) -> Deployment {
        let tls_secret = self.has_webhooks().then(|| self.tls_secret());
        let template = PodTemplateSpec {
            metadata: Some(ObjectMeta {
                labels: Some(self.labels()),
                annotations: Some(pod::scrape_annotations()),
                ..Default::default()
            }),
            spec: Some(pod::spec(image, &self.namespace, self.name(), tls_secret)),
        };
        let spec = DeploymentSpec {
            replicas: Some(self.replicas.into()),
            selector: LabelSelector {
                match_labels: Some(self.labels()),
                ..Default::default()
            },
            template,
            ..Default::default()
        };
        Deployment {
            metadata: self.metadata(),
            spec: spec.into(),
            ..Default::default()
        }
    }

    fn service(&self) -> Service {
        let port = ServicePort {
            name: Some("webhook".into()),
            port: WEBHOOK_PORT,
            target_port: Some(IntOrString::String("webhook".into())),
            ..Default::default()
        };
        let spec = ServiceSpec {
            selector: Some(self.labels()),
            ports: Some(vec![port]),
            // A controller becomes ready by listing its objects, which can need its own conversion
            // webhook.
            publish_not_ready_addresses: Some(true),
            ..Default::default()
        };
        Service {
            metadata: self.metadata(),
            spec: Some(spec),
            ..Default::default()
        }
    }

    fn issuer(&self) -> Json {
        json!({
            "apiVersion": "cert-manager.io/v1",
            "kind": "Issuer",
            "metadata": self.metadata(),
            "spec": {"selfSigned": {}},
        })
    }

    fn certificate(&self) -> Json {
        json!({
            "apiVersion": "cert-manager.io/v1",
            "kind": "Certificate",
            "metadata": self.metadata(),
            "spec": {
                "dnsNames": [format!("{}.{}.svc", self.name(), self.namespace)],
                "issuerRef": {"kind": "Issuer", "name": self.name()},
                "secretName": self.tls_secret(),
            },
        })
    }
}
