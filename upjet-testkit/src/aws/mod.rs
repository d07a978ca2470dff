//! An AWS emulator, and a proxy that injects faults in front of it.

mod call;
mod moto;
mod proxy;
mod rule;

use serde_json::{Map, Value, json};

pub use self::{
    call::Call,
    moto::Moto,
    proxy::Proxy,
    rule::{Rule, When},
};

const REGION: &str = "us-east-1";

const SERVICES: &str = "acm apigateway autoscaling cloudformation cloudwatch dynamodb ec2 ecr ecs efs eks elasticache \
    elb elbv2 events firehose iam kinesis kms lambda logs rds route53 s3 s3control secretsmanager ses sfn sns sqs ssm sts";

/// The aws provider's block, with `url` as the only address it can reach.
fn provider_config(url: &str) -> Value {
    let endpoints: Map<_, _> = SERVICES
        .split_whitespace()
        .map(|service| (service.to_owned(), url.into()))
        .collect();
    json!({
        "region": REGION,
        "access_key": "testkit-access-key",
        "secret_key": "testkit-secret-key",
        "skip_credentials_validation": true,
        "skip_metadata_api_check": "true",
        "skip_region_validation": true,
        "skip_requesting_account_id": true,
        "s3_use_path_style": true,
        "max_retries": 2,
        "endpoints": [endpoints],
        // A service without an endpoint above ends up here too, and fails. `no_proxy` overrides the
        // environment's.
        "http_proxy": url,
        "https_proxy": url,
        "no_proxy": "127.0.0.1",
    })
}
