//! What a plugin says reaches the user, and what it is told about the pod is no more than it needs.

use serde_json::{Value, json};
use upjet_e2e::{Result, Rig, message, until};
use upjet_testkit::{Process, Signal, Vault, condition, free_port, object};

use super::{apply_policy, config, start, vault_provider, warnings};
use crate::provider;

const PASSWORDS: &str = "resources: {random_password: {}}";

async fn wait_ready_is(rig: &Rig, status: &str) -> Result<Value> {
    let holds = |config: &Value| condition(config, "Ready")["status"] == status;
    Ok(rig
        .cluster
        .wait_until(&config(rig, "default"), status, holds)
        .await?)
}

#[tokio::test]
async fn a_deprecation_is_told_once_and_in_the_plan_and_the_crd() -> Result {
    let mut rig = start(provider("random", PASSWORDS)).await?;
    let spec = json!({"forProvider": {"length": 20, "number": true}});
    let manifest = rig.manifest("random/Password", "old-style", spec);

    let file = rig.dir.path().join("password.json");
    std::fs::write(&file, manifest.to_string())?;
    let mut plan = rig.command("plan");
    plan.arg("-f").arg(file);
    let plan = Process::run(plan).await?;
    assert!(
        plan.contains("# warning: spec.forProvider.number: "),
        "{plan}"
    );

    let password = rig.create(&manifest).await?;
    rig.reconcile(&password).await?;
    rig.assert_silence(&[&password]).await?;
    let told = warnings(&rig, &password).await?;
    assert!(
        matches!(&told[..], [only] if only.contains("use `numeric` instead")),
        "{told:?}"
    );

    let name = format!("passwords.random.{}.example.org", rig.namespace);
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &name,
    );
    let crd = rig.cluster.get(&crd).await?;
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let about =
        spec["properties"]["forProvider"]["properties"]["number"]["description"].to_string();
    assert!(
        about.contains("Deprecated. ") && about.contains("numeric"),
        "{about}"
    );
    Ok(())
}

#[tokio::test]
async fn a_config_says_whether_it_works_and_shows_its_wrong_address() -> Result {
    let vault = Vault::shared().await?;
    let mut block = vault.provider_config();
    let address = format!("http://127.0.0.1:{}", free_port()?);
    block["address"] = address.as_str().into();
    block["max_retries"] = 0.into();
    let rig = start(vault_provider(block)).await?;
    let policy = apply_policy(&rig, "needs-its-config").await?;
    rig.failure(&policy, &address).await?;
    let failing = wait_ready_is(&rig, "False").await?;
    assert!(message(&failing, "Ready").contains(&address), "{failing:#}");

    rig.secret("credentials", json!({"json": "{"})).await?;
    until("the config to name its new fault", || async {
        let config = rig.cluster.get(&failing).await?;
        Ok(message(&config, "Ready").contains("not valid JSON"))
    })
    .await?;

    rig.provider_config("default", "credentials", &vault.provider_config())
        .await?;
    wait_ready_is(&rig, "True").await?;
    rig.remove(&rig.settled(&policy).await?).await?;
    let is_silent = |config: &Value| condition(config, "Ready").is_null();
    rig.cluster
        .wait_until(&failing, "no verdict when unused", is_silent)
        .await?;
    Ok(())
}

#[tokio::test]
async fn the_plugins_own_log_is_shown_without_the_secret_that_it_makes() -> Result {
    let setup = provider("random", PASSWORDS).flags(&["--plugin-log=trace"]);
    let rig = start(setup.poll("1h")).await?;
    let spec = json!({
        "forProvider": {"length": 20, "special": false},
        "writeConnectionSecretToRef": {"name": "logged"},
    });
    rig.create(&rig.namespaced("random/Password", "logged", spec))
        .await?;
    let secret = rig.cluster.secret(&rig.namespace, "logged").await?;
    rig.stop(Signal::Term).await?;
    let log = rig.controller.output();
    assert!(log.contains("tf_rpc=ApplyResourceChange"));
    assert!(!log.contains(&secret["attribute.result"]));
    Ok(())
}

#[tokio::test]
async fn only_a_config_with_injected_identity_gets_the_pods_identity() -> Result {
    const VARIABLE: &str = "AZURE_FEDERATED_TOKEN_FILE";
    let mut rig = start(provider("random", PASSWORDS)).await?;
    rig.stop(Signal::Term).await?;
    let mut command = rig.command("run");
    command.args(&rig.flags).env(VARIABLE, "/run/identity");
    rig.controller = Process::spawn(command)?;
    let plugins_with_identity = || {
        let plugins = rig.controller.children().into_iter();
        let read = |pid| std::fs::read_to_string(format!("/proc/{pid}/environ")).ok();
        plugins
            .filter_map(read)
            .filter(|it| it.contains(VARIABLE))
            .count()
    };

    let spec = json!({"forProvider": {"length": 20}});
    let password = rig
        .create(&rig.manifest("random/Password", "any", spec))
        .await?;
    assert_eq!(plugins_with_identity(), 0);
    let injected = json!({"spec": {"credentials": {"source": "InjectedIdentity"}}});
    rig.cluster
        .patch(&config(&rig, "default"), injected)
        .await?;
    until("a plugin with the identity", || async {
        Ok(plugins_with_identity() == 1)
    })
    .await?;
    rig.settled(&password).await.map(drop)
}

#[tokio::test]
async fn each_requested_reconcile_asks_the_plugin_for_a_new_plan() -> Result {
    let setup = provider("random", PASSWORDS).flags(&["--plugin-log=trace"]);
    let mut rig = start(setup.poll("1h")).await?;
    let spec = json!({"forProvider": {"length": 20}});
    let password = rig
        .create(&rig.manifest("random/Password", "planned", spec))
        .await?;
    // The next controller's log has none of the create's plans.
    rig.restart().await?;
    for _ in 0..4 {
        rig.reconcile(&password).await?;
    }
    rig.stop(Signal::Term).await?;
    let log = rig.controller.output();
    let is_plan =
        |line: &&str| line.contains("Received request") && line.contains("=PlanResourceChange");
    let plans = log.lines().filter(is_plan).count();
    assert!(plans >= 4, "{plans} plans");
    Ok(())
}
