//! A packaged provider over the aws plugin and the emulator.

use std::{path::Path, sync::Arc};

use upjet_e2e::{Result, until};
use upjet_testkit::{Group, Moto, Pod, Proxy, plugin};

use crate::{Project, UPJET};

const KINDS: &str = "
terraform: {path: terraform-provider-aws}
resources:
  aws_iam_role: {externalName: {argument: name}}
  aws_vpc:
    group: ec2
    kind: VPC
    connectionDetails: {id: '{{ .state.id }}'}
  aws_internet_gateway:
    group: ec2
    kind: InternetGateway
    references: {vpc_id: {type: aws_vpc}}
  aws_route_table:
    group: ec2
    kind: RouteTable
    references:
      vpc_id: {type: aws_vpc}
      route.gateway_id: {type: aws_internet_gateway}
";

pub(crate) struct Aws {
    pub project: Project,
    pub proxy: Proxy,
    moto: &'static Moto,
}

impl Aws {
    pub(crate) async fn new(name: &'static str) -> Result<Self> {
        let project = Project::new(name).await?;
        let moto = Moto::shared().await?;
        let header = format!("name: provider-{name}\nrootGroup: {name}.example.org");
        project.write("provider.yaml", &format!("{header}{KINDS}"))?;
        let program = plugin(Group::Aws, "aws").await?;
        project.write_launcher("terraform-provider-aws", &program, "")?;
        let proxy = Proxy::start(moto).await?;
        Ok(Self {
            project,
            proxy,
            moto,
        })
    }

    /// Pushes version `number`, which differs from the others only in a flag of no account.
    pub(crate) async fn push(&self, number: u8) -> Result<String> {
        let flags = format!(
            "--poll=2s --lease-duration=20s --max-plugins={}",
            number + 1
        );
        let project = &self.project;
        project.write_launcher("controller", Path::new(UPJET), &flags)?;
        project
            .push(&format!("v{number}"), "--binary controller")
            .await
    }

    /// Applies what `upjet generate runtime-config` prints. Returns the config's name.
    pub(crate) async fn apply_runtime_config(&self) -> Result<String> {
        let manifests = self.project.run("generate runtime-config").await?;
        self.project.cluster.apply(&manifests).await?;
        Ok(self.project.provider())
    }

    /// Installs `image`, gives it a provider config, and returns its pod once that works.
    pub(crate) async fn install(&self, image: &str, runtime_config: &str) -> Result<Arc<Pod>> {
        self.project.choose(image, runtime_config).await?;
        let pod = self.project.pod(image).await?;
        let block = self.proxy.provider_config();
        self.project.configure("example.org", &block).await?;
        let is_leader = || async { Ok(pod.process().metric("upjet_active").await? == 1.0) };
        until("the pod to lead", is_leader).await?;
        Ok(pod)
    }

    pub(crate) async fn ec2(&self, action: &str, filter: &str, value: &str) -> Result<String> {
        let filter = [("Filter.1.Name", filter), ("Filter.1.Value.1", value)];
        Ok(self.moto.query("ec2", action, &filter).await?)
    }

    /// The IDs of the VPCs with this block of addresses.
    pub(crate) async fn vpcs(&self, cidr: &str) -> Result<Vec<String>> {
        let xml = self.ec2("DescribeVpcs", "cidr", cidr).await?;
        let ids = xml
            .split("<vpcId>")
            .skip(1)
            .filter_map(|rest| rest.split('<').next());
        Ok(ids.map(String::from).collect())
    }
}
