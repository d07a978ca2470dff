//! Which values in a state have come from another resource in it.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value as Json, json};
use upjet_core::{Value, layout::Link, settings::Reference};

use crate::resource::Resource;

/// Finds the targets of references by their values.
///
/// A target must be among the referrer's dependencies. So the state does show the reference, and no
/// two objects can wait for each other.
pub(crate) struct Targets<'a> {
    resources: &'a [Resource<'a>],
    /// For each kind of reference that was asked about, the resources by what it takes from them.
    indexes: HashMap<String, Index<'a>>,
}

/// By value, then by the address of their block, and then by the instance of their module.
type Index<'a> = HashMap<String, HashMap<String, HashMap<&'a str, Vec<&'a Resource<'a>>>>>;

impl<'a> Targets<'a> {
    pub(crate) fn new(resources: &'a [Resource<'a>]) -> Self {
        Self {
            resources,
            indexes: HashMap::new(),
        }
    }

    /// The content of the `...Ref` or `...Refs` field that resolves to exactly `value`.
    pub(crate) fn field(
        &mut self,
        referrer: &Resource,
        link: &Link,
        value: &Value,
    ) -> Option<Json> {
        let target = &link.target;
        let type_name = target.resource.as_ref().filter(|_| !target.unconfirmed)?;
        let key = json!([type_name, target.attribute, target.format]).to_string();
        let index = self
            .indexes
            .entry(key)
            .or_insert_with(|| index(self.resources, type_name, target));
        let reference = |value: &Value| {
            let blocks = index.get(&value.to_text()?)?;
            let dependencies = referrer.source.dependencies.iter();
            let blocks: Vec<_> = dependencies.filter_map(|it| blocks.get(it)).collect();
            let anywhere = blocks.iter().flat_map(|modules| modules.values());
            let nearby = blocks
                .iter()
                .filter_map(|modules| modules.get(&*referrer.block.module));
            let found = only(anywhere.flatten()).or_else(|| only(nearby.flatten()))?;
            (found.block.address() != referrer.block.address()).then(|| json!({"name": found.name}))
        };
        if !link.many {
            return reference(value);
        }
        // References never give the same value twice.
        let items = value.elements();
        let is_distinct = items.iter().collect::<BTreeSet<_>>().len() == items.len();
        (is_distinct && !items.is_empty()).then(|| items.iter().map(reference).collect())?
    }
}

fn index<'a>(resources: &'a [Resource<'a>], type_name: &str, reference: &Reference) -> Index<'a> {
    let mut index = Index::new();
    for resource in resources
        .iter()
        .filter(|it| it.kind.type_name() == type_name)
    {
        if let Some(value) = value_of(resource, reference) {
            let blocks = index.entry(value).or_default();
            let modules = blocks.entry(resource.block.address()).or_default();
            modules
                .entry(&resource.block.module)
                .or_default()
                .push(resource);
        }
    }
    index
}

/// What `reference` takes from `target`, if that is one value.
fn value_of(target: &Resource, reference: &Reference) -> Option<String> {
    let mut value = &target.instance.state;
    for name in reference.attribute.iter().flat_map(|it| it.split('.')) {
        value = match value.elements() {
            [only] => only.get(name),
            _ => value.get(name),
        };
    }
    let text = match reference.attribute {
        Some(_) => value.to_text().filter(|text| !text.is_empty())?,
        None => target.external_name.clone(),
    };
    match &reference.format {
        Some(format) => format
            .render(&|name| (name == "value").then(|| text.clone()))
            .ok(),
        None => Some(text),
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
