//! A small stand-in for the controller: enough to take one resource through its life.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value as Json, json};
use tokio::task::JoinHandle;
use upjet_core::{
    Applied, Credentials, Instance, Plan, Provider, Result, Schema, Selection, Session, Value, json,
};
use upjet_terraform::{Plugin, PluginOptions, PluginStats};
use upjet_testkit::{Group, eventually};

pub(crate) async fn binary(name: &str) -> Result<PathBuf> {
    Ok(upjet_testkit::plugin(Group::Base, name).await?)
}

pub(crate) async fn plugin(name: &str, options: PluginOptions) -> Result<Plugin> {
    Ok(Plugin::new(binary(name).await?, options))
}

pub(crate) fn credentials(block: Json) -> Arc<Credentials> {
    Arc::new(Credentials::new(block))
}

pub(crate) fn empty() -> Arc<Credentials> {
    credentials(json!({}))
}

/// Writes an executable shell script.
pub(crate) fn script(path: &Path, body: &str) -> Result<PathBuf> {
    // A file that we had open for writing could be busy in another test's forked child, so `cp`
    // makes the real one.
    let draft = path.with_extension("draft");
    fs::write(&draft, format!("#!/bin/sh\n{body}\n"))?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o755))?;
    assert!(
        std::process::Command::new("cp")
            .arg(draft)
            .arg(path)
            .status()?
            .success()
    );
    Ok(path.to_owned())
}

pub(crate) fn exists(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}")).exists()
}

pub(crate) async fn wait_stats(
    plugin: &Plugin,
    what: &str,
    holds: impl Fn(&PluginStats) -> bool,
) -> Result<PluginStats> {
    let probe = || async {
        Some(plugin.stats())
            .filter(&holds)
            .ok_or_else(|| format!("{:?}", plugin.stats()))
    };
    Ok(eventually(what, probe).await?)
}

/// One resource type, and a session to manage it through.
#[derive(Clone)]
pub(crate) struct Resource {
    pub(crate) schema: Arc<Schema>,
    pub(crate) session: Arc<dyn Session>,
}

impl Resource {
    pub(crate) async fn of(
        plugin: &Plugin,
        name: &str,
        credentials: &Arc<Credentials>,
    ) -> Result<Self> {
        let schema = plugin
            .schema(&Selection::resources([name]))
            .await?
            .resources[name]
            .clone();
        Ok(Self {
            schema,
            session: plugin.configure(credentials).await?,
        })
    }

    pub(crate) async fn validate(&self, config: &Json) -> Result<()> {
        self.session
            .validate(&self.schema, &complete(&self.schema, config)?)
            .await
    }

    pub(crate) async fn plan(&self, prior: &Instance, config: &Json) -> Result<Plan> {
        let config = complete(&self.schema, config)?;
        let proposed = upjet_diff::proposed_state(self.schema.block(), &prior.state, &config);
        self.session
            .plan(&self.schema, prior, &proposed, &config)
            .await
    }

    pub(crate) async fn apply(
        &self,
        prior: &Instance,
        plan: &Plan,
        config: &Json,
    ) -> Result<Applied> {
        Ok(self
            .session
            .apply(
                &self.schema,
                &prior.state,
                &plan.planned,
                &complete(&self.schema, config)?,
            )
            .await)
    }

    /// Plans and applies; a null `config` destroys.
    pub(crate) async fn change(&self, prior: &Instance, config: &Json) -> Result<Instance> {
        let applied = self
            .apply(prior, &self.plan(prior, config).await?, config)
            .await?;
        applied.error.map_or(Ok(applied.instance), Err)
    }

    pub(crate) async fn create(&self, config: &Json) -> Result<Instance> {
        self.validate(config).await?;
        self.change(&Instance::default(), config).await
    }

    pub(crate) async fn read(&self, current: &Instance) -> Result<Instance> {
        self.session.read(&self.schema, current).await
    }
}

/// Starts an hour-long Apply on the time plugin, and returns once its request has been sent.
pub(crate) async fn start_long_apply(plugin: &Plugin) -> Result<JoinHandle<Applied>> {
    let sleep = Resource::of(plugin, "time_sleep", &empty()).await?;
    let (applier, config) = (sleep.clone(), json!({"create_duration": "1h"}));
    let (plan, complete) = (
        sleep.plan(&Instance::default(), &config).await?,
        complete(&sleep.schema, &config)?,
    );
    let apply = tokio::spawn(async move {
        applier
            .session
            .apply(&applier.schema, &Value::Null, &plan.planned, &complete)
            .await
    });
    tokio::task::yield_now().await;
    // This follows it on the same connection.
    let other = Resource::of(plugin, "time_sleep", &empty()).await?;
    other.validate(&config).await?;
    Ok(apply)
}

/// Interrupts an Apply, which must have been alive until then.
pub(crate) async fn interrupt(plugin: &Plugin, apply: JoinHandle<Applied>) -> Result<()> {
    assert!(!apply.is_finished());
    // A Stop that overtakes the plugin's own start of the Apply does not affect it.
    let stop = || async {
        plugin.interrupt().await;
        apply.is_finished().then_some(()).ok_or("it runs")
    };
    eventually("the Apply returns", stop).await?;
    let error = apply.await?.error.expect("an interrupted Apply fails");
    // It returns no state, which does not show that nothing was made.
    assert!(
        error.is_uncertain() && error.to_string().contains("context canceled"),
        "{error}"
    );
    Ok(())
}

pub(crate) async fn refusal(plugin: &Plugin, credentials: &Arc<Credentials>) -> String {
    plugin
        .configure(credentials)
        .await
        .err()
        .expect("configure should fail")
        .to_string()
}

pub(crate) fn complete(schema: &Schema, config: &Json) -> Result<Value> {
    let mut config = json::from_block(schema.block(), config)?;
    schema.block().complete(&mut config);
    Ok(config)
}
