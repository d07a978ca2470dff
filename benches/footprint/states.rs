//! The cached states of many roles.

use std::sync::Arc;

use upjet::{
    Options, PluginSource, Provider,
    model::{Credentials, Selection},
};
use upjet_core::Digest;
use upjet_state::{Cached, StateCache};
use upjet_testkit::Moto;

use crate::support::{Result, aws::TRUST_POLICY};

const ROLE: &str = "aws_iam_role";
const STATES: usize = 10_000;

/// Caches the state that the plugin reads for one role, under many names.
pub(crate) async fn cache(options: &Options) -> Result {
    let moto = Moto::start().await?;
    let name = "platform-role-00000";
    let role = [
        ("RoleName", name),
        ("AssumeRolePolicyDocument", TRUST_POLICY),
        ("Tags.member.1.Key", "team"),
        ("Tags.member.1.Value", "platform"),
    ];
    moto.query("iam", "CreateRole", &role).await?;
    let plugin = PluginSource::from("hashicorp/aws").open(options)?;
    let schema = plugin
        .schema(&Selection::resources([ROLE]))
        .await?
        .resources[ROLE]
        .clone();
    let session = plugin
        .configure(&Arc::new(Credentials::new(moto.provider_config())))
        .await?;
    let instance = session
        .read(&schema, &session.import(&schema, name).await?)
        .await?;
    instance
        .state
        .get("arn")
        .as_str()
        .ok_or("the plugin did not find the role")?;

    let cache = StateCache::default();
    for number in 0..STATES {
        cache.put(
            &format!("{number:036}"),
            Cached::new(&schema, &instance, name, Digest::default())?,
        );
    }
    let held = cache.bytes() as f64 / 1e6;
    println!("{STATES} role states: {held:.1} MB in the cache");
    drop(session);
    plugin.shutdown().await;
    Ok(())
}
