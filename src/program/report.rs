//! Shows previews to people and to scripts.

use std::process::ExitCode;

use upjet_controller::{Action, FieldChange, Preview};

use super::print;
use crate::{Error, Json, Result, json};

/// The exit code with which `--detailed-exitcode` says that something would change.
pub(super) const CHANGES: u8 = 2;

const SUMMARY_ORDER: [Action; 8] = [
    Action::Create,
    Action::Update,
    Action::Replace,
    Action::Refused,
    Action::Delete,
    Action::Failed,
    Action::Review,
    Action::Nothing,
];

// How to show previews. A doc comment here would become the command's description.
#[derive(clap::Args, Debug)]
pub(super) struct Report {
    /// Exit with 0 if nothing would change, 1 on an error, and 2 if something would
    #[arg(long)]
    detailed_exitcode: bool,
    /// The form of the result on stdout
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = ["text", "json"])]
    output: String,
}

/// How one action is shown.
struct Wording {
    sign: &'static str,
    name: &'static str,
    in_summary: &'static str,
}

impl Report {
    /// Prints `previews` and returns the exit code, or an error if any object would fail.
    pub(super) fn print(&self, previews: &[Preview]) -> Result<ExitCode> {
        if self.output == "json" {
            let all: Json = previews.iter().map(to_json).collect();
            print(&format!("{all:#}\n"))?;
        } else {
            let all: String = previews.iter().map(to_text).collect();
            print(&format!("{all}\nPlan: {}.\n", summary(previews)))?;
        }
        if let Some(failed) = previews.iter().find(|it| it.action == Action::Failed) {
            let causes = failed.notes.join("; ");
            return Err(Error::new(format!("{}: {causes}", failed.object)));
        }
        if self.detailed_exitcode && previews.iter().any(|it| it.action != Action::Nothing) {
            return Ok(ExitCode::from(CHANGES));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn summary(previews: &[Preview]) -> String {
    if previews.is_empty() {
        return "no objects".into();
    }
    let mut totals = Vec::new();
    for action in SUMMARY_ORDER {
        let count = previews.iter().filter(|it| it.action == action).count();
        if count > 0 {
            totals.push(format!("{count} {}", wording(action).in_summary));
        }
    }
    totals.join(", ")
}

fn wording(action: Action) -> Wording {
    let (sign, name, in_summary) = match action {
        Action::Create => ("+", "create", "to create"),
        Action::Update => ("~", "update", "to update"),
        Action::Replace => ("-/+", "replace", "to replace"),
        Action::Refused => ("!", "replace refused", "refused"),
        Action::Delete => ("-", "delete", "to delete"),
        Action::Failed => ("!", "error", "failing"),
        Action::Review => ("?", "review", "to review"),
        _ => ("=", "no change", "unchanged"),
    };
    Wording {
        sign,
        name,
        in_summary,
    }
}

pub(super) fn to_text(preview: &Preview) -> String {
    let Wording { sign, name, .. } = wording(preview.action);
    let mut text = format!("{sign} {}: {name}\n", preview.object);
    for field in &preview.fields {
        let [from, to] = &field.excerpts;
        text += &format!("    {}: ", field.path);
        if preview.action != Action::Create {
            text += &format!("{from} -> ");
        }
        text += to;
        if field.forces_replacement {
            text += " (forces replacement)";
        }
        text += "\n";
    }
    for note in &preview.notes {
        text += &format!("    # {}\n", note.replace(char::is_control, " "));
    }
    text
}

fn to_json(preview: &Preview) -> Json {
    let field = |field: &FieldChange| {
        json!({
            "path": field.path,
            "from": field.from,
            "to": field.to,
            "forcesReplacement": field.forces_replacement,
        })
    };
    json!({
        "object": preview.object,
        "action": wording(preview.action).name,
        "fields": preview.fields.iter().map(field).collect::<Json>(),
        "notes": preview.notes,
    })
}
