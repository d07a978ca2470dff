//! `upjet test` on a fixed sample of upstream's examples, with the example provider and moto.

use std::{fs, num::NonZeroUsize};

use upjet::{CancellationToken, testing::Suite, yaml};
use upjet_testkit::{Cluster, Moto};

use crate::{Result, running, upstream};

/// Those that moto can emulate, and that the plugin does not wait long for.
const EXAMPLES: [&str; 15] = [
    "cloudwatchlogs/cluster/v1beta1/group",
    "ec2/cluster/v1beta2/launchtemplate",
    "ec2/cluster/v1beta1/networkinterface",
    "ec2/cluster/v1beta1/routetableassociation",
    "ec2/cluster/v1beta1/securitygrouprule",
    "ec2/namespaced/v1beta1/internetgateway",
    "ecr/cluster/v1beta1/repository",
    "glue/cluster/v1beta1/workflow",
    "iam/cluster/v1beta1/role",
    "kms/cluster/v1beta1/key",
    "iam/namespaced/v1beta1/accountalias",
    "s3/cluster/v1beta1/bucketpublicaccessblock",
    "secretsmanager/cluster/v1beta1/secretversion",
    "sns/cluster/v1beta1/topic",
    "ssm/cluster/v1beta1/parameter",
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a checkout of provider-upjet-aws in UPJET_UPSTREAM_AWS"]
async fn twenty_kinds_go_through_every_step() -> Result {
    let upstream = upstream::get().await?;
    let (cluster, moto) = (Cluster::start().await?, Moto::start().await?);
    let root = &upstream.catalog.root_group;
    let mut configs = running::configs(root, "default", moto.url());
    configs.push(running::keys(root));
    let dir = tempfile::tempdir()?;
    let [config, data] = ["config.yaml", "data.json"].map(|name| dir.path().join(name));
    fs::write(&config, yaml::to_string(&configs)?)?;
    fs::write(&data, running::example_data().to_string())?;

    let mut suite =
        Suite::new(EXAMPLES.map(|it| upstream.path.join(format!("examples/{it}.yaml"))));
    suite.with = vec![config, upstream.path.join("examples")];
    suite.data_source = Some(data);
    suite.jobs = NonZeroUsize::try_from(4)?;
    suite.skip_hooks = true;
    let options = running::options(&cluster).await?;
    let definition =
        provider_aws::with_default_tags(upstream::provider(&upstream.definition, &options)?);
    let report = definition
        .test(&suite, &options, CancellationToken::new())
        .await?;
    assert!(
        report.succeeded() && report.proven_types().len() >= 20,
        "{report}"
    );
    Ok(())
}
