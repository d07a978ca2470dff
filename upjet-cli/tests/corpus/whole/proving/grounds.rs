//! The providers, their examples and their backends.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value as Json, json};
use upjet::yaml;
use upjet_testkit::{Cluster, Group, Moto, Postgres, Vault, object, plugin_dir};

use super::{Ground, Site};
use crate::{
    Result, running, upstream,
    whole::{
        self, Checkout,
        servers::{Consul, Keycloak},
    },
};

/// The API groups of provider-upjet-aws whose service moto has.
const EMULATED: &str = "\
    account acm acmpca amp apigateway apigatewayv2 appautoscaling appconfig appmesh appsync \
    athena autoscaling backup batch bedrock bedrockagent budgets ce cloudformation cloudfront \
    cloudtrail cloudwatch cloudwatchevents cloudwatchlogs codebuild codecommit codepipeline \
    cognitoidentity cognitoidp configservice connect datapipeline datasync dax deploy \
    directconnect dms docdb ds dsql dynamodb ec2 ecr ecs efs eks elasticache elasticbeanstalk \
    elasticsearch elb elbv2 emr emrcontainers emrserverless firehose fsx glacier glue guardduty \
    iam identitystore inspector2 iot ivs kafka kinesis kinesisanalyticsv2 kinesisvideo kms \
    lakeformation lambda macie2 medialive mediapackage mediastore memorydb mq neptune \
    networkfirewall networkmanager opensearch opensearchserverless organizations osis pinpoint \
    pipes quicksight ram rds redshift resourcegroups route53 route53resolver s3 s3control \
    s3vectors sagemaker scheduler secretsmanager securityhub servicecatalog servicediscovery \
    servicequotas ses sesv2 sfn signer sns sqs ssm ssoadmin swf timestreamwrite transcribe \
    transfer vpc vpclattice wafv2 workspaces xray";

