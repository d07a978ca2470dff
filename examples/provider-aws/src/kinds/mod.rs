//! What the Go provider does for particular kinds, from the tables in `data/`.

mod changes;
mod connection;
mod names;
mod pattern;
mod policy;

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use upjet::Definition;

use self::{changes::IgnoredChanges, connection::ConnectionKeys, names::Naming};

/// Gives the kinds Go's external names, connection keys and custom diffs.
///
/// Some IDs have placeholders, which only [`AwsPlugin`](crate::plugin::AwsPlugin) fills in.
pub(crate) fn adjust(definition: Definition) -> Definition {
    let names = table::<Naming>(include_str!("../../data/external-names.yaml"));
    let keys = table::<ConnectionKeys>(include_str!("../../data/connection-keys.yaml"));
    let changes = table::<IgnoredChanges>(include_str!("../../data/ignored-changes.yaml"));
    definition.each_resource(move |schema, mut settings| {
        if let Some(naming) = names.get(schema.name()) {
            settings = naming.clone().apply(settings);
        }
        if let Some(keys) = keys.get(schema.name()) {
            settings = settings.hook(keys.clone());
        }
        if let Some(changes) = changes.get(schema.name()) {
            settings = settings.hook(changes.clone());
        }
        settings
    })
}

/// A table's entries, by Terraform type.
fn table<T: DeserializeOwned>(yaml: &str) -> BTreeMap<String, T> {
    serde_saphyr::from_str(yaml).expect("the embedded tables are valid")
}
