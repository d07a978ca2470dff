//! A Kubernetes object becomes a real file through Terraform's `local` provider, is repaired, and
//! is deleted.
//!
//! ```sh
//! cargo run --example quickstart             # the tour
//! cargo run --example quickstart -- --keep   # the tour, then stay up for kubectl
//! ```
//!
//! It starts its own kube-apiserver and etcd, which the test kit installs on first use.

use std::{fs, path::Path, process::ExitCode, time::Duration};

use clap::Parser;
use upjet::{Definition, Json, Options, Result, json, program};
use upjet_testkit::{Cluster, Group, condition, eventually, object, plugin_dir};

const PROVIDER: &str = "
name: provider-local
rootGroup: local.example.org
terraform:
  source: hashicorp/local
resources:
  local_file: {group: files, kind: File, persistState: true}
";
const GREETING: &str = "Hello from Kubernetes\n";

/// A tour of a no-fork provider on a local API server.
#[derive(Parser)]
struct Arguments {
    /// Stay up after the tour, and print a kubeconfig
    #[arg(long)]
    keep: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    program::exit_code(run(Arguments::parse()).await)
}

async fn run(arguments: Arguments) -> Result<()> {
    let stop = program::shutdown_signal()?;
    let dir = tempfile::tempdir()?;
    say("Starting etcd and kube-apiserver")?;
    let Some(cluster) = stop
        .run_until_cancelled(Cluster::start())
        .await
        .transpose()?
    else {
        return Ok(());
    };

    say("Starting the controller, which reads the plugin's schema and installs the CRDs")?;
    let mut options = Options::default();
    options.kubeconfig = Some(cluster.controller_kubeconfig().into());
    options.plugin_dir = Some(plugin_dir(Group::Base).await?);
    options.install_crds = true;
    options.metrics_bind_address = Some("0".into());
    options.health_probe_bind_addr = Some("0".into());
    options.poll = Duration::from_secs(2);
    let provider = Definition::from_yaml(PROVIDER)?;
    // Whichever of the two ends first stops the other.
    let (controller, tour) = tokio::join!(
        async {
            let _stop_the_tour = stop.drop_guard_ref();
            provider.run(&options, stop.clone()).await
        },
        async {
            let _stop_the_controller = stop.drop_guard_ref();
            stop.run_until_cancelled(tour(&cluster, dir.path(), arguments.keep))
                .await
                .transpose()
        },
    );
    controller?;
    tour?;
    say("Stopped; removing the cluster and its files")
}

async fn tour(cluster: &Cluster, dir: &Path, keep: bool) -> Result<()> {
    for crd in [
        "files.files.local.m.example.org",
        "clusterproviderconfigs.local.m.example.org",
    ] {
        let crd = object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "",
            crd,
        );
        cluster.wait_condition(&crd, "Established", "True").await?;
    }
    let mut config = object(
        "local.m.example.org/v1beta1",
        "ClusterProviderConfig",
        "",
        "default",
    );
    config["spec"] = json!({"credentials": {"source": "None"}});
    cluster.apply_value(&config).await?;

    let path = dir.join("greeting.txt");
    let file = manifest(&path);
    say(&format!(
        "Applying this object:\n\n{}",
        upjet::yaml::to_string(&[&file])?
    ))?;
    cluster.apply_value(&file).await?;
    let ready = cluster.wait_condition(&file, "Ready", "True").await?;
    say(&format!(
        "It is Ready ({}), and the file holds {:?}",
        condition(&ready, "Ready")["reason"],
        fs::read_to_string(&path)?
    ))?;

    say("Overwriting the file behind the controller's back")?;
    fs::write(&path, "vandalized")?;
    eventually("the repair", || async {
        fs::read_to_string(&path)
            .ok()
            .filter(|text| text == GREETING)
            .ok_or("damaged")
    })
    .await?;
    say(&format!(
        "Repaired at the next poll: it holds {:?} again",
        fs::read_to_string(&path)?
    ))?;

    say("Deleting the object")?;
    cluster.delete(&file).await?;
    cluster.wait_gone(&file).await?;
    say(&format!(
        "The object is gone, and the file {}",
        if path.exists() {
            "is still there"
        } else {
            "with it"
        }
    ))?;
    if keep {
        stay(cluster, dir, &file).await
    } else {
        Ok(())
    }
}

fn manifest(path: &Path) -> Json {
    let mut file = object(
        "files.local.m.example.org/v1alpha1",
        "File",
        "default",
        "greeting",
    );
    file["spec"] = json!({"forProvider": {"filename": path, "content": GREETING}});
    file
}

async fn stay(cluster: &Cluster, dir: &Path, file: &Json) -> Result<()> {
    let sample = dir.join("greeting.yaml");
    fs::write(&sample, upjet::yaml::to_string(&[file])?)?;
    let kubeconfig = cluster.kubeconfig();
    let kubectl = cluster.kubectl();
    say(&format!(
        "Try this in another terminal:\n\n    export KUBECONFIG={kubeconfig:?}\n    \
         {kubectl:?} apply -f {sample:?}\n    \
         {kubectl:?} get managed\n"
    ))?;
    say("Press Ctrl-C to stop")?;
    std::future::pending().await
}

fn say(line: &str) -> Result<()> {
    Ok(program::print(&format!("==> {line}\n"))?)
}
