use std::process::Command;

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use serde_json::Value;
use tempfile::TempDir;
use tokio::sync::OnceCell;

use super::REGION;
use crate::{Group, Process, Response, Result, free_port, net, program, scratch};

/// The emulator serves each call on a thread, over unlocked state, and answers 500 when two get in
/// each other's way. This makes them take turns. The wait is bounded because the emulator can call
/// itself.
const ONE_CALL_AT_A_TIME: &str = "\
import threading
from moto.moto_server.werkzeug_app import DomainDispatcherApplication as App

turn, serve = threading.Lock(), App.__call__

def serve_in_turn(*call):
    has_turn = turn.acquire(timeout=45)
    try:
        return serve(*call)
    finally:
        if has_turn:
            turn.release()

App.__call__ = serve_in_turn
";

/// The emulator answers 500 to a call that it lacks or trips over, which a client retries for many
/// minutes. This makes it a 400 that names the cause.
const FAIL_AT_ONCE: &str = "\
import flask, json
from xml.sax.saxutils import escape

def refuse(app, error):
    text, code = f'moto: {error!r}'[:300], 'EmulatorError'
    is_form = 'x-www-form' in (flask.request.content_type or '')
    xml = f'<Error><Code>{code}</Code><Message>{escape(text)}</Message></Error>'
    if app.service == 'ec2':
        body = f'<Response><Errors>{xml}</Errors></Response>'
    elif is_form or app.service in ('cloudfront', 'route53', 's3control'):
        body = f'<ErrorResponse>{xml}</ErrorResponse>'
    else:
        body = xml if app.service == 's3' else json.dumps({'__type': code, 'message': text})
    return flask.Response(body, 400)

flask.Flask.handle_exception = refuse
";

/// A client of Timestream asks where to send its calls, and the emulator names a host of AWS. This
/// makes it name itself.
const NAME_OWN_ENDPOINT: &str = "\
import flask
from moto.timestreamwrite.models import TimestreamWriteBackend

def describe_endpoints(backend):
    return {'Endpoints': [{'Address': flask.request.host, 'CachePeriodInMinutes': 1440}]}

TimestreamWriteBackend.describe_endpoints = describe_endpoints
";

/// `moto_server`, an AWS emulator, on a loopback port. The account is `123456789012` and the region
/// `us-east-1`.
///
/// It serves one call at a time, so a long poll holds up the others.
#[derive(Debug)]
pub struct Moto {
    url: String,
    _process: Process,
    _startup: TempDir,
}

impl Moto {
    /// Starts an empty emulator of your own.
    pub async fn start() -> Result<Self> {
        net::retry_port_races(Self::start_on_free_port).await
    }

    /// One emulator for all tests in this process. They must keep to their own names.
    pub async fn shared() -> Result<&'static Self> {
        static SHARED: OnceCell<Moto> = OnceCell::const_new();
        SHARED.get_or_try_init(Self::start).await
    }

    async fn start_on_free_port() -> Result<Self> {
        let mut command = Command::new(program(Group::Aws, "moto_server").await?);
        let port = free_port()?;
        let url = format!("http://127.0.0.1:{port}");
        let startup = scratch::dir("moto")?;
        let patches = [ONE_CALL_AT_A_TIME, FAIL_AT_ONCE, NAME_OWN_ENDPOINT].join("\n");
        scratch::write(&startup.path().join("sitecustomize.py"), patches)?;
        command
            .args(["--host", "127.0.0.1", "--port", &port.to_string()])
            .env("PYTHONPATH", startup.path())
            .envs([
                ("MOTO_IAM_LOAD_MANAGED_POLICIES", "true"),
                ("AWS_EC2_METADATA_DISABLED", "true"),
            ])
            // Some emulated services call out, for example to deliver a notification.
            .envs([
                ("http_proxy", &*url),
                ("https_proxy", &url),
                ("no_proxy", "127.0.0.1"),
                ("DOCKER_HOST", &url),
            ]);
        let process = Process::spawn(command)?;
        process.wait_listening(port).await?;
        Ok(Self {
            url,
            _process: process,
            _startup: startup,
        })
    }

    /// `http://127.0.0.1:<port>`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The aws provider's block as JSON, with fake keys. It can reach nothing but this emulator.
    pub fn provider_config(&self) -> Value {
        super::provider_config(&self.url)
    }

    /// Calls a Query service (iam, ec2, sts, autoscaling, sns) and returns the XML. An AWS error is
    /// an `Err`.
    ///
    /// ```no_run
    /// # async fn test(moto: upjet_testkit::Moto) -> upjet_testkit::Result<()> {
    /// let parameters = [("RoleName", "app"), ("Description", "changed from outside")];
    /// moto.query("iam", "UpdateRole", &parameters).await?;
    /// # Ok(()) }
    /// ```
    pub async fn query(
        &self,
        service: &str,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Result<String> {
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", action)
            .extend_pairs(parameters)
            .finish();
        let request = self
            .request(service, "POST", "/")
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        net::fetch(request, form)
            .await?
            .success(&format!("{service} {action}"))
    }

    /// Calls a JSON service. `target` is the `X-Amz-Target` header, such as
    /// `AmazonSSM.GetParameter`.
    pub async fn json(&self, service: &str, target: &str, input: &Value) -> Result<Value> {
        let request = self
            .request(service, "POST", "/")
            .header(CONTENT_TYPE, "application/x-amz-json-1.1");
        let output = net::fetch(request.header("x-amz-target", target), input.to_string())
            .await?
            .success(target)?;
        // Some actions answer with no body.
        Ok(serde_json::from_str(&output).unwrap_or_default())
    }

    /// Makes an S3 call, such as `("GET", "/bucket?tagging", "")`, and returns the response
    /// whatever its status.
    pub async fn s3(&self, method: &str, path: &str, body: &str) -> Result<Response> {
        net::fetch(self.request("s3", method, path), body.to_owned()).await
    }

    /// The emulator picks the service from the credential scope, and does not check the signature.
    fn request(&self, service: &str, method: &str, path: &str) -> http::request::Builder {
        let scope = format!("outside/20200101/{REGION}/{service}/aws4_request");
        http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header(
                AUTHORIZATION,
                format!("AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0"),
            )
    }
}
