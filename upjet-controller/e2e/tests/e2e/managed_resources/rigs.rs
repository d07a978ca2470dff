//! The providers that these tests share. They poll once an hour, so only a watch can make anything
//! happen.

use serde_json::{Value, json};
use tokio::sync::OnceCell;
use upjet_e2e::{Result, Rig, Setup};
use upjet_testkit::{Mark, Moto, Postgres, Proxy, object};

use crate::provider;

const SQL_KINDS: &str = "
resources:
  postgresql_role:
    group: sql
    externalName: {argument: name}
    references: {roles: {type: postgresql_role}}
    connectionDetails: {username: '{{ .external_name }}', endpoint: '{{ .setup.configuration.host }}'}
  postgresql_database:
    group: sql
    externalName: {argument: name}
    references: {owner: {type: postgresql_role}}
  postgresql_schema:
    group: sql
    externalName: {argument: name, template: '{{ .parameters.database }}.{{ .external_name }}'}
    references: {database: {type: postgresql_database}}
  postgresql_grant:
    group: sql
    references:
      database: {type: postgresql_database}
      schema: {type: postgresql_schema}
      role: {type: postgresql_role}
";

const AWS_KINDS: &str = "
resources:
  aws_vpc: {group: ec2, kind: VPC}
  aws_subnet: {group: ec2, references: {vpc_id: {type: aws_vpc}}}
  aws_route_table: {group: ec2, kind: RouteTable, references: {vpc_id: {dataSource: aws_vpc}}}
  aws_security_group:
    group: ec2
    kind: SecurityGroup
    references:
      vpc_id: {type: aws_vpc}
      ingress.cidr_blocks: {type: aws_subnet, attribute: cidr_block, refField: subnetRefs, selectorField: subnetSelector}
  aws_iam_role: {externalName: {argument: name}}
  aws_iam_policy:
    externalName: {argument: name, template: 'arn:aws:iam::123456789012:policy/{{ .external_name }}'}
  aws_iam_role_policy_attachment:
    references: {role: {type: aws_iam_role}, policy_arn: {type: aws_iam_policy, attribute: arn}}
  aws_s3_bucket: {externalName: {argument: bucket}}
  aws_s3_bucket_versioning:
    references: {bucket: {type: aws_s3_bucket}}
  aws_ssm_parameter: {externalName: {argument: name}}
dataSources:
  aws_vpc: {group: data, kind: VPC}
  aws_iam_policy:
    group: data
    externalName: {template: 'arn:aws:iam::123456789012:policy/{{ .external_name }}'}
";

/// A provider over the shared PostgreSQL server. `more` is added to its `provider.yaml`.
pub(crate) async fn sql_provider(more: &str) -> Result<Setup> {
    let setup = provider("postgresql", &format!("{more}{SQL_KINDS}")).poll("1h");
    Ok(setup
        .credentials(Postgres::shared().await?.provider_config())
        .flags(&["--max-reconcile-rate", "100"]))
}

pub(crate) async fn sql() -> Result<(&'static Rig, &'static Postgres)> {
    static RIG: OnceCell<Rig> = OnceCell::const_new();
    let rig = RIG
        .get_or_try_init(|| async { start_for_good(sql_provider("").await?).await })
        .await?;
    Ok((rig, Postgres::shared().await?))
}

pub(crate) async fn aws() -> Result<(&'static Rig, &'static Moto, &'static Proxy)> {
    static RIG: OnceCell<(Rig, Proxy)> = OnceCell::const_new();
    let moto = Moto::shared().await?;
    let start = || async {
        let proxy = Proxy::start(moto).await?;
        let setup = provider("aws", AWS_KINDS)
            .credentials(proxy.provider_config())
            .poll("1h");
        start_for_good(setup).await.map(|rig| (rig, proxy))
    };
    let (rig, proxy) = RIG.get_or_try_init(start).await?;
    Ok((rig, moto, proxy))
}

async fn start_for_good(setup: Setup) -> Result<Rig> {
    let rig = setup.start().await?;
    // A static is never dropped.
    std::fs::remove_dir_all(rig.dir.path())?;
    Ok(rig)
}

