//! The kubernetes plugin speaks protocol 6, and the test's own API server is its backend.

use serde_json::json;
use upjet_e2e::{Result, until};
use upjet_testkit::{Cluster, object};

use super::rigs::scopes;
use crate::provider;

const KINDS: &str = "
resources:
  kubernetes_validating_admission_policy_v1: {group: admission, kind: Policy}
";

#[tokio::test]
async fn nested_attributes_are_created_updated_repaired_and_deleted() -> Result {
    let cluster = Cluster::shared().await?;
    let login = json!({"config_path": cluster.kubeconfig()});
    let mut rig = provider("kubernetes", KINDS)
        .credentials(login)
        .poll("1h")
        .start()
        .await?;
    let validations = |limit: u8| json!([{"expression": format!("object.spec.replicas < {limit}"), "message": "too many"}]);
    let mut made = Vec::new();
    for scope in scopes(&rig) {
        let name = scope.name("managed");
        let rule = json!({"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["deployments"]});
        let spec = json!({
            "failurePolicy": "Fail",
            "auditAnnotations": [{"key": "seen", "valueExpression": "'yes'"}],
            "matchConstraints": {"resourceRules": [rule]},
            "validations": validations(5),
        });
        let policy = scope
            .create(
                "admission/Policy",
                "managed",
                json!({"metadata": {"name": name, "labels": {"team": "ours"}}, "spec": spec}),
            )
            .await?;
        let policy = rig
            .settled(
                &rig.edit(&policy, json!({"spec": {"validations": validations(9)}}))
                    .await?,
            )
            .await?;
        let real_policy = object(
            "admissionregistration.k8s.io/v1",
            "ValidatingAdmissionPolicy",
            "",
            &name,
        );
        assert_eq!(
            cluster.get(&real_policy).await?["spec"]["validations"],
            validations(9)
        );
        assert_eq!(
            policy["status"]["atProvider"]["spec"]["matchConstraints"]["resourceRules"][0]["apiGroups"]
                [0],
            "apps"
        );

        // The plugin reads back a policy's metadata, but not its spec.
        cluster
            .patch(
                &real_policy,
                json!({"metadata": {"labels": {"team": "theirs"}}}),
            )
            .await?;
        rig.reconcile(&policy).await?;
        until("the repair", || async {
            Ok(cluster.get(&real_policy).await?["metadata"]["labels"]["team"] == "ours")
        })
        .await?;
        made.push((rig.settled(&policy).await?, real_policy));
    }

    rig.restart().await?;
    for (managed, real) in &made {
        let before = cluster.get(real).await?;
        rig.settled(&rig.reconcile(managed).await?).await?;
        for field in ["uid", "generation", "labels"] {
            assert_eq!(
                cluster.get(real).await?["metadata"][field],
                before["metadata"][field]
            );
        }
        rig.remove(managed).await?;
        cluster.wait_gone(real).await?;
    }
    Ok(())
}
