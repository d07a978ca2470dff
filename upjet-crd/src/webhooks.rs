//! Telling the API server where a provider's webhooks are.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value as Json, json};
use upjet_core::{Catalog, Scope, versions::Admission};

use crate::openapi::Build;

/// The namespace that a provider is installed in unless another is given.
pub const DEFAULT_NAMESPACE: &str = "crossplane-system";
pub(crate) const WEBHOOK_PORT: u16 = 9443;

/// The controller's own writes to metadata, and so deletion, must not depend on a webhook or on a newer rule.
const SPEC_CHANGED: &str = "oldObject == null || object.spec != oldObject.spec";

/// Where the API server reaches a provider's webhooks, and whom it trusts there.
#[derive(Clone, Debug)]
pub struct Endpoint {
    address: Address,
    trust: Trust,
}

#[derive(Clone, Debug)]
enum Address {
    Service { namespace: String, name: String },
    Url(String),
}

#[derive(Clone, Debug)]
enum Trust {
    /// Crossplane fills the CA in.
    Unstated,
    Bundle(String),
    CertManager,
}

impl Endpoint {
    /// The provider's Service in `namespace`.
    pub fn service(catalog: &Catalog, namespace: &str) -> Self {
        let address = Address::Service {
            namespace: namespace.into(),
            name: service_name(catalog),
        };
        Self {
            address,
            trust: Trust::Unstated,
        }
    }

    /// A provider outside the cluster, at an `https://` URL.
    pub fn url(url: &str) -> Self {
        Self {
            address: Address::Url(url.trim_end_matches('/').into()),
            trust: Trust::Unstated,
        }
    }

    /// Trusts the certificates in this PEM text.
    #[must_use]
    pub fn ca_bundle(self, pem: &[u8]) -> Self {
        Self {
            trust: Trust::Bundle(STANDARD.encode(pem)),
            ..self
        }
    }

    /// Has cert-manager fill in the CA of the Certificate that is named like the Service.
    #[must_use]
    pub(crate) fn cert_manager(self) -> Self {
        Self {
            trust: Trust::CertManager,
            ..self
        }
    }

    /// `crd` with its conversion webhook here. One with a single version is left alone.
    pub fn connect(&self, mut crd: Json) -> Json {
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            return crd;
        }
        crd["spec"]["conversion"] = self.conversion();
        self.annotate(crd)
    }

    /// The mutating and validating webhook configurations, for those kinds that have such rules.
    pub fn admission(&self, catalog: &Catalog) -> Vec<Json> {
        let mutating = self.configuration(catalog, "Mutating", "mutate", Admission::defaults);
        let validating =
            self.configuration(catalog, "Validating", "validate", Admission::validates);
        mutating.into_iter().chain(validating).collect()
    }

    pub(crate) fn conversion(&self) -> Json {
        let webhook = json!({"clientConfig": self.client_config("convert"), "conversionReviewVersions": ["v1"]});
        json!({"strategy": "Webhook", "webhook": webhook})
    }

    fn configuration(
        &self,
        catalog: &Catalog,
        sort: &str,
        path: &str,
        has: fn(&Admission) -> bool,
    ) -> Option<Json> {
        let kinds = catalog
            .kinds
            .iter()
            .filter(|kind| has(&kind.settings.admission));
        let rules: Vec<Json> = kinds
            .map(|kind| {
                json!({
                    "apiGroups": Scope::ALL.map(|scope| catalog.group(kind, scope)),
                    "apiVersions": [kind.version],
                    "operations": ["CREATE", "UPDATE"],
                    "resources": [kind.plural],
                })
            })
            .collect();
        let webhook = json!({
            "name": format!("{path}.{}", catalog.root_group),
            "admissionReviewVersions": ["v1"],
            "clientConfig": self.client_config(path),
            "failurePolicy": "Fail",
            "matchConditions": [{"name": "spec-changed", "expression": SPEC_CHANGED}],
            // Objects of other versions are converted first, so that rules are written once.
            "matchPolicy": "Equivalent",
            "rules": rules,
            "sideEffects": "None",
        });
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": format!("{sort}WebhookConfiguration"),
            "metadata": {"name": catalog.name},
            "webhooks": [webhook],
        });
        (!rules.is_empty()).then(|| self.annotate(configuration))
    }

    fn client_config(&self, path: &str) -> Json {
        let config = match &self.address {
            Address::Url(url) => json!({"url": format!("{url}/{path}")}),
            Address::Service { namespace, name } => {
                json!({"service": {"namespace": namespace, "name": name, "path": format!("/{path}"), "port": WEBHOOK_PORT}})
            }
        };
        if let Trust::Bundle(bundle) = &self.trust {
            config.with("caBundle", bundle.as_str())
        } else {
            config
        }
    }

    fn annotate(&self, mut object: Json) -> Json {
        if let (Trust::CertManager, Address::Service { namespace, name }) =
            (&self.trust, &self.address)
        {
            object["metadata"]["annotations"]["cert-manager.io/inject-ca-from"] =
                format!("{namespace}/{name}").into();
        }
        object
    }
}

/// A Service's name has no dots, though a provider's may.
pub(crate) fn service_name(catalog: &Catalog) -> String {
    catalog.name.replace('.', "-")
}
