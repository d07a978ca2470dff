//! `import --from-state` on a large state, beside OpenTofu printing the same state.

use std::{
    fs,
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use upjet::{Json, Options, json};
use upjet_testkit::{Group, Process, program};

use crate::{
    support::{self, Result, aws::TRUST_POLICY},
    usage::shared_megabytes,
};

const MODULES: usize = 2500;
const DEFINITION: &str = "
name: provider-aws
rootGroup: aws.example.org
terraform: {source: hashicorp/aws}
resources:
  aws_iam_role: {externalName: {argument: name}}
  aws_iam_role_policy_attachment: {references: {role: {type: aws_iam_role}}}
  aws_iam_user:
  aws_iam_access_key: {references: {user: {type: aws_iam_user}}}
";

pub(crate) async fn import(options: &Options) -> Result {
    let dir = tempfile::tempdir()?;
    let plugins = options.plugin_dir.as_ref().ok_or("no plugins")?;
    let resources: Vec<_> = (0..MODULES).flat_map(module).collect();
    let count = resources.len();
    let state = json!({"version": 4, "serial": 1, "lineage": "bench", "resources": resources});
    let state = format!("{state:#}");
    println!(
        "A state of {count} resources, {:.0} MB:",
        state.len() as f64 / 1e6
    );
    fs::write(dir.path().join("terraform.tfstate"), state)?;
    fs::write(dir.path().join("provider.yaml"), DEFINITION)?;

    let ours = format!(
        "import --from-state terraform.tfstate --namespace default --plugin-dir {}",
        plugins.display()
    );
    let manifests = measure("upjet import", &std::env::current_exe()?, &ours, dir.path()).await?;
    assert_eq!(
        manifests.matches("upjet.rs/terraform-address").count(),
        count
    );
    assert_eq!(manifests.matches("    userRef:").count(), MODULES);

    let source = json!({"source": "registry.terraform.io/hashicorp/aws"});
    let config = json!({"terraform": {"required_providers": {"aws": source}}});
    fs::write(dir.path().join("main.tf.json"), config.to_string())?;
    let tofu = program(Group::Oracle, "tofu").await?;
    let mut init = Command::new(&tofu);
    init.arg("init")
        .arg("-plugin-dir")
        .arg(plugins)
        .current_dir(&dir);
    Process::run(init).await?;
    measure("tofu show -json", &tofu, "show -json", dir.path())
        .await
        .map(drop)
}

/// Prints the time and the peak memory of a program, and returns its output.
async fn measure(label: &str, program: &Path, arguments: &str, dir: &Path) -> Result<String> {
    let mut command = Command::new("sh");
    command
        .args(["-c", r#"exec "$0" "$@" > output"#])
        .arg(program)
        .args(arguments.split(' '));
    command.current_dir(dir).env(support::CONTROLLER, "1");
    let began = Instant::now();
    let process = Process::spawn(command)?;
    let (mut alone, mut peak) = (0, 0_f64);
    while process.status().is_none() {
        alone = alone.max(process.usage().map_or(0, |it| it.rss_bytes / 1_000_000));
        peak = peak.max(shared_megabytes(&process));
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert!(
        process.status().is_some_and(|it| it.success()),
        "{}",
        process.output()
    );
    println!(
        "{label}: {:.1?}, at most {alone} MB, and {peak:.0} MB with its plugin",
        began.elapsed()
    );
    Ok(fs::read_to_string(dir.join("output"))?)
}

/// A role with a policy, and a user with an access key.
fn module(number: usize) -> [Json; 4] {
    let name = format!("team-{number}");
    let arn = |kind: &str| format!("arn:aws:iam::123456789012:{kind}/{name}");
    let block = |type_name: &str, attributes: Json, after: &[&str]| {
        let dependencies: Vec<_> = after
            .iter()
            .map(|it| format!("module.team.{it}.this"))
            .collect();
        json!({
            "module": format!("module.team[{number}]"),
            "mode": "managed",
            "type": type_name,
            "name": "this",
            "provider": "provider[\"registry.terraform.io/hashicorp/aws\"]",
            "instances": [{"schema_version": 0, "attributes": attributes, "dependencies": dependencies}],
        })
    };
    let tags = json!({"team": name, "managed-by": "terraform"});
    let role = json!({
        "id": name, "name": name, "arn": arn("role"), "assume_role_policy": TRUST_POLICY,
        "create_date": "2026-01-01T00:00:00Z", "description": "", "force_detach_policies": false,
        "inline_policy": [], "managed_policy_arns": [arn("policy")], "max_session_duration": 3600,
        "name_prefix": "", "path": "/", "tags": tags, "tags_all": tags,
    });
    let attachment = json!({"id": format!("{name}/1"), "role": name, "policy_arn": arn("policy")});
    let user = json!({"id": name, "name": name, "arn": arn("user"), "path": "/", "tags": tags, "tags_all": tags});
    let key = json!({"id": format!("KEY{number}"), "user": name, "secret": "s".repeat(40), "status": "Active"});
    [
        block("aws_iam_role", role, &[]),
        block(
            "aws_iam_role_policy_attachment",
            attachment,
            &["aws_iam_role"],
        ),
        block("aws_iam_user", user, &[]),
        block("aws_iam_access_key", key, &["aws_iam_user"]),
    ]
}
