//! Telling the API server where a provider's webhooks are.

use k8s_openapi::{
    ByteString,
    api::admissionregistration::v1::{
        MatchCondition, MutatingWebhook, MutatingWebhookConfiguration, RuleWithOperations,
        ServiceReference, ValidatingWebhook, ValidatingWebhookConfiguration, WebhookClientConfig,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use serde_json::{Value as Json, json};
use upjet_core::{Catalog, Scope, versions::Admission};

use crate::{strings, to_json};

/// The namespace that a provider is installed in unless another is given.
pub const DEFAULT_NAMESPACE: &str = "crossplane-system";
pub(crate) const WEBHOOK_PORT: i32 = 9443;

/// Admission rules run only when the spec changes. The controller's own writes to metadata, which
/// deletion needs, must not depend on a webhook or fail under a newer rule.
const SPEC_CHANGED: &str = "oldObject == null || object.spec != oldObject.spec";

/// The API server converts objects of other versions first, so a rule is written for one version.
const MATCH_POLICY: &str = "Equivalent";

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
    Bundle(Vec<u8>),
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
            trust: Trust::Bundle(pem.to_vec()),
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
        let mutating = self.mutating(catalog).map(to_json);
        let validating = self.validating(catalog).map(to_json);
        mutating
            .into_iter()
            .chain(validating)
            .map(|configuration| self.annotate(configuration))
            .collect()
    }

    pub(crate) fn conversion(&self) -> Json {
        json!({
            "strategy": "Webhook",
            "webhook": {
                "clientConfig": self.client_config("convert"),
                "conversionReviewVersions": ["v1"],
            },
        })
    }

    fn mutating(&self, catalog: &Catalog) -> Option<MutatingWebhookConfiguration> {
        let webhook = MutatingWebhook {
            name: format!("mutate.{}", catalog.root_group),
            rules: Some(admission_rules(catalog, Admission::defaults)?),
            admission_review_versions: strings(&["v1"]),
            client_config: self.client_config("mutate"),
            failure_policy: Some("Fail".into()),
            match_conditions: Some(vec![spec_changed()]),
            match_policy: Some(MATCH_POLICY.into()),
            side_effects: "None".into(),
            ..Default::default()
        };
        Some(MutatingWebhookConfiguration {
            metadata: metadata(catalog),
            webhooks: Some(vec![webhook]),
        })
    }

    fn validating(&self, catalog: &Catalog) -> Option<ValidatingWebhookConfiguration> {
        let webhook = ValidatingWebhook {
            name: format!("validate.{}", catalog.root_group),
            rules: Some(admission_rules(catalog, Admission::validates)?),
            admission_review_versions: strings(&["v1"]),
            client_config: self.client_config("validate"),
            failure_policy: Some("Fail".into()),
            match_conditions: Some(vec![spec_changed()]),
            match_policy: Some(MATCH_POLICY.into()),
            side_effects: "None".into(),
            ..Default::default()
        };
        Some(ValidatingWebhookConfiguration {
            metadata: metadata(catalog),
            webhooks: Some(vec![webhook]),
        })
    }

    fn client_config(&self, path: &str) -> WebhookClientConfig {
        let mut config = WebhookClientConfig::default();
        match &self.address {
            Address::Url(url) => config.url = Some(format!("{url}/{path}")),
            Address::Service { namespace, name } => {
                config.service = Some(ServiceReference {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    path: Some(format!("/{path}")),
                    port: Some(WEBHOOK_PORT),
                });
            }
        }
        if let Trust::Bundle(pem) = &self.trust {
            config.ca_bundle = Some(ByteString(pem.clone()));
        }
        config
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

/// A rule for each kind that `needs_webhook`; `None` if no kind does.
fn admission_rules(
    catalog: &Catalog,
    needs_webhook: fn(&Admission) -> bool,
) -> Option<Vec<RuleWithOperations>> {
    let mut rules = Vec::new();
    for kind in &catalog.kinds {
        if needs_webhook(&kind.settings.admission) {
            rules.push(RuleWithOperations {
                api_groups: Some(Scope::ALL.map(|scope| catalog.group(kind, scope)).into()),
                api_versions: Some(vec![kind.version.clone()]),
                operations: Some(strings(&["CREATE", "UPDATE"])),
                resources: Some(vec![kind.plural.clone()]),
                ..Default::default()
            });
        }
    }
    (!rules.is_empty()).then_some(rules)
}

fn spec_changed() -> MatchCondition {
    MatchCondition {
        name: "spec-changed".into(),
        expression: SPEC_CHANGED.into(),
    }
}

fn metadata(catalog: &Catalog) -> ObjectMeta {
    ObjectMeta {
        name: Some(catalog.name.clone()),
        ..Default::default()
    }
}

/// A Service's name has no dots, though a provider's may.
pub(crate) fn service_name(catalog: &Catalog) -> String {
    catalog.name.replace('.', "-")
}
