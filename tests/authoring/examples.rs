//! Each example, run as a program.

use std::{fs, path::PathBuf, process::Command};

use upjet::{Json, Result, json};
use upjet_testkit::{
    Cluster, Group, Postgres, Process, Signal, TIMEOUT, eventually, free_port, http_get, object,
    plugin_dir,
};

fn example(name: &str) -> Command {
    // Selecting the workspace gives the features of `cargo test --workspace`, which has then built
    // it already.
    let arguments = [
        "build",
        "--workspace",
        "--message-format=json-render-diagnostics",
        "--example",
        name,
    ];
    let output = Command::new(env!("CARGO"))
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Json>()
        .map(Result::unwrap);
    Command::new(
        messages
            .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
            .last()
            .unwrap(),
    )
}

/// Starts a provider, and applies the manifests in its opening comment with `edits` made to them.
async fn start(
    mut command: Command,
    source: &str,
    edits: &[(&str, &str)],
) -> Result<(Process, Vec<Json>)> {
    let cluster = Cluster::shared().await?;
    command.args([
        "--install-crds",
        "--debug",
        "--poll=1s",
        "--metrics-bind-address=0",
        "--health-probe-bind-addr=127.0.0.1:0",
    ]);
    command
        .arg("--kubeconfig")
        .arg(cluster.controller_kubeconfig());
    let provider = Process::spawn(command)?;
    provider.wait_ready().await?;
    let lines = source
        .lines()
        .skip_while(|line| *line != "//! ```yaml")
        .skip(1)
        .take_while(|line| *line != "//! ```");
    let yaml: String = lines
        .map(|line| format!("{}\n", &line["//! ".len()..]))
        .collect();
    let yaml = edits
        .iter()
        .fold(yaml, |yaml, (from, to)| yaml.replace(from, to));
    Ok((
        provider,
        eventually("the manifests", || cluster.apply(&yaml)).await?,
    ))
}

async fn remove(cluster: &Cluster, object: &Json) -> Result<()> {
    cluster.delete(object).await?;
    Ok(cluster.wait_gone(object).await?)
}

async fn stop(process: &Process, signal: Signal) -> Result<()> {
    process.signal(signal)?;
    assert!(
        process.wait(TIMEOUT).await?.success(),
        "{}",
        process.output()
    );
    Ok(())
}

#[tokio::test]
async fn quickstart_tours_stays_up_and_cleans_up_after_ctrl_c() -> Result<()> {
    let mut command = example("quickstart");
    command.arg("--keep");
    let quickstart = Process::spawn(command)?;
    quickstart.wait_for_output("It is Ready").await?;
    quickstart.wait_for_output("Press Ctrl-C").await?;
    let output = quickstart.output();
    assert!(
        output.contains("Repaired") && output.contains("and the file with it"),
        "{output}"
    );
    let kubeconfig = PathBuf::from(
        output
            .split("KUBECONFIG=\"")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap(),
    );
    let children = quickstart.children();
    assert!(
        kubeconfig.exists() && children.len() >= 3,
        "etcd, the API server and the plugin: {children:?}"
    );

    stop(&quickstart, Signal::Int).await?;
    assert!(!kubeconfig.exists());
    let runs =
        |pid: &&u32| fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    Ok(eventually("its processes to end", || async {
        children.iter().find(runs).map_or(Ok(()), Err)
    })
    .await?)
}

#[tokio::test]
async fn in_memory_goes_through_a_life_cycle() -> Result<()> {
    let output = Process::run(example("in_memory")).await?;
    for line in [
        r#"repaired: {"dark-mode": 10}"#,
        r#"changed:  {"dark-mode": 50}"#,
        "deleted:  {}",
    ] {
        assert!(output.contains(line), "{output}");
    }
    Ok(())
}

#[tokio::test]
async fn native_provider_keeps_a_file() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let dir = tempfile::tempdir()?;
    let source = include_str!("../../examples/native_provider.rs");
    let (provider, objects) = start(
        example("native_provider"),
        source,
        &[("/tmp", dir.path().to_str().unwrap())],
    )
    .await?;
    let note = &objects[1];
    let file = dir.path().join("shopping.txt");
    assert_eq!(
        cluster.wait_condition(note, "Ready", "True").await?["status"]["atProvider"]["words"],
        1
    );

    fs::write(&file, "beer")?;
    eventually("the repair", || async {
        (fs::read_to_string(&file).unwrap() == "milk")
            .then_some(())
            .ok_or(())
    })
    .await?;
    remove(cluster, note).await?;
    assert!(!file.exists());
    stop(&provider, Signal::Term).await
}

