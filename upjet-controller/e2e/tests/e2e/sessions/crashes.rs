//! Objects whose Read makes the plugin panic.

use serde_json::{Value, json};
use upjet_e2e::{Result, name, until};
use upjet_testkit::Vault;

use super::{create_policy, plugin_metric, start, vault_provider, warnings};

#[tokio::test]
async fn objects_that_panic_stop_only_themselves_and_recover() -> Result {
    let vault = Vault::start().await?;
    let github = json!({"type": "github"});
    vault.request("POST", "sys/auth/gh", &github).await?;
    let rig = start(vault_provider(vault.provider_config())).await?;
    let bystander = create_policy(&rig, "bystander").await?;
    let mut teams = Vec::new();
    for name in (0..10).map(|number| format!("team{number}")) {
        let fields = json!({"backend": "gh", "team": name, "policies": ["default"]});
        teams.push(rig.apply("vault/Team", &name, fields).await?);
    }
    rig.all_settled(&teams).await?;

    vault.request("DELETE", "sys/auth/gh", &Value::Null).await?;
    until("the first panic", || async {
        Ok(plugin_metric(&rig, "suspects").await? > 0)
    })
    .await?;
    let mut mounts = Vec::new();
    for name in (0..12).map(|number| format!("mount{number}")) {
        mounts.push(
            rig.apply("vault/Mount", &name, json!({"path": name, "type": "kv"}))
                .await?,
        );
    }
    for healthy in mounts.iter().chain([&bystander]) {
        rig.settled(healthy).await?;
        assert_eq!(warnings(&rig, healthy).await?, [""; 0]);
    }
    for team in &teams {
        let failure = rig.failure(team, "the plugin panicked in").await?;
        assert!(failure.contains("githubTeamRead"), "{failure}");
    }
    let log = rig.controller.output();
    assert!(log.contains("resource_github_team.go:") && log.contains("ReadResource"));

    vault.request("POST", "sys/auth/gh", &github).await?;
    for team in &teams {
        let path = format!("auth/gh/map/teams/{}", name(team));
        vault
            .request("POST", &path, &json!({"value": "default"}))
            .await?;
        rig.settled(&rig.reconcile(team).await?).await?;
    }
    until("every suspect to be cleared", || async {
        Ok(plugin_metric(&rig, "suspects").await? == 0)
    })
    .await
}
