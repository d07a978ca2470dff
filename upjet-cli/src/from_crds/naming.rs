//! The external name, which shows in the argument that a CRD lacks.

use upjet::{
    Block, ExternalName, Type,
    model::{Shape, names},
};

use super::{node::Mention, read::Sections};

/// How much speaks for an argument being the name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It might as well be newer than the CRD.
    Spelling,
    /// Its `_prefix` twin is missing too.
    Prefix,
    /// Nothing else could set it.
    Required,
}

/// A CRD never tells the form of an ID, so the result is always marked uncertain.
pub(super) fn infer(block: &Block, crd: Sections, notes: &mut Vec<String>) -> ExternalName {
    let is_missing = |name: &str| {
        let spelled = names::field(name);
        block.fields.get(name).is_some_and(|it| {
            it.is_argument() && !it.sensitive && it.shape == Shape::Value(Type::String)
        }) && crd.spec.is_none_or(|spec| {
            spec.find(&spelled).is_none() && spec.secret_field(&spelled).is_none()
        })
    };
    let evidence = |name: &str| match name.rsplit('_').next() {
        _ if block.fields[name].required => Some(Evidence::Required),
        _ if is_missing(&format!("{name}_prefix")) => Some(Evidence::Prefix),
        Some("name" | "id" | "identifier") if crd.find(&names::field(name)).is_none() => {
            Some(Evidence::Spelling)
        }
        _ => None,
    };
    let missing = block
        .fields
        .keys()
        .filter(|name| *name != "id" && is_missing(name));
    let mut ranked: Vec<_> = missing
        .filter_map(|name| Some(((evidence(name)?, name == "name"), name)))
        .collect();
    ranked.sort();

    let mut strategy = ExternalName::default();
    strategy.uncertain = true;
    match ranked[..] {
        [.., (second, rival), (first, name)] if first == second => {
            notes.push(format!(
                "the CRD lacks both `{rival}` and `{name}`; set externalName.argument if one is the name"
            ));
        }
        [.., ((Evidence::Spelling, false), name)] => {
            notes.push(format!(
                "externalName.argument is a guess: `{name}` may only be newer than the CRD"
            ));
            strategy.argument = Some(name.clone());
        }
        [.., (_, name)] => strategy.argument = Some(name.clone()),
        [] => {}
    }
    let id_is_arn = crd
        .status
        .and_then(|status| status.get("id"))
        .is_some_and(|id| id.arn == Mention::FirstSentence);
    strategy.assigned_id = id_is_arn && strategy.naming() == upjet::model::Naming::Chosen;
    if strategy.assigned_id {
        notes.push(
            "its ID is described as an ARN, so a new object cannot adopt by name; give externalName.template".into(),
        );
    }
    strategy
}
