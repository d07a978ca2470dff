//! Objects and provider configs as they are under the Go provider. One controller serves them all.

use std::{collections::BTreeMap, fs};

use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use upjet::{Error, Json, Result, json, kube::config::Kubeconfig};
use upjet_testkit::{
    Call, Cluster, Group, Mark, Moto, Process, Proxy, When, condition, eventually, object, plugin,
};

const ROOT: &str = "aws.takeover.org";
const EXTERNAL_NAME: &str = "crossplane.io/external-name";
const POD_REGION: &str = "eu-west-1";

struct World {
    cluster: &'static Cluster,
    moto: &'static Moto,
    proxy: Proxy,
    start: Mark,
    provider: Process,
}

#[tokio::test]
async fn what_worked_under_go_still_works() -> Result<()> {
    // The uncertain names are as `upjet init` leaves them.
    let guessed = json!({"externalName": {"argument": "name", "uncertain": true}});
    let by_identifier = json!({"externalName": {"argument": "cluster_identifier"}});
    let resources = json!({
        "aws_docdb_cluster": by_identifier,
        "aws_ecs_cluster": guessed,
        "aws_eks_cluster": {"externalName": {"argument": "name"}},
        "aws_iam_access_key": {},
        "aws_iam_policy": guessed,
        "aws_kms_alias": guessed,
        "aws_rds_cluster": by_identifier,
        "aws_sns_topic": guessed,
        "aws_sqs_queue": {},
    });
    let settings = crate::settings_in(ROOT, &plugin(Group::Aws, "aws").await?, resources)?;
    let world = World::start(&settings).await?;
    tokio::try_join!(
        a_taken_over_password_follows_its_rotation(&world),
        an_rds_cluster_has_its_keys_and_is_not_downgraded(&world),
        a_queue_and_an_access_key_have_their_keys(&world),
        an_alias_is_named_without_its_prefix(&world),
        a_resource_with_an_arn_is_created_or_adopted_by_name(&world),
        keys_for_govcloud_need_no_partition(&world),
        a_cluster_auth_keeps_its_token_fresh(&world),
    )?;
    the_plugin_gets_the_sdks_variables_and_no_keys(&world)
}

async fn a_taken_over_password_follows_its_rotation(world: &World) -> Result<()> {
    // The emulator has no DocumentDB, whose API is that of RDS.
    world
        .create_database("documents", "aurora-mysql", "5.0.0")
        .await?;
    let about_it = When::action("DescribeDBClusters").containing("documents");
    let _as_documentdb = world
        .proxy
        .rewrite(about_it, |reply| reply.replace("aurora-mysql", "docdb"));
    world
        .put_secret("documents-input", "first-password")
        .await?;
    let spec = json!({
        "region": "us-east-1",
        "masterUsername": "admin",
        "masterPasswordSecretRef": secret_key("documents-input"),
    });
    let database = from_go(managed("docdb", "Cluster", "documents", spec), "documents");
    world.apply_until_ready(&database).await?;
    assert_eq!(world.keys("documents").await?["password"], "first-password");

    world
        .put_secret("documents-input", "second-password")
        .await?;
    world
        .wait_for_key("documents", "password", |it| it == "second-password")
        .await?;
    let sent =
        |call: &Call| call.parameter("MasterUserPassword").as_deref() == Some("second-password");
    assert!(world.calls().iter().any(sent));
    assert!(!world.provider.output().contains("second-password"));
    Ok(())
}

async fn an_rds_cluster_has_its_keys_and_is_not_downgraded(world: &World) -> Result<()> {
    world
        .create_database("orders", "aurora-postgresql", "15.7")
        .await?;
    let spec =
        json!({"region": "us-east-1", "engine": "aurora-postgresql", "engineVersion": "15.7"});
    let database = from_go(managed("rds", "Cluster", "orders", spec), "orders");
    let database = world.apply_until_ready(&database).await?;
    let keys = world.keys("orders").await?;
    let status = &database["status"]["atProvider"];
    assert_eq!(
        json!([
            keys["endpoint"],
            keys["reader_endpoint"],
            keys["master_username"],
            keys["port"]
        ]),
        json!([
            status["endpoint"],
            status["readerEndpoint"],
            "admin",
            "5432"
        ])
    );

    let earlier = json!({"spec": {"forProvider": {"engineVersion": "15.4"}}});
    let edited = world.cluster.patch(&database, earlier).await?;
    let is_settled = |now: &Json| {
        let synced = condition(now, "Synced");
        synced["status"] == "True"
            && synced["observedGeneration"] == edited["metadata"]["generation"]
    };
    world
        .cluster
        .wait_until(&database, "Synced", is_settled)
        .await?;

    // Nor does another update carry it along.
    let longer = json!({"spec": {"forProvider": {"backupRetentionPeriod": 9}}});
    world.cluster.patch(&database, longer).await?;
    eventually("the update", || async {
        let is_it = |call: &Call| call.body.contains("BackupRetentionPeriod=9");
        world.calls().into_iter().find(is_it).ok_or("not sent")
    })
    .await?;
    let downgrades = |call: &&Call| call.body.contains("EngineVersion=15.4");
    assert_eq!(world.calls().iter().find(downgrades), None);
    Ok(())
}

