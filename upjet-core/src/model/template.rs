//! The part of Go's template language that external names use: `{{ .parameters.role | ToLower }}`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::{Error, Result};

const EXTERNAL_NAME: &str = "external_name";
const ROOTS: [&str; 4] = ["parameters.", "setup.configuration.", "metadata.", "state."];

/// Text with variables.
///
/// The variables are `.external_name`, `.parameters.<argument>`,
/// `.setup.configuration.<provider argument>`, `.metadata.name`, `.metadata.namespace`,
/// `.metadata.uid`, `.state.<attribute>` and, in the format of a reference, `.value`. `or .a .b` is
/// the first that has a value. Each may be piped through `ToLower`, `ToUpper`, `TrimPrefix "text"`
/// or `AfterLast "text"`.
/// `{{ "text" }}` stands for that text, which is how to write two braces.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    source: String,
    parts: Vec<Part>,
}

#[derive(Clone, PartialEq)]
enum Part {
    Text(String),
    Variable {
        /// The first that has a value counts.
        names: Vec<String>,
        function: Option<Function>,
    },
}

#[derive(Clone, PartialEq)]
enum Function {
    ToLower,
    ToUpper,
    TrimPrefix(String),
    AfterLast(String),
}

/// Why text is not a template.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TemplateError {
    /// A `{{` has no `}}`.
    #[error("a `{{{{` is never closed")]
    Unclosed,
    /// Something other than a variable stands between the braces.
    #[error(
        "`{0}` is not a variable; use .external_name, .parameters.*, .setup.configuration.*, \
         .metadata.* or .state.*"
    )]
    Variable(String),
    /// A variable is piped through a function that does not exist.
    #[error("`{0}` is not a function; use ToLower, ToUpper, TrimPrefix or AfterLast")]
    Function(String),
}

impl Template {
    /// The variables, without their leading dot.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.choices().flatten().map(String::as_str)
    }

    /// The variables that have no other to stand in for them.
    pub(crate) fn needed_variables(&self) -> impl Iterator<Item = &str> {
        let needed = self.choices().filter(|choice| choice.len() == 1);
        needed.flatten().map(String::as_str)
    }

    fn choices(&self) -> impl Iterator<Item = &[String]> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { names, .. } => Some(&names[..]),
            Part::Text(_) => None,
        })
    }

    /// Whether `.external_name` appears.
    pub(crate) fn uses_external_name(&self) -> bool {
        self.variables().any(|name| name == EXTERNAL_NAME)
    }

    /// The text, with each variable's value from `value_of`. A variable without one is an error.
    pub fn render(&self, value_of: &dyn Fn(&str) -> Option<String>) -> Result<String> {
        let text = |part: &Part| {
            part.text(value_of)
                .map_err(|name| Error::new(format!("{{{{ .{name} }}}} has no value")))
        };
        self.parts.iter().map(text).collect()
    }

    /// `json` with each string in it rendered as a template.
    pub fn render_json(json: Json, value_of: &dyn Fn(&str) -> Option<String>) -> Result<Json> {
        let render = |json| Self::render_json(json, value_of);
        match json {
            Json::String(text) => Ok(text.parse::<Self>()?.render(value_of)?.into()),
            Json::Array(items) => items.into_iter().map(render).collect(),
            Json::Object(members) => members
                .into_iter()
                .map(|(name, member)| Ok((name, render(member)?)))
                .collect(),
            other => Ok(other),
        }
    }

    /// The external name that renders to `id`.
    ///
    /// A variable that has a value must match `id` exactly, so the name itself may contain the
    /// template's separators. A variable without a value extends to the nearest separator.
    pub fn external_name_in(
        &self,
        id: &str,
        value_of: &dyn Fn(&str) -> Option<String>,
    ) -> Option<String> {
        let at = self.parts.iter().position(
            |part| matches!(part, Part::Variable { names, .. } if names == &[EXTERNAL_NAME]),
        )?;
        let mut rest = id;
        // Whether the previous part was a variable without a value, whose length is not known.
        let mut skipping = false;
        for part in &self.parts[..at] {
            let text = part.text(value_of);
            match &text {
                Ok(text) if skipping => rest = rest.split_once(text)?.1,
                Ok(text) => rest = rest.strip_prefix(text)?,
                Err(_) => {}
            }
            skipping = text.is_err();
        }
        for part in self.parts[at + 1..].iter().rev() {
            let text = part.text(value_of);
            match &text {
                Ok(text) if skipping => rest = rest.rsplit_once(text)?.0,
                Ok(text) => rest = rest.strip_suffix(text)?,
                Err(_) => {}
            }
            skipping = text.is_err();
        }
        Some(rest.to_owned())
    }
}

