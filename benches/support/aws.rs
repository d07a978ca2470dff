//! A provider of `aws_iam_role`s, and its objects.

use std::time::Duration;

use upjet::{Definition, ExternalName, Json, Settings, json};
use upjet_testkit::{Cluster, condition, eventually_within, object};

use super::Result;

const API_VERSION: &str = "iam.aws.example.org/v1alpha1";
pub(crate) const TRUST_POLICY: &str = r#"{"Statement":[{"Action":"sts:AssumeRole","Effect":"Allow","Principal":{"Service":"ec2.amazonaws.com"}}],"Version":"2012-10-17"}"#;

pub(crate) fn roles() -> Definition {
    let role = Settings::new().external_name(ExternalName::argument("name"));
    Definition::new("provider-aws", "aws.example.org")
        .plugin("hashicorp/aws")
        .resource_named("aws_iam_role", role)
}

pub(crate) fn role(name: &str) -> Json {
    let mut role = object(API_VERSION, "Role", "", name);
    role["spec"] =
        json!({"forProvider": {"assumeRolePolicy": TRUST_POLICY, "tags": {"team": "platform"}}});
    role
}

/// Waits for every role, looking once in each `pause`.
pub(crate) async fn roles_up_to_date(cluster: &Cluster, pause: Duration) -> Result {
    let all_ready = || async {
        tokio::time::sleep(pause).await;
        let roles = cluster.list(API_VERSION, "Role", "").await?;
        let waiting = roles
            .iter()
            .filter(|role| condition(role, "UpToDate")["status"] != "True")
            .count();
        if waiting == 0 {
            Result::Ok(())
        } else {
            Err(format!("{waiting} are not ready").into())
        }
    };
    Ok(eventually_within(Duration::from_secs(900), "every role", all_ready).await?)
}
