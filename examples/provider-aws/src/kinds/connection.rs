//! The keys that the Go provider adds to connection Secrets.

use std::collections::BTreeMap;

use serde::Deserialize;
use upjet::{ConnectionDetails, Hook, Result, Value};

/// An entry of `data/connection-keys.yaml`: for each key, the path of its value.
#[derive(Clone, Deserialize)]
pub(super) struct ConnectionKeys(BTreeMap<String, String>);

impl Hook for ConnectionKeys {
    fn connection_details(&self, state: &Value) -> Result<ConnectionDetails> {
        let mut details = ConnectionDetails::new();
        for (key, path) in &self.0 {
            let steps: Vec<_> = path.split('.').collect();
            collect(&mut details, key, &steps, state);
        }
        Ok(details)
    }
}

/// Adds what `steps` lead to in `value`. The position in each list replaces the key's next `#`.
fn collect(details: &mut ConnectionDetails, key: &str, steps: &[&str], value: &Value) {
    let Some((step, rest)) = steps.split_first() else {
        if let Some(text) = value.to_text() {
            details.insert(key, text);
        }
        return;
    };
    let first: usize = match *step {
        "#0" => 0,
        "#1" => 1,
        name => return collect(details, key, rest, value.get(name)),
    };
    for (position, item) in (first..).zip(value.elements()) {
        let key = key.replacen('#', &position.to_string(), 1);
        collect(details, &key, rest, item);
    }
}
