//! From a ProviderConfig to the plugin's provider block.

use std::collections::BTreeMap;

use serde::Deserialize;
use upjet::{Block, ConfigSpec, Error, Json, Result, Settings, json};

use crate::{fields, keys, partition::Partition};

/// Stands for every service until the plugin's list of them is at hand.
const EVERY_SERVICE: &str = "*";
/// A ClusterAuth's token ends with the role session that signed it, and the SDK's 15 minutes would
/// cut it short. Every role allows an hour.
const ROLE_SESSION: &str = "1h";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct AwsConfig {
    credentials: Credentials,
    assume_role_chain: Vec<Role>,
    endpoint: Endpoint,
    s3_use_path_style: bool,
    skip_credentials_validation: bool,
    skip_metadata_api_check: bool,
    skip_region_validation: bool,
    skip_requesting_account_id: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Credentials {
    source: String,
    web_identity: WebIdentity,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WebIdentity {
    role_arn: Option<String>,
    role_session_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Role {
    role_arn: Option<String>,
    external_id: Option<String>,
    tags: Vec<Tag>,
    transitive_tag_keys: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Tag {
    key: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Endpoint {
    url: Option<Url>,
    services: Vec<String>,
    partition_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Url {
    r#type: String,
    r#static: String,
}

impl ConfigSpec for AwsConfig {
    fn fields() -> Block {
        fields::block()
    }

    fn settings() -> Settings {
        fields::names()
    }

    fn credential_source(credentials: &Json) -> Result<Json> {
        let token = &credentials["webIdentity"]["tokenConfig"];
        match credentials["source"].as_str().unwrap_or_default() {
            "None" | "Secret" => Ok(credentials.clone()),
            "WebIdentity" if !token.is_null() => Ok(token.clone()),
            "WebIdentity" | "IRSA" | "PodIdentity" => Ok(json!({"source": "InjectedIdentity"})),
            other => Err(Error::new(format!(
                "the source {other:?} is not supported; use Secret, WebIdentity, IRSA, \
                 PodIdentity or None"
            ))),
        }
    }

    fn provider_block(self, content: Option<&[u8]>) -> Result<Json> {
        let content = content
            .map(str::from_utf8)
            .transpose()
            .map_err(|_| Error::new("the credentials are not UTF-8"))?;
        let mut block = self.credentials.arguments(content)?;
        block["region"] = self.endpoint.home_region()?.into();
        block["endpoints"] = self
            .endpoint
            .by_service()?
            .map(|services| json!([services]))
            .into();
        block["assume_role"] = self
            .assume_role_chain
            .into_iter()
            .map(Role::block)
            .collect::<Result<_>>()?;
        block["s3_use_path_style"] = self.s3_use_path_style.into();
        block["skip_credentials_validation"] = self.skip_credentials_validation.into();
        block["skip_metadata_api_check"] = self.skip_metadata_api_check.then_some("true").into();
        block["skip_region_validation"] = self.skip_region_validation.into();
        block["skip_requesting_account_id"] = self.skip_requesting_account_id.into();
        Ok(block)
    }

    fn complete(block: &mut Json, schema: &Block) {
        let Some(url) = block["endpoints"][0].get(EVERY_SERVICE) else {
            return;
        };
        // Without the list, the placeholder stays and the plugin refuses it, so nothing reaches AWS
        // by mistake.
        if let Some(services) = schema
            .fields
            .get("endpoints")
            .and_then(|field| field.shape.nested())
        {
            block["endpoints"][0] = services
                .block
                .fields
                .keys()
                .map(|service| (service, url.clone()))
                .collect();
        }
    }
}

impl Credentials {
    fn arguments(self, content: Option<&str>) -> Result<Json> {
        match self.source.as_str() {
            "Secret" => keys::arguments(content.unwrap_or_default()),
            "WebIdentity" => {
                let WebIdentity {
                    role_arn,
                    role_session_name,
                } = self.web_identity;
                let role = role_arn
                    .ok_or_else(|| Error::new("credentials.webIdentity.roleARN is required"))?;
                // With no token here, the plugin reads the file that AWS_WEB_IDENTITY_TOKEN_FILE
                // names.
                let token = content.map(str::trim);
                let identity = json!({
                    "role_arn": role,
                    "session_name": role_session_name,
                    "web_identity_token": token,
                });
                Ok(json!({"assume_role_with_web_identity": [identity]}))
            }
            _ => Ok(json!({})),
        }
    }
}

impl Role {
    fn block(self) -> Result<Json> {
        let role = self
            .role_arn
            .ok_or_else(|| Error::new("each item of assumeRoleChain needs a roleARN"))?;
        let tags: BTreeMap<_, _> = self
            .tags
            .into_iter()
            .map(|tag| (tag.key, tag.value))
            .collect();
        Ok(json!({
            "role_arn": role, "external_id": self.external_id, "tags": tags,
            "transitive_tag_keys": self.transitive_tag_keys, "duration": ROLE_SESSION,
        }))
    }
}

impl Endpoint {
    /// The region for global services. A regional resource names its own.
    fn home_region(&self) -> Result<&'static str> {
        let Some(id) = &self.partition_id else {
            return Ok(Partition::STANDARD.home_region);
        };
        let unknown = || {
            Error::new(format!(
                "endpoint.partitionId: {id:?} is no partition of AWS"
            ))
        };
        Ok(Partition::named(id).ok_or_else(unknown)?.home_region)
    }

    fn by_service(&self) -> Result<Option<BTreeMap<&str, &str>>> {
        let url = match &self.url {
            None => return Ok(None),
            Some(url) if url.r#type == "Auto" => return Ok(None),
            Some(url) if url.r#type == "Static" && !url.r#static.is_empty() => {
                url.r#static.as_str()
            }
            Some(_) => {
                return Err(Error::new(
                    "endpoint.url must be of type Auto, or Static with a `static` URL",
                ));
            }
        };
        // Credentials are exchanged at the endpoint too, whichever services it lists.
        let implied = if self.services.is_empty() {
            EVERY_SERVICE
        } else {
            "sts"
        };
        Ok(Some(
            self.services
                .iter()
                .map(String::as_str)
                .chain([implied])
                .map(|service| (service, url))
                .collect(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use upjet::{
        Field, Type,
        model::{Nested, Nesting, Shape},
    };
    use upjet_core::{CustomConfig, layout::Secrets};

    use super::*;

    fn block(spec: &Json, content: Option<&str>) -> Result<Json> {
        let services = ["ec2", "sts"].into_iter().fold(Block::new(), |all, it| {
            all.field(it, Field::optional(Type::String))
        });
        let schema = Block::new().field(
            "endpoints",
            Field::optional(Shape::Block(Nested::new(Nesting::Set, services))),
        );
        let config = CustomConfig::of::<AwsConfig>()?.for_provider(&schema);
        config.credential_source(&spec["credentials"])?;
        config.provider_block(
            &config.layout.read_spec(spec, &Secrets::default())?,
            content.map(str::as_bytes),
        )
    }

    #[test]
    fn a_web_identity_leads_a_chain_of_roles() {
        let token = json!({
            "source": "Secret",
            "secretRef": {"namespace": "n", "name": "jwt", "key": "token"},
        });
        let spec = json!({
            "credentials": {
                "source": "WebIdentity",
                "webIdentity": {"roleARN": "first", "tokenConfig": token},
            },
            "assumeRoleChain": [
                {"roleARN": "second", "externalID": "x", "tags": [{"key": "k", "value": "v"}]},
                {"roleARN": "third"},
            ],
            "endpoint": {"partitionId": "aws-us-gov", "url": {"type": "Auto"}},
        });
        assert_eq!(
            AwsConfig::credential_source(&spec["credentials"]).unwrap(),
            token
        );
        let block = block(&spec, Some("a.b.c\n")).unwrap();
        let identity = &block["assume_role_with_web_identity"][0];
        let chain = &block["assume_role"];
        assert_eq!(
            json!([
                identity["role_arn"],
                identity["web_identity_token"],
                chain[0]["external_id"],
                chain[0]["tags"]
            ]),
            json!(["first", "a.b.c", "x", {"k": "v"}])
        );
        assert_eq!(
            json!([chain[1]["role_arn"], block["region"], block["endpoints"]]),
            json!(["third", "us-gov-west-1", null])
        );
    }

    #[test]
    fn an_endpoint_serves_the_listed_services_or_all() {
        let url = "http://127.0.0.1:1";
        for (services, expected) in [
            (json!(["s3"]), json!({"s3": url, "sts": url})),
            (json!([]), json!({"ec2": url, "sts": url})),
        ] {
            let endpoint = json!({"url": {"type": "Static", "static": url}, "services": services});
            let spec = json!({
                "credentials": {"source": "IRSA"},
                "endpoint": endpoint,
                "skip_metadata_api_check": true,
            });
            let block = block(&spec, None).unwrap();
            assert_eq!(
                (&block["endpoints"][0], &block["skip_metadata_api_check"]),
                (&expected, &json!("true"))
            );
        }
    }

    #[test]
    fn what_is_not_understood_is_refused() {
        for (spec, cause) in [
            (json!({"credentials": {"source": "Upbound"}}), "Upbound"),
            (json!({"credentials": {"source": "WebIdentity"}}), "roleARN"),
            (
                json!({
                    "credentials": {"source": "IRSA"},
                    "endpoint": {"url": {"type": "Dynamic"}},
                }),
                "endpoint.url",
            ),
        ] {
            assert!(
                block(&spec, None).unwrap_err().to_string().contains(cause),
                "{spec}"
            );
        }
    }
}