async fn a_queue_and_an_access_key_have_their_keys(world: &World) -> Result<()> {
    let name = json!({"QueueName": "jobs"});
    let created = world
        .moto
        .json("sqs", "AmazonSQS.CreateQueue", &name)
        .await?;
    let mut queue = managed("sqs", "Queue", "jobs", json!({"region": "us-east-1"}));
    queue["metadata"]["annotations"] = json!({EXTERNAL_NAME: created["QueueUrl"]});
    queue["spec"]["managementPolicies"] = json!(["Observe"]);
    world.apply_until_ready(&queue).await?;
    assert_eq!(created["QueueUrl"], world.keys("jobs").await?["url"]);

    world
        .moto
        .query("iam", "CreateUser", &[("UserName", "robot")])
        .await?;
    let key = managed("iam", "AccessKey", "robot", json!({"user": "robot"}));
    let key = world.apply_until_ready(&key).await?;
    let keys = world.keys("robot").await?;
    assert_eq!(key["status"]["atProvider"]["id"], keys["username"]);
    assert_eq!(keys["password"], keys["attribute.secret"]);
    Ok(())
}

async fn an_alias_is_named_without_its_prefix(world: &World) -> Result<()> {
    let key = world
        .moto
        .json("kms", "TrentService.CreateKey", &json!({}))
        .await?;
    let key = &key["KeyMetadata"]["KeyId"];
    let existing = json!({"AliasName": "alias/old", "TargetKeyId": key});
    world
        .moto
        .json("kms", "TrentService.CreateAlias", &existing)
        .await?;
    let spec = json!({"region": "us-east-1", "targetKeyId": key});
    for (alias, name) in [
        (
            from_go(managed("kms", "Alias", "taken-over", spec.clone()), "old"),
            "old",
        ),
        (managed("kms", "Alias", "new", spec), "new"),
    ] {
        let alias = world.apply_until_ready(&alias).await?;
        assert_eq!(alias["metadata"]["annotations"][EXTERNAL_NAME], name);
        assert_eq!(alias["status"]["atProvider"]["id"], format!("alias/{name}"));
    }
    let creates = world
        .calls()
        .into_iter()
        .filter(|call| call.action == "CreateAlias");
    assert_eq!(creates.count(), 1);
    Ok(())
}

async fn a_resource_with_an_arn_is_created_or_adopted_by_name(world: &World) -> Result<()> {
    let statement = json!({"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"});
    let document = json!({"Version": "2012-10-17", "Statement": [statement]}).to_string();
    let policy = json!({"path": "/team/", "policy": document});
    for (group, kind, spec, arn) in [
        (
            "iam",
            "Policy",
            policy,
            "arn:aws:iam::123456789012:policy/team/iam",
        ),
        (
            "ecs",
            "Cluster",
            json!({"region": "us-west-2"}),
            "arn:aws:ecs:us-west-2:123456789012:cluster/ecs",
        ),
    ] {
        let mut observer = managed(group, kind, &format!("{group}-observer"), spec.clone());
        observer["metadata"]["annotations"] = json!({EXTERNAL_NAME: group});
        observer["spec"]["managementPolicies"] = json!(["Observe"]);
        for object in [managed(group, kind, group, spec), observer] {
            let object = world.apply_until_ready(&object).await?;
            assert_eq!(object["metadata"]["annotations"][EXTERNAL_NAME], group);
            assert_eq!(object["status"]["atProvider"]["id"], arn);
        }
    }
    assert_eq!(world.sts_regions("default"), [POD_REGION]);
    Ok(())
}

