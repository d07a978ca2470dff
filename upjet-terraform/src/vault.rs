//! What the Vault provider's login means for sessions. It is known by its provider block.
//!
//! Each session makes itself a child token that lasts 20 minutes. When that expires, Vault also
//! revokes the tokens that were made with it.

use std::time::Duration;

use serde_json::Value as Json;
use upjet_core::{Schema, Value};

const SKIP_CHILD_TOKEN: &str = "skip_child_token";

/// Whether a resource of this type is revoked together with the token that made it.
pub(crate) fn dies_with_login(schema: &Schema) -> bool {
    schema.name() == "vault_token"
}

/// Makes the session use the config's own token, unless the config insists on a child token.
pub(crate) fn use_lasting_login(provider: &Schema, block: &mut Value) {
    let has_setting = provider.block().fields.contains_key(SKIP_CHILD_TOKEN);
    if has_setting && block.get(SKIP_CHILD_TOKEN).is_null() {
        block.insert(SKIP_CHILD_TOKEN, true);
    }
}

/// How long a session's child token lasts, if the block says.
pub(crate) fn login_lifetime(block: &Value) -> Option<Duration> {
    let seconds = block.get("max_lease_ttl_seconds").to_text()?.parse().ok()?;
    let has_child_token = *block.get(SKIP_CHILD_TOKEN) != Value::Bool(true);
    (has_child_token && seconds > 0).then(|| Duration::from_secs(seconds))
}

/// Why a resource with this `state`, made through `block`, does not outlast the provider's login.
pub(crate) fn why_short_lived(block: &Json, schema: &Schema, state: &Value) -> Option<String> {
    if !dies_with_login(schema) || *state.get("no_parent") == Value::Bool(true) {
        return None;
    }
    let mut arguments = block.as_object().into_iter().flatten();
    let why = if block[SKIP_CHILD_TOKEN] == false || block[SKIP_CHILD_TOKEN] == "false" {
        "Vault revokes it when the provider's child token expires. Set skip_child_token to true in \
         the provider config"
    } else if arguments.any(|(name, value)| is_expiring_login(name, value)) {
        "Vault revokes it when the provider's login expires, even with skip_child_token. Make the \
         object again with noParent, or give the provider config a lasting token"
    } else {
        return None;
    };
    Some(why.to_owned())
}

fn is_expiring_login(name: &str, value: &Json) -> bool {
    let is_set = value.is_object() || value[0].is_object();
    is_set && name.starts_with("auth_login") && name != "auth_login_token_file"
}