impl Part {
    fn parse(action: &str) -> Result<Self, TemplateError> {
        if let Ok(text) = serde_json::from_str(action) {
            return Ok(Self::Text(text));
        }
        let (variable, function) = match action.split_once('|') {
            Some((variable, function)) => (variable.trim(), Some(function.trim())),
            None => (action.trim(), None),
        };
        let words: Vec<_> = match variable.strip_prefix("or ") {
            Some(choices) => choices.split_whitespace().collect(),
            None => vec![variable],
        };
        let name = |word: &str| match word.strip_prefix('.') {
            Some(name) if is_variable(name) => Ok(name.to_owned()),
            _ => Err(TemplateError::Variable(word.to_owned())),
        };
        Ok(Self::Variable {
            names: words.into_iter().map(name).collect::<Result<_, _>>()?,
            function: function.map(Function::parse).transpose()?,
        })
    }

    /// The part's text, or the name of the variable that has none.
    fn text(&self, value_of: &dyn Fn(&str) -> Option<String>) -> Result<String, &str> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Variable { names, function } => {
                let value = names.iter().find_map(|name| value_of(name));
                let value = value.ok_or(names.first().map_or("", String::as_str))?;
                Ok(match function {
                    Some(function) => function.apply(&value),
                    None => value,
                })
            }
        }
    }
}

impl Function {
    fn parse(call: &str) -> Result<Self, TemplateError> {
        let (name, argument) = call.split_once(' ').unwrap_or((call, ""));
        match (name, serde_json::from_str(argument)) {
            ("ToLower", _) if argument.is_empty() => Ok(Self::ToLower),
            ("ToUpper", _) if argument.is_empty() => Ok(Self::ToUpper),
            ("TrimPrefix", Ok(prefix)) => Ok(Self::TrimPrefix(prefix)),
            ("AfterLast", Ok(separator)) => Ok(Self::AfterLast(separator)),
            _ => Err(TemplateError::Function(call.to_owned())),
        }
    }

    fn apply(&self, text: &str) -> String {
        match self {
            Self::ToLower => text.to_lowercase(),
            Self::ToUpper => text.to_uppercase(),
            Self::TrimPrefix(prefix) => text.strip_prefix(prefix).unwrap_or(text).into(),
            Self::AfterLast(separator) => {
                text.rsplit_once(separator).map_or(text, |it| it.1).into()
            }
        }
    }
}

fn is_variable(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let has_root =
        [EXTERNAL_NAME, "value"].contains(&name) || ROOTS.iter().any(|root| name.starts_with(root));
    has_root && name.split('.').all(is_word)
}

impl FromStr for Template {
    type Err = TemplateError;

    fn from_str(source: &str) -> Result<Self, TemplateError> {
        let mut parts = Vec::new();
        let mut rest = source;
        while let Some((text, after)) = rest.split_once("{{") {
            let (action, after) = after.split_once("}}").ok_or(TemplateError::Unclosed)?;
            parts.extend([Part::Text(text.to_owned()), Part::parse(action)?]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        parts.retain(|part| *part != Part::Text(String::new()));
        Ok(Self {
            source: source.to_owned(),
            parts,
        })
    }
}

impl TryFrom<String> for Template {
    type Error = TemplateError;

    fn try_from(source: String) -> Result<Self, TemplateError> {
        source.parse()
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        template.source
    }
}

impl fmt::Debug for Template {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}