#[tokio::test]
async fn native_provider_imports_plans_and_checks_its_own_kinds() -> Result<()> {
    let cluster = Cluster::start().await?;
    let dir = tempfile::tempdir()?;
    let binary = example("native_provider").get_program().to_owned();
    let run = |arguments: &str| -> Result<(Option<i32>, String)> {
        let output = Command::new(&binary)
            .current_dir(dir.path())
            .arg("--kubeconfig")
            .arg(cluster.kubeconfig())
            .args(arguments.split(' '))
            .output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        Ok((output.status.code(), printed))
    };
    let expect = |arguments: &str, code: i32, text: &str| -> Result<String> {
        let (exited, printed) = run(arguments)?;
        assert_eq!(exited, Some(code), "{arguments}: {printed}");
        assert!(printed.contains(text), "{arguments}: {printed}");
        Ok(printed)
    };
    cluster.apply(&expect("--print-crds", 0, "Note")?).await?;
    let mut config = object("notes.example.org/v1beta1", "ProviderConfig", "", "default");
    config["spec"]["credentials"] = json!({"source": "None"});
    config["spec"]["configuration"] = json!({"directory": dir.path()});
    cluster.apply_value(&config).await?;
    let file = dir.path().join("shopping.txt");
    fs::write(&file, "milk")?;

    let manifest = expect("import notes_text_note shopping", 0, "text: milk")?;
    expect("import notes_text_note other", 1, "there is no")?;
    fs::write(dir.path().join("note.yaml"), &manifest)?;
    expect("plan -f note.yaml --detailed-exitcode", 0, "1 unchanged")?;

    fs::write(&file, "beer")?;
    let change = r#"spec.forProvider.text: "beer" -> "milk""#;
    expect("plan -f note.yaml", 0, change)?;
    expect("plan -f note.yaml --detailed-exitcode", 2, change)?;
    cluster.apply(&manifest).await?;
    expect("check --detailed-exitcode", 2, change)?;
    assert_eq!(fs::read_to_string(&file)?, "beer");

    expect("check --detailed-exitcode --mistake", 1, "--mistake")?;
    expect("--print-crds check", 1, "cannot be combined")?;
    Ok(())
}

#[tokio::test]
async fn http_provider_keeps_a_link() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let port = free_port()?.to_string();
    let mut command = example("http_provider");
    command.args(["service", &port]);
    let _service = Process::spawn(command)?;
    let root = format!("http://127.0.0.1:{port}/");
    eventually("the service", || http_get(&root)).await?;
    let source = include_str!("../../examples/http_provider/main.rs");
    let (_provider, objects) = start(example("http_provider"), source, &[("8080", &port)]).await?;
    let link = &objects[1];
    let url = format!("http://127.0.0.1:{port}/links/1");
    let ready = cluster.wait_condition(link, "Ready", "True").await?;
    assert_eq!(
        ready["metadata"]["annotations"]["crossplane.io/external-name"],
        "1"
    );

    cluster
        .patch(
            link,
            json!({"spec": {"forProvider": {"target": "elsewhere"}}}),
        )
        .await?;
    cluster
        .wait_until(link, "the update", |link| {
            link["status"]["atProvider"]["target"] == "elsewhere"
        })
        .await?;
    assert_eq!(http_get(&url).await?.body, "elsewhere");
    remove(cluster, link).await?;
    assert_eq!(http_get(&url).await?.status, 404);
    Ok(())
}

const ROLE_AND_DATABASE: &str = "
apiVersion: sql.postgresql.example.org/v1alpha1
kind: Role
metadata: {name: app}
spec:
  forProvider: {passwordSecretRef: {namespace: default, name: admin, key: app}}
  writeConnectionSecretToRef: {namespace: default, name: app}
---
apiVersion: sql.postgresql.example.org/v1alpha1
kind: Database
metadata: {name: shop}
spec: {forProvider: {ownerRef: {name: app}}}
";

#[tokio::test]
async fn postgres_provider_runs_its_hooks_and_logs_no_secret() -> Result<()> {
    let cluster = Cluster::shared().await?;
    let postgres = Postgres::start().await?;
    let admin = postgres.provider_config()["password"]
        .as_str()
        .unwrap()
        .to_owned();
    let mut secret = object("v1", "Secret", "default", "admin");
    secret["stringData"] = json!({"password": admin, "app": "correct-horse"});
    let secret = cluster.apply_value(&secret).await?;
    // conda-forge files the plugin under HashiCorp's namespace, and the registry under its
    // author's.
    let mirror = tempfile::tempdir()?;
    let installed = plugin_dir(Group::Postgres).await?;
    let host = mirror.path().join("registry.terraform.io");
    fs::create_dir(&host)?;
    std::os::unix::fs::symlink(
        installed.join("registry.terraform.io/hashicorp"),
        host.join("cyrilgdn"),
    )?;
    let mut command = example("postgres_provider");
    command
        .arg("--log-format=json")
        .arg("--plugin-dir")
        .arg(mirror.path());
    let server = format!("127.0.0.1\n  port: {}\n  plainText: true", postgres.port());
    let (provider, _) = start(
        command,
        include_str!("../../examples/postgres_provider.rs"),
        &[("db.example.org", &server)],
    )
    .await?;

    let objects = eventually("the manifests", || cluster.apply(ROLE_AND_DATABASE)).await?;
    cluster.wait_condition(&objects[1], "Ready", "True").await?;
    assert_eq!(
        cluster.wait_condition(&objects[0], "Ready", "True").await?["status"]["atProvider"]["privileged"],
        false
    );
    let details = cluster.secret("default", "app").await?;
    let owned = "select datname from pg_database where pg_get_userbyid(datdba) = current_user";
    assert_eq!(
        postgres
            .sql_as(&details["username"], &details["password"], owned)
            .await?,
        "shop"
    );

    remove(cluster, &objects[1]).await?;
    remove(cluster, &objects[0]).await?;
    assert_eq!(
        postgres
            .sql("select count(*) from pg_roles where rolname = 'app'")
            .await?,
        "0"
    );
    stop(&provider, Signal::Term).await?;
    for line in provider.output().lines() {
        let target = serde_json::from_str::<Json>(line)?["target"].to_string();
        assert!(
            target.starts_with("\"upjet"),
            "only our own crates log: {line}"
        );
        assert!(
            [
                &admin,
                "correct-horse",
                secret["data"]["app"].as_str().unwrap()
            ]
            .iter()
            .all(|it| !line.contains(*it))
        );
    }
    Ok(())
}
