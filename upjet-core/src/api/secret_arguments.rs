//! Which parts of a provider block are secret.
//!
//! Schemas do not tell: neither the aws provider's secret key nor Vault's token is marked
//! sensitive. So names and forms decide, and what is in doubt counts as secret.

use serde_json::Value as Json;

/// A name with one of these words is a secret's, wherever its value came from.
const SECRET_WORDS: &[&str] = &[
    "apikey",
    "credential",
    "credentials",
    "dsn",
    "headers",
    "jwt",
    "key",
    "pass",
    "passphrase",
    "password",
    "pem",
    "secret",
    "token",
    "webhook",
];
/// A name that ends in one of these words is a plain setting's.
const PLAIN_ENDINGS: &[&str] = &[
    "account",
    "addr",
    "address",
    "arn",
    "arns",
    "cluster",
    "context",
    "database",
    "datacenter",
    "dir",
    "domain",
    "duration",
    "endpoint",
    "environment",
    "file",
    "files",
    "host",
    "hostname",
    "location",
    "method",
    "mode",
    "mount",
    "name",
    "namespace",
    "org",
    "organization",
    "owner",
    "path",
    "paths",
    "port",
    "profile",
    "project",
    "proxy",
    "realm",
    "region",
    "role",
    "scheme",
    "server",
    "sslmode",
    "timeout",
    "type",
    "uri",
    "url",
    "user",
    "username",
    "version",
    "zone",
];
/// These arguments are plain, with all that they hold.
const PLAIN_ARGUMENTS: &[&str] = &[
    "account_id",
    "allowed_account_ids",
    "client_id",
    "default_labels",
    "default_tags",
    "endpoints",
    "forbidden_account_ids",
    "ignore_tags",
    "project_id",
    "subscription_id",
    "tenant_id",
];

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Secret,
    Unknown,
    Plain,
}

/// The secrets in `block`. `public` holds those of its arguments that are in no Secret.
pub(super) fn of(block: &Json, public: &Json) -> Vec<String> {
    let mut secrets = Vec::new();
    collect(block, public, Class::Unknown, &mut secrets);
    secrets
}

fn collect(json: &Json, public: &Json, class: Class, secrets: &mut Vec<String>) {
    match json {
        Json::String(text) if text.parse::<bool>().is_ok() => {}
        Json::String(text) => {
            let is_plain = class == Class::Plain || (class == Class::Unknown && json == public);
            if !is_plain || is_connection_string(text) {
                secrets.push(text.clone());
            }
            secrets.extend(secrets_in_address(text).map(str::to_owned));
        }
        Json::Number(number) if class == Class::Secret => secrets.push(number.to_string()),
        Json::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect(item, &public[index], class, secrets);
            }
        }
        Json::Object(members) => {
            for (name, member) in members {
                let class = match class {
                    Class::Unknown => classify(name, member),
                    inherited => inherited,
                };
                collect(member, &public[name], class, secrets);
            }
        }
        _ => {}
    }
}

fn classify(name: &str, value: &Json) -> Class {
    let name = name.to_ascii_lowercase();
    let words = || name.split(['_', '-']);
    let is_nested = value.is_object() || value[0].is_object();
    let last = words().next_back().unwrap_or_default();
    let names_a_file = ["file", "files", "path"].contains(&last) && !is_nested;
    if PLAIN_ARGUMENTS.contains(&name.as_str()) {
        Class::Plain
    } else if !names_a_file && words().any(|word| SECRET_WORDS.contains(&word)) {
        Class::Secret
    } else if !is_nested && PLAIN_ENDINGS.contains(&last) {
        Class::Plain
    } else {
        Class::Unknown
    }
}

/// Whether `text` is like `host=db password=x`, or the whole content of a file.
fn is_connection_string(text: &str) -> bool {
    let before_query = text.split('?').next().unwrap_or_default();
    before_query.contains(['=', '\n', '{'])
}

/// The login and the values in the query of `text`, if it is an address with any.
fn secrets_in_address(text: &str) -> impl Iterator<Item = &str> {
    let after_scheme = text.split_once("://").map(|(_, rest)| rest);
    let login = after_scheme
        .unwrap_or(text)
        .rsplit_once('@')
        .map(|(login, _)| login);
    let password = match login.and_then(|login| login.split_once(':')) {
        Some((_, password)) => Some(password),
        // Without a scheme, it is an email address.
        None => login.filter(|_| after_scheme.is_some()),
    };
    let query = text.split_once('?').map(|(_, query)| query);
    let parameters = query.into_iter().flat_map(|query| query.split('&'));
    let values = parameters.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    password.into_iter().chain(values)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_may_be_a_secret_is_one() {
        let public = json!({"retry": "adaptive", "password": "shown", "other": "old"});
        for (why, block, want) in [
            (
                "an address",
                json!({"address": "http://vault:8200"}),
                &[][..],
            ),
            (
                "a role",
                json!({"assume_role": [{"role_arn": "arn:x"}]}),
                &[],
            ),
            ("a file's name", json!({"token_file": "/run/token"}), &[]),
            (
                "a tag",
                json!({"default_tags": [{"tags": {"key": "team"}}]}),
                &[],
            ),
            (
                "an email address",
                json!({"username": "me@example.org"}),
                &[],
            ),
            ("the config shows it", json!({"retry": "adaptive"}), &[]),
            ("a Secret overrides it", json!({"other": "new"}), &["new"]),
            ("shown by mistake", json!({"password": "shown"}), &["shown"]),
            (
                "nobody knows",
                json!({"assume_role": [{"external_id": "x"}]}),
                &["x"],
            ),
            (
                "digits",
                json!({"password": 1234, "retries": 25}),
                &["1234"],
            ),
            ("a login", json!({"url": "https://me:pw@host/"}), &["pw"]),
            (
                "a token as a login",
                json!({"url": "https://t@host/"}),
                &["t"],
            ),
            ("no scheme", json!({"endpoint": "me:pw@tcp(host)"}), &["pw"]),
            (
                "a query",
                json!({"uri": "https://host/?sig=a&b"}),
                &["a", "b"],
            ),
            (
                "a secret address",
                json!({"webhook_url": "https://h/x"}),
                &["https://h/x"],
            ),
            ("any header", json!({"headers": {"x-user": "u"}}), &["u"]),
            (
                "settings in a string",
                json!({"server": "h;pwd=x"}),
                &["h;pwd=x"],
            ),
        ] {
            assert_eq!(of(&block, &public), want, "{why}");
        }
    }
}
