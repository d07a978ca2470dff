//! How Terraform names resources and providers.

use crate::file::{Block, Instance};

impl Block<'_> {
    /// Its address in the configuration, such as `module.net.aws_subnet.private`.
    pub(crate) fn address(&self) -> String {
        self.under(&without_keys(&self.module))
    }

    /// Such as `module.net["eu"].aws_subnet.private[0]`.
    pub(crate) fn address_of(&self, instance: &Instance) -> String {
        let key = instance.index_key.as_ref().map(|key| format!("[{key}]"));
        self.under(&self.module) + &key.unwrap_or_default()
    }

    /// The words that tell `instance` from others of its type, such as `net eu private 0`.
    pub(crate) fn words_of(&self, instance: &Instance) -> String {
        let key = instance.index_key.as_ref().map(ToString::to_string);
        format!(
            "{} {} {}",
            module_words(&self.module),
            self.name,
            key.unwrap_or_default()
        )
    }

    /// The words that tell its provider block from the root module's default one, which has none.
    pub(crate) fn provider_words(&self, instance: &Instance) -> Option<String> {
        let address = instance.provider.as_ref().unwrap_or(&self.provider);
        let (module, rest) = address.split_once("provider[\"")?;
        let (_source, alias) = rest.split_once("\"]")?;
        (!module.is_empty() || !alias.is_empty())
            .then(|| format!("{} {alias}", module_words(module)))
    }

    fn under(&self, module: &str) -> String {
        let dot = if module.is_empty() { "" } else { "." };
        format!("{module}{dot}{}.{}", self.type_name, self.name)
    }
}

/// Whether `address` is only identifiers, and so can stand in HCL as it is.
pub(crate) fn is_valid(address: &str) -> bool {
    address.split('.').all(|name| {
        name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "_-".contains(c))
    })
}

fn module_words(module: &str) -> String {
    format!(".{module}").replace(".module.", " ")
}

fn without_keys(module: &str) -> String {
    let mut kept = String::new();
    let (mut is_in_key, mut is_quoted) = (false, false);
    let mut characters = module.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' if is_quoted => drop(characters.next()),
            '"' if is_in_key => is_quoted = !is_quoted,
            '[' | ']' if !is_quoted => is_in_key = character == '[',
            _ if is_in_key => {}
            _ => kept.push(character),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_key_stays_in_a_module_address() {
        let module = r#"module.a["x].\"y["].module.b[0]"#;
        assert_eq!(without_keys(module), "module.a.module.b");
    }
}
