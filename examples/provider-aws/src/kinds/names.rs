//! External names in the form that the Go provider reads and writes.

use serde::Deserialize;
use upjet::{ExternalName, Hook, Managed, Result, Settings, Value, model::settings::Appears};

use super::pattern::{Pattern, render_first, text_at};

/// An entry of `data/external-names.yaml`, which describes the keys.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Naming {
    argument: Option<String>,
    prefix: String,
    id: Vec<Pattern>,
    unnamed: Option<Pattern>,
    name: Vec<Pattern>,
    after: Option<String>,
}

impl Naming {
    /// Replaces what `settings` say about the external name.
    pub(super) fn apply(self, mut settings: Settings) -> Settings {
        settings.external_name = match self.argument.as_deref() {
            // The setting takes only a top-level argument, so `inject_config` fills this one.
            Some(nested) if nested.contains('.') => {
                keep_out_of_spec(&mut settings, nested);
                ExternalName::chosen()
            }
            Some(argument) => ExternalName::argument(argument),
            None => ExternalName::default(),
        };
        settings.external_name.template = self.unnamed.clone().map(|Pattern(template)| template);
        settings.hook(self)
    }

    fn with_prefix(&self, name: &str) -> String {
        format!("{}{}", self.prefix, self.without_prefix(name))
    }

    fn without_prefix<'a>(&self, text: &'a str) -> &'a str {
        text.strip_prefix(&self.prefix).unwrap_or(text)
    }

    fn name_in<'a>(&self, text: &'a str) -> &'a str {
        let parts = self.after.as_ref().and_then(|it| text.rsplit_once(it));
        self.without_prefix(parts.map_or(text, |(_, last)| last))
    }
}

impl Hook for Naming {
    fn id(&self, name: &str, config: &Value) -> Result<Option<String>> {
        // A name that AWS assigns may also be given as the whole ID.
        let short = match self.argument {
            Some(_) => name,
            None => self.name_in(name),
        };
        let id = render_first(&self.id, Some(short), config);
        Ok(Some(id.unwrap_or_else(|| self.with_prefix(name))))
    }

    fn external_name(&self, state: &Value) -> Result<Option<String>> {
        // The argument is no source for the name, because Go leaves it out of the status.
        let text = render_first(&self.name, None, state).or_else(|| text_at(state, "id"));
        Ok(text.map(|text| self.name_in(&text).to_owned()))
    }

    fn inject_config(&self, config: &mut Value, object: &Managed) -> Result<()> {
        let Some(argument) = &self.argument else {
            return Ok(());
        };
        if let Some((block, member)) = argument.split_once('.') {
            let name = object.external_name().unwrap_or(&object.metadata.name);
            let mut items = config.get(block).clone();
            items.edit_children(|item| item.insert(member, name));
            config.insert(block, items);
        } else if let Some(name) = config.get(argument).as_str() {
            config.insert(argument, self.with_prefix(name));
        }
        Ok(())
    }
}

fn keep_out_of_spec(settings: &mut Settings, field: &str) {
    let namespaced = settings.namespaced.as_mut();
    let namespaced = namespaced.and_then(|namespaced| namespaced.fields.as_mut());
    for fields in [&mut settings.fields].into_iter().chain(namespaced) {
        let field = fields.entry(field.into()).or_default();
        field.appears.get_or_insert(Appears::Status);
    }
}
