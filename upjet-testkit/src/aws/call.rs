//! Recognising AWS calls and shaping their errors, in each of AWS's wire styles.

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};
use serde_json::json;

const READING_VERBS: [&str; 9] = [
    "BatchGet", "Describe", "Get", "Head", "List", "Lookup", "Query", "Scan", "Search",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Style {
    Query,
    Json,
    Rest,
}

/// One request that reached a [`Proxy`](crate::Proxy).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The name it was signed for, such as `iam`.
    pub service: String,
    /// Such as `CreateRole`.
    ///
    /// S3 does not send one, so it is made from the request: `CreateBucket`, `HeadBucket`,
    /// `PutBucketTagging`, `GetObject`. For other REST services it is the method and path.
    pub action: String,
    /// The access key ID, which tells provider configs apart.
    pub access_key: String,
    /// The region it was signed for.
    pub region: String,
    /// The path and query.
    pub path: String,
    /// The body as text.
    pub body: String,
    /// Whether it asks for a change, judged by the action's verb or the HTTP method.
    pub is_write: bool,
    style: Style,
}

impl Call {
    /// A Query call's decoded parameter, such as `RoleName`.
    pub fn parameter(&self, name: &str) -> Option<String> {
        parameter(&self.body, name)
    }

    pub(super) fn parse(request: &http::Request<Bytes>) -> Self {
        let header = |name| {
            request
                .headers()
                .get(name)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default()
        };
        let scope = header("authorization")
            .split_once("Credential=")
            .unwrap_or_default()
            .1;
        let part = |index| scope.split('/').nth(index).unwrap_or_default().to_owned();
        let access_key = part(0);
        let region = part(2);
        let service = part(3);
        let body = String::from_utf8_lossy(request.body()).into_owned();
        let is_form = header("content-type").starts_with("application/x-www-form-urlencoded");
        let json_action = header("x-amz-target").rsplit_once('.');
        let (style, action) = match (json_action, parameter(&body, "Action")) {
            (Some((_, action)), _) => (Style::Json, action.to_owned()),
            (None, Some(action)) if is_form => (Style::Query, action),
            _ if service == "s3" && !is_s3_control(request.uri().path()) => {
                (Style::Rest, s3_action(request))
            }
            _ => (
                Style::Rest,
                format!("{} {}", request.method(), request.uri().path()),
            ),
        };
        let is_write = match style {
            Style::Rest => !request.method().is_safe(),
            Style::Query | Style::Json => {
                !READING_VERBS.iter().any(|verb| action.starts_with(verb))
            }
        };
        let path = request
            .uri()
            .path_and_query()
            .map(ToString::to_string)
            .unwrap_or_default();
        Self {
            service,
            action,
            access_key,
            region,
            path,
            body,
            is_write,
            style,
        }
    }

    /// The error that this call's service would send.
    pub(super) fn error(&self, status: u16, code: &str, message: &str) -> http::Response<Bytes> {
        let fields = format!(
            "<Code>{}</Code><Message>{}</Message>",
            escape(code),
            escape(message)
        );
        let xml = |body| ("text/xml", body);
        let wrapped = xml(format!(
            "<ErrorResponse><Error>{fields}</Error></ErrorResponse>"
        ));
        let (media, body) = match (self.style, &*self.service) {
            (Style::Query, "ec2") => xml(format!(
                "<Response><Errors><Error>{fields}</Error></Errors></Response>"
            )),
            (Style::Rest, "s3") if !is_s3_control(&self.path) => {
                xml(format!("<Error>{fields}</Error>"))
            }
            (Style::Query, _) | (Style::Rest, "s3" | "route53" | "cloudfront") => wrapped,
            _ => (
                "application/x-amz-json-1.1",
                json!({"__type": code, "message": message}).to_string(),
            ),
        };
        let mut response = http::Response::new(body.into());
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_REQUEST);
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(media));
        headers.insert("x-amzn-requestid", HeaderValue::from(fastrand::u32(..)));
        response
    }
}

fn parameter(form: &str, name: &str) -> Option<String> {
    form_urlencoded::parse(form.as_bytes())
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

/// S3 Control signs as S3.
fn is_s3_control(path: &str) -> bool {
    path.starts_with("/v20180820/")
}

fn s3_action(request: &http::Request<Bytes>) -> String {
    let query = request.uri().query().unwrap_or_default();
    if let Some(named) = parameter(query, "x-id") {
        return named;
    }
    let verb = capitalize(&request.method().as_str().to_lowercase());
    let target = if request.uri().path().trim_matches('/').contains('/') {
        "Object"
    } else {
        "Bucket"
    };
    let subresource = form_urlencoded::parse(query.as_bytes())
        .find(|(_, value)| value.is_empty())
        .unwrap_or_default()
        .0;
    let subresource: String = subresource.split('-').map(capitalize).collect();
    let action = format!("{verb}{target}{subresource}");
    if action == "PutBucket" {
        "CreateBucket".to_owned()
    } else {
        action
    }
}

fn capitalize(word: &str) -> String {
    let mut letters = word.chars();
    match letters.next() {
        Some(first) => format!("{}{}", first.to_ascii_uppercase(), letters.as_str()),
        None => String::new(),
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}
