//! How a plugin tells where it listens: its handshake line, or a `TF_REATTACH_PROVIDERS` value.

use std::{collections::BTreeMap, path::PathBuf, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use serde::Deserialize;

use crate::{
    mirror::{is_source, list},
    wire::Protocol,
};

/// Why a plugin's address cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum AddressError {
    #[error("expected a handshake such as \"1|5|unix|/path/to/socket|grpc|\", but got {start:?}")]
    #[non_exhaustive]
    Malformed { start: String },
    #[error("the plugin's {what} is {given:?}, but must be {supported}")]
    #[non_exhaustive]
    Unsupported {
        what: &'static str,
        given: String,
        supported: &'static str,
    },
    #[error("the certificate in the plugin's handshake is not base64")]
    Certificate,
    #[error(
        "the plugin admits only the client that started it; start it without PLUGIN_CLIENT_CERT"
    )]
    Private,
    #[error("cannot read the TF_REATTACH_PROVIDERS value")]
    Reattach(#[source] serde_json::Error),
    #[error(
        "there is no provider {wanted} in TF_REATTACH_PROVIDERS, which holds {}",
        list(present)
    )]
    #[non_exhaustive]
    NoProvider {
        wanted: String,
        present: Vec<String>,
    },
}

/// Where and how to reach a running plugin.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Handshake {
    pub(crate) protocol: Protocol,
    pub(crate) socket: PathBuf,
    /// The plugin's certificate, in DER. It has one only if it was started with a client's.
    pub(crate) certificate: Option<Vec<u8>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Reattach {
    protocol: String,
    protocol_version: u32,
    addr: Address,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Address {
    network: String,
    string: String,
}

impl Handshake {
    /// Reads what a plugin that someone else started has printed, with or without `-debug`.
    pub(crate) fn of_running(text: &str, source: &str) -> Result<Self, AddressError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        if let Some(brace) = text.find('{')
            && (brace == 0 || text.contains("TF_REATTACH_PROVIDERS"))
        {
            return Self::of_reattach(&text[brace..], source);
        }
        let handshake: Self = text.lines().next().unwrap_or_default().parse()?;
        if handshake.certificate.is_some() {
            Err(AddressError::Private)
        } else {
            Ok(handshake)
        }
    }

    fn of_reattach(json: &str, source: &str) -> Result<Self, AddressError> {
        // Text after the value, such as a shell's closing quote, is not read.
        let mut deserializer = serde_json::Deserializer::from_str(json);
        let providers = BTreeMap::<String, Reattach>::deserialize(&mut deserializer)
            .map_err(AddressError::Reattach)?;
        let Some((_, found)) = providers
            .iter()
            .find(|(address, _)| is_source(address, source))
        else {
            return Err(AddressError::NoProvider {
                wanted: source.into(),
                present: providers.into_keys().collect(),
            });
        };
        Self::new(
            &found.protocol_version.to_string(),
            &found.addr.network,
            &found.addr.string,
            &found.protocol,
        )
    }

    fn new(
        protocol: &str,
        network: &str,
        socket: &str,
        transport: &str,
    ) -> Result<Self, AddressError> {
        let protocol = match protocol {
            "5" => Protocol::V5,
            "6" => Protocol::V6,
            other => return Err(unsupported("protocol version", other, "5 or 6")),
        };
        require("network", network, "unix")?;
        require("transport", transport, "grpc")?;
        Ok(Self {
            protocol,
            socket: socket.into(),
            certificate: None,
        })
    }
}

impl FromStr for Handshake {
    type Err = AddressError;

    fn from_str(line: &str) -> Result<Self, AddressError> {
        let fields: Vec<_> = line.trim().split('|').collect();
        let [version, protocol, network, socket, transport, rest @ ..] = fields.as_slice() else {
            return Err(AddressError::Malformed {
                start: excerpt(line.trim()),
            });
        };
        require("handshake version", version, "1")?;
        let mut handshake = Self::new(protocol, network, socket, transport)?;
        if let Some(encoded) = rest.first()
            && !encoded.is_empty()
        {
            let decoded = STANDARD_NO_PAD.decode(encoded);
            handshake.certificate = Some(decoded.map_err(|_| AddressError::Certificate)?);
        }
        Ok(handshake)
    }
}

fn require(what: &'static str, given: &str, supported: &'static str) -> Result<(), AddressError> {
    if given == supported {
        Ok(())
    } else {
        Err(unsupported(what, given, supported))
    }
}

fn unsupported(what: &'static str, given: &str, supported: &'static str) -> AddressError {
    AddressError::Unsupported {
        what,
        given: excerpt(given),
        supported,
    }
}

fn excerpt(text: &str) -> String {
    text.chars().take(80).collect()
}
