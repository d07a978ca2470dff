//! The configuration that a state of Terraform's own was probably made from.

use upjet_core::{
    Kind, Value,
    layout::{Form, Input, Layout, Member},
};

use crate::{
    cursor::{Cursor, is_empty},
    late_init::{is_auto_managed, is_document, is_zero, item_form},
};

/// The sparse configuration, secrets included, that keeps a resource as `state` has it.
///
/// Unlike [`arguments`](crate::arguments) it keeps `false` and `0`, as the default may be another
/// value. Of what the provider may have chosen, it keeps only the plain scalars.
pub fn restate(kind: &Kind, state: &Value) -> Value {
    let block = kind.schema.block();
    let restater = Restater {
        // Only SDKv2 lets a configuration set `id`.
        stores_unset_as_empty: block
            .fields
            .get("id")
            .is_some_and(|id| id.optional && id.computed),
        is_in_set: false,
    };
    restater.object(&kind.layout, Cursor::Object(block), state)
}

#[derive(Clone, Copy)]
struct Restater {
    stores_unset_as_empty: bool,
    /// Late initialization cannot put back what is left out there.
    is_in_set: bool,
}

impl Restater {
    fn object(self, layout: &Layout, cursor: Cursor, state: &Value) -> Value {
        let kept = layout
            .members
            .iter()
            .filter(|it| self.keeps(it, cursor, state));
        Value::object(kept.map(|member| {
            let name = &member.terraform_name;
            (
                name,
                self.value(&member.form, cursor.named(name), state.get(name)),
            )
        }))
    }

    fn keeps(self, member: &Member, cursor: Cursor, object: &Value) -> bool {
        let name = &member.terraform_name;
        let value = object.get(name);
        if member.input == Input::None || value.is_null() {
            return false;
        }
        if member.required || member.identifier {
            return true;
        }
        if cursor.field(name).is_some_and(|field| field.computed) {
            // Providers derive `name_prefix` from `name`, and refuse the two together.
            let whole = name.strip_suffix("_prefix");
            let is_derived = whole.is_some_and(|whole| !object.get(whole).is_null());
            let is_plain = value
                .to_text()
                .is_some_and(|text| !is_document(&text) && !is_time(&text));
            let is_left = member.sensitive || member.deprecated || is_auto_managed(member);
            return is_plain && !is_zero(value) && !is_derived && !is_left;
        }
        let is_block = member.form.layout().is_some();
        if is_empty(value) {
            return !self.stores_unset_as_empty && !is_block;
        }
        if value.as_str() == Some("") {
            return !self.stores_unset_as_empty
                || (self.is_in_set && !member.sensitive && !member.deprecated);
        }
        // A deprecated block is often a view of what another type manages. If the provider would
        // remove it, late initialization puts it back.
        !(member.deprecated && !self.is_in_set && (is_block || is_zero(value)))
    }

    fn value(self, form: &Form, cursor: Cursor, state: &Value) -> Value {
        match (form, state) {
            (Form::Leaf(_), _) => state.clone(),
            (Form::Object(layout) | Form::Singleton { layout, .. }, Value::Object(_)) => {
                self.object(layout, cursor, state)
            }
            _ => {
                let inner = Self {
                    is_in_set: self.is_in_set || matches!(form, Form::Set(_)),
                    ..self
                };
                let restated = |item| inner.value(item_form(form), cursor.item(), item);
                // A manifest cannot hold a null inside a collection.
                let items = state
                    .elements()
                    .iter()
                    .filter(|it| !it.is_null())
                    .map(restated);
                match state {
                    Value::List(_) => Value::List(items.collect()),
                    Value::Set(_) => Value::set(items),
                    _ => {
                        let entries = state.entries().into_iter().flatten();
                        let entries = entries.filter(|(_, entry)| !entry.is_null());
                        Value::map(entries.map(|(key, entry)| (key, restated(entry))))
                    }
                }
            }
        }
    }
}

/// Whether `text` starts as `2030-01-01T` does. A time that a provider chose and a spec then fixes
/// would stop a rotation.
fn is_time(text: &str) -> bool {
    let shape = text
        .bytes()
        .take(11)
        .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte });
    shape.eq(*b"0000-00-00T")
}
