//! Upjet's constructors of external names, as settings.

use upjet::{Block, ExternalName, Type, model::Shape};
use upjet_core::Template;

use super::evaluate::Term;

/// The parts of a constructor that can be changed with no effect on names and IDs.
const HARMLESS: [&str; 5] = [
    "DisableNameInitializer",
    "IdentifierFields",
    "IsNotFoundDiagnosticFn",
    "OmittedFields",
    "TFPluginFrameworkOptions",
];

/// How a provider's configuration names the resources of one type.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Constructor {
    argument: Option<String>,
    template: Option<String>,
    attribute: Option<String>,
    /// Code of the provider's own has a say.
    is_hand_written: bool,
}

impl Constructor {
    pub(super) fn of(term: &Term) -> Self {
        let standard = Self::default();
        let text = |given: &[Term], at: usize| Some(given.get(at)?.text()?.to_owned());
        let known = match term {
            Term::Foreign("IdentifierFromProvider") => Some(standard),
            Term::Foreign("NameAsIdentifier") => Some(Self::filling("name")),
            Term::Call("ParameterAsIdentifier", given) => {
                text(given, 0).map(|it| Self::filling(&it))
            }
            Term::Call("TemplatedStringAsIdentifier", given) => {
                text(given, 0).map(|argument| Self {
                    template: text(given, 1),
                    is_hand_written: text(given, 1).is_none(),
                    ..Self::filling(&argument)
                })
            }
            Term::Call("FrameworkResourceWithComputedIdentifier", given) => {
                text(given, 0).map(|attribute| Self {
                    attribute: Some(attribute).filter(|name| name != "id"),
                    ..standard
                })
            }
            Term::Altered(inner, field) => Some(Self::of(inner).altered(field)),
            _ => None,
        };
        known.unwrap_or_else(Self::own)
    }

    pub(super) fn own() -> Self {
        Self {
            is_hand_written: true,
            ..Self::default()
        }
    }

    pub(super) fn is_own(&self) -> bool {
        self.is_hand_written
    }

    pub(super) fn altered(mut self, field: &str) -> Self {
        self.is_hand_written |= !HARMLESS.contains(&field);
        self
    }

    /// The same as settings for a type with this `block`, if that can be said exactly.
    /// `is_in_spec` tells the arguments that manifests set themselves.
    pub(super) fn exactly(
        &self,
        block: &Block,
        is_in_spec: impl Fn(&str) -> bool,
    ) -> Option<ExternalName> {
        if self.is_hand_written {
            return None;
        }
        let mut name = ExternalName::default();
        name.attribute.clone_from(&self.attribute);
        let mut template = self.template.as_deref();
        if let Some(argument) = &self.argument {
            match block
                .fields
                .get(argument)
                .filter(|field| field.is_argument())
            {
                Some(field)
                    if field.shape == Shape::Value(Type::String) && !is_in_spec(argument) =>
                {
                    name.argument = Some(argument.clone());
                }
                // Go sets it all the same, and the provider never looks.
                None if !argument.contains(['.', '[']) => {
                    template = template.or(Some("{{ .external_name }}"))
                }
                _ => return None,
            }
        }
        if let Some(template) = template {
            name.template = Some(translate(template, block)?);
        }
        let has_attribute = name
            .attribute
            .iter()
            .all(|it| block.fields.contains_key(it));
        has_attribute.then_some(name)
    }

    /// Whether its ID is an ARN, which no name alone leads to.
    pub(super) fn has_arn_id(&self) -> bool {
        self.template
            .as_ref()
            .is_some_and(|it| it.starts_with("arn:"))
    }

    fn filling(argument: &str) -> Self {
        Self {
            argument: Some(argument.to_owned()).filter(|name| !name.is_empty()),
            ..Self::default()
        }
    }
}

/// Go's `template` as one of ours, if each of its variables has a value here too.
fn translate(template: &str, block: &Block) -> Option<Template> {
    let mut pieces = template.split("{{");
    let mut text = pieces.next()?.to_owned();
    let mut pieces = pieces.map(|piece| {
        piece
            .split_once("}}")
            .map(|(action, rest)| (action.trim(), rest))
    });
    while let Some(piece) = pieces.next() {
        let (mut action, mut rest) = piece?;
        if let Some(tested) = action.strip_prefix("if ") {
            let branches = pieces.by_ref().take(4).collect::<Option<Vec<_>>>()?;
            let [(first, ""), ("else", ""), (second, ""), ("end", after)] = branches[..] else {
                return None;
            };
            let is_override = first == tested
                && second.strip_prefix(".setup.configuration.")
                    == first.strip_prefix(".parameters.");
            (action, rest) = (
                is_override.then_some(second).filter(|_| rest.is_empty())?,
                after,
            );
        }
        // A resource's own project or region wins over the provider's.
        let own = action
            .strip_prefix(".setup.configuration.")
            .filter(|it| block.fields.contains_key(*it));
        text += &match own {
            Some(name) => format!("{{{{ or .parameters.{name} {action} }}}}{rest}"),
            None if action.starts_with(".setup.") => return None,
            None => format!("{{{{ {action} }}}}{rest}"),
        };
    }
    let template: Template = text.parse().ok()?;
    let parameters = template
        .variables()
        .filter_map(|it| it.strip_prefix("parameters."));
    let is_known = parameters
        .into_iter()
        .all(|it| block.fields.contains_key(it));
    is_known.then_some(template)
}
