//! What the pod's environment says about AWS.

/// The variables through which EKS gives a pod its identity. A plugin inherits only those that it
/// is given.
pub const IDENTITY_VARIABLES: [&str; 6] = [
    "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_ROLE_ARN",
    "AWS_ROLE_SESSION_NAME",
    "AWS_STS_REGIONAL_ENDPOINTS",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
];

/// The variables that tell the AWS SDK how to make calls. None of them holds or selects
/// credentials, so they apply to every provider config.
pub(crate) const SDK_VARIABLES: [&str; 16] = [
    "AWS_ACCOUNT_ID_ENDPOINT_MODE",
    "AWS_CA_BUNDLE",
    "AWS_DEFAULTS_MODE",
    "AWS_DISABLE_REQUEST_COMPRESSION",
    "AWS_EC2_METADATA_*",
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_*",
    "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS",
    "AWS_MAX_ATTEMPTS",
    "AWS_REQUEST_*",
    "AWS_RESPONSE_CHECKSUM_VALIDATION",
    "AWS_RETRY_MODE",
    "AWS_S3_*",
    "AWS_SDK_UA_APP_ID",
    "AWS_USE_DUALSTACK_ENDPOINT",
    "AWS_USE_FIPS_ENDPOINT",
];

/// Where the pod runs, and as whom.
#[derive(Default)]
pub(crate) struct Pod {
    pub(crate) region: Option<String>,
    /// The role of its service account, if the SDK would use that.
    pub(crate) role: Option<ServiceAccountRole>,
}

/// A role that the pod assumes with its service account's token.
pub(crate) struct ServiceAccountRole {
    pub(crate) arn: String,
    pub(crate) token_file: String,
    pub(crate) session_name: Option<String>,
}

impl Pod {
    pub(crate) fn from_environment() -> Self {
        Self {
            region: variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")),
            role: ServiceAccountRole::from_environment(),
        }
    }
}

impl ServiceAccountRole {
    fn from_environment() -> Option<Self> {
        // The SDK prefers keys and a named profile to the role.
        if variable("AWS_ACCESS_KEY_ID").is_some() || variable("AWS_PROFILE").is_some() {
            return None;
        }
        Some(Self {
            arn: variable("AWS_ROLE_ARN")?,
            token_file: variable("AWS_WEB_IDENTITY_TOKEN_FILE")?,
            session_name: variable("AWS_ROLE_SESSION_NAME"),
        })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
