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
/// `.metadata.uid` and `.state.<attribute>`. Each may be piped through `ToLower` or `ToUpper`.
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
    Variable { name: String, case: Option<Case> },
}

#[derive(Clone, Copy, PartialEq)]
enum Case {
    Lower,
    Upper,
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
    #[error("`{0}` is not a function; use ToLower or ToUpper")]
    Function(String),
}

impl Template {
    /// The variables, without their leading dot.
    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().filter_map(|part| match part {
            Part::Variable { name, .. } => Some(name.as_str()),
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
            |part| matches!(part, Part::Variable { name, .. } if name == EXTERNAL_NAME),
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
        let name = match variable.strip_prefix('.') {
            Some(name) if is_variable(name) => name.to_owned(),
            _ => return Err(TemplateError::Variable(variable.to_owned())),
        };
        let case = match function {
            None => None,
            Some("ToLower") => Some(Case::Lower),
            Some("ToUpper") => Some(Case::Upper),
            Some(other) => return Err(TemplateError::Function(other.to_owned())),
        };
        Ok(Self::Variable { name, case })
    }

    /// The part's text, or the name of the variable that has none.
    fn text(&self, value_of: &dyn Fn(&str) -> Option<String>) -> Result<String, &str> {
        match self {
            Self::Text(text) => Ok(text.clone()),
            Self::Variable { name, case } => {
                value_of(name).ok_or(name.as_str()).map(|value| match case {
                    None => value,
                    Some(Case::Lower) => value.to_lowercase(),
                    Some(Case::Upper) => value.to_uppercase(),
                })
            }
        }
    }
}

fn is_variable(name: &str) -> bool {
    let is_word =
        |word: &str| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_');
    let has_root = name == EXTERNAL_NAME || ROOTS.iter().any(|root| name.starts_with(root));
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
