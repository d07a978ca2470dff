//! The fields of a Go provider's configs, as arguments of the provider block.

use upjet::Block;
use upjet_core::{ArgumentSource, ConfigMapping};

use super::{crd::Crd, normalize};

/// Maps each field that has the name of an argument. Any other gives an error in a config that
/// sets it.
pub(super) fn by_names(crds: &[Crd], root: &str, provider: &Block) -> ConfigMapping {
    let mut mapping = ConfigMapping::default();
    mapping.schema = provider.clone();
    let is_config = |crd: &&Crd| {
        crd.names.kind.ends_with("ProviderConfig") && crd.group.replacen(".m.", ".", 1) == root
    };
    let versions = crds.iter().filter(is_config).flat_map(|crd| &crd.versions);
    for spec in versions.filter_map(|version| version.spec()) {
        for (field, node) in spec.entries().filter(|(field, _)| *field != "credentials") {
            if let Some(default) = node.default.as_deref() {
                mapping.crd_defaults.insert(field.into(), default.clone());
            }
            let secret = field.strip_suffix("SecretRef");
            let mut arguments = provider.fields.keys();
            let argument = arguments.find(|it| normalize(it) == normalize(secret.unwrap_or(field)));
            let mut source = ArgumentSource::default();
            match (secret, argument) {
                (Some("credentials"), _) => mapping.credentials_secret_field = Some(field.into()),
                (Some(_), Some(_)) => source.secret_field = Some(field.into()),
                _ => source.field = Some(field.into()),
            }
            if let Some(argument) = argument.filter(|_| source.spec_field().is_some()) {
                mapping.arguments.insert(argument.clone(), source);
            }
        }
    }
    mapping
}
