//! The secrets in a resource's state or configuration.

use upjet_core::{Block, Caller, Nesting, Schema, Value, layout::Layout};

/// The fields that a schema marks as sensitive or write-only, and those that the author has added.
pub(crate) struct SensitiveFields<'a> {
    block: &'a Block,
    layout: Option<&'a Layout>,
}

impl<'a> SensitiveFields<'a> {
    pub(crate) fn new(schema: &'a Schema, caller: Option<&'a Caller>) -> Self {
        let kind = caller.map(|caller| &caller.kind);
        let kind = kind.filter(|kind| kind.type_name() == schema.name());
        Self {
            block: schema.block(),
            layout: kind.map(|kind| &*kind.layout),
        }
    }

    pub(crate) fn exist(&self) -> bool {
        has_sensitive(self.block) || self.layout.is_some_and(|layout| layout.has_secrets)
    }

    pub(crate) fn values<'v>(&self, value: &'v Value) -> Vec<&'v Value> {
        let marked = self.layout.map(|layout| layout.sensitive_values(value));
        let mut values = Vec::from_iter(marked.into_iter().flatten().map(|(_, secret)| secret));
        collect(self.block, value, &mut values);
        values
    }
}

fn has_sensitive(block: &Block) -> bool {
    block.fields.values().any(|field| {
        let nested = field.shape.nested();
        field.sensitive || nested.is_some_and(|nested| has_sensitive(&nested.block))
    })
}

fn collect<'v>(block: &Block, value: &'v Value, values: &mut Vec<&'v Value>) {
    for (name, field) in &block.fields {
        let member = value.get(name);
        match field.shape.nested() {
            _ if member.is_null() => {}
            _ if field.sensitive || field.write_only => values.push(member),
            Some(nested) if matches!(nested.nesting, Nesting::Single | Nesting::Group) => {
                collect(&nested.block, member, values);
            }
            Some(nested) => {
                for element in member.children() {
                    collect(&nested.block, element, values);
                }
            }
            None => {}
        }
    }
}
