//! Decides in which partition, and at which STS, a provider config logs in.

use upjet::{Json, json};

use crate::{partition::Partition, pod::Pod};

const WEB_IDENTITY: &str = "assume_role_with_web_identity";

/// The partition that a provider block's credentials belong to, if anything shows it. Plain keys
/// look the same in all.
pub(super) fn known_partition(block: &Json, pod: &Pod) -> Option<Partition> {
    // A config without a `partitionId` has the standard partition's region too.
    let named = block["region"].as_str().map(Partition::of_region);
    let named = named.filter(|partition| *partition != Partition::STANDARD);
    let of_role = |roles: &str| Partition::of_arn(block[roles][0]["role_arn"].as_str()?);
    let of_pod = || match &pod.role {
        _ if !acts_as_pod(block) => None,
        Some(role) => Partition::of_arn(&role.arn),
        None => pod.region.as_deref().map(Partition::of_region),
    };
    named
        .or_else(|| of_role(WEB_IDENTITY))
        .or_else(|| of_role("assume_role"))
        .or_else(of_pod)
}

/// `block` as the plugin gets it for resources in `partition`.
pub(super) fn block_for(partition: Partition, block: &Json, pod: &Pod) -> Json {
    let mut block = block.clone();
    block["region"] = partition.home_region.into();
    // A private network may reach no STS but that of its own region.
    if let Some(region) = &pod.region
        && Partition::of_region(region) == partition
    {
        block["sts_region"] = region.as_str().into();
        // Left to itself, the SDK would assume the pod's role in the home region.
        if let Some(role) = pod.role.as_ref().filter(|_| acts_as_pod(&block)) {
            block[WEB_IDENTITY] = json!([{
                "role_arn": role.arn,
                "session_name": role.session_name,
                "web_identity_token_file": role.token_file,
            }]);
        }
    }
    block
}

fn acts_as_pod(block: &Json) -> bool {
    block["access_key"].is_null() && block[WEB_IDENTITY].is_null()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pod::ServiceAccountRole;

    fn pod_in_govcloud() -> Pod {
        Pod {
            region: Some("us-gov-east-1".into()),
            role: Some(ServiceAccountRole {
                arn: "arn:aws-us-gov:iam::1:role/pod".into(),
                token_file: "token".into(),
                session_name: None,
            }),
        }
    }

    #[test]
    fn the_partition_is_that_of_whoever_logs_in() {
        let role = json!([{"role_arn": "arn:aws-cn:iam::1:role/r"}]);
        for (why, block, expected) in [
            (
                "keys can be anyone's",
                json!({"access_key": "k", "region": "us-east-1"}),
                None,
            ),
            (
                "it is named",
                json!({"access_key": "k", "region": "us-iso-east-1"}),
                Some("aws-iso"),
            ),
            (
                "a role's ARN",
                json!({"access_key": "k", "assume_role": role}),
                Some("aws-cn"),
            ),
            (
                "a token is good anywhere",
                json!({WEB_IDENTITY: role}),
                Some("aws-cn"),
            ),
            (
                "the pod's role",
                json!({"region": "us-east-1"}),
                Some("aws-us-gov"),
            ),
        ] {
            let known = known_partition(&block, &pod_in_govcloud());
            assert_eq!(known.map(|it| it.id), expected, "{why}");
        }
    }

    #[test]
    fn only_a_config_without_an_identity_gets_the_pods_role() {
        let partition = Partition::of_region("us-gov-east-1");
        for (block, role) in [
            (json!({}), json!("arn:aws-us-gov:iam::1:role/pod")),
            (json!({"access_key": "k"}), Json::Null),
            (json!({WEB_IDENTITY: [{"role_arn": "own"}]}), json!("own")),
        ] {
            let block = block_for(partition, &block, &pod_in_govcloud());
            assert_eq!(block[WEB_IDENTITY][0]["role_arn"], role);
            assert_eq!(block["sts_region"], "us-gov-east-1");
        }
    }

    #[test]
    fn the_pods_sts_does_not_serve_another_partition() {
        let block = block_for(Partition::STANDARD, &json!({}), &pod_in_govcloud());
        assert_eq!(block, json!({"region": "us-east-1"}));
    }
}
