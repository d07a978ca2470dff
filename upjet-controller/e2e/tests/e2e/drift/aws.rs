//! AWS providers that the tests share, because each takes seconds to start. Every test keeps to its
//! own names.

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use upjet_e2e::{EXTERNAL_NAME, Result, Rig, annotation, trust_policy, until};
use upjet_testkit::{Mark, Moto, Proxy, When};

use super::assert_unchanged;
use crate::provider;

const KINDS: &str = "
resources:
  aws_iam_role: {lateInit: MODE, externalName: {argument: name}}
  aws_iam_role_policy_attachment: {lateInit: MODE}
  aws_vpc: {lateInit: MODE, group: ec2, kind: VPC}
  aws_subnet: {lateInit: MODE, group: ec2}
  aws_security_group: {lateInit: MODE, group: ec2, kind: SecurityGroup}
  aws_vpc_security_group_ingress_rule: {lateInit: MODE, group: ec2, kind: IngressRule}
  aws_autoscaling_group: {lateInit: MODE, externalName: {argument: name}}
";

pub(crate) struct Aws {
    pub rig: Rig,
    pub moto: &'static Moto,
    pub proxy: Proxy,
}

impl Aws {
    /// The provider with `lateInit: needed`, which is the default.
    pub(crate) async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Aws> = OnceCell::const_new();
        SHARED
            .get_or_try_init(|| Self::start_shared("needed"))
            .await
    }

    /// The provider with `lateInit: all`.
    pub(crate) async fn late_init_all() -> Result<&'static Self> {
        static SHARED: OnceCell<Aws> = OnceCell::const_new();
        SHARED.get_or_try_init(|| Self::start_shared("all")).await
    }

    /// A provider with this `lateInit` for one test alone, which may restart it.
    pub(crate) async fn start(mode: &str) -> Result<Self> {
        let moto = Moto::shared().await?;
        let proxy = Proxy::start(moto).await?;
        let rig = provider("aws", &KINDS.replace("MODE", mode))
            .credentials(proxy.provider_config())
            .start()
            .await?;
        Ok(Self { rig, moto, proxy })
    }

    async fn start_shared(mode: &str) -> Result<Self> {
        let aws = Self::start(mode).await?;
        // A static is never dropped, and the controller has read its definition.
        std::fs::remove_dir_all(aws.rig.dir.path())?;
        Ok(aws)
    }

    /// The manifest of a role, with a trust policy unless `spec` has one.
    pub(crate) fn role(&self, name: &str, mut spec: Value) -> Value {
        if spec["forProvider"]["assumeRolePolicy"].is_null() {
            spec["forProvider"]["assumeRolePolicy"] = trust_policy().into();
        }
        self.rig.manifest("iam/Role", name, spec)
    }

    /// Calls IAM about a role, behind the controller's back.
    pub(crate) async fn iam(
        &self,
        action: &str,
        role: &str,
        parameters: &[(&str, &str)],
    ) -> Result<String> {
        Ok(self
            .moto
            .query("iam", action, &[&[("RoleName", role)], parameters].concat())
            .await?)
    }

    /// Makes a policy and returns its ARN.
    pub(crate) async fn policy(&self, name: &str) -> Result<String> {
        let statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
        let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
        let parameters = [("PolicyName", name), ("PolicyDocument", &document)];
        Ok(element(
            &self.moto.query("iam", "CreatePolicy", &parameters).await?,
            "Arn",
        )
        .into())
    }

    /// Makes a VPC and returns its ID.
    pub(crate) async fn vpc(&self) -> Result<String> {
        Ok(element(
            &self
                .moto
                .query("ec2", "CreateVpc", &[("CidrBlock", "10.0.0.0/16")])
                .await?,
            "vpcId",
        )
        .into())
    }

    pub(crate) async fn wait_for_description(&self, role: &str, text: &str) -> Result {
        let has_it =
            || async { Ok(element(&self.iam("GetRole", role, &[]).await?, "Description") == text) };
        until(&format!("the description {text:?}"), has_it).await
    }

    /// The controller's writing calls since `mark` that mention `name`.
    pub(crate) fn writes(&self, mark: Mark, name: &str) -> Vec<String> {
        let calls = self.proxy.writes_since(mark).into_iter();
        calls
            .filter(|call| call.body.contains(name))
            .map(|call| call.action)
            .collect()
    }

    /// Asserts that polls change neither the objects nor their resources.
    pub(crate) async fn assert_silence(&self, objects: &[&Value]) -> Result {
        let mut names = Vec::new();
        for object in objects {
            names.push(annotation(&self.rig.settled(object).await?, EXTERNAL_NAME).to_owned());
        }
        let mark = self.proxy.mark();
        assert_unchanged(&self.rig, objects).await?;
        for (object, name) in objects.iter().zip(names) {
            // Other tests' work on this rig may have been counted as polls.
            self.rig.reconcile(object).await?;
            assert_eq!(
                self.writes(mark, &name),
                [""; 0],
                "writes to {name} at rest"
            );
        }
        Ok(())
    }

    /// Asserts silence, and then stops the polls, which would slow the other tests.
    pub(crate) async fn finish(&self, objects: &[&Value]) -> Result {
        self.assert_silence(objects).await?;
        for object in objects {
            self.rig
                .annotate(object, "crossplane.io/paused", "true")
                .await?;
        }
        Ok(())
    }
}

/// Calls of `action` about one role.
pub(crate) fn about(action: &str, role: &str) -> When {
    When::action(action).containing(&format!("RoleName={role}&"))
}

/// The text of the first XML element with this name; empty if there is none.
pub(crate) fn element<'a>(xml: &'a str, name: &str) -> &'a str {
    xml.split_once(&format!("<{name}>"))
        .and_then(|(_, rest)| rest.split('<').next())
        .unwrap_or_default()
}
