//! Answers a registry's challenge with the credentials that `docker login` stored.

use std::{env, fs::File, io, path::PathBuf};

use base64::{Engine, prelude::BASE64_STANDARD};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde::Deserialize;
use upjet::{Error, Result};
use ureq::{Agent, http::Uri};

use super::tag::Tag;
use crate::http::is_loopback;

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

/// The `Authorization` header that answers `challenge`, a `WWW-Authenticate` header.
pub(super) fn authorization(agent: &Agent, tag: &Tag, challenge: &str) -> Result<String> {
    let credential = stored_credential(tag)?;
    let challenges = http_auth::parse_challenges(challenge).unwrap_or_default();
    let bearer = challenges
        .iter()
        .find(|it| it.scheme.eq_ignore_ascii_case("bearer"));
    let Some(bearer) = bearer else {
        return match credential {
            Some(DockerCredential::UsernamePassword(user, password)) => Ok(basic(&user, &password)),
            _ => Err(refused(tag, "it needs a login")),
        };
    };
    let parameter = |name: &str| {
        let found = bearer
            .params
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        found
            .map(|(_, value)| value.to_unescaped())
            .unwrap_or_default()
    };
    let realm: Uri = parameter("realm").parse()?;
    let is_local = |host| is_loopback(host) && is_loopback(tag.registry.host());
    if realm.scheme_str() != Some("https") && !realm.host().is_some_and(is_local) {
        return Err(Error::new(format!(
            "it asks for a login at {realm}, without TLS"
        )));
    }
    let service = parameter("service");
    let scope = format!("repository:{}:pull,push", tag.repository);
    let wanted = [("service", &*service), ("scope", &*scope)];
    let mut answer = match &credential {
        // A credential helper gives an identity token under this user name.
        Some(DockerCredential::UsernamePassword(user, password)) if user != "<token>" => agent
            .get(realm)
            .query_pairs(wanted)
            .header("Authorization", basic(user, password))
            .call(),
        Some(
            DockerCredential::IdentityToken(token) | DockerCredential::UsernamePassword(_, token),
        ) => agent.post(realm).send_form(wanted.into_iter().chain([
            ("grant_type", "refresh_token"),
            ("client_id", "upjet"),
            ("refresh_token", token),
        ])),
        None => agent.get(realm).query_pairs(wanted).call(),
    }?;
    if !answer.status().is_success() {
        let status = answer.status();
        return Err(refused(tag, &format!("its login server answered {status}")));
    }
    // The parser's own message could quote the token.
    let grant = serde_json::from_slice::<Grant>(&answer.body_mut().read_to_vec()?).ok();
    match grant.and_then(|grant| grant.token.or(grant.access_token)) {
        Some(token) => Ok(format!("Bearer {token}")),
        None => Err(Error::new("its login server gave no token")),
    }
}

pub(super) fn refused(tag: &Tag, why: &str) -> Error {
    Error::new(format!("{why}; run `docker login {}`", tag.registry))
}

fn basic(user: &str, password: &str) -> String {
    format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("{user}:{password}"))
    )
}

fn stored_credential(tag: &Tag) -> Result<Option<DockerCredential>> {
    let dir = env::var_os("DOCKER_CONFIG").filter(|dir| !dir.is_empty());
    let dir = dir.map(PathBuf::from);
    let Some(dir) = dir.or_else(|| Some(env::home_dir()?.join(".docker"))) else {
        return Ok(None);
    };
    let path = dir.join("config.json");
    let unusable = |problem: String| Error::new(format!("{}: {problem}", path.display()));
    let file = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file.map_err(|error| unusable(error.to_string()))?,
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(file);
    match docker_credential::get_credential_from_reader(io::BufReader::new(text), tag.login_key()) {
        Ok(credential) => Ok(Some(credential)),
        Err(CredentialRetrievalError::NoCredentialConfigured) => Ok(None),
        Err(CredentialRetrievalError::HelperFailure { stdout, .. })
            if stdout.contains("credentials not found") =>
        {
            Ok(None)
        }
        // What the helper printed may be a secret.
        Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
            Err(unusable(format!("the credential helper `{helper}` failed")))
        }
        Err(CredentialRetrievalError::ConfigReadError) => {
            Err(unusable("it is not valid JSON of Docker's form".into()))
        }
        Err(error) => Err(unusable(error.to_string())),
    }
}
