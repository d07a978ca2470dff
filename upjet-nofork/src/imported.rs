//! Where a spec that was made from a Terraform state can differ from the configuration behind it.

use upjet_core::{Change, Error, Kind, Path, Result, Value, layout::Input};

/// Fails if the spec has the very value of the state, and the provider still plans another. The
/// state then has a digest of the real value, and an update would write that digest to the resource.
pub(crate) fn refuse_digests(config: &Value, changes: &[Change]) -> Result<()> {
    let is_digest = |change: &&Change| {
        change.from.as_str().is_some_and(|text| !text.is_empty())
            && change.to.as_str().is_some()
            && *config.at(&change.path) == change.from
    };
    match changes.iter().find(is_digest) {
        Some(change) => Err(Error::at(
            change.path.clone(),
            "Terraform's state has only a digest of this value; give the value that your \
             Terraform configuration has",
        )),
        None => Ok(()),
    }
}

/// The empty texts that a default would overwrite, which the configuration must have asked for.
pub(crate) fn empty_texts(kind: &Kind, config: &Value, changes: &[Change]) -> Vec<(Path, Value)> {
    let is_overwritten = |change: &&Change| {
        let mut members = kind.layout.members_along(&change.path);
        let parent = change
            .path
            .split_last()
            .map_or(&[][..], |(_, parent)| parent);
        change.from.as_str() == Some("")
            && change.to.as_str().is_some()
            && config.at(&change.path).is_null()
            && matches!(
                config.at(&parent.iter().cloned().collect()),
                Value::Object(_)
            )
            && members.all(|it| matches!(it.input, Input::Plain | Input::Reference(_)))
    };
    let overwritten = changes.iter().filter(is_overwritten);
    overwritten
        .map(|change| (change.path.clone(), change.from.clone()))
        .collect()
}
