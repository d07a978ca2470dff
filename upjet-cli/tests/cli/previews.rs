//! `upjet plan`, `check` and `import` reach the previews, which the controller's tests cover.

use serde_json::json;
use upjet_e2e::{Program, Result, Setup};
use upjet_testkit::{Process, TIMEOUT};

#[tokio::test]
async fn each_preview_answers_for_a_provider_yaml() -> Result {
    let program = Program::Upjet(env!("CARGO_BIN_EXE_upjet"));
    let setup = Setup::new(program, "random", "resources: {random_integer: {}}");
    let rig = setup.start().await?;
    let spec = json!({"forProvider": {"min": 1, "max": 6}});
    rig.create(&rig.manifest("random/Integer", "old", spec.clone()))
        .await?;
    let new = rig.manifest("random/Integer", "new", spec);
    std::fs::write(rig.dir.path().join("new.yaml"), new.to_string())?;

    for (verb, arguments, code, text) in [
        ("plan", "--detailed-exitcode -f new.yaml", 2, "1 to create"),
        ("check", "--detailed-exitcode", 0, "1 unchanged"),
        ("import", "random_integer 4,1,6", 0, "kind: Integer"),
    ] {
        let mut command = rig.command(verb);
        command.current_dir(&rig.dir);
        command.args(["--namespace", &rig.namespace]);
        command.args(arguments.split(' '));
        let preview = Process::spawn(command)?;
        let status = preview.wait(TIMEOUT).await?;
        let output = preview.output();
        assert_eq!(status.code(), Some(code), "{verb}: {output}");
        assert!(output.contains(text), "{verb}: {output}");
    }
    Ok(())
}