async fn keys_for_govcloud_need_no_partition(world: &World) -> Result<()> {
    world.configure("government").await?;
    let mut topic = managed("sns", "Topic", "alerts", json!({"region": "us-gov-east-1"}));
    topic["spec"]["providerConfigRef"] = json!({"name": "government"});
    world.apply_until_ready(&topic).await?;
    assert_eq!(
        world.keys("alerts").await?["arn"],
        "arn:aws-us-gov:sns:us-gov-east-1:123456789012:alerts"
    );
    assert_eq!(world.sts_regions("government"), ["us-gov-west-1"]);
    Ok(())
}

async fn a_cluster_auth_keeps_its_token_fresh(world: &World) -> Result<()> {
    let cluster = json!({
        "region": POD_REGION,
        "roleArn": "arn:aws:iam::123456789012:role/eks",
        "vpcConfig": {"subnetIds": ["subnet-1", "subnet-2"]},
    });
    let cluster = managed("eks", "Cluster", "shop", cluster);
    let cluster = world.apply_until_ready(&cluster).await?;
    let spec =
        json!({"region": POD_REGION, "clusterNameRef": {"name": "shop"}, "refreshPeriod": "5s"});
    let mut auth = managed("eks", "ClusterAuth", "shop-auth", spec);
    auth["apiVersion"] = format!("eks.{ROOT}/v1beta1").into();
    auth["metadata"]["annotations"] = json!({"crossplane.io/poll-interval": "2s"});
    let auth = world.apply_until_ready(&auth).await?;

    let keys = world.keys("shop-auth").await?;
    assert_eq!(
        Vec::from_iter(keys.keys()),
        ["clusterCA", "endpoint", "kubeconfig"]
    );
    assert_eq!(
        cluster["status"]["atProvider"]["endpoint"],
        keys["endpoint"]
    );
    let kubeconfig = Kubeconfig::from_yaml(&keys["kubeconfig"])?;
    assert_eq!(kubeconfig.current_context.as_deref(), Some("shop"));
    let kubeconfig: Json = serde_saphyr::from_str(&keys["kubeconfig"])?;
    let token = kubeconfig["users"][0]["user"]["token"]
        .as_str()
        .unwrap_or_default();
    let request = BASE64_URL_SAFE_NO_PAD.decode(token.trim_start_matches("k8s-aws-v1."))?;
    let request = String::from_utf8(request)?;
    for part in ["GetCallerIdentity", "x-k8s-aws-id", "Credential=default"] {
        assert!(request.contains(part), "{request}");
    }
    assert!(!auth.to_string().contains(token) && !world.provider.output().contains(token));

    world
        .wait_for_key("shop-auth", "kubeconfig", |it| !it.contains(token))
        .await?;
    let first = &auth["status"]["atProvider"];
    assert_eq!(
        Vec::from_iter(first.as_object().unwrap().keys()),
        ["lastRefreshTime"]
    );
    let has_moved = |now: &Json| now["status"]["atProvider"] != *first;
    world
        .cluster
        .wait_until(&auth, "a later refresh", has_moved)
        .await?;

    let mistake = json!({"spec": {"forProvider": {"refreshPeriod": "often"}}});
    world.cluster.patch(&auth, mistake).await?;
    let refused = world
        .cluster
        .wait_condition(&auth, "Synced", "False")
        .await?;
    let message = condition(&refused, "Synced")["message"].to_string();
    assert!(
        message.contains("refreshPeriod: must be a duration"),
        "{message}"
    );
    world.cluster.delete(&auth).await?;
    Ok(world.cluster.wait_gone(&auth).await?)
}

fn the_plugin_gets_the_sdks_variables_and_no_keys(world: &World) -> Result<()> {
    let environments = world.provider.children().into_iter();
    let environments =
        environments.filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/environ")).ok());
    let plugins: Vec<_> = environments
        .filter(|it| it.contains("TF_PLUGIN_MAGIC_COOKIE"))
        .collect();
    assert!(!plugins.is_empty());
    for environment in plugins {
        assert!(environment.contains("AWS_USE_FIPS_ENDPOINT=true"));
        assert!(!environment.contains("AWS_SECRET_ACCESS_KEY"));
    }
    Ok(())
}

/// An object whose connection Secret has its name.
fn managed(group: &str, kind: &str, name: &str, for_provider: Json) -> Json {
    let mut object = object(&format!("{group}.{ROOT}/v1alpha1"), kind, "", name);
    object["spec"] = json!({
        "forProvider": for_provider,
        "writeConnectionSecretToRef": {"namespace": "default", "name": name},
    });
    object
}

