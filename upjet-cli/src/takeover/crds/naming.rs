//! Infers which argument is the external name. Go upjet leaves that argument out of the CRD.

use upjet::{
    Block, ExternalName, Type,
    model::{Shape, names},
};

use crate::takeover::{
    crd::Sections,
    node::Mention,
    report::{Note, Topic},
};

/// Why an argument that the CRD lacks may be the external name, weakest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    /// It ends in `name`, `id` or `identifier`. It may also just be newer than the CRD.
    Spelling,
    /// The CRD also lacks the argument of the same name with `_prefix` added.
    Prefix,
    /// The plugin requires it, so only the external name can be setting it.
    Required,
}

/// A CRD never tells the form of an ID, so the result is always marked uncertain.
pub(in crate::takeover) fn infer(
    block: &Block,
    crd: Sections,
    notes: &mut Vec<Note>,
) -> ExternalName {
    let is_missing = |name: &str| {
        let spelled = names::field(name);
        let is_string_argument = block.fields.get(name).is_some_and(|field| {
            field.is_argument() && !field.sensitive && field.shape == Shape::Value(Type::String)
        });
        let is_in_spec = crd.spec.is_some_and(|spec| {
            spec.find(&spelled).is_some() || spec.secret_field(&spelled).is_some()
        });
        is_string_argument && !is_in_spec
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
    // The best candidate sorts last. An argument called `name` wins a tie.
    let mut ranked: Vec<_> = missing
        .filter_map(|name| Some(((evidence(name)?, name == "name"), name)))
        .collect();
    ranked.sort();

    let mut note = |text| notes.push(Note::new(Topic::ExternalName, text));
    let mut strategy = ExternalName::default();
    strategy.uncertain = true;
    match ranked[..] {
        [.., (second, runner_up), (first, name)] if first == second => {
            note(format!(
                "the CRD lacks both `{runner_up}` and `{name}`; \
                 set externalName.argument if one is the name"
            ));
        }
        [.., ((Evidence::Spelling, false), name)] => {
            note(format!(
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
    strategy.assigned_id = id_is_arn && strategy.naming() == upjet_core::Naming::Chosen;
    if strategy.assigned_id {
        let text = "its ID is described as an ARN, so a new object cannot adopt by name; \
                    give externalName.template";
        note(text.into());
    }
    strategy
}