/// Where AWS answers that there is no such resource, moto raises these. We read before we create,
/// and OpenTofu does not, so only we meet them.
const RAISED_FOR_ABSENCE: [(&str, &str); 2] = [
    (
        "aws_api_gateway_method_response",
        "'NoneType' object has no attribute 'to_json'",
    ),
    ("aws_signer_signing_profile", "moto: KeyError"),
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs checkouts in UPJET_UPSTREAMS, and their plugins in UPJET_PLUGIN_DIR"]
async fn aws() -> Result {
    let checkout = Checkout::find("provider-upjet-aws", "aws")?;
    let mut examples = Vec::new();
    for group in EMULATED.split_whitespace() {
        examples.extend(upstream::files(
            &checkout.path.join("examples").join(group),
        )?);
    }
    let mut ground = Ground {
        data: running::example_data(),
        lanes: 24,
        ..Ground::of_checkout("aws", &checkout, examples)?
    };
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, &ground.definition)?;
    let mut definition = yaml::read::<Json>(file.path(), 4)?.remove(0);
    for (type_name, exception) in RAISED_FOR_ABSENCE {
        definition["resources"][type_name]["notFoundErrors"] = json!([exception]);
    }
    ground.definition = yaml::to_string(&[definition])?;
    let start = async || {
        let moto = Moto::start().await?;
        let configs =
            ["default", "peer"].map(|name| running::configs("aws.upbound.io", name, moto.url()));
        Ok(Site {
            manifests: [vec![running::keys("aws.upbound.io")], configs.concat()].concat(),
            block: moto.provider_config(),
            environment: vec![("AWS_ENDPOINT_URL", moto.url().into())],
            _server: Box::new(moto),
        })
    };
    ground.prove(start).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs checkouts in UPJET_UPSTREAMS, and their plugins in UPJET_PLUGIN_DIR"]
async fn vault() -> Result {
    let checkout = Checkout::find("provider-vault", "vault")?;
    let mut examples = upstream::files(&checkout.path.join("examples/cluster"))?;
    examples.extend(upstream::files(&checkout.path.join("examples/namespaced"))?);
    // The GitHub backend makes Vault call GitHub.
    examples.retain(|it| {
        !mentions(
            it,
            &[
                "\nkind: ProviderConfig",
                "\nkind: ClusterProviderConfig",
                "github.",
            ],
        )
    });
    let start = async || {
        let vault = Vault::start().await?;
        let block = vault.provider_config();
        let mut manifests = configs("vault.upbound.io", "vault-provider-config", &block);
        for config in &mut manifests[1..] {
            config["spec"]["address"] = vault.url().into();
        }
        // Some examples store the login's own Secret, and some use a config of their namespace.
        let mut secret = object("v1", "Secret", "vault", "vault-creds");
        secret["stringData"] = json!({"credentials": block.to_string()});
        let mut local = manifests[2].clone();
        local["kind"] = "ProviderConfig".into();
        local["metadata"]["namespace"] = "vault".into();
        local["spec"]["credentials"]["secretRef"] =
            json!({"namespace": "vault", "name": "vault-creds", "key": "credentials"});
        manifests.extend([local, secret]);
        Ok(Site::new(manifests, block, vault))
    };
    Ground::of_checkout("vault", &checkout, examples)?
        .prove(start)
        .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs UPJET_UPSTREAMS, UPJET_PLUGIN_DIR, and a Keycloak distribution in UPJET_KEYCLOAK"]
async fn keycloak() -> Result {
    let checkout = Checkout::find("provider-keycloak", "keycloak")?;
    let mut examples = Vec::new();
    for folder in ["dev/demos/basic", "dev/demos/orgs", "examples"] {
        examples.extend(upstream::files(&checkout.path.join(folder))?);
    }
    // The LDAP examples need a server on another host.
    let others = [
        "\nkind: ProviderConfig",
        "apiVersion: pkg.crossplane.io",
        "apiVersion: ldap.",
    ];
    examples.retain(|it| !mentions(it, &others));
    let ground = Ground {
        is_slow_to_start: true,
        ..Ground::of_checkout("keycloak", &checkout, examples)?
    };
    let start = async || {
        let keycloak = Keycloak::start(&["--features=admin-fine-grained-authz:v1"]).await?;
        let url = format!("http://127.0.0.1:{}", keycloak.port);
        let block =
            json!({"url": url, "client_id": "admin-cli", "username": "admin", "password": "admin"});
        let [mut manifests, mut default] = ["keycloak-provider-config", "default"]
            .map(|name| configs("keycloak.crossplane.io", name, &block));
        manifests[2] = default.remove(1);
        Ok(Site::new(manifests, block, keycloak))
    };
    ground.prove(start).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes"]
async fn kubernetes() -> Result {
    let ground = Ground {
        is_slow_to_start: true,
        ..Ground::generated("kubernetes", plugin_dir(Group::V6).await?)?
    };
    let start = async || {
        let cluster = Cluster::start().await?;
        cluster.start_controller_manager().await?;
        let block = json!({"config_path": cluster.kubeconfig()});
        Ok(Site::generated("kubernetes", block, cluster))
    };
    ground.prove(start).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes"]
async fn postgresql() -> Result {
    let start = async || {
        let postgres = Postgres::start().await?;
        Ok(Site::generated(
            "postgresql",
            postgres.provider_config(),
            postgres,
        ))
    };
    let plugins = plugin_dir(Group::Postgres).await?;
    Ground::generated("postgresql", plugins)?.prove(start).await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs consul on PATH, and its plugin in UPJET_PLUGIN_DIR"]
async fn consul() -> Result {
    let start = async || {
        let consul = Consul::start().await?;
        Ok(Site::generated("consul", consul.provider_config(), consul))
    };
    Ground::generated("consul", whole::plugin_dir()?)?
        .prove(start)
        .await
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "belongs with the others"]
async fn tls_and_random() -> Result {
    for plugin in ["random", "tls"] {
        let start = async || Ok(Site::generated(plugin, json!({}), ()));
        let plugins = plugin_dir(Group::Base).await?;
        Ground::generated(plugin, plugins)?.prove(start).await?;
    }
    Ok(())
}

impl Ground {
    fn of_checkout(
        plugin: &'static str,
        checkout: &Checkout,
        examples: Vec<PathBuf>,
    ) -> Result<Self> {
        Ok(Self {
            plugin,
            plugin_dir: whole::plugin_dir()?,
            definition: checkout.init("--from-source", "")?,
            examples,
            data: json!({}),
            lanes: 1,
            is_slow_to_start: false,
        })
    }

    /// What `upjet init` and `upjet generate examples` make of the plugin's resource types, unedited.
    fn generated(plugin: &'static str, plugin_dir: PathBuf) -> Result<Self> {
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join("generated")
            .join(plugin);
        fs::create_dir_all(&dir)?;
        let upjet = |arguments: &[&str]| -> Result<String> {
            let mut command = Command::new(env!("CARGO_BIN_EXE_upjet"));
            command
                .args(arguments)
                .current_dir(&dir)
                .env("UPJET_PLUGIN_DIR", &plugin_dir);
            let output = command.output()?;
            assert!(
                output.status.success(),
                "{}",
                String::from_utf8_lossy(&output.stderr)
            );
            Ok(String::from_utf8(output.stdout)?)
        };
        let file = dir.join("provider.yaml");
        fs::write(
            &file,
            upjet(&["init", "--source", &format!("hashicorp/{plugin}")])?,
        )?;
        let mut definition = yaml::read::<Json>(&file, 4)?.remove(0);
        // Data sources read what no example makes, and some of them call other hosts.
        definition["dataSources"] = json!({});
        let definition = yaml::to_string(&[definition])?;
        fs::write(&file, &definition)?;
        upjet(&["generate", "examples", "--out", "examples", "--force"])?;
        fs::remove_file(dir.join("examples/providerconfig.yaml"))?;
        Ok(Self {
            plugin,
            definition,
            examples: upstream::files(&dir.join("examples"))?,
            data: json!({}),
            lanes: 1,
            is_slow_to_start: false,
            plugin_dir,
        })
    }
}

impl Site {
    fn new(manifests: Vec<Json>, block: Json, server: impl std::any::Any) -> Self {
        Self {
            manifests,
            block,
            environment: Vec::new(),
            _server: Box::new(server),
        }
    }

    fn generated(plugin: &str, block: Json, server: impl std::any::Any) -> Self {
        Self::new(
            configs(&format!("{plugin}.example.org"), "default", &block),
            block,
            server,
        )
    }
}

/// A Secret with `block`, and a provider config of each scope that reads it.
fn configs(root: &str, name: &str, block: &Json) -> Vec<Json> {
    let mut secret = object("v1", "Secret", "default", "login");
    secret["stringData"] = json!({"block": block.to_string()});
    let config = |root: &str, kind| {
        let mut config = object(&format!("{root}/v1beta1"), kind, "", name);
        let pointer = json!({"namespace": "default", "name": "login", "key": "block"});
        config["spec"] = json!({"credentials": {"source": "Secret", "secretRef": pointer}});
        config
    };
    let namespaced = config(&root.replacen('.', ".m.", 1), "ClusterProviderConfig");
    vec![secret, config(root, "ProviderConfig"), namespaced]
}

fn mentions(file: &Path, texts: &[&str]) -> bool {
    fs::read_to_string(file).is_ok_and(|content| texts.iter().any(|text| content.contains(text)))
}