/// `object` with the annotations that Go leaves after a create.
fn from_go(mut object: Json, external_name: &str) -> Json {
    object["metadata"]["annotations"] = json!({
        EXTERNAL_NAME: external_name,
        "crossplane.io/external-create-pending": "2024-01-01T00:00:00Z",
        "crossplane.io/external-create-succeeded": "2024-01-01T00:00:01Z",
    });
    object
}

fn secret_key(name: &str) -> Json {
    json!({"namespace": "default", "name": name, "key": "value"})
}

impl World {
    async fn start(settings: &tempfile::TempDir) -> Result<Self> {
        let (cluster, moto) = tokio::try_join!(Cluster::shared(), Moto::shared())?;
        let proxy = Proxy::start(moto).await?;
        let flags = "--install-crds --skip-default-tags --metrics-bind-address=0 \
                     --health-probe-bind-addr=127.0.0.1:0 --kubeconfig";
        let mut command = crate::program(settings, flags);
        command.arg(cluster.controller_kubeconfig()).envs([
            ("AWS_REGION", POD_REGION),
            ("AWS_SECRET_ACCESS_KEY", "the-pods-own"),
            ("AWS_USE_FIPS_ENDPOINT", "true"),
        ]);
        let world = Self {
            cluster,
            moto,
            start: proxy.mark(),
            proxy,
            provider: Process::spawn(command)?,
        };
        world.provider.wait_ready().await?;
        world.configure("default").await?;
        Ok(world)
    }

    /// A provider config whose access key is its name, and which sends every call to the proxy.
    async fn configure(&self, name: &str) -> Result<()> {
        let file =
            format!("[default]\naws_access_key_id = {name}\naws_secret_access_key = fake-key");
        let secret = format!("{name}-keys");
        self.put_secret(&secret, &file).await?;
        let mut config = object(&format!("{ROOT}/v1beta1"), "ProviderConfig", "", name);
        config["spec"] = json!({
            "credentials": {"source": "Secret", "secretRef": secret_key(&secret)},
            "endpoint": {"url": {"type": "Static", "static": self.proxy.url()}},
            "skip_credentials_validation": true,
            "skip_metadata_api_check": true,
            "skip_region_validation": true,
            "skip_requesting_account_id": true,
        });
        self.cluster.apply_value(&config).await?;
        Ok(())
    }

    async fn create_database(&self, name: &str, engine: &str, version: &str) -> Result<()> {
        let parameters = [
            ("DBClusterIdentifier", name),
            ("Engine", engine),
            ("EngineVersion", version),
            ("MasterUsername", "admin"),
            ("MasterUserPassword", "first-password"),
            ("Port", "5432"),
        ];
        self.moto
            .query("rds", "CreateDBCluster", &parameters)
            .await?;
        Ok(())
    }

    async fn put_secret(&self, name: &str, value: &str) -> Result<()> {
        let mut secret = object("v1", "Secret", "default", name);
        secret["stringData"] = json!({"value": value});
        self.cluster.apply_value(&secret).await?;
        Ok(())
    }

    async fn apply_until_ready(&self, object: &Json) -> Result<Json> {
        self.cluster.apply_value(object).await?;
        Ok(self.cluster.wait_condition(object, "Ready", "True").await?)
    }

    async fn keys(&self, secret: &str) -> Result<BTreeMap<String, String>> {
        let secret = self
            .cluster
            .get(&object("v1", "Secret", "default", secret))
            .await?;
        let mut keys = BTreeMap::new();
        for (key, value) in secret["data"].as_object().into_iter().flatten() {
            // The emulator's certificate authority is no text.
            let bytes = BASE64_STANDARD.decode(value.as_str().unwrap_or_default())?;
            keys.insert(key.clone(), String::from_utf8_lossy(&bytes).into_owned());
        }
        Ok(keys)
    }

    async fn wait_for_key(
        &self,
        secret: &str,
        key: &str,
        holds: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let probe = || async {
            let is_new = holds(&self.keys(secret).await?[key]);
            is_new.then_some(()).ok_or(Error::new("it is unchanged"))
        };
        Ok(eventually(&format!("a new {key} in {secret}"), probe).await?)
    }

    fn calls(&self) -> Vec<Call> {
        self.proxy.calls_since(self.start)
    }

    fn sts_regions(&self, access_key: &str) -> Vec<String> {
        let mut calls = self.calls();
        calls.retain(|call| call.service == "sts" && call.access_key == access_key);
        let mut regions: Vec<_> = calls.into_iter().map(|call| call.region).collect();
        regions.dedup();
        regions
    }
}
