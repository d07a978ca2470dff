//! A controller that serves many kinds, and has no objects.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use futures::{StreamExt, TryStreamExt, stream};
use upjet::{Json, Options, PluginSource, Provider, json, model::Selection};
use upjet_testkit::Cluster;

use crate::{
    launch::{self, Described},
    support::Result,
    target::Target,
    usage::{cpu_with_plugins, open_descriptors, own_megabytes, shared_megabytes},
};

/// Long enough for the plugin that told its schema to end, and for idle connections to settle.
const REST: Duration = Duration::from_secs(30);

/// Terraform types, each of which becomes a kind.
struct Types {
    resources: Vec<String>,
    data_sources: Vec<String>,
}

/// A cluster with the CRDs of many kinds, and their provider.
struct Installed {
    cluster: Cluster,
    provider: Described,
}

/// The cost of one start, and what the controller then holds at rest.
struct Start {
    cpu: Duration,
    megabytes: f64,
    descriptors: usize,
}

pub(crate) async fn vault(options: &Options, cli: Option<&Path>, most: usize) -> Result {
    let mut types = Types::of("vault", options).await?;
    types.resources.truncate(most);
    types.data_sources.truncate(most - types.resources.len());
    let installed = Installed::new("vault", &types, options, cli).await?;
    let start = installed.start("start").await?;
    Target::AtMost(40.0).report("memory, MB", start.megabytes);
    Target::Under(60.0).report("open descriptors", start.descriptors as f64);
    Ok(())
}

pub(crate) async fn aws(options: &Options, cli: Option<&Path>, most: usize) -> Result {
    let mut types = Types::of("aws", options).await?;
    types.data_sources.clear();
    // A few of these have schemas that no API server accepts.
    types
        .resources
        .retain(|name| !name.contains("quicksight") && !name.contains("waf"));
    types.resources.truncate(most);
    let installed = Installed::new("aws", &types, options, cli).await?;
    // At the first start the API server has yet to open each kind's storage, and makes watches wait.
    for (title, is_packaged) in [
        ("first start", false),
        ("second", false),
        ("packaged", true),
    ] {
        if is_packaged {
            installed.provider.store_schemas(options).await?;
        }
        let start = installed.start(title).await?;
        Target::AtMost(60.0).report("memory, MB", start.megabytes);
        Target::AtMost(2.0).report("CPU to start, with plugins, s", start.cpu.as_secs_f64());
    }
    Ok(())
}

impl Types {
    async fn of(plugin: &str, options: &Options) -> Result<Self> {
        let plugin = PluginSource::from(format!("hashicorp/{plugin}").as_str()).open(options)?;
        let schema = plugin.schema(&Selection::everything()).await?;
        plugin.shutdown().await;
        Ok(Self {
            resources: schema.resources.into_keys().collect(),
            data_sources: schema.data_sources.into_keys().collect(),
        })
    }
}

impl Installed {
    async fn new(
        plugin: &str,
        types: &Types,
        options: &Options,
        cli: Option<&Path>,
    ) -> Result<Self> {
        let description = json!({
            "name": format!("provider-{plugin}"),
            "rootGroup": format!("{plugin}.example.org"),
            "terraform": {"source": format!("hashicorp/{plugin}")},
            "resources": numbered("Kind", &types.resources),
            "dataSources": numbered("Data", &types.data_sources),
        });
        let provider = Described::new(&description, options, cli)?;
        let resolved = provider.definition()?.resolve(options).await?;
        resolved.shutdown().await;
        let crds = resolved.crds()?;
        let cluster = Cluster::start().await?;
        stream::iter(&crds)
            .map(|crd| cluster.apply_value(crd))
            .buffer_unordered(8)
            .map_ok(drop)
            .try_collect::<()>()
            .await?;
        let count = types.resources.len() + types.data_sources.len();
        println!("{count} {plugin} kinds ({} CRDs)", crds.len());
        Ok(Self { cluster, provider })
    }

    async fn start(&self, title: &str) -> Result<Start> {
        let began = Instant::now();
        let controller = self.provider.start(&self.cluster, &[])?;
        launch::wait_ready(&controller).await?;
        let elapsed = began.elapsed();
        let cpu = cpu_with_plugins(&controller)?;
        let own_cpu = controller.usage()?.cpu;
        tokio::time::sleep(REST).await;
        let start = Start {
            cpu,
            megabytes: own_megabytes(&controller)?,
            descriptors: open_descriptors(&controller)?,
        };
        println!(
            "  {title}: serving after {elapsed:.1?} and {own_cpu:.2?} of the controller's own CPU; \
             at rest {} descriptors, and {:.0} MB with its {} plugins, shared pages divided",
            start.descriptors,
            shared_megabytes(&controller),
            controller.children().len(),
        );
        Ok(start)
    }
}

/// Settings that give each type a kind of its own. Otherwise some types, such as `…_tag` and
/// `…_tags`, would share a plural.
fn numbered(prefix: &str, types: &[String]) -> Json {
    let kinds = (0..).map(|number| json!({"kind": format!("{prefix}{number}")}));
    types.iter().zip(kinds).collect()
}
