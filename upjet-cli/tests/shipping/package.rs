use std::{fs, process::Command};

use upjet::{Json, json, serde_json};
use upjet_testkit::{Group, Process, eventually, free_port, http_get, program};

use crate::{Project, stdout};

/// crane, in the project's directory and without the user's registry credentials.
async fn crane(project: &Project, arguments: &str) -> Command {
    let mut command = Command::new(program(Group::Oci, "crane").await.unwrap());
    command
        .current_dir(&project.dir)
        .env("DOCKER_CONFIG", project.dir.path())
        .args(arguments.split(' '));
    command
}

fn unpack(project: &Project, archive: &str, dir: &str) {
    tar::Archive::new(fs::File::open(project.path(archive)).unwrap())
        .unpack(project.path(dir))
        .unwrap();
}

fn write_base(project: &Project) {
    let mut layer = tar::Builder::new(Vec::new());
    layer
        .append_path_with_name(project.path("provider.yaml"), "etc/from-base")
        .unwrap();
    project.write("layer.tar", layer.into_inner().unwrap());
}

#[tokio::test]
async fn crane_reads_the_package_back() {
    let project = Project::new("packed", "{random_pet: }").await;
    project.write("controller", "a controller");
    write_base(&project);
    stdout(
        &mut crane(
            &project,
            "append --oci-empty-base -f layer.tar -t base -o base.tar",
        )
        .await,
    );
    project.succeed("package --binary controller --base base.tar --arch arm64 -o provider.xpkg");
    assert!(
        stdout(&mut crane(&project, "validate --tarball provider.xpkg").await).contains("PASS")
    );

    let address = format!("127.0.0.1:{}", free_port().unwrap());
    let _registry =
        Process::spawn(crane(&project, &format!("registry serve --address {address}")).await)
            .unwrap();
    let url = format!("http://{address}/v2/");
    let image = format!("{address}/provider:v1");
    eventually("the registry", || http_get(&url)).await.unwrap();
    unpack(&project, "provider.xpkg", "layout");
    stdout(&mut crane(&project, &format!("push layout {image}")).await);
    let fetch = async |what| {
        serde_json::from_str::<Json>(&stdout(
            &mut crane(&project, &format!("{what} {image}")).await,
        ))
        .unwrap()
    };

    let manifest = fetch("manifest").await;
    let config = fetch("config").await;
    let marked = manifest["layers"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["annotations"]["io.crossplane.xpkg"] == "base");
    let [digest] = marked
        .map(|layer| layer["digest"].as_str().unwrap())
        .collect::<Vec<_>>()[..]
    else {
        panic!("{manifest}")
    };
    assert_eq!(
        config["config"]["Labels"],
        json!({format!("io.crossplane.xpkg:{digest}"): "base"})
    );
    assert_eq!(
        config["config"]["Entrypoint"],
        json!([
            "/provider/controller",
            "run",
            "--config=/provider/provider.yaml"
        ])
    );
    assert_eq!(
        (&config["architecture"], &config["config"]["User"]),
        (&json!("arm64"), &json!("2000:2000"))
    );

    stdout(&mut crane(&project, &format!("export {image} files.tar")).await);
    unpack(&project, "files.tar", "root");
    assert!(project.path("root/etc/from-base").exists());
    assert_eq!(
        fs::read(project.path("root/provider/controller")).unwrap(),
        b"a controller"
    );
    let package = project.documents("root/package.yaml");
    assert_eq!(
        (&package[0]["apiVersion"], &package[0]["spec"]),
        (
            &json!("meta.pkg.crossplane.io/v1"),
            &json!({"capabilities": ["SafeStart"]})
        )
    );

    // The packed settings are a whole provider, and its schemas need no start of the plugin.
    let plugin = fs::read_dir(project.path("root/provider/plugins"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .find(|path| path.to_string_lossy().contains("/terraform-provider-"))
        .unwrap();
    fs::write(&plugin, vec![0; fs::read(&plugin).unwrap().len()]).unwrap();
    let crds = stdout(
        Command::new(env!("CARGO_BIN_EXE_upjet"))
            .args(["generate", "crds", "--config"])
            .arg(project.path("root/provider/provider.yaml")),
    );
    project.write("crds.yaml", crds);
    assert_eq!(package[1..], project.documents("crds.yaml"));
    assert_eq!(package.len(), 8);
}

/// A compiled provider whose plugin directory holds one small file.
async fn compiled() -> Project {
    let mut project = Project::new("compiled", "{}").await;
    project.plugins = project.path("plugins");
    fs::create_dir_all(project.path("plugins/inner")).unwrap();
    project.write("plugins/inner/plugin", "a plugin");
    project.write("controller", "a controller");
    project.write(
        "package.yaml",
        "{apiVersion: meta.pkg.crossplane.io/v1, kind: Provider, metadata: {name: a}}",
    );
    project
}

const PACK: &str = "package --package-yaml package.yaml --binary controller";

#[tokio::test]
async fn the_same_input_gives_the_same_bytes() {
    let project = compiled().await;
    project.succeed(&format!("{PACK} -o one.xpkg"));
    let file = fs::File::options()
        .write(true)
        .open(project.path("controller"))
        .unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    project.succeed(&format!("{PACK} -o two.xpkg"));
    assert!(
        fs::read(project.path("one.xpkg")).unwrap() == fs::read(project.path("two.xpkg")).unwrap()
    );

    stdout(
        crane(&project, "export - files.tar")
            .await
            .stdin(fs::File::open(project.path("one.xpkg")).unwrap()),
    );
    unpack(&project, "files.tar", "root");
    assert_eq!(
        fs::read(project.path("root/provider/plugins/inner/plugin")).unwrap(),
        b"a plugin"
    );
}

#[tokio::test]
async fn a_compiled_provider_can_take_its_kinds_from_a_packed_file() {
    let project = compiled().await;
    let definition = "{name: a, rootGroup: a.example.org, terraform: {path: plugins/inner/plugin}}";
    project.write("kinds.yaml", definition);
    project.succeed(&format!("{PACK} --config kinds.yaml -o provider.xpkg"));

    unpack(&project, "provider.xpkg", "layout");
    let read = |name: &str| {
        serde_json::from_slice::<Json>(&fs::read(project.path("layout").join(name)).unwrap())
    };
    let config = read(
        read("manifest.json").unwrap()[0]["Config"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        config["config"]["Entrypoint"],
        json!(["/provider/controller", "--config=/provider/provider.yaml"])
    );
    stdout(
        crane(&project, "export - files.tar")
            .await
            .stdin(fs::File::open(project.path("provider.xpkg")).unwrap()),
    );
    unpack(&project, "files.tar", "root");
    assert_eq!(
        project.documents("root/provider/provider.yaml")[0]["terraform"],
        json!({"path": "plugins/plugin"})
    );
    assert_eq!(
        fs::read(project.path("root/provider/plugins/plugin")).unwrap(),
        b"a plugin"
    );
    assert_eq!(
        project.documents("root/package.yaml"),
        project.documents("package.yaml")
    );
}

#[tokio::test]
async fn a_file_is_replaced_only_when_asked_and_only_by_a_whole_package() {
    let project = compiled().await;
    project.write("mine", "precious");
    for (more, error) in [
        ("", "mine exists; pass --force to replace it"),
        (
            " --force --base controller",
            "controller: cannot read it as an archive of one image",
        ),
        (
            " --force --base absent",
            "absent: cannot read it as an archive of one image: No such file",
        ),
    ] {
        let printed = project.fail(&format!("{PACK} -o mine{more}")).1;
        assert!(printed.starts_with(&format!("error: {error}")), "{printed}");
        assert_eq!(fs::read(project.path("mine")).unwrap(), b"precious");
    }
    project.succeed(&format!("{PACK} -o mine --force"));
    assert!(stdout(&mut crane(&project, "validate --tarball mine").await).contains("PASS"));
}
