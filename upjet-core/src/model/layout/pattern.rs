//! Paths with wildcards, as users and authors write them.

use super::{Form, Layout, Member};
use crate::{Error, Path, Result, Step};

/// A set of paths in Terraform's names. It covers everything below them too.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pattern(Vec<PatternStep>);

/// One step of a [`Pattern`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum PatternStep {
    /// Exactly this step.
    Only(Step),
    /// Every item of a list or set, or every entry of a map.
    Each,
}

impl Pattern {
    /// The steps, outermost first.
    pub fn steps(&self) -> &[PatternStep] {
        &self.0
    }

    /// Whether `path` is at or below one of the pattern's paths.
    pub fn covers(&self, path: &[Step]) -> bool {
        path.len() >= self.0.len()
            && self
                .0
                .iter()
                .zip(path)
                .all(|(wanted, step)| wanted.matches(step))
    }
}

impl PatternStep {
    /// Whether `step` is one that this stands for.
    pub fn matches(&self, step: &Step) -> bool {
        match self {
            Self::Only(only) => only == step,
            Self::Each => true,
        }
    }
}

impl From<Path> for Pattern {
    fn from(path: Path) -> Self {
        path.iter().cloned().map(PatternStep::Only).collect()
    }
}

impl FromIterator<PatternStep> for Pattern {
    fn from_iter<I: IntoIterator<Item = PatternStep>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

/// Whether a word of a path names this member.
type Named = fn(&Member, &str) -> bool;

#[derive(PartialEq)]
enum Token {
    Word(String),
    Star,
}

impl Layout {
    /// Parses comma-separated manifest paths, such as
    /// `tags["a.b"], rule[*].port, spec.forProvider.size`.
    ///
    /// A list's index may be left out to mean every item. Each error names its path.
    pub fn patterns(&self, text: &str) -> Vec<Result<Pattern>> {
        let named = |member: &Member, word: &str| member.name == word || member.spec_name() == word;
        let parse = |text: &str| {
            let relative = text.strip_prefix("spec.").unwrap_or(text);
            let relative = relative.strip_prefix("forProvider.").unwrap_or(relative);
            self.pattern(relative, named)
                .map_err(|error| Error::new(format!("`{text}` {error}")))
        };
        split_outside_quotes(text)
            .into_iter()
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(parse)
            .collect()
    }

    /// Parses one path in Terraform's names, such as `rule.port` or `tags.team`.
    pub fn terraform_pattern(&self, text: &str) -> Result<Pattern> {
        self.pattern(text, |member, word| member.terraform_name == word)
    }

    fn pattern(&self, text: &str, named: Named) -> Result<Pattern> {
        let tokens = tokenize(text).ok_or_else(|| Error::new("is not a path"))?;
        let mut steps = Vec::new();
        self.resolve(&tokens, named, &mut steps)?;
        Ok(Pattern(steps))
    }

    fn resolve(&self, tokens: &[Token], named: Named, steps: &mut Vec<PatternStep>) -> Result<()> {
        let Some((first, rest)) = tokens.split_first() else {
            return Ok(());
        };
        let member = self
            .members
            .iter()
            .find(|member| matches!(first, Token::Word(word) if named(member, word)));
        let member = member.ok_or_else(|| Error::new("names no field"))?;
        steps.push(PatternStep::Only(Step::Attribute(
            member.terraform_name.clone(),
        )));
        member.form.resolve(rest, named, steps)
    }
}

impl Form {
    fn resolve(&self, tokens: &[Token], named: Named, steps: &mut Vec<PatternStep>) -> Result<()> {
        let Some((first, rest)) = tokens.split_first() else {
            return Ok(());
        };
        let index = match first {
            Token::Word(word) => word.parse().ok(),
            Token::Star => None,
        };
        let (step, rest, inner) = match (self, first) {
            (Self::Leaf(_), _) => return Err(Error::new("names no field")),
            (Self::Set(inner), _) if index.is_some() || inner.layout().is_none() => {
                return Err(Error::new(
                    "names an item of a set, which has no address; name the set, or a field of \
                     all its items",
                ));
            }
            (Self::Set(inner), Token::Star) => (PatternStep::Each, rest, inner),
            (Self::Set(inner), _) => (PatternStep::Each, tokens, inner),
            (Self::Object(layout), _) => return layout.resolve(tokens, named, steps),
            (Self::Singleton { layout, .. }, _) => {
                steps.push(PatternStep::Only(Step::Index(0)));
                // The path may give the singleton's index or leave it out.
                let inside = if index == Some(0) { rest } else { tokens };
                return layout.resolve(inside, named, steps);
            }
            (Self::List(inner) | Self::Map(inner), Token::Star) => (PatternStep::Each, rest, inner),
            (Self::Map(inner), Token::Word(key)) => {
                (PatternStep::Only(Step::Key(key.clone())), rest, inner)
            }
            (Self::List(inner), _) => match index {
                Some(index) => (PatternStep::Only(Step::Index(index)), rest, inner),
                None => (PatternStep::Each, tokens, inner),
            },
        };
        steps.push(step);
        inner.resolve(rest, named, steps)
    }
}

/// Splits `text` at each comma or line break that is not inside double quotes.
fn split_outside_quotes(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut quoted = false;
    let mut escaped = false;
    for (position, character) in text.char_indices() {
        match character {
            _ if escaped => escaped = false,
            '\\' if quoted => escaped = true,
            '"' => quoted = !quoted,
            ',' | '\n' if !quoted => {
                parts.push(&text[start..position]);
                start = position + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

fn tokenize(text: &str) -> Option<Vec<Token>> {
    let bare = |word: &str| match word {
        "" => None,
        "*" => Some(Token::Star),
        _ => Some(Token::Word(word.to_owned())),
    };
    let mut tokens = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let (token, after) = match rest.strip_prefix('[') {
            Some(inner) if inner.starts_with('"') => {
                let mut strings = serde_json::Deserializer::from_str(inner).into_iter();
                let word = strings.next()?.ok()?;
                let after = inner[strings.byte_offset()..].strip_prefix(']')?;
                (Token::Word(word), after)
            }
            Some(inner) => {
                let (word, after) = inner.split_once(']')?;
                (bare(word.trim_matches('\''))?, after)
            }
            None => {
                let (word, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                (bare(word)?, after)
            }
        };
        tokens.push(token);
        rest = after.strip_prefix('.').unwrap_or(after);
    }
    (!tokens.is_empty()).then_some(tokens)
}
