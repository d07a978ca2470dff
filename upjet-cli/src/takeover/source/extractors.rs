//! What the extractor of a reference takes from its target.

use upjet::Reference;
use upjet_core::layout::Layout;

use super::{
    evaluate::{Evaluator, Term},
    packages::Names,
};
use crate::takeover::{node::Stated, normalize};

/// A value of the target, and what is done to it.
#[derive(Default)]
struct Extraction {
    /// Its path in any spelling; `None` for the external name.
    path: Option<String>,
    before: String,
    /// The template's pipe, such as ` | TrimPrefix "a/"`.
    pipe: String,
    after: String,
}

/// Sets the `attribute` and `format` of `reference`. Returns `None` if the extractor cannot be
/// followed to a field of the `target`.
pub(super) fn describe<'a>(
    reference: &mut Reference,
    stated: &Stated,
    target: &Layout,
    names: &'a Names<'a>,
) -> Option<()> {
    let Some(extractor) = &stated.extractor else {
        return Some(());
    };
    let (function, arguments) = extractor.strip_suffix(')')?.split_once('(')?;
    let (import, name) = function.rsplit_once('.').unwrap_or(("", function));
    let own_package = names.module.folder_of(import);
    let extraction = match (
        own_package.or(import.is_empty().then_some(&stated.package)),
        name,
    ) {
        (Some(package), _) => follow(names, package, name)?,
        (None, "ExternalName") => Extraction::default(),
        (None, "ExtractResourceID") => Extraction::of("id"),
        (None, "ExtractParamPath") => Extraction::of(arguments.split('"').nth(1)?),
        (None, _) => return None,
    };
    if let Some(path) = &extraction.path {
        reference.attribute = Some(terraform_path(target, path)?);
    }
    let Extraction {
        before,
        pipe,
        after,
        ..
    } = extraction;
    if [&before, &pipe, &after].iter().any(|part| !part.is_empty()) {
        reference.format = Some(
            format!("{before}{{{{ .value{pipe} }}}}{after}")
                .parse()
                .ok()?,
        );
    }
    Some(())
}

/// Follows one of the provider's own extractors. It may return nothing in any number of ways, and
/// must return its value in one.
fn follow<'a>(names: &'a Names<'a>, package: &str, name: &str) -> Option<Extraction> {
    let mut evaluator = Evaluator::new(names);
    let constructor = evaluator.global(package, name);
    let extractor = evaluator.call(&constructor, &[]);
    let returned = evaluator.call(&extractor, &[]);
    let mut values = returned.options();
    values.retain(|value| value.text() != Some(""));
    match values[..] {
        [value] => Extraction::from_term(value),
        // The second piece of a name that has a parent, and else the whole.
        [whole, Term::Index(pieces, index)] | [Term::Index(pieces, index), whole]
            if is_last(index) || matches!(**index, Term::Number("1")) =>
        {
            let (whole, last) = (Extraction::from_term(whole)?, Extraction::last_of(pieces)?);
            (whole.path == last.path).then_some(last)
        }
        _ => None,
    }
}

impl Extraction {
    fn of(path: &str) -> Self {
        Self {
            path: Some(path.into()),
            ..Self::default()
        }
    }

    fn piped(value: &Term, function: &str, text: &str) -> Option<Self> {
        let inner = Self::from_term(value)?;
        let is_plain = inner.before.is_empty() && inner.pipe.is_empty() && inner.after.is_empty();
        let pipe = format!(" | {function} {}", serde_json::Value::from(text));
        is_plain.then_some(Self { pipe, ..inner })
    }

    fn last_of(pieces: &Term) -> Option<Self> {
        let Term::Call("Split", given) = pieces else {
            return None;
        };
        Self::piped(given.first()?, "AfterLast", given.get(1)?.text()?)
    }

    fn from_term(term: &Term) -> Option<Self> {
        match term {
            Term::Call("GetID", _) => Some(Self::of("id")),
            Term::Call("GetExternalName" | "ExternalName", _) => Some(Self::default()),
            Term::Call("GetString", path) => {
                let path = path.first()?.text()?;
                let mut sections = ["status.atProvider.", "spec.forProvider."].into_iter();
                sections
                    .find_map(|section| path.strip_prefix(section))
                    .map(Self::of)
            }
            Term::Call("TrimPrefix", given) => {
                Self::piped(given.first()?, "TrimPrefix", given.get(1)?.text()?)
            }
            Term::Index(pieces, index) if is_last(index) => Self::last_of(pieces),
            Term::Field(..) => {
                let names = term.field_names();
                let section = names
                    .iter()
                    .position(|it| matches!(*it, "AtProvider" | "ForProvider"))?;
                Some(Self::of(&names[section + 1..].join(".")))
            }
            Term::Joined(left, right) => {
                let mut inner = Self::from_term(if left.text().is_some() { right } else { left })?;
                match (left.text(), right.text()) {
                    (Some(text), _) => inner.before.insert_str(0, text),
                    (None, text) => inner.after.push_str(text?),
                }
                Some(inner)
            }
            _ => None,
        }
    }
}

/// Whether `index` is `len(pieces)-1`.
fn is_last(index: &Term) -> bool {
    let Term::Call("-", sides) = index else {
        return false;
    };
    matches!(sides[..], [Term::Call("len", _), Term::Number("1")])
}

/// `path` in Terraform's names. A reference takes a list's first item, and can name no other.
fn terraform_path(mut layout: &Layout, path: &str) -> Option<String> {
    let mut names = Vec::new();
    let steps: Vec<_> = path.split('.').collect();
    for (position, step) in steps.iter().enumerate() {
        let step = step.trim_end_matches("[0]");
        let mut members = layout.members.iter().filter(|member| !member.sensitive);
        let member = members.find(|it| normalize(&it.terraform_name) == normalize(step))?;
        names.push(member.terraform_name.as_str());
        if position + 1 < steps.len() {
            layout = member.form.layout()?;
        }
    }
    Some(names.join("."))
}
