//! Version 4 of the state format, which every Terraform since 0.12 and OpenTofu write.

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value as Json, error::Category, value::RawValue};
use upjet_core::{Error, Result};

const FORMAT_VERSION: u64 = 4;

/// A parsed state file. The attributes of its resources are still text.
#[derive(Deserialize)]
pub struct StateFile<'a> {
    /// What tells it from every other state.
    #[serde(default)]
    pub(crate) lineage: String,
    #[serde(borrow, default)]
    pub(crate) resources: Vec<Block<'a>>,
}

/// What one `resource` or `data` block has made in one instance of its module.
#[derive(Deserialize)]
pub(crate) struct Block<'a> {
    #[serde(default)]
    pub module: String,
    pub mode: Mode,
    #[serde(rename = "type")]
    pub type_name: String,
    pub name: String,
    #[serde(default)]
    pub provider: String,
    #[serde(borrow)]
    pub instances: Vec<Instance<'a>>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    Managed,
    Data,
    Ephemeral,
}

#[derive(Deserialize)]
pub(crate) struct Instance<'a> {
    /// Its `count` index or `for_each` key.
    pub index_key: Option<Json>,
    /// OpenTofu puts the provider here if that has a `for_each`.
    pub provider: Option<String>,
    pub status: Option<String>,
    pub deposed: Option<String>,
    pub schema_version: i64,
    #[serde(borrow)]
    pub attributes: Option<&'a RawValue>,
    pub sensitive_attributes: Option<Vec<Vec<PathStep>>>,
    pub private: Option<String>,
    /// The addresses, without keys, of all blocks that it follows from.
    #[serde(default)]
    pub dependencies: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct PathStep {
    /// The name of an attribute, or an object with the `value` of an index.
    pub value: Json,
}

/// What tells the formats apart.
#[derive(Deserialize)]
struct Header {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
    format_version: Option<IgnoredAny>,
}

impl<'a> StateFile<'a> {
    /// Parses `text`, or says why it is no state that can be used.
    pub fn parse(text: &'a str) -> Result<Self> {
        if text.trim().is_empty() {
            return Err(Error::new("it is empty"));
        }
        let header: Header = serde_json::from_str(text).map_err(explain)?;
        let problem = match header.version {
            _ if header.encrypted_data.is_some() => {
                "it is encrypted; `tofu state pull` prints it in the clear".into()
            }
            _ if header.format_version.is_some() => {
                "it is what `show -json` prints; use the output of `state pull`".into()
            }
            Some(FORMAT_VERSION) => return serde_json::from_str(text).map_err(explain),
            Some(version) if version > FORMAT_VERSION => format!(
                "its format version {version} is too new, as this upjet reads only {FORMAT_VERSION}"
            ),
            Some(version) => format!(
                "its format version is {version}, and this upjet reads only {FORMAT_VERSION}; if it \
                 is a state, `terraform state pull` prints it in today's format"
            ),
            None => "it has no `version`, so it is not a state file".into(),
        };
        Err(Error::new(problem))
    }
}

/// The parser's own message can quote a secret.
fn explain(error: serde_json::Error) -> Error {
    let place = format!("line {}, column {}", error.line(), error.column());
    Error::new(match error.classify() {
        Category::Eof => format!("it is truncated, and ends at {place}"),
        Category::Data => format!("it is not a state file: what is at {place} does not fit"),
        Category::Syntax | Category::Io => format!("it is not valid JSON at {place}"),
    })
}
