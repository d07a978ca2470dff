use std::{fs, io, sync::Arc};

use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::{Value as Json, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;
use upjet_core::{Error, Settings};
use upjet_webhook::Server;

use crate::{Running, catalog, issue, manifest, versions};

/// Sends `request` as it is, trusting only `certificate`, and returns the status and the body.
async fn exchange(
    server: &Running,
    certificate: &str,
    request: &[u8],
) -> io::Result<(u16, String)> {
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap())
        .unwrap();
    let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let tls = TlsConnector::from(Arc::new(
        config
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    ));
    let mut stream = tls
        .connect(
            server.address.ip().into(),
            TcpStream::connect(server.address).await?,
        )
        .await?;
    stream.write_all(request).await?;
    stream.flush().await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok((
        response[9..12].parse().unwrap(),
        response.split_once("\r\n\r\n").unwrap().1.into(),
    ))
}

fn head(line: &str, length: usize) -> String {
    format!("{line} HTTP/1.1\r\nhost: a\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n")
}

async fn send(server: &Running, line: &str, body: &str) -> (u16, String) {
    exchange(
        server,
        &server.certificate,
        (head(line, body.len()) + body).as_bytes(),
    )
    .await
    .unwrap()
}

#[tokio::test]
async fn nothing_starts_for_a_provider_that_needs_no_webhook() {
    let (address, nowhere) = (([127, 0, 0, 1], 0).into(), tempfile::tempdir().unwrap());
    assert!(
        Server::bind(&catalog("a", Settings::new()), address, nowhere.path())
            .await
            .unwrap()
            .is_none()
    );

    let error = Error::from(
        Server::bind(&catalog("a", versions()), address, nowhere.path())
            .await
            .err()
            .unwrap(),
    );
    assert!(
        error.to_string().contains("tls.crt: No such file"),
        "{error}"
    );
}

#[tokio::test]
async fn a_request_that_is_no_review_gets_the_cause() {
    let server = Running::start(&catalog("a", versions())).await;
    let other = json!({"apiVersion": "admission.k8s.io/v1beta1", "kind": "AdmissionReview", "request": {"uid": "1", "object": {}}});
    for (line, body, status, cause) in [
        (
            "POST /convert",
            "{".into(),
            400,
            "the body is no ConversionReview of apiextensions.k8s.io/v1: EOF",
        ),
        (
            "POST /mutate",
            r#"{"apiVersion": "a", "kind": "b"}"#.into(),
            400,
            "missing field `request`",
        ),
        (
            "POST /validate",
            other.to_string(),
            400,
            "admission.k8s.io/v1beta1",
        ),
        (
            "POST /validate",
            format!(r#"{{"request": {{"object": {}"#, "[".repeat(100_000)),
            400,
            "recursion limit",
        ),
        ("GET /convert", String::new(), 405, "POST"),
        ("POST /", String::new(), 404, "/convert"),
    ] {
        let answer = send(&server, line, &body).await;
        assert!(
            answer.0 == status && answer.1.contains(cause),
            "{line}: {answer:?}"
        );
    }
}

#[tokio::test]
async fn an_oversized_review_is_refused_whether_or_not_it_states_its_size() {
    let server = Running::start(&catalog("a", versions())).await;
    let stated = exchange(
        &server,
        &server.certificate,
        head("POST /convert", 1 << 30).as_bytes(),
    )
    .await
    .unwrap();
    assert_eq!(stated, (413, "the review is larger than 64 MiB".into()));

    let chunk = " ".repeat((8 << 20) + 1);
    let request = format!(
        "POST /mutate HTTP/1.1\r\nhost: a\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{chunk}",
        chunk.len() + 1
    );
    let streamed = exchange(&server, &server.certificate, request.as_bytes())
        .await
        .unwrap();
    assert_eq!(streamed, (413, "the review is larger than 8 MiB".into()));
}

#[tokio::test]
async fn a_conversion_that_cannot_be_made_names_the_object() {
    let server = Running::start(&catalog("a", versions())).await;
    for (object, desired, message) in [
        (
            manifest("a", "v1", "one", json!({})),
            "v7",
            r#"cannot convert Queue "one" to mail.a.example.org/v7: Queue has no version v7"#,
        ),
        (
            json!(3),
            "v1",
            r#"this provider has no webhook for the kind "" in the group """#,
        ),
    ] {
        let request = json!({"uid": "1", "desiredAPIVersion": format!("mail.a.example.org/{desired}"), "objects": [object]});
        let review = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "ConversionReview", "request": request});
        let answer: Json =
            serde_json::from_str(&send(&server, "POST /convert", &review.to_string()).await.1)
                .unwrap();
        assert_eq!(
            answer["response"],
            json!({"uid": "1", "result": {"status": "Failure", "message": message}})
        );
    }
}

#[tokio::test]
async fn a_new_certificate_is_used_at_once_and_a_broken_one_never() {
    let server = Running::start(&catalog("a", versions())).await;
    let trusts = async |certificate| {
        exchange(&server, certificate, head("GET /", 0).as_bytes())
            .await
            .is_ok()
    };
    let renewed = issue(server.dir.path());
    assert!(trusts(&renewed).await && !trusts(&server.certificate).await);

    // Half of a rotation: the certificate does not belong to the key.
    fs::write(server.dir.path().join("tls.crt"), &server.certificate).unwrap();
    assert!(trusts(&renewed).await);
}
