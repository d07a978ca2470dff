//! What a plugin talks to.

use serde_json::{Value as Json, json};
use tempfile::TempDir;
use upjet_testkit::{Group, Moto, Postgres};

use crate::{Result, case::Trial};

pub(crate) enum Backend {
    Aws(Moto),
    Postgres(Postgres),
    Files(TempDir),
    /// The resources exist only in their state.
    None,
}

impl Backend {
    pub(crate) fn group(&self) -> Group {
        match self {
            Self::Aws(_) => Group::Aws,
            Self::Postgres(_) => Group::Postgres,
            Self::Files(_) | Self::None => Group::Base,
        }
    }

    pub(crate) fn provider_block(&self) -> Json {
        match self {
            Self::Aws(moto) => moto.provider_config(),
            Self::Postgres(server) => server.provider_config(),
            Self::Files(_) | Self::None => json!({}),
        }
    }

    /// Whether a second user of the plugin can update its resources, which is how they are made to
    /// drift.
    pub(crate) fn is_remote(&self) -> bool {
        matches!(self, Self::Aws(_) | Self::Postgres(_))
    }

    pub(crate) fn can_drift(&self) -> bool {
        !matches!(self, Self::None)
    }

    /// Makes a file drift. Other resources are left alone.
    pub(crate) fn overwrite(&self, trial: &Trial) -> Result {
        if let (Self::Files(_), Some(drifted)) = (self, &trial.drifted) {
            std::fs::write(
                drifted["filename"].as_str().ok_or("no filename")?,
                "drifted",
            )?;
        }
        Ok(())
    }

    /// Makes what `<placeholder>` stands for in a case, for the resource called `name`.
    pub(crate) async fn provide(&self, placeholder: &str, name: &str) -> Result<String> {
        Ok(match (self, placeholder) {
            (_, "name") => name.into(),
            (Self::None, "key") => rcgen::KeyPair::generate()?.serialize_pem(),
            (Self::Files(dir), "path") => dir.path().join(name).display().to_string(),
            (Self::Postgres(server), "role" | "schema") => {
                server
                    .sql(&format!("CREATE {placeholder} {name}_{placeholder}"))
                    .await?;
                format!("{name}_{placeholder}")
            }
            (Self::Aws(moto), "bucket") => moto
                .s3("PUT", &format!("/{name}"), "")
                .await
                .map(|_| name.into())?,
            (Self::Aws(moto), "role") => {
                moto.query(
                    "iam",
                    "CreateRole",
                    &[("RoleName", name), ("AssumeRolePolicyDocument", "{}")],
                )
                .await?;
                name.into()
            }
            (Self::Aws(moto), "vpc") => element(
                &moto
                    .query("ec2", "CreateVpc", &[("CidrBlock", "10.0.0.0/16")])
                    .await?,
                "vpcId",
            )?,
            (Self::Aws(moto), "group") => {
                let names = [("GroupName", name), ("GroupDescription", name)];
                element(
                    &moto.query("ec2", "CreateSecurityGroup", &names).await?,
                    "groupId",
                )?
            }
            _ => return Err(format!("<{placeholder}> stands for nothing").into()),
        })
    }
}

fn element(xml: &str, name: &str) -> Result<String> {
    Ok(xml
        .split(&format!("<{name}>"))
        .nth(1)
        .and_then(|rest| rest.split('<').next())
        .ok_or(xml)?
        .into())
}