/// One scope of a rig. It gives names a suffix, since both scopes share a backend.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub rig: &'a Rig,
    pub namespaced: bool,
}

pub(crate) fn scopes(rig: &Rig) -> [Scope<'_>; 2] {
    [false, true].map(|namespaced| Scope { rig, namespaced })
}

impl Scope<'_> {
    pub(crate) fn name(self, name: &str) -> String {
        format!("{name}-{}", if self.namespaced { "ns" } else { "cl" })
    }

    pub(crate) fn reference(self, name: &str) -> Value {
        json!({"name": self.name(name)})
    }

    pub(crate) fn secret_key(self, secret: &str, key: &str) -> Value {
        let mut selector = self.secret_ref(secret);
        selector["key"] = key.into();
        selector
    }

    pub(crate) fn secret_ref(self, secret: &str) -> Value {
        if self.namespaced {
            self.reference(secret)
        } else {
            json!({"name": self.name(secret), "namespace": self.rig.namespace})
        }
    }

    /// The `providerConfigRef` for the config that [`Rig::provider_config`] wrote.
    pub(crate) fn config_ref(self, name: &str) -> Value {
        if self.namespaced {
            json!({"kind": "ClusterProviderConfig", "name": name})
        } else {
            json!({"name": name})
        }
    }

    /// The provider config that [`config_ref`](Self::config_ref) names, without a spec.
    pub(crate) fn config(self, name: &str) -> Value {
        let (root, kind) = if self.namespaced {
            (".m", "ClusterProviderConfig")
        } else {
            ("", "ProviderConfig")
        };
        object(
            &format!("{}{root}.example.org/v1beta1", self.rig.namespace),
            kind,
            "",
            name,
        )
    }

    pub(crate) fn manifest(self, kind: &str, name: &str, spec: Value) -> Value {
        let manifest = if self.namespaced {
            Rig::namespaced
        } else {
            Rig::manifest
        };
        manifest(self.rig, kind, &self.name(name), spec)
    }

    pub(crate) async fn apply(self, kind: &str, name: &str, for_provider: Value) -> Result<Value> {
        self.apply_spec(kind, name, json!({"forProvider": for_provider}))
            .await
    }

    pub(crate) async fn apply_spec(self, kind: &str, name: &str, spec: Value) -> Result<Value> {
        Ok(self
            .rig
            .cluster
            .apply_value(&self.manifest(kind, name, spec))
            .await?)
    }

    pub(crate) async fn create(self, kind: &str, name: &str, for_provider: Value) -> Result<Value> {
        self.rig
            .settled(&self.apply(kind, name, for_provider).await?)
            .await
    }
}

/// `manifest` with one more field of its metadata.
pub(crate) fn with(mut manifest: Value, field: &str, value: Value) -> Value {
    manifest["metadata"][field] = value;
    manifest
}

/// A column of `pg_roles`; empty if there is no such role.
pub(crate) async fn role_column(postgres: &Postgres, role: &str, column: &str) -> Result<String> {
    Ok(postgres
        .sql(&format!(
            "SELECT {column} FROM pg_roles WHERE rolname = '{role}'"
        ))
        .await?)
}

/// The provider's writing statements since `mark` that hold `text`.
pub(crate) fn statements(postgres: &Postgres, mark: Mark, text: &str) -> Result<Vec<String>> {
    Ok(postgres
        .writes_since(mark)?
        .into_iter()
        .map(|it| it.sql)
        .filter(|sql| sql.contains(text))
        .collect())
}

/// The actions of the provider's writes to AWS since `mark` that hold `text`.
pub(crate) fn aws_writes(proxy: &Proxy, mark: Mark, text: &str) -> Vec<String> {
    proxy
        .writes_since(mark)
        .into_iter()
        .filter(|call| call.body.contains(text))
        .map(|call| call.action)
        .collect()
}

/// The text of the first such element in a reply from AWS.
pub(crate) fn element<'a>(reply: &'a str, name: &str) -> &'a str {
    reply
        .split(&format!("<{name}>"))
        .nth(1)
        .and_then(|rest| rest.split('<').next())
        .expect(reply)
}

/// A policy document that AWS returns unchanged.
pub(crate) fn policy_document() -> String {
    json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": "*"}]})
        .to_string()
}
