//! The spec of the Go provider's ProviderConfig.

use upjet::{Block, Field, Settings, Type};

const SWITCHES: [&str; 5] = [
    "s3_use_path_style",
    "skip_credentials_validation",
    "skip_metadata_api_check",
    "skip_region_validation",
    "skip_requesting_account_id",
];

pub(crate) fn block() -> Block {
    let role = object(
        &["role_arn", "external_id"],
        [
            ("tags", Type::list(texts(&["key", "value"]))),
            ("transitive_tag_keys", Type::list(Type::String)),
        ],
    );
    let endpoint = object(
        &[
            "partition_id",
            "signing_method",
            "signing_name",
            "signing_region",
            "source",
        ],
        [
            ("hostname_immutable", Type::Bool),
            ("services", Type::list(Type::String)),
            (
                "url",
                object(
                    &["type", "static"],
                    [("dynamic", texts(&["host", "protocol"]))],
                ),
            ),
        ],
    );
    let retries = Type::object([(
        "exponential_failure_rate_limiter",
        texts(&["base_delay", "max_delay"]),
    )]);
    let block = Block::new()
        .field("credentials", Field::required(credentials()))
        .field(
            "assume_role_chain",
            Field::optional(Type::list(role)).describe("Roles to assume, one after another."),
        )
        .field(
            "endpoint",
            Field::optional(endpoint).describe("Where to send calls in place of AWS."),
        )
        .field(
            "reconciliation_policy",
            Field::optional(retries).describe("Accepted, and without effect."),
        );
    SWITCHES.into_iter().fold(block, |block, name| {
        block.field(name, Field::optional(Type::Bool))
    })
}

/// The names that are not in plain camel case.
pub(crate) fn names() -> Settings {
    let settings = Settings::new()
        .field_name("assume_role_chain.role_arn", "roleARN")
        .field_name("assume_role_chain.external_id", "externalID")
        .field_name("credentials.web_identity.role_arn", "roleARN")
        .field_name("credentials.upbound.web_identity.role_arn", "roleARN");
    SWITCHES
        .into_iter()
        .fold(settings, |settings, name| settings.field_name(name, name))
}

fn credentials() -> Type {
    let places = || {
        [
            ("secret_ref", texts(&["namespace", "name", "key"])),
            ("fs", texts(&["path"])),
        ]
    };
    let web_identity = object(
        &["role_arn", "role_session_name"],
        [("token_config", object(&["source"], places()))],
    );
    let own = [
        ("env", texts(&["name"])),
        (
            "upbound",
            Type::object([("web_identity", web_identity.clone())]),
        ),
        ("web_identity", web_identity),
    ];
    object(&["source"], places().into_iter().chain(own))
}

fn object<'a>(strings: &[&'a str], others: impl IntoIterator<Item = (&'a str, Type)>) -> Type {
    Type::object(
        strings
            .iter()
            .map(|&name| (name, Type::String))
            .chain(others),
    )
}

fn texts(names: &[&str]) -> Type {
    object(names, [])
}
