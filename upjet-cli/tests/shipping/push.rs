//! `upjet package --push`, to a real registry behind a gate that asks for a login or misbehaves.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::fs::PermissionsExt,
    process::Command,
    thread,
};

use upjet::json;
use upjet_testkit::{Registry, free_port};

use crate::Project;

/// `user:hunter2` in base64.
const LOGIN: &str = "dXNlcjpodW50ZXIy";

/// What the gate does with a request.
enum Reply {
    Pass,
    Answer(&'static str, String, String),
    HangUp,
}

/// Starts a gate in front of `registry`, and returns its address.
fn gate(
    registry: &Registry,
    mut decide: impl FnMut(&str, &str) -> Reply + Send + 'static,
) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (own, upstream) = (address.clone(), registry.address().to_owned());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (head, body) = read_request(&client);
            let text = format!(
                "{head}\r\n{}",
                String::from_utf8_lossy(&body[..body.len().min(200)])
            );
            match decide(&own, &text) {
                Reply::Pass => {
                    let mut server = TcpStream::connect(&upstream).unwrap();
                    write!(server, "{head}Connection: close\r\n\r\n").unwrap();
                    server.write_all(&body).unwrap();
                    std::io::copy(&mut server, &mut client).unwrap();
                }
                Reply::Answer(status, header, body) => {
                    let body = if head.starts_with("HEAD") { "" } else { &body };
                    let fixed = format!("Connection: close\r\nContent-Length: {}", body.len());
                    write!(client, "HTTP/1.1 {status}\r\n{header}{fixed}\r\n\r\n{body}").unwrap();
                }
                Reply::HangUp => {}
            }
        }
    });
    address
}

fn read_request(client: &TcpStream) -> (String, Vec<u8>) {
    let mut reader = BufReader::new(client);
    let lines = reader.by_ref().lines().map(Result::unwrap);
    let head: String = lines
        .take_while(|line| !line.is_empty())
        .map(|line| line + "\r\n")
        .collect();
    let length = head
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body).unwrap();
    (head, body)
}

fn challenge(text: String) -> Reply {
    let header = format!("WWW-Authenticate: {text}\r\n");
    Reply::Answer("401 Unauthorized", header, String::new())
}

/// A registry's token service. Each token is good for three requests.
fn with_tokens() -> impl FnMut(&str, &str) -> Reply + Send {
    let mut uses_left = 0;
    move |own, request| {
        if request.contains(" /token") {
            let is_known = request.contains(LOGIN) || request.contains("refresh_token=hunter2");
            if !is_known || !request.contains("pull%2Cpush") {
                return Reply::Answer("401 Unauthorized", String::new(), String::new());
            }
            uses_left = 3;
            Reply::Answer(
                "200 OK",
                String::new(),
                json!({"token": "granted"}).to_string(),
            )
        } else if request.contains("Bearer granted") && uses_left > 0 {
            uses_left -= 1;
            Reply::Pass
        } else {
            challenge(format!(
                r#"Bearer realm="http://{own}/token",service="gate""#
            ))
        }
    }
}

async fn project() -> Project {
    let project = Project::new("pushed", "{random_pet: }").await;
    project.write("controller", "a controller");
    project.write("package.yaml", "{kind: Provider}");
    project
}

/// The output of a push that succeeds, or else its errors.
fn push(project: &Project, tag: &str) -> Result<String, String> {
    let output = Command::new(env!("CARGO_BIN_EXE_upjet"))
        .args("package --package-yaml package.yaml --binary controller --push".split(' '))
        .arg(tag)
        .current_dir(&project.dir)
        .env("DOCKER_CONFIG", project.dir.path())
        .env("PATH", project.dir.path())
        .output()
        .unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(!format!("{stdout}{stderr}").contains("hunter2"));
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(stderr)
    }
}

#[tokio::test]
async fn each_form_of_docker_login_pushes_a_whole_image() {
    let project = project().await;
    let registry = Registry::start().await.unwrap();
    let tokens = gate(&registry, with_tokens());
    let basic = gate(&registry, |_, request| {
        if request.contains(LOGIN) {
            Reply::Pass
        } else {
            challenge("Basic realm=\"gate\"".into())
        }
    });
    let answer = json!({"Username": "user", "Secret": "hunter2"});
    project.write(
        "docker-credential-test",
        format!("#!/bin/sh\nread -r _\necho '{answer}'\n"),
    );
    let executable = std::fs::Permissions::from_mode(0o755);
    std::fs::set_permissions(project.path("docker-credential-test"), executable).unwrap();

    for (tag, address, config) in [
        ("basic", &basic, json!({"auths": {&basic: {"auth": LOGIN}}})),
        (
            "token",
            &tokens,
            json!({"auths": {&tokens: {"auth": LOGIN}}}),
        ),
        (
            "identity",
            &tokens,
            json!({"auths": {&tokens: {"identitytoken": "hunter2"}}}),
        ),
        ("helper", &tokens, json!({"credsStore": "test"})),
    ] {
        project.write("config.json", format!("\u{feff}{config}\r\n"));
        project.write("controller", tag);
        let pushed = push(&project, &format!("{address}/team/provider:{tag}")).unwrap();
        let image = format!("{}/team/provider:{tag}", registry.address());
        let digest = registry.crane(&["digest", &image]).await.unwrap();
        assert_eq!(pushed, format!("{address}/team/provider:{tag}@{digest}"));
        let verdict = registry
            .crane(&["validate", "--remote", &image])
            .await
            .unwrap();
        assert!(verdict.contains("PASS"), "{verdict}");
    }
}

#[tokio::test]
async fn a_registry_that_refuses_or_breaks_off_is_named_and_keeps_its_tag() {
    let project = project().await;
    let registry = Registry::start().await.unwrap();
    let image = format!("{}/provider:v1", registry.address());
    let pushed = push(&project, &image).unwrap();
    project.write("controller", "another controller");

    let at = |start: &'static str, reply: fn() -> Reply| {
        gate(&registry, move |_, request| {
            if request.contains(start) {
                reply()
            } else {
                Reply::Pass
            }
        })
    };
    let denied = || {
        let body = json!({"errors": [{"code": "DENIED", "message": "over quota"}]});
        Reply::Answer("403 Forbidden", String::new(), body.to_string())
    };
    let plain_login = || challenge(r#"Bearer realm="ftp://login.invalid/token""#.into());
    for (address, problem) in [
        (format!("127.0.0.1:{}", free_port().unwrap()), "refused"),
        (gate(&registry, with_tokens()), "run `docker login"),
        (at("GET /v2/ ", plain_login), "without TLS"),
        (at("POST ", denied), "403 Forbidden: over quota"),
        (
            at("PUT /v2/provider/blobs", || Reply::HangUp),
            "the tag is unchanged",
        ),
        (
            at("PUT /v2/provider/manifests", denied),
            "the manifest failed",
        ),
    ] {
        let error = push(&project, &format!("{address}/provider:v1")).unwrap_err();
        assert!(
            error.contains(&format!("cannot push {address}/provider:v1")),
            "{error}"
        );
        assert!(error.contains(problem), "{error}");
        assert!(pushed.ends_with(&registry.crane(&["digest", &image]).await.unwrap()));
    }

    project.write("config.json", r#"{"auths": {"x": "hunter2"#);
    let address = gate(&registry, with_tokens());
    let error = push(&project, &format!("{address}/provider:v1")).unwrap_err();
    assert!(
        error.contains("config.json: it is not valid JSON"),
        "{error}"
    );
}
